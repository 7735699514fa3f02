//! A tier's memory, as a record holds it under `readings`.
//!
//! A record is logged each minute, so the last hour is in rows and not in objects. An age is in seconds before the record's time.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::control::{
    Backlog, Bottleneck, Concurrency, Excess, Memory, Minute, Point, Stop, Stops, UsualLoad,
    is_default,
};
use crate::units::Seconds;

/// A point's age, its waiting messages and busy workers, and its running, desired and needed tasks.
type TickRow = (i32, f64, f64, u32, u32, u32);
/// A point's messages in flight, its share of the ticks with a backlog, its concurrency and its service time.
type CapacityRow = (f64, f64, Concurrency, Option<Seconds>);
/// The age of a minute's start, its messages sent, received, done and in flight, and the age of its oldest message.
type MinuteRow = (
    i32,
    Option<f64>,
    Option<f64>,
    Option<f64>,
    Option<f64>,
    Option<Seconds>,
);
/// The time for which stops are known, and then the jobs that they are expected to have cut off and those at unknown risk.
type StopsRow = (i32, (f64, f64));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    ticks: Vec<TickRow>,
    /// Further columns of `ticks`. Records before version 0.5 lack them.
    #[serde(default)]
    capacity: Vec<CapacityRow>,
    minutes: Vec<MinuteRow>,
    learnt: Learnt,
    last_desired: Option<u32>,
    /// The ages of the last scale-out and of the last scale-in.
    scaled_out: Option<i32>,
    scaled_in: Option<i32>,
    /// The launch time that this tick went by.
    pub launch_time: Option<Seconds>,
    /// A further column of `minutes`, with the age of the oldest job. It is empty for SQS.
    #[serde(default, skip_serializing_if = "is_default")]
    longest_jobs: Vec<Option<Seconds>>,
}

/// What had been learnt before this tick. [`Memory`] describes each field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Learnt {
    #[serde(rename = "startup_time")]
    launch_time: Option<Seconds>,
    #[serde(rename = "caution")]
    margin: Option<f64>,
    load: Option<f64>,
    lagging_load: Option<f64>,
    stops: Option<StopsRow>,
    usual_load: UsualLoad,
    #[serde(skip_serializing_if = "is_default")]
    boot_time: Seconds,
    #[serde(skip_serializing_if = "is_default")]
    stated_concurrency: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    excess: Excess,
    #[serde(rename = "limit", skip_serializing_if = "is_default")]
    bottleneck: Option<Bottleneck>,
    #[serde(rename = "limited_until", skip_serializing_if = "is_default")]
    bottleneck_until: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    job_began_at: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    old_backlog: Backlog,
}

impl Readings {
    pub fn new(memory: &Memory, launch_time: Option<Seconds>, now: i64) -> Self {
        let age = |at: i64| i32::try_from(now - at).unwrap_or(i32::MAX);
        let mut ticks = Vec::new();
        let mut capacity = Vec::new();
        for point in &memory.points {
            ticks.push((
                age(point.at),
                point.waiting,
                point.busy,
                point.running,
                point.desired,
                point.needed,
            ));
            capacity.push((
                point.in_flight,
                point.saturated,
                point.concurrency,
                point.service_time,
            ));
        }
        let mut minutes = Vec::new();
        let mut longest_jobs = Vec::new();
        for minute in &memory.minutes {
            minutes.push((
                age(minute.start),
                minute.sent,
                minute.received,
                minute.done,
                minute.in_flight,
                minute.oldest_age,
            ));
            longest_jobs.push(minute.longest_job);
        }
        if longest_jobs.iter().all(Option::is_none) {
            longest_jobs.clear();
        }
        let stops = &memory.stops;
        let stopped_jobs = (stops.expected_cuts(), stops.jobs_at_unknown_risk());
        Self {
            ticks,
            capacity,
            minutes,
            learnt: Learnt {
                launch_time: memory.launch_time,
                margin: memory.margin,
                load: memory.load,
                lagging_load: memory.lagging_load,
                stops: stops.since.map(|at| (age(at), stopped_jobs)),
                usual_load: memory.usual_load,
                boot_time: memory.boot_time,
                stated_concurrency: memory.stated_concurrency,
                excess: memory.excess,
                bottleneck: memory.bottleneck,
                bottleneck_until: memory.bottleneck_until,
                job_began_at: memory.job_began_at,
                old_backlog: memory.old_backlog.clone(),
            },
            last_desired: memory.last_desired,
            scaled_out: memory.scaled_out_at.map(age),
            scaled_in: memory.scaled_in_at.map(age),
            launch_time,
            longest_jobs,
        }
    }

    /// Returns as much of the memory as a decision depends on. `now` is the record's time.
    pub fn memory(&self, now: i64) -> Memory {
        let learnt = &self.learnt;
        Memory {
            points: self.points(now),
            load: learnt.load,
            lagging_load: learnt.lagging_load,
            usual_load: learnt.usual_load,
            margin: learnt.margin,
            launch_time: learnt.launch_time,
            boot_time: learnt.boot_time,
            stated_concurrency: learnt.stated_concurrency,
            excess: learnt.excess,
            bottleneck: learnt.bottleneck,
            bottleneck_until: learnt.bottleneck_until,
            job_began_at: learnt.job_began_at,
            old_backlog: learnt.old_backlog.clone(),
            last_desired: self.last_desired,
            scaled_out_at: self.scaled_out.map(|age| moment(age, now)),
            scaled_in_at: self.scaled_in.map(|age| moment(age, now)),
            minutes: self.minutes(now),
            stops: self.stops(now),
            ..Memory::default()
        }
    }

    fn points(&self, now: i64) -> Vec<Point> {
        let points = zip(&self.ticks, &self.capacity).map(|(&tick, &capacity)| {
            let (age, waiting, busy, running, desired, needed) = tick;
            let (in_flight, saturated, concurrency, service_time) = capacity;
            Point {
                at: moment(age, now),
                waiting,
                in_flight,
                saturated,
                busy,
                concurrency,
                running,
                desired,
                needed,
                service_time,
                late: 0.0,
            }
        });
        points.collect()
    }

    fn minutes(&self, now: i64) -> Vec<Minute> {
        let minutes = self.minutes.iter().enumerate().map(|(index, &row)| {
            let (age, sent, received, done, in_flight, oldest_age) = row;
            Minute {
                start: moment(age, now),
                sent,
                received,
                done,
                in_flight,
                oldest_age,
                longest_job: self.longest_jobs.get(index).copied().flatten(),
            }
        });
        minutes.collect()
    }

    /// Returns two stops that spend as much of the guard's budget as all the recorded ones did.
    fn stops(&self, now: i64) -> Stops {
        let Some((age, (expected_cuts, at_unknown_risk))) = self.learnt.stops else {
            return Stops::default();
        };
        let at = moment(age, now);
        let stop = |jobs, chance| Stop { at, jobs, chance };
        Stops {
            since: Some(at),
            all: vec![stop(expected_cuts, Some(1.0)), stop(at_unknown_risk, None)],
        }
    }
}

/// Returns the moment that has this age.
fn moment(age: i32, now: i64) -> i64 {
    now - i64::from(age)
}
