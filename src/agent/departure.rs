//! Ends the worker between two jobs, once its task is to leave.
//!
//! Without a check, the worker is trusted to finish its job on the signal, so it gets the signal at once, or as soon
//! as quieting has let its jobs end. With a check, the signal waits until the check finds the worker idle. Either way,
//! a deadline ends the worker by force.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::flags::CheckFlags;
use super::log::log;
use super::quieting::{Quieting, StillBusy};
use super::recipients::Recipients;
use super::tree::{Tree, send_to_all};
use super::worker::Worker;
use crate::config::HostCheck;
use crate::drainer::Finding;
use crate::processes::{LocalChecker, Process, agent_pid, check_proc_is_readable};
use crate::units::Seconds;
use crate::watch::LeaveReason;

/// A process gets this long to pass the signal on to its children, which are frozen meanwhile and may have jobs.
const RELAY_TIME: Duration = Duration::from_secs(1);
/// A process whose children are known to be idle gets longer to pass the signal on.
const RELAY_TIME_WHEN_IDLE: Duration = Duration::from_secs(3);
/// The time between two looks at where the signal has been passed on to.
const RELAY_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The deadline for what a worker leaves behind when it ends unasked. The queue has no consumer meanwhile.
const LEFTOVERS_DEADLINE: Seconds = Seconds(30.0);
/// The time from the deadline's TERM until KILL.
const KILL_AFTER_DEADLINE: Duration = Duration::from_secs(2);

/// How the flags say that the worker is to be ended.
pub struct Settings {
    /// The signal of `--signal`.
    pub signal: Option<Signal>,
    pub check: Option<BusyCheck>,
    /// How long a departure may take before the worker is ended by force.
    pub deadline: Option<Seconds>,
    /// How long before a KILL Sidekiq needs its signal, to put its jobs back.
    pub time_to_requeue: Duration,
}

impl Settings {
    /// Returns the signal of `--signal`, unless that is TSTP, which only quiets a worker.
    pub fn exit_signal(&self) -> Option<Signal> {
        self.signal.filter(|&signal| signal != Signal::TSTP)
    }

    /// Returns the signal with this number if it may be the image's `STOPSIGNAL`, with which ECS stops a container.
    pub fn stop_signal(&self, number: i32) -> Option<Signal> {
        [Signal::TERM, Signal::INT, Signal::QUIT]
            .into_iter()
            .chain(self.exit_signal())
            .find(|signal| signal.as_raw() == number)
    }
}

/// The check that says whether the worker has a job.
pub struct BusyCheck {
    checker: LocalChecker,
    host_check: HostCheck,
    has_warned: Cell<bool>,
}

impl BusyCheck {
    /// Returns the check that the flags describe, if they describe any.
    pub fn from_flags(flags: &CheckFlags) -> Option<Self> {
        flags.any_given().then(|| Self {
            checker: flags.checker(),
            host_check: flags.host_check(),
            has_warned: Cell::new(false),
        })
    }

    /// Runs the check, and warns the first time that it cannot tell.
    fn run(&self) -> Finding {
        let finding = self.checker.find_work(&self.host_check);
        if let Finding::Unknown(why) | Finding::Unchecked(why) = &finding
            && !self.has_warned.get()
        {
            self.has_warned.set(true);
            log(format_args!("warning: {why}"));
        }
        finding
    }
}

/// A time limit that has begun to run, and at whose end the worker is killed.
#[derive(Clone, Copy)]
pub struct Countdown {
    pub started_at: Instant,
    pub length: Seconds,
}

impl Countdown {
    /// Returns how long ago the time ran out, if it has.
    fn overrun(self) -> Option<Duration> {
        let length = Duration::from_secs_f64(self.length.0);
        self.started_at.elapsed().checked_sub(length)
    }

    /// Returns true if no more than this much time is left.
    fn ends_within(self, time: Duration) -> bool {
        (self.started_at.elapsed() + time).as_secs_f64() >= self.length.0
    }
}

