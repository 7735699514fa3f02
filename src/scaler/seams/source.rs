//! The seam behind which the queues are.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;

use super::target::TaskList;
use crate::config::{Queue, ServiceConfig, Tier};
use crate::control::{Minute, Sample};
use crate::failure::Answer;
use crate::last::Last;
use crate::series::{Range, Series};

/// Something that keeps queues. It is only ever read.
#[async_trait(?Send)]
pub trait Source {
    /// Returns what each service's queues hold now.
    async fn sample(&self, requests: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>>;

    /// Returns each tier's counters for the last hour, or `None` where the source keeps none.
    async fn counters(
        &self,
        requests: &[CounterRequest<'_>],
        _now: i64,
    ) -> Vec<Answer<Option<Counters>>> {
        vec![Ok(None); requests.len()]
    }

    /// Returns the messages that were sent in each range. It is asked only about tiers for which it has counters.
    async fn history(
        &self,
        requests: &[HistoryRequest<'_>],
        _now: i64,
    ) -> Vec<Answer<Vec<Series>>> {
        vec![Ok(Vec::new()); requests.len()]
    }
}

/// A service's queues, with what tells its workers from those of other services.
#[derive(Clone, Debug, Default)]
pub struct SampleRequest<'a> {
    pub queues: &'a [Queue],
    pub task_list: Rc<TaskList>,
    /// The concurrency, if the entry states it.
    pub concurrency: Option<u32>,
}

impl<'a> SampleRequest<'a> {
    pub fn of(queues: &'a [Queue]) -> Self {
        Self {
            queues,
            ..Self::default()
        }
    }

    pub fn names(&self) -> Vec<&'a str> {
        let names = self.queues.iter().map(|queue| queue.name.as_str());
        names.collect()
    }
}

/// What a source saw of one service's queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples {
    /// A sample for each queue, in the entry's order.
    pub queues: Vec<Sample>,
    /// The sample of all queues together, where the source knows more than their sum.
    pub together: Option<Sample>,
    /// Some workers run on hosts that the task list lacks, so a newer list may be needed.
    pub has_unknown_hosts: bool,
    /// The ARNs of the queues to which the source moves failed messages.
    pub dead_letter_queues: Vec<String>,
    /// Sentences that each say which figure cannot be had, and what would help.
    pub gaps: Vec<String>,
}

impl Samples {
    pub fn of(queues: Vec<Sample>) -> Self {
        Self {
            queues,
            ..Self::default()
        }
    }

    /// Returns the sample of the first `count` queues together.
    pub fn first(&self, count: usize) -> Option<Sample> {
        match &self.together {
            Some(together) if count == self.queues.len() => Some(together.clone()),
            _ => Sample::sum(&self.queues[..count]),
        }
    }

    /// Returns the sample of all queues together.
    pub fn whole(&self) -> Option<Sample> {
        self.first(self.queues.len())
    }

    /// Returns the dead-letter queue that the entry names, or else those that the source does.
    pub fn dead_letters(&self, config: &ServiceConfig) -> Vec<Queue> {
        if let Some(named) = &config.dead_letter_queue {
            return vec![named.clone()];
        }
        let arns = BTreeSet::from_iter(&self.dead_letter_queues);
        arns.into_iter()
            .filter_map(|arn| arn.parse().ok())
            .collect()
    }
}

/// A tier whose counters are wanted. Reading them may cost money, so this says how much they are needed.
#[derive(Clone, Copy)]
pub struct CounterRequest<'a> {
    pub tier: &'a Tier<'a>,
    /// The account that the service's target is in.
    pub account: Option<&'a str>,
    /// This tick's samples, unless the queues could not be read.
    pub samples: Option<&'a Samples>,
    /// The source's last answer, which it need only bring up to date.
    pub earlier: Option<&'a Counters>,
    /// Far more messages have lately been in flight than there are workers, as happens when many fail.
    pub is_piling_up: bool,
}

/// A tier's counters for the last hour.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Oldest first.
    pub minutes: Vec<Minute>,
    /// The messages that have reached the dead-letter queues within [`Self::FAILURE_SPAN`].
    pub dead_letters: f64,
    /// A sentence that says why the counters cannot be had, if they cannot.
    pub gap: Option<String>,
    /// The source's own note of when it last read each counter.
    pub read_at: BTreeMap<&'static str, Last>,
}

impl Counters {
    /// The seconds over which failed messages are counted.
    pub const FAILURE_SPAN: i64 = 900;
}

/// A tier whose history is wanted.
#[derive(Clone)]
pub struct HistoryRequest<'a> {
    pub tier: &'a Tier<'a>,
    /// The account that the service's target is in.
    pub account: Option<&'a str>,
    pub ranges: Vec<Range>,
}
