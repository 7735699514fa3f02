//! The agent's child process: starts it, signals it and reaps it, as an init process does.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, set_child_subreaper, wait,
};

use super::tree::{Tree, send_to_all};
use crate::processes::check_proc_is_readable;

/// As in a shell, the exit code of a process that a signal ended is this plus the signal's number.
pub const KILLED_BY: i32 = 128;

/// The process that the agent has started. It may be the real worker, or a wrapper around that.
pub struct Worker {
    pid: Pid,
    /// The process's exit code, once it has been reaped. Processes that it started may still run.
    pub exit_code: Option<u8>,
}

impl Worker {
    /// Starts the command, and makes the agent the parent of every orphan that the command leaves.
    pub fn start(command: &[OsString]) -> std::io::Result<Self> {
        // As PID 1 the agent inherits orphans anyway; this does the same anywhere else.
        let _ = set_child_subreaper(Some(getpid()));
        let mut process = Command::new(&command[0]);
        process.args(&command[1..]);
        // An init above the agent may signal the agent's whole group, so the worker gets a group of its own. Under a
        // terminal it cannot, since only the agent's group may read the terminal.
        if !std::io::stdin().is_terminal() {
            process.process_group(0);
        }
        Ok(Self {
            pid: Pid::from_child(&process.spawn()?),
            exit_code: None,
        })
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// Reaps the agent's children that have ended, and returns true if any child is still running.
    pub fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid => {
                    let killed_code = status.terminating_signal().map(|signal| KILLED_BY + signal);
                    self.exit_code = status.exit_status().or(killed_code).map(|code| code as u8);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Sends a signal to this process alone, unless it has been reaped, when its PID may belong to another.
    pub fn signal(&self, signal: Signal) {
        if self.exit_code.is_none() {
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Sends a signal to every process of the worker. Without `/proc`, the agent can reach only its child, and once
    /// that has ended, the child's process group.
    pub fn signal_whole_tree(&self, signal: Signal) {
        if check_proc_is_readable().is_ok() {
            send_to_all(&Tree::read().processes, signal);
        } else if self.exit_code.is_none() {
            self.signal(signal);
        } else {
            let _ = kill_process_group(self.pid, signal);
        }
    }
}
