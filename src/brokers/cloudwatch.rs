//! Any queue whose backlog something already publishes to CloudWatch.

use super::{Account, Notes, Samples, Source};
use crate::config::Published;
use crate::failure::{Answer, Failure};
use crate::scaler::{Metric, Query, Range, Series, Statistic};
use crate::source::{Counts, Depth, Sample};
use crate::units::Seconds;

/// Seconds after which a point says nothing about the present.
const FRESH: i64 = 300;

pub struct CloudWatch<'a, A>(pub &'a A, pub &'a Published);

impl<A> CloudWatch<'_, A> {
    /// A gauge is read by its maximum, since several workers may each publish it.
    fn metrics(&self) -> [(Option<&String>, Statistic); 5] {
        let Published { waiting, busy, oldest_age, sent, done, .. } = self.1;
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
        let dimensions =
            self.1.dimensions.iter().map(move |(name, value)| (name.clone().into(), value.replace("{queue}", queue)));
        self.metrics().into_iter().filter_map(move |(name, statistic)| {
            let metric = Metric { name: name?.clone().into(), dimensions: dimensions.clone().collect() };
            Some(Query {
                namespace: self.1.namespace.clone(),
                metric,
                statistic,
                range: Range::last(FRESH, 60, now),
                account: None,
            })
        })
    }

    fn depth(&self, queue: &str, answers: &mut impl Iterator<Item = Answer<Series>>, now: i64) -> Answer<Depth> {
        let all = self.metrics().map(|(name, _)| name.and_then(|_| answers.next()).unwrap_or(Ok(Series::new())));
        let [waiting, busy, oldest_age, sent, done] = all.map(|series| {
            series.map(|series| {
                Vec::from_iter(series.into_iter().filter(|&(at, value)| now - at <= FRESH && value >= 0.0))
            })
        });
        let (waiting, newest) = (waiting?, |series: Series| series.last().map(|&(_, value)| value));
        // A counter's newest minute is still filling.
        let settled = |series: Series| series.iter().rev().nth(1).copied();
        let visible = newest(waiting.clone()).ok_or_else(|| {
            let Published { namespace, waiting, .. } = self.1;
            Failure::missing(format!(
                "{namespace} has no point of {waiting} for {queue} in the last five minutes; check its dimensions"
            ))
        })?;
        let level = |minute: i64| waiting.iter().find(|&&(at, _)| at == minute).map(|&(_, value)| value);
        let by_balance = settled(sent?)
            .map(|(at, sent)| sent - level(at).zip(level(at - 60)).map_or(0.0, |(after, before)| after - before));
        let running = newest(busy?).map(|jobs| jobs as u64);
        let counts = Counts {
            at: now,
            running,
            oldest_age: newest(oldest_age?).map(Seconds),
            done_last_minute: settled(done?).map(|(_, done)| done).or(by_balance).map(|done| done.max(0.0)),
            found: true,
            ..Counts::default()
        };
        Ok(Depth {
            visible: visible.ceil() as u64,
            in_flight: running.unwrap_or(0),
            broker: Some(counts),
            ..Depth::default()
        })
    }
}

impl<A: Account> Source for CloudWatch<'_, A> {
    async fn read(&self, services: &[Vec<&str>], _: &mut Notes, now: i64) -> Samples {
        let queries: Vec<Query> = services.iter().flatten().flat_map(|queue| self.queries(queue, now)).collect();
        let answers = &mut self.0.metrics(&queries).await.into_iter();
        let gaps = [
            (self.1.busy.is_none(), "The broker has no busy metric, so the running jobs are unknown."),
            (
                self.1.done.is_none() && self.1.sent.is_none(),
                "The broker has no done or sent metric. Add one, or state service_time.",
            ),
        ];
        let sample = |queues: &Vec<&str>| {
            let depths: Vec<_> = queues.iter().map(|queue| self.depth(queue, answers, now)).collect();
            let gaps = gaps.iter().filter(|gap| gap.0).map(|gap| gap.1.into()).collect();
            Ok(Sample { depths: depths.into_iter().collect::<Answer<_>>()?, gaps, ..Sample::default() })
        };
        Ok(services.iter().map(sample).collect())
    }

    async fn known_queues(&self, _: &mut Notes) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }
}
