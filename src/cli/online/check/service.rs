//! What can be wrong around a service.

use jiff::Timestamp;

use super::findings::{Findings, Level};
use super::{broker, jobs};
use crate::aws::Aws;
use crate::cli::online::calendar;
use crate::cloudwatch::Process;
use crate::config::{Address, ServiceConfig, SourceKind};
use crate::control::{Bounds, Rules, pace};
use crate::failure::{Failure, FailureKind};
use crate::formats::tags::Overrides;
use crate::scaler::{Mode, SampleRequest, Source, Target, TargetState};
use crate::units::Seconds;

/// The default time between ticks.
const TICK: Seconds = Seconds(15.0);

pub async fn check(
    aws: &Aws,
    config: &ServiceConfig,
    namespace: &str,
    log_group: &str,
) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.address));
    let now = Timestamp::now().as_second();
    let rehearsed = Process::new(namespace, Mode::ReadOnly)
        .tick(aws, std::slice::from_ref(config), now)
        .await
        .remove(0);
    let record = if config.source().kind == SourceKind::Sqs {
        queues(aws, config, now, &mut findings).await;
        Some(rehearsed)
    } else {
        broker::check(
            aws,
            config,
            config.source(),
            rehearsed,
            (log_group, now),
            &mut findings,
        )
        .await
    };
    let remarks = record
        .iter()
        .flat_map(|record| record.gaps.iter().chain(&record.doubts));
    remarks.for_each(|remark| findings.add(Level::Warning, remark.clone()));
    let Some(service) = findings.answered(aws.describe(&[&config.address], now).await.remove(0))
    else {
        return findings;
    };
    Overrides::read(&service.tags, config.whole_bounds().max, now)
        .faults
        .into_iter()
        .for_each(|fault| findings.add(Level::Error, fault));
    for target in config.targets() {
        match target.address {
            Address::Group(_) => scaled_group(aws, target, &service, &mut findings).await,
            Address::EcsService(_) => ecs_service(aws, target, &service, &mut findings).await,
        }
    }
    start_from_zero(aws, config, &mut findings).await;
    if let Some(situation) = record.and_then(|record| record.situation)
        && let Some(sample) = situation.sample(now)
    {
        let rules = Rules {
            concurrency: situation.rules.concurrency,
            ..config.rules.clone()
        };
        jobs::check(
            aws,
            &ServiceConfig {
                rules,
                ..config.clone()
            },
            &service,
            &sample,
            (namespace, now),
            &mut findings,
        )
        .await;
    }
    findings
}

/// What needs no account.
pub fn schedules(config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.address));
    calendar::doubts(config)
        .into_iter()
        .for_each(|doubt| findings.add(Level::Warning, doubt));
    calendar::openings(config, Timestamp::now().as_second())
        .into_iter()
        .for_each(|next| findings.add(Level::Note, next));
    findings
}

async fn ecs_service(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    findings: &mut Findings,
) {
    let Some(arns) = findings.answered(aws.service_arns(config).await) else {
        return;
    };
    findings
        .lists
        .extend([("ClusterArns", arns.cluster), ("ServiceArns", arns.service)]);
    competing_policies(aws, config, findings).await;
    setup(aws, config, service, findings).await;
}

async fn scaled_group(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    findings: &mut Findings,
) {
    findings
        .lists
        .push(("ScaledGroupNames", config.address.name().to_owned()));
    service
        .doubt
        .iter()
        .for_each(|doubt| findings.add(Level::Warning, doubt.clone()));
    let rivals = findings
        .answered(aws.group_rivals(config.address.name()).await)
        .unwrap_or_default();
    for (kind, names, remedy) in [
        ("scaling policy", rivals.policies, "delete-policy"),
        (
            "scheduled action",
            rivals.scheduled_actions,
            "delete-scheduled-action",
        ),
    ] {
        for name in names {
            let message = format!(
                "the {kind} {name} would fight headroom over the desired capacity; before going live, run `aws autoscaling {remedy}`"
            );
            findings.add(rivalry(config), message);
        }
    }
    for process in rivals
        .suspended_processes
        .iter()
        .filter(|process| ["Launch", "Terminate"].contains(&process.as_str()))
    {
        findings.add(Level::Error, format!("its process {process} is suspended, so it cannot follow the count; run `aws autoscaling resume-processes`"));
    }
    if let Some(Bounds { min, max }) = service
        .sizes
        .filter(|sizes| sizes.min > config.bounds.min || sizes.max < config.bounds.max)
    {
        findings.add(
            Level::Warning,
            format!("the group's own sizes, {min} to {max}, are narrower than the entry's, and apply too; widen them"),
        );
    }
}

