//! The process that stands between `headroom try` and one copy of the worker, as a container does on ECS.
//!
//! Its standard input is a pipe from `headroom try`. A byte on it sends TERM to the worker. The end of the pipe kills
//! the worker with everything that it started, and the system closes the pipe however `headroom try` dies.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The status with which a shell says that there is no such command.
pub const CANNOT_RUN: u8 = 127;

/// Runs the worker until it has ended, and returns its status as a shell would give it.
pub fn keep(command: &[OsString]) -> anyhow::Result<ExitCode> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    descendants::adopt()?;
    // A signal to every `headroom` process must not end this one before its worker.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let spawned = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .process_group(0)
        .spawn();
    let mut worker = match spawned {
        Ok(worker) => worker,
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            return Ok(ExitCode::from(CANNOT_RUN));
        }
    };
    let pid = Pid::from_child(&worker);
    std::thread::spawn(move || obey(pid));

    let status = worker.wait()?;
    // A container ends with its main process, and so does a task here. The group may be empty already.
    let _ = kill_process_group(pid, Signal::KILL);
    descendants::kill_all()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// Passes on what comes through the pipe. A signal fails only if the worker has just ended.
fn obey(worker: Pid) {
    while std::io::stdin().read_exact(&mut [0]).is_ok() {
        let _ = kill_process(worker, Signal::TERM);
    }
    let _ = kill_process(worker, Signal::KILL);
}

/// The worker's descendants that have left its process group, as a daemon does. Only Linux can follow them.
#[cfg(target_os = "linux")]
mod descendants {
    use rustix::process::{
        Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait,
    };

    /// Makes this process the parent of each descendant that loses its own.
    pub fn adopt() -> anyhow::Result<()> {
        // Under its own name, `killall -9 headroom` would end this process before it could end the worker.
        std::fs::write("/proc/self/comm", "task-keeper")?;
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    /// Kills this process's children, and those that it inherits from them, until none is left.
    pub fn kill_all() -> anyhow::Result<()> {
        loop {
            let stats =
                procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok());
            for child in stats.filter(|stat| Pid::from_raw(stat.ppid) == Some(getpid())) {
                let _ = Pid::from_raw(child.pid).map(|pid| kill_process(pid, Signal::KILL));
            }
            if wait(WaitOptions::empty()).is_err() {
                return Ok(());
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod descendants {
    pub fn adopt() -> anyhow::Result<()> {
        Ok(())
    }

    pub fn kill_all() -> anyhow::Result<()> {
        Ok(())
    }
}
