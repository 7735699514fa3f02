//! The simulator's truth as each kind of source sees it, and with one figure wrong for a while.

use std::collections::VecDeque;
use std::ops::Range;

use crate::control::{Crew, Delivery, Figure, Prefetch, Sample};
use crate::units::Seconds;

/// The minutes of a run in which the figure is wrong.
pub const FAULT: Range<i64> = 20..40;
pub const JUMP: f64 = 500.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sqs,
    Sidekiq,
    BullMq,
    Celery,
    RabbitMq,
    Postgres,
    CloudWatch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    Waiting,
    Running,
    OldestWait,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Unknown,
    Stale,
    Capped,
    Frozen,
    Jumping,
    TooHigh,
    TooLow,
}

impl Kind {
    /// Those that it reads live.
    pub fn figures(self) -> &'static [Which] {
        use Which::*;
        if self == Self::Sqs {
            &[Waiting, Running]
        } else {
            &[Waiting, Running, OldestWait, Done]
        }
    }
}

impl Which {
    /// A source that cannot count the waiting messages fails as a whole, so that figure is never unknown alone.
    pub fn faults(self) -> &'static [Fault] {
        use Fault::*;
        &[Unknown, Stale, Capped, Frozen, Jumping, TooHigh, TooLow]
            [usize::from(self == Self::Waiting)..]
    }
}

/// Leaves out of the whole truth what this kind cannot know.
fn as_seen_by(kind: Kind, truth: Sample, last_minute: Figure, service_time: Seconds) -> Sample {
    let by_the_minute = Sample {
        done: Figure::Unknown,
        done_last_minute: last_minute,
        ..truth.clone()
    };
    match kind {
        Kind::Sqs | Kind::BullMq => truth,
        Kind::Sidekiq => Sample {
            done: Figure::Unknown,
            timed: Some(service_time),
            ..truth
        },
        Kind::Postgres => by_the_minute,
        Kind::CloudWatch => Sample {
            ages: None,
            ..by_the_minute
        },
        Kind::Celery => Sample {
            ages: None,
            oldest_wait: Figure::Unknown,
            crew: Crew {
                tasks_heard: Some(u32::MAX),
                ..Crew::default()
            },
            ..by_the_minute
        },
        Kind::RabbitMq => Sample {
            running: Figure::AtMost(truth.running.or_zero()),
            ages: None,
            oldest_wait: Figure::Unknown,
            delivery: Delivery {
                prefetch: Prefetch::Pushed,
                ..Delivery::default()
            },
            ..truth
        },
    }
}

/// `past` holds the true values since two minutes before the fault.
fn corrupt(fault: Fault, figure: Figure, past: &[f64]) -> Figure {
    let Some(value) = figure.value() else {
        return figure;
    };
    let wrong = match fault {
        Fault::Unknown => return Figure::Unknown,
        Fault::Capped if value > past[8].max(3.0) => return Figure::AtLeast(past[8].max(3.0)),
        Fault::Capped => value,
        Fault::Stale => past[past.len() - 9],
        Fault::Frozen => past[8],
        Fault::Jumping => {
            value
                + if past.len().is_multiple_of(20) {
                    JUMP
                } else {
                    0.0
                }
        }
        Fault::TooHigh => value * 10.0,
        Fault::TooLow => (value / 10.0).round(),
    };
    if let Figure::AtMost(_) = figure {
        Figure::AtMost(wrong)
    } else {
        Figure::Exact(wrong)
    }
}

/// What a source makes of the truth, read every 15 s in a run that begins at `start`.
pub fn distortion(
    kind: Kind,
    wrong: Option<(Which, Fault)>,
    start: i64,
    service_time: Seconds,
) -> impl FnMut(Sample) -> Sample + use<> {
    let (mut totals, mut past) = (VecDeque::new(), Vec::new());
    move |truth| {
        totals.push_back(truth.done.or_zero());
        let last_minute = if totals.len() > 4 {
            totals
                .pop_front()
                .map(|before| truth.done.or_zero() - before)
        } else {
            None
        };
        let (minute, mut sample) = (
            (truth.at - start) / 60,
            as_seen_by(kind, truth, Figure::if_known(last_minute), service_time),
        );
        let Some((which, fault)) = wrong else {
            return sample;
        };
        let mut timed = Figure::if_known(sample.timed.map(|time| time.0));
        let figure = match which {
            Which::Waiting => &mut sample.waiting,
            Which::Running => &mut sample.running,
            Which::OldestWait => &mut sample.oldest_wait,
            Which::Done if sample.timed.is_some() => &mut timed,
            Which::Done if sample.done == Figure::Unknown => &mut sample.done_last_minute,
            Which::Done => &mut sample.done,
        };
        past.extend((minute >= FAULT.start - 2).then_some(figure.or_zero()));
        if FAULT.contains(&minute) {
            *figure = corrupt(fault, *figure, &past);
        }
        Sample {
            timed: timed.value().map(|time| Seconds(time.max(0.1))),
            ..sample
        }
    }
}
