//! Why a count came about: numbers for programs, and sentences for people.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::snapshot::StopFacts;
use crate::units::{Rate, Seconds};

/// The cause of a ceiling.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Stall {
    /// The target does not start the tasks that it was asked for.
    NotStarting { missing: u32 },
    /// New tasks are running, and take no messages yet.
    Loading,
    /// Tasks do less than they used to, and it is not known yet whether more would help.
    Slowdown,
    /// A trial of more tasks has got no more done.
    NoProgress,
    /// The queue itself lets only so many jobs run at once.
    FewGroups { workers: f64 },
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarting { missing } => {
                write!(f, "Tasks that were asked for are not starting ({missing})")
            }
            Self::Loading => write!(f, "New tasks are running but take no messages yet"),
            Self::Slowdown => write!(f, "Each task gets less done than before"),
            Self::NoProgress => write!(f, "More tasks have not got more messages done"),
            Self::FewGroups { workers } => {
                write!(f, "The queue keeps only {workers:.0} workers busy")
            }
        }
    }
}

/// A way to scale in without cutting off more jobs than the owner wants.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Remedy {
    StopTimeout {
        timeout: Seconds,
    },
    /// The worker's shutdown timeout is shorter than the stop timeout, so that is the one to raise.
    WorkerTimeout {
        timeout: Seconds,
    },
    Agent,
    TaskProtection,
    Budget,
    TerminateHook,
    LateAcknowledgement,
    /// Another container has the shorter stop timeout, and may be only a sidecar.
    NameContainer,
}

impl Remedy {
    /// Returns the remedies as alternatives, for use within a sentence.
    pub fn list(remedies: &[Self]) -> String {
        Vec::from_iter(remedies.iter().map(Self::to_string)).join(", or ")
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StopTimeout { timeout } => {
                write!(f, "raise the container's stopTimeout to {}", timeout.0)
            }
            Self::WorkerTimeout { timeout } => write!(
                f,
                "raise the worker's own timeout to {} (with -t, or in its file and as shutdown_timeout) within a stop timeout of at least {}",
                timeout.0,
                (*timeout + StopFacts::REQUEUE_TIME).0
            ),
            Self::Agent => write!(f, "run the worker under headroom-agent"),
            Self::TaskProtection => write!(f, "have the worker set ECS task protection"),
            Self::TerminateHook => write!(f, "give the group a terminate hook and a drainer entry"),
            Self::LateAcknowledgement => {
                write!(
                    f,
                    "acknowledge each job after it has run (acks_late), since one that is cut off is now lost"
                )
            }
            Self::NameContainer => write!(f, "set container to the worker's name"),
            Self::Budget => write!(f, "allow more jobs to be redone with max_interrupted"),
        }
    }
}

/// One step towards a count. The sentence that `Display` writes for a kind says what it and its numbers mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    // The `wait` policy.
    Steady {
        load: f64,
        tasks: u32,
    },
    Forecast {
        rate: Rate,
        tasks: u32,
    },
    CatchUp {
        excess: f64,
        tasks: u32,
    },
    RoomToWait {
        messages: f64,
        tasks: u32,
    },
    Deadlines {
        messages: f64,
        within: Seconds,
        tasks: u32,
    },
    Standby {
        usual_load: f64,
        tasks: u32,
    },
    EnoughForNow {
        tasks: u32,
    },
    FromDepth {
        rate_known: bool,
        tasks: u32,
    },
    Overdue {
        waited: Seconds,
        tasks: u32,
    },
    Weights {
        share: f64,
        tasks: u32,
    },
    Queue {
        queue: String,
        tasks: u32,
    },

    // The policies by depth.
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

    // The ceiling.
    FewGroups {
        tasks: u32,
    },
    Stalled {
        stall: Stall,
        retry_in: Option<Seconds>,
    },

    // The first task and the last.
    Wake,
    LastTask {
        quiet_for: Seconds,
        #[serde(rename = "linger")]
        stays_for: Seconds,
    },
    LoneMessages {
        share: f64,
    },

    // What keeps the count from moving.
    #[serde(rename = "patience")]
    Stabilisation {
        tasks: u32,
        span: Seconds,
    },
    Repeated,
    ScaleOutCooldown {
        left: Seconds,
    },
    ScaleInCooldown {
        left: Seconds,
    },
    MaxScaleIn {
        tasks: u32,
    },
    NoDepth,
    NoMetrics,
    NoHistory {
        watched_for: Seconds,
    },
    QueueNotFound,
    Rollout {
        age: Seconds,
    },

    // The guard.
    GuardInFlight {
        tasks: u32,
    },
    GuardProtected {
        protected: u32,
        occupied: u32,
    },
    /// `chosen` is false only in older records, where the default guard could fall back on this one.
    GuardIdle {
        in_flight: u64,
        chosen: bool,
    },
    GuardCuts {
        held: u32,
        chance: f64,
        timeout: Seconds,
        remedies: Vec<Remedy>,
    },
    StopTimeoutUnknown,
    ProtectionUnknown,
    AgentNotProtecting,
    JobsNotWatched,
    JobsUnseen,
    Leaving {
        tasks: u32,
    },

    // Bounds, overrides and sharing.
    Minimum {
        tasks: u32,
    },
    Maximum {
        tasks: u32,
    },
    Pinned {
        tasks: u32,
        until: Timestamp,
    },
    Capped {
        tasks: u32,
        until: Timestamp,
    },
    Paused {
        by_tag: bool,
    },
    PoolShare {
        tasks: u32,
    },
    PoolFull {
        tasks: u32,
    },
    Overflow {
        tasks: u32,
    },
}

