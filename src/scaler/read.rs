//! The reads of every tick: queues and counts, which are live, and then state and counters.

use futures::future::join;

use super::cache::{Last, MINUTE};
use super::cloud::{Cloud, Query, Range, Series};
use super::failures::{SPAN, rises};
use super::managed::Managed;
use super::state;
use super::traffic::{DELETED, FIELDS, Field, IN_FLIGHT, Origin, RECEIVED, VISIBLE, foreign_account};
use crate::config::Queue;
use crate::control::{Minute, WINDOW};
use crate::failure::Answer;

/// With essential metrics, a queue that has been empty for an hour has its metrics read this much less often.
const SLOWER_ASLEEP: i64 = 5;
/// A warm read goes back this far: the metrics of a queue that wakes lag by up to 15 minutes.
const OVERLAP: i64 = 1200;
/// Seconds between reads of a dead-letter queue's depth.
const DEAD_LETTERS_EVERY: i64 = 295;

pub async fn live(cloud: &impl Cloud, fleet: &mut [Managed<'_>]) {
    let Some(now) = fleet.first().map(|managed| managed.now) else { return };
    let targets: Vec<_> = fleet.iter().flat_map(|managed| managed.config.targets()).collect();
    let queues: Vec<&[Queue]> = fleet.iter().map(|managed| &managed.config.queues[..]).collect();
    let (services, samples) = join(cloud.services(&targets, now), cloud.samples(&queues, now)).await;
    let mut services = services.into_iter();
    for (managed, sample) in fleet.iter_mut().zip(samples) {
        let own: Vec<_> = services.by_ref().take(managed.config.targets().count()).collect();
        managed.services = managed.noted(own.into_iter().collect()).unwrap_or_default();
        managed.errors.extend(managed.services.iter().filter_map(|service| service.doubt.clone()));
        managed.sample = managed.noted(sample);
    }
}

/// Runs several lists of queries as one batch, and hands each its own answers.
pub async fn read_together(cloud: &impl Cloud, lists: Vec<Vec<Query>>) -> Vec<Vec<Answer<Series>>> {
    let lengths: Vec<usize> = lists.iter().map(Vec::len).collect();
    let queries: Vec<Query> = lists.into_iter().flatten().collect();
    let mut answers = cloud.read_metrics(&queries).await.into_iter();
    lengths.into_iter().map(|length| answers.by_ref().take(length).collect()).collect()
}

/// (service, tier) of every service that could be described.
pub fn tiers(fleet: &[Managed]) -> impl Iterator<Item = (usize, usize)> {
    let described = fleet.iter().enumerate().filter(|(_, managed)| !managed.services.is_empty());
    described.flat_map(|(index, managed)| (0..managed.tiers.len()).map(move |tier| (index, tier)))
}

pub async fn metrics(cloud: &impl Cloud, namespace: &str, fleet: &mut [Managed<'_>]) {
    let due: Vec<_> = tiers(fleet).map(|(index, tier)| (index, tier, fields_due(&fleet[index], tier))).collect();
    let lists = due.iter().flat_map(|(index, tier, fields)| {
        let (managed, now) = (&fleet[*index], fleet[*index].now);
        let (own, cache) = (&managed.tiers[*tier], &managed.cache.tiers[*tier]);
        let origin = Origin { tier: own, account: managed.account(), namespace };
        let queries = |&field: &usize| {
            let span = if cache.read[field].due(OVERLAP / 2, now) { WINDOW } else { OVERLAP };
            FIELDS[field].queries(origin, Range::last(span, 60, now))
        };
        let recall = if cache.recalled { Vec::new() } else { state::queries(namespace, own, now) };
        let dead_letters = if own.is_last() { dead_letter_queries(managed) } else { Vec::new() };
        [fields.iter().flat_map(queries).collect(), dead_letters, recall]
    });
    let mut answers = read_together(cloud, lists.collect()).await.into_iter();
    let mut stored = Vec::new();
    for (index, tier, fields) in due {
        let (managed, mut next) = (&mut fleet[index], || answers.next().unwrap_or_default());
        learn_traffic(managed, tier, &fields, next());
        learn_dead_letters(managed, next());
        match managed.noted(next().into_iter().collect::<Answer<Vec<Series>>>()) {
            Some(series) if !series.is_empty() => stored.push((index, tier, series)),
            Some(_) => {}
            None => managed.metrics_read = false,
        }
    }

    // The packed state is 3,600 points, so it is read only where it is the setting, or the other form is lacking.
    let packed = stored.iter().map(|(index, tier, series)| {
        state::packed_query(namespace, &fleet[*index].tiers[*tier], series, fleet[*index].now)
    });
    let packed = read_together(cloud, packed.map(Vec::from_iter).collect()).await;
    for ((index, tier, series), packed) in stored.into_iter().zip(packed) {
        learn_state(&mut fleet[index], tier, &series, packed.into_iter().next().unwrap_or(Ok(Series::new())));
    }
}

/// As indices into [`FIELDS`]. Arrivals come first, and are among them if any is.
fn fields_due(managed: &Managed, tier: usize) -> Vec<usize> {
    let cache = &managed.cache.tiers[tier];
    // A broker's counters are our own, so they are read only to carry on from another process.
    if managed.config.broker().is_some() {
        return (0..FIELDS.len()).filter(|&field| !cache.recalled && FIELDS[field].is_stored()).collect();
    }
    let asleep = managed.depth(tier).is_some_and(|depth| depth.is_empty())
        && cache.reader.minutes.iter().all(|minute| minute.sent.unwrap_or(0.0) == 0.0);
    let slower = if asleep && managed.config.essential_metrics { SLOWER_ASLEEP } else { 1 };
    // Deliveries matter only when little gets done, and are then read as often as what does.
    let newest = cache.reader.minutes.iter().rev().find_map(|minute| minute.done.zip(minute.sent));
    let falls_behind = newest.is_some_and(|(done, sent)| done < sent / 4.0);
    let every = |field: &Field| if falls_behind && field.name == RECEIVED.name { DELETED.every } else { field.every };
    let due = |&field: &usize| cache.read[field].due((every(&FIELDS[field]) * slower - 1) * 60 + MINUTE, managed.now);
    // The past count in flight serves only a new process.
    let wanted = |&field: &usize| FIELDS[field].name != IN_FLIGHT.name || cache.read[field] == Last(None);
    (0..FIELDS.len()).filter(|field| due(&0) && due(field) && wanted(field)).collect()
}

fn dead_letter_queries(managed: &Managed) -> Vec<Query> {
    let Some(sample) =
        managed.sample.as_ref().filter(|_| managed.cache.dead_letters.read.due(DEAD_LETTERS_EVERY, managed.now))
    else {
        return Vec::new();
    };
    let range = Range::last(SPAN + 60, 60, managed.now);
    sample.dead_letters(managed.config).iter().map(|queue| VISIBLE.of_sqs(queue, managed.account(), range)).collect()
}

fn learn_dead_letters(managed: &mut Managed, answers: Vec<Answer<Series>>) {
    if !answers.is_empty() {
        // A failure here has shown in the other reads, or is another account's refusal.
        let lately = answers.iter().flatten().flat_map(rises).map(|(_, messages)| messages).sum();
        (managed.cache.dead_letters.lately, managed.cache.dead_letters.read) = (lately, Last(Some(managed.now)));
    }
}

fn learn_state(managed: &mut Managed, tier: usize, series: &[Series], packed: Answer<Series>) {
    let Some(packed) = managed.noted(packed) else {
        managed.metrics_read = false;
        return;
    };
    let (tasks, depth) = (managed.services[0].tasks, managed.depth(tier));
    let cache = &mut managed.cache.tiers[tier];
    let live = state::Live { tasks, depth, minutes: &cache.reader.minutes };
    cache.memory.absorb(state::recall(managed.config, series, &packed, &live, managed.now));
    cache.memory.align(managed.now);
    cache.reader.recall_parked(&cache.memory);
    cache.recalled = true;
}

fn learn_traffic(managed: &mut Managed, tier: usize, fields: &[usize], answers: Vec<Answer<Series>>) {
    if fields.is_empty() {
        return;
    }
    let (queues, now) = (managed.tiers[tier].queues, managed.now);
    let foreign: Vec<bool> = queues.iter().map(|queue| foreign_account(queue, managed.account()).is_some()).collect();
    // Being refused another account's metrics is a way of working, not an outage.
    let excused = answers.into_iter().zip(foreign.iter().cycle()).map(|(answer, &foreign)| match answer {
        Err(_) if foreign && managed.cache.tiers[tier].reader.minutes.is_empty() => Ok(Series::new()),
        answer => answer,
    });
    let series = excused.collect::<Answer<Vec<Series>>>();
    let Some(series) = managed.noted(series) else {
        managed.metrics_read = false;
        return;
    };
    let (cache, each) = (&mut managed.cache.tiers[tier], series.len() / fields.len());
    fields.iter().for_each(|&field| cache.read[field] = Last(Some(now)));

    // A silent queue adds nothing to a sum while it is empty. Otherwise the sum would be too low.
    let has_messages = |index: usize| managed.sample.as_ref().is_some_and(|sample| !sample.depths[index].is_empty());
    let unmetered = |&index: &usize| series[index].is_empty() && (foreign[index] || (each > 1 && has_messages(index)));
    cache.unmetered_queue = (0..each).find(unmetered).map(|index| queues[index].name.clone());
    if cache.unmetered_queue.is_some() {
        return cache.reader.minutes.clear();
    }
    for (field, series) in fields.iter().map(|&field| &FIELDS[field]).zip(series.chunks(each)) {
        for (start, value) in
            field.combine(&managed.tiers[tier], series).into_iter().filter(|&(start, _)| start + 60 <= now)
        {
            (field.store)(Minute::entry(&mut cache.reader.minutes, start), value);
        }
    }
}
