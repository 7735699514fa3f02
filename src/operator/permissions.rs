//! What whoever installs the operator has allowed: what each namespace may read with its AWS role, and writes to pods.

use wildmatch::WildMatch;

use crate::config::{Queue, ServiceConfig, SourceKind};

#[derive(clap::Args)]
pub struct Permissions {
    /// Let a namespace read these SQS queues. Both sides take *, and another account's queue is ACCOUNT/NAME
    #[arg(long = "allow-queue", value_name = "NAMESPACE=PATTERN", value_parser = grant)]
    queues: Vec<Grant>,
    /// Let a namespace read the metrics of these CloudWatch namespaces, for the broker kind cloudwatch
    #[arg(long = "allow-metrics", value_name = "NAMESPACE=PATTERN", value_parser = grant)]
    metrics: Vec<Grant>,
    /// The account of the operator's AWS role, so that a URL or an ARN of its own queues is known for one
    #[arg(long, value_name = "ID")]
    pub aws_account: Option<String>,
    /// Never write to a pod, and so leave the choice of which pod goes to Kubernetes
    #[arg(long)]
    pub no_deletion_costs: bool,
}

#[derive(Clone)]
struct Grant {
    namespace: WildMatch,
    name: WildMatch,
}

fn grant(text: &str) -> Result<Grant, String> {
    let (namespace, name) = text
        .split_once('=')
        .ok_or("write a namespace and a pattern, such as shop=orders-*")?;
    Ok(Grant {
        namespace: WildMatch::new(namespace),
        name: WildMatch::new(name),
    })
}

fn is_granted(grants: &[Grant], namespace: &str, name: &str) -> bool {
    grants
        .iter()
        .any(|grant| grant.namespace.matches(namespace) && grant.name.matches(name))
}

impl Permissions {
    /// Fails if the service would use the AWS role for something that its namespace has not been granted.
    pub fn check(&self, namespace: &str, service: &ServiceConfig) -> Result<(), String> {
        match &service.source().kind {
            SourceKind::Sqs => {
                for queue in &service.queues {
                    self.check_queue(namespace, queue).map_err(|refusal| {
                        format!("spec.queue: {refusal} Add spec.broker if the queue is not in SQS.")
                    })?;
                }
                match &service.dead_letter_queue {
                    Some(queue) => self
                        .check_queue(namespace, queue)
                        .map_err(|refusal| format!("spec.deadLetterQueue: {refusal}")),
                    None => Ok(()),
                }
            }
            SourceKind::CloudWatch(published)
                if !is_granted(&self.metrics, namespace, &published.namespace) =>
            {
                Err(format!(
                    "spec.broker.namespace: namespace {namespace} may not read these metrics. Have them added to the chart's allowMetrics."
                ))
            }
            _ => Ok(()),
        }
    }

    fn check_queue(&self, namespace: &str, queue: &Queue) -> Result<(), String> {
        if self.may_read(namespace, queue) {
            return Ok(());
        }
        let name = match &queue.account {
            Some(account) => format!("{account}/{queue}"),
            None => queue.to_string(),
        };
        Err(format!(
            "namespace {namespace} may not read the SQS queue {name}. Have it added to the chart's allowQueues."
        ))
    }

    fn may_read(&self, namespace: &str, queue: &Queue) -> bool {
        let is_local = queue.account.is_none() || queue.account == self.aws_account;
        let account = queue.account.as_ref().or(self.aws_account.as_ref());
        (is_local && is_granted(&self.queues, namespace, &queue.name))
            || account.is_some_and(|account| {
                let grants = self
                    .queues
                    .iter()
                    .filter(|grant| grant.name.pattern().contains('/'));
                is_granted(
                    &Vec::from_iter(grants.cloned()),
                    namespace,
                    &format!("{account}/{queue}"),
                )
            })
    }
}

#[test]
fn a_namespace_reads_only_the_queues_that_it_was_granted() {
    let grants = ["shop=orders-*", "team-*=222222222222/shared", "ops=*"];
    let permissions = Permissions {
        queues: grants.map(|text| grant(text).unwrap()).into(),
        metrics: Vec::new(),
        aws_account: Some("111111111111".into()),
        no_deletion_costs: false,
    };
    let arn = |account: &str, name: &str| {
        format!(
            "queue: 'arn:aws:sqs:us-east-1:{}:{name}'",
            account.repeat(12)
        )
    };
    for (namespace, keys, expected) in [
        ("shop", "queue: orders-eu".into(), true),
        ("bank", "queue: orders-eu".into(), false),
        ("shop", "queue: [orders-eu, payments]".into(), false),
        (
            "shop",
            "queue: orders-eu, dead_letter_queue: payments".into(),
            false,
        ),
        ("shop", arn("1", "orders-eu"), true),
        ("shop", arn("2", "orders-eu"), false),
        ("team-a", arn("2", "shared"), true),
        ("ops", arn("2", "shared"), false),
    ] {
        let service = crate::config::testing::service(&keys);
        assert_eq!(
            permissions.check(namespace, &service).is_ok(),
            expected,
            "{namespace} {keys}"
        );
    }
    for (keys, part) in [
        (
            "queue: orders-eu, dead_letter_queue: dead".into(),
            "spec.deadLetterQueue",
        ),
        (arn("2", "orders-eu"), "222222222222/orders-eu"),
    ] {
        let service = crate::config::testing::service(&keys);
        let refusal = permissions.check("shop", &service).unwrap_err();
        assert!(refusal.contains(part), "{refusal}");
    }
}
