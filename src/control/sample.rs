//! What a source saw of a queue.

use crate::units::Seconds;

/// Messages in a queue right now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    /// Seconds for which a failed message stays in flight.
    pub visibility_timeout: u32,
    /// Every queue is FIFO, so the count of message groups caps the useful workers.
    pub fifo: bool,
    /// What a broker other than SQS adds.
    pub broker: Option<Counts>,
}

impl Depth {
    pub fn is_empty(&self) -> bool {
        self.visible == 0 && self.in_flight == 0 && self.delayed == 0
    }

    /// Two queues as one workload.
    pub fn plus(self, other: Self) -> Self {
        Self {
            visible: self.visible.saturating_add(other.visible),
            in_flight: self.in_flight.saturating_add(other.in_flight),
            delayed: self.delayed.saturating_add(other.delayed),
            // The shorter one takes fewer messages for failed, which errs towards more workers.
            visibility_timeout: self.visibility_timeout.min(other.visibility_timeout),
            fifo: self.fifo && other.fifo,
            broker: self.broker.zip(other.broker).map(|(own, other)| own.plus(other)),
        }
    }
}

/// What is `None` cannot be had from this broker.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// When they were read. A source that may be asked only once a minute repeats them meanwhile.
    pub at: i64,
    /// Jobs that are running. Where this is unknown, so is the count in flight.
    pub running: Option<u64>,
    /// `running` includes messages that workers have prefetched.
    pub prefetches: bool,
    pub oldest_age: Option<Seconds>,
    pub longest_job: Option<Seconds>,
    pub service_time: Option<Seconds>,
    /// Jobs done, as a running total or for the last minute.
    pub done: Option<f64>,
    pub done_last_minute: Option<f64>,
    /// `running` and `done` are those of all the service's queues, which the broker cannot tell apart.
    pub of_service: bool,
    pub found: bool,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        fn sum<T: std::ops::Add<Output = T>>(own: Option<T>, other: Option<T>, instead: bool) -> Option<T> {
            if instead { other } else { Some(own? + other?) }
        }
        let longer = |own: Option<Seconds>, other: Option<Seconds>| own.into_iter().chain(other).reduce(Seconds::max);
        Self {
            at: self.at.min(other.at),
            running: sum(self.running, other.running, other.of_service),
            oldest_age: self.oldest_age.zip(other.oldest_age).map(|(own, other)| own.max(other)),
            longest_job: longer(self.longest_job, other.longest_job),
            // A source gives each queue the figure for that queue and those before it.
            service_time: other.service_time.or(self.service_time),
            done: sum(self.done, other.done, other.of_service),
            done_last_minute: sum(self.done_last_minute, other.done_last_minute, other.of_service),
            found: self.found || other.found,
            ..other
        }
    }
}
