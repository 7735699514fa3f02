//! A period in even steps, for its chart.

use crate::cli::online::past::Past;
use crate::control::Rules;
use crate::series::Series;
use crate::units::mean;

/// A chart has room for this many steps.
const MOST_STEPS: i64 = 360;

#[derive(Default)]
pub struct Timeline {
    /// The tasks' worth of work in flight.
    pub work: Vec<f64>,
    pub tasks: Vec<f64>,
    /// The longest wait, as a share of the promise, in the steps that were seen. It is empty if no wait was stored.
    pub waits: Vec<Option<f64>>,
}

impl Timeline {
    /// Takes `waits` in percent of the promise.
    pub fn new(
        rules: &Rules,
        past: &Past,
        tasks: &Series,
        waits: &Series,
        start: i64,
        end: i64,
    ) -> Self {
        let minutes = past.minutes.iter();
        let in_flight = minutes.filter_map(|minute| Some((minute.start, minute.in_flight?)));
        let step_mean = |step: Vec<f64>| mean(step).unwrap_or(0.0);
        let means = |series: &Series| Vec::from_iter(in_steps(series, start, end).map(step_mean));
        let jobs = means(&in_flight.collect());
        let tasks = means(tasks);
        let concurrency = concurrency(rules, &jobs, &tasks);
        let work = jobs
            .iter()
            .zip(&tasks)
            .map(|(jobs, &tasks)| (jobs / concurrency).min(tasks));
        let longest = |step: Vec<f64>| Some(step.into_iter().reduce(f64::max)? / 100.0);
        Self {
            work: work.collect(),
            tasks,
            waits: if waits.is_empty() {
                Vec::new()
            } else {
                in_steps(waits, start, end).map(longest).collect()
            },
        }
    }
}

/// Returns the stated concurrency, or else the most jobs that a task was seen to run.
fn concurrency(rules: &Rules, jobs: &[f64], tasks: &[f64]) -> f64 {
    if !rules.finds_concurrency {
        return rules.workers(1);
    }
    let per_task = jobs
        .iter()
        .zip(tasks)
        .map(|(jobs, tasks)| (jobs / tasks.max(1.0)).ceil());
    per_task.fold(1.0, f64::max)
}

/// Returns the values of each step from `start` to `end`. A step is a whole number of minutes.
fn in_steps(series: &Series, start: i64, end: i64) -> std::vec::IntoIter<Vec<f64>> {
    let first = start / 60;
    let minutes = ((end - 1) / 60 - first).max(1);
    let length = (minutes - 1) / MOST_STEPS + 1;
    let mut steps = vec![Vec::new(); ((minutes - 1) / length + 1) as usize];
    for &(at, value) in series.iter().filter(|&&(at, _)| at / 60 >= first) {
        if let Some(step) = steps.get_mut(((at / 60 - first) / length) as usize) {
            step.push(value);
        }
    }
    steps.into_iter()
}
