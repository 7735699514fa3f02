//! What a source saw of a queue. It holds no conclusions: `reconcile` draws those, in one way for every kind of source.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::figure::Figure;
use super::serialise::is_default;
use crate::units::Seconds;

/// The cohorts into which each factor of e in age is divided.
pub const COHORTS_A_LOG: f64 = 2.5;

/// So many messages or jobs, whose ages are spread evenly between `oldest` and `youngest`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cohort {
    pub messages: f64,
    pub oldest: Seconds,
    pub youngest: Seconds,
}

/// Groups ages that differ by less than about half into cohorts, so that any number of them makes a short list.
pub fn cohorts(ages: impl IntoIterator<Item = Seconds>) -> Vec<Cohort> {
    let mut cohorts = BTreeMap::new();
    for exact in ages {
        let age = Seconds((exact.0.max(0.0) * 10.0).round() / 10.0);
        let class = (age.0.ln_1p() * COHORTS_A_LOG) as u32;
        let cohort = cohorts.entry(class).or_insert(Cohort {
            messages: 0.0,
            oldest: age,
            youngest: age,
        });
        cohort.messages += 1.0;
        cohort.oldest = cohort.oldest.max(age);
        cohort.youngest = cohort.youngest.min(age);
    }
    cohorts.into_values().collect()
}

/// Returns the messages of all these cohorts.
pub fn messages_in<'a>(cohorts: impl IntoIterator<Item = &'a Cohort>) -> f64 {
    // `sum` would give -0.0 for no cohorts, which a record would show.
    cohorts
        .into_iter()
        .fold(0.0, |sum, cohort| sum + cohort.messages)
}

/// Returns the highest age in these cohorts, or zero if there are none.
pub fn oldest_in<'a>(cohorts: impl IntoIterator<Item = &'a Cohort>) -> Seconds {
    let ages = cohorts.into_iter().map(|cohort| cohort.oldest);
    ages.fold(Seconds::ZERO, Seconds::max)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// The moment of the read. A source that may be asked only once a minute repeats its sample meanwhile.
    pub at: i64,
    /// The age that the figures may reach before newer ones come. It is zero where the queue itself is asked.
    #[serde(skip_serializing_if = "is_default")]
    pub lag: Seconds,
    /// The messages that are due, and that no worker has been handed.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: Figure,
    /// The messages that a worker holds but has not begun, where the source tells them from jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub prefetched: f64,
    /// The running jobs. A count of the messages in flight is an upper bound, or a lower one if jobs acknowledge as they begin.
    #[serde(skip_serializing_if = "is_default")]
    pub running: Figure,
    /// The ages of the running jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub ages: Option<Vec<Cohort>>,
    /// The messages that are handed out but are no work now, and that need a task all the same.
    #[serde(skip_serializing_if = "is_default")]
    pub parked: f64,
    /// The messages that will soon be due.
    #[serde(skip_serializing_if = "is_default")]
    pub delayed: f64,
    /// The messages in a queue that is paused.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: f64,
    /// The longest wait of a waiting message, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub oldest_wait: Figure,
    /// A running total of the jobs done.
    #[serde(skip_serializing_if = "is_default")]
    pub done: Figure,
    #[serde(skip_serializing_if = "is_default")]
    pub done_last_minute: Figure,
    /// The service time as the source has timed it. It stands in for a counter, and is otherwise only a first guess.
    #[serde(skip_serializing_if = "is_default")]
    pub timed: Option<Seconds>,
    /// The most jobs that the queue lets run at once.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub presence: Presence,
    #[serde(skip_serializing_if = "is_default")]
    pub delivery: Delivery,
    #[serde(rename = "crew", skip_serializing_if = "is_default")]
    pub workers: WorkerReport,
}

/// The evidence that a queue exists, from the strongest to the weakest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    #[default]
    Found,
    /// There is no trace of the queue, but an empty one need not leave any.
    NoTrace,
    /// The keys that a queue keeps even while it is empty are not there.
    Missing,
}

/// How a queue hands out its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    #[serde(skip_serializing_if = "is_default")]
    pub prefetch: Prefetch,
    /// True if the queue has at most one message of each group in flight.
    #[serde(skip_serializing_if = "is_default")]
    pub fifo: bool,
    /// True if a job that is cut off is not delivered again.
    #[serde(skip_serializing_if = "is_default")]
    pub loses_cut_jobs: bool,
    /// The seconds for which a failed message stays in flight.
    #[serde(skip_serializing_if = "is_default")]
    pub visibility_timeout: u32,
    /// True if the source keeps its own counters by the minute, so that none come with a sample.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_history: bool,
}

