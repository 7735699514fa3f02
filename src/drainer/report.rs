//! What a pass found and did.

use serde::Serialize;

use super::check::Finding;
use super::verdict::Verdict;
use crate::failure::{Failure, FailureKind};
use crate::units::Seconds;

/// An instance is near its deadline once it has less than this left, and has used over half of its time.
const NEAR_DEADLINE: Seconds = Seconds(900.0);

/// The result of one pass over one group.
#[derive(Debug, Default)]
pub struct GroupReport {
    pub group: String,
    pub instances: Vec<InstanceRecord>,
    /// Some of the group's instances could not be listed, so more may be waiting than `instances` shows.
    pub incomplete: bool,
    /// How many checks and results a rate limit put off to a later sweep.
    pub deferred: usize,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl GroupReport {
    /// Adds the failure to the errors, unless the same message is there already.
    pub(super) fn add_error(&mut self, failure: Failure) {
        failure.add_to(&mut self.errors);
    }

    /// Counts a call that a rate limit put off, which a later sweep will make. Any other failure is an error.
    pub(super) fn add_error_unless_deferred(&mut self, failure: Failure) {
        if failure.kind == FailureKind::Deferred {
            self.deferred += 1;
        } else {
            self.add_error(failure);
        }
    }
}

/// What a pass found and did for one instance. The log and the commands show it as JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstanceRecord {
    pub group: String,
    pub hook: String,
    pub instance: String,
    pub dry_run: bool,
    /// There is no verdict if the entry's hook no longer held the instance.
    pub verdict: Option<Verdict>,
    pub step: Step,
    pub findings: Vec<Finding>,
    /// The time since the instance began to leave.
    pub waited: Option<Seconds>,
    /// The time until the instance's deadline.
    pub left: Option<Seconds>,
}

/// What a pass did with an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The instance keeps waiting.
    Held,
    /// The instance was let go with the result CONTINUE.
    Continued,
    /// The instance was let go with the result ABANDON.
    Abandoned,
    /// The entry's hook had let the instance go already, though another hook may still hold it.
    AlreadyDone,
    /// The pass was not allowed to act, as in a dry run or a plan.
    Watched,
}

impl InstanceRecord {
    /// Returns true if the entry's hook still holds the instance after the pass.
    pub fn still_waits(&self) -> bool {
        matches!(self.step, Step::Held | Step::Watched)
    }

    /// Returns true if the pass let the instance go because its time was up.
    pub fn reached_deadline(&self) -> bool {
        self.verdict == Some(Verdict::Deadline)
            && matches!(self.step, Step::Continued | Step::Abandoned)
    }

    /// Returns true if the instance is held, may have work, and will soon be let go anyway.
    pub fn near_deadline(&self) -> bool {
        let Some((left, waited)) = self.left.zip(self.waited) else {
            return false;
        };
        let may_have_work = matches!(
            self.verdict,
            Some(Verdict::Busy | Verdict::Unknown | Verdict::Deadline)
        );
        self.step == Step::Held && may_have_work && left < NEAR_DEADLINE.min(waited)
    }

    /// Says in words what the verdict is, what is still running and how long is left.
    pub fn why(&self) -> String {
        let verdict = match self.verdict {
            None => return "this hook no longer holds it".into(),
            Some(Verdict::Idle) => "idle",
            Some(Verdict::Busy) => "busy",
            Some(Verdict::Unknown) => "unknown",
            Some(Verdict::Grace) => "within its grace",
            Some(Verdict::Deadline) => "past its deadline",
        };
        let time_left = match self.left {
            Some(left) => format!("{left} left"),
            None => "no scaling activity says since when".into(),
        };
        let mut parts = vec![verdict];
        parts.extend(self.findings.iter().filter_map(Finding::detail));
        if self.verdict != Some(Verdict::Idle) {
            parts.push(&time_left);
        }
        parts.join("; ")
    }

    /// Returns true if the probe warned that a worker died on its signal, or came back after it.
    pub fn has_warning(&self) -> bool {
        let mut details = self.findings.iter().filter_map(Finding::detail);
        details.any(|detail| detail.contains("; warning: "))
    }
}
