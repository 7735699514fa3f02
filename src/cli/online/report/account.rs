//! How one service has fared.

use std::collections::BTreeMap;

use anyhow::bail;
use jiff::Timestamp;
use serde::Serialize;

use super::baseline::Baseline;
use super::dry_run::{DryRun, Verdict};
use super::punctuality::{self, Evidence, Punctuality};
use crate::aws::Aws;
use crate::cli::online::past::{
    Past, by_the_hour, by_the_minute, hourly_tasks, on_time, task_counts,
};
use crate::cli::online::task_price;
use crate::cli::prices;
use crate::cloudwatch::counters::{Origin, SENT};
use crate::cloudwatch::dead_letters;
use crate::config::{ServiceConfig, Tier};
use crate::control::Exposure;
use crate::formats::state;
use crate::metrics::{Query, Statistic};
use crate::scaler::{SampleRequest, Source, Target, TargetState};
use crate::series::{Range, Series};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// As far back as CloudWatch keeps hours.
pub const KEPT: i64 = 454 * DAY;
/// The time before the takeover that a saving is measured against.
const BEFORE: i64 = 28 * DAY;

#[derive(Serialize)]
pub struct Account {
    pub service: String,
    pub owner: Option<String>,
    pub promise: Option<String>,
    /// Since headroom took over, as far as that lies in the period asked for.
    #[serde(flatten)]
    pub period: Period,
    /// Up to four weeks before it took over.
    pub before: Option<Period>,
    /// What the earlier way of scaling would have cost for this period's traffic.
    pub baseline_dollars: Option<f64>,
    /// Against that, net of headroom's own bill.
    pub saving: Option<f64>,
    pub own_bill: f64,
    /// An estimate.
    pub jobs_cut_off: Option<f64>,
    pub dry_run: Option<Verdict>,
}

#[derive(Default, Serialize)]
pub struct Period {
    pub start: Timestamp,
    pub hours: f64,
    pub messages: f64,
    pub dead_letters: f64,
    /// Of the time that was seen, and of the queue that fared worst where each has a promise.
    pub on_time: Option<f64>,
    pub worst_queue: Option<String>,
    /// `None` where there was no message, or where it depends on the time that was not seen.
    pub promise_kept: Option<bool>,
    /// Hours in which the queue was not read, and hours from before the scaler counted late messages.
    pub unseen_hours: f64,
    pub estimated_hours: f64,
    /// The starts of the hours in which too many were late.
    pub late_hours: Vec<Timestamp>,
    pub task_hours: f64,
    /// The cost of the tasks, or `None` if their price is unknown.
    pub dollars: Option<f64>,
    #[serde(skip)]
    pub timeline: Timeline,
}

/// In even steps through the period.
#[derive(Default)]
pub struct Timeline {
    /// The tasks' worth of work in flight, and the tasks.
    pub work: Vec<f64>,
    pub tasks: Vec<f64>,
    /// The longest wait, as a share of the promise, in the steps that were seen. It is empty where that was not stored.
    pub waits: Vec<Option<f64>>,
}

struct Reader<'a> {
    aws: &'a Aws,
    config: &'a ServiceConfig,
    namespace: &'a str,
    service: TargetState,
    price: Option<f64>,
}

