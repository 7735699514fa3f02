//! Replays one pair through the scaler, within the bounds that it has today, and says what that would save.

use jiff::Timestamp;
use serde::Serialize;

use super::pairing::{Confidence, Pairing};
use crate::aws::Aws;
use crate::cli::online::past::Past;
use crate::cli::online::replay::Replay;
use crate::cli::prices::{self, HOURS_A_MONTH};
use crate::cli::workload::{Workload, plain_target};
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::config::{Address, ServiceConfig};
use crate::control::{Bounds, Exposure, MAX_TASKS, Policy, Step, harmless_chance};
use crate::scaler::{SampleRequest, Source, Target, TargetState};
use crate::series::Range;
use crate::sim::{Played, Shield, Workers};
use crate::units::{DAY, HOUR, MINUTE, Seconds};

/// This is written as `max_scale_in`, so that going live takes tasks away in steps.
pub const MAX_SCALE_IN: f64 = 0.25;
/// The shortest promise that is proposed.
pub const DEFAULT_MAX_WAIT: Seconds = MINUTE;
/// The promises that can be proposed, in minutes.
const ROUND_WAITS: [u32; 20] = [
    1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720, 1080, 1440, 2880,
];
/// Where a replay breaks the promise, this many times today's maximum is tried.
const WIDER_MAXIMUM: u32 = 3;

/// A pair, with what headroom would make of it.
#[derive(Serialize)]
pub struct Found {
    #[serde(skip)]
    pub address: Address,
    pub cluster: String,
    pub service: String,
    #[serde(flatten)]
    pub pairing: Pairing,
    /// The promise that was replayed.
    pub max_wait: Seconds,
    pub concurrency: Option<u32>,
    pub service_time: Option<Seconds>,
    /// True if a task may run more jobs than `concurrency`, so that the saving may be larger too.
    pub at_least: bool,
    /// The task-hours of a month today.
    pub task_hours_now: Option<f64>,
    pub task_hours_saved: Option<f64>,
    /// The dollars of a month today, if a task's price is known.
    pub dollars_now: Option<f64>,
    /// The dollars saved in a month, net of headroom's own bill. A pair in doubt has no saving.
    pub saving: Option<f64>,
    /// This is `None` where the history leaves the answer open.
    pub worth_moving: Option<bool>,
    pub min_tasks: u32,
    pub max_tasks: u32,
    pub note: String,
}

/// A pair, with its target's state and its history.
pub struct Candidate {
    pairing: Pairing,
    config: ServiceConfig,
    state: TargetState,
    /// A queue without history is still a pair.
    replay: anyhow::Result<Replay>,
}

impl Candidate {
    pub async fn read(
        aws: &Aws,
        address: &Address,
        pairing: &Pairing,
        workload: &Workload,
        days: i64,
    ) -> anyhow::Result<Self> {
        let config = workload.apply(plain_target(address, &pairing.queues)?)?;
        let now = Timestamp::now().as_second();
        aws.sample(&[SampleRequest::of(&config.queues)], now)
            .await
            .remove(0)?;
        let state = aws.describe(&[&config.address], now).await.remove(0)?;
        let range = Range::last(days * DAY.whole(), MINUTE.whole(), now);
        let replay = Replay::read(
            aws,
            &config,
            Some(&state),
            (DEFAULT_NAMESPACE, range),
            workload,
        )
        .await;
        Ok(Self {
            pairing: pairing.clone(),
            config,
            state,
            replay,
        })
    }

    pub fn address(&self) -> &Address {
        &self.config.address
    }

    /// Returns a group's sizes or the scalable target's bounds. Without either, the most that has run is the maximum.
    fn bounds(&self, scalable_target: Option<Bounds>) -> Bounds {
        let recorded = self.replay.iter().flat_map(|replay| &replay.past.tasks);
        let counts = recorded.flat_map(|(tasks, _)| tasks.values());
        let most = counts
            .map(|tasks| tasks.round() as u32)
            .fold(self.state.tasks.desired, u32::max);
        let stated = self.state.sizes.or(scalable_target);
        let Bounds { min, max } = stated.unwrap_or(Bounds { min: 1, max: most });
        Bounds {
            min: min.min(MAX_TASKS),
            max: max.clamp(1, MAX_TASKS),
        }
    }

