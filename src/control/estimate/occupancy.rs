//! What the messages in flight are doing.
//!
//! In flight is more than busy. A message that failed stays in flight until its visibility timeout,
//! and a worker that receives in batches holds messages that it has not begun.

use super::Evidence;
use crate::control::{Depth, Minute};

/// ReceiveMessage hands a worker at most this many.
pub const LARGEST_BATCH: f64 = 10.0;
/// Minutes at each end of the window over which a passing backlog in workers' hands is looked past.
const EDGE: usize = 5;

pub struct Occupancy {
    pub waiting: f64,
    pub occupied: f64,
    pub busy: f64,
    pub failed: f64,
}

pub fn measure(evidence: &Evidence, depth: &Depth) -> Occupancy {
    let workers = evidence.running_workers();
    let (visible, in_flight) = (depth.visible as f64, depth.in_flight as f64);
    let mut failed = failed_in_flight(evidence, depth);
    if failed > in_flight {
        // The reading refutes the estimate.
        failed = 0.0;
    } else if visible > 0.0 {
        failed = failed.min((in_flight - workers).max(0.0));
    }
    let occupied = (in_flight - failed).min(workers);

    // Between messages a worker holds none, but with a standing backlog it is not spare either.
    let waited_before = evidence.memory.unbroken(evidence.now).last().is_some_and(|point| point.waiting > 0.0);
    let saturated = !depth.fifo && waited_before && visible >= workers;
    // Batches fill up only from a backlog, so there are no more in hand than that backlog explains.
    let in_hand = (in_flight - failed - occupied).min(visible).min(workers * (LARGEST_BATCH - 1.0));
    let waiting = if evidence.rules.promise().is_some() { visible + in_hand } else { visible };
    Occupancy { waiting, occupied, busy: if saturated { workers } else { occupied }, failed }
}

/// The share of deliveries that were never deleted, applied to those of the last visibility timeout.
fn failed_in_flight(evidence: &Evidence, depth: &Depth) -> f64 {
    let counted = |minute: &Minute| Some((minute.received?, minute.deleted?));
    let minutes: Vec<(f64, f64)> = evidence.memory.traffic.iter().filter_map(counted).collect();
    if minutes.len() < 2 * EDGE {
        return 0.0;
    }
    let undeleted: Vec<f64> = minutes
        .iter()
        .scan(0.0, |total, (received, deleted)| {
            *total += received - deleted;
            Some(*total)
        })
        .collect();
    let least = |totals: &[f64]| totals.iter().copied().fold(f64::INFINITY, f64::min);
    let lost = least(&undeleted[undeleted.len() - EDGE..]) - least(&undeleted[..EDGE]);
    let most_busy = evidence.memory.points.iter().map(|point| point.busy).fold(evidence.running_workers(), f64::max);
    if lost <= most_busy {
        // No more than work that has begun and not ended could explain.
        return 0.0;
    }
    let received = |minutes: &[(f64, f64)]| minutes.iter().map(|minute| minute.0).sum::<f64>() / minutes.len() as f64;
    let share = lost / (received(&minutes) * (minutes.len() - EDGE) as f64);
    let timeout = f64::from(depth.visibility_timeout) / 60.0;
    let lately = &minutes[minutes.len().saturating_sub(timeout.max(1.0) as usize)..];
    share.min(1.0) * received(lately) * timeout.min(minutes.len() as f64)
}
