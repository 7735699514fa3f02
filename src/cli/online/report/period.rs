//! How one service fared over a period, from its metrics alone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::punctuality::{Basis, Evidence, JudgedMinute, Messages};
use super::stored::{HOUR, Promises, Reader};
use super::timeline::Timeline;
use crate::cli::online::past::{Past, by_the_minute};
use crate::cloudwatch::dead_letters;
use crate::config::{Queue, Tier};
use crate::formats::sparse::Terms;
use crate::formats::state;
use crate::metrics::{Metrics, Statistic};
use crate::series::Series;
use crate::units::mean;

#[derive(Default, Serialize)]
pub struct Period {
    /// The start of the period that was asked for, or the takeover if that came later.
    pub start: Timestamp,
    pub hours: f64,
    pub messages: f64,
    pub dead_letters: f64,
    /// The share on time, in the queue that fared worst where each has a promise. It is `None` if too much is unknown.
    pub on_time: Option<f64>,
    /// The bounds on that share, which differ by the messages whose wait is unknown.
    pub on_time_at_least: Option<f64>,
    pub on_time_at_most: Option<f64>,
    pub worst_queue: Option<String>,
    /// The verdict, which is `None` if there was no message or if it depends on the time that was not seen.
    pub promise_kept: Option<bool>,
    /// The hours for which the scaler has no count of late messages.
    pub unseen_hours: f64,
    /// The hours from before the scaler counted late messages.
    pub estimated_hours: f64,
    /// The hours from before the scaler stored its promise.
    pub assumed_promise_hours: f64,
    /// The starts of the hours in which too many messages were late.
    pub late_hours: BTreeSet<Timestamp>,
    /// The jobs that scale-ins are expected to have cut off. It is `None` if any scale-in's cuts are not known.
    pub jobs_cut_off: Option<f64>,
    /// The cuts of those scale-ins for which they are known.
    pub jobs_cut_off_at_least: f64,
    /// The jobs of each day's first scale-in whose cuts are not known.
    pub jobs_at_unknown_risk: f64,
    pub task_hours: f64,
    /// The part of the task-hours that ran in the fallback.
    #[serde(skip)]
    pub fallback_task_hours: f64,
    /// The promises that held for the last queue, in the order in which they first did.
    #[serde(skip)]
    pub promises: Vec<Terms>,
    #[serde(skip)]
    pub timeline: Timeline,
    /// The verdict on each promise of each queue that may have had a message.
    #[serde(skip)]
    verdicts: Vec<Option<bool>>,
}

/// What is read of one tier, beside its queue's metrics.
struct TierHistory {
    promises: Promises,
    late: BTreeMap<i64, f64>,
    /// The longest wait of each minute, in percent of `max_wait`.
    waits: Series,
    counted_from: i64,
}