    /// Replays the pair under `max_wait`, or else under the promise that its queue has been keeping.
    pub fn assess(
        mut self,
        scalable_target: Option<Bounds>,
        max_wait: Option<Seconds>,
        workload: &Workload,
    ) -> Found {
        let bounds = self.bounds(scalable_target);
        let address = self.address().clone();
        let mut found = Found {
            cluster: address.scope().into(),
            service: address.name().into(),
            address,
            pairing: self.pairing,
            max_wait: max_wait.unwrap_or(DEFAULT_MAX_WAIT),
            concurrency: None,
            service_time: None,
            at_least: false,
            task_hours_now: None,
            task_hours_saved: None,
            dollars_now: None,
            saving: None,
            worth_moving: None,
            min_tasks: bounds.min,
            max_tasks: bounds.max,
            note: String::new(),
        };
        let replay = match self.replay {
            Ok(replay) => replay,
            Err(error) => {
                if found.pairing.confidence != Confidence::Sure {
                    let doubt = "no history shows that it works off this queue";
                    found.pairing.doubt.get_or_insert(doubt.into());
                }
                found.note = format!("{error:#}");
                return found;
            }
        };
        let desired = self.state.tasks.desired;
        let task_hours_now = match replay.actual_task_hours() {
            Some((task_hours, _)) => a_month(&replay, task_hours),
            None => f64::from(desired) * HOURS_A_MONTH,
        };
        found.task_hours_now = Some(task_hours_now);
        found.dollars_now = replay.price.map(|price| price * task_hours_now);
        if is_work_of_others(&replay.past, desired) && found.pairing.evidence != "--pair" {
            found.pairing.doubt =
                Some("the queue was worked off while this service ran no task".into());
        }
        if found.pairing.doubt.is_some() {
            return found;
        }

        self.config.rules.max_scale_in = Some(Step::Share(MAX_SCALE_IN));
        self.config.rules.concurrency = replay.capacity.concurrency;
        let kept_wait = if max_wait.is_none() {
            kept_wait(&replay)
        } else {
            None
        };
        let trial = Trial {
            replay: &replay,
            config: &self.config,
            workload,
            task_hours_now,
            max_wait: kept_wait.unwrap_or(found.max_wait),
            bounds,
            workers: replay.workers,
        };
        trial.fill_in(&mut found, kept_wait);
        found
    }
}

/// Scales the task-hours of the replayed period to a month.
fn a_month(replay: &Replay, task_hours: f64) -> f64 {
    task_hours * HOUR.0 / replay.played[0].traffic.duration() as f64 * HOURS_A_MONTH
}

fn round_waits() -> impl Iterator<Item = Seconds> {
    ROUND_WAITS
        .into_iter()
        .map(|minutes| MINUTE * f64::from(minutes))
}

/// Returns the shortest round promise that the queue has been keeping, if that is longer than the default.
fn kept_wait(replay: &Replay) -> Option<Seconds> {
    let promised_share = replay.played[0].percentile / 100.0;
    let was_kept = |&wait: &Seconds| {
        replay
            .past
            .on_time(wait)
            .is_none_or(|share| share >= promised_share)
    };
    round_waits()
        .find(was_kept)
        .filter(|&wait| wait > DEFAULT_MAX_WAIT)
}

/// Returns true if most of the queue's work was done while this service ran no task.
fn is_work_of_others(past: &Past, desired: u32) -> bool {
    let Some((tasks, _)) = &past.tasks else {
        return desired == 0 && past.minutes.iter().any(|minute| minute.done > Some(0.0));
    };
    let first_count = tasks.keys().next().copied().unwrap_or(0);
    let mut done = 0.0;
    let mut done_without_tasks = 0.0;
    for minute in past
        .minutes
        .iter()
        .filter(|minute| minute.start >= first_count)
    {
        done += minute.done.unwrap_or(0.0);
        if tasks.get(&minute.start).is_none_or(|&count| count == 0.0) {
            done_without_tasks += minute.done.unwrap_or(0.0);
        }
    }
    done_without_tasks > done / 2.0
}

/// One way to replay a pair.
#[derive(Clone, Copy)]
struct Trial<'a> {
    replay: &'a Replay,
    config: &'a ServiceConfig,
    workload: &'a Workload,
    task_hours_now: f64,
    max_wait: Seconds,
    bounds: Bounds,
    workers: Workers,
}

struct Outcome {
    /// The task-hours saved in a month.
    saved: f64,
    promise_kept: bool,
}

