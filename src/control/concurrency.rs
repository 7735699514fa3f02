//! The jobs that a task runs at once. Some workers state it, and under a backlog every task shows it.

use super::doubt::Doubt;
use super::figure::Figure;
use super::found::Shown;
use super::memory::Memory;
use super::observation::Tasks;
use super::rules::Rules;
use super::sample::{Prefetch, Sample};
use super::tuning::Tuning;
use crate::units::Seconds;

/// On this tick. `sample` and `memory` are those of all the service's queues.
pub fn to_go_by(
    rules: &Rules,
    sample: Option<&Sample>,
    tasks: Tasks,
    memory: &Memory,
    now: i64,
) -> u32 {
    let shown = sample.map_or(Shown::Nothing, |sample| {
        shown(sample, 0.0, tasks, memory, rules.tuning, now)
    });
    memory
        .concurrency
        .after(shown)
        .believed
        .filter(|_| rules.finds_concurrency)
        .unwrap_or(rules.concurrency)
}

pub fn shown(
    sample: &Sample,
    orphans: f64,
    tasks: Tasks,
    memory: &Memory,
    tuning: &Tuning,
    now: i64,
) -> Shown {
    let lately = || {
        memory
            .points
            .iter()
            .rev()
            .take_while(|point| Seconds::between(point.at, now) <= tuning.settling)
    };
    let is_steady =
        tasks.running == tasks.desired && tasks.surplus == 0 && tasks.rollout_age.is_none();
    let is_settled =
        is_steady && tasks.running > 0 && lately().all(|point| point.running == tasks.running);
    if let Some((processes, each)) = sample.crew.processes {
        return match memory.concurrency.believed {
            _ if is_settled => Shown::Stated(each * (processes / tasks.running).max(1)),
            Some(believed) if believed % each == 0 => Shown::Stated(believed),
            _ => Shown::Stated(each),
        };
    }

    let most_tasks = lately()
        .map(|point| point.running)
        .fold(tasks.running + tasks.surplus, u32::max);
    let at_work = sample
        .crew
        .tasks_heard
        .map_or(most_tasks, |heard| heard.min(most_tasks));
    // An old job may be an orphan. One that began while more tasks ran may have been on any of those.
    let young = sample.ages.as_ref().map(|ages| {
        let share_left = |age: f64| {
            let since = memory
                .points
                .iter()
                .rev()
                .take_while(|point| (now - point.at) as f64 <= age);
            f64::from(most_tasks)
                / f64::from(
                    since
                        .map(|point| point.running)
                        .fold(most_tasks, u32::max)
                        .max(1),
                )
        };
        let young = ages
            .iter()
            .filter(|cohort| cohort.youngest <= tuning.youngest_orphan);
        young
            .map(|cohort| cohort.messages * share_left(cohort.oldest.0))
            .sum::<f64>()
    });
    let (jobs, is_counted) = match sample.running {
        _ if at_work == 0 || tasks.rollout_age.is_some() => return Shown::Nothing,
        Figure::Exact(jobs) => (young.unwrap_or(jobs).min(jobs - orphans), true),
        Figure::AtMost(jobs) if sample.delivery.prefetch != Prefetch::Pushed => (jobs, false),
        _ => return Shown::Nothing,
    };
    let each = jobs / f64::from(at_work);
    let is_whole =
        (each.round() * (1.0 - tuning.nearly_whole)..=each.round()).contains(&each) && each > 0.0;
    let has_backlog =
        sample.waiting.or_zero() + sample.prefetched >= jobs.max(1.0) && sample.limit.is_none();
    let is_all = jobs >= sample.running.or_zero() - orphans;
    let is_below_belief = each.round() <= f64::from(memory.concurrency.believed.unwrap_or(0));
    match () {
        _ if is_settled
            && has_backlog
            && is_all
            && is_whole
            && (!is_counted || is_below_belief) =>
        {
            Shown::Exactly(each.round() as u32)
        }
        _ if is_counted && each > 0.0 => {
            Shown::AtLeast((each * (1.0 - tuning.nearly_whole)).ceil() as u32)
        }
        _ => Shown::Nothing,
    }
}

/// Where a stated concurrency is contradicted.
pub fn doubt(shown: Shown, sample: &Sample, rules: &Rules, tasks: Tasks) -> Option<Doubt> {
    let (stated, in_flight) = (rules.concurrency, sample.running.or_zero());
    let is_counted = sample.running.exact().is_some();
    let seen = match shown {
        Shown::Stated(seen) => Some(seen),
        Shown::Exactly(seen) => Some(seen).filter(|&seen| is_counted || seen < stated),
        Shown::AtLeast(seen) => {
            let is_full = sample.waiting.or_zero() + sample.prefetched
                >= rules.workers(tasks.running)
                && in_flight == f64::from(seen * tasks.desired)
                && sample.limit.is_none();
            Some(seen).filter(|&seen| seen > stated || is_full)
        }
        Shown::Nothing => None,
    };
    let contradicted = seen.filter(|&seen| seen != stated && !rules.finds_concurrency);
    let holds_many = !is_counted
        && sample.waiting.or_zero() == 0.0
        && sample.delivery.prefetch != Prefetch::Pushed
        && tasks.running > 0
        && in_flight >= 2.0 * rules.workers(tasks.running) + 2.0;
    let many = holds_many.then(|| Doubt::ManyInFlight {
        stated,
        each: in_flight / f64::from(tasks.running),
    });
    contradicted
        .map(|seen| Doubt::Concurrency { stated, seen })
        .or(many)
}
