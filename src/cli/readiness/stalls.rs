//! Finds lateness in a dry run that more tasks would not have cured, or were not seen to cure.

use super::recording::RecordedMinute;
use super::replay::Replay;
use crate::sim::Rerun;
use crate::units::{MINUTE, Seconds};

/// Tasks get this long beyond their start-up time to show what they can do, and at least the time of `LEAST_JOBS`.
const LEAST_TIME: Seconds = Seconds(300.0);
const LEAST_JOBS: f64 = 3.0;
/// Workers stayed late if a backlog stood in more than this share of the minutes that had messages, and more than this
/// share of the messages was late.
const MOST_OF_THE_DAY: f64 = 0.75;
/// Two counts can be compared if the greater is at least this many times the smaller.
const CLEARLY_MORE: f64 = 1.25;
/// Added tasks help if each does at least this share of what the others did.
const LEAST_GAIN: f64 = 0.5;

/// Returns the verdict if the real workers were late in a way that the replay's healthy workers cannot show.
pub fn objection(replay: &Replay, rerun: &Rerun, concurrency: u32) -> Option<String> {
    let workers = &replay.workers;
    let settling = LEAST_TIME.max(workers.service_time * LEAST_JOBS) + workers.startup_time;
    let is_stopped = minutes_without_jobs(replay.minutes(), whole_minutes(settling));
    let stopped = is_stopped.iter().filter(|&&is_stopped| is_stopped).count();
    if stopped > is_stopped.len() / 4 {
        return Some(format!(
            "NOT READY: for {}, tasks ran and messages waited, but no job was done. Find what held the workers up.",
            MINUTE * stopped as f64
        ));
    }
    let supplied_for = minutes_supplied(replay, rerun, concurrency);
    for (queue, tier) in replay.queues.iter().zip(&replay.recording.tiers) {
        let least_supplied = whole_minutes(settling + queue.max_wait);
        let mut late = 0.0;
        for (index, minute) in tier[replay.stretch.clone()].iter().enumerate() {
            if is_stopped[index] || supplied_for[index] >= least_supplied {
                late += minute.late;
            }
        }
        let allowed = queue.traffic.messages() as f64 * (1.0 - queue.percentile / 100.0);
        if late > allowed {
            return Some(format!(
                "NOT READY: {late:.0} messages were late when more tasks would not have helped, and the promise allows {allowed:.0}. \
                 The tasks did no job then, or were as many as headroom would have run. \
                 Find what held the workers up, and check the entry's concurrency."
            ));
        }
    }
    standing_backlog(replay)
}

/// Returns the verdict if the workers stayed late under a backlog, and never showed that more tasks get more done.
///
/// Too few tasks look the same then as a rate limit or a FIFO queue's groups, so the replay proves nothing.
fn standing_backlog(replay: &Replay) -> Option<String> {
    let minutes = replay.minutes();
    let is_behind = |minute: &&RecordedMinute| minute.waiting >= Some(1.0) || minute.late > 0.0;
    let behind = Vec::from_iter(minutes.iter().filter(is_behind));
    let is_active = |minute: &&RecordedMinute| minute.sent > 0.0 || is_behind(minute);
    let active = minutes.iter().filter(is_active).count();
    let mut tiers = replay.queues.iter().zip(&replay.recording.tiers);
    let is_mostly_late = tiers.any(|(queue, tier)| {
        let late = super::total(&tier[replay.stretch.clone()], |minute| minute.late);
        late > MOST_OF_THE_DAY * queue.traffic.messages() as f64
    });
    let stayed_late = is_mostly_late && behind.len() as f64 > MOST_OF_THE_DAY * active as f64;
    if !stayed_late || more_tasks_did_more(&behind) {
        return None;
    }
    Some(format!(
        "NOT READY: a backlog stood for {} and most messages were late, and nothing showed that more tasks get more done. \
         A rate limit, a database or FIFO groups may hold the workers up. \
         Run more tasks until the backlog is gone, and let it run dry for another day.",
        MINUTE * behind.len() as f64
    ))
}

/// Returns true if the quarter of these minutes with the most tasks ended clearly more jobs than that with the fewest.
fn more_tasks_did_more(minutes: &[&RecordedMinute]) -> bool {
    let mut counted = minutes.to_vec();
    counted.retain(|minute| minute.tasks >= Some(1.0) && minute.done.is_some());
    let tasks = |minute: &RecordedMinute| minute.tasks.unwrap_or(0.0);
    counted.sort_by(|a, b| tasks(a).total_cmp(&tasks(b)));
    let quarter = counted.len() / 4;
    let fewest = &counted[..quarter];
    let most = &counted[counted.len() - quarter..];
    let growth = |figure: fn(&RecordedMinute) -> f64| {
        let sum = |minutes: &[&RecordedMinute]| minutes.iter().copied().map(figure).sum::<f64>();
        sum(most) / sum(fewest).max(1.0)
    };
    let task_growth = growth(tasks);
    let job_growth = growth(|minute| minute.done.unwrap_or(0.0));
    task_growth >= CLEARLY_MORE && job_growth - 1.0 >= LEAST_GAIN * (task_growth - 1.0)
}

/// Marks each run of at least `least` minutes in which tasks ran and messages waited, but no job ended.
fn minutes_without_jobs(minutes: &[RecordedMinute], least: usize) -> Vec<bool> {
    let is_stopped = |minute: &RecordedMinute| {
        minute.tasks >= Some(1.0) && minute.waiting >= Some(1.0) && !minute.shows_work()
    };
    let runs = minutes.chunk_by(|a, b| is_stopped(a) == is_stopped(b));
    runs.flat_map(|run| vec![run.len() >= least && is_stopped(&run[0]); run.len()])
        .collect()
}

/// Returns, for each minute, the minutes since the other scaler last owed task-time against the replay.
///
/// A scaler that runs too few tasks leaves a backlog, which explains late messages until it has made up for them. The
/// backlog that the stretch began with is owed too. Tasks that only the replay's guard kept are not, since they did no work.
fn minutes_supplied(replay: &Replay, rerun: &Rerun, concurrency: u32) -> Vec<usize> {
    let minutes = replay.minutes();
    let backlog = minutes
        .iter()
        .find_map(|minute| minute.waiting)
        .unwrap_or(0.0);
    let mut owed = backlog * (replay.workers.service_time / MINUTE) / f64::from(concurrency);
    let mut supplied_for = vec![0; minutes.len()];
    let mut run = 0;
    for (index, (minute, &replayed)) in minutes.iter().zip(&rerun.unguarded_tasks).enumerate() {
        if let Some(tasks) = minute.tasks {
            owed = (owed + f64::from(replayed) - tasks).max(0.0);
        }
        run = if owed > 0.0 { 0 } else { run + 1 };
        supplied_for[index] = run;
    }
    supplied_for
}

fn whole_minutes(time: Seconds) -> usize {
    (time / MINUTE).ceil() as usize
}
