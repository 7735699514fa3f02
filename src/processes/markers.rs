//! What one pass leaves for the next: a folder for each process that was signalled, and each that is followed.

use std::io::{ErrorKind, Result};
use std::path::Path;

use super::find::{Process, family};
use super::signals::signal_named;

pub struct Markers<'a>(pub &'a Path);

impl Markers<'_> {
    /// Making a folder is atomic, so of two passes at once only one gets to send.
    pub fn signal_once(&self, name: &str, process: &Process) -> Result<()> {
        let marker = self
            .0
            .join(format!("{name}-{}-{}", process.pid, process.ticks));
        match std::fs::create_dir(&marker) {
            Ok(()) => process
                .send(signal_named(name))
                .inspect_err(|_| drop(std::fs::remove_dir(&marker))),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A worker may remove its PID file, or end before its children, with a job still running. So these
    /// processes are followed from now on, with their families. Returns one of all those that still lives.
    pub fn follow(&self, more: &[Process]) -> Result<Option<i32>> {
        let marked = std::fs::read_dir(self.0)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| {
                let name = entry.file_name();
                let (pid, ticks) = name.to_str()?.strip_prefix("follow-")?.split_once('-')?;
                let pid = pid.parse().ok()?;
                Process::new(pid)
                    .is_none_or(|process| process.ticks.to_string() == ticks)
                    .then_some(pid)
            });
        let followed = family(
            marked
                .chain(more.iter().map(|process| process.pid))
                .collect(),
        );
        for process in &followed {
            std::fs::create_dir_all(
                self.0
                    .join(format!("follow-{}-{}", process.pid, process.ticks)),
            )?;
        }
        Ok(followed.first().map(|process| process.pid))
    }
}
