//! What is read from the store when it is due: the queues' counters, and the state that other processes left.

use super::live::Live;
use crate::control::{Minute, WINDOW};
use crate::failure::Answer;
use crate::formats::state::{self, MINUTE};
use crate::metrics::{Query, Range, Series};
use crate::scaler::cache::Last;
use crate::scaler::cloud::Store;
use crate::scaler::dead_letters;
use crate::scaler::failures::SPAN;
use crate::scaler::traffic::{
    DELETED, FIELDS, Field, IN_FLIGHT, Origin, RECEIVED, foreign_account,
};

/// With essential metrics, a queue that has been empty for an hour has its metrics read this much less often.
const SLOWER_ASLEEP: i64 = 5;
/// A warm read goes back this far: the metrics of a queue that wakes lag by up to 15 minutes.
const OVERLAP: i64 = 1200;
/// Seconds between reads of a dead-letter queue's metrics.
const DEAD_LETTERS_EVERY: i64 = 295;

/// Runs several lists of queries as one batch, and hands each its own answers.
pub async fn read_together(store: &impl Store, lists: Vec<Vec<Query>>) -> Vec<Vec<Answer<Series>>> {
    let lengths: Vec<usize> = lists.iter().map(Vec::len).collect();
    let queries: Vec<Query> = lists.into_iter().flatten().collect();
    let mut answers = store.read_metrics(&queries).await.into_iter();
    lengths
        .into_iter()
        .map(|length| answers.by_ref().take(length).collect())
        .collect()
}

/// The indices of each service and each of its tiers.
pub fn tiers(fleet: &[Live]) -> impl Iterator<Item = (usize, usize)> {
    fleet
        .iter()
        .enumerate()
        .flat_map(|(index, live)| (0..live.tiers.len()).map(move |tier| (index, tier)))
}