impl Reason {
    /// Returns true if this reason gives the operator something to look into.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Stalled {
                stall: Stall::NoProgress | Stall::NotStarting { .. },
                ..
            } | Self::GuardCuts { .. }
                | Self::JobsUnseen
                | Self::QueueNotFound
                | Self::Overflow { .. }
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentence: String = match *self {
            Self::Steady { load, tasks } => format!("The traffic keeps {load:.1} workers busy, which takes {} under this promise.",
                Count(tasks)
            ),
            Self::Forecast {
                rate: Rate(rate),
                tasks,
            } => format!("Recurring traffic is about to bring {rate:.2} messages a second, which takes {}.",
                Count(tasks)
            ),
            Self::CatchUp { excess, tasks } => format!("{excess:.0} more messages are waiting than the promise leaves room for. Working them off as well takes {}.",
                Count(tasks)
            ),
            Self::RoomToWait { messages, tasks } => format!("The promise leaves room for {messages:.0} more messages to wait, so the need is {}.",
                Count(tasks)
            ),
            Self::Deadlines {
                messages,
                within,
                tasks,
            } => format!("It takes {} to start {messages:.0} waiting messages within {within}.",
                Count(tasks)
            ),
            Self::Standby { usual_load, tasks } => format!("In case of a rush, {} stand by, for a usual load of {usual_load:.1} workers.",
                Count(tasks)
            ),
            Self::EnoughForNow { tasks } => format!("The messages that are there now can use only {}.",
                Count(tasks)
            ),
            Self::FromDepth { rate_known, tasks } => format!("{}, so depth alone decides: {}.",
                if rate_known {
                    "The service time is not measured yet"
                } else {
                    "Nothing counts the queue's finished jobs"
                },
                Count(tasks)
            ),
            Self::Overdue { waited, tasks } => format!("Messages have waited for {waited} and the backlog is not clearing, so whatever the model says, the count is {tasks}."
            ),
            Self::Weights { share, tasks } => format!("Workers take only {:.0}% of their jobs from this queue while later ones have a backlog, so its promise takes {}.",
                share * 100.0,
                Count(tasks)
            ),
            Self::Queue { ref queue, tasks } => {
                format!("The promise for queue {queue} takes {}.", Count(tasks))
            }
            Self::Backlog {
                messages,
                per_task,
                tasks,
            } => format!("{messages:.0} visible messages (smoothed) at {per_task} a task ask for {}.",
                Count(tasks)
            ),
            Self::Threshold {
                messages,
                above,
                below,
                tasks,
            } => format!("{messages:.0} visible messages (smoothed), with out above {above} and in below {below}, ask for {}.",
                Count(tasks)
            ),
            Self::FewGroups { tasks } => format!("The queue limits its running jobs, so it can use at most {}.",
                Count(tasks)
            ),
            Self::Stalled {
                stall,
                retry_in: Some(left),
            } => format!("{stall}, so the count is held down. More are tried in {left}."
            ),
            Self::Stalled {
                stall: Stall::Loading,
                ..
            } => format!("{}, so no more are added until they do.", Stall::Loading),
            Self::Stalled {
                stall,
                retry_in: None,
            } => format!("{stall}, so only a step is tried."),
            Self::Wake => "There is a message and no task, so one starts.".into(),
            Self::LastTask {
                quiet_for,
                stays_for,
            } => format!("The last task stays until the queue has been quiet for {stays_for} (so far {quiet_for})."
            ),
            Self::LoneMessages { share } => format!("The last task stays, since {:.0}% of the messages come after a long silence, and would be late without it.",
                share * 100.0
            ),
            Self::Stabilisation { tasks, span } => {
                format!("The need was {} within the last {span}.", Count(tasks))
            }
            Self::Repeated => "This tick has run already, so its count stands.".into(),
            Self::ScaleOutCooldown { left } => format!("The scale-out cooldown has {left} left."),
            Self::ScaleInCooldown { left } => format!("The scale-in cooldown has {left} left."),
            Self::MaxScaleIn { tasks } => format!("max_scale_in lets the count fall only to {tasks} in this minute."
            ),
            Self::NoDepth => "The queue's depth could not be read, so the count holds.".into(),
            Self::NoMetrics => "CloudWatch could not be read, so nothing is scaled in.".into(),
            Self::NoHistory { watched_for } => format!("The service has been watched for only {watched_for}, so nothing is scaled in."
            ),
            Self::QueueNotFound => "The broker has never shown a sign of this queue, so the count holds. Run headroom check to see what it has.".into(),
            Self::Rollout { age } => {
                format!("A deployment began {age} ago, so nothing is scaled in.")
            }
            Self::GuardInFlight { tasks } => {
                format!("Not scaling in: running jobs fill {}.", Count(tasks))
            }
            Self::GuardProtected {
                protected,
                occupied,
            } => format!("The guard keeps the protected tasks ({protected}) and the occupied ones ({occupied}); \
                 workers that drop protection as soon as they idle make this cheaper."
            ),
            Self::GuardIdle { in_flight, chosen } => format!("The guard keeps every task while messages are in flight ({in_flight}){}. To scale in sooner, {}.",
                if chosen {
                    ""
                } else {
                    ", as jobs are not known to end within the stop timeout"
                },
                Remedy::list(&[Remedy::Agent, Remedy::TaskProtection])
            ),
            Self::GuardCuts {
                held,
                chance,
                timeout,
                ref remedies,
            } => format!("The guard keeps {} more than needed, as up to {:.0}% of the running jobs would outlast the stop \
                 timeout of {timeout}. To scale in sooner, {}.",
                Count(held),
                (chance * 100.0).ceil(),
                Remedy::list(remedies)
            ),
            Self::StopTimeoutUnknown => "The stop timeout has not been read, so nothing is scaled in.".into(),
            Self::ProtectionUnknown => "Task protection has not been read, so nothing is scaled in.".into(),
            Self::AgentNotProtecting => "headroom-agent should protect every task, but none is protected, so nothing is scaled in while a job runs. \
                 Allow the task role ecs:UpdateTaskProtection, and read the agent's warnings in the container's log.".into(),
            Self::JobsNotWatched => "It is not known yet how long jobs run, so no task is stopped while one may be running.".into(),
            Self::JobsUnseen => "No task is stopped, since running jobs cannot be seen and one that is cut off is lost. To scale in, \
                 let headroom hear the workers, run them under headroom-agent, or state service_time if jobs are far \
                 shorter than the stop timeout.".into(),
            Self::Leaving { tasks } => format!("Tasks that are leaving take no new job, so {tasks} more are asked for."
            ),
            Self::Minimum { tasks } => format!("The minimum is {}.", Count(tasks)),
            Self::Maximum { tasks } => format!("The maximum is {}.", Count(tasks)),
            Self::Pinned { tasks, until } => format!("The service is pinned at {} or more until {until}.",
                Count(tasks)
            ),
            Self::Capped { tasks, until } => format!("The service is capped at {} until {until}.",
                Count(tasks)
            ),
            Self::Paused { by_tag: true } => {
                "The service is paused by its headroom:paused tag.".into()
            }
            Self::Paused { by_tag: false } => {
                "The service is paused by its configuration.".into()
            }
            Self::PoolShare { tasks } => format!("Its pool is short of tasks, and this service's share is {tasks}."
            ),
            Self::PoolFull { tasks } => format!("Its pool has room for only {}.", Count(tasks)),
            Self::Overflow { tasks } => format!("The service's tasks are not starting, so the one that it overflows to runs {}.",
                Count(tasks)
            ),
        };
        f.write_str(&sentence)
    }
}

/// A count of tasks that is written with its noun: `1 task`, `2 tasks`.
pub struct Count(pub u32);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} task{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
