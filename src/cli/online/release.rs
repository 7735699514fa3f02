//! `headroom release`: lets go of an instance that a hook holds, whatever work it still has.

use std::io::{IsTerminal, Write};

use anyhow::{bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use crate::aws::DEFAULT_PROBE_DOCUMENT;
use crate::cli::access::Access;
use crate::cli::output::Output;
use crate::config::OnDeadline;
use crate::drainer::{self, Drainer, Fleet};

#[derive(clap::Args)]
pub struct Args {
    /// The instance's id
    instance: String,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// The stack's SSM document, whose last answer is shown
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    probe_document: String,
    #[command(flatten)]
    access: Access,
}

pub async fn run(
    Args {
        instance,
        yes,
        probe_document,
        access,
    }: Args,
) -> anyhow::Result<Output> {
    let mut config = access.config().await?;
    let mut aws = access.connect().await?;
    let mut errors = Vec::new();
    config.succeed(&Default::default());
    aws.probe_document = probe_document;
    for group in config.groups.iter().chain(&config.held_groups) {
        let mut report = Drainer::default()
            .pass(
                &aws,
                &aws,
                group,
                Some(&instance),
                drainer::Access::ReadOnly,
                Timestamp::now().as_second(),
            )
            .await;
        errors.append(&mut report.errors);
        let Some(record) = report.instances.pop() else {
            continue;
        };
        let state = format!("{instance} in {} is {}", group.group, record.why());
        ensure!(
            yes || std::io::stdin().is_terminal(),
            "{state}; pass --yes to let it go, and its work with it"
        );
        ensure!(yes || confirmed(&state)?, "{instance} is still held");
        aws.complete(group, &instance, OnDeadline::Continue).await?;
        return Output::new(
            format!("{state}.\nIt is released."),
            json!({ "released": record }),
        );
    }
    errors
        .insert(0, format!("no group of the configuration holds {instance}; `headroom status` lists those that wait"));
    bail!("{}", errors.join("\n"))
}

/// Asks at the terminal, and returns true if the answer is yes.
fn confirmed(state: &str) -> std::io::Result<bool> {
    write!(
        std::io::stderr(),
        "{state}.\nLet it go, and its work with it? [y/N] "
    )?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
