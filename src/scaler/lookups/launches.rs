//! Looking up how long tasks take to start.

use futures::future::join_all;

use super::budget::Budget;
use super::candidate::Candidate;
use crate::control::pace::{DEFAULT_STARTUP_TIME, Launches};
use crate::failure::Answer;
use crate::last::Last;
use crate::scaler::facts::{Facts, LOOK_UP_AGAIN};
use crate::scaler::seams::Target;

/// The services that are looked up for each second between ticks.
const PER_SECOND: f64 = 0.5;

/// Returns the launches of the services that are due.
pub async fn look_up<'a>(
    target: &dyn Target,
    candidates: &[Candidate<'a>],
    facts: &[Facts],
    budget: Budget,
    now: i64,
) -> Vec<(Candidate<'a>, Answer<Launches>)> {
    let mut due = candidates.to_vec();
    due.retain(|candidate| is_due(candidate, &facts[candidate.service.place], now));
    let chosen = budget.choose(due, PER_SECOND, |candidate| {
        facts[candidate.service.place].launches_tried
    });
    let ask = async |candidate: Candidate<'a>| {
        (candidate, target.launches(candidate.service.config).await)
    };
    join_all(chosen.into_iter().map(ask)).await
}

/// Keeps the mean time that the launches took.
pub fn keep(candidate: Candidate, launches: &Launches, facts: &mut Facts, now: i64) {
    let config = candidate.service.config;
    let usual = facts.launch_time.or(candidate.memory().launch_time);
    // A fallback stands in for pending tasks, and would wait ever longer if they counted.
    let measured = match config.overflow {
        Some(_) => launches.mean(),
        None => launches.mean_so_far(usual, now, config.rules.tuning),
    };
    facts.launch_time = measured.or(facts.launch_time);
    facts.launches_tried = Last::at(now);
}

/// Returns true once at first, and after that only when there are new tasks to learn from.
fn is_due(candidate: &Candidate, facts: &Facts, now: i64) -> bool {
    let config = candidate.service.config;
    let needs_startup_time = match config.rules.promise() {
        Some(promise) => promise.startup_time.is_none(),
        None => !config.schedules.is_empty() || config.overflow.is_some(),
    };
    if !needs_startup_time {
        return false;
    }

    let tasks = candidate.service.targets[0].tasks;
    let tuning = config.rules.tuning;
    let memory = candidate.memory();
    let known = facts.launch_time.or(memory.launch_time);
    let falls_short_of =
        |asked: u32| tuning.are_too_many_missing(asked.saturating_sub(tasks.running), asked);
    let has_launched = memory
        .scaled_out_at
        .is_some_and(|at| now - at < LOOK_UP_AGAIN);

    // A scale-out is measured once its tasks are running.
    let is_measurable = tasks.running > 0
        && (!falls_short_of(tasks.desired) || known.is_none())
        && facts.launches_tried.is_due(LOOK_UP_AGAIN, now)
        && (facts.launch_time.is_none() || has_launched);

    // A scale-out that has taken clearly longer than expected is measured each minute.
    let expected = known.unwrap_or_default().max(DEFAULT_STARTUP_TIME);
    let long_asked =
        memory.least_within(expected * tuning.clear_factor, now, |point| point.desired);
    let is_slow = config.overflow.is_none()
        && has_launched
        && falls_short_of(long_asked.min(tasks.desired))
        && facts.launches_tried.is_due(60, now);
    is_measurable || is_slow
}
