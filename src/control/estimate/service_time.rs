//! Service time by Little's law: the workers' busy time over the messages that they finished.
//!
//! It looks back only as far as it must for a sound figure. A busy queue gives that in a few minutes,
//! so a change shows as soon as its metrics do; a quiet one takes the whole window.

use super::Evidence;
use crate::control::memory::LONGEST_GAP;
use crate::control::{Memory, Minute, Point};

/// This many independent observations measure a mean to about 4%.
const ENOUGH: f64 = 600.0;
/// With fewer than this, the earlier figure counts for more than the window's.
const SCANT: f64 = 30.0;
/// A first figure needs this many finished messages.
const FIRST_FIGURE: f64 = 3.0;
const SHORTEST: f64 = 0.001;
/// Seconds between readings. Any further apart, and workers can come, work and go unseen.
const ONE_LOST_TICK: i64 = 150;

pub fn measure(evidence: &Evidence, tick: f64) -> Option<f64> {
    let earlier = evidence.memory.before(evidence.now).iter().rev().find_map(|point| point.service_time);
    let (mut busy_time, mut finished, mut observations) = (0.0, 0.0, 0.0);
    for minute in evidence.memory.traffic.iter().rev() {
        let busy = busy_during(evidence, minute).or_else(|| unwatched(evidence, minute).filter(|_| earlier.is_none()));
        let (Some(deleted), Some((busy, saturated))) = (minute.deleted, busy) else {
            continue;
        };
        busy_time += busy * 60.0;
        finished += deleted;
        // When all workers were busy their time is known, not sampled, and every message counts.
        observations += if saturated { deleted } else { deleted.min(busy * 60.0 / tick) };
        if observations >= ENOUGH {
            break;
        }
    }
    if finished == 0.0 {
        return earlier;
    }
    // Jobs so short that no reading caught one: take it that the next reading would have.
    let measured = (if busy_time > 0.0 { busy_time } else { tick } / finished).max(SHORTEST);
    let Some(earlier) = earlier else {
        return (finished >= FIRST_FIGURE && (busy_time > 0.0 || finished >= SCANT)).then_some(measured);
    };
    let trust = (observations.max(if measured < earlier { finished / SCANT } else { 0.0 }) / SCANT).powi(2).min(1.0);
    Some(earlier + trust * (measured - earlier))
}

/// The mean of the busy workers, and whether messages were waiting throughout.
fn busy_during(evidence: &Evidence, minute: &Minute) -> Option<(f64, bool)> {
    let points = around(&evidence.memory.points, minute, ONE_LOST_TICK)?;
    let busy_time: f64 = points
        .windows(2)
        .map(|pair| {
            let (from, to) = (pair[0].at.max(minute.start), pair[1].at.min(minute.end()));
            let midway = ((from + to) as f64 / 2.0 - pair[0].at as f64) / (pair[1].at - pair[0].at) as f64;
            (pair[0].busy + midway * (pair[1].busy - pair[0].busy)) * (to - from) as f64
        })
        .sum();
    Some((busy_time / 60.0, points.iter().all(|point| point.waiting > 0.0)))
}

/// The same for a minute that no tick saw. In flight is only an upper limit on busy, and the workers
/// of that time are unknown, so this is good for a first figure and no more.
fn unwatched(evidence: &Evidence, minute: &Minute) -> Option<(f64, bool)> {
    minute.in_flight.map(|in_flight| (in_flight.min(evidence.running_workers().max(1.0)), false))
}

/// The points within a minute, and one on either side, if no gap between them is over `longest_gap` seconds.
pub fn around<'a>(points: &'a [Point], minute: &Minute, longest_gap: i64) -> Option<&'a [Point]> {
    let first = points.partition_point(|point| point.at <= minute.start).checked_sub(1)?;
    let points = points.get(first..=points.partition_point(|point| point.at < minute.end()))?;
    points.windows(2).all(|pair| pair[1].at - pair[0].at <= longest_gap).then_some(points)
}

/// While nothing waits, the oldest message is one that is being worked on. A minute is taken off for
/// any wait that fell between two readings.
pub fn longest_job(memory: &Memory) -> Option<f64> {
    let nothing_waited = |minute: &&Minute| {
        around(&memory.points, minute, LONGEST_GAP)
            .is_some_and(|points| points.iter().all(|point| point.waiting == 0.0))
    };
    let ages = memory.traffic.iter().filter(nothing_waited).filter_map(|minute| minute.oldest_age);
    ages.map(|age| (age - 60.0).max(0.0)).reduce(f64::max)
}
