//! Why a count came about: numbers for programs, and sentences for people.

use std::fmt;

use jiff::Timestamp;

use crate::units::{Rate, Seconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stall {
    NotStarting {
        missing: u32,
    },
    /// New tasks are running, and take no messages yet.
    Loading,
    /// Tasks do less than they used to, and it is not known yet whether more would help.
    Slowdown,
    NoProgress,
    FewGroups {
        workers: f64,
    },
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    StopTimeout {
        timeout: Seconds,
    },
    /// The worker gives up on its jobs before it is killed.
    WorkerTimeout {
        timeout: Seconds,
    },
    Agent,
    TaskProtection,
    Budget,
    TerminateHook,
    /// A job that is cut off would be lost.
    LateAcknowledgement,
    /// Another container has the shorter stop timeout, and may be only a sidecar.
    NameContainer,
}

impl Remedy {
    pub fn list(remedies: &[Self]) -> String {
        remedies
            .iter()
            .map(Self::to_string)
            .collect::<Vec<_>>()
            .join(", or ")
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
                (*timeout + super::StopFacts::REQUEUE_TIME).0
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

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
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
        stall: Stall,
        retry_in: Option<Seconds>,
    },
    Wake,
    Repeated,
    LastTask {
        quiet_for: Seconds,
        stays_for: Seconds,
    },
    Patience {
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
    /// `held` tasks stay because a running job outlasts the stop timeout with this chance.
    GuardCuts {
        held: u32,
        chance: f64,
        timeout: Seconds,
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
    /// One that workers take from first, with a promise of its own.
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
    /// The oldest `messages` must have begun `within` this time.
    Deadlines {
        messages: f64,
        within: Seconds,
        tasks: u32,
    },
    /// `excess` messages are more than the promise leaves room for.
    CatchUp {
        excess: f64,
        tasks: u32,
    },
    /// So many more messages could wait within the promise.
    RoomToWait {
        messages: f64,
        tasks: u32,
    },
    JobsNotWatched,
    /// The source shows no sign of running jobs, and one that is cut off is lost.
    JobsUnseen,
    /// Spare capacity that lateness has shown to be needed.
    Standby {
        usual_load: f64,
        tasks: u32,
    },
    LoneMessages {
        share: f64,
    },
    /// More workers would find no message.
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
    /// Tasks that have been told to leave count against the desired count, but take no job.
    Leaving {
        tasks: u32,
    },
    /// The agent should protect every task, and none is protected.
    AgentNotProtecting,
    QueueNotFound,
    /// The backlog is late and is not clearing, whatever the model says.
    Overdue {
        waited: Seconds,
        tasks: u32,
    },
    /// Workers take from the queues by weight, so later ones take a share of them.
    Weights {
        share: f64,
        tasks: u32,
    },
    Overflow {
        tasks: u32,
    },
}

impl Reason {
    /// Whether the operator has something to look into.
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
        match *self {
            Self::Steady { load, tasks } => {
                write!(
                    f,
                    "The traffic keeps {load:.1} workers busy, which takes {} under this promise.",
                    Count(tasks)
                )
            }
            Self::Forecast {
                rate: Rate(rate),
                tasks,
            } => {
                write!(
                    f,
                    "Recurring traffic is about to bring {rate:.2} messages a second, which takes {}.",
                    Count(tasks)
                )
            }
            Self::FromDepth { rate_known, tasks } => write!(
                f,
                "{}, so depth alone decides: {}.",
                if rate_known {
                    "The service time is not measured yet"
                } else {
                    "Nothing counts the queue's finished jobs"
                },
                Count(tasks)
            ),
            Self::Backlog {
                messages,
                per_task,
                tasks,
            } => {
                write!(
                    f,
                    "{messages:.0} visible messages (smoothed) at {per_task} a task ask for {}.",
                    Count(tasks)
                )
            }
            Self::Threshold {
                messages,
                above,
                below,
                tasks,
            } => write!(
                f,
                "{messages:.0} visible messages (smoothed), with out above {above} and in below {below}, ask for {}.",
                Count(tasks)
            ),
            Self::FewGroups { tasks } => {
                write!(
                    f,
                    "The queue limits its running jobs, so it can use at most {}.",
                    Count(tasks)
                )
            }
            Self::Stalled {
                stall,
                retry_in: Some(left),
            } => {
                write!(
                    f,
                    "{stall}, so the count is held down. More are tried in {left}."
                )
            }
            Self::Stalled {
                stall: Stall::Loading,
                ..
            } => write!(f, "{}, so no more are added until they do.", Stall::Loading),
            Self::Stalled {
                stall,
                retry_in: None,
            } => write!(f, "{stall}, so only a step is tried."),
            Self::Repeated => write!(f, "This tick has run already, so its count stands."),
            Self::Pinned { tasks, until } => {
                write!(
                    f,
                    "The service is pinned at {} or more until {until}.",
                    Count(tasks)
                )
            }
            Self::Queue { ref queue, tasks } => {
                write!(f, "The promise for queue {queue} takes {}.", Count(tasks))
            }
            Self::PoolShare { tasks } => write!(
                f,
                "Its pool is short of tasks, and this service's share is {tasks}."
            ),
            Self::PoolFull { tasks } => write!(f, "Its pool has room for only {}.", Count(tasks)),
            Self::Deadlines {
                messages,
                within,
                tasks,
            } => {
                write!(
                    f,
                    "It takes {} to start {messages:.0} waiting messages within {within}.",
                    Count(tasks)
                )
            }
            Self::CatchUp { excess, tasks } => write!(
                f,
                "{excess:.0} more messages are waiting than the promise leaves room for. Working them off as well takes {}.",
                Count(tasks)
            ),
            Self::Standby { usual_load, tasks } => {
                write!(
                    f,
                    "In case of a rush, {} stand by, for a usual load of {usual_load:.1} workers.",
                    Count(tasks)
                )
            }
            Self::LoneMessages { share } => write!(
                f,
                "The last task stays, since {:.0}% of the messages come after a long silence, and would be late without it.",
                share * 100.0
            ),
            Self::EnoughForNow { tasks } => write!(
                f,
                "The messages that are there now can use only {}.",
                Count(tasks)
            ),
            Self::Capped { tasks, until } => write!(
                f,
                "The service is capped at {} until {until}.",
                Count(tasks)
            ),
            Self::MaxScaleIn { tasks } => write!(
                f,
                "max_scale_in lets the count fall only to {tasks} in this minute."
            ),
            Self::Leaving { tasks } => {
                write!(
                    f,
                    "Tasks that are leaving take no new job, so {tasks} more are asked for."
                )
            }
            Self::AgentNotProtecting => write!(
                f,
                "headroom-agent should protect every task, but none is protected, so nothing is scaled in while a job runs. \
                 Allow the task role ecs:UpdateTaskProtection, and read the agent's warnings in the container's log."
            ),
            Self::QueueNotFound => write!(
                f,
                "The broker has never shown a sign of this queue, so the count holds. Run headroom check to see what it has."
            ),
            Self::Overflow { tasks } => {
                write!(
                    f,
                    "The service's tasks are not starting, so the one that it overflows to runs {}.",
                    Count(tasks)
                )
            }
            Self::Overdue { waited, tasks } => write!(
                f,
                "Messages have waited for {waited} and the backlog is not clearing, so whatever the model says, the count is {tasks}."
            ),
            Self::Weights { share, tasks } => write!(
                f,
                "Workers take only {:.0}% of their jobs from this queue while later ones have a backlog, so its promise takes {}.",
                share * 100.0,
                Count(tasks)
            ),
            Self::RoomToWait { messages, tasks } => {
                write!(
                    f,
                    "The promise leaves room for {messages:.0} more messages to wait, so the need is {}.",
                    Count(tasks)
                )
            }
            Self::JobsNotWatched => {
                write!(
                    f,
                    "It is not known yet how long jobs run, so no task is stopped while one may be running."
                )
            }
            Self::JobsUnseen => write!(
                f,
                "No task is stopped, since running jobs cannot be seen and one that is cut off is lost. To scale in, \
                 let headroom hear the workers, run them under headroom-agent, or state service_time if jobs are far \
                 shorter than the stop timeout."
            ),
            Self::Wake => write!(f, "There is a message and no task, so one starts."),
            Self::LastTask {
                quiet_for,
                stays_for,
            } => {
                write!(
                    f,
                    "The last task stays until the queue has been quiet for {} (so far {}).",
                    stays_for, quiet_for
                )
            }
            Self::Patience { tasks, span } => {
                write!(f, "The need was {} within the last {}.", Count(tasks), span)
            }
            Self::ScaleOutCooldown { left } => {
                write!(f, "The scale-out cooldown has {} left.", left)
            }
            Self::ScaleInCooldown { left } => write!(f, "The scale-in cooldown has {} left.", left),
            Self::NoDepth => write!(
                f,
                "The queue's depth could not be read, so the count holds."
            ),
            Self::NoMetrics => write!(f, "CloudWatch could not be read, so nothing is scaled in."),
            Self::NoHistory { watched_for } => {
                write!(
                    f,
                    "The service has been watched for only {}, so nothing is scaled in.",
                    watched_for
                )
            }
            Self::Rollout { age } => write!(
                f,
                "A deployment began {} ago, so nothing is scaled in.",
                age
            ),
            Self::GuardInFlight { tasks } => {
                write!(f, "Not scaling in: running jobs fill {}.", Count(tasks))
            }
            Self::GuardProtected {
                protected,
                occupied,
            } => write!(
                f,
                "The guard keeps the protected tasks ({protected}) and the occupied ones ({occupied}); \
                 workers that drop protection as soon as they idle make this cheaper."
            ),
            Self::GuardIdle { in_flight, chosen } => write!(
                f,
                "The guard keeps every task while messages are in flight ({in_flight}){}. To scale in sooner, {}.",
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
            } => write!(
                f,
                "The guard keeps {} more than needed, as up to {:.0}% of the running jobs would outlast the stop \
                 timeout of {timeout}. To scale in sooner, {}.",
                Count(held),
                (chance * 100.0).ceil(),
                Remedy::list(remedies)
            ),
            Self::StopTimeoutUnknown => write!(
                f,
                "The stop timeout has not been read, so nothing is scaled in."
            ),
            Self::ProtectionUnknown => write!(
                f,
                "Task protection has not been read, so nothing is scaled in."
            ),
            Self::Minimum { tasks } => write!(f, "The minimum is {}.", Count(tasks)),
            Self::Maximum { tasks } => write!(f, "The maximum is {}.", Count(tasks)),
            Self::Paused { by_tag } => {
                write!(
                    f,
                    "The service is paused by {}.",
                    if by_tag {
                        "its headroom:paused tag"
                    } else {
                        "its configuration"
                    }
                )
            }
        }
    }
}

/// So many tasks, in words.
pub struct Count(pub u32);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} task{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