pub async fn read(
    aws: &Aws,
    config: &ServiceConfig,
    (namespace, log_group, price_flag): (&str, &str, Option<f64>),
    (from, to): (i64, i64),
) -> anyhow::Result<Account> {
    let now = Timestamp::now().as_second();
    let service = aws.describe(&[&config.address], now).await.remove(0)?;
    let price = task_price::find(aws, config, Some(&service), price_flag).await?;
    let reader = Reader {
        aws,
        config,
        namespace,
        service,
        price,
    };

    let (tasks, own) = reader.tasks(config, (from, to)).await?;
    let Some(start) = own.first().map(|first| first.0.max(from)) else {
        bail!("headroom has not scaled it in this period")
    };
    let (mut period, whole) = reader.period((start, to), &tasks).await?;
    if let Some(fallback) = &config.overflow {
        let fallback_hours = mean(&reader.tasks(fallback, (start, to)).await?.0) * period.hours;
        // The scaler's count is that of both targets, and AWS's is only the primary's.
        if tasks != own {
            period.task_hours += fallback_hours;
        }
        if fallback_hours > 0.0 {
            let state = aws.describe(&[&fallback.address], now).await.remove(0)?;
            let fallback_price = task_price::find(aws, fallback, Some(&state), price_flag).await?;
            let primary_hours = (period.task_hours - fallback_hours).max(0.0);
            period.dollars = price.zip(fallback_price).map(|(price, fallback_price)| {
                primary_hours * price + fallback_hours * fallback_price
            });
        }
    }
    let (before, baseline) = if config.dry_run {
        (None, None)
    } else {
        reader.before(now).await?.unzip()
    };
    let baseline_dollars = baseline
        .zip(price)
        .map(|(baseline, price)| baseline.task_hours(period.hours, period.messages) * price);
    let own_bill = prices::service_a_month(config) * period.hours / prices::HOURS_A_MONTH;
    Ok(Account {
        service: config.address.to_string(),
        owner: config.owner.clone(),
        promise: config
            .rules
            .promise()
            .map(|promise| match config.earlier_promises.is_empty() {
                true => format!("{}% within {}", promise.percentile, promise.max_wait),
                false => "one for each queue".into(),
            })
            .map(|promise| match &config.start_by {
                Some(time) => format!("{promise}, and by {time}"),
                None => promise,
            }),
        saving: baseline_dollars
            .zip(period.dollars)
            .map(|(baseline, dollars)| baseline - dollars - own_bill),
        jobs_cut_off: if config.dry_run {
            None
        } else {
            reader.jobs_cut_off(&own, &whole).await
        },
        dry_run: if config.dry_run {
            let dry_run = DryRun {
                aws,
                config,
                service: &reader.service,
                namespace,
                log_group,
                price: reader.price,
            };
            Some(dry_run.verdict(start, to).await?)
        } else {
            None
        },
        period,
        before,
        baseline_dollars,
        own_bill,
    })
}

/// Adds the scaler's fixed cost to the accounts' bills. It is counted once, and shared in proportion to their hours.
pub fn share_fixed_bill(accounts: &mut [Account]) {
    let hours = accounts.iter().map(|account| account.period.hours);
    let all_hours: f64 = hours.clone().sum();
    let fixed = prices::SCALER_A_MONTH * hours.fold(0.0, f64::max) / prices::HOURS_A_MONTH;
    for account in accounts
        .iter_mut()
        .filter(|account| account.period.hours > 0.0)
    {
        let share = fixed * account.period.hours / all_hours;
        account.own_bill += share;
        account.saving = account.saving.map(|saving| saving - share);
    }
}

fn mean(series: &[(i64, f64)]) -> f64 {
    series.iter().map(|point| point.1).sum::<f64>() / series.len().max(1) as f64
}

fn minutes((start, end): (i64, i64)) -> Range {
    Range {
        start: start / 60 * 60,
        end,
        period: 60,
    }
}

