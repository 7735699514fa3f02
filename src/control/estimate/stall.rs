//! Whether more tasks would get more done, and how many are worth running if not.

use super::work;
use crate::control::memory::remaining;
use crate::control::observation::Observation;
use crate::control::reason::Stall;
use crate::control::tuning::Tuning;
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub stall: Stall,
    pub tasks: u32,
    /// `None` while a trial is on.
    pub retry_in: Option<Seconds>,
    /// Workers hand back every message that they take, so a stop would cut off no job.
    pub all_fail: bool,
}

pub fn find(seen: &Observation, startup_time: Seconds) -> Option<Ceiling> {
    not_starting(seen, startup_time)
        .or_else(|| few_groups(seen))
        .or_else(|| no_progress(seen, startup_time))
}

/// Tasks that are merely being replaced were running at an earlier reading.
fn not_starting(seen: &Observation, startup_time: Seconds) -> Option<Ceiling> {
    let (tasks, tuning) = (seen.tasks, seen.rules.tuning);
    if tasks.running >= tasks.desired {
        return None;
    }
    let points = seen.memory.covering(
        (startup_time * tuning.overdue_start).max(tuning.slowest_start),
        seen.now,
    )?;
    let long_asked = points
        .iter()
        .map(|point| point.desired)
        .fold(tasks.desired, u32::min);
    let missing = long_asked.saturating_sub(
        points[1..]
            .iter()
            .map(|point| point.running)
            .fold(tasks.running, u32::max),
    );
    let retry_in = remaining(tuning.trial_every, seen.memory.scaled_out_at, seen.now);
    let step = if retry_in.is_some() {
        0
    } else {
        tuning.trial_tasks(tasks.desired)
    };
    let tasks = tasks.desired.saturating_add(step);
    tuning
        .are_too_many_missing(missing, long_asked)
        .then_some(Ceiling {
            stall: Stall::NotStarting { missing },
            tasks,
            retry_in,
            all_fail: false,
        })
}

/// Where the queue does not state its limit, one spare task shows when it can use more.
fn few_groups(seen: &Observation) -> Option<Ceiling> {
    let shown = seen
        .reading
        .useful_workers
        .map(|workers| (workers, seen.rules.tasks(workers).saturating_add(1)));
    let stated = seen
        .reading
        .limit
        .filter(|_| seen.reading.waiting > 0.0)
        .map(|jobs| (jobs, seen.rules.tasks(jobs)));
    let is_reached =
        |&(jobs, _): &(f64, u32)| seen.reading.waiting + seen.reading.jobs.unwrap_or(0.0) > jobs;
    let (workers, tasks) = stated
        .filter(is_reached)
        .into_iter()
        .chain(shown)
        .min_by_key(|&(_, tasks)| tasks)?;
    Some(Ceiling {
        stall: Stall::FewGroups { workers },
        tasks,
        retry_in: None,
        all_fail: false,
    })
}

/// A minute, or a few, in which messages were waiting throughout.
#[derive(Clone, Copy)]
struct Output {
    workers: f64,
    /// With those that were at work sooner than the start-up time says.
    most_workers: f64,
    done: f64,
    ended: i64,
}

impl Output {
    fn of(minutes: &[Self]) -> Self {
        let sum = |of: fn(&Self) -> f64| minutes.iter().map(of).sum::<f64>();
        Self {
            workers: sum(|minute| minute.workers) / minutes.len() as f64,
            most_workers: sum(|minute| minute.most_workers) / minutes.len() as f64,
            done: sum(|minute| minute.done),
            ended: minutes.iter().map(|minute| minute.ended).max().unwrap_or(0),
        }
    }

    fn no_better_than(self, fewer: Self, tuning: &Tuning) -> bool {
        let growth = self.workers / fewer.most_workers;
        let (expected, least) = (
            fewer.done * growth,
            fewer.done * (1.0 + tuning.least_return * (growth - 1.0)),
        );
        let chance = (self.done + fewer.done * growth * growth).sqrt();
        growth >= tuning.telling_growth
            && (self.done == 0.0
                || (self.done < least && self.done < expected - tuning.beyond_doubt * chance))
    }
}

