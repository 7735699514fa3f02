//! `headroom check`.

mod broker;
mod commands;
mod findings;
mod group;
mod jobs;
mod service;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use futures::future::{join, join_all};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::aws::DEFAULT_PROBE_DOCUMENT;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress};
use findings::{Finding, Level};

/// Services whose history is in memory at once.
const AT_ONCE: usize = 16;
/// CloudFormation's limit on a parameter, in bytes.
const LONGEST_LIST: usize = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Validate the configuration files only
    #[arg(long, conflicts_with_all = ["probe", "config_path"])]
    offline: bool,
    /// Run the host check, without its signal, on one in-service host of each group
    #[arg(long)]
    probe: bool,
    /// The stack's SSM document
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    probe_document: String,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The scaler's metric namespace
    #[arg(long, default_value = crate::scaler::DEFAULT_NAMESPACE)]
    namespace: String,
    /// The scaler's log group, for a broker that cannot be reached from here
    #[arg(long, value_name = "NAME", default_value = super::records::DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    ensure!(
        !args.offline || args.access.has_config(),
        "--offline reads only files; pass --config FILE"
    );
    let config = args.access.config_of(args.owner.as_deref()).await?;
    let empty = config.services.is_empty() && config.groups.is_empty();
    ensure!(
        !empty || !config.problems.is_empty(),
        "the configuration is empty; list `services:` or `groups:`"
    );
    let problems = config.problems.iter().map(|problem| Finding {
        level: Level::Error,
        subject: problem.place.clone(),
        message: problem.message.clone(),
    });
    let mut findings: Vec<Finding> = problems.collect();
    findings.extend(
        config
            .services
            .iter()
            .flat_map(|config| service::schedules(config).found),
    );
    for group in config.groups.iter().filter(|_| args.offline) {
        let subject = format!("group {}", group.group);
        findings.extend(
            crate::drainer::signal_warning(group).map(|message| Finding {
                level: Level::Warning,
                subject,
                message,
            }),
        );
    }
    let mut lists: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    if !args.offline && !empty {
        let mut aws = args.access.connect().await?;
        aws.probe_document = args.probe_document.clone();
        let bar = progress("Checking the account", Some(config.services.len() as u64));
        let services = stream::iter(
            config
                .services
                .iter()
                .map(|config| service::check(&aws, config, &args.namespace, &args.log_group)),
        )
        .buffered(AT_ONCE);
        let services = services.inspect(|_| bar.inc(1)).collect::<Vec<_>>();
        let (services, groups) = join(
            services,
            join_all(
                config
                    .groups
                    .iter()
                    .map(|config| group::check(&aws, config, args.probe)),
            ),
        )
        .await;
        for entry in services.into_iter().chain(groups) {
            findings.extend(entry.found);
            for (list, item) in entry.lists {
                lists.entry(list).or_default().insert(item);
            }
        }
    }

    for (list, items) in &lists {
        let bytes: usize = items.iter().map(|item| item.len() + 1).sum();
        if bytes > LONGEST_LIST {
            let message = format!(
                "its {bytes} bytes will not fit into a template parameter or a role; write a prefix with a wildcard, such as .../prod/*, or set ManagedTag"
            );
            findings.push(Finding {
                level: Level::Warning,
                subject: format!("the list {list}"),
                message,
            });
        }
    }

    let count = |level| {
        findings
            .iter()
            .filter(|finding| finding.level == level)
            .count()
    };
    let (errors, warnings) = (count(Level::Error), count(Level::Warning));
    let mut text = String::new();
    for Finding {
        level,
        subject,
        message,
    } in &findings
    {
        text += &format!(
            "{}: {subject}: {message}\n",
            json!(level).as_str().unwrap_or_default()
        );
    }
    text += &format!(
        "Services: {}. Groups: {}. Errors: {errors}. Warnings: {warnings}.\n",
        config.services.len(),
        config.groups.len()
    );
    if !lists.is_empty() {
        let namespace =
            Some(args.namespace.as_str()).filter(|&name| name != crate::scaler::DEFAULT_NAMESPACE);
        let path = args
            .access
            .config_path
            .clone()
            .or_else(|| std::env::var("HEADROOM_CONFIG_PATH").ok());
        text += "\nTo deploy this, run `sam build` and then:\n\n";
        text += &commands::to_deploy(&lists, &args.access.config, path.as_deref(), namespace);
        if config.services.iter().any(|service| {
            service
                .broker()
                .is_some_and(|broker| broker.server().is_some())
        }) {
            text += "\nFor a broker in a VPC, add SubnetIds=... and SecurityGroupIds=... for the scaler.\n";
        }
    }
    let services: Vec<String> = config
        .services
        .iter()
        .map(|service| service.id.to_string())
        .collect();
    let groups: Vec<&String> = config.groups.iter().map(|group| &group.group).collect();
    let json = json!({ "ok": errors == 0, "services": services, "groups": groups, "findings": findings, "parameters": lists });
    Ok(
        Output::new(text, json)?
            .failing_with((errors > 0).then(|| "the check found errors".into())),
    )
}
