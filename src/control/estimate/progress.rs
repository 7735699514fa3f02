//! Whether more tasks would get more done.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Evidence;
use super::occupancy::LARGEST_BATCH;
use super::service_time::around;
use crate::control::memory::LONGEST_GAP;
use crate::control::{Depth, Point};

/// A task that is not running after this many start-up times, and after `SLOWEST_START`, is not coming.
const OVERDUE: f64 = 3.0;
const SLOWEST_START: f64 = 300.0;
/// Seconds for which FIFO workers must idle beside waiting messages.
const IDLE_FOR: f64 = 120.0;
/// Minutes over which work done is compared.
const STRETCH: usize = 3;
/// Workers must have grown by this factor, and brought less than `LEAST_RETURN` of the work they should.
const GROWTH: f64 = 1.5;
const LEAST_RETURN: f64 = 0.2;
/// Work done that is at least this share of what it was has stayed level.
const LEVEL: f64 = 0.8;
/// Standard deviations of a count. A false stall makes messages late, so chance must not explain it.
const BEYOND_DOUBT: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Stall {
    NotStarting { missing: u32 },
    NoProgress,
    FewGroups { workers: f64 },
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarting { missing } => write!(f, "Tasks that were asked for are not starting ({missing})"),
            Self::NoProgress => write!(f, "More tasks have not got more messages done"),
            Self::FewGroups { workers } => write!(f, "The FIFO message groups keep only {workers:.0} workers busy"),
        }
    }
}

pub fn stall(evidence: &Evidence, depth: &Depth, present: &Point, startup_time: f64) -> Option<Stall> {
    let points = evidence.memory.unbroken(evidence.now);
    let backlog = &points[points.iter().rposition(|point| point.waiting == 0.0).map_or(0, |index| index + 1)..];
    let backlog = if present.waiting > 0.0 { backlog } else { &[] };
    not_starting(evidence, points, startup_time)
        .or_else(|| few_groups(evidence, depth, present, backlog, startup_time))
        .or_else(|| no_progress(evidence, depth, backlog))
}

/// The points since `span` seconds ago, if they reach back that far.
fn covering<'a>(evidence: &Evidence, points: &'a [Point], span: f64) -> Option<&'a [Point]> {
    Some(&points[points.iter().rposition(|point| evidence.age(point.at) >= span)?..])
}

fn not_starting(evidence: &Evidence, points: &[Point], startup_time: f64) -> Option<Stall> {
    let points = covering(evidence, points, (OVERDUE * startup_time).max(SLOWEST_START))?;
    let long_asked = points.iter().map(|point| point.desired).fold(evidence.tasks.desired, u32::min);
    let missing = long_asked.saturating_sub(evidence.tasks.running);
    // In a large service, a task or two is always being replaced.
    (missing > long_asked / 20).then_some(Stall::NotStarting { missing })
}

fn few_groups(
    evidence: &Evidence,
    depth: &Depth,
    present: &Point,
    backlog: &[Point],
    startup_time: f64,
) -> Option<Stall> {
    let points = covering(evidence, backlog, IDLE_FOR).filter(|_| depth.fifo)?;
    let workers = points.iter().map(|point| point.busy).fold(present.busy, f64::max);
    let ready = evidence.memory.desired_at(evidence.now - startup_time as i64)?.min(evidence.tasks.running);
    (evidence.rules.tasks(workers) < ready).then_some(Stall::FewGroups { workers })
}

/// Some minutes in which messages were waiting throughout.
struct Work {
    fewest_workers: f64,
    most_workers: f64,
    received: f64,
    deleted: f64,
}

impl Work {
    fn over(minutes: &[Self]) -> Self {
        let sum = |field: fn(&Self) -> f64| minutes.iter().map(field).sum::<f64>();
        Self {
            fewest_workers: sum(|work| work.fewest_workers) / minutes.len() as f64,
            most_workers: sum(|work| work.most_workers) / minutes.len() as f64,
            received: sum(|work| work.received),
            deleted: sum(|work| work.deleted),
        }
    }

    /// Whether, beyond doubt, the workers that were added since `before` got next to nothing done.
    fn no_better_than(&self, before: &Self) -> bool {
        let growth = self.fewest_workers / before.most_workers;
        let (expected, scraped) = (before.deleted * growth, before.deleted * (1.0 + LEAST_RETURN * (growth - 1.0)));
        let chance = (self.deleted + before.deleted * growth * growth).sqrt();
        self.deleted < scraped && self.deleted < expected - BEYOND_DOUBT * chance
    }
}

fn no_progress(evidence: &Evidence, depth: &Depth, backlog: &[Point]) -> Option<Stall> {
    let minutes: Vec<Work> = (evidence.memory.traffic.iter())
        .filter_map(|minute| {
            let busy = around(backlog, minute, LONGEST_GAP)?.iter().map(|point| point.busy);
            let (fewest_workers, most_workers) = (busy.clone().reduce(f64::min)?, busy.reduce(f64::max)?);
            Some(Work { fewest_workers, most_workers, received: minute.received?, deleted: minute.deleted? })
        })
        .filter(|work| work.fewest_workers > 0.0)
        .collect();
    let mut stretches = minutes.windows(STRETCH).map(Work::over);
    let latest = stretches.next_back()?;

    // Long jobs: the workers hold messages, and what they took has neither failed nor come back.
    let (in_flight, workers, whole) = (depth.in_flight as f64, evidence.running_workers(), Work::over(&minutes));
    let holding = (workers / 2.0..=workers * LARGEST_BATCH).contains(&in_flight)
        && whole.received - whole.deleted <= in_flight + workers;
    if holding && latest.deleted < latest.most_workers {
        return None;
    }
    let mut smaller_than = |later: &Work| stretches.rfind(|work| work.most_workers * GROWTH <= later.fewest_workers);
    let futile = smaller_than(&latest).filter(|before| latest.no_better_than(before)).is_some_and(|before| {
        // A fall may only mean that the messages got harder, and then more tasks are just what is needed.
        // It takes a second futile step to rule that out.
        latest.deleted >= before.deleted * LEVEL
            || smaller_than(&before).is_some_and(|first| before.no_better_than(&first))
    });
    (latest.deleted == 0.0 || futile).then_some(Stall::NoProgress)
}
