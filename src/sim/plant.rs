//! A service and the queues that it works off. A free worker takes the oldest message of the first queue
//! that has one.

use super::queue::{Depth, SimQueue};
use super::scenario::Scenario;
use super::score::{Score, Tally};
use super::tasks::{Cut, Job, TaskSet};
use super::workers::Workers;
use crate::control::{Figure, Sample, Tasks, cohorts};
use crate::units::Seconds;

pub struct Plant<'a> {
    pub workers: Workers,
    /// Seconds into the run.
    pub now: i64,
    pub queues: Vec<SimQueue<'a>>,
    pub tasks: TaskSet,
    pub scenario: Scenario<'a>,
}

impl<'a> Plant<'a> {
    /// Begins with the tasks that someone careful would run for the first minutes' traffic.
    pub fn new(scenario: &Scenario<'a>) -> Self {
        let first = scenario
            .queues
            .iter()
            .flat_map(|queue| queue.traffic.minutes.iter().take(10));
        let rate =
            first.copied().map(f64::from).sum::<f64>() / (scenario.duration() as f64).min(600.0);
        let (rules, bounds) = (&scenario.service.rules, scenario.service.whole_bounds());
        let tasks = rules.tasks(1.5 * rate * scenario.workers.service_time.0);
        Self::with_tasks(scenario, tasks.clamp(bounds.min, bounds.max))
    }

    pub fn with_tasks(scenario: &Scenario<'a>, tasks: u32) -> Self {
        let stream = |number: usize| {
            scenario
                .seed
                .wrapping_mul(64)
                .wrapping_add(2 * number as u64)
        };
        let queues = scenario.queues.iter().enumerate();
        let (workers, concurrency) = (scenario.workers, scenario.service.rules.concurrency);
        Self {
            workers,
            now: 0,
            queues: queues
                .map(|(index, queue)| {
                    SimQueue::new(
                        &queue.traffic,
                        workers.clump,
                        Tally::new(queue),
                        stream(index + 1),
                    )
                })
                .collect(),
            tasks: TaskSet::new(
                workers,
                concurrency,
                split(scenario, tasks),
                scenario.duration() as f64,
                stream(0),
            ),
            scenario: *scenario,
        }
    }

    /// Seconds since 1970.
    pub fn time(&self) -> i64 {
        self.queues[0].traffic.start + self.now
    }

    pub fn advance(&mut self, until: i64) {
        while self.now < until.min(self.scenario.duration()) {
            let exit = (self.tasks.next_exit().ceil() as i64).max(self.now + 1);
            self.now = until.min((self.now / 60 + 1) * 60).min(exit);
            self.serve();
            self.tasks.reconcile(self.now as f64);
            if self.now % 60 == 0 {
                (0..self.queues.len()).for_each(|queue| self.report(queue));
            }
        }
    }

    /// Starts every message that gets a worker before now.
    fn serve(&mut self) {
        let now = self.now as f64;
        loop {
            let free = self.tasks.next_free();
            let starts = self
                .queues
                .iter()
                .map(|own| own.next_visible().max(free))
                .enumerate();
            let Some((queue, start)) = starts
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .filter(|first| first.1 < now)
            else {
                break;
            };
            if let Some(job) = self.queues[queue].receive(queue, start, &self.workers) {
                self.tasks.begin(job);
            }
        }
        self.queues.iter_mut().for_each(|own| own.advance(now));
    }

    fn report(&mut self, queue: usize) {
        let (minute, depth, tasks) = (
            (self.now / 60 - 1) as usize,
            self.depth(queue),
            self.counts().desired,
        );
        let oldest = self
            .jobs(queue)
            .map(|job| job.sent)
            .fold(self.queues[queue].oldest_sent(), f64::min);
        let own = &mut self.queues[queue];
        (own.reported[minute].depth, own.reported[minute].oldest_age) =
            (depth, (self.now as f64 - oldest).max(0.0));
        own.tally.minute_ended(minute, tasks);
    }

    fn jobs(&self, queue: usize) -> impl Iterator<Item = &Job> {
        self.tasks
            .jobs(self.now as f64)
            .filter(move |job| job.queue == queue)
    }

    pub fn depth(&self, queue: usize) -> Depth {
        self.queues[queue].depth(
            self.jobs(queue).count() as u64,
            self.now as f64,
            &self.workers,
        )
    }

    pub fn whole_depth(&self) -> Depth {
        let each = || (0..self.queues.len()).map(|queue| self.depth(queue));
        Depth {
            visible: each().map(|own| own.visible).sum(),
            in_flight: each().map(|own| own.in_flight).sum(),
        }
    }

    pub fn sqs_sample(&self, queue: usize) -> Sample {
        let Depth { visible, in_flight } = self.depth(queue);
        Sample::of_sqs(
            self.time(),
            [visible, in_flight, 0],
            self.workers.visibility_timeout.0 as u32,
            false,
        )
    }

    /// As a broker with a counter and ages would report it.
    pub fn broker_sample(&self, queue: usize) -> Sample {
        let (own, now, depth) = (&self.queues[queue], self.now as f64, self.depth(queue));
        let jobs = self.jobs(queue).count() as u64;
        Sample {
            at: self.time(),
            waiting: Figure::count(depth.visible),
            running: Figure::count(jobs),
            ages: Some(cohorts(
                self.jobs(queue).map(|job| Seconds(now - job.start)),
            )),
            parked: (depth.in_flight - jobs) as f64,
            oldest_wait: Figure::Exact((now - own.next_visible()).max(0.0)),
            done: Figure::Exact(own.arrived() as f64 - (depth.visible + depth.in_flight) as f64),
            ..Sample::default()
        }
    }

    /// Of both targets together.
    pub fn counts(&self) -> Tasks {
        let [first, second] = [0, 1].map(|target| self.tasks.counts(target, self.now as f64));
        Tasks {
            desired: first.desired + second.desired,
            running: first.running + second.running,
            ..first
        }
    }

    /// For a scaler that knows of no overflow: the second target gets what the first may not run.
    pub fn set_desired(&mut self, count: u32) {
        split(&self.scenario, count)
            .into_iter()
            .enumerate()
            .for_each(|(target, count)| self.set_target(target, count));
    }

    pub fn set_target(&mut self, target: usize, count: u32) {
        let cut = self.tasks.set_desired(target, count, self.now as f64);
        self.cut_off(cut);
    }

    #[cfg(test)]
    pub fn interrupted(&self) -> u64 {
        self.queues
            .iter()
            .map(|queue| queue.tally.interrupted)
            .sum()
    }

    pub fn cut_off(&mut self, jobs: Vec<Cut>) {
        for (job, killed_at) in jobs {
            self.queues[job.queue].cut(job, killed_at, &self.workers);
        }
    }

    pub fn finish(mut self) -> Score {
        let end = self.scenario.duration();
        self.advance(end);
        self.queues.iter_mut().for_each(|own| own.close(end as f64));
        let tallies: Vec<Tally> = self.queues.into_iter().map(|own| own.tally).collect();
        Score::new(&self.scenario, &tallies, &self.tasks)
    }
}

fn split(scenario: &Scenario, count: u32) -> [u32; 2] {
    let Some(second) = &scenario.service.overflow else {
        return [count, 0];
    };
    let first = count
        .saturating_sub(second.bounds.min)
        .min(scenario.service.bounds.max);
    [first, count - first]
}
