//! The guards. ECS stops busy and idle tasks alike, so the count is all that protects work.
//!
//! Under `auto`, stopping a task is expected to cut off its jobs times the chance that each outlasts the
//! stop timeout. A budget of cuts accrues with the jobs that get done, and the last hour's stops spend it.

use super::exposure::Exposure;
use crate::control::evidence::Evidence;
use crate::control::memory::WINDOW;
use crate::control::observation::{Depth, StopFacts};
use crate::control::queue::Queue;
use crate::control::reason::{Reason, Remedy};
use crate::control::rules::Guard;
use crate::units::{MINUTE, Rate, Seconds};

/// Without `max_interrupted`: the share of jobs that may be cut off if they nearly always end in time,
/// and the chance of outlasting the timeout up to which they count as such.
const DEFAULT_BUDGET: f64 = 1e-4;
pub const NEARLY_ALWAYS: f64 = 0.1;
/// The cuts that really happen scatter around those expected.
const BUDGET_USED: f64 = 0.9;

/// The count below which the guard lets no scale-in go, and why. The policy asks for `wanted`.
pub fn floor(evidence: &Evidence, depth: &Depth, queue: &Queue, exposure: Exposure, wanted: u32) -> (u32, Reason) {
    let (rules, stop, current) = (evidence.rules, evidence.seen.stop, evidence.seen.tasks.desired);
    let occupied = rules.tasks(queue.jobs);
    let in_flight = (occupied, Reason::GuardInFlight { tasks: occupied });
    let protected = |count: u32| (occupied.max(count), Reason::GuardProtected { protected: count, occupied });
    let unknown = (current, Reason::ProtectionUnknown);
    let working = depth.in_flight > 0 || queue.jobs > 0.0;
    match rules.guard {
        Guard::None | Guard::Agent => (0, in_flight.1),
        Guard::InFlight => in_flight,
        Guard::Protected => stop.protected_tasks.map_or(unknown, protected),
        Guard::Idle => {
            (if working { current } else { 0 }, Reason::GuardIdle { in_flight: depth.in_flight, chosen: true })
        }
        Guard::Auto if stop.agent || !working => (0, in_flight.1),
        Guard::Auto => {
            let Some(timeout) = stop.timeout else { return (current, Reason::StopTimeoutUnknown) };
            let chance = exposure.chance(timeout);
            let affordable = current.saturating_sub(affordable_stops(evidence, queue, chance));
            match stop.protected_tasks {
                // What another member of its pool is owed is given back, even though it has work for it.
                _ if affordable <= wanted && evidence.seen.claims.pool.is_some_and(|pool| pool.share <= wanted) => {
                    (0, in_flight.1)
                }
                _ if affordable <= wanted.max(occupied)
                    && evidence.seen.claims.pool.is_none_or(|pool| pool.share > wanted) =>
                {
                    in_flight
                }
                None => unknown,
                Some(0) => {
                    let remedies = remedies(stop, exposure);
                    (affordable, Reason::GuardCuts { held: affordable - wanted, chance, timeout, remedies })
                }
                Some(count) => protected(count),
            }
        }
    }
}

fn affordable_stops(evidence: &Evidence, queue: &Queue, chance: f64) -> u32 {
    let (rules, points) = (evidence.rules, evidence.points);
    let budget = rules.max_interrupted.unwrap_or(if chance <= NEARLY_ALWAYS { DEFAULT_BUDGET } else { 0.0 });
    let cuts = |stops: u32, busy: f64, running: u32| f64::from(stops) * chance * busy / f64::from(running.max(1));
    let steps = points.windows(2).map(|pair| (pair[0].desired.saturating_sub(pair[1].desired), pair[1]));
    let spent: f64 = steps.map(|(stops, point)| cuts(stops, point.busy, point.running)).sum();

    let done: Vec<f64> = evidence.seen.traffic.iter().filter_map(|minute| minute.deleted).collect();
    let pace = Rate::of(done.iter().sum(), MINUTE * done.len().max(1) as f64);
    // Where one stop costs more than an hour earns, the time since the last one counts.
    let last_change = evidence.memory.scaled_in_at.or(evidence.memory.scaled_out_at);
    let saved_for = evidence
        .watched_for()
        .max(last_change.map_or(Seconds::ZERO, |at| evidence.age(at)).min(Seconds(24.0 * WINDOW as f64)));
    let left = budget * BUDGET_USED * (pace * saved_for) - spent;
    // A job that is sure to end in time costs nothing, whatever the budget.
    let each = cuts(1, queue.jobs, evidence.seen.tasks.running);
    if each < 1e-9 { u32::MAX } else { (left / each) as u32 }
}

/// Cheapest first.
pub fn remedies(stop: StopFacts, exposure: Exposure) -> Vec<Remedy> {
    if stop.group {
        return vec![Remedy::TerminateHook, Remedy::Budget];
    }
    let longest = if stop.fargate { StopFacts::LONGEST_ON_FARGATE } else { Seconds(f64::INFINITY) };
    let enough = exposure.time_left.map(|time_left| Seconds((time_left.0 * -NEARLY_ALWAYS.ln() * 2.0).ceil()));
    let longer = enough
        .map(|enough| enough.min(longest))
        .filter(|&timeout| Some(timeout) > stop.timeout && exposure.chance(timeout) <= NEARLY_ALWAYS);
    let longer = longer.map(|timeout| Remedy::StopTimeout { timeout });
    longer.into_iter().chain([Remedy::Agent, Remedy::TaskProtection, Remedy::Budget]).collect()
}
