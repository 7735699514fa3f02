//! The agent's main loop. It starts the worker, passes signals on, and begins or calls off the task's departure.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::departure::{Countdown, Departure, Settings};
use super::log::log;
use super::worker::{KILLED_BY, Worker};
use crate::units::Seconds;
use crate::watch::LeaveReason;

/// The time between two steps of a departure. It is short, because a worker's gap between two jobs may be.
const DEPARTURE_STEP: Duration = Duration::from_millis(100);
/// The exit codes that a shell gives for a command which it cannot start.
const NOT_FOUND: u8 = 127;
const NOT_EXECUTABLE: u8 = 126;

/// What the other threads tell the supervisor. Any event may come more than once.
pub enum Event {
    /// The worker may start.
    Start,
    /// The task should leave.
    Leave(LeaveReason),
    /// The task is wanted, so a departure is called off if that is still possible.
    Stay,
    /// The agent has received the signal with this number.
    Signal(i32),
    /// A key such as Ctrl-C has sent this signal. The terminal has sent it to the worker too, if that has started.
    KeySignal(i32),
    /// The container's stop timeout has been read from its task definition.
    StopTimeout(Seconds),
}

impl Event {
    /// Returns the event's signal, if it has one that tells the container to stop.
    pub fn stop_signal(&self, settings: &Settings) -> Option<Signal> {
        match *self {
            Self::Signal(number) | Self::KeySignal(number) => settings.stop_signal(number),
            _ => None,
        }
    }
}

/// How the worker's run ended.
pub struct Ending {
    pub exit_code: u8,
    /// The agent chose to leave, and ECS has not told the task to stop.
    pub left_by_choice: bool,
}

impl Ending {
    /// Returns the ending of a run in which the worker never started.
    fn unstarted(exit_code: u8) -> Self {
        Self {
            exit_code,
            left_by_choice: false,
        }
    }
}

/// Starts the worker once it may start, and returns when its last process has ended. `stop_timeout` is assumed until
/// an event brings the real value, and is `None` outside ECS.
pub fn supervise(
    command: &[OsString],
    settings: &Settings,
    stop_timeout: Option<Seconds>,
    events: &Receiver<Event>,
) -> Ending {
    for event in events {
        if let Some(signal) = event.stop_signal(settings) {
            return Ending::unstarted((KILLED_BY + signal.as_raw()) as u8);
        }
        match event {
            Event::Leave(LeaveReason::Stopping) => return Ending::unstarted(0),
            Event::Start => break,
            _ => {}
        }
    }
    let worker = match Worker::start(command) {
        Ok(worker) => worker,
        Err(error) => {
            let program = command[0].display();
            log(format_args!("cannot start {program}: {error}"));
            return Ending::unstarted(match error.kind() {
                ErrorKind::NotFound => NOT_FOUND,
                _ => NOT_EXECUTABLE,
            });
        }
    };
    let supervisor = Supervisor {
        worker,
        settings,
        departure: None,
        stop_timeout,
        stopped_at: None,
    };
    supervisor.run(events)
}

struct Supervisor<'a> {
    worker: Worker,
    settings: &'a Settings,
    departure: Option<Departure<'a>>,
    /// The time that ECS allows between telling the task to stop and killing it.
    stop_timeout: Option<Seconds>,
    /// When the task was first told to stop.
    stopped_at: Option<Instant>,
}

impl Supervisor<'_> {
    /// Handles events, and advances the departure if one is under way, until the agent has no child left.
    fn run(mut self, events: &Receiver<Event>) -> Ending {
        loop {
            self.wait_for_events(events);
            let has_children = self.worker.reap();
            match self.worker.exit_code {
                Some(exit_code) if !has_children => {
                    let reason = self.departure.map(|departure| departure.reason);
                    return Ending {
                        exit_code,
                        left_by_choice: reason.is_some_and(LeaveReason::is_agents_choice),
                    };
                }
                Some(exit_code) if self.departure.is_none() => self.leave_after_exit(exit_code),
                _ => {}
            }
            let ecs_kill = self.countdown_to_ecs_kill();
            if let Some(departure) = &mut self.departure {
                departure.advance(&self.worker, ecs_kill);
            }
        }
    }

    /// Waits for an event or for the departure's next step, and handles all the events that have arrived.
    fn wait_for_events(&mut self, events: &Receiver<Event>) {
        let timeout = match self.departure {
            Some(_) => DEPARTURE_STEP,
            None => Duration::MAX,
        };
        if let Ok(event) = events.recv_timeout(timeout) {
            self.handle(event);
        }
        for event in events.try_iter() {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Signal(number) => {
                if let Some(signal) = self.settings.stop_signal(number) {
                    self.leave(LeaveReason::Stopping, signal);
                } else if let Some(signal) = Signal::from_named_raw(number)
                    && signal != Signal::CHILD
                {
                    self.worker.signal(signal);
                }
            }
            Event::Leave(reason) => self.leave(reason, Signal::TERM),
            Event::Stay => {
                if let Some(departure) = &self.departure
                    && departure.can_be_called_off()
                {
                    self.departure = None;
                    log("the task is wanted again, and stays");
                }
            }
            Event::StopTimeout(timeout) => self.stop_timeout = Some(timeout),
            Event::Start | Event::KeySignal(_) => {}
        }
    }

    /// Begins a departure, unless one is under way. Its signal is that of `--signal`, or else `default_signal`.
    fn leave(&mut self, reason: LeaveReason, default_signal: Signal) {
        let signal = self.settings.exit_signal().unwrap_or(default_signal);
        if reason == LeaveReason::Stopping {
            self.stopped_at.get_or_insert_with(Instant::now);
            match &mut self.departure {
                // An earlier QUIT may have been no stop at all, since Java answers it with a dump of its threads.
                Some(departure) if departure.signal == Signal::QUIT && signal == Signal::TERM => {
                    self.departure = None;
                }
                Some(departure) => departure.reason = reason,
                None => {}
            }
        }
        if self.departure.is_none() {
            log(format_args!(
                "the task leaves after its job, because {reason}"
            ));
            self.departure = Some(Departure::new(self.settings, reason, signal));
        }
    }

    /// Begins a departure for the processes that the agent's child has left behind. If a stop signal killed the
    /// child, it may have been a wrapper, and the real worker may still have its job.
    fn leave_after_exit(&mut self, exit_code: u8) {
        match self.settings.stop_signal(i32::from(exit_code) - KILLED_BY) {
            Some(signal) => self.leave(LeaveReason::Stopping, signal),
            None => self.leave(LeaveReason::WorkerEnded, Signal::TERM),
        }
    }

    /// Returns the time until ECS kills the task, once ECS has told the task to stop.
    fn countdown_to_ecs_kill(&self) -> Option<Countdown> {
        Some(Countdown {
            started_at: self.stopped_at?,
            length: self.stop_timeout?,
        })
    }
}