impl Reader<'_> {
    fn origin<'a>(&'a self, tier: &'a Tier) -> Origin<'a> {
        Origin {
            tier,
            account: self.service.account.as_deref(),
            namespace: self.namespace,
        }
    }

    /// The best count of tasks, and headroom's own. What AWS counted has the tasks that are starting and leaving too, and is
    /// the same measure before and after the takeover.
    async fn tasks(
        &self,
        target: &ServiceConfig,
        times: (i64, i64),
    ) -> anyhow::Result<(Series, Series)> {
        let queries = task_counts(target, self.namespace, minutes(times))
            .into_iter()
            .map(|(_, query)| query);
        let mut sources = by_the_minute(self.aws, queries.collect()).await?;
        let (own, counted) = (
            sources.pop().unwrap_or_default(),
            sources.into_iter().max_by_key(Vec::len).unwrap_or_default(),
        );
        // ECS reports nothing while a service is at zero, so its count serves only where it has hardly any gap.
        let covered = counted
            .iter()
            .filter(|point| own.first().is_none_or(|first| point.0 >= first.0))
            .count();
        Ok((
            if covered as f64 >= 0.95 * own.len() as f64 {
                counted
            } else {
                own.clone()
            },
            own,
        ))
    }

    async fn period(
        &self,
        (start, end): (i64, i64),
        tasks: &Series,
    ) -> anyhow::Result<(Period, Past)> {
        let (config, range, hours) = (
            self.config,
            minutes((start, end)),
            (end - start) as f64 / HOUR as f64,
        );
        let tasks: Series = tasks
            .iter()
            .copied()
            .filter(|(at, _)| (start..end).contains(at))
            .collect();
        let task_hours = mean(&tasks) * hours;
        let mut period = Period {
            start: Timestamp::from_second(start)?,
            hours,
            task_hours,
            dollars: self.price.map(|price| price * task_hours),
            ..Period::default()
        };
        let whole = Past::read(self.aws, self.origin(&config.last_tier()), range).await?;
        period.messages = whole.minutes.iter().filter_map(|minute| minute.sent).sum();
        let dead_letters = self.dead_letters(range).await?;
        period.dead_letters = dead_letters
            .values()
            .fold(0.0, |sum, letters| sum + letters);

        let (mut verdicts, mut waits) = (Vec::new(), Series::new());
        let mut sent_to_earlier = BTreeMap::new();
        for mut tier in config.tiers() {
            let (Some(promise), is_last) = (tier.rules.promise().cloned(), tier.is_last()) else {
                continue;
            };
            let queue = tier.promised_queue().map(|queue| queue.name.clone());
            let [late, wait, waiting] = [
                (state::LATE, Statistic::Total),
                (state::WAIT_VS_PROMISE, Statistic::Maximum),
                (state::WAITING, Statistic::Maximum),
            ]
            .map(|(name, statistic)| Query {
                statistic,
                ..state::query(self.namespace, state::metric(&tier, name), range)
            });
            let earlier = Range {
                start: (start - BEFORE) / HOUR * HOUR,
                end: start / HOUR * HOUR,
                period: HOUR,
            };
            let earlier = Query {
                range: earlier,
                statistic: Statistic::Maximum,
                ..late.clone()
            };
            let was_counting = !by_the_hour(self.aws, vec![earlier]).await?[0].is_empty();
            let mut stored = by_the_minute(self.aws, vec![late, wait, waiting]).await?;
            let read = &stored[2].iter().map(|point| point.0).collect();
            waits.append(&mut stored[1]);
            if tier.promised_queue().is_some() && config.source().keeps_history() {
                tier.queues = &tier.queues[tier.queues.len() - 1..];
            }
            let is_whole = is_last && tier.queues.len() == config.queues.len();
            let own = if is_whole {
                None
            } else {
                Some(Past::read(self.aws, self.origin(&tier), range).await?)
            };
            let past = own.as_ref().unwrap_or(&whole);
            let mut sent = BTreeMap::from_iter(
                past.minutes
                    .iter()
                    .filter_map(|minute| Some((minute.start, minute.sent?))),
            );
            // A broker's counter for a queue includes those before it.
            if !config.source().keeps_history() {
                let earlier = std::mem::replace(&mut sent_to_earlier, sent.clone());
                sent.iter_mut().for_each(|(at, sent)| {
                    *sent = (*sent - earlier.get(at).unwrap_or(&0.0)).max(0.0)
                });
            }

            let (late, estimated) = (
                &stored.remove(0).into_iter().collect(),
                &past.arrived(promise.max_wait),
            );
            let evidence = Evidence {
                sent: &sent,
                sent_is_whole: config.source().keeps_history(),
                late,
                was_counting,
                read,
                estimated,
            };
            let mut found = punctuality::of(evidence, (start, end));
            // A message that failed for good was not on time.
            for minute in found.arrived.iter_mut().filter(|_| is_last) {
                minute.late += dead_letters.get(&minute.minute).unwrap_or(&0.0);
            }
            verdicts.extend(period.judge(queue, &found, promise.percentile / 100.0));
        }
        period.promise_kept = [Some(false), None, Some(true)]
            .into_iter()
            .find(|verdict| verdicts.contains(verdict))
            .flatten();

        let in_flight = Series::from_iter(
            whole
                .minutes
                .iter()
                .filter_map(|minute| Some((minute.start, minute.in_flight?))),
        );
        let (work, tasks) = (
            in_steps(&in_flight, (start, end), mean),
            in_steps(&tasks, (start, end), mean),
        );
        let longest =
            |points: &[(i64, f64)]| points.iter().map(|point| point.1 / 100.0).reduce(f64::max);
        let each = self.concurrency(&work, &tasks);
        period.timeline = Timeline {
            work: work
                .iter()
                .zip(&tasks)
                .map(|(work, &tasks)| (work / each).min(tasks))
                .collect(),
            waits: if waits.is_empty() {
                Vec::new()
            } else {
                in_steps(&waits, (start, end), longest)
            },
            tasks,
        };
        Ok((period, whole))
    }

    /// Where none is stated, as many as the tasks were seen to run.
    fn concurrency(&self, jobs: &[f64], tasks: &[f64]) -> f64 {
        let seen = jobs
            .iter()
            .zip(tasks)
            .map(|(jobs, tasks)| (jobs / tasks.max(1.0)).ceil())
            .fold(1.0, f64::max);
        if self.config.rules.finds_concurrency {
            seen
        } else {
            self.config.rules.workers(1)
        }
    }

    async fn dead_letters(&self, range: Range) -> anyhow::Result<BTreeMap<i64, f64>> {
        if !self.config.source().keeps_history() {
            return Ok(BTreeMap::new());
        }
        let subject = SampleRequest::of(&self.config.queues);
        let look = self.aws.sample(&[subject], range.end).await.remove(0)?;
        let queues = look.dead_letters(self.config);
        let queries = dead_letters::queries(&queues, self.service.account.as_deref(), range);
        Ok(dead_letters::arrivals(
            &by_the_minute(self.aws, queries).await?,
        ))
    }

    /// The weeks before the takeover, and what they say about any other traffic.
    async fn before(&self, now: i64) -> anyhow::Result<Option<(Period, Baseline)>> {
        let own = task_counts(self.config, self.namespace, Range::last(KEPT, HOUR, now))
            .pop()
            .map(|(_, query)| query);
        let took_over = by_the_hour(self.aws, Vec::from_iter(own))
            .await?
            .remove(0)
            .into_keys()
            .next();
        let Some((start, end)) = took_over
            .map(|end| ((end - BEFORE).max(now - KEPT), end))
            .filter(|(start, end)| start + HOUR <= *end)
        else {
            return Ok(None);
        };
        let mut sources =
            hourly_tasks(self.aws, self.config, self.namespace, (start, end - HOUR)).await?;
        sources.pop();
        let tasks = sources
            .into_iter()
            .max_by_key(BTreeMap::len)
            .unwrap_or_default();
        let queries = SENT.queries(
            self.origin(&self.config.last_tier()),
            Range {
                start: start / HOUR * HOUR,
                end,
                period: HOUR,
            },
        );
        let sent = by_the_hour(self.aws, queries).await?;
        let hours: Vec<(f64, f64)> = tasks
            .iter()
            .map(|(hour, &tasks)| (sent.iter().filter_map(|queue| queue.get(hour)).sum(), tasks))
            .collect();
        let (Some(baseline), Some(&first)) = (Baseline::fit(&hours), tasks.keys().next()) else {
            return Ok(None);
        };
        Ok(Some((
            self.period((first, end), &tasks.into_iter().collect())
                .await?
                .0,
            baseline,
        )))
    }

    /// Each stopped task had its share of the jobs in flight, and each of those may have outlasted the stop timeout.
    async fn jobs_cut_off(&self, counts: &Series, past: &Past) -> Option<f64> {
        let (stop, rules) = (
            self.aws
                .stopping(self.config, &self.service)
                .await
                .ok()?
                .facts,
            &self.config.rules,
        );
        if stop.has_agent(rules) || self.aws.protected_tasks(self.config).await.ok()? > 0 {
            return Some(0.0);
        }
        let service_time = rules
            .promise()
            .and_then(|promise| promise.service_time)
            .or(past.service_time(rules.concurrency, 0))?;
        let in_flight: BTreeMap<i64, f64> = past
            .minutes
            .iter()
            .filter_map(|minute| Some((minute.start, minute.in_flight?)))
            .collect();
        let stopped_jobs = counts
            .windows(2)
            .filter(|pair| pair[1].1 < pair[0].1)
            .filter_map(|pair| {
                Some(
                    (pair[0].1 - pair[1].1)
                        * (in_flight.get(&pair[0].0)? / pair[0].1).min(rules.workers(1)),
                )
            });
        Some(
            (stopped_jobs.sum::<f64>() * Exposure::from_mean(service_time).chance(stop.timeout?))
                .round()
                .abs(),
        )
    }
}

