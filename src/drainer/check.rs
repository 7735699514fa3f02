//! Whether a host still has work. The drainer asks through SSM, and `headroom-agent` looks for itself.

use serde::Serialize;

use crate::config::HostCheck;
use crate::failure::Answer;

pub trait Check {
    /// One answer for each instance, in order.
    async fn look(
        &self,
        check: &HostCheck,
        instances: &[Leaver<'_>],
        access: Access,
        now: i64,
    ) -> Vec<Answer<Finding>>;
    /// The last time from `since` on at which the instance is on record as busy.
    async fn last_busy(&self, instance: &str, since: i64) -> Answer<Option<i64>>;
}

#[derive(Clone, Copy)]
pub struct Leaver<'a> {
    pub id: &'a str,
    /// No answer from before this counts.
    pub since: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Live,
    /// Hosts are asked, but get no signal, and nothing is changed.
    DryRun,
    /// Not even that: their earlier answers are read.
    ReadOnly,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "detail", rename_all = "snake_case")]
pub enum Finding {
    Idle,
    /// Idle as well, with what became of the signal.
    #[serde(rename = "idle")]
    Ended(String),
    /// With what is still running.
    Busy(String),
    /// The host cannot say; with why.
    Unknown(String),
    /// It was not found out, for a reason that says nothing about the host.
    Unchecked(String),
}

impl Finding {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle | Self::Ended(_))
    }

    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Idle => None,
            Self::Ended(detail)
            | Self::Busy(detail)
            | Self::Unknown(detail)
            | Self::Unchecked(detail) => Some(detail),
        }
    }
}
