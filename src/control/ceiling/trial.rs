//! What a trial of more tasks has shown.

use super::stretch::Stretch;
use crate::control::learnt::{Limit, Phase};
use crate::control::minute::COUNTERS_LAG;
use crate::control::observation::Observation;
use crate::units::{MINUTE, Rate, Seconds, mean};

impl Limit {
    /// Returns the limit as a trial leaves it, or `None` if the trial has shown that there is none.
    pub(super) fn after_trial(
        self,
        seen: &Observation,
        fewer: Stretch,
        more: Stretch,
    ) -> Option<Self> {
        let tuning = seen.rules.tuning;
        if !more.can_be_told_from(fewer, tuning) {
            return Some(self);
        }
        if more.did_more_than(fewer, tuning) {
            // Growth goes on by steps while far more tasks are wanted, or while only one trial speaks against a limit.
            let is_near =
                seen.memory.load <= Some(seen.concurrency.0 * more.least_tasks * tuning.far_off);
            let is_as_before = more.cost() < self.cost * (1.0 + tuning.tolerance);
            let is_over = is_near && is_as_before && !self.is_proven();
            return (!is_over).then(|| Self::disproved(seen, fewer, more));
        }
        if may_be_loading(seen, more) {
            return Some(self);
        }

        // The trial had tasks to spare, so it has measured the limit anew.
        let measured = Self {
            throughput: (more.throughput() + fewer.throughput().max(self.throughput)) * 0.5,
            pause: (self.pause * 2.0)
                .max(tuning.trial_every)
                .min(tuning.trial_every * tuning.far_off),
            ..self
        };
        let in_proportion = self.tasks * (measured.throughput / self.throughput);
        let as_before = fewer.throughput() * more.duration;
        let were_too_few = more.done
            > as_before
                + tuning
                    .chance_in(2.0 * as_before)
                    .max(as_before * tuning.tolerance / 2.0);
        let are_idle = more.most_holding * tuning.clear_factor < more.least_tasks;
        Some(match self.phase {
            _ if more.done == 0.0 => Self {
                throughput: Rate::ZERO,
                ..measured
            }
            .entering(Phase::Settled, seen, self.tasks_for_arrivals(seen)),
            Phase::Suspected if are_idle => measured.without_idle_tasks(seen, more),
            Phase::Suspected => measured.entering(Phase::TakenBack, seen, self.tasks),
            // Fewer tasks did less than the limit allows, so they have shown what a task gets done.
            Phase::Settled if were_too_few => Self {
                throughput: more.throughput(),
                ..measured
            }
            .entering(Phase::Settled, seen, more.throughput() * fewer.cost()),
            phase => measured.entering(phase, seen, in_proportion),
        })
    }

    /// Returns the tasks that the arriving messages will take, once they get done again.
    fn tasks_for_arrivals(self, seen: &Observation) -> f64 {
        let minutes = seen
            .memory
            .minutes
            .iter()
            .rev()
            .take(seen.rules.tuning.measured_minutes);
        let sent =
            mean(minutes.filter_map(|minute| minute.sent)).filter(|_| self.cost > Seconds::ZERO);
        sent.map_or(self.tasks, |sent| {
            (Rate::of(sent, MINUTE) * self.cost)
                .max(1.0)
                .min(self.tasks)
        })
    }
}

/// Returns true if the tasks of this stretch may be loading, or have taken up their work since.
fn may_be_loading(seen: &Observation, stretch: Stretch) -> bool {
    if seen.deliveries_fail() && stretch.done == 0.0 {
        return false;
    }
    let tuning = seen.rules.tuning;
    let has_new_tasks =
        |span| f64::from(seen.fewest_tasks(span)) * tuning.clear_factor <= stretch.least_tasks;
    let Some(holding) = seen.tasks_holding_messages() else {
        return has_new_tasks(tuning.longest_boot + COUNTERS_LAG);
    };
    let some_idle = holding > 0.0 && holding * tuning.clear_factor < stretch.least_tasks;
    let have_begun = holding.min(stretch.least_tasks) > stretch.least_holding * tuning.clear_factor;
    let had_none = holding == 0.0 && seen.fewest_tasks(tuning.longest_boot) == 0;
    (some_idle && has_new_tasks(tuning.longest_boot))
        || had_none
        || (have_begun && !seen.deliveries_fail())
}
