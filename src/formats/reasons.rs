//! The reasons of a record: today's, and those that only earlier versions gave.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored::{self, formats};
use crate::control::{Count, Reason, Remedy, Stall};
use crate::units::{Rate, Seconds};

formats! { Reason => ReasonShape, Remedy => RemedyShape, Stall => StallShape }

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a reason of a kind that this version knows")]
pub enum Told {
    Current(#[serde(with = "stored")] Reason),
    Retired(Retired),
}

impl fmt::Display for Told {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Current(reason) => reason.fmt(f),
            Self::Retired(reason) => reason.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Retired {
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

impl fmt::Display for Retired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BaseLoad { load, tasks } => write!(
                f,
                "The promise leaves time to react, so lasting traffic ({load:.1} busy workers) asks for only {}.",
                Count(tasks)
            ),
            Self::Reserve {
                messages,
                within,
                tasks,
            } => write!(
                f,
                "Up to {messages:.0} messages, waiting or yet to come, must start within {}, which takes {}.",
                within,
                Count(tasks)
            ),
            Self::Keep { tasks } => write!(
                f,
                "The chance of being late stays low down to {}.",
                Count(tasks)
            ),
            Self::Settling { left } => write!(
                f,
                "The last scale-out has another {} to show its effect.",
                left
            ),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Reason", tag = "kind", rename_all = "snake_case")]
enum ReasonShape {
    Steady {
        load: f64,
        tasks: u32,
    },
    Forecast {
        rate: Rate,
        tasks: u32,
    },
    FromDepth {
        rate_known: bool,
        tasks: u32,
    },
    Backlog {
        messages: f64,
        per_task: f64,
        tasks: u32,
    },
    Threshold {
        messages: f64,
        above: f64,
        below: f64,
        tasks: u32,
    },
    FewGroups {
        tasks: u32,
    },
    Stalled {
        #[serde(with = "stored")]
        stall: Stall,
        retry_in: Option<Seconds>,
    },
    Wake,
    Repeated,
    LastTask {
        quiet_for: Seconds,
        #[serde(rename = "linger")]
        stays_for: Seconds,
    },
    #[serde(rename = "patience")]
    Stabilisation {
        tasks: u32,
        span: Seconds,
    },
    ScaleOutCooldown {
        left: Seconds,
    },
    ScaleInCooldown {
        left: Seconds,
    },
    NoDepth,
    NoMetrics,
    NoHistory {
        watched_for: Seconds,
    },
    Rollout {
        age: Seconds,
    },
    GuardInFlight {
        tasks: u32,
    },
    GuardProtected {
        protected: u32,
        occupied: u32,
    },
    GuardIdle {
        in_flight: u64,
        chosen: bool,
    },
    GuardCuts {
        held: u32,
        chance: f64,
        timeout: Seconds,
        #[serde(with = "stored")]
        remedies: Vec<Remedy>,
    },
    StopTimeoutUnknown,
    ProtectionUnknown,
    Minimum {
        tasks: u32,
    },
    Maximum {
        tasks: u32,
    },
    Paused {
        by_tag: bool,
    },
    Pinned {
        tasks: u32,
        until: Timestamp,
    },
    Queue {
        queue: String,
        tasks: u32,
    },
    PoolShare {
        tasks: u32,
    },
    PoolFull {
        tasks: u32,
    },
    Deadlines {
        messages: f64,
        within: Seconds,
        tasks: u32,
    },
    CatchUp {
        excess: f64,
        tasks: u32,
    },
    Standby {
        usual_load: f64,
        tasks: u32,
    },
    LoneMessages {
        share: f64,
    },
    EnoughForNow {
        tasks: u32,
    },
    Capped {
        tasks: u32,
        until: Timestamp,
    },
    MaxScaleIn {
        tasks: u32,
    },
    Leaving {
        tasks: u32,
    },
    AgentNotProtecting,
    QueueNotFound,
    RoomToWait {
        messages: f64,
        tasks: u32,
    },
    JobsNotWatched,
    JobsUnseen,
    Overdue {
        waited: Seconds,
        tasks: u32,
    },
    Weights {
        share: f64,
        tasks: u32,
    },
    Overflow {
        tasks: u32,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stall", tag = "kind", rename_all = "snake_case")]
enum StallShape {
    NotStarting { missing: u32 },
    Loading,
    Slowdown,
    NoProgress,
    FewGroups { workers: f64 },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Remedy", tag = "kind", rename_all = "snake_case")]
enum RemedyShape {
    StopTimeout { timeout: Seconds },
    WorkerTimeout { timeout: Seconds },
    Agent,
    TaskProtection,
    Budget,
    TerminateHook,
    LateAcknowledgement,
    NameContainer,
}
