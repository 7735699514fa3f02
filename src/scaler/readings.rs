//! The last hour, as a record holds it. It is logged each tick, so it is rows and not objects.
//! Times are seconds before the record's own.

use serde::{Deserialize, Serialize};

use crate::control::{Learnt, Memory, Minute, Observation, Point};
use crate::units::Seconds;

/// Age, waiting messages, busy workers, and the running, desired and needed tasks.
type TickRow = (i32, f64, f64, u32, u32, u32);
/// Age of the start; messages sent, received, deleted and in flight; age of the oldest.
type MinuteRow = (i32, Option<f64>, Option<f64>, Option<f64>, Option<f64>, Option<Seconds>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    ticks: Vec<TickRow>,
    minutes: Vec<MinuteRow>,
    learnt: Learnt,
    last_desired: Option<u32>,
    scaled_out: Option<i32>,
    scaled_in: Option<i32>,
    pub launch_time: Option<Seconds>,
}

impl Readings {
    pub fn new(memory: &Memory, seen: &Observation, now: i64) -> Self {
        let age = |at: i64| i32::try_from(now - at).unwrap_or(i32::MAX);
        let tick =
            |&Point { at, waiting, busy, running, desired, needed }| (age(at), waiting, busy, running, desired, needed);
        let minute = |&Minute { start, sent, received, deleted, in_flight, oldest_age }| {
            (age(start), sent, received, deleted, in_flight, oldest_age)
        };
        Self {
            ticks: memory.points.iter().map(tick).collect(),
            minutes: seen.traffic.iter().map(minute).collect(),
            learnt: memory.learnt,
            last_desired: memory.last_desired,
            scaled_out: memory.scaled_out_at.map(age),
            scaled_in: memory.scaled_in_at.map(age),
            launch_time: seen.launch_time,
        }
    }

    pub fn memory(&self, now: i64) -> Memory {
        let at = |age: i32| now - i64::from(age);
        let point = |&(age, waiting, busy, running, desired, needed)| Point {
            at: at(age),
            waiting,
            busy,
            running,
            desired,
            needed,
        };
        Memory {
            points: self.ticks.iter().map(point).collect(),
            learnt: self.learnt,
            last_desired: self.last_desired,
            scaled_out_at: self.scaled_out.map(at),
            scaled_in_at: self.scaled_in.map(at),
        }
    }

    pub fn traffic(&self, now: i64) -> Vec<Minute> {
        let minute = |&(age, sent, received, deleted, in_flight, oldest_age): &MinuteRow| Minute {
            start: now - i64::from(age),
            sent,
            received,
            deleted,
            in_flight,
            oldest_age,
        };
        self.minutes.iter().map(minute).collect()
    }
}
