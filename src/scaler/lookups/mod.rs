//! Reads that are costly or rarely needed. They are spread over ticks, and their answers are kept in [`Facts`].

mod budget;
mod candidate;
mod history;
mod launches;
mod stops;
mod task_lists;

use futures::future::join3;

use super::facts::Facts;
use super::seams::Seams;
use super::service::FleetProblems;
pub use budget::Budget;
pub use candidate::Candidate;
pub use stops::{PROTECTION_LIFETIME, for_guards};
pub use task_lists::first_task_lists;

/// Looks up the start-up times, the task lists and the histories that are due.
pub async fn for_estimates(
    seams: &Seams<'_>,
    candidates: &[Candidate<'_>],
    facts: &mut [Facts],
    problems: &mut FleetProblems,
    budget: Budget,
    now: i64,
) {
    let (launches, task_lists, histories) = join3(
        launches::look_up(seams.target, candidates, facts, budget, now),
        task_lists::look_up(seams.target, candidates, facts, budget, now),
        history::look_up(seams, candidates, facts, now),
    )
    .await;
    for (candidate, answer) in launches {
        let place = candidate.service.place;
        let found = problems[place].note_look_up(answer).unwrap_or_default();
        launches::keep(candidate, &found, &mut facts[place], now);
    }
    for (candidate, answer) in task_lists {
        let place = candidate.service.place;
        task_lists::keep(problems[place].note_look_up(answer), &mut facts[place], now);
    }
    for found in histories {
        let series = problems[found.place].note_look_up(found.answer);
        history::keep(series, &mut facts[found.place].tiers[found.tier], now);
    }
}
