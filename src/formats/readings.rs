//! The last hour, as a record holds it. It is logged each minute, so it is rows and not objects.
//! Times are seconds before the record's own.

use serde::{Deserialize, Serialize};

use crate::control::{Memory, Minute, Point, Stop, Stops};
use crate::units::Seconds;

/// Age, waiting messages, busy workers, and the running, desired and needed tasks.
type TickRow = (i32, f64, f64, u32, u32, u32);
/// Age of the start; messages sent, received, done and in flight; age of the oldest.
type MinuteRow = (
    i32,
    Option<f64>,
    Option<f64>,
    Option<f64>,
    Option<f64>,
    Option<Seconds>,
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    ticks: Vec<TickRow>,
    minutes: Vec<MinuteRow>,
    learnt: Learnt,
    last_desired: Option<u32>,
    scaled_out: Option<i32>,
    scaled_in: Option<i32>,
    pub launch_time: Option<Seconds>,
    /// A further column of `minutes`, which is empty for SQS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    longest_jobs: Vec<Option<Seconds>>,
}

/// As of the newest tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Learnt {
    service_time: Option<Seconds>,
    /// As of the oldest.
    usual_service_time: Option<Seconds>,
    startup_time: Option<Seconds>,
    caution: Option<f64>,
    parked: f64,
    load: Option<f64>,
    lagging_load: Option<f64>,
    /// For how long the stops are known, the jobs that they are expected to have cut off, and the jobs of those without a chance.
    stops: Option<(i32, (f64, f64))>,
}

impl Readings {
    pub fn new(memory: &Memory, launch_time: Option<Seconds>, now: i64) -> Self {
        let (minutes, parked) = (&memory.minutes, memory.parked.unwrap_or(0.0));
        let age = |at: i64| i32::try_from(now - at).unwrap_or(i32::MAX);
        let tick = |point: &Point| {
            (
                age(point.at),
                point.waiting,
                point.busy,
                point.running,
                point.desired,
                point.needed,
            )
        };
        let minute = |own: &Minute| {
            (
                age(own.start),
                own.sent,
                own.received,
                own.done,
                own.in_flight,
                own.oldest_age,
            )
        };
        let has_jobs = minutes.iter().any(|minute| minute.longest_job.is_some());
        Self {
            ticks: memory.points.iter().map(tick).collect(),
            minutes: minutes.iter().map(minute).collect(),
            learnt: Learnt {
                service_time: memory.service_time(),
                usual_service_time: memory.points.iter().find_map(|point| point.service_time),
                startup_time: memory.startup_time,
                caution: memory.margin,
                parked,
                load: memory.load,
                lagging_load: memory.lagging_load,
                stops: memory
                    .stops
                    .since
                    .map(|at| (age(at), memory.stops.totals())),
            },
            last_desired: memory.last_desired,
            scaled_out: memory.scaled_out_at.map(age),
            scaled_in: memory.scaled_in_at.map(age),
            launch_time,
            longest_jobs: minutes
                .iter()
                .filter(|_| has_jobs)
                .map(|minute| minute.longest_job)
                .collect(),
        }
    }

    pub fn memory(&self, now: i64) -> Memory {
        let at = |age: i32| now - i64::from(age);
        let point =
            |(index, &(age, waiting, busy, running, desired, needed)): (usize, &TickRow)| {
                // The core looks only at the oldest and the newest.
                let service_time = if index == 0 {
                    self.learnt.usual_service_time
                } else {
                    self.learnt.service_time
                };
                Point {
                    at: at(age),
                    waiting,
                    busy,
                    running,
                    desired,
                    needed,
                    service_time,
                    late: 0.0,
                }
            };
        Memory {
            points: self.ticks.iter().enumerate().map(point).collect(),
            load: self.learnt.load,
            lagging_load: self.learnt.lagging_load,
            stops: self
                .learnt
                .stops
                .map_or(Stops::default(), |(age, (cut, others))| Stops {
                    since: Some(at(age)),
                    all: [(cut, Some(1.0)), (others, None)]
                        .map(|(jobs, chance)| Stop {
                            at: at(age),
                            jobs,
                            chance,
                        })
                        .into(),
                }),
            margin: self.learnt.caution,
            startup_time: self.learnt.startup_time,
            last_desired: self.last_desired,
            scaled_out_at: self.scaled_out.map(at),
            scaled_in_at: self.scaled_in.map(at),
            minutes: self.minutes(now),
            ..Memory::default()
        }
    }

    fn minutes(&self, now: i64) -> Vec<Minute> {
        let minute =
            |(index, &(age, sent, received, done, in_flight, oldest_age)): (usize, &MinuteRow)| {
                let longest_job = self.longest_jobs.get(index).copied().flatten();
                Minute {
                    start: now - i64::from(age),
                    sent,
                    received,
                    done,
                    in_flight,
                    oldest_age,
                    longest_job,
                }
            };
        self.minutes.iter().enumerate().map(minute).collect()
    }
}
