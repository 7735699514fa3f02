//! Makes the host check on the host itself, for the agent.
//!
//! A container may have no shell, so PID files and names are looked up here in `/proc`, just as
//! `deploy/shared/probe.sh` does it. One table of tests holds both to the same answers. A check that stops the
//! worker, or that looks for signs of a job, is left to that script.

mod command;
mod names;
mod pid_files;
mod probe;
mod process;
mod signals;

use std::path::PathBuf;

use crate::config::HostCheck;
use crate::drainer::{Access, Finding, HostChecker, HostToCheck};
use crate::failure::Answer;
pub use command::BusyCommand;
pub use process::{Process, agent_pid, check_proc_is_readable, other_processes};
pub use signals::signal_named;

/// Checks the host on which the agent runs.
pub struct LocalChecker {
    /// The command of `--check`, which is asked when nothing else finds work.
    pub command: Option<BusyCommand>,
    /// The folder in which the probe remembers what it has signalled.
    pub markers: PathBuf,
}

impl LocalChecker {
    /// Looks for work by PID file, by name and with the command, in that order. Signals nothing and writes nothing.
    pub fn find_work(&self, check: &HostCheck) -> Finding {
        let pid_files = pid_files::read(&check.pid_files);
        if let Some(Process { pid, .. }) = pid_files.processes.first() {
            return Finding::Busy(format!("process {pid}, from the PID file, is running"));
        }
        if let Some(Process { pid, .. }) = names::find(&check.processes) {
            return Finding::Busy(format!("process {pid}, found by name, is running"));
        }
        if let Some(finding) = self.command_finding_unless_idle() {
            return finding;
        }
        if check.watches()
            && let Err(problem) = check_proc_is_readable()
        {
            return Finding::Unknown(problem);
        }
        match pid_files.problem {
            Some(problem) => Finding::Unknown(problem.into()),
            None => Finding::Idle,
        }
    }

    /// Tells the workers to stop, if `is_live` and the check says how, and then looks for work.
    pub fn drain(&self, check: &HostCheck, is_live: bool) -> Finding {
        if !check.stops_worker() && !check.sees_jobs() {
            return self.find_work(check);
        }
        let probe_finding = probe::run(check, is_live, &self.markers);
        if probe_finding.is_busy() {
            return probe_finding;
        }
        self.command_finding_unless_idle().unwrap_or(probe_finding)
    }

    /// Runs the command, if there is one, and returns its finding unless that is idle.
    fn command_finding_unless_idle(&self) -> Option<Finding> {
        let finding = self.command.as_ref()?.run();
        (!finding.is_idle()).then_some(finding)
    }
}

impl HostChecker for LocalChecker {
    async fn check_hosts(
        &self,
        check: &HostCheck,
        hosts: &[HostToCheck<'_>],
        access: Access,
        _: i64,
    ) -> Vec<Answer<Finding>> {
        let finding = self.drain(check, access == Access::Live);
        vec![Ok(finding); hosts.len()]
    }

    /// The agent keeps no record of its earlier checks.
    async fn last_busy(&self, _: &str, _: i64) -> Answer<Option<i64>> {
        Ok(None)
    }
}