impl<M: Metrics> Reader<'_, M> {
    /// Returns the period, or `None` if the scaler had not taken over by its end.
    pub async fn period(
        &self,
        took_over: i64,
        dead_letter_queues: &[Queue],
    ) -> anyhow::Result<Option<Period>> {
        let config = self.config;
        let counts = self.task_counts(config).await?;
        let ticked = BTreeSet::from_iter(counts.desired.iter().map(|&(minute, _)| minute));
        // Another scaler is in charge around a dry run, so only its own time counts.
        let first = if config.dry_run {
            ticked.first().copied()
        } else {
            Some(took_over)
        };
        let end = self.range.end;
        let Some(first) = first.filter(|&first| first < end) else {
            return Ok(None);
        };
        let start = first.max(self.range.start);

        let earlier_count = if ticked.is_empty() {
            self.earlier_count().await?
        } else {
            0.0
        };
        let tasks = counts.by_the_minute(start, end, earlier_count);
        let hours = (end - start) as f64 / HOUR as f64;
        let mut task_hours = mean_count(&tasks) * hours;
        let mut fallback_task_hours = 0.0;
        if let Some(fallback) = &config.overflow {
            let fallback_counts = self.task_counts(fallback).await?;
            let recorded = fallback_counts.recorded.unwrap_or_default();
            let in_period = recorded.iter().filter(|&&(minute, _)| minute >= start);
            fallback_task_hours = in_period.fold(0.0, |sum, &(_, count)| sum + count / 60.0);
        }
        // The desired count is that of both targets of a pair, while AWS counts each apart.
        if counts.recorded.is_some() {
            task_hours += fallback_task_hours;
        }

        let whole = Past::read(self.metrics, self.origin(&config.last_tier()), self.range).await?;
        let queries = dead_letters::queries(dead_letter_queues, self.account, self.range);
        let dead_letters = dead_letters::arrivals(&by_the_minute(self.metrics, queries).await?);
        let mut period = Period {
            start: Timestamp::from_second(start)?,
            hours,
            messages: total(&sent_from(&whole, start), start),
            dead_letters: total(&dead_letters, start),
            task_hours,
            fallback_task_hours,
            ..Period::default()
        };

        let mut waits = Series::new();
        let mut sent_to_earlier = BTreeMap::new();
        for tier in config.tiers() {
            let mut history = self.tier_history(&tier).await?;
            waits.append(&mut history.waits);
            let apart = self.past_apart(&tier).await?;
            let past = apart.as_ref().unwrap_or(&whole);
            let mut sent = sent_from(past, start);
            // A broker's counter for a queue includes the queues before it.
            if !config.source().keeps_history() {
                let earlier = std::mem::replace(&mut sent_to_earlier, sent.clone());
                for (minute, messages) in &mut sent {
                    *messages = (*messages - earlier.get(minute).unwrap_or(&0.0)).max(0.0);
                }
            }

            let promises = &history.promises;
            let all_terms = distinct_terms(promises, start, end);
            let evidence = Evidence {
                sent: &sent,
                sent_is_whole: config.source().keeps_history(),
                late: &history.late,
                estimated: &estimate(past, promises, &all_terms),
                ticked: &ticked,
                took_over: first,
                counted_from: history.counted_from,
                now: self.now,
            };
            let mut minutes = evidence.judge(start, end);
            minutes.retain(|minute| promises.at(minute.start).is_promise());
            if tier.is_last() {
                // A message that failed for good was not on time.
                for minute in &mut minutes {
                    minute.messages.late += dead_letters.get(&minute.start).unwrap_or(&0.0);
                }
                period.promises.clone_from(&all_terms);
                let has_uncounted_stops = ticked.range(..promises.stored_from()).next().is_some();
                self.add_cuts(&mut period, has_uncounted_stops).await?;
            }
            period.add_queue(&tier, &minutes, promises, &all_terms);
        }
        period.timeline = Timeline::new(&config.rules, &whole, &tasks, &waits, start, end);
        Ok(Some(period))
    }

    async fn tier_history(&self, tier: &Tier<'_>) -> anyhow::Result<TierHistory> {
        let promises = self.promises(tier).await?;
        let mut counted_from = promises.stored_from();
        if counted_from > self.range.start {
            let first_count = self.first_minute(tier, state::LATE).await?;
            counted_from = counted_from.min(first_count.unwrap_or(i64::MAX));
        }
        let queries = vec![
            self.query(tier, state::LATE, Statistic::Total),
            self.query(tier, state::WAIT_VS_PROMISE, Statistic::Maximum),
        ];
        let mut series = by_the_minute(self.metrics, queries).await?;
        Ok(TierHistory {
            promises,
            late: series.remove(0).into_iter().collect(),
            waits: series.remove(0),
            counted_from,
        })
    }

    /// Returns the metrics of the queue that a tier's promise is about, unless they are those of the whole service.
    async fn past_apart(&self, tier: &Tier<'_>) -> anyhow::Result<Option<Past>> {
        let mut queues = tier.queues;
        if tier.promised_queue().is_some() && self.config.source().keeps_history() {
            queues = &queues[queues.len() - 1..];
        }
        if queues.len() == self.config.queues.len() {
            return Ok(None);
        }
        let apart = Tier {
            config: tier.config,
            queues,
            rules: tier.rules.clone(),
        };
        Ok(Some(
            Past::read(self.metrics, self.origin(&apart), self.range).await?,
        ))
    }

    /// Adds the stored cuts. `has_uncounted_stops` says that a version which stored none ran in the period.
    async fn add_cuts(&self, period: &mut Period, has_uncounted_stops: bool) -> anyhow::Result<()> {
        if self.config.dry_run {
            return Ok(());
        }
        let cuts = self.cuts().await?;
        period.jobs_cut_off_at_least = cuts.expected.round();
        period.jobs_at_unknown_risk = cuts.jobs_at_unknown_risk.ceil();
        if !has_uncounted_stops && cuts.jobs_at_unknown_risk == 0.0 {
            period.jobs_cut_off = Some(period.jobs_cut_off_at_least);
        }
        Ok(())
    }
}

