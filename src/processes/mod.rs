//! The host check from the host itself, by `/proc`.
//!
//! A container may have no shell, so PID files and names are looked up here as `deploy/shared/probe.sh` does it, and one
//! table of tests holds both to the same answers. Whatever tells a host's worker to stop is left to that script.

mod command;
mod find;
mod inspect;
mod probe;
mod signals;

use std::path::PathBuf;

use crate::config::HostCheck;
use crate::drainer::{Access, Finding, HostChecker, HostToCheck};
use crate::failure::Answer;
pub use command::BusyCommand;
pub use find::{Process, living, readable};
pub use signals::signal_named;

pub struct Local {
    pub command: Option<BusyCommand>,
    pub markers: PathBuf,
}

impl Local {
    /// Sends nothing, and leaves no marker.
    pub fn finding(&self, check: &HostCheck) -> Finding {
        let (owners, doubt) = find::owners(&check.pid_files);
        let doubt = readable().err().filter(|_| check.watches()).or(doubt);
        let busy = |process: &Process, how: &str| {
            Finding::Busy(format!("process {}, {how}, is running", process.pid))
        };
        let by_file = owners
            .first()
            .map(|process| busy(process, "from the PID file"));
        let found = by_file.or_else(|| {
            find::named(&check.processes)
                .first()
                .map(|process| busy(process, "found by name"))
        });
        match found
            .or_else(|| self.command.as_ref().map(BusyCommand::run))
            .unwrap_or(Finding::Idle)
        {
            Finding::Idle => doubt.map_or(Finding::Idle, Finding::Unknown),
            finding => finding,
        }
    }

    /// Tells the workers to stop, if `is_live` and the check says how, and returns what still runs.
    pub fn drain(&self, check: &HostCheck, is_live: bool) -> Finding {
        if !check.stops_worker() && !check.sees_jobs() {
            return self.finding(check);
        }
        let probed = probe::run(check, is_live, &self.markers);
        if matches!(probed, Finding::Busy(_)) {
            return probed;
        }
        let commanded = self.command.as_ref().map(BusyCommand::run);
        commanded
            .filter(|finding| !finding.is_idle())
            .unwrap_or(probed)
    }
}

impl HostChecker for Local {
    async fn check_hosts(
        &self,
        check: &HostCheck,
        instances: &[HostToCheck<'_>],
        access: Access,
        _: i64,
    ) -> Vec<Answer<Finding>> {
        vec![Ok(self.drain(check, access == Access::Live)); instances.len()]
    }

    async fn last_busy(&self, _: &str, _: i64) -> Answer<Option<i64>> {
        Ok(None)
    }
}
