//! Any queue whose backlog something already publishes to CloudWatch.

use async_trait::async_trait;

use super::reader::{Answers, Poll, Reader};
use crate::config::Published;
use crate::control::{Figure, Sample};
use crate::failure::{Answer, Failure};
use crate::metrics::{Metric, Query, Statistic};
use crate::scaler::{SampleRequest, Samples};
use crate::series::{Range, Series};
use crate::units::Seconds;

/// Seconds that are read, which hold three points of the slowest publisher.
const SPAN: i64 = 1800;
/// Seconds between points: the most that is allowed for, and what is assumed until there are two.
const LONGEST_PERIOD: i64 = 600;
const USUAL_PERIOD: i64 = 300;
/// Seconds by which the next point may be overdue, since CloudWatch takes minutes to show one.
const LAG: i64 = 240;
/// Seconds from a point's stamp until it is read, at the least: it is stamped with the start of its minute.
const LEAST_DELAY: i64 = 60;

pub struct CloudWatch(pub Published);

/// A metric's points, oldest first.
struct Points(Series);

impl Points {
    /// The shortest of the last gaps, since a point may have been lost.
    fn period(&self) -> i64 {
        let gaps = self
            .0
            .windows(2)
            .rev()
            .take(3)
            .map(|pair| pair[1].0 - pair[0].0);
        // A period of five minutes that drifts gives gaps of four and of six.
        gaps.min()
            .map_or(USUAL_PERIOD, |gap| {
                if gap > 60 { gap.max(USUAL_PERIOD) } else { gap }
            })
            .min(LONGEST_PERIOD)
    }

    fn is_fresh(&self, now: i64) -> bool {
        self.0.last().is_some_and(|&(at, _)| {
            now - at <= self.period() + LAG + if self.period() > 60 { 60 } else { 0 }
        })
    }

    /// How old the newest point may get before the next one shows. A point that is older already shows a longer delay.
    fn lag(&self, now: i64) -> Seconds {
        let age = self.0.last().map_or(0, |&(at, _)| now - at);
        Seconds(age.max(self.period() + LEAST_DELAY) as f64)
    }

    fn newest(&self, now: i64) -> Option<f64> {
        self.0
            .last()
            .filter(|_| self.is_fresh(now))
            .map(|&(_, value)| value)
    }

    fn at(&self, minute: i64) -> Option<f64> {
        self.0
            .iter()
            .find(|&&(at, _)| at == minute)
            .map(|&(_, value)| value)
    }

    /// A counter's newest point may still be filling. This is the one before: the start and the end of its period, and its sum.
    fn settled(&self, now: i64) -> Option<(i64, i64, f64)> {
        let &[.., (at, sum), (next, _)] = &self.0[..] else {
            return None;
        };
        let length = (next - at).min(self.period());
        self.is_fresh(now).then_some((at - length, at, sum))
    }
}

impl CloudWatch {
    /// A gauge is read by its maximum, since several workers may each publish it.
    fn metrics(&self) -> [(Option<&String>, Statistic); 5] {
        let Published {
            waiting,
            busy,
            oldest_age,
            sent,
            done,
            ..
        } = &self.0;
        let (gauge, counter) = (Statistic::Maximum, Statistic::Sum);
        [
            (Some(waiting), gauge),
            (busy.as_ref(), gauge),
            (oldest_age.as_ref(), gauge),
            (sent.as_ref(), counter),
            (done.as_ref(), counter),
        ]
    }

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
                let range = Range::last(SPAN, 60, now);
                Some(Query {
                    namespace: self.0.namespace.clone(),
                    metric,
                    statistic,
                    range,
                    account: None,
                })
            })
    }

    fn silence(&self, queue: &str, points: &Points, now: i64) -> Failure {
        let Published {
            namespace, waiting, ..
        } = &self.0;
        let remedy = match points.0.last() {
            Some(&(at, _)) => format!(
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

    fn sample(
        &self,
        queue: &str,
        answers: &mut impl Iterator<Item = Answer<Series>>,
        now: i64,
    ) -> Answer<Sample> {
        let all = self.metrics().map(|(name, _)| {
            name.and_then(|_| answers.next())
                .unwrap_or(Ok(Series::new()))
        });
        let sound = |series: Series| {
            Points(
                series
                    .into_iter()
                    .filter(|&(_, value)| value >= 0.0)
                    .collect(),
            )
        };
        let [waiting, busy, oldest_age, sent, done] = all.map(|series| series.map(sound));
        let waiting = waiting?;
        let visible = waiting
            .newest(now)
            .ok_or_else(|| self.silence(queue, &waiting, now))?;
        let by_balance = sent?.settled(now).map(|(start, end, sent)| {
            let growth = waiting
                .at(end)
                .zip(waiting.at(start))
                .map_or(0.0, |(after, before)| after - before);
            (start, end, sent - growth)
        });
        let a_minute =
            |(start, end, done): (i64, i64, f64)| done.max(0.0) * 60.0 / (end - start) as f64;
        Ok(Sample {
            at: now,
            lag: waiting.lag(now),
            waiting: Figure::Exact(visible.ceil()),
            running: Figure::if_known(busy?.newest(now).map(f64::floor)),
            oldest_wait: Figure::if_known(oldest_age?.newest(now)),
            done_last_minute: Figure::if_known(done?.settled(now).or(by_balance).map(a_minute)),
            ..Sample::default()
        })
    }
}

#[async_trait(?Send)]
impl Reader for CloudWatch {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let services = Vec::from_iter(services.iter().map(|service| service.names()));
        let now = poll.now;
        let queries: Vec<Query> = services
            .iter()
            .flatten()
            .flat_map(|queue| self.queries(queue, now))
            .collect();
        let Some(metrics) = poll.metrics else {
            return Err(Failure::other(
                "CloudWatch can be read only with an AWS account",
            ));
        };
        let answers = &mut metrics.read_metrics(&queries).await.into_iter();
        let gaps = [
            (
                self.0.busy.is_none(),
                "The broker has no busy metric, so the running jobs are unknown.",
            ),
            (
                self.0.done.is_none() && self.0.sent.is_none(),
                "The broker has no done or sent metric. Add one, or state service_time.",
            ),
        ];
        let look = |queues: &Vec<&str>| {
            let samples: Vec<_> = queues
                .iter()
                .map(|queue| self.sample(queue, answers, now))
                .collect();
            let gaps = gaps
                .iter()
                .filter(|gap| gap.0)
                .map(|gap| gap.1.into())
                .collect();
            Ok(Samples {
                gaps,
                ..Samples::of(samples.into_iter().collect::<Answer<_>>()?)
            })
        };
        Ok(services.iter().map(look).collect())
    }

    async fn known_queues(&mut self, _: &Poll<'_>) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }

    /// Each read is billed, and a metric changes no faster.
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
    assert_eq!(every(300).settled(1000), Some((300, 600, 50.0)));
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
