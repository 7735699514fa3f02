//! The cases in which a source's figures are not taken at their word.

use std::fmt;

use super::reason::counted;
use crate::units::Seconds;

/// A warning about a source's figures. The sentence that `Display` writes for a kind says what it means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Vanished,
    Orphans { jobs: f64, age: Seconds },
    Capped { counted: f64 },
    Paused { messages: f64 },
    Concurrency { stated: u32, found: u32 },
    WaitsUnknown,
    ManyInFlight { stated: u32, per_task: f64 },
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Vanished => write!(
                f,
                "The queue's keys have vanished from the broker, so its backlog is unknown. Check whether the broker was flushed or replaced."
            ),
            Self::Orphans { jobs, age } if jobs.round() == 1.0 => write!(
                f,
                "1 job has been marked as running for over {age}, and no task can be running it, so it is left out. \
                 Have your queue library put it back on the queue."
            ),
            Self::Orphans { jobs, age } => write!(
                f,
                "{jobs:.0} jobs have been marked as running for over {age}, and no task can be running them, so they are left out. \
                 Have your queue library put them back on the queue."
            ),
            Self::Capped { counted } => {
                write!(
                    f,
                    "At least {counted:.0} jobs are waiting, and it takes too long to count them all. The backlog may be longer, and jobs may be late."
                )
            }
            Self::Paused { messages } if messages.round() == 1.0 => {
                write!(
                    f,
                    "1 job is in a paused queue, so no task is started for it."
                )
            }
            Self::Paused { messages } => {
                write!(
                    f,
                    "{messages:.0} jobs are in a paused queue, so no task is started for them."
                )
            }
            Self::Concurrency { stated, found } => write!(
                f,
                "concurrency is {stated}, but each task runs {} at once. Correct the setting, or leave it out to have it measured.",
                counted(found.into(), "job")
            ),
            Self::WaitsUnknown => write!(
                f,
                "The share on time is unknown, since messages may be waiting in the workers' batches for longer than max_wait. \
                 If a task works on all its messages at once, set concurrency. Otherwise have it receive fewer at a time."
            ),
            Self::ManyInFlight { stated, per_task } => write!(
                f,
                "Each task holds about {per_task:.0} messages, but concurrency is {stated}. That is fine if they have failed \
                 or been put off, and are waiting to be delivered again. But if a task works on that many at once, set concurrency, \
                 since the length of jobs is measured wrongly without it."
            ),
        }
    }
}
