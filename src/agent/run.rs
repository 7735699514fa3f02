//! `headroom-agent run`: runs the worker as a container's entry point.
//!
//! The main thread supervises the worker. A second thread deals with ECS, and a third catches signals. Both report
//! to the main thread through one channel of [`Event`]s.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::ensure;
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::departure::{BusyCheck, Settings};
use super::flags::{self, CheckFlags, LONGEST_WAIT};
use super::log::log;
use super::protection::ProtectionThread;
use super::requeue::time_to_requeue;
use super::supervisor::{Event, supervise};
use crate::aws::own_task::ThisTask;
use crate::control::StopFacts;
use crate::processes::{check_proc_is_readable, signal_named};
use crate::units::Seconds;
use crate::watch::Watch;

/// The signals that the agent catches. Each stops the task or is passed on to the worker, except for `SIGCHLD`, which
/// only wakes the supervisor.
const CAUGHT_SIGNALS: [i32; 11] = [
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGWINCH,
];
/// The `si_code` of a signal that the kernel sent, as it does for a key on a terminal.
const SI_KERNEL: i32 = 0x80;
/// ECS gets this long to stop a task whose worker has finished and whose protection is gone.
const WAIT_FOR_STOP: Duration = Duration::from_secs(30);
/// CloudFormation rolls a service's update back after this long.
const LONGEST_DEPLOYMENT: Seconds = Seconds(3.0 * 3600.0);

#[derive(clap::Args)]
pub struct Args {
    /// What tells the worker to exit. Without a check it is sent at once, and the worker must finish its job
    /// first; with one, it is sent once the worker is idle [default: TERM]
    #[arg(long, value_name = "SIGNAL", value_parser = flags::signal)]
    signal: Option<&'static str>,
    #[command(flatten)]
    checks: CheckFlags,
    /// Stop waiting for a job this long after the task began to leave [default: never]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(1.0, LONGEST_WAIT))]
    deadline: Option<Seconds>,
    /// The least time between questions to ECS; a service of over 120 tasks asks less often
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration(1.0, 3600.0))]
    poll: Seconds,
    /// The worker and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Runs the worker until it and all its processes have ended, and returns the worker's exit code.
pub fn run(args: &Args) -> anyhow::Result<u8> {
    ensure!(
        args.signal != Some("TSTP") || args.checks.any_given(),
        "--signal TSTP only quiets a worker, which then never exits; add a check that says when it is idle"
    );
    warn_of_risks(args);
    let (sender, events) = channel();
    catch_signals(sender.clone())?;
    let watch = Watch::new(args.poll, args.deadline, random_phase());
    let protection = ProtectionThread::start(watch, sender);

    let settings = Settings {
        signal: args.signal.map(signal_named),
        check: BusyCheck::from_flags(&args.checks),
        deadline: args.deadline,
        time_to_requeue: time_to_requeue(&args.command),
    };
    let is_on_ecs = ThisTask::from_env().is_some();
    let assumed_stop_timeout = is_on_ecs.then_some(StopFacts::DEFAULT_TIMEOUT);
    let ending = supervise(&args.command, &settings, assumed_stop_timeout, &events);
    protection.finish();
    if ending.left_by_choice {
        wait_for_stop(&events, &settings);
    }
    Ok(ending.exit_code)
}

/// Returns a random number from 0 to 1. The standard library seeds each hasher at random.
fn random_phase() -> f64 {
    (RandomState::new().hash_one(()) % 10_000) as f64 / 10_000.0
}

/// Starts a thread that turns the signals which the agent receives into events.
fn catch_signals(events: Sender<Event>) -> std::io::Result<()> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(CAUGHT_SIGNALS)?;
    std::thread::spawn(move || {
        for info in signals.forever() {
            let is_from_key = info.si_code == SI_KERNEL
                && [SIGINT, SIGQUIT, SIGTSTP].contains(&info.si_signo)
                && std::io::stdin().is_terminal();
            let event = if is_from_key {
                Event::KeySignal(info.si_signo)
            } else {
                Event::Signal(info.si_signo)
            };
            if events.send(event).is_err() {
                break;
            }
        }
    });
    Ok(())
}

/// Waits a while for ECS to stop the task. If the task exited by itself, ECS might replace it, count it as failed,
/// or restart its container.
fn wait_for_stop(events: &Receiver<Event>, settings: &Settings) {
    let end = Instant::now() + WAIT_FOR_STOP;
    while let Ok(event) = events.recv_timeout(end.saturating_duration_since(Instant::now())) {
        if event.stop_signal(settings).is_some() {
            return;
        }
    }
}

/// Warns of whatever in the command, the flags or the container keeps the agent from protecting every job.
fn warn_of_risks(args: &Args) {
    let is_init_path = args.command[0] == "/init" || args.command[0] == "/sbin/init";
    if is_init_path
        || mentions(
            &args.command,
            &["s6-svscan", "s6-overlay-suexec", "systemd"],
        )
    {
        log(
            "warning: this init must be PID 1, and kills what outlasts its own short timeout; keep it as the entry point, \
             and put the agent before the worker that it starts",
        );
    }
    if mentions(&args.command, &["supervisord"]) && !args.checks.any_given() {
        log(
            "warning: supervisord kills a job that outlasts stopwaitsecs, which is 10 unless it is set; for a worker other than \
             Sidekiq, Shoryuken or Celery, set it above the longest job",
        );
    }
    if args.deadline > Some(LONGEST_DEPLOYMENT) {
        log(
            "warning: CloudFormation rolls back a deployment whose old tasks take more than 3 hours to leave",
        );
    }
    if let Err(problem) = check_proc_is_readable() {
        log(format_args!(
            "warning: {problem}, so only the agent's own child can be signalled"
        ));
    }
}

/// Returns true if any word of the command, even within a script for `sh -c`, is the path of one of the programs.
fn mentions(command: &[OsString], programs: &[&str]) -> bool {
    let line = command.join(" ".as_ref());
    line.to_string_lossy()
        .split_whitespace()
        .any(|word| programs.contains(&word.rsplit('/').next().unwrap_or_default()))
}
