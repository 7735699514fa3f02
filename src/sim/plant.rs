//! A service and the queues that it works off. A free worker takes the oldest message of the first queue
//! that has one.

use super::crew::{Crew, Job};
use super::line::Line;
use super::scenario::Scenario;
use super::score::{Score, Tally};
use super::workers::Workers;
use crate::control::{Depth, Tasks};

pub struct Plant<'a> {
    pub workers: Workers,
    /// Seconds into the run.
    pub now: i64,
    pub lines: Vec<Line<'a>>,
    pub crew: Crew,
    scenario: Scenario<'a>,
}

impl<'a> Plant<'a> {
    /// Begins with the tasks that someone careful would run for the first minutes' traffic.
    pub fn new(scenario: &Scenario<'a>) -> Self {
        let first = scenario.queues.iter().flat_map(|queue| queue.traffic.minutes.iter().take(10));
        let rate = first.copied().map(f64::from).sum::<f64>() / (scenario.duration() as f64).min(600.0);
        let (rules, bounds) = (&scenario.service.rules, scenario.service.bounds);
        let tasks = rules.tasks(1.5 * rate * scenario.workers.service_time.0);
        Self::with_tasks(scenario, tasks.clamp(bounds.min, bounds.max))
    }

    pub fn with_tasks(scenario: &Scenario<'a>, tasks: u32) -> Self {
        let stream = |number: usize| scenario.seed.wrapping_mul(64).wrapping_add(2 * number as u64);
        let lines = scenario.queues.iter().enumerate();
        let (workers, concurrency) = (scenario.workers, scenario.service.rules.concurrency);
        Self {
            workers,
            now: 0,
            lines: lines
                .map(|(index, queue)| Line::new(&queue.traffic, Tally::new(queue), stream(index + 1)))
                .collect(),
            crew: Crew::new(workers, concurrency, tasks, scenario.duration() as f64, stream(0)),
            scenario: *scenario,
        }
    }

    /// Seconds since 1970.
    pub fn time(&self) -> i64 {
        self.lines[0].traffic.start + self.now
    }

    pub fn advance(&mut self, until: i64) {
        while self.now < until.min(self.scenario.duration()) {
            self.now = until.min((self.now / 60 + 1) * 60);
            self.serve();
            if self.now % 60 == 0 {
                (0..self.lines.len()).for_each(|queue| self.report(queue));
            }
        }
    }

    /// Starts every message that gets a worker before now.
    fn serve(&mut self) {
        let now = self.now as f64;
        loop {
            let free = self.crew.next_free();
            let starts = self.lines.iter().map(|line| line.next_visible().max(free)).enumerate();
            let Some((queue, start)) = starts.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|first| first.1 < now) else {
                break;
            };
            if let Some(job) = self.lines[queue].receive(queue, start, &self.workers) {
                self.crew.begin(job);
            }
        }
        self.lines.iter_mut().for_each(|line| line.advance(now));
    }

    fn report(&mut self, queue: usize) {
        let (minute, depth, tasks) = ((self.now / 60 - 1) as usize, self.depth(queue), self.tasks().desired);
        let oldest = self.jobs(queue).map(|job| job.sent).fold(self.lines[queue].oldest_sent(), f64::min);
        let line = &mut self.lines[queue];
        (line.reported[minute].depth, line.reported[minute].oldest_age) = (depth, (self.now as f64 - oldest).max(0.0));
        line.tally.minute_ended(minute, tasks);
    }

    fn jobs(&self, queue: usize) -> impl Iterator<Item = &Job> {
        self.crew.jobs(self.now as f64).filter(move |job| job.queue == queue)
    }

    pub fn depth(&self, queue: usize) -> Depth {
        self.lines[queue].depth(self.jobs(queue).count() as u64, self.now as f64, &self.workers)
    }

    pub fn whole_depth(&self) -> Depth {
        (0..self.lines.len()).map(|queue| self.depth(queue)).reduce(Depth::plus).unwrap_or_default()
    }

    pub fn tasks(&self) -> Tasks {
        self.crew.tasks(self.now as f64)
    }

    pub fn set_desired(&mut self, count: u32) {
        for (job, killed_at) in self.crew.set_desired(count, self.now as f64) {
            self.lines[job.queue].cut(job, killed_at, &self.workers);
        }
    }

    pub fn finish(mut self) -> Score {
        let end = self.scenario.duration();
        self.advance(end);
        self.lines.iter_mut().for_each(|line| line.close(end as f64));
        let tallies: Vec<Tally> = self.lines.into_iter().map(|line| line.tally).collect();
        Score::new(&self.scenario, &tallies, self.crew.task_hours(), self.crew.launches)
    }
}
