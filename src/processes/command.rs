//! The owner's own check: a shell command that succeeds while there is work.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::drainer::Finding;

const SHELL: &str = "/bin/sh";
const TIMEOUT: Duration = Duration::from_secs(5);
/// From this status up, the shell says that the command could not be run or was killed.
const NOT_RUN: i32 = 126;

#[derive(Clone)]
pub struct BusyCommand(String);

impl BusyCommand {
    /// A command that the shell cannot parse would fail, and so always read as idle.
    pub fn new(text: &str) -> Result<Self, String> {
        let parsed = Command::new(SHELL)
            .args(["-n", "-c", text])
            .stdin(Stdio::null())
            .output();
        match parsed
            .map_err(|error| format!("it needs {SHELL} ({error}); use --pid-file or --process"))?
        {
            _ if text.trim().is_empty() => {
                Err("write a command that exits with 0 while there is work".into())
            }
            parsed if parsed.status.success() => Ok(Self(text.into())),
            parsed => Err(String::from_utf8_lossy(&parsed.stderr).trim().into()),
        }
    }

    pub fn run(&self) -> Finding {
        match self.status() {
            Ok(Some(0)) => Finding::Busy("the check says so".into()),
            Ok(Some(1..NOT_RUN)) => Finding::Idle,
            Ok(_) => Finding::Unknown("the check could not be run, or was killed".into()),
            Err(error) => Finding::Unchecked(format!("the check gave no answer: {error}")),
        }
    }

    fn status(&self) -> std::io::Result<Option<i32>> {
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
            std::thread::sleep(Duration::from_millis(5));
        }
        kill_process_group(Pid::from_child(&shell), Signal::KILL)?;
        shell.wait()?;
        Err(std::io::ErrorKind::TimedOut.into())
    }
}
