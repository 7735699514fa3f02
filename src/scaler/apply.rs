//! The writes of a tick: desired counts, then state.

use std::collections::HashSet;

use futures::future::join_all;

use super::tracked::{Last, MINUTE};
use super::turn::{Decided, Turn};
use super::{Action, Cloud, Datum, state};
use crate::failure::FailureKind;

/// Where ECS's rate allows too few changes, every second one is the most urgent that is left, and the others
/// go by the rota, so that nobody starves.
pub async fn counts(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    let changes = turns
        .iter()
        .enumerate()
        .flat_map(|(index, turn)| turn.changes().into_iter().map(move |change| (index, change)));
    let by_rota: Vec<_> = changes.collect();
    let mut by_urgency = by_rota.clone();
    by_urgency.sort_by(|(_, a), (_, b)| urgency(b.1, b.2).total_cmp(&urgency(a.1, a.2)));
    let mut listed = HashSet::new();
    let order =
        by_urgency.into_iter().zip(by_rota).flat_map(<[_; 2]>::from).filter(|(_, change)| listed.insert(&change.0.id));
    let updates = order.map(async |(index, (target, from, to))| (index, cloud.set_desired(target, from, to).await));
    let mut answers = join_all(updates).await;
    // Of a pair's two changes, a failure has the last word.
    answers.sort_by_key(|(_, answer)| answer.is_err());
    for (index, answer) in answers {
        let turn = &mut turns[index];
        turn.action = match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => Action::Changed,
            Err(FailureKind::Deferred | FailureKind::Superseded) => Action::Deferred,
            Err(_) => Action::Failed,
        };
        match answer {
            Err(failure) if failure.kind == FailureKind::Superseded => turn.warnings.push(failure.message),
            answer => drop(turn.noted(answer)),
        }
    }
}

/// A scale-out ranks from 0 to 1, by the share of its tasks that is missing, and a scale-in below 0.
fn urgency(from: u32, to: u32) -> f64 {
    (f64::from(to) - f64::from(from)) / f64::from(to.max(from))
}

pub async fn state(cloud: &impl Cloud, namespace: &str, turns: &mut [Turn<'_>]) {
    // Backwards, since a lane shares the count of the service that follows it.
    let mut held = None;
    let lists = turns.iter_mut().rev().map(|turn| {
        if !turn.config.is_lane {
            held = turn.counts().map(|(before, decided)| if turn.action == Action::Changed { decided } else { before });
        }
        held.map_or(Vec::new(), |desired| remember(turn, desired))
    });
    let mut lists: Vec<Vec<Datum>> = lists.collect();
    lists.reverse();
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
fn remember(turn: &mut Turn, desired: u32) -> Vec<Datum> {
    let Some(Decided { seen, outcome, memory }) = &mut turn.decided else { return Vec::new() };
    let (config, now, before) = (turn.config, turn.now, seen.tasks.desired);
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
