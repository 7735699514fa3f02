//! Why a count came about: numbers for programs, and sentences for people.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::serialise::is_default;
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
                write!(f, "{} did not start", Count(*missing))
            }
            Self::Loading => write!(f, "New tasks are running but take no messages yet"),
            Self::Slowdown => write!(f, "Each task gets less done than before"),
            Self::NoProgress => write!(f, "More tasks have not got more messages done"),
            Self::FewGroups { workers } => {
                write!(
                    f,
                    "The queue lets only {} run at once",
                    counted(*workers, "job")
                )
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

    /// Returns the same list in the words of Kubernetes and of a QueueScaler.
    fn list_for_kubernetes(remedies: &[Self]) -> String {
        let phrases = remedies.iter().map(|remedy| match *remedy {
            Self::StopTimeout { timeout } => {
                format!("raise the pod's terminationGracePeriodSeconds to {}", timeout.0)
            }
            Self::WorkerTimeout { timeout } => format!(
                "raise the worker's own timeout to {} seconds (with -t, or in its file and as shutdownTimeout) and the pod's terminationGracePeriodSeconds to at least {}",
                timeout.0,
                (timeout + StopFacts::REQUEUE_TIME).0
            ),
            Self::Budget => "allow more jobs to be redone with maxInterrupted".into(),
            other => other.to_string(),
        });
        Vec::from_iter(phrases).join(", or ")
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StopTimeout { timeout } => {
                write!(
                    f,
                    "raise the container's stopTimeout to {} seconds",
                    timeout.0
                )
            }
            Self::WorkerTimeout { timeout } => write!(
                f,
                "raise the worker's own timeout to {} seconds (with -t, or in its file and as shutdown_timeout) and the stop timeout to at least {} seconds",
                timeout.0,
                (*timeout + StopFacts::REQUEUE_TIME).0
            ),
            Self::Agent => write!(f, "run the worker under headroom-agent"),
            Self::TaskProtection => write!(f, "have the worker set task protection"),
            Self::TerminateHook => write!(f, "give the group a terminate hook and a drainer entry"),
            Self::LateAcknowledgement => {
                write!(
                    f,
                    "acknowledge each job after it has run (acks_late), since one that is cut off is now lost"
                )
            }
            Self::NameContainer => write!(f, "name the worker's container with the key container"),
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
        #[serde(default, skip_serializing_if = "is_default")]
        on_kubernetes: bool,
    },
    /// `jobs_at_risk` is the number of jobs that the stopped task is expected to have all the same.
    IdleTaskOnly {
        jobs_at_risk: f64,
    },
    StopTimeoutUnknown,
    ProtectionUnknown,
    AgentNotProtecting,
    JobsNotWatched,
    JobsUnseen {
        #[serde(default, skip_serializing_if = "is_default")]
        on_kubernetes: bool,
    },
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
    /// Returns the tasks that the policy called for at this step, before any ceiling or limit.
    pub fn tasks_called_for(&self) -> Option<u32> {
        match *self {
            Self::Steady { tasks, .. }
            | Self::Forecast { tasks, .. }
            | Self::CatchUp { tasks, .. }
            | Self::RoomToWait { tasks, .. }
            | Self::Deadlines { tasks, .. }
            | Self::Standby { tasks, .. }
            | Self::EnoughForNow { tasks }
            | Self::FromDepth { tasks, .. }
            | Self::Overdue { tasks, .. }
            | Self::Weights { tasks, .. }
            | Self::Queue { tasks, .. }
            | Self::Backlog { tasks, .. }
            | Self::Threshold { tasks, .. } => Some(tasks),
            _ => None,
        }
    }

    /// Returns true if this reason gives the operator something to look into.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Stalled {
                stall: Stall::NoProgress | Stall::NotStarting { .. },
                ..
            } | Self::GuardCuts { .. }
                | Self::JobsUnseen { .. }
                | Self::QueueNotFound
                | Self::Overflow { .. }
        )
    }
}

