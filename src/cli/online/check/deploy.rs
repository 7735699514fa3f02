//! Decides how the checked configuration is to be stored and deployed, and whether it will fit.

use std::path::PathBuf;

use super::args::Args;
use super::commands::{self, Deployment, LARGEST_PARAMETER, Lists};
use super::findings::{Finding, Level};
use crate::aws::Aws;
use crate::brokers::binding_fault;
use crate::config::{Author, Config, Document};
use crate::failure::FailureKind;

/// CloudFormation's limit on a parameter, in bytes.
const LONGEST_LIST: usize = 4096;
const USUAL_PATH: &str = "/headroom";

/// Returns a warning for each list and each file that is too large for its parameter.
pub fn size_warnings(lists: &Lists, files: &[PathBuf]) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (list, items) in lists {
        let bytes: usize = items.iter().map(|item| item.len() + 1).sum();
        if bytes > LONGEST_LIST {
            warnings.push(Finding {
                level: Level::Warning,
                subject: format!("the list {list}"),
                message: format!("its {bytes} bytes will not fit into a template parameter or a role; write a prefix with a wildcard, such as .../prod/*, or set ManagedTag"),
            });
        }
    }
    for file in files {
        let bytes = commands::file_size(file);
        if bytes > LARGEST_PARAMETER {
            warnings.push(Finding {
                level: Level::Warning,
                subject: file.display().to_string(),
                message: format!("its {bytes} bytes will not fit into an SSM parameter, which holds {LARGEST_PARAMETER}; split it into several files"),
            });
        }
    }
    warnings
}

/// Returns the next steps in words. A deployment replaces the roles' lists, so its command is given only where `lists`
/// cover the whole configuration.
pub async fn next_steps(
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
                    "the path could not be read, so no deploy commands are shown, since they could drop what is stored there: {failure}"
                ),
            });
            return String::new();
        }
    };
    let stored = Vec::from_iter(documents.iter().map(|document| document.name.clone()));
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

/// Returns true if the scaler takes this parameter for the deployer's own.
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
        let pairings = config.pairings.iter().filter(|(name, _)| *name == file);
        if is_trusted(path, name) {
            trusted.extend(pairings.cloned());
        } else {
            untrusted.extend(pairings);
        }
    }
    let remedy = if is_trusted(path, &format!("{path}/brokers/")) {
        format!(
            "have the deployer store the broker under {path}/brokers/, and check again with --config-path {path}"
        )
    } else {
        "deploy with a path of one level, such as /headroom, since a deeper path has no trusted folder".into()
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
        std::env::var("HEADROOM_CONFIG_PATH").is_ok_and(|named| named.trim_matches('/') == levels);
    path.starts_with(&format!("{USUAL_PATH}/")) || (levels.contains('/') && !is_named)
}

/// Returns the stack and the path that the flags point to.
fn deployment<'a>(args: &'a Args, aws: &'a Aws) -> Deployment<'a> {
    // The template names its log group and its probe document after the stack.
    let log_group_stack = args
        .log_group
        .strip_prefix("/aws/lambda/")
        .and_then(|function| function.strip_suffix("-scaler"));
    let probe_stack = args.probe_document.strip_suffix("-probe");
    let mut stacks = log_group_stack.into_iter().chain(probe_stack);
    let path = args.access.stored_path();
    Deployment {
        region: aws.region(),
        profile: args.access.profile(),
        stack: stacks
            .find(|&name| name != commands::USUAL_STACK)
            .unwrap_or(commands::USUAL_STACK),
        path: format!(
            "/{}",
            path.as_deref().unwrap_or(USUAL_PATH).trim_matches('/')
        ),
        namespace: Some(args.namespace.as_str())
            .filter(|&name| name != crate::cloudwatch::DEFAULT_NAMESPACE),
    }
}