/// The newest stretch, and the newest minutes with a clearly different count; the one with fewer workers first.
/// `minutes` are newest first.
fn comparison(minutes: &[Output], tuning: &Tuning) -> Option<(Output, Output)> {
    let length = tuning.compared_minutes;
    (0..=minutes.len() - length).find_map(|start| {
        let (stretch, earlier) = minutes[start..].split_at(length);
        let other = |apart: &dyn Fn(&Output, &Output) -> bool| {
            let differs = |other: &&Output| stretch.iter().all(|own| apart(own, other));
            let others: Vec<Output> = earlier
                .iter()
                .filter(differs)
                .take(length)
                .copied()
                .collect();
            (others.len() == length).then(|| Output::of(&others))
        };
        let fewer = other(&|own, other| other.most_workers * tuning.telling_growth <= own.workers)
            .map(|fewer| (fewer, Output::of(stretch)));
        let more = other(&|own, other| own.most_workers * tuning.telling_growth <= other.workers)
            .map(|more| (Output::of(stretch), more));
        fewer
            .into_iter()
            .chain(more)
            .max_by_key(|(fewer, more)| fewer.ended.min(more.ended))
    })
}

fn no_progress(seen: &Observation, startup_time: Seconds) -> Option<Ceiling> {
    if seen.reading.waiting == 0.0 {
        return None;
    }
    let (points, tuning) = (seen.memory.unbroken(seen.now), seen.rules.tuning);
    let stretch = tuning.compared_minutes;
    let began = points
        .iter()
        .rev()
        .take_while(|point| point.waiting > 0.0)
        .last()?
        .at;
    // A queue's length wanders by about the root of its throughput, so a shorter one may have emptied between readings.
    let stood = |work: &work::Work| {
        work.points
            .iter()
            .all(|point| point.waiting.powi(2) >= work.done.max(1.0))
    };
    let backlog: Vec<_> = work::minutes(seen)
        .take_while(|work| work.minute.end() >= began)
        .filter(stood)
        .collect();
    let output = |work: &work::Work| {
        let ready =
            seen.memory
                .ready_tasks(work.minute.start + 30, work.last().running, startup_time);
        let workers = seen.rules.workers(ready);
        Output {
            workers,
            most_workers: workers.max(work.busy),
            done: work.done,
            ended: work.minute.end(),
        }
    };
    let minutes: Vec<Output> = backlog
        .iter()
        .map(output)
        .filter(|minute| minute.workers > 0.0)
        .collect();
    let latest = Output::of(minutes.get(..stretch)?);
    let (fewer, more) = comparison(&minutes, tuning)
        .unwrap_or((latest, Output::of(&minutes[minutes.len() - stretch..])));

    // Long jobs: the workers hold messages, and what they took has neither failed nor come back.
    let workers = seen.rules.workers(seen.tasks.running);
    let taken = seen.reading.taken.unwrap_or(workers);
    let undone: f64 = backlog
        .iter()
        .filter_map(|work| Some(work.minute.received? - work.done))
        .sum();
    let handed_back = undone > taken + workers;
    // A few workers may all have drawn a long job. That holds until they should have done too many for chance.
    let worker_minutes: f64 = minutes
        .iter()
        .take_while(|minute| minute.done == 0.0)
        .map(|minute| minute.workers)
        .sum();
    let missed = worker_minutes * fewer.done / (fewer.workers * stretch as f64);
    let long_jobs = (seen.reading.counted || seen.reading.taken.is_none())
        && taken >= workers / 2.0
        && !handed_back
        && (fewer.done < fewer.workers
            || (latest.done == 0.0 && missed < tuning.beyond_doubt.powi(2)));

    // The comparison grows stale with its older half, whether or not the guard let the count go back.
    let retry_in = remaining(
        tuning.trial_every,
        Some(more.ended.min(fewer.ended)),
        seen.now,
    );
    let did_as_much = |minute: &&Output| {
        minute.done * stretch as f64 >= latest.done * (1.0 - tuning.least_return)
    };
    let fewest = minutes
        .iter()
        .filter(did_as_much)
        .map(|minute| minute.workers)
        .fold(fewer.workers, f64::min);
    let enough = if latest.done == 0.0 {
        fewest
    } else {
        fewer.workers
    };
    // Trials that the guard keeps would pile up, so together they go no further than two doublings.
    let current = minutes[..stretch]
        .iter()
        .map(|minute| minute.workers)
        .fold(2.0 * fewest, f64::min);
    let tasks = seen.rules.tasks(if retry_in.is_some() {
        enough
    } else {
        enough.max(2.0 * current)
    });
    let ceiling = Ceiling {
        stall: Stall::NoProgress,
        tasks,
        retry_in,
        all_fail: handed_back && latest.done == 0.0,
    };
    ((latest.done == 0.0 || more.no_better_than(fewer, tuning)) && !long_jobs).then_some(ceiling)
}
