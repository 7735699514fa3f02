//! Minding the worker as an init process does, and ending it between two jobs.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

use super::process::say;
use super::quieting::{Busy, Quieting};
use super::tree::{Notices, Tree, is_init};
use crate::config::HostCheck;
use crate::drainer::Finding;
use crate::processes::{Local, Process, readable};
use crate::units::Seconds;
use crate::watch::Departure;

/// Between checks while the task is leaving. A worker's gap between two jobs may be short.
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// How long a process gets to pass the signal on: one whose children may be at work, and one whose children are idle.
const RELAY: Duration = Duration::from_secs(1);
const RELAY_WHEN_IDLE: Duration = Duration::from_secs(3);
/// What a worker leaves behind when it ends unasked gets this long, since the queue has no consumer meanwhile.
const LEFTOVERS: Seconds = Seconds(30.0);
/// From the deadline's SIGTERM to SIGKILL.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// As a shell has them.
const NOT_FOUND: u8 = 127;
const NOT_EXECUTABLE: u8 = 126;
const KILLED_BY: i32 = 128;

/// Each may come more than once.
pub enum Event {
    Start,
    Leave(Departure),
    Stay,
    Signal(i32),
    /// From a key such as Ctrl-C. The terminal has sent it to the worker too, if that has started.
    Typed(i32),
    /// The container's stop timeout has been read.
    StopTimeout(Seconds),
}

pub struct Leaving {
    /// `None` is SIGTERM, or the image's own stop signal where that is what came.
    pub signal: Option<Signal>,
    pub check: Option<(Local, HostCheck)>,
    pub deadline: Option<Seconds>,
    /// What ECS is taken to allow after a stop, until the real value has been read. `None` outside ECS.
    pub stop_timeout: Option<Seconds>,
    /// How long before a KILL Sidekiq needs its signal, to put its jobs back.
    pub time_to_requeue: Duration,
}

impl Leaving {
    /// Any of these may be an image's `STOPSIGNAL`.
    pub fn stop_signal(&self, raw: i32) -> Option<Signal> {
        let stops = [Signal::TERM, Signal::INT, Signal::QUIT]
            .into_iter()
            .chain(self.signal);
        stops
            .filter(|&signal| signal != Signal::TSTP)
            .find(|signal| signal.as_raw() == raw)
    }
}

pub struct Ending {
    pub code: u8,
    /// The agent chose to leave, and ECS has not told the task to stop.
    pub by_choice: bool,
}

pub fn supervise(command: &[OsString], leaving: &Leaving, events: &Receiver<Event>) -> Ending {
    let unstarted = |code| Ending {
        code,
        by_choice: false,
    };
    for event in events {
        match event {
            Event::Signal(raw) | Event::Typed(raw) if leaving.stop_signal(raw).is_some() => {
                return unstarted((KILLED_BY + raw) as u8);
            }
            Event::Leave(Departure::Stopping) => return unstarted(0),
            Event::Start => break,
            _ => {}
        }
    }
    // As PID 1 the agent inherits orphans anyway; this does the same anywhere else.
    let _ = set_child_subreaper(Some(getpid()));
    let mut worker = Command::new(&command[0]);
    // An init above the agent may signal its whole group. A terminal can be read only from that group.
    if !std::io::stdin().is_terminal() {
        worker.process_group(0);
    }
    match worker.args(&command[1..]).spawn() {
        Ok(child) => Worker {
            pid: Pid::from_child(&child),
            code: None,
            leaving,
            exit: None,
            doubted: false,
            stop_timeout: leaving.stop_timeout,
            stopped_at: None,
        }
        .mind(events),
        Err(error) => {
            say(format_args!(
                "cannot start {}: {error}",
                command[0].display()
            ));
            unstarted(if error.kind() == std::io::ErrorKind::NotFound {
                NOT_FOUND
            } else {
                NOT_EXECUTABLE
            })
        }
    }
}

struct Worker<'a> {
    pid: Pid,
    code: Option<u8>,
    leaving: &'a Leaving,
    exit: Option<Exit>,
    doubted: bool,
    stop_timeout: Option<Seconds>,
    /// When the task was first told to stop.
    stopped_at: Option<Instant>,
}

/// A departure that is under way.
struct Exit {
    cause: Departure,
    since: Instant,
    signal: Signal,
    notices: Notices,
    /// Those that were told to take no more jobs.
    quieted: Vec<Process>,
    quieting: Quieting,
    /// The signal is no longer held back for the quieted workers' jobs.
    is_hurried: bool,
    /// Something has been signalled, so the departure can no longer be called off.
    announced: bool,
    overdue: bool,
}

