//! What a pass found and did.

use serde::Serialize;

use super::check::Finding;
use super::verdict::Verdict;
use crate::units::Seconds;

/// A drain with less than this left, and past half of its time, is worth an operator's look.
const NEAR_DEADLINE: Seconds = Seconds(900.0);

#[derive(Debug, Default)]
pub struct GroupReport {
    pub group: String,
    pub instances: Vec<InstanceRecord>,
    /// Some of its instances could not be listed.
    pub incomplete: bool,
    /// Checks and results that a rate limit put off to a later sweep.
    pub deferred: usize,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstanceRecord {
    pub group: String,
    pub hook: String,
    pub instance: String,
    pub dry_run: bool,
    /// `None` when our hook no longer held the instance, so that nothing was checked.
    pub verdict: Option<Verdict>,
    pub step: Step,
    pub findings: Vec<Finding>,
    /// Since the instance began to leave, and until its deadline.
    pub waited: Option<Seconds>,
    pub left: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Held,
    Continued,
    Abandoned,
    /// Our part was done already, though another hook may still hold the instance.
    AlreadyDone,
    /// A dry run or a plan.
    Watched,
}

impl InstanceRecord {
    pub fn still_waits(&self) -> bool {
        matches!(self.step, Step::Held | Step::Watched)
    }

    pub fn reached_deadline(&self) -> bool {
        self.verdict == Some(Verdict::Deadline)
            && matches!(self.step, Step::Continued | Step::Abandoned)
    }

    pub fn near_deadline(&self) -> bool {
        let working = self.step == Step::Held
            && matches!(
                self.verdict,
                Some(Verdict::Busy | Verdict::Unknown | Verdict::Deadline)
            );
        working
            && self
                .left
                .zip(self.waited)
                .is_some_and(|(left, waited)| left < NEAR_DEADLINE.min(waited))
    }

    /// The verdict, what is still running and how long is left.
    pub fn why(&self) -> String {
        let verdict = match self.verdict {
            None => return "this hook no longer holds it".into(),
            Some(Verdict::Idle) => "idle",
            Some(Verdict::Busy) => "busy",
            Some(Verdict::Unknown) => "unknown",
            Some(Verdict::Grace) => "within its grace",
            Some(Verdict::Deadline) => "past its deadline",
        };
        let details = self.findings.iter().filter_map(Finding::detail);
        let left = self
            .left
            .map_or("no scaling activity says since when".into(), |left| {
                format!("{left} left")
            });
        let left = (self.verdict != Some(Verdict::Idle)).then_some(left.as_str());
        let parts: Vec<&str> = [verdict].into_iter().chain(details).chain(left).collect();
        parts.join("; ")
    }

    /// Whether the probe warned that a worker died on its signal, or came back after it.
    pub fn has_warning(&self) -> bool {
        let mut details = self.findings.iter().filter_map(Finding::detail);
        details.any(|detail| detail.contains("; warning: "))
    }
}
