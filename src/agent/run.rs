//! `headroom-agent run`. One thread attends to ECS, one catches signals, and the main one minds the worker.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use anyhow::ensure;
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::io::IsTerminal;
use tokio::sync::oneshot;

use super::flags::{self, Checks};
use super::process::{runtime, say};
use super::quieting;
use super::tree::Tree;
use super::worker::{Ending, Event, Leaving, supervise};
use crate::aws::own_task::OwnTask;
use crate::control::StopFacts;
use crate::failure::FailureKind;
use crate::processes::{readable, signal_named};
use crate::units::Seconds;
use crate::watch::{Scheduler, Watch};

const CAUGHT: [i32; 11] = [
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGWINCH,
];

/// How long ECS gets to stop a task that has finished and dropped its protection.
const HANDOVER: Duration = Duration::from_secs(30);
/// CloudFormation rolls a service's update back after this long.
const LONGEST_DEPLOYMENT: Seconds = Seconds(3.0 * 3600.0);

#[derive(clap::Args)]
pub struct Args {
    /// What tells the worker to exit. Without a check it is sent at once, and the worker must finish its job
    /// first; with one, it is sent once the worker is idle [default: TERM]
    #[arg(long, value_name = "SIGNAL", value_parser = flags::signal)]
    signal: Option<&'static str>,
    #[command(flatten)]
    checks: Checks,
    /// Stop waiting for a job this long after the task began to leave [default: never]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration(1.0, 172_800.0))]
    deadline: Option<Seconds>,
    /// The least time between questions to ECS; a service of over 120 tasks asks less often
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration(1.0, 3600.0))]
    poll: Seconds,
    /// The worker and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Returns the worker's exit code.
pub fn run(args: Args) -> anyhow::Result<u8> {
    ensure!(
        args.signal != Some("TSTP") || args.checks.any(),
        "--signal TSTP only quiets a worker, which then never exits; add a check that says when it is idle"
    );
    doubts(&args)
        .iter()
        .for_each(|doubt| say(format_args!("warning: {doubt}")));
    let ((events, inbox), (worker_ended, ended)) = (channel(), oneshot::channel());
    let (mut signals, for_signals) = (SignalsInfo::<WithRawSiginfo>::new(CAUGHT)?, events.clone());
    std::thread::spawn(move || {
        signals
            .forever()
            .try_for_each(|info| for_signals.send(event(info.si_signo, info.si_code)))
    });

    // The standard library seeds each hasher at random.
    let watch = Watch::new(
        args.poll,
        args.deadline,
        (RandomState::new().hash_one(()) % 10_000) as f64 / 10_000.0,
    );
    let stop_timeout = OwnTask::from_env().map(|_| StopFacts::DEFAULT_TIMEOUT);
    let attendant = std::thread::spawn(move || {
        let attendance = Attendance(events);
        match (OwnTask::from_env(), runtime()) {
            (Some(task), Ok(runtime)) => {
                runtime.block_on(attend(&task, watch, &attendance.0, ended))
            }
            (None, _) => say("this is no ECS task, so the worker runs unprotected"),
            (_, Err(error)) => say(format_args!("{error}, so the worker runs unprotected")),
        }
    });
    let leaving = Leaving {
        signal: args.signal.map(signal_named),
        check: args.checks.any().then(|| args.checks.parts(None)),
        deadline: args.deadline,
        stop_timeout,
        time_to_requeue: quieting::time_to_requeue(&args.command),
    };
    let Ending { code, by_choice } = supervise(&args.command, &leaving, &inbox);
    let _ = (worker_ended.send(()), attendant.join());
    // ECS may replace a task that exits by itself, count it as failed, or restart its container. So ECS stops it.
    let until = Instant::now() + if by_choice { HANDOVER } else { Duration::ZERO };
    while let Ok(event) = inbox.recv_timeout(until.saturating_duration_since(Instant::now()))
        && !matches!(event, Event::Signal(raw) | Event::Typed(raw) if leaving.stop_signal(raw).is_some())
    {
    }
    Ok(code)
}