/// The prefetched messages that a sample cannot tell from its running jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prefetch {
    #[default]
    None,
    /// A worker asks for a batch of up to so many messages, which only a backlog fills.
    Batches(f64),
    /// The server sends messages to the workers as they come.
    Pushed,
}

/// What the workers say about themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerReport {
    /// The tasks whose workers the figures come from, where some may have been missed.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_heard: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub processes: Option<Processes>,
    /// The chance that a free worker takes from these queues while all have a backlog, unless it goes in order.
    #[serde(skip_serializing_if = "is_default")]
    pub share: Option<f64>,
}

/// The worker processes of all tasks. A record holds them as a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub struct Processes {
    pub count: u32,
    /// The jobs that each process runs at once.
    pub concurrency: u32,
}

impl Processes {
    /// Returns the jobs that one task runs at once, if these processes are spread over so many `tasks`.
    pub fn task_concurrency(self, tasks: u32) -> u32 {
        self.concurrency * self.per_task(tasks)
    }

    /// Returns the processes of one task, if these are spread over so many `tasks`.
    pub fn per_task(self, tasks: u32) -> u32 {
        (self.count / tasks.max(1)).max(1)
    }
}

impl From<[u32; 2]> for Processes {
    fn from([count, concurrency]: [u32; 2]) -> Self {
        Self { count, concurrency }
    }
}

impl From<Processes> for [u32; 2] {
    fn from(processes: Processes) -> Self {
        [processes.count, processes.concurrency]
    }
}

impl Sample {
    /// Returns the sample of an SQS queue with so many messages visible, in flight and delayed.
    pub fn from_sqs(
        at: i64,
        [visible, in_flight, delayed]: [u64; 3],
        visibility_timeout: u32,
        fifo: bool,
    ) -> Self {
        const LARGEST_BATCH: f64 = 10.0;
        Self {
            at,
            waiting: Figure::count(visible),
            running: Figure::AtMost(in_flight as f64),
            delayed: delayed as f64,
            delivery: Delivery {
                prefetch: Prefetch::Batches(LARGEST_BATCH),
                fifo,
                loses_cut_jobs: false,
                visibility_timeout,
                keeps_history: true,
            },
            ..Self::default()
        }
    }

    /// Returns the messages that are handed out and not done.
    pub fn in_flight(&self) -> f64 {
        self.running.or_zero() + self.prefetched + self.parked
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.or_zero() + self.in_flight() + self.delayed + self.paused == 0.0
    }

    /// Returns the jobs that could run at once: as many as the queue allows, or else one for each message.
    fn possible_jobs(&self) -> f64 {
        self.limit
            .unwrap_or(self.waiting.or_zero() + self.in_flight())
    }

    /// Returns the age of the oldest running job, where the source gives ages.
    pub fn longest_job(&self) -> Option<Seconds> {
        self.ages.as_ref().map(oldest_in)
    }

    /// Adds up the samples of several queues, given in the order in which workers take from them.
    pub fn sum(samples: &[Self]) -> Option<Self> {
        samples.iter().cloned().reduce(Self::plus)
    }

    /// Adds a later queue's sample to this one. What cannot be added up, such as `timed`, a source gives for a queue
    /// together with those before it, so the later figure wins.
    fn plus(self, later: Self) -> Self {
        let has_limit = self.limit.is_some() || later.limit.is_some();
        // The shorter timeout takes fewer messages for failed, which errs towards more workers.
        let visibility_timeout = u32::min(
            self.delivery.visibility_timeout,
            later.delivery.visibility_timeout,
        );
        Self {
            at: self.at.min(later.at),
            lag: self.lag.max(later.lag),
            limit: has_limit.then(|| self.possible_jobs() + later.possible_jobs()),
            waiting: self.waiting.plus(later.waiting),
            prefetched: self.prefetched + later.prefetched,
            running: self.running.plus(later.running),
            ages: self.ages.zip(later.ages).map(|(a, b)| [a, b].concat()),
            parked: self.parked + later.parked,
            delayed: self.delayed + later.delayed,
            paused: self.paused + later.paused,
            oldest_wait: self.oldest_wait.max(later.oldest_wait),
            done: self.done.plus(later.done),
            done_last_minute: self.done_last_minute.plus(later.done_last_minute),
            timed: later.timed.or(self.timed),
            presence: self.presence.min(later.presence),
            delivery: Delivery {
                fifo: self.delivery.fifo && later.delivery.fifo,
                loses_cut_jobs: self.delivery.loses_cut_jobs || later.delivery.loses_cut_jobs,
                visibility_timeout,
                ..later.delivery
            },
            workers: later.workers,
        }
    }
}
