//! What a trial of more tasks has shown.

use super::stretch::{FINE_SHARE, Stretch};
use crate::control::learnt::{Bottleneck, Phase};
use crate::control::minute::COUNTERS_LAG;
use crate::control::observation::Observation;
use crate::units::{MINUTE, Rate, Seconds, mean};

/// The factor by which each trial that brings nothing lengthens the pause before the next.
const BACKOFF: f64 = 2.0;

impl Bottleneck {
    /// Returns this bottleneck as a trial leaves it, or `None` if the trial has shown that there is none.
    pub(super) fn after_trial(
        self,
        observation: &Observation,
        fewer: Stretch,
        more: Stretch,
    ) -> Option<Self> {
        let tuning = observation.tuning;
        if !more.can_be_compared_with(fewer, tuning) {
            return Some(self);
        }
        if more.did_more_than(fewer, tuning) {
            // Growth goes on by steps while far more tasks are wanted, or while only one trial speaks against a proof.
            let within_reach = observation.concurrency.0 * more.least_tasks * tuning.outlier_factor;
            let has_usual_cost = more.cost() < self.cost * (1.0 + tuning.tolerance);
            if observation.memory.load <= Some(within_reach) && has_usual_cost && !self.is_proven()
            {
                return None;
            }
            return Some(Self::suspected(observation, more, fewer.cost()));
        }
        if may_be_loading(observation, more) {
            return Some(self);
        }
        Some(self.after_futile_trial(observation, fewer, more))
    }

    /// Returns this bottleneck after a trial that brought nothing. That trial had tasks to spare, so it has measured the
    /// throughput anew.
    fn after_futile_trial(self, observation: &Observation, fewer: Stretch, more: Stretch) -> Self {
        let tuning = observation.tuning;
        let longest_pause = tuning.trial_pause * tuning.outlier_factor;
        let pause = (self.pause * BACKOFF)
            .max(tuning.trial_pause)
            .min(longest_pause);
        let at = |throughput: Rate| Self {
            throughput,
            pause,
            ..self
        };
        if more.done == 0.0 {
            return at(Rate::ZERO).entering(
                Phase::Settled,
                observation,
                self.tasks_for_arrivals(observation),
            );
        }

        let earlier = fewer.throughput().max(self.throughput);
        let measured = at(Rate(more.throughput().0.midpoint(earlier.0)));
        let had_idle_tasks = more.most_filled * tuning.clear_factor < more.least_tasks;
        let as_before = fewer.throughput() * more.duration;
        let least_gain = tuning
            .noise_in_difference(as_before)
            .max(as_before * tuning.tolerance * FINE_SHARE);
        match self.phase {
            Phase::Suspected if had_idle_tasks => measured.without_idle_tasks(observation, more),
            Phase::Suspected => measured.entering(Phase::TakenBack, observation, self.tasks),
            // The fewer tasks did less than the bottleneck allows, so they have shown what a task gets done.
            Phase::Settled if more.done > as_before + least_gain => {
                let tasks = more.throughput() * fewer.cost();
                at(more.throughput()).entering(Phase::Settled, observation, tasks)
            }
            phase => {
                let in_proportion = self.tasks * (measured.throughput / self.throughput);
                measured.entering(phase, observation, in_proportion)
            }
        }
    }

    /// Returns the tasks that the arriving messages will take, once they get done again.
    fn tasks_for_arrivals(self, observation: &Observation) -> f64 {
        let sent = observation
            .recent_minutes()
            .filter_map(|minute| minute.sent);
        match mean(sent) {
            Some(sent) if self.cost > Seconds::ZERO => (Rate::of(sent, MINUTE) * self.cost)
                .max(1.0)
                .min(self.tasks),
            _ => self.tasks,
        }
    }
}

/// Returns true if the tasks of this stretch may be loading, or have taken up their work since.
fn may_be_loading(observation: &Observation, stretch: Stretch) -> bool {
    let tuning = observation.tuning;
    let deliveries_fail = observation.parking.deliveries_fail;
    if deliveries_fail && stretch.done == 0.0 {
        return false;
    }
    let has_grown_within = |span| {
        f64::from(observation.fewest_tasks(span)) * tuning.clear_factor <= stretch.least_tasks
    };
    let Some(filled) = observation.filled_tasks() else {
        return has_grown_within(tuning.longest_boot + COUNTERS_LAG);
    };
    let some_are_idle = filled > 0.0 && filled * tuning.clear_factor < stretch.least_tasks;
    let all_are_new_and_idle = filled == 0.0 && observation.fewest_tasks(tuning.longest_boot) == 0;
    let more_have_begun =
        filled.min(stretch.least_tasks) > stretch.least_filled * tuning.clear_factor;
    (some_are_idle && has_grown_within(tuning.longest_boot))
        || all_are_new_and_idle
        || (more_have_begun && !deliveries_fail)
}
