//! Minding the worker as an init process does, and ending it between two jobs.

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

use super::say;
use crate::config::HostCheck;
use crate::control::Seconds;
use crate::drainer::Finding;
use crate::processes::{Local, family, living, signal_named};
use crate::watch::Departure;

/// Between checks while the task is leaving. A worker's gap between two jobs may be short.
const CHECK_PAUSE: Duration = Duration::from_millis(100);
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
    Signal(i32),
}

pub struct Leaving {
    pub signal: &'static str,
    pub check: Option<(Local, HostCheck)>,
    pub deadline: Option<Seconds>,
}

/// Returns the worker's exit code.
pub fn supervise(command: &[OsString], leaving: &Leaving, events: &Receiver<Event>) -> u8 {
    for event in events {
        match event {
            Event::Signal(signal) if [Signal::TERM, Signal::INT].map(Signal::as_raw).contains(&signal) => {
                return (KILLED_BY + signal) as u8;
            }
            Event::Start => break,
            _ => {}
        }
    }
    // As PID 1 the agent inherits orphans anyway; this does the same anywhere else.
    let _ = set_child_subreaper(Some(getpid()));
    match Command::new(&command[0]).args(&command[1..]).spawn() {
        Ok(child) => Worker {
            pid: Pid::from_child(&child),
            code: None,
            leaving,
            since: None,
            told: HashSet::new(),
            doubted: false,
        }
        .mind(events),
        Err(error) => {
            say(format_args!("cannot start {}: {error}", command[0].display()));
            if error.kind() == std::io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE }
        }
    }
}

struct Worker<'a> {
    pid: Pid,
    code: Option<u8>,
    leaving: &'a Leaving,
    /// When the task began to leave.
    since: Option<Instant>,
    /// The processes that were told to exit.
    told: HashSet<i32>,
    doubted: bool,
}

impl Worker<'_> {
    fn mind(mut self, events: &Receiver<Event>) -> u8 {
        loop {
            let first = events.recv_timeout(if self.since.is_some() { CHECK_PAUSE } else { Duration::MAX });
            first.into_iter().chain(events.try_iter()).for_each(|event| self.take(event));
            let has_children = self.reap();
            match (self.code, self.since) {
                // A wrapper may die of the signal and leave the real worker behind, with its job.
                (Some(code), since) if since.is_none() || !has_children => return code,
                (_, Some(since)) => self.leave(since.elapsed()),
                _ => {}
            }
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Signal(signal) if signal == Signal::TERM.as_raw() => self.take(Event::Leave(Departure::Signalled)),
            Event::Signal(signal) => {
                self.send(Signal::from_named_raw(signal).filter(|&signal| signal != Signal::CHILD))
            }
            Event::Leave(departure) if self.since.is_none() => {
                say(format_args!("the task leaves after its job, because {departure}"));
                self.since = Some(Instant::now());
                self.send((self.leaving.signal == "TSTP").then_some(Signal::TSTP));
            }
            Event::Start | Event::Leave(_) => {}
        }
    }

    fn send(&self, signal: Option<Signal>) {
        if let Some(signal) = signal.filter(|_| self.code.is_none()) {
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    self.code = status
                        .exit_status()
                        .or(status.terminating_signal().map(|signal| KILLED_BY + signal))
                        .map(|code| code as u8);
                }
                Ok(Some(_)) => {}
                waited => return waited.is_ok(),
            }
        }
    }

    fn leave(&mut self, elapsed: Duration) {
        let own = std::process::id() as i32;
        let children = || living().into_iter().filter(move |process| process.parent == own);
        let signal_all = |signal| {
            family(children().map(|child| child.pid).collect()).iter().for_each(|process| drop(process.send(signal)))
        };
        if let Some(over) =
            self.leaving.deadline.and_then(|deadline| elapsed.checked_sub(Duration::from_secs_f64(deadline.0)))
        {
            // The agent's own PID marks that this was done.
            if self.told.insert(own) {
                say("the deadline has come, so the worker is ended, busy or not");
                signal_all(Signal::TERM);
            } else if over >= LAST_CHANCE {
                signal_all(Signal::KILL);
            }
            return;
        }
        let untold: Vec<_> = match self.code {
            None if self.told.is_empty() => children().filter(|child| child.pid == self.pid.as_raw_pid()).collect(),
            None => return,
            Some(_) => children().filter(|child| !self.told.contains(&child.pid)).collect(),
        };
        if untold.is_empty() || self.finding() != Finding::Idle {
            return;
        }
        // The worker may take a job between the check and the signal. So it is frozen, and checked once more. A
        // check that asks the worker itself then gets no answer, and the first one stands.
        let freezes = self.leaving.check.is_some();
        freezes.then(|| signal_all(Signal::STOP));
        if matches!(self.finding(), Finding::Idle | Finding::Unchecked(_)) {
            let signal = if self.leaving.signal == "TSTP" { Signal::TERM } else { signal_named(self.leaving.signal) };
            untold.iter().for_each(|process| drop((process.send(signal), self.told.insert(process.pid))));
        }
        freezes.then(|| signal_all(Signal::CONT));
    }

    /// Without a check, the worker itself knows when to exit.
    fn finding(&mut self) -> Finding {
        let finding = self.leaving.check.as_ref().map_or(Finding::Idle, |(local, check)| local.finding(check));
        if let Finding::Unknown(why) | Finding::Unchecked(why) = &finding
            && !std::mem::replace(&mut self.doubted, true)
        {
            say(format_args!("warning: {why}"));
        }
        finding
    }
}