/// A departure that is under way.
pub struct Departure<'a> {
    settings: &'a Settings,
    pub reason: LeaveReason,
    /// The signal that tells the worker to exit.
    pub signal: Signal,
    began_at: Instant,
    recipients: Recipients,
    /// The processes that have been quieted because of `--signal TSTP`.
    quieted_by_flag: Vec<Process>,
    /// The workers that the agent has recognised and quieted by itself.
    quieting: Quieting,
    /// A kill is near, so the signal is no longer held back for the quieted workers' jobs.
    is_quieting_cut_short: bool,
    /// Some process has had a signal because of this departure.
    has_signalled: bool,
    /// The deadline has passed, and the whole tree has had TERM.
    is_past_deadline: bool,
}

impl<'a> Departure<'a> {
    pub fn new(settings: &'a Settings, reason: LeaveReason, signal: Signal) -> Self {
        Self {
            settings,
            reason,
            signal,
            began_at: Instant::now(),
            recipients: Recipients::default(),
            quieted_by_flag: Vec::new(),
            quieting: Quieting::default(),
            is_quieting_cut_short: false,
            has_signalled: false,
            is_past_deadline: false,
        }
    }

    /// Returns true if the task may still stay, because the agent chose to leave and the worker does not know yet.
    pub fn can_be_called_off(&self) -> bool {
        self.reason.is_agents_choice() && !self.has_signalled
    }

    /// Sends whichever signals are due now. The supervisor calls this again and again, until the worker has ended.
    /// `ecs_kill` is the stop timeout, if ECS has told the task to stop.
    pub fn advance(&mut self, worker: &Worker, ecs_kill: Option<Countdown>) {
        if let Some(overrun) = self.deadline().and_then(Countdown::overrun) {
            self.end_by_force(worker, overrun);
            return;
        }
        if check_proc_is_readable().is_err() {
            // Without `/proc`, the agent knows of no process but its child.
            if !self.has_signalled && self.check_allows_signal() {
                worker.signal_whole_tree(self.signal);
                self.has_signalled = true;
            }
            return;
        }
        let tree = Tree::read();
        if self.settings.signal == Some(Signal::TSTP) {
            self.quiet_with_tstp(&tree);
        }
        if self.settings.check.is_none() && self.quiet_known_workers(&tree, ecs_kill) {
            return;
        }
        let recipients = self.recipients.next(&tree, worker.pid(), self.signal);
        if recipients.is_empty() || !self.check_allows_signal() {
            return;
        }
        match &self.settings.check {
            Some(check) => self.signal_idle_worker(worker, check),
            None => self.signal_worker_with_job(&tree, &recipients),
        }
    }

    /// Returns the time after which the worker is ended by force, if there is such a limit.
    fn deadline(&self) -> Option<Countdown> {
        let length = match self.reason {
            LeaveReason::WorkerEnded => LEFTOVERS_DEADLINE,
            _ => self.settings.deadline?,
        };
        Some(Countdown {
            started_at: self.began_at,
            length,
        })
    }

    /// Returns true if the check finds the worker idle. Without a check, the worker itself knows when to exit.
    fn check_allows_signal(&self) -> bool {
        let check = self.settings.check.as_ref();
        check.is_none_or(|check| check.run().is_idle())
    }

    /// Sends the whole tree TERM when the deadline has just passed, and KILL a little later.
    fn end_by_force(&mut self, worker: &Worker, overrun: Duration) {
        if !self.is_past_deadline {
            self.is_past_deadline = true;
            log("the deadline has come, so the worker is ended, busy or not");
            worker.signal_whole_tree(Signal::TERM);
        } else if overrun >= KILL_AFTER_DEADLINE {
            worker.signal_whole_tree(Signal::KILL);
        }
        self.has_signalled = true;
    }

    /// Sends TSTP once to each topmost process that handles it. Any other process would be frozen by it.
    fn quiet_with_tstp(&mut self, tree: &Tree) {
        let mut handlers = tree.topmost_handlers(agent_pid(), Signal::TSTP);
        handlers.retain(|process| !self.quieted_by_flag.contains(process));
        send_to_all(&handlers, Signal::TSTP);
        self.has_signalled |= !handlers.is_empty();
        self.quieted_by_flag.extend(handlers);
    }

