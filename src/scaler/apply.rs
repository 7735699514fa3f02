//! The writes of a tick: desired counts, then state.

use futures::future::join_all;

use super::tracked::{Last, MINUTE};
use super::turn::{Decided, Turn};
use super::{Action, Cloud, Datum, state};
use crate::failure::FailureKind;

pub async fn counts(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    let mut changes: Vec<(f64, u32, &mut Turn)> = Vec::new();
    for turn in turns {
        match turn.counts() {
            Some((current, wanted)) if current != wanted && !turn.config.dry_run => {
                changes.push((urgency(current, wanted, turn.tracked.unapplied), wanted, turn));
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

/// Notes the count that ECS now holds, and returns what of the tick is due in CloudWatch.
fn remember(turn: &mut Turn) -> Vec<Datum> {
    let Some(Decided { seen, outcome, memory }) = &mut turn.decided else { return Vec::new() };
    let (config, now, before) = (turn.config, turn.now, seen.tasks.desired);
    let desired = if turn.action == Action::Changed { outcome.decision.desired } else { before };
    memory.saw_desired(now, desired);
    if !turn.tracked.wrote_state.due(MINUTE, now) {
        return Vec::new();
    }
    turn.tracked.wrote_state = Last(Some(now));
    let mut data = state::data(config, now, desired, seen.depth.map(|_| (&*outcome, &memory.learnt)));
    if desired != before && memory.unbroken(now).is_empty() {
        // A cooldown is read back as a step in the series, so the step needs its lower end.
        data.extend(state::data(config, now - 60, before, None));
    }
    data
}
