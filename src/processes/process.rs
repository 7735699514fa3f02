//! A process on this host, and what `/proc` says of it. A process that has ended has no program, arguments, signal
//! handlers or pipes.

use std::hash::{Hash, Hasher};

use procfs::process::{FDTarget, Status};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

/// The signals on which programs commonly shut down.
const SHUTDOWN_SIGNALS: [Signal; 6] = [
    Signal::TERM,
    Signal::INT,
    Signal::QUIT,
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
];

#[derive(Clone, Copy, Debug, Eq)]
pub struct Process {
    pub pid: i32,
    /// The PID of the parent, at the time when the process was read.
    pub parent: i32,
    /// The clock ticks from boot until the process started, which tell it from a later process with the same PID.
    pub start_ticks: u64,
}

/// The parent is no part of a process's identity, since a process may be adopted.
impl PartialEq for Process {
    fn eq(&self, other: &Self) -> bool {
        self.pid == other.pid && self.start_ticks == other.start_ticks
    }
}

impl Hash for Process {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pid.hash(state);
        self.start_ticks.hash(state);
    }
}

impl Process {
    /// Returns the process with this PID, unless it has ended.
    pub fn find(pid: i32) -> Option<Self> {
        let stat = procfs::process::Process::new(pid).ok()?.stat().ok()?;
        // A process whose main thread has ended shows as a zombie while its other threads work on.
        let has_ended = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        if has_ended {
            return None;
        }
        Some(Self {
            pid,
            parent: stat.ppid,
            start_ticks: stat.starttime,
        })
    }

    /// Sends the process a signal. It is no failure if the process has ended meanwhile.
    pub fn send(&self, signal: Signal) -> std::io::Result<()> {
        let Some(pid) = Pid::from_raw(self.pid) else {
            return Ok(());
        };
        match kill_process(pid, signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns when the process started, in seconds since 1970.
    pub fn started_at(&self) -> i64 {
        let booted_at = procfs::boot_time_secs().unwrap_or(0);
        (booted_at + self.start_ticks / procfs::ticks_per_second()) as i64
    }

    /// Returns the file name of the process's executable, which for a script is its interpreter.
    pub fn program(&self) -> String {
        let executable = self.proc_entry().and_then(|entry| entry.exe().ok());
        // Another user's executable is hidden, but its command line is not.
        let path = executable.or_else(|| Some(self.arguments().first()?.into()));
        let path = path.unwrap_or_default();
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Returns the process's command line, with the program first. A process may have overwritten it with a title.
    pub fn arguments(&self) -> Vec<String> {
        self.proc_entry()
            .and_then(|entry| entry.cmdline().ok())
            .unwrap_or_default()
    }

    /// Returns true if the process has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.status()
            .is_some_and(|status| has_signal(status.sigcgt, signal))
    }

    /// Returns true if a STOP signal has frozen the process, or is about to.
    pub fn is_frozen(&self) -> bool {
        self.status().is_some_and(|status| {
            status.state.starts_with('T') || has_signal(status.shdpnd, Signal::STOP)
        })
    }

    /// Returns true if a shutdown signal is pending for this frozen process, or if the process has ended.
    pub fn has_been_signalled(&self) -> bool {
        let Some(status) = self.status() else {
            return true;
        };
        let pending = status.shdpnd | status.sigpnd;
        status.state.starts_with('Z')
            || SHUTDOWN_SIGNALS
                .iter()
                .any(|&signal| has_signal(pending, signal))
    }

    /// Returns the inode of the pipe that the process has open under this descriptor, if that is a pipe.
    pub fn pipe(&self, descriptor: i32) -> Option<u64> {
        match self.proc_entry()?.fd_from_fd(descriptor).ok()?.target {
            FDTarget::Pipe(inode) => Some(inode),
            _ => None,
        }
    }

    fn proc_entry(&self) -> Option<procfs::process::Process> {
        procfs::process::Process::new(self.pid).ok()
    }

    fn status(&self) -> Option<Status> {
        self.proc_entry()?.status().ok()
    }
}

/// Returns true if the signal's bit is set in one of the kernel's signal masks.
fn has_signal(mask: u64, signal: Signal) -> bool {
    mask & (1 << (signal.as_raw() - 1)) != 0
}

/// Returns the PID of the agent itself.
pub fn agent_pid() -> i32 {
    std::process::id() as i32
}

/// Lists every living process but the agent itself.
pub fn other_processes() -> Vec<Process> {
    let Ok(entries) = procfs::process::all_processes() else {
        return Vec::new();
    };
    entries
        .filter_map(Result::ok)
        .filter(|entry| entry.pid != agent_pid())
        .filter_map(|entry| Process::find(entry.pid))
        .collect()
}

/// Fails unless `/proc` shows every process, under the PID that signals use. Where it does not, finding no process
/// proves nothing.
pub fn check_proc_is_readable() -> Result<(), String> {
    let is_same_namespace =
        procfs::process::Process::myself().is_ok_and(|entry| entry.pid == agent_pid());
    let shows_init = Process::find(1).is_some();
    if is_same_namespace && shows_init {
        Ok(())
    } else {
        Err("/proc cannot be read, or hides other processes".into())
    }
}
