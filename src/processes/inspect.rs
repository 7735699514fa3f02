//! What `/proc` says of one process. One that has ended has no program, arguments, handlers or pipes.

use procfs::process::{FDTarget, Status};
use rustix::process::Signal;

use super::Process;

impl Process {
    fn entry(&self) -> Option<procfs::process::Process> {
        procfs::process::Process::new(self.pid).ok()
    }

    fn status(&self) -> Option<Status> {
        self.entry()?.status().ok()
    }

    /// The name of the executable, which for a script is its interpreter.
    pub fn program(&self) -> String {
        // Another user's executable is hidden, but its command line is not.
        let path = self
            .entry()
            .and_then(|entry| entry.exe().ok())
            .or_else(|| Some(self.arguments().first()?.into()));
        path.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()))
            .unwrap_or_default()
    }

    pub fn arguments(&self) -> Vec<String> {
        self.entry()
            .and_then(|entry| entry.cmdline().ok())
            .unwrap_or_default()
    }

    pub fn catches(&self, signal: Signal) -> bool {
        self.status()
            .is_some_and(|status| status.sigcgt & bit(signal) != 0)
    }

    /// Or about to be.
    pub fn is_frozen(&self) -> bool {
        self.status().is_some_and(|status| {
            status.state.starts_with('T') || status.shdpnd & bit(Signal::STOP) != 0
        })
    }

    /// Of a frozen process: whether a signal that programs stop on is waiting for it, or has ended it.
    pub fn has_been_signalled(&self) -> bool {
        let stops = [
            Signal::TERM,
            Signal::INT,
            Signal::QUIT,
            Signal::HUP,
            Signal::USR1,
            Signal::USR2,
        ];
        self.status().is_none_or(|status| {
            status.state.starts_with('Z')
                || stops
                    .iter()
                    .any(|&stop| (status.shdpnd | status.sigpnd) & bit(stop) != 0)
        })
    }

    /// The inode of the pipe, if that is what the descriptor is.
    pub fn pipe(&self, descriptor: i32) -> Option<u64> {
        match self.entry()?.fd_from_fd(descriptor).ok()?.target {
            FDTarget::Pipe(inode) => Some(inode),
            _ => None,
        }
    }
}

fn bit(signal: Signal) -> u64 {
    1 << (signal.as_raw() - 1)
}
