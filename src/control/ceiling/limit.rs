//! A limit outside the workers: how it is followed from tick to tick, and the count that it allows.

use super::stretch::{self, Stretch};
use crate::control::capacity::output::Output;
use crate::control::learnt::{Limit, Phase};

use crate::control::minute::COUNTERS_LAG;
use crate::control::observation::Observation;
use crate::units::{MINUTE, Rate, Seconds};

impl Limit {
    /// Returns the limit as the newest minutes leave it, or `None` if there is none.
    pub(super) fn follow(self, seen: &Observation, minutes: &[Output]) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let has_backlog = if self.is_proven() {
            stretch::has_backlog(seen, minutes, tuning.trial_every)
                || seen.age(self.set_at) < tuning.trial_every
        } else {
            stretch::has_backlog(seen, minutes, MINUTE) || is_every_task_full(seen)
        };
        let is_released = seen
            .tasks
            .rollout_age
            .is_some_and(|age| age < seen.age(self.set_at));
        let since =
            &minutes[..minutes.partition_point(|output| output.minute.start >= self.set_at)];
        if !has_backlog
            || is_released
            || (self.throughput == Rate::ZERO && has_resumed(seen, since))
        {
            return None;
        }

        let kept = f64::from(self.retreat(seen));
        let as_many = Stretch::pooled(seen, stretch::under_backlog(seen, since), |minute| {
            minute.most_tasks <= kept
        });
        if !self.is_on_trial(seen) {
            return as_many.map_or(Some(self), |stretch| self.after_retreat(seen, stretch));
        }
        let fewer = as_many
            .filter(|stretch| stretch.is_firm(tuning))
            .unwrap_or(Stretch::at_rate(self.throughput, self.tasks, tuning));
        let least = (fewer.most_tasks * tuning.clear_factor).max(kept + 1.0);
        match Stretch::pooled(seen, since, |minute| minute.least_tasks >= least) {
            Some(more) => self.after_trial(seen, fewer, more),
            None if self.is_proven() || seen.age(self.set_at) < seen.recent() => Some(self),
            None if !seen.in_charge && as_many.is_some_and(|stretch| stretch.is_pinned(tuning)) => {
                Some(self.without_idle_tasks(seen, as_many?))
            }
            // At the maximum no more tasks can be tried, so fewer are.
            None if !seen.in_charge
                && fewer.falls_short_of(self.cost, tuning.clear_factor, tuning) =>
            {
                Some(self.entering(Phase::TakenBack, seen, self.tasks / tuning.trial_step))
            }
            None if seen.tasks.desired < self.most_tasks(seen)
                && as_many
                    .is_some_and(|stretch| stretch.cost() < self.cost * tuning.clear_factor) =>
            {
                None
            }
            None => Some(self),
        }
    }

    /// Tasks that hold no message need no trial without them.
    pub(super) fn without_idle_tasks(self, seen: &Observation, stretch: Stretch) -> Self {
        let held = stretch.most_holding * seen.concurrency.0;
        let filled = held
            / seen
                .concurrency
                .0
                .max(seen.memory.stated_concurrency.unwrap_or(1).into());
        let limit = Self {
            cost: self.cost.min(Seconds(filled / self.throughput.0)),
            ..self
        };
        match seen.memory.stated_concurrency {
            Some(_) => limit.entering(
                Phase::Settled,
                seen,
                filled.max(limit.least_tasks()).min(self.tasks),
            ),
            None => limit.entering(Phase::Retreating, seen, limit.least_tasks()),
        }
    }

    /// Returns the suspicion that is left when `fewer` tasks have done less than `more`. It ends once the tasks bear out the
    /// cost that those showed, and meanwhile allows a further step.
    pub(super) fn disproved(seen: &Observation, fewer: Stretch, more: Stretch) -> Self {
        Self {
            phase: Phase::Suspected,
            tasks: more.most_tasks,
            throughput: more.throughput(),
            cost: fewer.cost().min(more.cost()),
            set_at: more.end,
            trial_at: seen.now,
            pause: Seconds::ZERO,
        }
    }

    /// Returns this limit in another phase, whose next trial comes after a pause.
    pub(super) fn entering(self, phase: Phase, seen: &Observation, tasks: f64) -> Self {
        let pause = self.pause.max(seen.rules.tuning.trial_every);
        Self {
            phase,
            tasks,
            set_at: seen.now,
            trial_at: seen.now
                + (pause + seen.job_length().min(seen.recent()) + COUNTERS_LAG).0 as i64,
            pause,
            ..self
        }
    }

    /// Returns the tasks that the throughput takes at the best cost.
    pub(super) fn least_tasks(self) -> f64 {
        (self.throughput * self.cost).min(self.tasks)
    }

    pub(super) fn is_on_trial(self, seen: &Observation) -> bool {
        seen.now >= self.trial_at
    }

    /// Returns the most tasks that are worth running on this tick.
    pub(super) fn most_tasks(self, seen: &Observation) -> u32 {
        // A task or two may be ones that never start their workers.
        let trial =
            trial_count(seen, self.tasks).max(self.tasks as u32 + seen.rules.tuning.habit as u32);
        match self.phase {
            Phase::Suspected => trial.max(seen.tasks.desired),
            _ if self.is_on_trial(seen) => trial.max(
                (f64::from(self.retreat(seen)) * seen.rules.tuning.clear_factor).ceil() as u32,
            ),
            _ => self.retreat(seen),
        }
    }

    pub(super) fn retreat(self, seen: &Observation) -> u32 {
        match self.phase {
            Phase::Suspected | Phase::TakenBack => self.tasks.ceil() as u32,
            // One spare task shows when the limit has lifted.
            _ => {
                (self.tasks * (1.0 + seen.rules.tuning.tolerance))
                    .round()
                    .max(1.0) as u32
                    + 1
            }
        }
    }
}

/// Tasks that slow each other down may take every message at once, so that no backlog shows.
fn is_every_task_full(seen: &Observation) -> bool {
    let nearly_all = f64::from(seen.tasks.running) * (1.0 - seen.rules.tuning.tolerance);
    !seen.may_have_parked
        && seen
            .tasks_holding_messages()
            .is_some_and(|tasks| tasks >= nearly_all)
}

/// Returns true if something gets done again, or if workers that took no messages take some.
fn has_resumed(seen: &Observation, minutes: &[Output]) -> bool {
    let took_none = seen
        .memory
        .points
        .last()
        .is_some_and(|point| point.in_flight == 0.0);
    let take_some = seen
        .tasks_holding_messages()
        .is_some_and(|tasks| tasks >= 1.0);
    (took_none && take_some) || minutes.iter().any(|output| output.done > 0.0)
}

/// Returns the count that a trial raises so many tasks to.
pub(super) fn trial_count(seen: &Observation, tasks: f64) -> u32 {
    (tasks * seen.rules.tuning.trial_step).ceil() as u32
}
