//! The kinds of source, and the past that a late one reports.

use std::collections::VecDeque;

use crate::control::{Figure, Sample};

/// Seconds of past readings that a late or stale figure may come from.
const REMEMBERED: i64 = 900;
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// SQS, or a broker that tells every figure if the entry names one.
    Plain,
    Sidekiq,
    BullMq,
    /// On Redis, with workers that are matched to the service's tasks, or are not.
    Celery,
    CeleryUnmatched,
    CeleryOnRabbitMq,
    RabbitMq,
    Postgres,
    /// A metric that is published every so many minutes.
    CloudWatch(i64),
}

impl Source {
    pub fn acknowledges_early(self) -> bool {
        matches!(
            self,
            Self::Celery | Self::CeleryUnmatched | Self::CeleryOnRabbitMq
        )
    }
}

/// The truth at each recent look at a queue, the oldest first.
#[derive(Default)]
pub struct Looks(VecDeque<Sample>);

impl Looks {
    pub fn add(&mut self, truth: Sample) {
        while self
            .0
            .pop_front_if(|old| old.at < truth.at - REMEMBERED)
            .is_some()
        {}
        self.0.push_back(truth);
    }

    /// The last one up to a time, or else the first.
    pub fn at(&self, time: i64) -> &Sample {
        &self.0[self.0.partition_point(|look| look.at <= time).max(1) - 1]
    }

    /// The jobs done in a minute, over the seconds up to a time.
    pub fn done_a_minute(&self, end: i64, seconds: i64) -> Figure {
        let (first, last) = (self.at(end - seconds), self.at(end));
        let (done, span) = (
            last.done.or_zero() - first.done.or_zero(),
            last.at - first.at,
        );
        Figure::if_known((span >= 60).then(|| done.max(0.0) * 60.0 / span as f64))
    }
}
