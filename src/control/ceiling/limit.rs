//! A limit outside the workers: how it is suspected, tried, and held to.

use super::stretch::{self, Stretch};
use crate::control::capacity::output::Output;
use crate::control::learnt::{Limit, Phase};
use crate::control::memory::Point;
use crate::control::minute::COUNTERS_LAG;
use crate::control::observation::Observation;
use crate::units::{MINUTE, Rate, Seconds, mean, median};

impl Limit {
    /// Returns a suspected limit if tasks under a backlog do clearly less than they have shown that they can.
    pub(super) fn suspect(seen: &Observation, minutes: &[Output]) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let since = seen.memory.limited_until.unwrap_or(i64::MIN);
        let sound = &minutes[..minutes.partition_point(|output| output.minute.start >= since)];
        let newest = Stretch::newest(seen, stretch::under_backlog(seen, sound))?;
        // Where the count has grown in vain already, the trial is taken to have begun then.
        let level = newest.as_much_with_fewer(seen, minutes);
        let newest = level.unwrap_or(newest);
        let points = || seen.memory.points.iter().filter(|point| point.at >= since);
        let usual = |cost: &dyn Fn(&Point) -> Option<Seconds>| {
            median(points().filter_map(|point| Some(cost(point)?.0)).collect()).map(Seconds)
        };
        let falls_short = match usual(&Point::cost) {
            Some(cost) => newest.falls_short_of(cost, tuning.clear_factor, tuning),
            // Long jobs show as tasks that hold messages, none of which comes back.
            None => {
                newest.done == 0.0
                    && (seen.tasks_holding_messages() == Some(0.0) || seen.deliveries_fail())
            }
        };
        // The concurrency may have been learnt from tasks that the limit kept idle.
        let stated = f64::from(seen.memory.stated_concurrency.unwrap_or(0));
        let when_full =
            |point: &Point| Some(point.service_time? * point.concurrency.0.max(stated).recip());
        (falls_short || level.is_some() || newest.is_pinned(tuning)).then(|| Self {
            phase: Phase::Suspected,
            tasks: newest.most_tasks,
            throughput: newest.throughput(),
            cost: usual(&when_full).unwrap_or_default().min(newest.cost()),
            set_at: newest.end,
            trial_at: seen.now,
            pause: Seconds::ZERO,
        })
    }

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

    fn after_trial(self, seen: &Observation, fewer: Stretch, more: Stretch) -> Option<Self> {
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

    /// Tasks that hold no message need no trial without them.
    fn without_idle_tasks(self, seen: &Observation, stretch: Stretch) -> Self {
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

    fn after_retreat(self, seen: &Observation, stretch: Stretch) -> Option<Self> {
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

    /// Returns the suspicion that is left when `fewer` tasks have done less than `more`. It ends once the tasks bear out the
    /// cost that those showed, and meanwhile allows a further step.
    fn disproved(seen: &Observation, fewer: Stretch, more: Stretch) -> Self {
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
    fn entering(self, phase: Phase, seen: &Observation, tasks: f64) -> Self {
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

    /// Returns the tasks that the throughput takes at the best cost.
    fn least_tasks(self) -> f64 {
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

    fn retreat(self, seen: &Observation) -> u32 {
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

/// Returns the count that a trial raises so many tasks to.
pub(super) fn trial_count(seen: &Observation, tasks: f64) -> u32 {
    (tasks * seen.rules.tuning.trial_step).ceil() as u32
}
