//! Reads that are costly or rarely needed, spread over ticks. Who has waited longest goes first.

use futures::StreamExt;
use futures::future::{join, join_all};

use super::observe::{account, read_together};
use super::tracked::Last;
use super::traffic::SENT;
use super::turn::Turn;
use super::{Cloud, Range, Series};
use crate::config::limits;
use crate::control::{COARSE, FINE, History, Months, Reason};
use crate::failure::Answer;
use crate::units::Seconds;

/// Services a tick. At two calls each, this is the burst that ECS allows for task look-ups.
const BURST: usize = 50;
/// Services a tick whose history is read. The answers take a megabyte each while they are decoded.
const HISTORIES: usize = 20;
/// After the first tick, one service in this many has its start-up time measured.
const STARTUP_SHARE: usize = 32;
/// Seconds before a look-up is repeated, or tried again after a failure.
const AGAIN: i64 = 900;
/// The newest tasks that are averaged, and the number of tasks that the earlier figure counts for.
const NEWEST_TASKS: usize = 20;
const EARLIER_WEIGHT: f64 = 2.0;

pub async fn background(cloud: &impl Cloud, turns: &mut [Turn<'_>], burst: bool) {
    let startup_budget = if burst { BURST } else { turns.len().div_ceil(STARTUP_SHARE) };
    let for_startup = longest_waiting(turns, startup_budget, startup_due, |turn| turn.tracked.tried_startup);
    let for_history = longest_waiting(turns, HISTORIES, history_due, |turn| turn.tracked.tried_history);

    let startups = join_all(for_startup.iter().map(|&index| cloud.startup_times(turns[index].config)));
    let queries = for_history.iter().map(|&index| {
        let turn = &turns[index];
        let queries =
            |(span, step)| SENT.queries(&turn.config.queues, account(turn), Range::last(span, step, turn.now));
        [COARSE, FINE].into_iter().flat_map(queries).collect()
    });
    let (startups, histories) = join(startups, read_together(cloud, queries.collect())).await;
    for (index, answer) in for_startup.into_iter().zip(startups) {
        learn_startup(&mut turns[index], answer);
    }
    for (index, answers) in for_history.into_iter().zip(histories) {
        let turn = &mut turns[index];
        turn.tracked.tried_history = Last(Some(turn.now));
        if let Some(series) = turn.noted(answers.into_iter().collect::<Answer<Vec<Series>>>()) {
            let (coarse, fine) = series.split_at(series.len() / 2);
            turn.tracked.history = Some(History::new(&SENT.combine(coarse), &SENT.combine(fine)));
        }
    }
    months(cloud, turns).await;
}

/// Today's date in the last two months: once a day, and once in a new process.
async fn months(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    let due = |turn: &Turn| {
        turn.tracked.history.as_ref().is_some_and(|history| !history.months.is_for(turn.now))
            && turn.tracked.tried_months.due(AGAIN, turn.now)
    };
    let chosen = longest_waiting(turns, BURST, due, |turn| turn.tracked.tried_months);
    let queries = chosen.iter().map(|&index| {
        let (turn, range) = (&turns[index], |(start, end)| Range { start, end, period: Months::STEP });
        Months::stretches(turn.now)
            .into_iter()
            .flat_map(|stretch| SENT.queries(&turn.config.queues, account(turn), range(stretch)))
            .collect()
    });
    for (&index, answers) in chosen.iter().zip(read_together(cloud, queries.collect()).await) {
        let turn = &mut turns[index];
        let series = turn.unless_deferred(answers.into_iter().collect::<Answer<Vec<Series>>>());
        turn.tracked.tried_months = Last(series.is_none().then_some(turn.now));
        if let Some((series, history)) = series.zip(turn.tracked.history.as_mut()) {
            let counts: Vec<Series> =
                series.chunks(turn.config.queues.len()).map(|queues| SENT.combine_settled(queues, i64::MAX)).collect();
            history.months = Months::new(turn.now, &counts);
        }
    }
}

/// Fetches what a guard lacks, for the services that it alone keeps from scaling in.
pub async fn before_scale_in(cloud: &impl Cloud, turns: &mut [Turn<'_>]) {
    // Where calls are scarce, it is better to finish some services than to begin every one.
    const AT_ONCE: usize = 16;
    futures::stream::iter(turns).for_each_concurrent(AT_ONCE, |turn| learn_stop_facts(cloud, turn)).await;
}

async fn learn_stop_facts(cloud: &impl Cloud, turn: &mut Turn<'_>) {
    if turn.held_by(&Reason::StopTimeoutUnknown)
        && let Some(service) = turn.service.clone()
        && let Some(facts) = turn.unless_deferred(cloud.stop_facts(turn.config, &service).await)
    {
        (turn.tracked.stop_facts, turn.tracked.read_stop_facts) = (Some((turn.worker(), facts)), Last(Some(turn.now)));
        turn.reconsider(|seen| seen.stop = facts);
    }
    if turn.held_by(&Reason::ProtectionUnknown) {
        let protected = turn.unless_deferred(cloud.protected_tasks(turn.config).await);
        turn.reconsider(|seen| seen.stop.protected_tasks = protected);
    }
}

fn longest_waiting(turns: &[Turn], budget: usize, due: impl Fn(&Turn) -> bool, last: fn(&Turn) -> Last) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..turns.len()).filter(|&index| due(&turns[index])).collect();
    indices.sort_by_key(|&index| last(&turns[index]));
    indices.truncate(budget);
    indices
}

fn history_due(turn: &Turn) -> bool {
    let wanted = turn.config.rules.promise().is_some_and(|promise| promise.forecast);
    let readable = turn.service.is_some() && turn.metrics_read && turn.tracked.unmetered_queue.is_none();
    wanted && readable && turn.tracked.history.is_none() && turn.tracked.tried_history.due(AGAIN, turn.now)
}

/// Once at first, and then only when there are new tasks to learn from.
fn startup_due(turn: &Turn) -> bool {
    let wanted =
        turn.config.rules.promise().map_or(!turn.config.schedules.is_empty(), |promise| promise.startup_time.is_none());
    let tracked = &turn.tracked;
    let launched = || tracked.memory.scaled_out_at.is_some_and(|at| turn.now - at < AGAIN);
    wanted
        && turn.service.as_ref().is_some_and(|service| service.tasks.running > 0)
        && tracked.tried_startup.due(AGAIN, turn.now)
        && (tracked.launch_time.is_none() || launched())
}

fn learn_startup(turn: &mut Turn, answer: Answer<Vec<Seconds>>) {
    turn.tracked.tried_startup = Last(Some(turn.now));
    let times = turn.unless_deferred(answer).unwrap_or_default();
    let times: Vec<f64> = times
        .into_iter()
        .map(|time| time.0)
        .filter(|time| limits::STARTUP_TIME.contains(time))
        .take(NEWEST_TASKS)
        .collect();
    if !times.is_empty() {
        let (earlier, weight) = turn.tracked.launch_time.map_or((0.0, 0.0), |earlier| (earlier.0, EARLIER_WEIGHT));
        turn.tracked.launch_time =
            Some(Seconds((times.iter().sum::<f64>() + earlier * weight) / (times.len() as f64 + weight)));
    }
}
