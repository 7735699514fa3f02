//! One running copy of the worker, seen through its keeper.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The hidden subcommand that runs [`keep`](super::keep).
const KEEPER: &str = "keep-task";
/// The bytes of a task's output that are kept, to show if it fails.
const KEPT_OUTPUT: usize = 2000;

pub struct Task {
    keeper: Child,
    pub started: Instant,
    last_output: Arc<Mutex<VecDeque<u8>>>,
}

impl Task {
    /// Starts a copy of the command. Its output is appended to `log`, if there is one.
    pub fn start(command: &[OsString], log: Option<Arc<File>>) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let keeper = Command::new(std::env::current_exe()?)
            .args([KEEPER, "--"])
            .args(command)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            // In a group of its own, it does not get the terminal's Ctrl-C.
            .process_group(0)
            .spawn()?;
        let last_output = Arc::<Mutex<VecDeque<u8>>>::default();
        let kept = last_output.clone();
        std::thread::spawn(move || copy_output(output, log, &kept));
        Ok(Self {
            keeper,
            started: Instant::now(),
            last_output,
        })
    }

    /// Sends TERM to the worker's main process, unless it has ended.
    pub fn terminate(&mut self) {
        if let Some(pipe) = &mut self.keeper.stdin {
            let _ = pipe.write_all(b"T");
        }
    }

    /// Kills the worker with everything that it has started.
    pub fn kill(&mut self) {
        self.keeper.stdin = None;
    }

    /// Returns the worker's status once it has ended. Death by a signal is 128 plus its number.
    pub fn status(&mut self) -> Option<i32> {
        let status = self.keeper.try_wait().ok()??;
        Some(status.code().unwrap_or(1))
    }

    /// Returns the end of what the worker has printed.
    pub fn last_output(&self) -> String {
        // The copying thread may not have read the last bytes yet.
        std::thread::sleep(Duration::from_millis(100));
        let mut bytes = self
            .last_output
            .lock()
            .expect("the copying thread does not panic");
        String::from_utf8_lossy(bytes.make_contiguous())
            .trim()
            .into()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.kill();
        let _ = self.keeper.wait();
    }
}

fn copy_output(mut output: PipeReader, log: Option<Arc<File>>, kept: &Mutex<VecDeque<u8>>) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = output.read(&mut buffer) {
        if let Some(log) = &log {
            // A full disk must not block the worker.
            let _ = log.as_ref().write_all(&buffer[..length]);
        }
        let mut kept = kept.lock().expect("no other thread panics with this lock");
        kept.extend(&buffer[..length]);
        let excess = kept.len().saturating_sub(KEPT_OUTPUT);
        kept.drain(..excess);
    }
}
