//! What a source sees, with one figure wrong for a while.

use std::ops::Range;

use crate::control::{Figure, Sample};
use crate::sim::source::SourceModel;

/// The minutes of a run in which the figure is wrong.
pub const FAULT: Range<i64> = 20..40;
pub const JUMP: f64 = 500.0;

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

impl Which {
    /// Returns the figures that a source reads live.
    pub fn all_of(source: SourceModel) -> &'static [Self] {
        use Which::*;
        match source {
            SourceModel::Plain => &[Waiting, Running],
            _ => &[Waiting, Running, OldestWait, Done],
        }
    }

    /// Returns the faults that this figure can have. A source that cannot count the waiting messages fails as a whole,
    /// so that figure is never unknown alone.
    pub fn faults(self) -> &'static [Fault] {
        use Fault::*;
        &[Unknown, Stale, Capped, Frozen, Jumping, TooHigh, TooLow]
            [usize::from(self == Self::Waiting)..]
    }
}

/// Returns a figure as the fault changes it. `past` holds the true values since two minutes before the fault.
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

/// Returns a function that corrupts one figure of the samples, which are read every 15 s in a run that begins at
/// `start`.
pub fn distortion(which: Which, fault: Fault, start: i64) -> impl FnMut(Sample) -> Sample {
    let mut past = Vec::new();
    move |mut sample| {
        let minute = (sample.at - start) / 60;
        let figure = match which {
            Which::Waiting => &mut sample.waiting,
            Which::Running => &mut sample.running,
            Which::OldestWait => &mut sample.oldest_wait,
            Which::Done if sample.done == Figure::Unknown => &mut sample.done_last_minute,
            Which::Done => &mut sample.done,
        };
        past.extend((minute >= FAULT.start - 2).then_some(figure.or_zero()));
        if FAULT.contains(&minute) {
            *figure = corrupt(fault, *figure, &past);
        }
        sample
    }
}
