//! The cases in which a source's figures are not taken at their word.

use std::fmt;

use crate::units::Seconds;

/// A warning for the record and for `check`. Its sentence below says what each kind means.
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
            Self::Orphans { jobs, age } => write!(
                f,
                "{jobs:.0} jobs have been marked as running for over {age}, and no task can be running them, so they are left out. \
                 Have the library rescue them."
            ),
            Self::Capped { counted } => {
                write!(
                    f,
                    "At least {counted:.0} jobs wait, and counting them all takes too long. Jobs may be late."
                )
            }
            Self::Paused { messages } => {
                write!(
                    f,
                    "{messages:.0} jobs are in a paused queue, so they do not count as waiting."
                )
            }
            Self::Concurrency { stated, found } => write!(
                f,
                "concurrency is {stated}, but each task runs {found} jobs at once. Correct it, or leave it out to have it found."
            ),
            Self::WaitsUnknown => write!(
                f,
                "The share on time is unknown, since messages may be waiting in the workers' batches for longer than max_wait. \
                 If a task works on all its messages at once, set concurrency. Otherwise have it receive fewer at a time."
            ),
            Self::ManyInFlight { stated, per_task } => write!(
                f,
                "Each task holds about {per_task:.0} messages, but concurrency is {stated}. That is as it should be if they have failed \
                 or count down, and wait for their next delivery. But if a task works on that many at once, set concurrency, \
                 since the length of jobs is measured wrongly without it."
            ),
        }
    }
}