    /// Quiets the workers that the agent recognises, and returns true while the signal must wait for their jobs.
    /// It waits no longer once a kill is so near that Sidekiq needs the signal now, to put its jobs back in time.
    fn quiet_known_workers(&mut self, tree: &Tree, ecs_kill: Option<Countdown>) -> bool {
        if self.is_quieting_cut_short {
            return false;
        }
        let still_busy = self.quieting.quiet_workers(tree);
        self.has_signalled |= self.quieting.has_begun();
        let time_to_requeue = self.settings.time_to_requeue;
        let is_kill_near = [self.deadline(), ecs_kill]
            .into_iter()
            .flatten()
            .any(|kill| kill.ends_within(time_to_requeue));
        if still_busy == StillBusy::Sidekiq && is_kill_near {
            self.is_quieting_cut_short = true;
            log(format_args!(
                "the worker is signalled now, because a kill is near and Sidekiq needs {} seconds to put its jobs back",
                time_to_requeue.as_secs()
            ));
            return false;
        }
        still_busy != StillBusy::Nobody
    }

    /// Signals processes that may have a job, and are trusted to finish it. Their descendants are frozen for a
    /// moment, to see which of them get the signal passed on.
    fn signal_worker_with_job(&mut self, tree: &Tree, recipients: &[Process]) {
        let descendants: Vec<Process> = recipients
            .iter()
            .flat_map(|process| tree.descendants(process.pid))
            .collect();
        send_to_all(&descendants, Signal::STOP);
        self.send_signal(recipients);
        self.follow_relay(descendants.clone(), RELAY_TIME);
        send_to_all(&descendants, Signal::CONT);
    }

    /// Signals the whole of a worker that the check has just found idle.
    ///
    /// The worker may take a job between the check and the signal. So it is frozen and checked once more, and no part
    /// of it runs again before it has the signal. A check that asks the worker itself gets no answer while the worker
    /// is frozen, and then the first answer stands.
    fn signal_idle_worker(&mut self, worker: &Worker, check: &BusyCheck) {
        let tree = Tree::freeze();
        let finding = check.run();
        if finding.is_idle() || finding.is_unchecked() {
            let recipients = self.recipients.next(&tree, worker.pid(), self.signal);
            // Only a process with a handler can pass the signal on.
            let relayed_to = recipients
                .iter()
                .filter(|process| process.catches(self.signal))
                .flat_map(|process| tree.descendants(process.pid))
                .collect();
            self.send_signal(&recipients);
            self.follow_relay(relayed_to, RELAY_TIME_WHEN_IDLE);
            self.send_signal(&self.recipients.remaining(&tree));
        }
        send_to_all(&tree.processes, Signal::CONT);
    }

    /// Sends the processes the signal to exit, and thaws those that are frozen, so that they can act on it.
    fn send_signal(&mut self, processes: &[Process]) {
        self.has_signalled = true;
        self.recipients.mark_signalled(processes);
        send_to_all(processes, self.signal);
        let frozen: Vec<Process> = processes
            .iter()
            .filter(|process| process.is_frozen())
            .copied()
            .collect();
        send_to_all(&frozen, Signal::CONT);
    }

    /// Watches, for at most `timeout`, which of the frozen processes get the signal from their parents, so that the
    /// agent does not signal them a second time. A frozen process shows a signal as pending. Each is thawed once it
    /// has the signal, since it may pass that on in its turn.
    fn follow_relay(&mut self, mut frozen: Vec<Process>, timeout: Duration) {
        let start = Instant::now();
        while !frozen.is_empty() && start.elapsed() < timeout {
            std::thread::sleep(RELAY_POLL_INTERVAL);
            let signalled: Vec<Process> = frozen
                .extract_if(.., |process| process.has_been_signalled())
                .collect();
            send_to_all(&signalled, Signal::CONT);
            self.recipients.mark_signalled(&signalled);
        }
    }
}