impl fmt::Display for Reason {
    // One kind to a line reads better than what rustfmt makes of long sentences.
    #[rustfmt::skip]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Steady { load, tasks } =>
                write!(f, "The traffic keeps {load:.1} workers busy, which takes {} under this promise.", Count(tasks)),
            Self::Forecast { rate: Rate(rate), tasks } =>
                write!(f, "Recurring traffic is about to bring {rate:.2} messages a second, which takes {}.", Count(tasks)),
            Self::CatchUp { excess, tasks } =>
                write!(f, "The backlog is {} longer than the promise allows. Catching up takes {}.", counted(excess.max(1.0), "message"), Count(tasks)),
            Self::RoomToWait { messages, tasks } =>
                write!(f, "The promise leaves room for another {} to wait, so {} will do.", counted(messages.max(1.0), "message"), Count(tasks)),
            Self::Deadlines { messages, within, tasks } =>
                write!(f, "It takes {} to start {} within {within}.", Count(tasks), counted(messages.max(1.0), "waiting message")),
            Self::Standby { usual_load, tasks } =>
                write!(f, "Keeping {} ready for a rush, since the traffic usually keeps {usual_load:.1} workers busy.", Count(tasks)),
            Self::EnoughForNow { tasks: 0 } =>
                write!(f, "There is no work now, so no task is needed."),
            Self::EnoughForNow { tasks } =>
                write!(f, "There is only enough work for {} now.", Count(tasks)),
            Self::FromDepth { rate_known: true, tasks } =>
                write!(f, "The length of a job has not been measured yet. Going by the queue's depth alone, it takes {}.", Count(tasks)),
            Self::FromDepth { rate_known: false, tasks } =>
                write!(f, "No finished jobs have been counted so far. Going by the queue's depth alone, it takes {}.", Count(tasks)),
            Self::Overdue { waited, tasks } =>
                write!(f, "Messages have waited for {waited} and the backlog is not clearing, so the scaler wants {}.", Count(tasks)),
            Self::Weights { share, tasks } =>
                write!(f, "Workers take only {:.0}% of their jobs from this queue while later queues have a backlog, so its promise takes {}.", share * 100.0, Count(tasks)),
            Self::Queue { ref queue, tasks } =>
                write!(f, "The promise for queue {queue} takes {}.", Count(tasks)),
            Self::Backlog { messages, per_task, tasks } =>
                write!(f, "{} on average, at {per_task} for each task: that takes {}.", counted(messages, "visible message"), Count(tasks)),
            Self::Threshold { messages, above, below, tasks } =>
                write!(f, "{} on average: that takes {}, since tasks are added above {above} and removed below {below}.", counted(messages, "visible message"), Count(tasks)),
            Self::FewGroups { tasks } =>
                write!(f, "The queue limits how many jobs run at once, so it has work for at most {}.", Count(tasks)),
            Self::Stalled { stall, retry_in: Some(left) } =>
                write!(f, "{stall}, so no more are added for now. The next trial of more tasks is in {left}."),
            Self::Stalled { stall: stall @ Stall::Loading, retry_in: None } =>
                write!(f, "{stall}, so none is stopped, and only a few more are tried."),
            Self::Stalled { stall, retry_in: None } =>
                write!(f, "{stall}, so only a few more are tried at a time."),
            Self::Wake =>
                write!(f, "There is a message and no task, so one task starts."),
            Self::LastTask { quiet_for: Seconds::ZERO, stays_for } =>
                write!(f, "The last task stays until the queue has been empty for {stays_for}."),
            Self::LastTask { quiet_for, stays_for } =>
                write!(f, "The last task stays until the queue has been empty for {stays_for}. So far it has been empty for {quiet_for}."),
            Self::LoneMessages { share } =>
                write!(f, "The last task stays, since {:.0}% of the messages come after a long silence, and would be late without it.", (share * 100.0).ceil()),
            Self::Stabilisation { tasks, span } =>
                write!(f, "Not scaling in further yet: the work took {} within the last {span}.", Count(tasks)),
            Self::Repeated =>
                write!(f, "The scaler decided a moment ago, so that count stands."),
            Self::ScaleOutCooldown { left } =>
                write!(f, "Not scaling out for another {left}, because of scale_out_cooldown."),
            Self::ScaleInCooldown { left } =>
                write!(f, "Not scaling in for another {left}, because of scale_in_cooldown."),
            Self::MaxScaleIn { tasks } =>
                write!(f, "The count may fall only to {} in this minute, because of max_scale_in.", Count(tasks)),
            Self::NoDepth =>
                write!(f, "The queue could not be read, so the count stays as it is."),
            Self::NoMetrics =>
                write!(f, "Not scaling in: the service's recent history could not be read."),
            Self::NoHistory { watched_for: Seconds::ZERO } =>
                write!(f, "Not scaling in yet: the scaler has only just begun to watch this service."),
            Self::NoHistory { watched_for } =>
                write!(f, "Not scaling in yet: the scaler has watched this service for only {watched_for}."),
            Self::QueueNotFound =>
                write!(f, "The broker has never shown a sign of this queue, so the count stays as it is. Make sure that the queue's name and the broker's address are right."),
            Self::Rollout { age } =>
                write!(f, "Not scaling in: a deployment began {age} ago, and has not finished."),
            Self::GuardInFlight { tasks } =>
                write!(f, "Not scaling in further: running jobs fill {}.", Count(tasks)),
            Self::GuardProtected { protected, occupied } =>
                write!(f, "Not scaling in further: protection is on for {}, and running jobs fill {}. To scale in sooner, have workers drop their protection as soon as they are idle.", Count(protected), Count(occupied)),
            Self::GuardIdle { in_flight, chosen: true } =>
                write!(f, "Not scaling in: the queue has {} in flight, and scale_in_guard is idle. To scale in sooner, choose another guard.", counted(in_flight as f64, "message")),
            Self::GuardIdle { in_flight, chosen: false } =>
                write!(f, "Not scaling in: the queue has {} in flight, and jobs are not known to end within the stop timeout. To scale in sooner, {}.", counted(in_flight as f64, "message"), Remedy::list(&[Remedy::Agent, Remedy::TaskProtection])),
            Self::GuardCuts { held, chance, timeout, ref remedies, on_kubernetes } => {
                let limit = if on_kubernetes { format!("{timeout} that a stopped pod gives them") } else { format!("stop timeout of {timeout}") };
                let remedies = if on_kubernetes { Remedy::list_for_kubernetes(remedies) } else { Remedy::list(remedies) };
                write!(f, "Keeping {} more than needed, since up to {:.0}% of the running jobs would outlast the {limit} and be cut off. To scale in sooner, {remedies}.", Count(held), (chance * 100.0).ceil())
            }
            Self::IdleTaskOnly { .. } =>
                write!(f, "A running job might be cut off, so only an idle task is stopped: one at a time, just as its worker shows that it has no job."),
            Self::StopTimeoutUnknown =>
                write!(f, "Not scaling in: the stop timeout has not been read, so it is not known whether jobs would be cut off."),
            Self::ProtectionUnknown =>
                write!(f, "Not scaling in: it is not known which tasks are protected."),
            Self::AgentNotProtecting =>
                write!(f, "Not scaling in while a job runs: headroom-agent should protect every task, but none is protected. Allow the task role ecs:UpdateTaskProtection, and read the agent's warnings in the container's log."),
            Self::JobsNotWatched =>
                write!(f, "Not scaling in while a job may be running: it is not known yet how long jobs run."),
            Self::JobsUnseen { on_kubernetes: true } =>
                write!(f, "Not scaling in: running jobs cannot be seen, and a job that is cut off is lost. To scale in, let headroom hear the workers, or state serviceTime if jobs are far shorter than the grace period."),
            Self::JobsUnseen { on_kubernetes: false } =>
                write!(f, "Not scaling in: running jobs cannot be seen, and a job that is cut off is lost. To scale in, let headroom hear the workers, run them under headroom-agent, or state service_time if jobs are far shorter than the stop timeout."),
            Self::Leaving { tasks } =>
                write!(f, "Adding {} in place of those that are leaving and take no new jobs.", Count(tasks)),
            Self::Minimum { tasks } =>
                write!(f, "The minimum is {}.", Count(tasks)),
            Self::Maximum { tasks } =>
                write!(f, "The maximum is {}.", Count(tasks)),
            Self::Pinned { tasks, until } =>
                write!(f, "The service is pinned at {} or more until {until}.", Count(tasks)),
            Self::Capped { tasks, until } =>
                write!(f, "The service is capped at {} until {until}.", Count(tasks)),
            Self::Paused { by_tag: true } =>
                write!(f, "Someone has paused the service, so its count stays as it is."),
            Self::Paused { by_tag: false } =>
                write!(f, "The service is paused by its configuration, so its count stays as it is."),
            Self::PoolShare { tasks } =>
                write!(f, "The service's pool is short of tasks, and its share is {}.", Count(tasks)),
            Self::PoolFull { tasks: 0 } =>
                write!(f, "The service's pool has no room for a task."),
            Self::PoolFull { tasks } =>
                write!(f, "The service's pool leaves it room for only {}.", Count(tasks)),
            Self::Overflow { tasks } =>
                write!(f, "The service's own tasks are not starting, so its overflow service runs {}.", Count(tasks)),
        }
    }
}

/// Writes a rounded number with its noun, which must have a plural in s: `1 job`, `2 jobs`.
pub fn counted(number: f64, noun: &str) -> String {
    let number = number.round();
    let ending = if number == 1.0 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// A count of tasks that is written with its noun: `1 task`, `2 tasks`.
pub struct Count(pub u32);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&counted(self.0.into(), "task"))
    }
}
