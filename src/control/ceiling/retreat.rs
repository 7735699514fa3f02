//! What fewer tasks have shown, between two trials.

use super::stretch::{FINE_SHARE, Stretch};
use crate::control::learnt::{Bottleneck, Phase};
use crate::control::observation::Observation;

impl Bottleneck {
    /// Returns this bottleneck as a stretch at the lowered count leaves it.
    pub(super) fn after_retreat(self, observation: &Observation, stretch: Stretch) -> Self {
        let tuning = observation.tuning;
        let done = stretch.done;
        let expected = self.throughput * stretch.duration;
        let is_firm = stretch.is_firm(tuning);
        // The bottleneck's own throughput rests on no more jobs than this stretch, so with few jobs both are noisy.
        let noise = if is_firm {
            tuning.noise(expected)
        } else {
            tuning.noise_in_difference(expected)
        };
        let is_short = done < expected * (1.0 - tuning.tolerance) && done < expected - noise;
        let nearly_as_much = expected * (1.0 - tuning.tolerance * FINE_SHARE);
        let has_fallen = match self.phase {
            // Without a bottleneck, half the tasks do half the work.
            Phase::TakenBack => done * tuning.clear_factor < expected && (is_short || is_firm),
            Phase::Retreating => done < nearly_as_much && done < expected - noise,
            Phase::Suspected | Phase::Settled => is_short,
        };
        let has_risen = done > expected * (1.0 + tuning.tolerance) + noise;
        let holds_up = done >= tuning.measured_jobs && done >= nearly_as_much;

        match self.phase {
            // The tasks that were taken back had been of use, so the count may grow again.
            Phase::TakenBack if has_fallen => Self::suspected(observation, stretch, stretch.cost()),
            // The retreat went too far, so these tasks have shown what a task gets done.
            Phase::Retreating if has_fallen => {
                let enough = self.throughput * stretch.cost();
                let tasks = enough.min(stretch.least_tasks * tuning.trial_step);
                self.entering(Phase::Settled, observation, tasks)
            }
            // The bottleneck has moved, or jobs have another length, and a trial at once tells which.
            _ if has_fallen || has_risen => Self {
                throughput: stretch.throughput(),
                trial_at: observation.now,
                ..self.entering(self.phase, observation, stretch.least_tasks)
            },
            Phase::TakenBack if is_firm => {
                self.entering(Phase::Retreating, observation, self.least_tasks())
            }
            Phase::Retreating if holds_up => self.retreated_further(observation, stretch),
            _ => self,
        }
    }

    /// Returns this bottleneck at a still lower count, since even the best cost may have been measured under it.
    fn retreated_further(self, observation: &Observation, stretch: Stretch) -> Self {
        let tuning = observation.tuning;
        let has_idle_task = observation.memory.stated_concurrency.is_some()
            && stretch.has_steady_jobs(tuning)
            && stretch.most_filled + 1.0 <= stretch.least_tasks;
        if has_idle_task {
            return self.without_idle_tasks(observation, stretch);
        }
        let next = self.entering(
            Phase::Retreating,
            observation,
            self.tasks / tuning.clear_factor,
        );
        let is_lower = next.count_between_trials(tuning) < self.count_between_trials(tuning);
        if is_lower { next } else { self }
    }
}
