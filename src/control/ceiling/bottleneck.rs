//! How a bottleneck is followed from tick to tick, and the count that it allows.

use super::backlog;
use super::stretch::Stretch;
use crate::control::capacity::counted::{CountedMinute, newest_while};
use crate::control::learnt::{Bottleneck, Phase};
use crate::control::minute::COUNTERS_LAG;
use crate::control::observation::Observation;
use crate::control::tuning::Tuning;
use crate::units::{MINUTE, Rate, Seconds};

impl Bottleneck {
    /// Returns this bottleneck as the newest minutes leave it, or `None` if it has gone.
    pub(super) fn updated(
        self,
        observation: &Observation,
        minutes: &[CountedMinute],
    ) -> Option<Self> {
        let tuning = observation.tuning;
        let since_set = newest_while(minutes, |minute| minute.counters.start >= self.set_at);
        let rollout_age = observation.tasks.rollout_age;
        let has_new_version = rollout_age.is_some_and(|age| age < observation.age(self.set_at));
        let outage_is_over = self.throughput == Rate::ZERO && has_resumed(observation, since_set);
        if !self.may_still_bind(observation, minutes) || has_new_version || outage_is_over {
            return None;
        }

        let resting_count = f64::from(self.count_between_trials(tuning));
        let with_backlog = backlog::unbroken_minutes(observation, since_set);
        let at_rest = Stretch::pooled(observation, with_backlog, |minute| {
            minute.most_tasks <= resting_count
        });
        if !self.is_on_trial(observation) {
            return Some(at_rest.map_or(self, |stretch| self.after_retreat(observation, stretch)));
        }

        let fewer = match at_rest {
            Some(stretch) if stretch.is_firm(tuning) => stretch,
            _ => Stretch::at_rate(self.throughput, self.tasks, tuning),
        };
        let clearly_more = (fewer.most_tasks * tuning.clear_factor).max(resting_count + 1.0);
        match Stretch::pooled(observation, since_set, |minute| {
            minute.least_tasks >= clearly_more
        }) {
            Some(more) => self.after_trial(observation, fewer, more),
            None => self.without_trial(observation, fewer, at_rest),
        }
    }

    /// Returns true while there is demand for this bottleneck to hold back. A proven one outlasts a short lull.
    fn may_still_bind(self, observation: &Observation, minutes: &[CountedMinute]) -> bool {
        let tuning = observation.tuning;
        if self.is_proven() {
            return backlog::is_present(observation, minutes, tuning.trial_pause)
                || observation.age(self.set_at) < tuning.trial_pause;
        }
        // Tasks that slow each other down may take every message at once, so that no backlog shows.
        let nearly_all = f64::from(observation.tasks.running) * (1.0 - tuning.tolerance);
        let are_all_full =
            observation.filled_tasks() >= Some(nearly_all) && !observation.parking.is_likely;
        are_all_full || backlog::is_present(observation, minutes, MINUTE)
    }

    /// Returns what becomes of this bottleneck while a trial is due, but the count has not risen enough to make one.
    fn without_trial(
        self,
        observation: &Observation,
        fewer: Stretch,
        at_rest: Option<Stretch>,
    ) -> Option<Self> {
        let tuning = observation.tuning;
        if self.is_proven() || observation.age(self.set_at) < observation.recent_span() {
            return Some(self);
        }
        // At the maximum no more tasks can be tried, so fewer are.
        if !observation.can_scale_out {
            if let Some(stretch) = at_rest
                && stretch.has_capped_jobs(tuning)
            {
                return Some(self.without_idle_tasks(observation, stretch));
            }
            if fewer.falls_short_of(self.cost, tuning) {
                return Some(self.entering(
                    Phase::TakenBack,
                    observation,
                    self.tasks / tuning.trial_step,
                ));
            }
        }
        // The suspicion ends if the policy wants no more tasks, and these do their usual work again.
        let is_unused = observation.tasks.desired < self.most_tasks(observation);
        let has_usual_cost =
            at_rest.is_some_and(|stretch| stretch.cost() < self.cost * tuning.clear_factor);
        if is_unused && has_usual_cost {
            None
        } else {
            Some(self)
        }
    }

