//! Why a count came about: numbers for programs, and sentences for people.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::estimate::Stall;

/// Part of the record format: add variants and fields, never rename or remove one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    Steady { load: f64, tasks: u32 },
    BaseLoad { load: f64, tasks: u32 },
    Deadlines { messages: f64, within: f64, tasks: u32 },
    Reserve { messages: f64, within: f64, tasks: u32 },
    Forecast { rate: f64, tasks: u32 },
    Keep { tasks: u32 },
    FromDepth { rate_known: bool, tasks: u32 },
    Backlog { messages: f64, per_task: f64, tasks: u32 },
    Threshold { messages: f64, above: f64, below: f64, tasks: u32 },
    FewGroups { tasks: u32 },
    Stalled { stall: Stall, retry_in: Option<f64> },
    Wake,
    LastTask { quiet_for: f64, linger: f64 },
    Patience { tasks: u32, span: f64 },
    Settling { left: f64 },
    ScaleOutCooldown { left: f64 },
    ScaleInCooldown { left: f64 },
    NoDepth,
    NoMetrics,
    NoHistory { watched_for: f64 },
    Rollout { age: f64 },
    GuardInFlight { tasks: u32 },
    GuardProtected { protected: u32, occupied: u32 },
    GuardIdle { in_flight: u64, chosen: bool },
    StopTimeoutUnknown,
    ProtectionUnknown,
    Minimum { tasks: u32 },
    Maximum { tasks: u32 },
    Paused { by_tag: bool },
}

impl Reason {
    /// Whether the operator has something to look into.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Stalled { .. } | Self::GuardIdle { chosen: false, .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Steady { load, tasks } => {
                write!(f, "Steady traffic keeps {load:.1} workers busy; Erlang C asks for {}.", Count(tasks))
            }
            Self::BaseLoad { load, tasks } => write!(
                f,
                "The promise leaves time to react, so lasting traffic ({load:.1} busy workers) asks for only {}.",
                Count(tasks)
            ),
            Self::Deadlines { messages, within, tasks } => {
                write!(
                    f,
                    "{messages:.0} waiting messages must start within {}, which takes {}.",
                    Span(within),
                    Count(tasks)
                )
            }
            Self::Reserve { messages, within, tasks } => write!(
                f,
                "Up to {messages:.0} messages, waiting or yet to come, must start within {}, which takes {}.",
                Span(within),
                Count(tasks)
            ),
            Self::Forecast { rate, tasks } => {
                write!(
                    f,
                    "Recurring traffic is about to bring {rate:.2} messages a second, which takes {}.",
                    Count(tasks)
                )
            }
            Self::Keep { tasks } => write!(f, "The chance of being late stays low down to {}.", Count(tasks)),
            Self::FromDepth { rate_known, tasks } => write!(
                f,
                "{}, so depth alone decides: {}.",
                if rate_known {
                    "The service time is not measured yet"
                } else {
                    "CloudWatch has no rates for the queue"
                },
                Count(tasks)
            ),
            Self::Backlog { messages, per_task, tasks } => {
                write!(f, "{messages:.0} visible messages (smoothed) at {per_task} a task ask for {}.", Count(tasks))
            }
            Self::Threshold { messages, above, below, tasks } => write!(
                f,
                "{messages:.0} visible messages (smoothed), with out above {above} and in below {below}, ask for {}.",
                Count(tasks)
            ),
            Self::FewGroups { tasks } => {
                write!(f, "Workers idle while FIFO messages wait: the message groups can use at most {}.", Count(tasks))
            }
            Self::Stalled { stall, retry_in: Some(left) } => {
                write!(f, "{stall}, so none are added; the next trial is in {}.", Span(left))
            }
            Self::Stalled { stall, retry_in: None } => write!(f, "{stall}, so only a small step is tried."),
            Self::Wake => write!(f, "There is a message and no task, so one starts."),
            Self::LastTask { quiet_for, linger } => write!(
                f,
                "The last task stays until the queue has been quiet for {} (so far {}).",
                Span(linger),
                Span(quiet_for)
            ),
            Self::Patience { tasks, span } => {
                write!(f, "The need was {} within the last {}.", Count(tasks), Span(span))
            }
            Self::Settling { left } => write!(f, "The last scale-out has another {} to show its effect.", Span(left)),
            Self::ScaleOutCooldown { left } => write!(f, "The scale-out cooldown has {} left.", Span(left)),
            Self::ScaleInCooldown { left } => write!(f, "The scale-in cooldown has {} left.", Span(left)),
            Self::NoDepth => write!(f, "The queue's depth could not be read, so the count holds."),
            Self::NoMetrics => write!(f, "CloudWatch could not be read, so nothing is scaled in."),
            Self::NoHistory { watched_for } => {
                write!(f, "The service has been watched for only {}, so nothing is scaled in.", Span(watched_for))
            }
            Self::Rollout { age } => write!(f, "A deployment began {} ago, so nothing is scaled in.", Span(age)),
            Self::GuardInFlight { tasks } => write!(
                f,
                "The guard keeps the {} that messages in flight occupy; scale_in_guard: none lifts it.",
                Count(tasks)
            ),
            Self::GuardProtected { protected, occupied } => write!(
                f,
                "The guard keeps the protected tasks ({protected}) and the occupied ones ({occupied}); \
                 workers that drop protection as soon as they idle make this cheaper."
            ),
            Self::GuardIdle { in_flight, chosen } => write!(
                f,
                "The guard keeps every task while messages are in flight ({in_flight}){}. Cheaper: have workers set ECS \
                 task protection, raise the container's stopTimeout, or set scale_in_guard: in_flight if a stopped job \
                 can be redone.",
                if chosen { "" } else { ", as jobs are not known to end within the stop timeout" }
            ),
            Self::StopTimeoutUnknown => write!(f, "The stop timeout has not been read, so nothing is scaled in."),
            Self::ProtectionUnknown => write!(f, "Task protection has not been read, so nothing is scaled in."),
            Self::Minimum { tasks } => write!(f, "The minimum is {}.", Count(tasks)),
            Self::Maximum { tasks } => write!(f, "The maximum is {}.", Count(tasks)),
            Self::Paused { by_tag } => {
                write!(
                    f,
                    "The service is paused by {}.",
                    if by_tag { "its headroom:paused tag" } else { "its configuration" }
                )
            }
        }
    }
}

struct Count(u32);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} task{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}

/// Seconds, as people write them: `250ms`, `1.5s`, `1m 30s`.
pub struct Span(pub f64);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            seconds if seconds > 0.0 && seconds < 1.0 => write!(f, "{:.0}ms", seconds * 1000.0),
            seconds if seconds < 10.0 => write!(f, "{}s", (seconds * 10.0).round() / 10.0),
            seconds => write!(f, "{:#}", jiff::SignedDuration::from_secs(seconds.round() as i64)),
        }
    }
}
