//! What a source saw of a queue. It holds no conclusions: `reconcile` draws those, alike for every kind of source.

use std::collections::BTreeMap;

use super::figure::Figure;
use crate::units::Seconds;

/// So many messages or jobs, whose ages are spread evenly between `oldest` and `youngest`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cohort {
    pub messages: f64,
    pub oldest: Seconds,
    pub youngest: Seconds,
}

/// Ages that differ by less than about half are one cohort, so that any number of them makes a short list.
pub fn cohorts(ages: impl IntoIterator<Item = Seconds>) -> Vec<Cohort> {
    let mut cohorts = BTreeMap::new();
    for age in ages
        .into_iter()
        .map(|age| Seconds((age.0.max(0.0) * 10.0).round() / 10.0))
    {
        let class = (age.0.ln_1p() * COHORTS_A_LOG) as u32;
        let cohort = cohorts.entry(class).or_insert(Cohort {
            messages: 0.0,
            oldest: age,
            youngest: age,
        });
        *cohort = Cohort {
            messages: cohort.messages + 1.0,
            oldest: cohort.oldest.max(age),
            youngest: cohort.youngest.min(age),
        };
    }
    cohorts.into_values().collect()
}

pub const COHORTS_A_LOG: f64 = 2.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// When it was read. A source that may be asked only once a minute repeats itself meanwhile.
    pub at: i64,
    /// How old its figures may be by the time that newer ones come. It is zero where the queue itself is asked.
    pub lag: Seconds,
    /// Messages that are due, and that no worker has been handed.
    pub waiting: Figure,
    /// Messages that are due, and that a worker holds but has not begun, where the source tells them from jobs.
    pub prefetched: f64,
    /// Jobs. A count of the messages that are handed out is at most that, or at least that if jobs acknowledge as they begin.
    pub running: Figure,
    /// Of the running jobs.
    pub ages: Option<Vec<Cohort>>,
    /// Messages that are handed out but are no work now, and that need a task all the same.
    pub parked: f64,
    /// Messages that will soon be due.
    pub delayed: f64,
    /// Messages in a queue that is paused.
    pub paused: f64,
    /// In seconds.
    pub oldest_wait: Figure,
    /// Jobs done, as a running total or for the last minute.
    pub done: Figure,
    pub done_last_minute: Figure,
    /// How long jobs seem to take. It stands in for a counter, and is otherwise only a first figure.
    pub timed: Option<Seconds>,
    /// The most jobs that the queue lets run at once.
    pub limit: Option<f64>,
    pub presence: Presence,
    pub delivery: Delivery,
    pub crew: Crew,
}

/// In the order of doubt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    #[default]
    Found,
    /// There is no trace of the queue, but an empty one need not leave any.
    NoTrace,
    /// The keys that a queue keeps even while it is empty are not there.
    Missing,
}

/// How the queue hands out its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Delivery {
    pub prefetch: Prefetch,
    /// It has one message in flight for each group at most.
    pub fifo: bool,
    /// A job that is cut off is not delivered again.
    pub loses_cut_jobs: bool,
    /// Seconds for which a failed message stays in flight.
    pub visibility_timeout: u32,
    /// Its counters come by the minute from the store, and not with a sample.
    pub keeps_history: bool,
}

/// Which prefetched messages are among the `running`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Prefetch {
    #[default]
    None,
    /// A worker asks for a batch of up to so many, which only a backlog fills.
    Batches(f64),
    /// The server sends them as they come.
    Pushed,
}

/// What the workers themselves say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Crew {
    /// The tasks whose workers the figures come from, where some may have been missed.
    pub tasks_heard: Option<u32>,
    /// The worker processes, and the jobs that each runs at once.
    pub processes: Option<(u32, u32)>,
    /// The chance that a free worker takes from these queues while all have a backlog, unless it goes in order.
    pub share: Option<f64>,
}

impl Sample {
    /// From the messages that are visible, in flight and delayed. SQS, its simulation and its records all have just these.
    pub fn of_sqs(
        at: i64,
        [visible, in_flight, delayed]: [u64; 3],
        visibility_timeout: u32,
        fifo: bool,
    ) -> Self {
        const LARGEST_BATCH: f64 = 10.0;
        let prefetch = Prefetch::Batches(LARGEST_BATCH);
        Self {
            at,
            waiting: Figure::count(visible),
            running: Figure::AtMost(in_flight as f64),
            delayed: delayed as f64,
            delivery: Delivery {
                prefetch,
                fifo,
                loses_cut_jobs: false,
                visibility_timeout,
                keeps_history: true,
            },
            ..Self::default()
        }
    }

    /// Messages that are handed out and not done.
    pub fn in_flight(&self) -> f64 {
        self.running.or_zero() + self.prefetched + self.parked
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.or_zero() + self.in_flight() + self.delayed + self.paused == 0.0
    }

    fn most_jobs(&self) -> f64 {
        self.limit
            .unwrap_or(self.waiting.or_zero() + self.in_flight())
    }

    pub fn longest_job(&self) -> Option<Seconds> {
        Some(
            self.ages
                .as_ref()?
                .iter()
                .map(|cohort| cohort.oldest)
                .fold(Seconds::ZERO, Seconds::max),
        )
    }

    /// Queues as one workload. What a source cannot add up, such as `timed`, it gives for a queue and those before it.
    pub fn sum(samples: &[Self]) -> Option<Self> {
        samples.iter().cloned().reduce(|own, other| Self {
            at: own.at.min(other.at),
            lag: own.lag.max(other.lag),
            limit: own
                .limit
                .or(other.limit)
                .map(|_| own.most_jobs() + other.most_jobs()),
            waiting: own.waiting.plus(other.waiting),
            prefetched: own.prefetched + other.prefetched,
            running: own.running.plus(other.running),
            ages: own
                .ages
                .zip(other.ages)
                .map(|(own, other)| [own, other].concat()),
            parked: own.parked + other.parked,
            delayed: own.delayed + other.delayed,
            paused: own.paused + other.paused,
            oldest_wait: own.oldest_wait.max(other.oldest_wait),
            done: own.done.plus(other.done),
            done_last_minute: own.done_last_minute.plus(other.done_last_minute),
            timed: other.timed.or(own.timed),
            presence: own.presence.min(other.presence),
            delivery: Delivery {
                fifo: own.delivery.fifo && other.delivery.fifo,
                loses_cut_jobs: own.delivery.loses_cut_jobs || other.delivery.loses_cut_jobs,
                // The shorter one takes fewer messages for failed, which errs towards more workers.
                visibility_timeout: own
                    .delivery
                    .visibility_timeout
                    .min(other.delivery.visibility_timeout),
                ..other.delivery
            },
            crew: other.crew,
        })
    }
}
