//! The counters and the history of SQS's queues, which SQS publishes to CloudWatch.
//!
//! Each read of a metric is billed, so a counter is read only as often as it is needed.

use super::counters::{
    self, COUNTERS, Counter, DELETED, IN_FLIGHT, RECEIVED, SENT, foreign_account,
};
use super::{dead_letters, history};
use crate::control::{Minute, WINDOW};
use crate::failure::Answer;
use crate::last::{Last, ONCE_A_MINUTE};
use crate::metrics::{Metrics, Query, read_together};
use crate::scaler::{CounterRequest, Counters, HistoryRequest};
use crate::series::{Range, Series};

/// With essential metrics, a queue that has been empty for an hour has its counters read this many times less often.
const SLOWER_ASLEEP: i64 = 5;
/// The seconds between reads of the dead-letter queues' metrics, and the key under which that time is noted.
const DEAD_LETTER_INTERVAL: i64 = 295;
const DEAD_LETTERS: &str = "dead letters";

/// Returns the messages that were sent in each range of each request.
pub async fn history(
    metrics: &dyn Metrics,
    requests: &[HistoryRequest<'_>],
    now: i64,
) -> Vec<Answer<Vec<Series>>> {
    history::read(metrics, counters::SQS_NAMESPACE, requests, now).await
}

/// Returns each tier's counters, with those read anew that are due. A tier of another source has none.
pub async fn counters(
    metrics: &dyn Metrics,
    requests: &[CounterRequest<'_>],
    now: i64,
) -> Vec<Answer<Option<Counters>>> {
    let updates = Vec::from_iter(requests.iter().map(|&request| Update::new(request, now)));
    let lists = updates
        .iter()
        .flatten()
        .flat_map(|update| [update.queries(), update.dead_letter_queries()]);
    let mut answers = read_together(metrics, lists.collect()).await.into_iter();
    let finish = |update: Option<Update>| {
        let Some(mut update) = update else {
            return Ok(None);
        };
        let of_counters = answers.next().unwrap_or_default();
        update.take_dead_letters(answers.next().unwrap_or_default());
        update.take_counters(of_counters)?;
        Ok(Some(update.counters))
    };
    updates.into_iter().map(finish).collect()
}

/// One tier's counters, while they are brought up to date.
struct Update<'a> {
    request: CounterRequest<'a>,
    counters: Counters,
    due: Vec<&'static Counter>,
    now: i64,
}

impl<'a> Update<'a> {
    fn new(request: CounterRequest<'a>, now: i64) -> Option<Self> {
        if !request.tier.config.source().keeps_history() {
            return None;
        }
        let mut counters = request.earlier.cloned().unwrap_or_default();
        counters
            .minutes
            .retain(|minute| (0..=WINDOW).contains(&(now - minute.end())));
        let mut update = Self {
            request,
            counters,
            due: Vec::new(),
            now,
        };
        // The others are read only together with the arrivals, which come first and show whether a queue has metrics at all.
        if update.is_due(&SENT) {
            update.due = COUNTERS
                .iter()
                .filter(|counter| update.is_due(counter))
                .collect();
        }
        Some(update)
    }

    fn last_read(&self, name: &str) -> Last {
        self.counters.read_at.get(name).copied().unwrap_or_default()
    }

    fn is_due(&self, counter: &Counter) -> bool {
        let last_read = self.last_read(counter.name);
        // The past count in flight serves only a new process.
        if counter.name == IN_FLIGHT.name {
            return last_read == Last::NEVER;
        }
        // Deliveries matter only while many fail, and are then read as often as what gets done.
        let mut minutes = if counter.name == RECEIVED.name && self.may_be_failing() {
            DELETED.minutes_between_reads
        } else {
            counter.minutes_between_reads
        };
        if self.request.tier.config.essential_metrics && self.is_asleep() {
            minutes *= SLOWER_ASLEEP;
        }
        last_read.is_due((minutes - 1) * 60 + ONCE_A_MINUTE, self.now)
    }

    /// Returns true if messages pile up in flight, or if under a quarter as many get done as are sent.
    fn may_be_failing(&self) -> bool {
        let mut minutes = self.counters.minutes.iter().rev();
        let newest = minutes.find_map(|minute| minute.done.zip(minute.sent));
        self.request.is_piling_up || newest.is_some_and(|(done, sent)| done < sent / 4.0)
    }

    /// Returns true if the queues are empty, and nothing has been sent to them for an hour.
    fn is_asleep(&self) -> bool {
        let queues = self.request.tier.queues.len();
        let sample = self
            .request
            .samples
            .and_then(|samples| samples.first(queues));
        let is_silent = |minute: &Minute| minute.sent.unwrap_or(0.0) == 0.0;
        sample.is_some_and(|sample| sample.is_empty())
            && self.counters.minutes.iter().all(is_silent)
    }

    /// Returns a query for each queue of each counter that is due.
    fn queries(&self) -> Vec<Query> {
        let mut queries = Vec::new();
        for counter in &self.due {
            let range = counters::unread_range(self.last_read(counter.name), self.now);
            for queue in self.request.tier.queues {
                queries.push(counter.of_sqs(queue, self.request.account, range));
            }
        }
        queries
    }

    fn dead_letter_queries(&self) -> Vec<Query> {
        let CounterRequest { tier, account, .. } = self.request;
        let is_due = tier.is_last()
            && self
                .last_read(DEAD_LETTERS)
                .is_due(DEAD_LETTER_INTERVAL, self.now);
        match self.request.samples {
            Some(samples) if is_due => {
                let range = Range::last(Counters::FAILURE_SPAN + 60, 60, self.now);
                dead_letters::queries(&samples.dead_letters(tier.config), account, range)
            }
            _ => Vec::new(),
        }
    }

    fn take_dead_letters(&mut self, answers: Vec<Answer<Series>>) {
        if answers.is_empty() {
            return;
        }
        // A failure here has shown in the other reads, or is another account's refusal.
        let series = Vec::from_iter(answers.into_iter().map(Result::unwrap_or_default));
        self.counters.dead_letters = dead_letters::arrivals(&series).values().sum();
        self.counters
            .read_at
            .insert(DEAD_LETTERS, Last::at(self.now));
    }

    /// Takes in the answers to [`Self::queries`].
    fn take_counters(&mut self, answers: Vec<Answer<Series>>) -> Answer<()> {
        if self.due.is_empty() {
            return Ok(());
        }
        let tier = self.request.tier;
        let mut series = Vec::new();
        for (answer, queue) in answers.into_iter().zip((0..tier.queues.len()).cycle()) {
            // Another account may never share its metrics, and that is no outage.
            let may_be_refused = self.is_foreign(queue) && self.counters.minutes.is_empty();
            series.push(if may_be_refused {
                answer.unwrap_or_default()
            } else {
                answer?
            });
        }
        for counter in &self.due {
            self.counters
                .read_at
                .insert(counter.name, Last::at(self.now));
        }

        self.counters.gap = self.gap(&series[..tier.queues.len()]);
        if self.counters.gap.is_some() {
            self.counters.minutes.clear();
            return Ok(());
        }
        for (counter, queues) in self.due.iter().zip(series.chunks(tier.queues.len())) {
            counter.store_finished(
                &counter.combine(tier, queues),
                &mut self.counters.minutes,
                self.now,
            );
        }
        Ok(())
    }

    /// Names a queue without metrics that would make the sums too low. `sent` has each queue's arrivals.
    fn gap(&self, sent: &[Series]) -> Option<String> {
        let has_messages = |queue: usize| {
            self.request
                .samples
                .is_some_and(|samples| !samples.queues[queue].is_empty())
        };
        let is_missing = |&queue: &usize| {
            sent[queue].is_empty()
                && (self.is_foreign(queue) || (sent.len() > 1 && has_messages(queue)))
        };
        let queue = &self.request.tier.queues[(0..sent.len()).find(is_missing)?];
        Some(format!(
            "CloudWatch shows no metrics for queue {queue}, so depth alone decides. \
             Another account's queue needs cross-account observability."
        ))
    }

    fn is_foreign(&self, queue: usize) -> bool {
        foreign_account(&self.request.tier.queues[queue], self.request.account).is_some()
    }
}