impl Worker<'_> {
    fn mind(mut self, events: &Receiver<Event>) -> Ending {
        loop {
            let first = events.recv_timeout(if self.exit.is_some() {
                CHECK_PAUSE
            } else {
                Duration::MAX
            });
            first
                .into_iter()
                .chain(events.try_iter())
                .for_each(|event| self.take(event));
            let has_children = self.reap();
            match self.code {
                Some(code) if !has_children => {
                    return Ending {
                        code,
                        by_choice: self.exit.is_some_and(|exit| exit.cause.is_a_choice()),
                    };
                }
                // A wrapper that a stop signal has killed may leave the real worker behind, with its job.
                Some(code) if self.exit.is_none() => {
                    match self.leaving.stop_signal(i32::from(code) - KILLED_BY) {
                        Some(signal) => self.begin(Departure::Stopping, signal),
                        None => self.begin(Departure::WorkerEnded, Signal::TERM),
                    }
                }
                _ => {}
            }
            if let Some(mut exit) = self.exit.take() {
                self.leave(&mut exit);
                self.exit = Some(exit);
            }
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Signal(raw) => {
                match (self.leaving.stop_signal(raw), Signal::from_named_raw(raw)) {
                    (Some(signal), _) => self.begin(Departure::Stopping, signal),
                    (_, Some(signal)) if signal != Signal::CHILD && self.code.is_none() => {
                        let _ = kill_process(self.pid, signal);
                    }
                    _ => {}
                }
            }
            Event::Leave(departure) => self.begin(departure, Signal::TERM),
            Event::Stay => {
                if self
                    .exit
                    .take_if(|exit| exit.cause.is_a_choice() && !exit.announced)
                    .is_some()
                {
                    say("the task is wanted again, and stays");
                }
            }
            Event::StopTimeout(timeout) => self.stop_timeout = Some(timeout),
            Event::Start | Event::Typed(_) => {}
        }
    }

    fn begin(&mut self, cause: Departure, received: Signal) {
        if cause == Departure::Stopping {
            self.stopped_at.get_or_insert_with(Instant::now);
        }
        let signal = self
            .leaving
            .signal
            .filter(|&signal| signal != Signal::TSTP)
            .unwrap_or(received);
        // QUIT may have been no stop at all: Java answers it with a dump of its threads.
        self.exit.take_if(|exit| {
            exit.signal == Signal::QUIT && signal == Signal::TERM && cause == Departure::Stopping
        });
        match &mut self.exit {
            Some(exit) if cause == Departure::Stopping => exit.cause = cause,
            Some(_) => {}
            None => {
                say(format_args!(
                    "the task leaves after its job, because {cause}"
                ));
                let (since, notices, quieted) = (Instant::now(), Notices::default(), Vec::new());
                self.exit = Some(Exit {
                    cause,
                    since,
                    signal,
                    notices,
                    quieted,
                    quieting: Quieting::default(),
                    is_hurried: false,
                    announced: false,
                    overdue: false,
                });
            }
        }
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let code = status
                        .exit_status()
                        .or(status.terminating_signal().map(|signal| KILLED_BY + signal));
                    self.code = code.map(|code| code as u8);
                }
                Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
                waited => return waited.is_ok(),
            }
        }
    }

    fn leave(&mut self, exit: &mut Exit) {
        let deadline = if exit.cause == Departure::WorkerEnded {
            Some(LEFTOVERS)
        } else {
            self.leaving.deadline
        };
        if let Some(over) = deadline.and_then(|limit| {
            exit.since
                .elapsed()
                .checked_sub(Duration::from_secs_f64(limit.0))
        }) {
            if !std::mem::replace(&mut exit.overdue, true) {
                say("the deadline has come, so the worker is ended, busy or not");
                self.signal_all(Signal::TERM);
            } else if over >= LAST_CHANCE {
                self.signal_all(Signal::KILL);
            }
            exit.announced = true;
            return;
        }
        if readable().is_err() {
            // Without `/proc` the agent's own child is all that it knows of.
            if !exit.announced && self.finding() == Finding::Idle {
                self.signal_all(exit.signal);
                exit.announced = true;
            }
            return;
        }
        let tree = Tree::read();
        if self.leaving.signal == Some(Signal::TSTP) {
            let mut handlers = tree.handlers(std::process::id() as i32, Signal::TSTP);
            handlers.retain(|process| !exit.quieted.contains(process));
            send(&handlers, Signal::TSTP);
            exit.announced |= !handlers.is_empty();
            exit.quieted.extend(handlers);
        }
        if self.leaving.check.is_none() && !exit.is_hurried {
            let busy = exit.quieting.busy(&tree);
            exit.announced |= exit.quieting.has_begun();
            if busy == Busy::Sidekiq && !self.has_time_to_quiet(exit, deadline) {
                exit.is_hurried = true;
                say(format_args!(
                    "the worker is signalled now, because a kill is near and Sidekiq needs {} seconds to put its jobs back",
                    self.leaving.time_to_requeue.as_secs()
                ));
            } else if busy != Busy::Nobody {
                return;
            }
        }
        let due = exit.notices.due(&tree, self.pid.as_raw_pid(), exit.signal);
        if due.is_empty() || self.finding() != Finding::Idle {
            return;
        }
        match self.leaving.check {
            Some(_) => self.end_idle_worker(exit),
            None => {
                let below: Vec<Process> = due
                    .iter()
                    .flat_map(|process| tree.below(process.pid))
                    .collect();
                send(&below, Signal::STOP);
                tell(exit, &due, below.clone(), RELAY);
                send(&below, Signal::CONT);
            }
        }
    }

    /// Returns false once a KILL is so near that Sidekiq needs its signal now, to put its jobs back in time.
    fn has_time_to_quiet(&self, exit: &Exit, deadline: Option<Seconds>) -> bool {
        let by_deadline = deadline.map(|limit| (exit.since, limit));
        let by_ecs = self.stopped_at.zip(self.stop_timeout);
        by_deadline.into_iter().chain(by_ecs).all(|(since, limit)| {
            (since.elapsed() + self.leaving.time_to_requeue).as_secs_f64() < limit.0
        })
    }

    /// The worker may take a job between the check and the signal. So it is frozen, and checked once more, and no
    /// part of it runs again before it has the signal. A check that asks the worker itself gets no answer then, and
    /// the first one stands.
    fn end_idle_worker(&mut self, exit: &mut Exit) {
        let mut tree = Tree(Vec::new());
        while let now = Tree::read()
            && now.0.iter().any(|process| !tree.0.contains(process))
        {
            send(&now.0, Signal::STOP);
            tree = now;
        }
        if matches!(self.finding(), Finding::Idle | Finding::Unchecked(_)) {
            let due = exit.notices.due(&tree, self.pid.as_raw_pid(), exit.signal);
            let managers = due.iter().filter(|process| process.catches(exit.signal));
            let managed = managers
                .flat_map(|process| tree.below(process.pid))
                .collect();
            tell(exit, &due, managed, RELAY_WHEN_IDLE);
            let is_left = |process: &&Process| {
                !(exit.notices.told.contains(process)
                    || exit.notices.is_reader(process)
                    || is_init(process))
            };
            let rest: Vec<Process> = tree.0.iter().filter(is_left).copied().collect();
            tell(exit, &rest, Vec::new(), Duration::ZERO);
        }
        send(&tree.0, Signal::CONT);
    }

    fn signal_all(&self, signal: Signal) {
        match readable() {
            Ok(()) => send(&Tree::read().0, signal),
            Err(_) if self.code.is_none() => drop(kill_process(self.pid, signal)),
            Err(_) => drop(rustix::process::kill_process_group(self.pid, signal)),
        }
    }

    /// Without a check, the worker itself knows when to exit.
    fn finding(&mut self) -> Finding {
        let finding = self
            .leaving
            .check
            .as_ref()
            .map_or(Finding::Idle, |(local, check)| local.finding(check));
        if let Finding::Unknown(why) | Finding::Unchecked(why) = &finding
            && !std::mem::replace(&mut self.doubted, true)
        {
            say(format_args!("warning: {why}"));
        }
        finding
    }
}

/// Signals `due`, and watches where they pass it on to, so that nobody is told twice. A frozen process shows a signal
/// as pending. Each of the `frozen` is thawed once it has one, since it may pass that on in its turn.
fn tell(exit: &mut Exit, due: &[Process], mut frozen: Vec<Process>, patience: Duration) {
    let start = Instant::now();
    exit.announced = true;
    exit.notices.told.extend(due);
    send(due, exit.signal);
    let stopped: Vec<Process> = due
        .iter()
        .filter(|process| process.is_frozen())
        .copied()
        .collect();
    send(&stopped, Signal::CONT);
    while !frozen.is_empty() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(10));
        let reached: Vec<Process> = frozen
            .extract_if(.., |process| process.has_been_signalled())
            .collect();
        send(&reached, Signal::CONT);
        exit.notices.told.extend(reached);
    }
}

fn send(processes: &[Process], signal: Signal) {
    for process in processes {
        let _ = process.send(signal);
    }
}
