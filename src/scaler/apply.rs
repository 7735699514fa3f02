//! The writes of a tick: desired counts, then state.

use futures::future::join_all;

use super::tracked::{Last, MINUTE};
use super::turn::Turn;
use super::{Action, Cloud, Datum, state};
use crate::control::Point;
use crate::failure::FailureKind;

/// Minutes of the wait that a new process writes again, to cover the metrics' lag.
const WAIT_BACKFILL: usize = 5;

pub async fn counts(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    let mut changes: Vec<(f64, u32, &mut Turn)> = Vec::new();
    for turn in turns {
        match &turn.outcome {
            Some((situation, decision)) if turn.action == Action::Proposed && !turn.config.dry_run => {
                changes.push((
                    urgency(situation.tasks.desired, decision.desired, turn.tracked.unapplied),
                    decision.desired,
                    turn,
                ));
            }
            _ => turn.tracked.unapplied = 0,
        }
    }
    changes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let updates = changes.into_iter().map(|(_, count, turn)| async move {
        let answer = cloud.set_desired(turn.config, count).await;
        (turn.action, turn.tracked.unapplied) = match &answer {
            Ok(()) => (Action::Changed, 0),
            Err(failure) if failure.kind == FailureKind::Deferred => (Action::Deferred, turn.tracked.unapplied + 1),
            Err(_) => (Action::Failed, (turn.tracked.unapplied + 1).min(1)),
        };
        turn.noted(answer);
    });
    join_all(updates).await;
}

/// A scale-out ranks from 0 to 1, by the share of its tasks that is missing, and a scale-in below 0.
/// Each tick of waiting adds enough that after four, anything ranks above whatever is new.
fn urgency(current: u32, wanted: u32, ticks_waited: u32) -> f64 {
    let missing = (f64::from(wanted) - f64::from(current)) / f64::from(wanted.max(current));
    missing + 0.5 * f64::from(ticks_waited)
}

pub async fn state(cloud: &impl Cloud, namespace: &str, turns: &mut [Turn<'_>]) {
    let lists: Vec<Vec<Datum>> = turns.iter_mut().map(remember).collect();
    let lengths: Vec<usize> = lists.iter().map(Vec::len).collect();
    let data: Vec<Datum> = lists.into_iter().flatten().collect();
    let mut answers = cloud.write_metrics(namespace, &data).await.into_iter();
    for (turn, length) in turns.iter_mut().zip(lengths) {
        for answer in answers.by_ref().take(length) {
            turn.noted(answer);
        }
    }
}

/// Adds the tick to the service's memory, and returns what of it is due in CloudWatch.
fn remember(turn: &mut Turn) -> Vec<Datum> {
    let Some((situation, decision)) = &turn.outcome else { return Vec::new() };
    let (config, now, tracked, estimate) = (turn.config, turn.now, &mut turn.tracked, &situation.estimate);
    let before = situation.tasks.desired;
    let desired = if turn.action == Action::Changed { decision.desired } else { before };
    let mut data = Vec::new();
    if desired != before && situation.recent.watched_for == 0.0 {
        // A cooldown is read back as a step in the series, so the step needs its lower end.
        data.extend(state::datum(config, state::DESIRED, now - 60, f64::from(before)));
    }
    if situation.depth.is_some() {
        let point = Point {
            at: now,
            waiting: estimate.waiting,
            busy: estimate.busy,
            desired,
            needed: decision.needed,
            arrival_rate: estimate.arrivals.map(|arrivals| arrivals.rate),
            service_time: estimate.service_time,
            startup_time: tracked.startup_time,
            caution: config.rules.promise().map(|_| estimate.caution),
        };
        tracked.memory.remember(point);
        data.extend(state::data(config, &point));
    } else {
        tracked.memory.saw_desired(now, desired);
        data.extend(state::datum(config, state::DESIRED, now, f64::from(desired)));
    }
    if !tracked.wrote_state.due(MINUTE, now) {
        return Vec::new();
    }
    tracked.wrote_state = Last(Some(now));

    if let Some(promise) = config.rules.promise() {
        let ages = tracked.memory.traffic.iter().rev().filter_map(|minute| Some((minute.start, minute.oldest_age?)));
        let ages: Vec<_> =
            ages.take_while(|&(start, _)| Some(start) > tracked.wrote_wait_for).take(WAIT_BACKFILL).collect();
        tracked.wrote_wait_for = ages.first().map(|&(start, _)| start).or(tracked.wrote_wait_for);
        let share = |(start, age): (i64, f64)| {
            state::datum(config, state::WAIT_VS_PROMISE, start, 100.0 * age / promise.max_wait.max(1.0))
        };
        data.extend(ages.into_iter().filter_map(share));
    }
    data
}
