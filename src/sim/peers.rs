//! Models of what people run today, written from their published rules. None is the real product.
//!
//! Each has one setting. It is chosen with hindsight, as the cheapest that keeps the promise on the
//! very traffic that is scored, which no operator can do in advance.

use std::collections::VecDeque;

use serde::Serialize;

use super::plant::Plant;
use super::scenario::Scenario;
use super::score::Score;
use crate::control::bounds_at;
use crate::units::Seconds;

/// Halvings of a setting's range, on a logarithmic scale.
pub const TRIALS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Peer {
    Fixed,
    TargetTracking,
    Keda,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::Fixed, Self::TargetTracking, Self::Keda];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed count",
            Self::TargetTracking => "target tracking",
            Self::Keda => "KEDA",
        }
    }

    /// The cheapest setting tried that keeps the promise, or else the one that comes closest. A setting
    /// is tasks, messages a task, or `queueLength`.
    pub fn tune(self, scenario: &Scenario, on_trial: impl Fn()) -> (f64, Score) {
        let concurrency = f64::from(scenario.service.rules.concurrency);
        // The backlog that one task works off in `max_wait`: the target that AWS's guide recommends.
        let backlog =
            concurrency * (scenario.queues[0].max_wait / scenario.workers.service_time).max(1.0);
        let tasks_for =
            |a_minute: f64| a_minute / 60.0 * scenario.workers.service_time.0 / concurrency;
        let minutes = scenario.arrivals();
        let mean_tasks = tasks_for(minutes.iter().sum::<f64>() / minutes.len() as f64);
        let ample = (1.5 * tasks_for(minutes.iter().copied().fold(0.0, f64::max)) + 10.0) as u32;
        let (mut generous, mut thrifty) = match self {
            Self::Fixed => (
                f64::from(ample.min(scenario.service.whole_bounds().max)) * 1.05 + 1.0,
                (mean_tasks * 0.9)
                    .max(0.5)
                    .min(f64::from(scenario.service.whole_bounds().max) + 0.5),
            ),
            Self::TargetTracking => (backlog / 100.0, backlog * 4.0),
            Self::Keda => (concurrency / 8.0, backlog * 4.0),
        };
        let trials = (0..TRIALS).map(|_| {
            let middle = (generous * thrifty).sqrt();
            let setting = if self == Self::Fixed {
                middle
                    .round()
                    .min(f64::from(scenario.service.whole_bounds().max))
            } else {
                middle
            };
            let score = self.play(scenario, setting);
            *(if score.promise_kept {
                &mut generous
            } else {
                &mut thrifty
            }) = middle;
            on_trial();
            (setting, score)
        });
        let rank = |(_, score): &(f64, Score)| {
            (
                score.promise_kept,
                if score.promise_kept {
                    -score.task_hours
                } else {
                    score.on_time
                },
            )
        };
        trials
            .reduce(|best, next| {
                if rank(&next) > rank(&best) {
                    next
                } else {
                    best
                }
            })
            .expect("there is at least one trial")
    }

    pub fn play(self, scenario: &Scenario, setting: f64) -> Score {
        match self {
            Self::Fixed => steer(
                scenario,
                Plant::with_tasks(scenario, setting as u32),
                60,
                |_| setting as u32,
            ),
            Self::TargetTracking => {
                steer(scenario, Plant::new(scenario), 60, target_tracking(setting))
            }
            Self::Keda => steer(scenario, Plant::new(scenario), 15, keda(setting)),
        }
    }
}

/// Asks `wanted` for a count every `period` seconds, and holds it within the service's bounds.
pub fn steer(
    scenario: &Scenario,
    mut plant: Plant,
    period: usize,
    mut wanted: impl FnMut(&Plant) -> u32,
) -> Score {
    let service = scenario.service;
    for elapsed in (0..scenario.duration()).step_by(period) {
        plant.advance(elapsed);
        let bounds = bounds_at(
            service.whole_bounds(),
            &service.schedules,
            plant.time(),
            Seconds::ZERO,
        );
        plant.set_desired(wanted(&plant).clamp(bounds.min, bounds.max));
    }
    plant.finish()
}

/// Application Auto Scaling on backlog per task, published each minute and seen a minute later. Its
/// alarms fire after 3 points above the target, and after 15 below 90% of it. AWS does not publish the
/// step: here it is proportional going out, and at most a tenth every two minutes going in.
fn target_tracking(target: f64) -> impl FnMut(&Plant) -> u32 {
    let mut points: Vec<f64> = Vec::new();
    let mut changed_at = i64::MIN / 2;
    move |plant| {
        let tasks = plant.counts();
        let all_of_last = |count: usize, test: &dyn Fn(f64) -> bool| {
            points.len() >= count && points.iter().rev().take(count).all(|&point| test(point))
        };
        let proportional = points
            .last()
            .map_or(0.0, |point| {
                f64::from(tasks.running.max(1)) * point / target
            })
            .ceil() as u32;
        let wanted = if all_of_last(3, &|point| point > target) {
            proportional.max(tasks.desired)
        } else if all_of_last(15, &|point| point < 0.9 * target) && plant.now - changed_at >= 120 {
            proportional.clamp(tasks.desired * 9 / 10, tasks.desired)
        } else {
            tasks.desired
        };
        if wanted != tasks.desired {
            changed_at = plant.now;
        }
        points.push(plant.whole_depth().visible as f64 / f64::from(tasks.running.max(1)));
        wanted
    }
}

/// KEDA's SQS trigger under the Horizontal Pod Autoscaler's defaults: a task for every `queue_length`
/// messages visible or in flight, with 10% tolerance; up by at most 4 tasks or double; down to the
/// highest count of the last five minutes.
fn keda(queue_length: f64) -> impl FnMut(&Plant) -> u32 {
    const STABILISATION: usize = 300 / 15;
    let mut window = VecDeque::new();
    move |plant| {
        let (current, depth) = (plant.counts().desired, plant.whole_depth());
        let exact = (depth.visible + depth.in_flight) as f64 / queue_length;
        let wanted = if (exact / f64::from(current) - 1.0).abs() <= 0.1 {
            current
        } else {
            exact.ceil() as u32
        };
        window.push_front(wanted);
        window.truncate(STABILISATION);
        let ceiling = if current == 0 {
            1
        } else {
            (2 * current).max(current + 4)
        };
        wanted
            .min(ceiling)
            .max(window.iter().copied().max().unwrap_or(0).min(current))
    }
}
