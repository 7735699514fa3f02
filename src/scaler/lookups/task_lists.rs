//! Looking up a service's tasks, to know its workers by their hosts and to tell an old job from an orphan.

use futures::future::{join_all, try_join_all};

use super::budget::Budget;
use super::candidate::Candidate;
use crate::config::ServiceConfig;
use crate::failure::Answer;
use crate::last::Last;
use crate::scaler::facts::Facts;
use crate::scaler::seams::{Target, TaskList};
use crate::scaler::service::Service;

/// The services that are looked up for each second between ticks.
const PER_SECOND: f64 = 0.5;
/// The seconds after which a job may be an orphan, which are also those between look-ups of the oldest task.
const ORPHAN_AGE: i64 = 600;
/// The seconds between look-ups while some workers' hosts are unknown: if the count has changed since, and if not.
const WHILE_OUTDATED: i64 = 10;
const WHILE_UNMATCHED: i64 = 60;

/// Returns the task lists of the services that are due.
pub async fn look_up<'a>(
    target: &dyn Target,
    candidates: &[Candidate<'a>],
    facts: &[Facts],
    budget: Budget,
    now: i64,
) -> Vec<(Candidate<'a>, Answer<TaskList>)> {
    let mut due = candidates.to_vec();
    due.retain(|candidate| is_due(candidate.service, &facts[candidate.service.place], now));
    let chosen = budget.choose(due, PER_SECOND, |candidate| {
        facts[candidate.service.place].task_list_tried
    });
    let ask =
        async |candidate: Candidate<'a>| (candidate, list(target, candidate.service.config).await);
    join_all(chosen.into_iter().map(ask)).await
}

/// Keeps the list, or after a failure the one before it.
pub fn keep(list: Option<TaskList>, facts: &mut Facts, now: i64) {
    facts.task_list_tried = Last::at(now);
    if let Some(list) = list {
        facts.task_list = list.into();
    }
}

/// Looks up the lists that the very first samples need. A list that fails is due again once the queues have been read.
pub async fn first_task_lists(
    target: &dyn Target,
    entries: &[(usize, &ServiceConfig)],
    facts: &mut [Facts],
    now: i64,
) {
    let mut due = entries.to_vec();
    due.retain(|(_, config)| config.source().knows_workers_by_host());
    let answers = join_all(due.iter().map(|(_, config)| list(target, config))).await;
    for ((place, _), answer) in due.into_iter().zip(answers) {
        if let Ok(list) = answer {
            keep(Some(list), &mut facts[place], now);
        }
    }
}

fn is_due(service: &Service, facts: &Facts, now: i64) -> bool {
    let Some(samples) = &service.samples else {
        return false;
    };
    if samples.has_unknown_hosts {
        let desired: u32 = service.counts().iter().sum();
        let is_outdated = facts.task_list.tasks != desired && !facts.task_list.hosts.is_empty();
        let interval = if is_outdated {
            WHILE_OUTDATED
        } else {
            WHILE_UNMATCHED
        };
        return facts.task_list_tried.is_due(interval, now);
    }
    let longest_job = samples.whole().and_then(|sample| sample.longest_job());
    longest_job.is_some_and(|age| age.0 > ORPHAN_AGE as f64)
        && facts.task_list_tried.is_due(ORPHAN_AGE, now)
}

/// Lists the tasks of all the service's targets together.
async fn list(target: &dyn Target, config: &ServiceConfig) -> Answer<TaskList> {
    let lists = try_join_all(config.targets().map(|config| target.task_list(config))).await?;
    let with_tasks = lists.iter().filter(|list| list.tasks > 0);
    Ok(TaskList {
        tasks: lists.iter().map(|list| list.tasks).sum(),
        hosts: lists.iter().flat_map(|list| list.hosts.clone()).collect(),
        share_hosts: lists.iter().any(|list| list.share_hosts),
        // `None` sorts first, so the oldest task is unknown if any list's is.
        oldest: with_tasks.map(|list| list.oldest).min().flatten(),
    })
}
