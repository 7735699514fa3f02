//! The service time: a worker's time for each message that gets done, rests and polls included.
//!
//! While messages wait, every ready worker is at work, so their time over the messages done is exact,
//! and each message is one observation. Otherwise the workers' time is known only from the readings, by
//! Little's law, and only a job that a reading caught is an observation. So a minute of backlog
//! outweighs many quiet ones. The newest minutes are used, until there are observations enough.

use super::shifts::{Pressure, Shift};
use crate::control::evidence::Evidence;
use crate::control::queue::some_linger;
use crate::units::{MINUTE, Seconds};

const SHORTEST: Seconds = Seconds(0.001);
/// A first figure needs this many finished messages.
const FIRST_FIGURE: f64 = 3.0;

pub fn measure(evidence: &Evidence, shifts: &[Shift]) -> Option<Seconds> {
    let (tuning, learnt) = (evidence.tuning, &evidence.memory.learnt);
    let Some(earlier) = learnt.service_time else { return first_figure(evidence, shifts) };
    let caught = (earlier / evidence.tick).min(1.0);
    let (mut worked, mut done, mut raised_by_readings) = (Seconds::ZERO, 0.0, Seconds::ZERO);
    for shift in shifts.iter().rev() {
        let (workers, weight) = match shift.pressure {
            Pressure::Backlog => (shift.ready, 1.0),
            Pressure::Changing => continue,
            Pressure::Slack => (shift.busy, caught),
        };
        worked = worked + MINUTE * (workers * weight);
        done += shift.done * weight;
        if shift.pressure == Pressure::Slack {
            raised_by_readings = raised_by_readings + (MINUTE * workers - earlier * shift.done) * weight;
        }
        if done.max(worked / earlier) >= tuning.enough_jobs {
            break;
        }
    }
    // Readings that may count parked messages as jobs are an upper limit, so they can only lower the figure.
    if learnt.parked >= 1.0 && some_linger(evidence) {
        worked = worked - raised_by_readings.max(Seconds::ZERO);
    }
    let usual = learnt.usual_service_time.unwrap_or(earlier);
    let filled = (tuning.enough_jobs - done).clamp(0.0, tuning.usual_weight) * (evidence.watched_for().0 / 3600.0);
    let measured = if done + filled > 0.0 { (worked + usual * filled) * (1.0 / (done + filled)) } else { earlier };
    // Messages that linger may be parked, and then only a backlog can show it. So until one does, the figure sinks.
    let unproven = some_linger(evidence) && shifts.iter().all(|shift| shift.pressure == Pressure::Slack);
    let measured = if unproven { measured.min(usual * tuning.optimism.sqrt()) } else { measured };
    Some(measured.min(ceiling(shifts)).max(SHORTEST))
}

/// Workers cannot have worked for longer than they were there. The busiest stretch says the most, with
/// three standard deviations taken off its count for luck.
fn ceiling(shifts: &[Shift]) -> Seconds {
    let (mut present, mut done, mut ceiling) = (Seconds::ZERO, 0.0, Seconds(f64::INFINITY));
    for shift in shifts.iter().rev().take(10) {
        (present, done) = (present + MINUTE * shift.ready.max(shift.busy), done + shift.done);
        ceiling = ceiling.min(present * (1.0 / (done - 3.0 * done.sqrt()).max(0.0)));
    }
    ceiling
}

/// Minutes that no tick saw count too. In flight is only an upper limit on busy, and the workers of that
/// time are unknown, so they are good for a first figure and no more.
fn first_figure(evidence: &Evidence, shifts: &[Shift]) -> Option<Seconds> {
    let unwatched =
        evidence.seen.traffic.iter().filter(|minute| shifts.iter().all(|shift| shift.start != minute.start));
    let workers = evidence.running_workers().max(1.0);
    let minutes = (unwatched.filter_map(|minute| Some((minute.in_flight?.min(workers), minute.deleted?))))
        .chain(shifts.iter().map(|shift| (shift.busy, shift.done)));
    let (busy, done) = minutes.fold((0.0, 0.0), |sums, (busy, done)| (sums.0 + busy, sums.1 + done));
    // Jobs so short that no reading caught one: take it that the next reading would have.
    (done >= FIRST_FIGURE).then(|| (MINUTE * (busy.max(1.0) / done)).max(SHORTEST))
}
