//! The check that a user writes as `--check`: a shell command that succeeds while there is work.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::drainer::Finding;

const SHELL: &str = "/bin/sh";
/// A command that runs for longer than this is killed.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The time between two looks at whether the command has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// From this exit code up, the shell says that the command could not be run or was killed.
const NOT_RUN: i32 = 126;

/// A shell command that exits with 0 while there is work.
#[derive(Clone)]
pub struct BusyCommand(String);

impl BusyCommand {
    /// Accepts a command only if the shell can parse it. Any other would always fail, and so read as idle.
    pub fn new(text: &str) -> Result<Self, String> {
        let syntax_check = Command::new(SHELL)
            .args(["-n", "-c", text])
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("it needs {SHELL} ({error}); use --pid-file or --process"))?;
        if text.trim().is_empty() {
            Err("write a command that exits with 0 while there is work".into())
        } else if syntax_check.status.success() {
            Ok(Self(text.into()))
        } else {
            Err(String::from_utf8_lossy(&syntax_check.stderr).trim().into())
        }
    }

    /// Runs the command, and returns what its exit code says of the worker.
    pub fn run(&self) -> Finding {
        match self.run_to_exit() {
            Ok(Some(0)) => Finding::Busy("the check says so".into()),
            Ok(Some(1..NOT_RUN)) => Finding::Idle,
            Ok(_) => Finding::Unknown("the check could not be run, or was killed".into()),
            Err(error) => Finding::Unchecked(format!("the check gave no answer: {error}")),
        }
    }

    /// Returns the command's exit code, or `None` if a signal ended it. Fails if the command times out.
    fn run_to_exit(&self) -> std::io::Result<Option<i32>> {
        let mut shell = Command::new(SHELL)
            .args(["-c", &self.0])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            if let Some(status) = shell.try_wait()? {
                return Ok(status.code());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        kill_process_group(Pid::from_child(&shell), Signal::KILL)?;
        shell.wait()?;
        Err(std::io::ErrorKind::TimedOut.into())
    }
}
