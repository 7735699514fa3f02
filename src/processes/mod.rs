//! The host check from the host itself, by `/proc`.
//!
//! `deploy/shared/probe.sh` does the same for hosts that have nothing of ours. One table of tests holds both
//! to the same answers, and they keep the same markers, so a process gets one signal even if both run.

mod command;
mod find;
mod inspect;
mod markers;
mod signals;

use std::path::PathBuf;

use crate::config::HostCheck;
use crate::drainer::{Access, Check, Finding, Leaver};
use crate::failure::Answer;
pub use command::BusyCommand;
pub use find::{Process, living, readable};
use markers::Markers;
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

    /// Each process gets it once. Without a PID file it goes to the named ones, but not to their children.
    pub fn signal(&self, check: &HostCheck) -> Result<(), String> {
        let Some(name) = check.signal else {
            return Ok(());
        };
        readable()?;
        let mut targets = find::owners(&check.pid_files).0;
        if check.pid_files.is_empty() {
            let named = find::named(&check.processes);
            targets.extend(
                named
                    .iter()
                    .filter(|process| named.iter().all(|other| other.pid != process.parent)),
            );
        }
        let markers = Markers(&self.markers);
        let fault = |error| {
            format!(
                "the workers could not be signalled: {error} (markers go in {})",
                self.markers.display()
            )
        };
        markers.follow(&targets).map_err(fault)?;
        targets
            .iter()
            .try_for_each(|process| markers.signal_once(name, process).map_err(fault))
    }
}

impl Check for Local {
    async fn look(
        &self,
        check: &HostCheck,
        instances: &[Leaver<'_>],
        access: Access,
        _: i64,
    ) -> Vec<Answer<Finding>> {
        let signalled = if access == Access::Live {
            self.signal(check)
        } else {
            Ok(())
        };
        let followed = signalled.and_then(|()| {
            Markers(&self.markers)
                .follow(&[])
                .map_err(|error| error.to_string())
        });
        let finding = match (self.finding(check), followed) {
            (_, Err(why)) => Finding::Unknown(why),
            (Finding::Idle | Finding::Unknown(_), Ok(Some(pid))) => Finding::Busy(format!(
                "process {pid}, which was signalled or works for one that was, is running"
            )),
            (finding, _) => finding,
        };
        vec![Ok(finding); instances.len()]
    }

    async fn last_busy(&self, _: &str, _: i64) -> Answer<Option<i64>> {
        Ok(None)
    }
}
