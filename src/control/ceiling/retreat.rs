//! What fewer tasks have shown, between two trials.

use super::stretch::Stretch;
use crate::control::learnt::{Limit, Phase};
use crate::control::observation::Observation;

impl Limit {
    /// Returns the limit as a stretch at the lowered count leaves it.
    pub(super) fn after_retreat(self, seen: &Observation, stretch: Stretch) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let expected = self.throughput * stretch.duration;
        // The limit's own throughput rests on no more jobs than these.
        let noise = tuning.chance_in(expected * if stretch.is_firm(tuning) { 1.0 } else { 2.0 });
        let is_short =
            stretch.done < expected * (1.0 - tuning.tolerance) && stretch.done < expected - noise;
        let as_much = expected * (1.0 - tuning.tolerance / 2.0);
        let has_fallen = match self.phase {
            // Without a limit, half the tasks do half the work.
            Phase::TakenBack => {
                stretch.done * tuning.clear_factor < expected
                    && (is_short || stretch.is_firm(tuning))
            }
            Phase::Retreating => stretch.done < as_much && stretch.done < expected - noise,
            _ => is_short,
        };
        let has_risen = stretch.done > expected * (1.0 + tuning.tolerance) + noise;
        let has_idle_task = seen.memory.stated_concurrency.is_some()
            && stretch.holds_as_many_throughout(tuning)
            && stretch.most_holding + 1.0 <= stretch.least_tasks;
        let holds_up = stretch.done >= tuning.measured_jobs && stretch.done >= as_much;

        match self.phase {
            Phase::TakenBack if has_fallen => Some(Self::disproved(seen, stretch, stretch)),
            // The retreat went too far, so these tasks have shown what a task gets done.
            Phase::Retreating if has_fallen => {
                let cost = stretch.cost();
                let tasks = (self.throughput * cost).min(stretch.least_tasks * tuning.trial_step);
                Some(self.entering(Phase::Settled, seen, tasks))
            }
            // The limit has moved, or jobs have another length, and a trial tells which.
            _ if has_fallen || has_risen => Some(Self {
                throughput: stretch.throughput(),
                trial_at: seen.now,
                ..self.entering(self.phase, seen, stretch.least_tasks)
            }),
            Phase::TakenBack if stretch.is_firm(tuning) => {
                Some(self.entering(Phase::Retreating, seen, self.least_tasks()))
            }
            Phase::Retreating if holds_up && has_idle_task => {
                Some(self.without_idle_tasks(seen, stretch))
            }
            // Even the best cost may have been measured under the limit.
            Phase::Retreating if holds_up => {
                let next = self.entering(Phase::Retreating, seen, self.tasks / tuning.clear_factor);
                Some(if next.retreat(seen) < self.retreat(seen) {
                    next
                } else {
                    self
                })
            }
            _ => Some(self),
        }
    }
}
