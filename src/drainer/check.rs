//! What a check can find, and the trait behind which a host's processes are checked.

use serde::Serialize;

use crate::config::HostCheck;
use crate::failure::Answer;

/// Finds out whether the processes on a host still have work. The drainer asks the host through SSM, while
/// `headroom-agent` runs on the host and looks for itself.
pub trait HostChecker {
    /// Runs the check on each host, and returns an answer for each, in order.
    async fn check_hosts(
        &self,
        check: &HostCheck,
        hosts: &[HostToCheck<'_>],
        access: Access,
        now: i64,
    ) -> Vec<Answer<Finding>>;
    /// Returns the last time, from `since` on, at which any process's check found the instance busy.
    async fn last_busy(&self, instance: &str, since: i64) -> Answer<Option<i64>>;
}

#[derive(Clone, Copy)]
pub struct HostToCheck<'a> {
    /// The id of the EC2 instance.
    pub id: &'a str,
    /// When the instance began to leave, if that is known. Replies to earlier probes are ignored.
    pub since: Option<i64>,
}

/// What a pass is allowed to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The pass sends heartbeats, drains instances, signals workers and lets instances go.
    Live,
    /// The pass probes hosts, but sends no signal and changes nothing.
    DryRun,
    /// The pass sends no probe either, and only reads the replies to earlier probes.
    ReadOnly,
}

/// What one check found on one instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "detail", rename_all = "snake_case")]
pub enum Finding {
    Idle,
    /// The instance is idle, and the text says what came of signalling its worker.
    #[serde(rename = "idle")]
    IdleWithNote(String),
    /// The instance has work, and the text says what is still running.
    Busy(String),
    /// The host cannot say whether it has work, and the text says why.
    Unknown(String),
    /// The check was not made, for a reason that is not the host's fault, such as a rate limit.
    Unchecked(String),
}

impl Finding {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle | Self::IdleWithNote(_))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Busy(_))
    }

    pub fn is_unchecked(&self) -> bool {
        matches!(self, Self::Unchecked(_))
    }

    /// Returns the text that comes with the finding.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Idle => None,
            Self::IdleWithNote(detail)
            | Self::Busy(detail)
            | Self::Unknown(detail)
            | Self::Unchecked(detail) => Some(detail),
        }
    }
}