/// Brings the caches up to date, and returns for each service whether the store answered.
pub async fn read(store: &impl Store, namespace: &str, fleet: &[Live<'_>], now: i64) -> Vec<bool> {
    let due: Vec<_> = tiers(fleet)
        .map(|(index, tier)| (index, tier, fields_due(&fleet[index], tier, now)))
        .collect();
    let recalls = tiers(fleet)
        .filter(|&(index, tier)| !fleet[index].cache.borrow().tiers[tier].recalled)
        .count();
    let lists = due.iter().flat_map(|(index, tier, fields)| {
        let live = &fleet[*index];
        let (own, cache) = (&live.tiers[*tier], &live.cache.borrow().tiers[*tier]);
        let origin = Origin {
            tier: own,
            account: live.account(),
            namespace,
        };
        let queries = |&field: &usize| {
            let span = if cache.read[field].due(OVERLAP / 2, now) {
                WINDOW
            } else {
                OVERLAP
            };
            FIELDS[field].queries(origin, Range::last(span, 60, now))
        };
        let mut recall = if cache.recalled {
            Vec::new()
        } else {
            state::queries(namespace, own, now)
        };
        state::ration(&mut recall, own, recalls);
        let dead_letters = if own.is_last() {
            dead_letter_queries(live, now)
        } else {
            Vec::new()
        };
        [
            fields.iter().flat_map(queries).collect(),
            dead_letters,
            recall,
        ]
    });
    let mut answers = read_together(store, lists.collect()).await.into_iter();
    let mut answered = vec![true; fleet.len()];
    for (index, tier, fields) in due {
        let (live, mut next) = (&fleet[index], || answers.next().unwrap_or_default());
        answered[index] &= live
            .log
            .noted(learn_traffic(live, tier, &fields, next(), now))
            .is_some();
        learn_dead_letters(live, next(), now);
        match live
            .log
            .noted(next().into_iter().collect::<Answer<Vec<Series>>>())
        {
            Some(series) if series.is_empty() => {}
            Some(series) => learn_state(live, tier, &series, now),
            None => answered[index] = false,
        }
    }

    answered
}

/// As indices into [`FIELDS`]. Arrivals come first, and are among them if any is.
fn fields_due(live: &Live, tier: usize, now: i64) -> Vec<usize> {
    let cache = &live.cache.borrow().tiers[tier];
    // Counters that we keep ourselves are read only to carry on from another process.
    if !live.config.source_keeps_history() {
        return (0..FIELDS.len())
            .filter(|&field| !cache.recalled && FIELDS[field].is_stored())
            .collect();
    }
    let minutes = &cache.memory.minutes;
    let asleep = live.sample(tier).is_some_and(|sample| sample.is_empty())
        && minutes
            .iter()
            .all(|minute| minute.sent.unwrap_or(0.0) == 0.0);
    let slower = if asleep && live.config.essential_metrics {
        SLOWER_ASLEEP
    } else {
        1
    };
    // Deliveries matter only while many fail, and are then read as often as what gets done.
    let newest = minutes
        .iter()
        .rev()
        .find_map(|minute| minute.done.zip(minute.sent));
    let falls_behind = newest.is_some_and(|(done, sent)| done < sent / 4.0);
    let piles_up = cache.memory.points.iter().rev().take(8).any(|point| {
        point.saturated > 0.0 && point.in_flight > 2.0 * point.concurrency.workers(point.running)
    });
    let every = |field: &Field| {
        if (falls_behind || piles_up) && field.name == RECEIVED.name {
            DELETED.every
        } else {
            field.every
        }
    };
    let due = |&field: &usize| {
        cache.read[field].due((every(&FIELDS[field]) * slower - 1) * 60 + MINUTE, now)
    };
    // The past count in flight serves only a new process.
    let wanted =
        |&field: &usize| FIELDS[field].name != IN_FLIGHT.name || cache.read[field] == Last(None);
    (0..FIELDS.len())
        .filter(|field| due(&0) && due(field) && wanted(field))
        .collect()
}

fn dead_letter_queries(live: &Live, now: i64) -> Vec<Query> {
    let look = live.look.as_ref().filter(|_| {
        live.cache
            .borrow()
            .dead_letters
            .1
            .due(DEAD_LETTERS_EVERY, now)
    });
    let queues = look
        .map(|look| look.dead_letters(live.config))
        .unwrap_or_default();
    dead_letters::queries(&queues, live.account(), Range::last(SPAN + 60, 60, now))
}

fn learn_dead_letters(live: &Live, answers: Vec<Answer<Series>>, now: i64) {
    if !answers.is_empty() {
        // A failure here has shown in the other reads, or is another account's refusal.
        let series = Vec::from_iter(answers.into_iter().map(Result::unwrap_or_default));
        let lately = dead_letters::arrivals(&series).values().sum();
        live.cache.borrow_mut().dead_letters = (lately, Last(Some(now)));
    }
}

fn learn_state(live: &Live, tier: usize, series: &[Series], now: i64) {
    let cache = &mut live.cache.borrow_mut().tiers[tier];
    let present = state::Live {
        tasks: live.targets[0].tasks,
        sample: live.sample(tier),
        minutes: &cache.memory.minutes,
    };
    let recalled = state::recall(live.config, series, &present, now);
    cache.memory.absorb(recalled);
    cache.memory.align(now);
    cache.recalled = true;
}

fn learn_traffic(
    live: &Live,
    tier: usize,
    fields: &[usize],
    answers: Vec<Answer<Series>>,
    now: i64,
) -> Answer<()> {
    if fields.is_empty() {
        return Ok(());
    }
    let (queues, cache) = (
        live.tiers[tier].queues,
        &mut live.cache.borrow_mut().tiers[tier],
    );
    let foreign: Vec<bool> = queues
        .iter()
        .map(|queue| foreign_account(queue, live.account()).is_some())
        .collect();
    // Being refused another account's metrics is a way of working, not an outage.
    let excused = answers
        .into_iter()
        .zip(foreign.iter().cycle())
        .map(|(answer, &foreign)| match answer {
            Err(_) if foreign && cache.memory.minutes.is_empty() => Ok(Series::new()),
            answer => answer,
        });
    let series = excused.collect::<Answer<Vec<Series>>>()?;
    let each = series.len() / fields.len();
    fields
        .iter()
        .for_each(|&field| cache.read[field] = Last(Some(now)));

    // A silent queue adds nothing to a sum while it is empty. Otherwise the sum would be too low.
    let has_messages = |index: usize| {
        live.look
            .as_ref()
            .is_some_and(|look| !look.samples[index].is_empty())
    };
    let unmetered = |&index: &usize| {
        series[index].is_empty() && (foreign[index] || (each > 1 && has_messages(index)))
    };
    cache.unmetered_queue = (0..each)
        .find(unmetered)
        .map(|index| queues[index].name.clone());
    if cache.unmetered_queue.is_some() {
        cache.memory.minutes.clear();
        return Ok(());
    }
    for (field, series) in fields
        .iter()
        .map(|&field| &FIELDS[field])
        .zip(series.chunks(each))
    {
        for (start, value) in field
            .combine(&live.tiers[tier], series)
            .into_iter()
            .filter(|&(start, _)| start + 60 <= now)
        {
            (field.store)(Minute::entry(&mut cache.memory.minutes, start), value);
        }
    }
    Ok(())
}
