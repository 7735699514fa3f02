//! The last hour, as a record holds it. It is logged each minute, so it is rows and not objects.
//! Times are seconds before the record's own.

use serde::{Deserialize, Serialize};

use super::stored;
use crate::control::{
    Backlog, Concurrency, Excess, Limit, Memory, Minute, Point, Stop, Stops, UsualLoad,
};
use crate::units::Seconds;

/// Age, waiting messages, busy workers, and the running, desired and needed tasks.
type TickRow = (i32, f64, f64, u32, u32, u32);
/// Messages in flight, the share of the ticks with a backlog, the concurrency, and the service time.
type CapacityRow = (f64, f64, f64, Option<Seconds>);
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
    /// Further columns of `ticks`, since version 0.5.
    #[serde(default)]
    capacity: Vec<CapacityRow>,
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    usual_load: UsualLoad,
    #[serde(skip_serializing_if = "stored::is_default")]
    boot_time: Seconds,
    #[serde(skip_serializing_if = "stored::is_default")]
    stated_concurrency: Option<u32>,
    #[serde(skip_serializing_if = "stored::is_default")]
    excess: Excess,
    #[serde(skip_serializing_if = "stored::is_default")]
    limit: Option<Limit>,
    #[serde(skip_serializing_if = "stored::is_default")]
    limited_until: Option<i64>,
    #[serde(skip_serializing_if = "stored::is_default")]
    job_began_at: Option<i64>,
    #[serde(with = "stored", skip_serializing_if = "stored::is_default")]
    old_backlog: Backlog,
}

impl Readings {
    pub fn new(memory: &Memory, launch_time: Option<Seconds>, now: i64) -> Self {
        let minutes = &memory.minutes;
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
        let capacity = |point: &Point| {
            (
                point.in_flight,
                point.saturated,
                point.concurrency.0,
                point.service_time,
            )
        };
        let has_jobs = minutes.iter().any(|minute| minute.longest_job.is_some());
        Self {
            ticks: memory.points.iter().map(tick).collect(),
            capacity: memory.points.iter().map(capacity).collect(),
            minutes: minutes.iter().map(minute).collect(),
            learnt: Learnt {
                service_time: memory.service_time(),
                usual_service_time: memory.points.iter().find_map(|point| point.service_time),
                startup_time: memory.startup_time,
                caution: memory.margin,
                parked: memory.excess.parked,
                usual_load: memory.usual_load,
                boot_time: memory.boot_time,
                stated_concurrency: memory.stated_concurrency,
                excess: memory.excess,
                limit: memory.limit,
                limited_until: memory.limited_until,
                job_began_at: memory.job_began_at,
                old_backlog: memory.old_backlog.clone(),
                load: memory.load,
                lagging_load: memory.lagging_load,
                stops: memory.stops.since.map(|at| {
                    (
                        age(at),
                        (
                            memory.stops.expected_cuts(),
                            memory.stops.jobs_at_unknown_risk(),
                        ),
                    )
                }),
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
        let point = |(tick, capacity): (&TickRow, &CapacityRow)| {
            let &(age, waiting, busy, running, desired, needed) = tick;
            let &(in_flight, saturated, concurrency, service_time) = capacity;
            Point {
                at: at(age),
                waiting,
                in_flight,
                saturated,
                busy,
                concurrency: Concurrency(concurrency),
                running,
                desired,
                needed,
                service_time,
                late: 0.0,
            }
        };
        Memory {
            points: self.ticks.iter().zip(&self.capacity).map(point).collect(),
            usual_load: self.learnt.usual_load,
            boot_time: self.learnt.boot_time,
            stated_concurrency: self.learnt.stated_concurrency,
            excess: self.learnt.excess,
            limit: self.learnt.limit,
            limited_until: self.learnt.limited_until,
            job_began_at: self.learnt.job_began_at,
            old_backlog: self.learnt.old_backlog.clone(),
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
