//! `headroom check`.

mod broker;
mod commands;
mod findings;
mod group;
mod jobs;
mod service;

use std::path::PathBuf;

use anyhow::ensure;
use futures::future::{join, join_all};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::aws::{Aws, DEFAULT_PROBE_DOCUMENT};
use crate::brokers::binding_fault;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress};
use crate::config::{Author, Config, Document};
use crate::drainer::{never_idle_warning, signal_warning};
use crate::failure::FailureKind;
use commands::{Deployment, LARGEST_PARAMETER, Lists};
use findings::{Finding, Level};

/// Services whose history is in memory at once.
const AT_ONCE: usize = 16;
/// CloudFormation's limit on a parameter, in bytes.
const LONGEST_LIST: usize = 4096;
const USUAL_STACK: &str = "headroom";
const USUAL_PATH: &str = "/headroom";

#[derive(clap::Args)]
pub struct Args {
    /// Validate the configuration files only
    #[arg(long, conflicts_with_all = ["probe", "config_path"])]
    offline: bool,
    /// Fail if a group's host check cannot be run or finds nothing; it is tried, without its signal, in any case
    #[arg(long)]
    probe: bool,
    /// The stack's SSM document
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    probe_document: String,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The scaler's metric namespace
    #[arg(long, default_value = crate::cloudwatch::DEFAULT_NAMESPACE)]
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
        let warnings = signal_warning(group)
            .into_iter()
            .chain(never_idle_warning(group));
        findings.extend(warnings.map(|message| Finding {
            level: Level::Warning,
            subject: subject.clone(),
            message,
        }));
    }
    let mut lists = Lists::new();
    let mut next_steps = String::new();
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
                let patterns = commands::policy_patterns(list, &item);
                lists.entry(list).or_default().extend(patterns);
            }
        }
        if !lists.is_empty() {
            next_steps = how_to_deploy(&args, &aws, &config, &lists, &mut findings).await;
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

    for file in args.access.config.iter().filter(|_| !lists.is_empty()) {
        let bytes = commands::file_size(file);
        if bytes > LARGEST_PARAMETER {
            findings.push(Finding {
                level: Level::Warning,
                subject: file.display().to_string(),
                message: format!(
                    "its {bytes} bytes will not fit into an SSM parameter, which holds {LARGEST_PARAMETER}; split it into several files"
                ),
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
    if errors > 0 && !next_steps.is_empty() {
        text += "\nMend the errors and check again before you deploy: the roles would not cover an entry that could not be read.\n";
    }
    text += &next_steps;
    let services: Vec<String> = config
        .services
        .iter()
        .map(|service| service.address.to_string())
        .collect();
    let groups: Vec<&String> = config.groups.iter().map(|group| &group.group).collect();
    let json = json!({ "ok": errors == 0, "services": services, "groups": groups, "findings": findings, "parameters": lists });
    Ok(
        Output::new(text, json)?
            .failing_with((errors > 0).then(|| "the check found errors".into())),
    )
}

/// A deployment replaces the roles' lists, so its command is given only where `lists` cover the whole configuration.
async fn how_to_deploy(
    args: &Args,
    aws: &Aws,
    config: &Config,
    lists: &Lists,
    findings: &mut Vec<Finding>,
) -> String {
    if args.owner.is_some() {
        return "\nThis check covers one team. For the commands that deploy, check every team's configuration without --owner.\n".into();
    }
    let deployment = deployment(args, aws);
    let files = &args.access.config;
    let path = &deployment.path;
    if is_a_folder(path) {
        return format!(
            "\n{path} may be one folder of a deployment. For the commands that deploy, check the stack's whole ConfigPath. \
             If that has several levels, name it in HEADROOM_CONFIG_PATH.\n"
        );
    }
    let documents = match aws.documents(path).await {
        Ok(documents) => documents,
        // Before a first deployment there is nothing under the path.
        Err(failure) if failure.kind == FailureKind::Missing => Vec::new(),
        Err(failure) => {
            findings.push(Finding {
                level: Level::Warning,
                subject: path.clone(),
                message: format!(
                    "the path could not be read, so there are no commands that deploy, since they could drop what is stored there: {failure}"
                ),
            });
            return String::new();
        }
    };
    let stored = Vec::from_iter(documents.iter().map(|one| one.name.clone()));
    let names = parameters_for(files, path, config, &stored);
    let refused = refused_pairings(aws, config, files, &names, path, &documents).await;
    if !refused.is_empty() {
        findings.extend(refused);
        return String::new();
    }
    let plain = commands::parameter_names(&deployment.path, files);
    let mut others: Vec<&String> = stored.iter().filter(|name| !names.contains(name)).collect();
    // A file that moves to `brokers/` would otherwise be loaded twice.
    let outdated = Vec::from_iter(others.extract_if(.., |name| plain.contains(name)));
    let put_parameters = deployment.put_parameters(files, &names, &outdated);
    let has_checked_stored = files.is_empty() || args.access.config_path.is_some();
    if !has_checked_stored && let Some(other) = others.first() {
        return format!(
            "\nThe deployment also reads {other}. Store this part, and check the whole for the command that deploys it:\n\n{put_parameters}{}",
            deployment.check_stored(),
        );
    }
    let mut text = format!(
        "\nTo deploy this, run `sam build` and then:\n\n{put_parameters}{}",
        deployment.sam_deploy(lists),
    );
    text += "\nThere are no alarms until you add AlarmTopicArn=... with the ARN of an SNS topic for them.\n";
    let mut brokers = config.services.iter().map(|service| service.source());
    if brokers.any(|broker| broker.server().is_some()) {
        text +=
            "For a broker in a VPC, add SubnetIds=... and SecurityGroupIds=... for the scaler.\n";
    }
    text
}

/// Returns the SSM parameter for each file, given the names of those that are `stored` under `path`.
///
/// Only a document under `brokers/` may pair any secret with any server. Files that are only a part of the
/// configuration may be a team's, so they go there only if they are there already.
fn parameters_for(
    files: &[PathBuf],
    path: &str,
    config: &Config,
    stored: &[String],
) -> Vec<String> {
    let plain = commands::parameter_names(path, files);
    let trusted = commands::parameter_names(&format!("{path}/brokers"), files);
    let is_whole = stored
        .iter()
        .all(|name| plain.contains(name) || trusted.contains(name));
    let choices = files.iter().zip(plain.into_iter().zip(trusted));
    Vec::from_iter(choices.map(|(file, (plain, trusted))| {
        let file = file.display().to_string();
        let pairs_a_secret = config.pairings.iter().any(|(name, _)| *name == file);
        let moves = pairs_a_secret && is_whole && is_trusted(path, &trusted);
        if moves || stored.contains(&trusted) {
            trusted
        } else {
            plain
        }
    }))
}

fn is_trusted(path: &str, parameter: &str) -> bool {
    Author::of_parameter(path, parameter) == Author::Deployer
}

/// Returns an error for each broker whose secret the scaler would refuse, once the files are stored under `names`.
async fn refused_pairings(
    aws: &Aws,
    config: &Config,
    files: &[PathBuf],
    names: &[String],
    path: &str,
    stored: &[Document],
) -> Vec<Finding> {
    let mut trusted = Config::load(stored).pairings;
    let mut untrusted = Vec::new();
    for (file, name) in files.iter().zip(names) {
        let file = file.display().to_string();
        let own = config.pairings.iter().filter(|(name, _)| *name == file);
        match is_trusted(path, name) {
            true => trusted.extend(own.cloned()),
            false => untrusted.extend(own),
        }
    }
    let remedy = match is_trusted(path, &format!("{path}/brokers/")) {
        true => format!("have the deployer store the broker under {path}/brokers/, and check again with --config-path {path}"),
        false => "deploy with a path of one level, such as /headroom, since a deeper path has no trusted folder".into(),
    };
    let mut errors = Vec::new();
    for (file, server) in untrusted {
        let is_repeated = trusted.iter().any(|(_, other)| {
            (&other.secret, &other.url, &other.ca) == (&server.secret, &server.url, &server.ca)
        });
        if !is_repeated && binding_fault(server, aws).await.is_some() {
            errors.push(Finding {
                level: Level::Error,
                subject: file.clone(),
                message: format!(
                    "stored under {path}, it would count as a team's, and the scaler would refuse its broker, whose secret \
                     does not confirm its url and ca; put the whole URL into the secret, or {remedy}"
                ),
            });
        }
    }
    errors
}

/// Returns true if the path may lie within a deployment's. One of several levels is taken for a deployment's own
/// only if `HEADROOM_CONFIG_PATH` names it.
fn is_a_folder(path: &str) -> bool {
    let levels = path.trim_matches('/');
    let is_named =
        std::env::var("HEADROOM_CONFIG_PATH").is_ok_and(|own| own.trim_matches('/') == levels);
    path.starts_with(&format!("{USUAL_PATH}/")) || (levels.contains('/') && !is_named)
}

fn deployment<'a>(args: &'a Args, aws: &'a Aws) -> Deployment<'a> {
    // The template names its log group and its probe document after the stack.
    let of_log_group = args
        .log_group
        .strip_prefix("/aws/lambda/")
        .and_then(|function| function.strip_suffix("-scaler"));
    let of_probe = args.probe_document.strip_suffix("-probe");
    let mut stacks = of_log_group.into_iter().chain(of_probe);
    let path = args.access.stored_path();
    Deployment {
        region: aws.region(),
        profile: args.access.profile(),
        stack: stacks
            .find(|&name| name != USUAL_STACK)
            .unwrap_or(USUAL_STACK),
        path: format!(
            "/{}",
            path.as_deref().unwrap_or(USUAL_PATH).trim_matches('/')
        ),
        namespace: Some(args.namespace.as_str())
            .filter(|&name| name != crate::cloudwatch::DEFAULT_NAMESPACE),
    }
}
