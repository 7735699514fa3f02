//! Jobs that may be running, though no figure shows them.

use super::context::Context;
use super::jobs::Jobs;
use crate::control::memory::LONGEST_SPAN;
use crate::control::minute::{Minute, expected_jobs};
use crate::control::sample::Sample;
use crate::units::Seconds;

/// From a job's start until its minute has been counted.
const UNCOUNTED: Seconds = Seconds(120.0);

/// Beyond those that are believed. A guard takes these to be running too.
pub fn unseen_jobs(sample: &Sample, jobs: &Jobs, context: &Context) -> f64 {
    let (rules, believed) = (context.rules, jobs.running.unwrap_or(0.0));
    let most = match (jobs.taken, sample.crew.tasks_heard) {
        (None, _) if !sample.is_empty() || may_still_run(context) => f64::INFINITY,
        (None, _) => 0.0,
        (Some(_), Some(heard)) => {
            sample.running.or_zero() + rules.workers(context.ready_tasks().saturating_sub(heard))
        }
        // A bare count that is polled or published may be minutes old.
        (Some(_), None) if sample.ages.is_none() && !sample.delivery.keeps_history => {
            let lately = context
                .memory
                .points
                .iter()
                .rev()
                .take_while(|point| Seconds::between(point.at, context.now) <= UNCOUNTED);
            lately.map(|point| point.busy).fold(0.0, f64::max)
        }
        // The count and the ages may differ, and either may be the one that is wrong.
        (Some(_), None) => sample.ages.as_ref().map_or(0.0, |ages| {
            believed + sample.running.or_zero()
                - ages.iter().map(|cohort| cohort.messages).sum::<f64>()
        }),
    };
    // Without ages, only the traffic can gainsay a count that is far too low.
    let expected = expected_jobs(
        &context.memory.minutes,
        context.memory.cautious_service_time(),
    );
    let is_gainsaid = |&jobs: &f64| {
        sample.ages.is_none()
            && jobs >= context.rules.tuning.surely_some_jobs
            && believed * context.rules.tuning.far_too_low < jobs
    };
    let most = most.max(expected.filter(is_gainsaid).unwrap_or(0.0));
    (most.min(rules.workers(context.tasks.running)) - believed).max(0.0)
}

fn may_still_run(context: &Context) -> bool {
    let memory = context.memory;
    let service_time = context
        .rules
        .promise()
        .and_then(|promise| promise.service_time)
        .or(memory.service_time());
    let longest = (service_time.map_or(context.rules.tuning.longest_unknown_job, |time| {
        time * context.rules.tuning.longest_hidden_job
    }) + UNCOUNTED)
        .min(LONGEST_SPAN);
    let waited = memory
        .points
        .iter()
        .rfind(|point| point.waiting > 0.0)
        .map(|point| point.at);
    let began = memory
        .minutes
        .iter()
        .rfind(|minute| minute.done > Some(0.0))
        .map(Minute::end);
    let first_look = memory
        .unbroken(context.now)
        .first()
        .map_or(context.now, |point| point.at);
    Seconds::between(
        waited.max(began).unwrap_or(first_look).max(first_look),
        context.now,
    ) < longest
}
