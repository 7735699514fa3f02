//! The start-up time: from a launch until the task takes messages.
//!
//! ECS says when a task is running, but its program may load for minutes after that. While messages
//! wait, those received follow the workers that are really ready. So each tick tries a longer and a
//! shorter start-up time on the last hour's backlogs, and takes one that explains them clearly better.

use serde::{Deserialize, Serialize};

use super::shifts::{Pressure, Shift};
use crate::control::evidence::Evidence;
use crate::units::Seconds;

/// Fargate commonly takes 30 to 90 seconds.
pub const DEFAULT_STARTUP_TIME: Seconds = Seconds(60.0);
/// Plans count on a task that starts this much more slowly than the mean.
pub const SLOW_START: f64 = 1.1;
/// A boot that no backlog confirms is forgotten over this time, since a deployment may have ended it.
const BOOT_MEMORY: Seconds = Seconds(43_200.0);
/// The steps that are tried, and the longest that a program is believed to load.
const STEPS: [Seconds; 3] = [Seconds(-30.0), Seconds(30.0), Seconds(90.0)];
const LONGEST_BOOT: Seconds = Seconds(900.0);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub ready_in: Seconds,
    pub tasks: u32,
}

/// The figure so far, drawn a little towards ECS's. `None` while nothing has been measured.
pub fn remembered(evidence: &Evidence) -> Option<Seconds> {
    let (launch, earlier) = (evidence.seen.launch_time, evidence.memory.learnt.startup_time);
    let Some((launch, earlier)) = launch.zip(earlier) else { return launch.or(earlier) };
    let boot = (earlier - launch).max(Seconds::ZERO).min(LONGEST_BOOT);
    // A difference within the scatter of ECS's own figure is no boot.
    let lasting = if boot < launch * 0.25 { 0.0 } else { evidence.since_learnt().fading(BOOT_MEMORY) };
    Some(launch + boot * lasting)
}

pub fn refine(evidence: &Evidence, shifts: &[Shift], so_far: Seconds) -> Seconds {
    let backlog = || shifts.iter().filter(|shift| shift.pressure == Pressure::Backlog);
    let Some(launch) = evidence.seen.launch_time.filter(|_| backlog().count() > 2) else { return so_far };
    let misfit = |startup_time: Seconds| {
        let ready = |shift: &Shift| evidence.ready_workers(shift.start, shift.start + 60, startup_time);
        misfit(&backlog().filter_map(|shift| Some((ready(shift), shift.received?))).collect::<Vec<_>>())
    };
    let to_beat = misfit(so_far) * (-evidence.tuning.boot_proof / backlog().count() as f64).exp();
    let tried = STEPS.map(|step| (so_far + step).max(launch)).map(|time| (time, misfit(time)));
    let best = tried.into_iter().filter(|&(_, misfit)| misfit < to_beat).min_by(|a, b| a.1.total_cmp(&b.1));
    best.map_or(so_far, |(time, _)| time)
}

/// Chi-squared of (workers, messages) against one pace for all, and no less than chance would give.
fn misfit(minutes: &[(f64, f64)]) -> f64 {
    let (workers, messages) = minutes.iter().fold((0.0, 0.0), |sums, minute| (sums.0 + minute.0, sums.1 + minute.1));
    let errors = minutes.iter().map(|&(ready, received)| {
        let expected = ready * messages / workers;
        (received - expected).powi(2) / ((received + expected) / 2.0).max(1.0)
    });
    errors.sum::<f64>() + minutes.len() as f64
}

/// The tasks that cannot take messages yet, the soonest first: the last ones that were asked for.
pub fn starting(evidence: &Evidence, startup_time: Seconds) -> Vec<Launch> {
    let tasks = evidence.seen.tasks;
    let boot = startup_time - evidence.seen.launch_time.unwrap_or(startup_time);
    let booted = evidence.covering(evidence.points, boot).filter(|_| boot > Seconds::ZERO);
    let ready = booted.into_iter().flatten().map(|point| point.running).fold(tasks.running, u32::min);
    let slow = startup_time * SLOW_START;

    let (mut level, mut since) = (tasks.desired, evidence.now);
    let mut launches = Vec::new();
    let earlier = evidence.memory.points.iter().rev().map(|point| (point.at, point.desired));
    for (at, desired) in earlier.chain([(evidence.now, 0)]) {
        let below = desired.max(ready);
        if below < level {
            launches.push(Launch { ready_in: (slow - evidence.age(since)).max(Seconds::ZERO), tasks: level - below });
            level = below;
        }
        since = at;
    }
    launches.reverse();
    launches
}
