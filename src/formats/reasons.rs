//! The reasons of a record: today's, and those that only earlier versions gave.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::control::{Count, Reason};
use crate::units::Seconds;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a reason of a kind that this version knows")]
pub enum RecordedReason {
    Current(Reason),
    Retired(RetiredReason),
}

impl fmt::Display for RecordedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Current(reason) => reason.fmt(f),
            Self::Retired(reason) => reason.fmt(f),
        }
    }
}

/// A kind of reason that only earlier versions gave. `explain` still tells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RetiredReason {
    BaseLoad {
        load: f64,
        tasks: u32,
    },
    Reserve {
        messages: f64,
        within: Seconds,
        tasks: u32,
    },
    Keep {
        tasks: u32,
    },
    Settling {
        left: Seconds,
    },
}

impl fmt::Display for RetiredReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BaseLoad { load, tasks } => write!(
                f,
                "The promise leaves time to react, so lasting traffic ({load:.1} busy workers) takes only {}.",
                Count(tasks)
            ),
            Self::Reserve {
                messages,
                within,
                tasks,
            } => write!(
                f,
                "Up to {messages:.0} messages, waiting or yet to come, must start within {within}, which takes {}.",
                Count(tasks)
            ),
            Self::Keep { tasks } => write!(
                f,
                "Messages are unlikely to be late with as few as {}.",
                Count(tasks)
            ),
            Self::Settling { left } => write!(
                f,
                "The last scale-out has another {left} to show its effect."
            ),
        }
    }
}
