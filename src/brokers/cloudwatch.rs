//! Reads any queue whose backlog something already publishes to CloudWatch.

use async_trait::async_trait;

use super::reader::{Answers, Poll, Reader};
use crate::config::Published;
use crate::control::{Figure, Sample};
use crate::failure::{Answer, Failure};
use crate::metrics::{Metric, Query, Statistic};
use crate::scaler::{SampleRequest, Samples};
use crate::series::{Range, Series};
use crate::units::{MINUTE, Seconds};

/// The seconds in CloudWatch's shortest period, at which every metric is read.
const RESOLUTION: i64 = 60;
/// The seconds of the past that are read, which hold three points of the slowest publisher.
const WINDOW: i64 = 1800;
/// The most seconds between points that are allowed for.
const MAX_PERIOD: i64 = 600;
/// The seconds between points that are assumed until there are two points.
const DEFAULT_PERIOD: i64 = 300;
/// The number of recent intervals between points from which the period is found.
const INTERVALS_COMPARED: usize = 3;
/// The most seconds that CloudWatch is expected to take to show a point.
const MAX_DELAY: i64 = 240;
/// The fewest seconds from a point's timestamp until it is read, since it is stamped with the start of its minute.
const MIN_DELAY: i64 = 60;

pub struct CloudWatch(pub Published);

/// A metric's points, oldest first.
struct Points(Series);

/// The messages that were counted between two times.
#[derive(Debug, PartialEq)]
struct PeriodSum {
    start: i64,
    end: i64,
    messages: f64,
}

impl PeriodSum {
    fn per_minute(self) -> f64 {
        self.messages.max(0.0) * MINUTE.0 / (self.end - self.start) as f64
    }
}

impl Points {
    /// Keeps the points that can be a count or an age.
    fn without_negatives(series: Series) -> Self {
        Self(
            series
                .into_iter()
                .filter(|&(_, value)| value >= 0.0)
                .collect(),
        )
    }

    fn newest_time(&self) -> Option<i64> {
        self.0.last().map(|&(at, _)| at)
    }

    /// Returns the seconds between points. It takes the shortest recent interval, since a point may have been lost.
    fn period(&self) -> i64 {
        let intervals = self.0.windows(2).map(|pair| pair[1].0 - pair[0].0);
        match intervals.rev().take(INTERVALS_COMPARED).min() {
            None => DEFAULT_PERIOD,
            // A period of five minutes that drifts gives intervals of four and of six.
            Some(interval) if interval > RESOLUTION => interval.clamp(DEFAULT_PERIOD, MAX_PERIOD),
            Some(interval) => interval,
        }
    }

    /// Returns true if the newest point is recent enough to show that its publisher still runs.
    fn is_fresh(&self, now: i64) -> bool {
        let period = self.period();
        let drift = if period > RESOLUTION { RESOLUTION } else { 0 };
        self.newest_time()
            .is_some_and(|at| now - at <= period + MAX_DELAY + drift)
    }

    /// Returns how old the newest point may get before the next one shows, or its age if it is already older.
    fn lag(&self, now: i64) -> Seconds {
        let age = self.newest_time().map_or(0, |at| now - at);
        Seconds(age.max(self.period() + MIN_DELAY) as f64)
    }

    /// Returns the newest value, if it is fresh.
    fn current_value(&self, now: i64) -> Option<f64> {
        let &(_, value) = self.0.last()?;
        self.is_fresh(now).then_some(value)
    }

    fn value_at(&self, minute: i64) -> Option<f64> {
        self.0
            .iter()
            .find(|&&(at, _)| at == minute)
            .map(|&(_, value)| value)
    }

    /// Returns a counter's last point but one, since the newest may still be filling.
    fn last_complete_sum(&self, now: i64) -> Option<PeriodSum> {
        let &[.., (at, messages), (next, _)] = &self.0[..] else {
            return None;
        };
        let length = (next - at).min(self.period());
        self.is_fresh(now).then_some(PeriodSum {
            start: at - length,
            end: at,
            messages,
        })
    }
}

/// Infers the messages that were done: those that were sent, less the growth of the backlog meanwhile.
fn infer_done(sent: PeriodSum, waiting: &Points) -> PeriodSum {
    let growth = match (waiting.value_at(sent.start), waiting.value_at(sent.end)) {
        (Some(before), Some(after)) => after - before,
        _ => 0.0,
    };
    PeriodSum {
        messages: sent.messages - growth,
        ..sent
    }
}

impl CloudWatch {
    /// Returns the name of each metric, if the entry gives one, and the statistic to read it by.
    /// A gauge is read by its maximum, since several workers may each publish it.
    fn metrics(&self) -> [(Option<&String>, Statistic); 5] {
        [
            (Some(&self.0.waiting), Statistic::Maximum),
            (self.0.busy.as_ref(), Statistic::Maximum),
            (self.0.oldest_age.as_ref(), Statistic::Maximum),
            (self.0.sent.as_ref(), Statistic::Sum),
            (self.0.done.as_ref(), Statistic::Sum),
        ]
    }

