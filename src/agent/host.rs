//! `headroom-agent host`: the drainer's pass, for this instance alone.

use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::flags::{self, Checks};
use super::process::{runtime, say};
use crate::aws::own_host::OwnHost;
use crate::config::{self, GroupConfig, HostCheck};
use crate::drainer::{Access, Drainer, Finding, Step};
use crate::processes::Local;
use crate::units::Seconds;

/// With `--watch`: between looks at the metadata, which are free, and between passes, which are not.
const IN_SERVICE_PAUSE: Duration = Duration::from_secs(2);
const LEAVING_PAUSE: Duration = Duration::from_secs(15);
/// So that a pass from cron ends before the next begins.
const ALLOWED: Duration = Duration::from_secs(50);

#[derive(clap::Args)]
pub struct Args {
    /// The group's terminate hook that this program answers
    #[arg(long, value_name = "NAME", value_parser = |text: &str| config::hook(&text.into()))]
    hook: String,
    /// Sent once, to the process of --pid-file or else of --process, so that it stops taking work
    #[arg(long, value_name = "SIGNAL", value_parser = flags::signal)]
    signal: Option<&'static str>,
    #[command(flatten)]
    checks: Checks,
    /// Stop this systemd unit, and wait until its processes have ended; may be repeated
    #[arg(long, value_name = "UNIT", value_parser = |text: &str| config::unit(&text.into()))]
    systemd_unit: Vec<String>,
    /// A file that exists only during a job; the signal or the stop waits until there is none
    #[arg(long, value_name = "FILE", value_parser = |text: &str| config::path(&text.into()))]
    job_file: Vec<String>,
    /// A process that runs only during a job; the signal or the stop waits until there is none
    #[arg(long, value_name = "NAME", value_parser = |text: &str| config::process(&text.into()))]
    job_process: Vec<String>,
    /// Hold the instance for at least this long
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(0.0, 172_800.0))]
    grace: Option<Seconds>,
    /// Let it go after this long, busy or not [default: 5m short of the hook's limit]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(1.0, 172_800.0))]
    deadline: Option<Seconds>,
    /// Stay, and look again every few seconds
    #[arg(long)]
    watch: bool,
}

impl Args {
    fn parts(&self) -> (Local, HostCheck) {
        let (local, check) = self.checks.parts(self.signal);
        let check = HostCheck {
            units: self.systemd_unit.clone(),
            job_files: self.job_file.clone(),
            job_processes: self.job_process.clone(),
            ..check
        };
        (local, check)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (_, check) = args.parts();
    ensure!(
        args.checks.any() || check.watches() || args.grace.is_some(),
        "nothing says when the host is idle; pass --pid-file, --process, --check or --grace, or else --systemd-unit, --job-file or --job-process"
    );
    ensure!(
        args.signal.is_none() || check.names_worker(),
        "--signal needs --pid-file or --process, to say which process gets it"
    );
    ensure!(
        args.deadline
            .is_none_or(|deadline| args.grace <= Some(deadline)),
        "--grace would outlast --deadline; shorten it"
    );
    runtime()?.block_on(async {
        let host = OwnHost::from_env()?;
        if !args.watch {
            return pass(args, &host).await.map(drop);
        }
        loop {
            let leaving = pass(args, &host)
                .await
                .inspect_err(|error| say(format_args!("{error:#}")))
                .unwrap_or(true);
            tokio::time::sleep(if leaving {
                LEAVING_PAUSE
            } else {
                IN_SERVICE_PAUSE
            })
            .await;
        }
    })
}

/// Returns whether the instance is on its way out.
async fn pass(args: &Args, host: &OwnHost) -> anyhow::Result<bool> {
    let (local, check) = args.parts();
    if host.has_spot_notice().await?
        && check.stops_worker()
        && let Finding::Unknown(why) = local.drain(&check, true)
    {
        say(format_args!("Spot is taking this instance back: {why}"));
    }
    if !host.may_be_leaving().await? {
        return Ok(false);
    }
    let (aws, id, Some(group)) = host.account().await? else {
        return Ok(true);
    };
    let group = GroupConfig {
        host: Some(check),
        grace: args.grace,
        deadline: args.deadline,
        ..GroupConfig::new(group, args.hook.clone())
    };
    aws.allow(ALLOWED);
    let report = Drainer::default()
        .pass(
            &aws,
            &local,
            &group,
            Some(&id),
            Access::Live,
            Timestamp::now().as_second(),
        )
        .await;
    report.warnings.iter().for_each(say);
    for record in &report.instances {
        say(format_args!(
            "{id} is {}: {}",
            if record.step == Step::Held {
                "held"
            } else {
                "let go"
            },
            record.why()
        ));
    }
    if !report.errors.is_empty() {
        bail!("{}", report.errors.join("; "));
    }
    Ok(true)
}
