//! The first three steps of a plan, which look at one service alone: reconcile, estimate and demand.

use std::iter::zip;

use super::allocate::{Limits, QueueNeed, Request, TierPlan, Work, combined_tasks};
use super::capacity::{concurrency, parked};
use super::concurrency::Concurrency;
use super::demand::{demand, weights};
use super::doubt::Doubt;
use super::estimate::{Workload, estimate};
use super::observation::{Observation, Parking};
use super::reading::Reading;
use super::reconcile::{Reconciled, reconcile};
use super::snapshot::{Snapshot, Tasks};

/// Returns what a service asks of the last step, in which it meets its bounds and the other services.
pub fn assess(snapshot: &Snapshot) -> Request<'_> {
    let limits = Limits::new(snapshot);
    let tasks = combined_tasks(snapshot);
    let unread = observations_without_readings(snapshot, limits, tasks);
    let samples = snapshot.tiers.iter().map(|tier| tier.sample.as_ref());
    let reconciled =
        Vec::from_iter(zip(samples, &unread).map(|(sample, unread)| reconcile(sample, unread)));
    let observations =
        Vec::from_iter(zip(&reconciled, &unread).map(|(tier, unread)| observe(tier, unread)));

    // Only all queues together show what a task holds.
    let last = snapshot.tiers.len() - 1;
    let whole = observations[last].as_ref();
    let concurrency = whole.map_or(unread[last].concurrency, concurrency::learn);
    let stated_before = snapshot.whole().memory.stated_concurrency;
    let stated_concurrency = whole.map_or(stated_before, concurrency::stated);
    let concurrency_doubt = whole.and_then(|whole| concurrency::doubt(whole, concurrency));
    let mut works = estimate_and_demand(&observations, concurrency);
    allow_for_weights(snapshot, &mut works);

    let mut tiers = Vec::new();
    for (reconciled, work) in zip(reconciled, works) {
        let mut doubts = reconciled.doubts;
        if tiers.len() == last {
            doubts.extend(concurrency_doubt);
        }
        let lateness = work.as_ref().and_then(|work| work.workload.lateness);
        if lateness.is_some_and(|lateness| lateness.is_unknown) {
            doubts.push(Doubt::WaitsUnknown);
        }
        tiers.push(TierPlan {
            work,
            memory: reconciled.memory,
            stated_concurrency,
            doubts,
        });
    }
    let neediest = neediest(snapshot, &tiers[..last], tasks.desired);
    Request {
        snapshot,
        limits,
        tasks,
        tiers,
        neediest,
    }
}

/// Returns what is known of each tier before its sample is looked at. The concurrency is still the last tick's.
fn observations_without_readings(
    snapshot: &Snapshot,
    limits: Limits,
    tasks: Tasks,
) -> Vec<Observation<'_>> {
    let whole = snapshot.whole();
    let first_guess = whole.rules.first_concurrency();
    let can_scale_out = !snapshot.dry_run
        && !snapshot.is_paused()
        && tasks.running < limits.most().min(limits.bounds.max)
        && !whole.memory.pool_was_short;
    let tiers = snapshot.tiers.iter().enumerate();
    Vec::from_iter(tiers.map(|(index, tier)| Observation {
        now: snapshot.now,
        rules: &tier.rules,
        tuning: tier.rules.tuning,
        memory: &tier.memory,
        reading: Reading::default(),
        parking: Parking::default(),
        tasks,
        concurrency: whole.memory.concurrency().unwrap_or(first_guess),
        least_count: limits.least(),
        pace: snapshot.pace,
        outlook: tier.outlook,
        cutoff: snapshot.cutoff,
        load_ahead: 0.0,
        waiting_ahead: 0.0,
        done_ahead: 0.0,
        service_time_ahead: None,
        is_whole: index + 1 == snapshot.tiers.len(),
        can_scale_out,
    }))
}

/// Returns a tier's observation with its reading, or `None` if it has no reading.
pub fn observe<'a>(tier: &'a Reconciled, unread: &Observation<'a>) -> Option<Observation<'a>> {
    let read = Observation {
        reading: tier.reading?,
        memory: &tier.memory,
        ..*unread
    };
    Some(Observation {
        parking: parked::signs(&read),
        ..read
    })
}

/// Runs the second and the third step for each tier in turn, since a tier needs the workload of the one before it.
fn estimate_and_demand(
    observations: &[Option<Observation>],
    concurrency: Concurrency,
) -> Vec<Option<Work>> {
    let mut works: Vec<Option<Work>> = Vec::new();
    let mut done_ahead = 0.0;
    for observation in observations {
        let ahead = works.last().and_then(|work| Some(&work.as_ref()?.workload));
        let work = observation.map(|observation| {
            let observation = Observation {
                concurrency,
                load_ahead: ahead.and_then(Workload::smoothed_load).unwrap_or(0.0),
                waiting_ahead: ahead.map_or(0.0, |workload| workload.waiting),
                done_ahead,
                service_time_ahead: ahead.and_then(|workload| workload.service_time),
                ..observation
            };
            let workload = estimate(&observation);
            Work {
                reading: observation.reading,
                demand: demand(&observation, &workload),
                workload,
            }
        });
        works.push(work);
        done_ahead = observation.map_or(0.0, |observation| observation.memory.done_counts().sum());
    }
    works
}

/// Raises the demand of each earlier tier whose workers take from their queues by weight.
fn allow_for_weights(snapshot: &Snapshot, works: &mut [Option<Work>]) {
    let [earlier @ .., Some(whole)] = works else {
        return;
    };
    for (tier, work) in zip(&snapshot.tiers, earlier) {
        let share = tier.sample.as_ref().and_then(|sample| sample.workers.share);
        if let (Some(share), Some(work)) = (share, work) {
            let demand = &mut work.demand;
            weights::allow_for(share, &tier.rules, &work.workload, &whole.workload, demand);
        }
    }
}

/// Returns the queue among the earlier tiers whose demand makes the highest count of the `current` one.
fn neediest(snapshot: &Snapshot, earlier: &[TierPlan], current: u32) -> Option<QueueNeed> {
    let needs = zip(&snapshot.tiers, earlier).filter_map(|(tier, plan)| {
        Some(QueueNeed {
            queue: tier.queue.clone()?,
            tasks: plan.work.as_ref()?.demand.count_from(current),
        })
    });
    needs.max_by_key(|need| need.tasks)
}
