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
    let change = |(index, turn): (usize, &Turn)| {
        let (from, to) = turn.counts().filter(|(from, to)| from != to && !turn.config.dry_run)?;
        Some((index, from, to))
    };
    let by_rota: Vec<(usize, u32, u32)> = turns.iter().enumerate().filter_map(change).collect();
    let mut by_urgency = by_rota.clone();
    by_urgency.sort_by(|a, b| urgency(b.1, b.2).total_cmp(&urgency(a.1, a.2)));
    let mut listed = HashSet::new();
    let order = by_urgency.into_iter().zip(by_rota).flat_map(<[_; 2]>::from).filter(|change| listed.insert(change.0));
    let updates = order.map(|(index, from, to)| {
        let config = turns[index].config;
        async move { (index, cloud.set_desired(config, from, to).await) }
    });
    for (index, answer) in join_all(updates).await {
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
