//! The kinds of source that can be simulated, and the past samples from which a lagging source reports.

use std::collections::VecDeque;

use crate::control::{Figure, Sample};

/// A late or stale figure may come from a sample that is up to this many seconds old.
const KEPT_SECONDS: i64 = 900;

/// The kind of source that is simulated, which decides what figures a sample has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceModel {
    /// SQS or, if the entry names a broker, an ideal broker that tells every figure.
    Plain,
    Sidekiq,
    BullMq,
    /// Celery on Redis, with workers that can be matched to the service's tasks.
    Celery,
    /// Celery on Redis, with workers that cannot be matched to the service's tasks.
    CeleryUnmatched,
    CeleryOnRabbitMq,
    RabbitMq,
    Postgres,
    /// A metric that is published every so many minutes.
    CloudWatch(i64),
}

impl SourceModel {
    /// Returns true if a message is acknowledged when its job begins, so that a job that is cut off is lost.
    pub fn acknowledges_early(self) -> bool {
        matches!(
            self,
            Self::Celery | Self::CeleryUnmatched | Self::CeleryOnRabbitMq
        )
    }
}

/// The true state of a queue each time that it was recently sampled, the oldest first.
#[derive(Default)]
pub struct SampleLog(VecDeque<Sample>);

impl SampleLog {
    /// Adds the newest sample, and drops those that are too old to be needed.
    pub fn add(&mut self, truth: Sample) {
        while self
            .0
            .pop_front_if(|old| old.at < truth.at - KEPT_SECONDS)
            .is_some()
        {}
        self.0.push_back(truth);
    }

    /// Returns the last sample up to `time`, or the first sample if all are later.
    pub fn at(&self, time: i64) -> &Sample {
        &self.0[self.0.partition_point(|sample| sample.at <= time).max(1) - 1]
    }

    /// Returns the jobs done a minute in the `seconds` before `end`. It is unknown if the samples span less than a
    /// minute.
    pub fn done_a_minute(&self, end: i64, seconds: i64) -> Figure {
        let first = self.at(end - seconds);
        let last = self.at(end);
        let done = last.done.or_zero() - first.done.or_zero();
        let span = last.at - first.at;
        Figure::if_known((span >= 60).then(|| done.max(0.0) * 60.0 / span as f64))
    }
}
