//! What an owner can change so that the guard lets a service scale in.

use super::budget::{BUDGET_IF_LOST, harmless_chance};
use crate::control::estimate::Exposure;
use crate::control::reason::Remedy;
use crate::control::snapshot::{Hold, StopFacts};
use crate::units::Seconds;

/// Returns the remedies that suit a target and its jobs, cheapest first.
pub fn remedies(stop: StopFacts, exposure: Exposure, loses_cut_jobs: bool) -> Vec<Remedy> {
    let longer = helpful_timeout(stop, exposure, loses_cut_jobs);
    let by_timeout = if stop.is_shutdown_timeout {
        longer.map(|timeout| Remedy::WorkerTimeout { timeout })
    } else if stop.hold == Hold::ByHook {
        None
    } else if stop.ambiguous {
        Some(Remedy::NameContainer)
    } else {
        longer.map(|timeout| Remedy::StopTimeout { timeout })
    };
    let mut remedies = Vec::from_iter(by_timeout);
    match stop.hold {
        _ if stop.on_kubernetes => {}
        Hold::ByHook => remedies.push(Remedy::TerminateHook),
        Hold::ByProtection => remedies.extend([Remedy::Agent, Remedy::TaskProtection]),
    }
    remedies.push(if loses_cut_jobs {
        Remedy::LateAcknowledgement
    } else {
        Remedy::Budget
    });
    remedies
}

/// Returns a longer timeout that nearly every job would end within, or the longest possible one if that still helps.
fn helpful_timeout(stop: StopFacts, exposure: Exposure, loses_cut_jobs: bool) -> Option<Seconds> {
    let harmless = harmless_chance(loses_cut_jobs);
    let negligible = if loses_cut_jobs {
        BUDGET_IF_LOST
    } else {
        harmless.powi(2)
    };
    let mut timeout = Seconds((exposure.time_left?.0 * -negligible.ln()).ceil());
    if stop.fargate {
        let for_requeueing = if stop.is_shutdown_timeout {
            StopFacts::REQUEUE_TIME
        } else {
            Seconds::ZERO
        };
        timeout = timeout.min(StopFacts::LONGEST_ON_FARGATE - for_requeueing);
    }
    (Some(timeout) > stop.timeout && exposure.chance(timeout) <= harmless).then_some(timeout)
}
