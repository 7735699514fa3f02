//! Stage 2: a model of the workload, from this tick's queue and the last hour. Each file is one measurement.

mod arrivals;
mod backlog;
mod caution;
mod service_time;
mod shifts;
mod stall;
mod startup;

use super::evidence::Evidence;
use super::memory::{Learnt, WINDOW};
use super::observation::Depth;
use super::queue::Queue;
use crate::units::Seconds;
pub use arrivals::Arrivals;
pub use backlog::{Backlog, wait_at_end};
pub use caution::neutral as neutral_caution;
pub use shifts::readings_of;
pub use stall::Ceiling;
pub use startup::{DEFAULT_STARTUP_TIME, Launch, SLOW_START};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub arrivals: Option<Arrivals>,
    pub backlog: Backlog,
    /// A worker's mean time for each message that gets done.
    pub service_time: Option<Seconds>,
    /// The mean time from a launch until the task takes messages.
    pub startup_time: Seconds,
    /// Until a task that the next tick launches takes its first message, even if it is a little slow.
    pub reaction_time: Seconds,
    /// Tasks on their way, the soonest first.
    pub starting: Vec<Launch>,
    /// The safety margin, in standard deviations.
    pub caution: f64,
    pub ceiling: Option<Ceiling>,
}

pub fn model(evidence: &Evidence, depth: &Depth, queue: &Queue) -> (Workload, Learnt) {
    let (promise, seen, earlier) = (evidence.rules.promise(), evidence.seen, evidence.memory.learnt);

    let stated = promise.and_then(|promise| promise.startup_time);
    let mut measured = startup::remembered(evidence);
    let shifts = shifts::watched(evidence, stated.or(measured).unwrap_or(DEFAULT_STARTUP_TIME));
    let ceiling = stall::find(evidence, depth, queue, &shifts, stated.or(measured).unwrap_or(DEFAULT_STARTUP_TIME));
    // Workers that get nothing done would measure as ever slower, and so ask for ever more.
    let learns = !evidence.is_repeat() && ceiling.is_none();
    if learns && stated.is_none() {
        measured = measured.map(|so_far| startup::refine(evidence, &shifts, so_far));
    }
    let startup_time = stated.or(measured).unwrap_or(DEFAULT_STARTUP_TIME);
    let service_time = promise.and_then(|promise| promise.service_time).or_else(|| match learns {
        true => service_time::measure(evidence, &shifts),
        false => earlier.service_time,
    });

    let reaction_time = evidence.tick + startup_time * SLOW_START;
    let samples = arrivals::samples(evidence, queue, service_time, startup_time);
    let max_wait = promise.map_or(Seconds::ZERO, |promise| promise.max_wait);
    let backlog = Backlog::measure(evidence, &samples, queue.waiting, max_wait);
    let paused = evidence.rules.paused || seen.tasks.paused_by_tag;
    let answerable = learns
        && !paused
        && !seen.dry_run
        && seen.tasks.running < seen.bounds.max.min(seen.claims.pool.map_or(u32::MAX, |pool| pool.share));
    let caution = promise.map(|promise| caution::steer(evidence, promise, &samples, &backlog, answerable));

    let kept = evidence
        .since_learnt()
        .fading(Seconds(WINDOW as f64))
        .min(1.0 - evidence.tick / (evidence.watched_for() + evidence.tick));
    let usual = |now: Seconds| now + (earlier.usual_service_time.unwrap_or(now) - now) * kept;
    let learnt = Learnt {
        service_time,
        usual_service_time: service_time.map(usual),
        startup_time: measured,
        caution,
        parked: queue.parked,
    };
    let workload = Workload {
        arrivals: arrivals::smooth(evidence, &samples, reaction_time),
        backlog,
        service_time,
        startup_time,
        reaction_time,
        starting: startup::starting(evidence, startup_time),
        caution: caution.unwrap_or(0.0),
        ceiling,
    };
    (workload, learnt)
}