    /// Returns this bottleneck at the count that the stretch's messages filled. Tasks that hold no message can go
    /// without a trial.
    pub(super) fn without_idle_tasks(self, observation: &Observation, stretch: Stretch) -> Self {
        let learnt = observation.concurrency.0;
        let stated = observation.memory.stated_concurrency;
        let filled = stretch.most_filled * learnt / learnt.max(stated.unwrap_or(1).into());
        let lowered = Self {
            cost: self.cost.min(Seconds(filled / self.throughput.0)),
            ..self
        };
        // Only a stated concurrency makes sure how many tasks the messages fill.
        if stated.is_some() {
            let tasks = filled.max(lowered.least_tasks()).min(self.tasks);
            lowered.entering(Phase::Settled, observation, tasks)
        } else {
            lowered.entering(Phase::Retreating, observation, lowered.least_tasks())
        }
    }

    /// Returns a suspicion that allows one step above the tasks of `stretch`, and ends once tasks work at `cost` again.
    pub(super) fn suspected(observation: &Observation, stretch: Stretch, cost: Seconds) -> Self {
        Self {
            phase: Phase::Suspected,
            tasks: stretch.most_tasks,
            throughput: stretch.throughput(),
            cost: cost.min(stretch.cost()),
            set_at: stretch.end,
            trial_at: observation.now,
            pause: Seconds::ZERO,
        }
    }

    /// Returns this bottleneck in a new phase and at a new count, with its next trial after a pause.
    pub(super) fn entering(self, phase: Phase, observation: &Observation, tasks: f64) -> Self {
        let pause = self.pause.max(observation.tuning.trial_pause);
        // The new count shows in the counters only once its jobs have ended and been counted.
        let until_trial = pause + Stretch::lead(observation) + COUNTERS_LAG;
        Self {
            phase,
            tasks,
            set_at: observation.now,
            trial_at: observation.now + until_trial.whole(),
            pause,
            ..self
        }
    }

    /// Returns the tasks that the throughput takes at the best cost.
    pub(super) fn least_tasks(self) -> f64 {
        (self.throughput * self.cost).min(self.tasks)
    }

    fn is_on_trial(self, observation: &Observation) -> bool {
        observation.now >= self.trial_at
    }

    /// Returns the most tasks that are worth running on this tick.
    pub(super) fn most_tasks(self, observation: &Observation) -> u32 {
        let tuning = observation.tuning;
        // A trial adds at least a few tasks, since one or two may never start their workers.
        let trial = tuning
            .trial_count(self.tasks)
            .max(self.tasks as u32 + tuning.least_cases as u32);
        if !self.is_proven() {
            trial.max(observation.tasks.desired)
        } else if self.is_on_trial(observation) {
            trial.max(tuning.clearly_more(self.count_between_trials(tuning)))
        } else {
            self.count_between_trials(tuning)
        }
    }

    pub(super) fn count_between_trials(self, tuning: &Tuning) -> u32 {
        match self.phase {
            Phase::Suspected | Phase::TakenBack => self.tasks.ceil() as u32,
            // One spare task shows when the bottleneck has lifted.
            Phase::Retreating | Phase::Settled => {
                (self.tasks * (1.0 + tuning.tolerance)).round().max(1.0) as u32 + 1
            }
        }
    }
}

/// Returns true if something got done in these minutes, or if workers that took no messages now take some.
fn has_resumed(observation: &Observation, minutes: &[CountedMinute]) -> bool {
    let last = observation.memory.points.last();
    let took_none = last.is_some_and(|point| point.in_flight == 0.0);
    let take_some = observation.filled_tasks() >= Some(1.0);
    (took_none && take_some) || minutes.iter().any(|minute| minute.done > 0.0)
}