/// Under a terminal the worker shares the agent's process group, to all of which the kernel sends a key's signal.
fn event(signal: i32, origin: i32) -> Event {
    const SI_KERNEL: i32 = 0x80;
    let is_typed = origin == SI_KERNEL
        && [SIGINT, SIGQUIT, SIGTSTP].contains(&signal)
        && std::io::stdin().is_terminal();
    if is_typed {
        Event::Typed(signal)
    } else {
        Event::Signal(signal)
    }
}

/// What the agent can see at the start that it will not be able to make safe.
fn doubts(args: &Args) -> Vec<String> {
    let words: Vec<String> = args
        .command
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let runs = |programs: &[&str]| {
        let mut words = words.iter().flat_map(|word| word.split_whitespace());
        words.any(|word| programs.contains(&word.rsplit('/').next().unwrap_or_default()))
    };
    let doubts = [
        (
            ["/init", "/sbin/init"].contains(&words[0].as_str())
                || runs(&["s6-svscan", "s6-overlay-suexec", "systemd"]),
            "this init must be PID 1, and kills what outlasts its own short patience; keep it as the entry point, \
             and put the agent before the worker that it starts",
        ),
        (
            runs(&["supervisord"]) && !args.checks.any(),
            "supervisord kills a job that outlasts stopwaitsecs, which is 10 unless it is set; for a worker other than \
             Sidekiq, Shoryuken or Celery, set it above the longest job",
        ),
        (
            args.deadline > Some(LONGEST_DEPLOYMENT),
            "CloudFormation rolls back a deployment whose old tasks take more than 3 hours to leave",
        ),
    ];
    let blind = readable()
        .err()
        .map(|why| format!("{why}, so only the agent's own child can be signalled"));
    doubts
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, doubt)| doubt.into())
        .chain(blind)
        .collect()
}

/// However the attendant ends, even by a panic, the worker gets to start.
struct Attendance(Sender<Event>);

impl Drop for Attendance {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Start);
    }
}

/// Returns false if the question was put off, and is worth asking again.
async fn report_stop_timeout(task: &OwnTask, events: &Sender<Event>) -> bool {
    match task.stop_timeout().await {
        Ok(timeout) => {
            let _ = events.send(Event::StopTimeout(timeout));
        }
        Err(failure) if failure.kind == FailureKind::Deferred => return false,
        Err(failure) => say(format_args!(
            "warning: {failure}, so the stop timeout is taken to be {}",
            StopFacts::DEFAULT_TIMEOUT
        )),
    }
    true
}

async fn attend(
    task: &OwnTask,
    mut watch: Watch,
    events: &Sender<Event>,
    worker_ended: oneshot::Receiver<()>,
) {
    let (began, mut last_warning) = (Instant::now(), None);
    let now = || Seconds(began.elapsed().as_secs_f64());
    let watching = async {
        let mut has_asked_for_stop_timeout = false;
        loop {
            if let Err(failure) = watch.step(task, now()).await
                && last_warning.replace(failure.clone()).as_ref() != Some(&failure)
            {
                say(format_args!("warning: {failure}"));
            }
            for event in [watch.departure.map_or(Event::Stay, Event::Leave)]
                .into_iter()
                .chain(watch.may_start.then_some(Event::Start))
            {
                let _ = events.send(event);
            }
            if !has_asked_for_stop_timeout && quieting::applies_to(&Tree::read()) {
                has_asked_for_stop_timeout = report_stop_timeout(task, events).await;
            }
            tokio::time::sleep(Duration::from_secs_f64((watch.due_at() - now()).0.max(0.0))).await;
        }
    };
    tokio::select! { _ = watching => {}, _ = worker_ended => {} }
    // A task that ends loses its protection anyway, so a failure here is worth no word.
    if watch.is_protected(now()) {
        let _ = task.protect(None).await;
    }
}
