//! `headroom try`: the real tick on a real queue, with copies of a command as its tasks.

mod args;
mod run;
mod secret;
mod summary;
mod watch;

use anyhow::Context;

use super::output::Output;
use crate::brokers::{Access, Brokers};
use crate::local::Processes;
use crate::scaler::Source;
pub use args::{Args, HELP};
use run::Run;

pub async fn run(args: Args, json: bool) -> anyhow::Result<Output> {
    let (service, secret) = args.service().await?;
    let processes = Processes::new(args.process_settings(&service)?, &service);
    let run = Run {
        service: &service,
        processes: &processes,
        length: args.length,
        json,
    };
    if !secret::needs_account(&service, secret.as_ref()) {
        let access = Access {
            secrets: &secret.unwrap_or_default(),
            metrics: None,
        };
        return run
            .until_stopped(&Brokers::default().source(service.source(), access))
            .await;
    }
    let account = account(&args)
        .await
        .context(secret::why_account(&service))?;
    run.until_stopped(account.as_ref()).await
}

#[cfg(feature = "cli")]
async fn account(args: &Args) -> anyhow::Result<Box<dyn Source>> {
    Ok(Box::new(args.access.connect().await?))
}

#[cfg(not(feature = "cli"))]
async fn account(_: &Args) -> anyhow::Result<Box<dyn Source>> {
    anyhow::bail!("this program is built without AWS; `cargo run -- try` has it")
}
