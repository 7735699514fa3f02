//! `headroom check` validates the configuration, looks for trouble in the account, and prints the commands that deploy.

mod args;
mod broker;
mod commands;
mod deploy;
mod findings;
mod group;
mod jobs;
mod service;
mod survey;
mod target;

use anyhow::ensure;
use futures::future::{join, join_all};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::aws::Aws;
use crate::cli::output::{Output, progress};
use crate::config::Config;
pub use args::Args;
use commands::Lists;
use findings::{Finding, Findings, Grant, Level};
use survey::Survey;

/// This many services are checked at once. Each may hold a day of metrics in memory.
const AT_ONCE: usize = 16;

pub async fn run(args: Args) -> anyhow::Result<Output> {
    ensure!(
        !args.offline || args.access.has_config(),
        "--offline reads only files; pass --config FILE"
    );
    let config = args.access.config_of(args.owner.as_deref()).await?;
    let is_empty = config.services.is_empty() && config.groups.is_empty();
    ensure!(
        !is_empty || !config.problems.is_empty(),
        "the configuration is empty; list `services:` or `groups:`"
    );

    let mut findings = Vec::from_iter(config.problems.iter().map(|problem| Finding {
        level: Level::Error,
        subject: problem.place.clone(),
        message: problem.message.clone(),
    }));
    for service in &config.services {
        findings.extend(service::check_offline(service).found);
    }
    let mut lists = Lists::new();
    let mut next_steps = String::new();
    if args.offline {
        for group in &config.groups {
            findings.extend(group::check_offline(group).found);
        }
    } else if !is_empty {
        let mut aws = args.access.connect().await?;
        aws.probe_document = args.probe_document.clone();
        for entry in check_account(&args, &aws, &config).await {
            findings.extend(entry.found);
            for Grant { list, resource } in entry.grants {
                lists
                    .entry(list)
                    .or_default()
                    .extend(commands::policy_patterns(list, &resource));
            }
        }
        if !lists.is_empty() {
            next_steps = deploy::next_steps(&args, &aws, &config, &lists, &mut findings).await;
            findings.extend(deploy::size_warnings(&lists, &args.access.config));
        }
    }
    output(&config, &findings, &lists, &next_steps)
}

/// Returns the findings about each service, and then about each group.
async fn check_account(args: &Args, aws: &Aws, config: &Config) -> Vec<Findings> {
    aws.remember_reads();
    let now = Timestamp::now().as_second();
    let bar = progress("Checking the account", Some(config.services.len() as u64));
    let ticked = survey::tick(aws, &config.services, &args.namespace, now).await;
    let survey = Survey::read(aws, &config.services, &args.namespace, &args.log_group, now).await;
    let services = stream::iter(&ticked)
        .map(|service| service::check(&survey, service))
        .buffered(AT_ONCE)
        .inspect(|_| bar.inc(1));
    let groups = config
        .groups
        .iter()
        .map(|group| group::check(aws, group, args.probe));
    let (mut findings, group_findings) = join(services.collect::<Vec<_>>(), join_all(groups)).await;
    findings.extend(group_findings);
    findings
}

fn output(
    config: &Config,
    findings: &[Finding],
    lists: &Lists,
    next_steps: &str,
) -> anyhow::Result<Output> {
    let count = |level| {
        findings
            .iter()
            .filter(|finding| finding.level == level)
            .count()
    };
    let errors = count(Level::Error);
    let warnings = count(Level::Warning);
    let services = Vec::from_iter(
        config
            .services
            .iter()
            .map(|service| service.address.to_string()),
    );
    let groups = Vec::from_iter(config.groups.iter().map(|group| &group.group));

    let mut text = String::from_iter(findings.iter().map(|finding| format!("{finding}\n")));
    text += &format!(
        "Services: {}. Groups: {}. Errors: {errors}. Warnings: {warnings}.\n",
        services.len(),
        groups.len()
    );
    if errors > 0 && !next_steps.is_empty() {
        text += "\nMend the errors and check again before you deploy: the roles would not cover an entry that could not be read.\n";
    }
    text += next_steps;
    let json = json!({ "ok": errors == 0, "services": services, "groups": groups, "findings": findings, "parameters": lists });
    let failure = (errors > 0).then(|| "the check found errors".into());
    Ok(Output::new(text, json)?.failing_with(failure))
}