/// While headroom only watches, the old scaler is meant to stay in charge.
fn rivalry(config: &ServiceConfig) -> Level {
    if config.dry_run || config.rules.paused {
        Level::Warning
    } else {
        Level::Error
    }
}

async fn queues(aws: &Aws, config: &ServiceConfig, now: i64, findings: &mut Findings) {
    for queue in &config.queues {
        let read = async {
            let arn = aws.queue_arn(queue).await?;
            aws.sample(&[SampleRequest::of(std::slice::from_ref(queue))], now)
                .await
                .remove(0)
                .map(|_| arn)
        };
        let arn = read.await.map_err(|failure: Failure| match failure.kind {
            FailureKind::Missing => Failure::missing(format!(
                "{failure}; correct its name or the region, or allow sqs:GetQueueUrl on it"
            )),
            _ => failure,
        });
        let arn = findings.answered(arn);
        findings.lists.extend(arn.map(|arn| ("QueueArns", arn)));
    }
}

async fn competing_policies(aws: &Aws, config: &ServiceConfig, findings: &mut Findings) {
    let policies = findings
        .answered(aws.scaling_policies(&config.address).await)
        .unwrap_or_default();
    if !policies.is_empty() {
        let message = format!(
            "the Application Auto Scaling policy {} would fight headroom over the desired count; before going live, run `aws \
             application-autoscaling deregister-scalable-target --service-namespace ecs --scalable-dimension \
             ecs:service:DesiredCount --resource-id service/{}`",
            policies.join(", "),
            config.address
        );
        findings.add(rivalry(config), message);
    }
    for action in findings
        .answered(aws.scheduled_actions(&config.address).await)
        .unwrap_or_default()
    {
        let fate = "is deleted when the scalable target is deregistered; save it, and write it under schedules";
        findings.add(
            Level::Warning,
            format!("the scheduled action {action}, {fate}"),
        );
    }
}

async fn start_from_zero(aws: &Aws, config: &ServiceConfig, findings: &mut Findings) {
    let Some(promise) = config
        .rules
        .promise()
        .filter(|_| config.bounds.min == 0 && config.bounds.max > 0)
    else {
        return;
    };
    let times = findings
        .answered(aws.launches(config).await)
        .unwrap_or_default();
    let startup_time = pace::startup_time(&config.rules, times.mean());
    if promise.max_wait < startup_time + TICK {
        let message = format!(
            "from zero tasks a message waits up to {} (a tick, and a start-up time of {}), but max_wait is {}; set min_tasks: 1, or raise max_wait",
            startup_time + TICK,
            startup_time,
            promise.max_wait
        );
        findings.add(Level::Warning, message);
    }
}

async fn setup(aws: &Aws, config: &ServiceConfig, service: &TargetState, findings: &mut Findings) {
    let Some(setup) = findings.answered(aws.setup(config).await) else {
        return;
    };
    let has_agent = aws
        .stopping(config, service)
        .await
        .is_ok_and(|stopping| stopping.facts.has_agent(&config.rules));
    let restarted = setup.restarted_agent.map(|container| {
        format!("the restartPolicy of container {container} starts the agent again when it leaves, so its task never goes; add 0 to ignoredExitCodes")
    });
    let others = [
        (
            setup.load_balanced,
            "it is behind a load balancer, so a quiet queue would take away tasks that serve requests; run the worker as a service of its own, or set min_tasks for the requests",
        ),
        (
            has_agent && setup.has_task_sets,
            "its blue/green deployments wait for protected tasks, and CodeDeploy may time out on them; give the agent a --deadline within that time",
        ),
        (
            has_agent && setup.rebalances,
            "zone rebalancing cannot stop the agent's protected tasks, so it runs extra ones; set availabilityZoneRebalancing to DISABLED",
        ),
        (
            !has_agent && setup.rebalances,
            "zone rebalancing stops tasks whether they have a job or not; set availabilityZoneRebalancing to DISABLED if jobs outlast the stop timeout",
        ),
    ];
    let warnings = others
        .into_iter()
        .filter(|other| other.0)
        .map(|other| other.1.to_owned());
    warnings
        .chain(restarted)
        .for_each(|warning| findings.add(Level::Warning, warning));
}
