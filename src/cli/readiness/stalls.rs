//! Finds the minutes of a dry run in which more tasks would not have helped.

use super::recording::RecordedMinute;
use super::replay::Replay;
use crate::sim::Rerun;
use crate::units::{MINUTE, Seconds};

/// Tasks get this long beyond their start-up time to show what they can do, and at least the time of `LEAST_JOBS`.
const LEAST_TIME: Seconds = Seconds(300.0);
const LEAST_JOBS: f64 = 3.0;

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
    None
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
/// backlog that the stretch began with is owed too.
fn minutes_supplied(replay: &Replay, rerun: &Rerun, concurrency: u32) -> Vec<usize> {
    let minutes = replay.minutes();
    let backlog = minutes
        .iter()
        .find_map(|minute| minute.waiting)
        .unwrap_or(0.0);
    let mut owed = backlog * (replay.workers.service_time / MINUTE) / f64::from(concurrency);
    let mut supplied_for = vec![0; minutes.len()];
    let mut run = 0;
    for (index, (minute, &replayed)) in minutes.iter().zip(&rerun.tasks).enumerate() {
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
