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

/// The search for a setting halves its range this many times, on a logarithmic scale.
pub const TRIALS: usize = 8;

/// Another way of scaling, which headroom is compared with.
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

    /// Returns the cheapest setting tried that keeps the promise, or else the one that comes closest, with its score. A
    /// setting is a number of tasks, of messages a task, or KEDA's `queueLength`.
    pub fn tune(self, scenario: &Scenario, on_trial: impl Fn()) -> (f64, Score) {
        let most_tasks = f64::from(scenario.service.whole_bounds().max);
        let mut range = self.setting_range(scenario);
        let mut best: Option<(f64, Score)> = None;
        for _ in 0..TRIALS {
            let middle = (range.generous * range.thrifty).sqrt();
            let setting = if self == Self::Fixed {
                middle.round().min(most_tasks)
            } else {
                middle
            };
            let score = self.play(scenario, setting);
            if score.promise_kept {
                range.generous = middle;
            } else {
                range.thrifty = middle;
            }
            on_trial();
            if best
                .as_ref()
                .is_none_or(|(_, best)| is_better(&score, best))
            {
                best = Some((setting, score));
            }
        }
        best.expect("there is at least one trial")
    }

    /// Returns the range in which the best setting is sought.
    fn setting_range(self, scenario: &Scenario) -> SettingRange {
        let concurrency = f64::from(scenario.service.rules.concurrency);
        let service_time = scenario.workers.service_time;
        // AWS's guide recommends as the target the backlog that one task works off in `max_wait`.
        let backlog = concurrency * (scenario.queues[0].max_wait / service_time).max(1.0);
        match self {
            Self::Fixed => {
                let tasks_for = |a_minute: f64| a_minute / 60.0 * service_time.0 / concurrency;
                let minutes = scenario.arrivals();
                let mean_tasks = tasks_for(minutes.iter().sum::<f64>() / minutes.len() as f64);
                let peak_tasks = tasks_for(minutes.iter().copied().fold(0.0, f64::max));
                let most_tasks = scenario.service.whole_bounds().max;
                let ample = ((1.5 * peak_tasks + 10.0) as u32).min(most_tasks);
                SettingRange {
                    generous: f64::from(ample) * 1.05 + 1.0,
                    thrifty: (mean_tasks * 0.9).max(0.5).min(f64::from(most_tasks) + 0.5),
                }
            }
            Self::TargetTracking => SettingRange {
                generous: backlog / 100.0,
                thrifty: backlog * 4.0,
            },
            Self::Keda => SettingRange {
                generous: concurrency / 8.0,
                thrifty: backlog * 4.0,
            },
        }
    }

    /// Plays the scenario with this peer in charge.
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

/// The ends of a search for a peer's setting.
struct SettingRange {
    /// A setting that is expected to keep the promise.
    generous: f64,
    /// A setting that is expected to break the promise.
    thrifty: f64,
}

/// Returns true if `score` beats `other`. A kept promise comes first. Among runs that keep it the cheaper wins, and
/// among the others the one with more messages on time.
fn is_better(score: &Score, other: &Score) -> bool {
    if score.promise_kept != other.promise_kept {
        score.promise_kept
    } else if score.promise_kept {
        score.task_hours < other.task_hours
    } else {
        score.on_time > other.on_time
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

/// Models Application Auto Scaling on backlog per task, published each minute and seen a minute later. Its
/// alarms fire after 3 points above the target, and after 15 below 90% of it. AWS does not publish the
/// step: here it is proportional going out, and at most a tenth every two minutes going in.
pub(super) fn target_tracking(target: f64) -> impl FnMut(&Plant) -> u32 {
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
        points.push(plant.total_sqs_counts().visible as f64 / f64::from(tasks.running.max(1)));
        wanted
    }
}

/// Models KEDA's SQS trigger under the Horizontal Pod Autoscaler's defaults: a task for every `queue_length`
/// messages visible or in flight, with 10% tolerance; up by at most 4 tasks or double; down to the
/// highest count of the last five minutes.
fn keda(queue_length: f64) -> impl FnMut(&Plant) -> u32 {
    const STABILISATION_PERIODS: usize = 300 / 15;
    let mut window = VecDeque::new();
    move |plant| {
        let current = plant.counts().desired;
        let counts = plant.total_sqs_counts();
        let exact = (counts.visible + counts.in_flight) as f64 / queue_length;
        let wanted = if (exact / f64::from(current) - 1.0).abs() <= 0.1 {
            current
        } else {
            exact.ceil() as u32
        };
        window.push_front(wanted);
        window.truncate(STABILISATION_PERIODS);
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
