//! `headroom-agent host`: makes the drainer's pass for the instance on which it runs.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;

use super::flags::{self, CheckFlags, LONGEST_WAIT};
use super::log::log;
use crate::aws::own_host::{Membership, ThisInstance};
use crate::config::{self, GroupConfig, HostCheck};
use crate::drainer::{Access, Drainer, Finding, Step};
use crate::units::Seconds;

/// The pause of `--watch` while the instance is in service, when a round only reads the metadata.
const IN_SERVICE_PAUSE: Duration = Duration::from_secs(2);
/// The pause of `--watch` once the instance is leaving, or after an error, when a round may call Auto Scaling.
const LEAVING_PAUSE: Duration = Duration::from_secs(15);
/// The time for a pass's calls, which lets a pass from cron end before the next begins.
const TIME_BUDGET: Duration = Duration::from_secs(50);

#[derive(clap::Args)]
pub struct Args {
    /// The group's terminate hook that this program answers
    #[arg(long, value_name = "NAME", value_parser = |text: &str| config::hook(&text.into()))]
    hook: String,
    /// Sent once, to the process of --pid-file or else of --process, so that it stops taking work
    #[arg(long, value_name = "SIGNAL", value_parser = flags::signal)]
    signal: Option<&'static str>,
    #[command(flatten)]
    checks: CheckFlags,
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
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(0.0, LONGEST_WAIT))]
    grace: Option<Seconds>,
    /// Let it go after this long, busy or not [default: 5m short of the hook's limit]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(1.0, LONGEST_WAIT))]
    deadline: Option<Seconds>,
    /// Stay, and look again every few seconds
    #[arg(long)]
    watch: bool,
}

impl Args {
    /// Returns the check that the flags describe.
    fn host_check(&self) -> HostCheck {
        HostCheck {
            signal: self.signal,
            units: self.systemd_unit.clone(),
            job_files: self.job_file.clone(),
            job_processes: self.job_process.clone(),
            ..self.checks.host_check()
        }
    }

    /// Refuses flags that cannot work together.
    fn validate(&self) -> anyhow::Result<()> {
        let check = self.host_check();
        ensure!(
            self.checks.any_given() || check.watches() || self.grace.is_some(),
            "nothing says when the host is idle; pass --pid-file, --process, --check or --grace, or else --systemd-unit, --job-file or --job-process"
        );
        ensure!(
            self.signal.is_none() || check.names_worker(),
            "--signal needs --pid-file or --process, to say which process gets it"
        );
        ensure!(
            self.deadline
                .is_none_or(|deadline| self.grace <= Some(deadline)),
            "--grace would outlast --deadline; shorten it"
        );
        Ok(())
    }
}

/// Drains the instance if it is leaving. With `--watch`, does so again and again, and never returns.
pub fn run(args: &Args) -> anyhow::Result<()> {
    args.validate()?;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build()?.block_on(async {
        let instance = ThisInstance::from_env()?;
        if args.watch {
            watch_forever(args, &instance).await;
        } else {
            drain_if_leaving(args, &instance).await?;
        }
        Ok(())
    })
}

/// Looks every few seconds whether the instance is leaving, and drains it once it is. An error is only logged.
async fn watch_forever(args: &Args, instance: &ThisInstance) {
    loop {
        let pause = match drain_if_leaving(args, instance).await {
            Ok(State::InService) => IN_SERVICE_PAUSE,
            Ok(State::Leaving) => LEAVING_PAUSE,
            Err(error) => {
                log(format_args!("{error:#}"));
                LEAVING_PAUSE
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// What the instance's group wants of it.
enum State {
    InService,
    Leaving,
}

/// Tells the worker to stop if Spot is taking the instance back, and makes a pass if the instance is leaving its group.
async fn drain_if_leaving(args: &Args, instance: &ThisInstance) -> anyhow::Result<State> {
    let check = args.host_check();
    if instance.has_spot_notice().await? && check.stops_worker() {
        let finding = args.checks.checker().drain(&check, true);
        if let Finding::Unknown(why) = finding {
            log(format_args!("Spot is taking this instance back: {why}"));
        }
    }
    if !instance.may_be_leaving().await? {
        return Ok(State::InService);
    }
    if let Some(membership) = instance.membership().await? {
        make_pass(args, membership).await?;
    }
    Ok(State::Leaving)
}

/// Makes the drainer's pass for this instance alone, and logs the verdict. Fails if the pass had errors.
async fn make_pass(args: &Args, membership: Membership) -> anyhow::Result<()> {
    let Membership {
        aws,
        instance_id,
        group,
    } = membership;
    let entry = GroupConfig {
        host: Some(args.host_check()),
        grace: args.grace,
        deadline: args.deadline,
        ..GroupConfig::new(group, args.hook.clone())
    };
    let checker = args.checks.checker();
    let now = Timestamp::now().as_second();
    aws.allow(TIME_BUDGET);
    let report = Drainer::default()
        .pass(
            &aws,
            &checker,
            &entry,
            Some(&instance_id),
            Access::Live,
            now,
        )
        .await;
    for warning in &report.warnings {
        log(warning);
    }
    for record in &report.instances {
        let outcome = match record.step {
            Step::Held => "held",
            _ => "let go",
        };
        log(format_args!("{instance_id} is {outcome}: {}", record.why()));
    }
    ensure!(report.errors.is_empty(), "{}", report.errors.join("; "));
    Ok(())
}
