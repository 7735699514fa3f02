//! `headroom-agent run`. One thread attends to ECS, one catches signals, and the main one minds the worker.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use anyhow::ensure;
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
};
use signal_hook::iterator::Signals;
use tokio::sync::oneshot;

use super::flags::{self, Checks};
use super::worker::{Event, Leaving, supervise};
use super::{runtime, say};
use crate::aws::own_task::OwnTask;
use crate::control::Seconds;
use crate::watch::{Scheduler, Watch};

const CAUGHT: [i32; 11] =
    [SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH];

#[derive(clap::Args)]
pub struct Args {
    /// What tells the worker to exit. Without a check it is sent at once, and the worker must finish its job
    /// first; with one, it is sent once the worker is idle
    #[arg(long, value_name = "SIGNAL", default_value = "TERM", value_parser = flags::signal)]
    signal: &'static str,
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
        args.signal != "TSTP" || args.checks.any(),
        "--signal TSTP only quiets a worker, which then never exits; add a check that says when it is idle"
    );
    let ((events, inbox), (worker_ended, ended)) = (channel(), oneshot::channel());
    let (mut signals, for_signals) = (Signals::new(CAUGHT)?, events.clone());
    std::thread::spawn(move || signals.forever().try_for_each(|signal| for_signals.send(Event::Signal(signal))));

    // The standard library seeds each hasher at random.
    let watch = Watch::new(args.poll, args.deadline, (RandomState::new().hash_one(()) % 10_000) as f64 / 10_000.0);
    let attendant = std::thread::spawn(move || {
        let attendance = Attendance(events);
        match (OwnTask::from_env(), runtime()) {
            (Some(task), Ok(runtime)) => runtime.block_on(attend(&task, watch, &attendance.0, ended)),
            (None, _) => say("this is no ECS task, so the worker runs unprotected"),
            (_, Err(error)) => say(format_args!("{error}, so the worker runs unprotected")),
        }
    });
    let leaving = Leaving {
        signal: args.signal,
        check: args.checks.any().then(|| args.checks.parts(None)),
        deadline: args.deadline,
    };
    let code = supervise(&args.command, &leaving, &inbox);
    let _ = (worker_ended.send(()), attendant.join());
    Ok(code)
}

/// However the attendant ends, even by a panic, the worker gets to start.
struct Attendance(Sender<Event>);

impl Drop for Attendance {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Start);
    }
}

async fn attend(task: &OwnTask, mut watch: Watch, events: &Sender<Event>, worker_ended: oneshot::Receiver<()>) {
    let (began, mut last_warning) = (Instant::now(), None);
    let now = || Seconds(began.elapsed().as_secs_f64());
    let watching = async {
        loop {
            if let Err(failure) = watch.step(task, now()).await
                && last_warning.replace(failure.clone()).as_ref() != Some(&failure)
            {
                say(format_args!("warning: {failure}"));
            }
            for event in watch.may_start.then_some(Event::Start).into_iter().chain(watch.departure.map(Event::Leave)) {
                let _ = events.send(event);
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