impl Period {
    /// Returns true if the verdict depends on time that was not seen.
    pub fn is_unknown(&self) -> bool {
        self.promise_kept.is_none() && !self.verdicts.is_empty()
    }

    /// Takes in the minutes of one queue. Each of its promises is judged by the minutes in which it held.
    fn add_queue(
        &mut self,
        tier: &Tier,
        minutes: &[JudgedMinute],
        promises: &Promises,
        all_terms: &[Terms],
    ) {
        let hours_with = |test: &dyn Fn(&JudgedMinute) -> bool| {
            minutes.iter().filter(|minute| test(minute)).count() as f64 / 60.0
        };
        let unseen = hours_with(&|minute| minute.basis == Basis::Unseen);
        let estimated = hours_with(&|minute| minute.basis == Basis::Estimated);
        let assumed = hours_with(&|minute| minute.start < promises.stored_from());
        self.unseen_hours = self.unseen_hours.max(unseen);
        self.estimated_hours = self.estimated_hours.max(estimated);
        self.assumed_promise_hours = self.assumed_promise_hours.max(assumed);

        for &terms in all_terms {
            let held = |minute: &&JudgedMinute| promises.at(minute.start) == terms;
            self.add_promise(terms, &Vec::from_iter(minutes.iter().filter(held)));
        }
        let worst_first = [Some(false), None, Some(true)];
        let worst = worst_first.iter().find(|kept| self.verdicts.contains(kept));
        self.promise_kept = worst.copied().flatten();

        let messages = Messages::total(minutes);
        if messages.is_empty() {
            return;
        }
        let least = messages.least_on_time();
        let most = messages.most_on_time();
        if self.on_time_at_least.is_none_or(|worst| least < worst) {
            self.on_time = messages.on_time();
            self.on_time_at_least = Some(least);
            self.worst_queue = tier.promised_queue().map(|queue| queue.name.clone());
        }
        self.on_time_at_most = Some(self.on_time_at_most.map_or(most, |worst| worst.min(most)));
    }

    /// Adds the verdict on one promise, and the hours that broke it.
    fn add_promise(&mut self, terms: Terms, minutes: &[&JudgedMinute]) {
        let messages = Messages::total(minutes.iter().copied());
        if !messages.is_empty() {
            self.verdicts.push(messages.keep(terms.percentile));
        } else if minutes.iter().any(|minute| minute.basis == Basis::Unseen) {
            self.verdicts.push(None);
        }
        for hour in minutes.chunk_by(|a, b| a.start / HOUR == b.start / HOUR) {
            if Messages::total(hour.iter().copied()).keep(terms.percentile) == Some(false) {
                let start = Timestamp::from_second(hour[0].start / HOUR * HOUR);
                self.late_hours.extend(start);
            }
        }
    }
}

fn mean_count(counts: &Series) -> f64 {
    mean(counts.iter().map(|&(_, count)| count)).unwrap_or(0.0)
}

fn total(by_minute: &BTreeMap<i64, f64>, start: i64) -> f64 {
    let minutes = by_minute.range(start..);
    minutes.fold(0.0, |sum, (_, messages)| sum + messages)
}

/// Returns the messages that were sent in each minute from `start` on.
fn sent_from(past: &Past, start: i64) -> BTreeMap<i64, f64> {
    let minutes = past.minutes.iter().filter(|minute| minute.start >= start);
    minutes
        .filter_map(|minute| Some((minute.start, minute.sent?)))
        .collect()
}

/// Returns each promise that held between `start` and `end`, once.
fn distinct_terms(promises: &Promises, start: i64, end: i64) -> Vec<Terms> {
    let mut distinct = Vec::new();
    for terms in (start..end).step_by(60).map(|minute| promises.at(minute)) {
        if terms.is_promise() && !distinct.contains(&terms) {
            distinct.push(terms);
        }
    }
    distinct
}

/// Returns each minute's messages as the queue's own metrics show them, by the promise of that minute.
fn estimate(past: &Past, promises: &Promises, all_terms: &[Terms]) -> BTreeMap<i64, Messages> {
    let mut estimated = BTreeMap::new();
    for &terms in all_terms {
        for arrived in past.arrived(terms.max_wait) {
            if promises.at(arrived.minute) == terms {
                let messages = Messages {
                    all: arrived.messages,
                    late: arrived.late,
                    unknown: 0.0,
                };
                estimated.insert(arrived.minute, messages);
            }
        }
    }
    estimated
}