    /// Returns a query for each of a queue's metrics that the entry names.
    fn queries(&self, queue: &str, now: i64) -> impl Iterator<Item = Query> {
        let dimensions = self
            .0
            .dimensions
            .iter()
            .map(move |(name, value)| (name.clone().into(), value.replace("{queue}", queue)));
        self.metrics()
            .into_iter()
            .filter_map(move |(name, statistic)| {
                let metric = Metric {
                    name: name?.clone().into(),
                    dimensions: dimensions.clone().collect(),
                };
                Some(Query {
                    namespace: self.0.namespace.clone(),
                    metric,
                    statistic,
                    range: Range::last(WINDOW, RESOLUTION, now),
                    account: None,
                })
            })
    }

    /// Returns the failure for a queue whose metric of waiting messages has no fresh point.
    fn no_fresh_point(&self, queue: &str, points: &Points, now: i64) -> Failure {
        let Published {
            namespace, waiting, ..
        } = &self.0;
        let remedy = match points.newest_time() {
            Some(at) => format!(
                "for {}; its publisher has stopped",
                Seconds::between(at, now)
            ),
            None => {
                "in the last half hour; check its dimensions, and that its publisher runs".into()
            }
        };
        Failure::missing(format!(
            "{namespace} has no point of {waiting} for {queue} {remedy}"
        ))
    }

    /// Makes a queue's sample from the next items of `results`, which answer [`Self::queries`] in order.
    fn sample(
        &self,
        queue: &str,
        results: &mut impl Iterator<Item = Answer<Series>>,
        now: i64,
    ) -> Answer<Sample> {
        let [waiting, busy, oldest_age, sent, done] = self.metrics().map(|(name, _)| {
            let result = if name.is_some() { results.next() } else { None };
            result
                .unwrap_or(Ok(Series::new()))
                .map(Points::without_negatives)
        });
        let waiting = waiting?;
        let backlog = waiting
            .current_value(now)
            .ok_or_else(|| self.no_fresh_point(queue, &waiting, now))?;
        let inferred_done = sent?
            .last_complete_sum(now)
            .map(|sent| infer_done(sent, &waiting));
        let running = busy?.current_value(now).map(f64::floor);
        let oldest_wait = oldest_age?.current_value(now);
        let done = done?.last_complete_sum(now).or(inferred_done);
        Ok(Sample {
            at: now,
            lag: waiting.lag(now),
            waiting: Figure::Exact(backlog.ceil()),
            running: Figure::if_known(running),
            oldest_wait: Figure::if_known(oldest_wait),
            done_last_minute: Figure::if_known(done.map(PeriodSum::per_minute)),
            ..Sample::default()
        })
    }

    /// Returns a sentence for each figure that the entry's metrics cannot give.
    fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if self.0.busy.is_none() {
            gaps.push("The broker has no busy metric, so the running jobs are unknown.".into());
        }
        if self.0.done.is_none() && self.0.sent.is_none() {
            gaps.push(
                "The broker has no done or sent metric. Add one, or state service_time.".into(),
            );
        }
        gaps
    }
}

#[async_trait(?Send)]
impl Reader for CloudWatch {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let Some(metrics) = poll.metrics else {
            return Err(Failure::other(
                "CloudWatch can be read only with an AWS account",
            ));
        };
        let queries: Vec<Query> = requests
            .iter()
            .flat_map(|request| request.names())
            .flat_map(|queue| self.queries(queue, poll.now))
            .collect();
        let mut results = metrics.read_metrics(&queries).await.into_iter();

        let mut answers = Vec::new();
        for request in requests {
            // Every queue must take its results, even after one has failed, or the next service would get them.
            let samples: Vec<Answer<Sample>> = request
                .names()
                .into_iter()
                .map(|queue| self.sample(queue, &mut results, poll.now))
                .collect();
            let samples: Answer<Vec<Sample>> = samples.into_iter().collect();
            answers.push(samples.map(|samples| Samples {
                gaps: self.gaps(),
                ..Samples::of(samples)
            }));
        }
        Ok(answers)
    }

    async fn known_queues(&mut self, _: &Poll<'_>) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }

    /// Each read is billed, and a metric changes at most once a minute.
    fn is_polled_by_the_minute(&self) -> bool {
        true
    }
}

#[test]
fn a_metric_is_fresh_throughout_its_own_period_and_its_sum_is_spread_over_that() {
    let every = |period: i64| Points((0..4).map(|index| (index * period, 50.0)).collect());
    assert_eq!(
        [300, 360].map(|age| every(60).is_fresh(180 + age)),
        [true, false]
    );
    assert_eq!(
        [540, 660].map(|age| every(300).is_fresh(900 + age)),
        [true, false]
    );
    assert_eq!(
        every(300).last_complete_sum(1000),
        Some(PeriodSum {
            start: 300,
            end: 600,
            messages: 50.0
        })
    );
}

#[test]
fn the_lag_is_the_period_and_the_delay() {
    let lag = |period: i64, age: i64| {
        let points = Points((0..4).map(|index| (index * period, 50.0)).collect());
        points.lag(3 * period + age).0
    };
    assert_eq!(
        [lag(60, 70), lag(60, 200), lag(300, 70), lag(300, 480)],
        [120.0, 200.0, 360.0, 480.0]
    );
}