impl Period {
    pub fn is_unknown(&self) -> bool {
        self.promise_kept.is_none() && self.unseen_hours > 0.0
    }

    /// Takes in one queue, and returns its verdict unless it had no message.
    fn judge(
        &mut self,
        queue: Option<String>,
        found: &Punctuality,
        promised: f64,
    ) -> Option<Option<bool>> {
        self.unseen_hours = self
            .unseen_hours
            .max(found.unseen_minutes.len() as f64 / 60.0);
        self.estimated_hours = self
            .estimated_hours
            .max(found.estimated_minutes as f64 / 60.0);
        let Some(share) = on_time(&found.arrived) else {
            return (!found.unseen_minutes.is_empty()).then_some(None);
        };
        if self.on_time.is_none_or(|worst| share < worst) {
            (self.on_time, self.worst_queue) = (Some(share), queue);
        }
        let hours = found
            .arrived
            .chunk_by(|a, b| a.minute / HOUR == b.minute / HOUR);
        let late = hours.filter(|hour| on_time(hour).is_some_and(|share| share < promised));
        self.late_hours.extend(
            late.filter_map(|hour| Timestamp::from_second(hour[0].minute / HOUR * HOUR).ok()),
        );
        self.late_hours.sort();
        self.late_hours.dedup();
        Some(found.is_kept(promised))
    }
}

/// A value for each step from `start`. A step is a whole number of minutes, as few as a chart has room for.
fn in_steps<T>(
    points: &[(i64, f64)],
    (start, end): (i64, i64),
    value: fn(&[(i64, f64)]) -> T,
) -> Vec<T> {
    const MOST_STEPS: i64 = 360;
    let (first, minutes) = (start / 60, ((end - 1) / 60 - start / 60).max(1));
    let step = (minutes - 1) / MOST_STEPS + 1;
    let mut steps = vec![Series::new(); ((minutes - 1) / step + 1) as usize];
    for &point in points.iter().filter(|point| point.0 / 60 >= first) {
        if let Some(own) = steps.get_mut(((point.0 / 60 - first) / step) as usize) {
            own.push(point);
        }
    }
    steps.iter().map(|points| value(points)).collect()
}