impl Trial<'_> {
    fn play(self) -> Outcome {
        let mut config = self.config.clone();
        config.bounds = self.bounds;
        if let Policy::Wait(promise) = &mut config.rules.policy {
            promise.max_wait = self.max_wait;
        }
        let played = [Played {
            max_wait: self.max_wait,
            ..self.replay.played[0].clone()
        }];
        let score = self
            .workload
            .scenario(&played, &config, self.workers)
            .run(drop);
        Outcome {
            saved: self.task_hours_now - a_month(self.replay, score.task_hours),
            promise_kept: score.promise_kept,
        }
    }

    /// Plays the trial, and puts its figures and notes into `found`.
    fn fill_in(mut self, found: &mut Found, kept_wait: Option<Seconds>) {
        let mut outcome = self.play();
        let mut notes = Vec::new();
        if let Some(kept_wait) = kept_wait {
            notes.push(format!(
                "its messages have been starting within {kept_wait}"
            ));
            // The kept promise is an estimate, and a batch may only just have met it.
            if !outcome.promise_kept
                && let Some(max_wait) = round_waits().find(|&wait| wait > kept_wait)
            {
                let looser = Self { max_wait, ..self };
                let looser_outcome = looser.play();
                if looser_outcome.promise_kept {
                    self = looser;
                    outcome = looser_outcome;
                }
            }
        }
        found.max_wait = self.max_wait;
        found.concurrency = Some(self.replay.capacity.concurrency);
        found.service_time = Some(self.workers.service_time);
        found.at_least = self.replay.capacity.basis.is_lower_bound();
        found.task_hours_saved = Some(outcome.saved);
        found.saving = self.net_dollars(outcome.saved);
        found.worth_moving = self.is_worth_moving(&outcome);
        match found.worth_moving {
            Some(false) => notes.push("not worth moving".into()),
            None if found.at_least && found.saving.unwrap_or(outcome.saved) <= 0.0 => notes.push(
                "the history does not show how much a task can do; run backtest with --concurrency"
                    .into(),
            ),
            _ => {}
        }
        notes.extend(self.agent_note(&outcome));
        if !outcome.promise_kept {
            notes.push(self.broken_promise_note());
        }
        notes.extend(self.minimum_note(&outcome));
        found.note = notes.join("; ");
    }

    /// Returns what these task-hours cost, less a month of headroom's own bill.
    fn net_dollars(self, task_hours: f64) -> Option<f64> {
        Some(task_hours * self.replay.price? - prices::service_a_month(self.config))
    }

    /// Where the concurrency is only a bound, the answer is no only if even the minimum of tasks would save nothing.
    fn is_worth_moving(self, outcome: &Outcome) -> Option<bool> {
        let is_gain = |hours: f64| self.net_dollars(hours).unwrap_or(hours) > 0.0;
        if is_gain(outcome.saved) {
            return Some(true);
        }
        let most_saved = self.task_hours_now - f64::from(self.bounds.min) * HOURS_A_MONTH;
        if self.replay.capacity.basis.is_lower_bound() && is_gain(most_saved) {
            return None;
        }
        Some(false)
    }

    /// Plays the trial, and returns in words how much more it saves than `base`, unless that is next to nothing.
    fn gain_over(self, base: &Outcome) -> Option<String> {
        let hours = self.play().saved - base.saved;
        match self.replay.price.map(|price| price * hours) {
            Some(dollars) => (dollars >= 1.0).then(|| format!("${dollars:.0}")),
            None => (hours >= 2.0).then(|| format!("{hours:.0} task-hours")),
        }
    }

    fn agent_note(mut self, base: &Outcome) -> Option<String> {
        let cut_chance =
            Exposure::from_mean(self.workers.service_time).chance(self.workers.stop_timeout);
        if self.workers.shield != Shield::None || cut_chance <= harmless_chance(false).powi(2) {
            return None;
        }
        self.workers.shield = Shield::Agent;
        let gain = self.gain_over(base)?;
        Some(format!(
            "its jobs outlast a stop, and headroom-agent would save {gain} more"
        ))
    }

    fn broken_promise_note(mut self) -> String {
        let verb = if self.replay.capacity.basis.is_lower_bound() {
            "may"
        } else {
            "would"
        };
        let note = format!("a promise of {} {verb} be broken", self.max_wait);
        self.bounds.max = (self.bounds.max * WIDER_MAXIMUM).min(MAX_TASKS);
        if self.play().promise_kept {
            format!("{note}, but is kept with max_tasks: {}", self.bounds.max)
        } else {
            note
        }
    }

    fn minimum_note(mut self, base: &Outcome) -> Option<String> {
        if self.bounds.min <= 1 {
            return None;
        }
        self.bounds.min = 1;
        Some(format!(
            "min_tasks: 1 would save {} more",
            self.gain_over(base)?
        ))
    }
}
