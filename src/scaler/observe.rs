//! The reads of every tick: depth and counts, which are live, then state and rates.

use futures::future::{join, join_all};

use super::cloud::{Cloud, Query, Range, Series, Service};
use super::state;
use super::tracked::{Last, MINUTE};
use super::traffic::{FIELDS, IN_FLIGHT, foreign_account};
use super::turn::Turn;
use crate::control::{Minute, WINDOW};
use crate::failure::Answer;

/// With essential metrics, a queue that has been empty for an hour has its metrics read this much less often.
const SLOWER_ASLEEP: i64 = 5;
/// A warm read goes back this far: the metrics of a queue that wakes lag by up to 15 minutes.
const OVERLAP: i64 = 1200;

pub async fn live(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    let Some(now) = turns.first().map(|turn| turn.now) else { return };
    let targets: Vec<_> = turns.iter().flat_map(|turn| turn.config.targets()).collect();
    let depths = turns.iter().map(|turn| join_all(turn.config.queues.iter().map(|queue| cloud.depth(queue))));
    let (services, depths) = join(cloud.services(&targets, now), join_all(depths)).await;
    let mut services = services.into_iter();
    for (turn, depths) in turns.iter_mut().zip(depths) {
        turn.learn_parts(services.by_ref().take(turn.config.targets().count()).collect());
        turn.depths = turn.noted(depths.into_iter().collect());
    }
}

/// Runs several services' queries as one batch, and hands each its own answers.
pub async fn read_together(cloud: &impl Cloud, lists: Vec<Vec<Query>>) -> Vec<Vec<Answer<Series>>> {
    let lengths: Vec<usize> = lists.iter().map(Vec::len).collect();
    let queries: Vec<Query> = lists.into_iter().flatten().collect();
    let mut answers = cloud.read_metrics(&queries).await.into_iter();
    lengths.into_iter().map(|length| answers.by_ref().take(length).collect()).collect()
}

pub async fn metrics(cloud: &impl Cloud, namespace: &str, turns: &mut [Turn<'_>]) {
    let mut turns: Vec<&mut Turn> = turns.iter_mut().filter(|turn| turn.service.is_some()).collect();
    let due: Vec<Vec<usize>> = turns.iter().map(|turn| fields_due(turn)).collect();
    let lists = turns.iter().zip(&due).flat_map(|(turn, fields)| {
        let recall = if turn.tracked.recalled { Vec::new() } else { state::queries(namespace, turn.config, turn.now) };
        let queries = |&field: &usize| {
            let span = if turn.tracked.read[field].due(OVERLAP / 4, turn.now) { WINDOW } else { OVERLAP };
            FIELDS[field].queries(&turn.config.queues, account(turn), Range::last(span, 60, turn.now))
        };
        [fields.iter().flat_map(queries).collect(), recall]
    });
    let mut answers = read_together(cloud, lists.collect()).await.into_iter();
    for (turn, fields) in turns.iter_mut().zip(due) {
        learn_traffic(turn, &fields, answers.next().unwrap_or_default());
        learn_state(turn, answers.next().unwrap_or_default());
    }
}

pub fn account<'a>(turn: &'a Turn) -> Option<&'a str> {
    turn.service.as_ref()?.account.as_deref()
}

/// As indices into [`FIELDS`]. Arrivals come first, and are among them if any is.
fn fields_due(turn: &Turn) -> Vec<usize> {
    let tracked = &turn.tracked;
    let asleep = turn.depth().is_some_and(|depth| depth.is_empty())
        && tracked.traffic.iter().all(|minute| minute.sent.unwrap_or(0.0) == 0.0);
    let slower = if asleep && turn.config.essential_metrics { SLOWER_ASLEEP } else { 1 };
    let due = |&field: &usize| tracked.read[field].due((FIELDS[field].every * slower - 1) * 60 + MINUTE, turn.now);
    // The past count in flight serves only for a first service time.
    let wanted = |&field: &usize| FIELDS[field].name != IN_FLIGHT.name || tracked.read[field] == Last(None);
    (0..FIELDS.len()).filter(|field| due(&0) && due(field) && wanted(field)).collect()
}

fn learn_state(turn: &mut Turn, answers: Vec<Answer<Series>>) {
    let Some(Service { tasks, .. }) = turn.service.as_ref().filter(|_| !turn.tracked.recalled).cloned() else { return };
    let Some(series) = turn.noted(answers.into_iter().collect::<Answer<Vec<Series>>>()) else {
        turn.metrics_read = false;
        return;
    };
    let witness = state::Witness { tasks, depth: turn.depth(), traffic: &turn.tracked.traffic };
    turn.tracked.memory.absorb(state::recall(turn.config, &series, &witness, turn.now));
    turn.tracked.memory.align(turn.now);
    turn.tracked.recalled = true;
}

fn learn_traffic(turn: &mut Turn, fields: &[usize], answers: Vec<Answer<Series>>) {
    if fields.is_empty() {
        return;
    }
    let queues = &turn.config.queues;
    let foreign: Vec<bool> = queues.iter().map(|queue| foreign_account(queue, account(turn)).is_some()).collect();
    // Being refused another account's metrics is a way of working, not an outage.
    let excused = answers.into_iter().zip(foreign.iter().cycle()).map(|(answer, &foreign)| match answer {
        Err(_) if foreign && turn.tracked.traffic.is_empty() => Ok(Series::new()),
        answer => answer,
    });
    let series = excused.collect::<Answer<Vec<Series>>>();
    let Some(series) = turn.noted(series) else {
        turn.metrics_read = false;
        return;
    };
    let tracked = &mut turn.tracked;
    fields.iter().for_each(|&field| tracked.read[field] = Last(Some(turn.now)));

    // A silent queue adds nothing to a sum while it is empty. Otherwise the sum would be too low.
    let has_messages = |index: usize| turn.depths.as_ref().is_some_and(|depths| !depths[index].is_empty());
    let unmetered =
        |&index: &usize| series[index].is_empty() && (foreign[index] || (queues.len() > 1 && has_messages(index)));
    tracked.unmetered_queue = (0..queues.len()).find(unmetered).map(|index| queues[index].name.clone());
    if tracked.unmetered_queue.is_some() {
        return tracked.traffic.clear();
    }
    for (field, series) in fields.iter().map(|&field| &FIELDS[field]).zip(series.chunks(queues.len())) {
        for (start, value) in field.combine(series).into_iter().filter(|&(start, _)| start + 60 <= turn.now) {
            (field.store)(Minute::entry(&mut tracked.traffic, start), value);
        }
    }
}
