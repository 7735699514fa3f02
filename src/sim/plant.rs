//! The plant is what a scaler controls: a service's tasks and the queues that they work off. A free worker takes the
//! oldest message of the first queue that has one. Times are seconds into the run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::queue::{Job, Message, SimQueue, SqsCounts};
use super::scenario::Scenario;
use super::score::Score;
use super::source::SampleLog;
use super::tally::Tally;
use super::tasks::{Cut, TaskSet};
use super::workers::Workers;
use crate::control::{Concurrency, Tasks};

/// A run begins with this many times the workers that its first minutes keep busy.
pub const STARTING_SURPLUS: f64 = 1.5;
/// The seconds from the heartbeat that shows a task idle until the task gets `TERM`.
const TIME_TO_TERM: f64 = 0.5;
/// The seconds within which all of a task's processes have been heard when it is shown idle.
const WATCH_TIME: f64 = 5.5;

pub struct Plant<'a> {
    pub workers: Workers,
    /// The seconds that have been played.
    pub now: i64,
    pub queues: Vec<SimQueue<'a>>,
    pub tasks: TaskSet,
    pub scenario: Scenario<'a>,
    /// The recent samples of each queue.
    pub sample_logs: Vec<SampleLog>,
    /// No job begins before this time.
    pub paused_until: f64,
    /// A job that begins before this time makes no progress until then.
    pub frozen_until: f64,
    /// The factor by which each queue's jobs are longer than `workers` says.
    pub job_scales: Vec<f64>,
    /// The time up to which messages have been served. It catches up with `now` one delivery at a time.
    clock: f64,
    /// The bits of the time at which each running job ends. They are kept only under a limit or a database.
    job_ends: BinaryHeap<Reverse<u64>>,
    /// The jobs that one slot is beginning.
    round: Vec<Job>,
}

impl<'a> Plant<'a> {
    /// Returns a plant with the tasks that someone careful would run for the first ten minutes' traffic.
    pub fn new(scenario: &Scenario<'a>) -> Self {
        let first = scenario
            .queues
            .iter()
            .flat_map(|queue| queue.traffic.minutes.iter().take(10));
        let rate =
            first.copied().map(f64::from).sum::<f64>() / (scenario.duration() as f64).min(600.0);
        let bounds = scenario.service.whole_bounds();
        let tasks = Concurrency(scenario.concurrency().into())
            .tasks(STARTING_SURPLUS * rate * scenario.workers.service_time.0);
        Self::with_tasks(scenario, tasks.clamp(bounds.min, bounds.max))
    }

    /// Returns a plant in which `tasks` tasks are already running.
    pub fn with_tasks(scenario: &Scenario<'a>, tasks: u32) -> Self {
        let stream_seed = |number: usize| {
            scenario
                .seed
                .wrapping_mul(64)
                .wrapping_add(2 * number as u64)
        };
        let queues = scenario.queues.iter().enumerate();
        let workers = scenario.workers;
        let concurrency = scenario.concurrency();
        Self {
            workers,
            now: 0,
            queues: queues
                .map(|(index, queue)| {
                    SimQueue::new(
                        index,
                        &queue.traffic,
                        workers.clump,
                        Tally::new(queue),
                        stream_seed(index + 1),
                    )
                })
                .collect(),
            tasks: TaskSet::new(
                workers,
                concurrency,
                split_between_targets(scenario, tasks),
                scenario.duration() as f64,
                stream_seed(0),
            ),
            scenario: *scenario,
            sample_logs: scenario
                .queues
                .iter()
                .map(|_| SampleLog::default())
                .collect(),
            paused_until: 0.0,
            frozen_until: 0.0,
            job_scales: vec![1.0; scenario.queues.len()],
            clock: 0.0,
            job_ends: BinaryHeap::new(),
            round: Vec::new(),
        }
    }

    /// Returns the simulated time, in seconds since 1970.
    pub fn time(&self) -> i64 {
        self.queues[0].traffic.start + self.now
    }

    /// Plays on to `until`, in steps that end at each minute and whenever a leaving task goes.
    pub fn advance(&mut self, until: i64) {
        while self.now < until.min(self.scenario.duration()) {
            let exit = (self.tasks.next_exit().ceil() as i64).max(self.now + 1);
            self.now = until.min((self.now / 60 + 1) * 60).min(exit);
            self.serve(self.now as f64);
            self.tasks.reconcile(self.now as f64);
            if self.now % 60 == 0 {
                for queue in 0..self.queues.len() {
                    self.report_minute(queue);
                }
            }
        }
    }

    /// Starts every message that gets a worker before `now`.
    fn serve(&mut self, now: f64) {
        loop {
            let free = self.tasks.slots.next_free();
            let allowed_at = self.next_job_allowed_at();
            let (queue, start) = if self.tasks.slots.want_messages() {
                self.next_delivery(allowed_at)
            } else {
                (0, f64::INFINITY)
            };
            if free.min(start) >= now {
                break;
            }
            self.clock = free.min(start).max(self.clock);
            if free > start {
                self.deliver(queue);
            } else if let Some(slot) = self.tasks.slots.free_next() {
                self.begin_held(slot);
            }
        }
        self.clock = now;
        for queue in &mut self.queues {
            queue.advance(now);
        }
    }

    /// Returns the time from which a pause and a limit allow another job to begin.
    fn next_job_allowed_at(&mut self) -> f64 {
        let jobs = self.limited_jobs();
        let is_full = self.workers.limit.is_some_and(|most| jobs >= most);
        let has_room_at = match self.job_ends.peek() {
            Some(&Reverse(end)) if is_full => f64::from_bits(end),
            _ => self.clock,
        };
        has_room_at.max(self.paused_until)
    }

    /// Returns the number of running jobs that count against a limit or a database.
    fn limited_jobs(&mut self) -> u32 {
        while self
            .job_ends
            .peek()
            .is_some_and(|end| end.0 <= self.clock.to_bits())
        {
            self.job_ends.pop();
        }
        self.job_ends.len() as u32
    }

    /// Returns the queue that is first to have a message from `earliest` on, and the time at which it has.
    fn next_delivery(&self, earliest: f64) -> (usize, f64) {
        let starts = self
            .queues
            .iter()
            .map(|queue| queue.next_visible().max(earliest));
        let first = starts.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        first.expect("a plant has a queue")
    }

    /// Gives an idle slot as many messages as it asks for. If no slot is idle, a task prefetches one message.
    fn deliver(&mut self, queue: usize) {
        let now = self.clock;
        let first = self.queues[queue].receive(now, &self.workers);
        let Some((slot, width)) = self.tasks.slots.take_idle() else {
            return self.tasks.slots.prefetch(first);
        };
        self.begin(first);
        for number in 1..width.max(self.workers.batch) {
            if self.queues[queue].next_visible() > now
                || (number < width && self.next_job_allowed_at() > now)
            {
                break;
            }
            let message = self.queues[queue].receive(now, &self.workers);
            if number < width {
                self.begin(message);
            } else {
                self.tasks.slots.hold(slot, message);
            }
        }
        self.occupy(slot, now);
    }

    /// Lets a free slot begin the next message in its hand, or wait until it may.
    fn begin_held(&mut self, slot: usize) {
        let allowed_at = self.next_job_allowed_at();
        if allowed_at <= self.clock
            && let Some(message) = self.tasks.slots.take_held(slot)
        {
            self.begin(message);
        }
        self.occupy(slot, allowed_at);
    }

    /// Begins a message's job, and adds it to the current round.
    fn begin(&mut self, message: Message) {
        let jobs = f64::from(self.limited_jobs() + 1);
        let workers = &self.workers;
        let frozen_for = (self.frozen_until - self.clock).max(0.0);
        let slowness = workers
            .database
            .map_or(1.0, |most| (jobs / f64::from(most)).max(1.0));
        let scale = self.job_scales[message.queue];
        let stretch = |length: f64| frozen_for + length * scale * slowness;
        let job = self.queues[message.queue].begin(message, self.clock, workers, stretch);
        if workers.limit.or(workers.database).is_some() {
            let blocks_its_group = job.fails && workers.fifo;
            let end = if blocks_its_group {
                job.message.due
            } else {
                job.end
            };
            self.job_ends.push(Reverse(end.to_bits()));
        }
        if job.end > job.start {
            self.round.push(job);
        }
    }

    /// Gives the current round of jobs to a slot, which is not free before `earliest`.
    fn occupy(&mut self, slot: usize, earliest: f64) {
        self.tasks
            .slots
            .occupy(slot, &self.round, self.workers.rest.0, earliest);
        self.round.clear();
    }

    /// Records a queue's metrics for the minute that has just ended.
    fn report_minute(&mut self, queue: usize) {
        let minute = (self.now / 60 - 1) as usize;
        let counts = self.sqs_counts(queue);
        let tasks = self.counts().desired;
        let taken = self
            .jobs(queue)
            .map(|job| job.message)
            .chain(self.held(queue).copied());
        let oldest = self.queues[queue].oldest_sent(taken, self.workers.fifo);
        let queue = &mut self.queues[queue];
        queue.reported[minute].counts = counts;
        queue.reported[minute].oldest_age = (self.now as f64 - oldest).max(0.0);
        queue.tally.record_tasks(minute, tasks);
    }

    /// Returns a queue's running jobs.
    pub fn jobs(&self, queue: usize) -> impl Iterator<Item = &Job> {
        self.tasks
            .jobs(self.now as f64)
            .filter(move |job| job.message.queue == queue)
    }

    /// Returns a queue's messages that workers have received and not begun.
    pub fn held(&self, queue: usize) -> impl Iterator<Item = &Message> {
        self.tasks
            .slots
            .held()
            .filter(move |message| message.queue == queue)
    }

    pub fn sqs_counts(&self, queue: usize) -> SqsCounts {
        let now = self.now as f64;
        let taken = self.jobs(queue).filter(|job| !job.fails).count() + self.held(queue).count();
        SqsCounts {
            visible: self.queues[queue].visible(now),
            in_flight: taken as u64 + self.queues[queue].hidden(now),
        }
    }

    /// Returns the counts of all queues together.
    pub fn total_sqs_counts(&self) -> SqsCounts {
        let mut total = SqsCounts::default();
        for queue in 0..self.queues.len() {
            let counts = self.sqs_counts(queue);
            total.visible += counts.visible;
            total.in_flight += counts.in_flight;
        }
        total
    }

    /// Returns the tasks of both targets together.
    pub fn counts(&self) -> Tasks {
        let [primary, fallback] = [0, 1].map(|target| self.tasks.counts(target, self.now as f64));
        Tasks {
            desired: primary.desired + fallback.desired,
            running: primary.running + fallback.running,
            ..primary
        }
    }

    /// Sets the count for a scaler that knows of no overflow. The fallback gets what the primary may not run.
    pub fn set_desired(&mut self, count: u32) {
        let [primary, fallback] = split_between_targets(&self.scenario, count);
        self.set_target(0, primary);
        self.set_target(1, fallback);
    }

    /// Sets one target's desired count, and cuts off the jobs that this kills.
    pub fn set_target(&mut self, target: usize, count: u32) {
        let cut = self.tasks.set_desired(target, count, self.now as f64);
        self.cut_off(cut);
    }

    /// Stops a task of the primary that is idle now, if there is one. The task takes jobs until `TERM` reaches it, so this
    /// plays on for that time.
    pub fn stop_idle_task(&mut self) -> bool {
        let Some(task) = self.tasks.choose_idle(self.now as f64) else {
            return false;
        };
        // The task's other processes were last heard half a watch ago, on average.
        let unheard = (1.0 - 1.0 / f64::from(self.workers.processes)) * WATCH_TIME / 2.0;
        let term_at = self.now as f64 + TIME_TO_TERM + unheard;
        self.serve(term_at);
        let cut = self.tasks.stop_chosen(task, term_at);
        self.cut_off(cut);
        true
    }

    /// Returns the number of jobs that have been cut off.
    #[cfg(test)]
    pub fn interrupted(&self) -> u64 {
        self.queues
            .iter()
            .map(|queue| queue.tally.interrupted)
            .sum()
    }

    /// Tells the queues of jobs that are killed, and returns the messages that their workers held.
    pub fn cut_off(&mut self, jobs: Vec<Cut>) {
        for Cut { job, killed_at } in jobs {
            self.queues[job.message.queue].cut(job, killed_at, &self.workers);
            self.job_ends.retain(|end| end.0 != job.end.to_bits());
        }
        self.take_back();
    }

    /// Returns to the queues what workers held when they went.
    pub fn take_back(&mut self) {
        for message in self.tasks.slots.handed_back.drain(..) {
            self.queues[message.queue].hand_back(message);
        }
    }

    /// Plays to the end of the run, and scores the waits of the messages that never began.
    pub fn close(&mut self) {
        let end = self.scenario.duration();
        self.advance(end);
        self.tasks.dismiss(|_| true);
        self.take_back();
        for queue in &mut self.queues {
            queue.close(end as f64);
        }
    }

    /// Plays to the end of the run, and returns its score.
    pub fn finish(mut self) -> Score {
        self.close();
        let tallies: Vec<Tally> = self.queues.into_iter().map(|queue| queue.tally).collect();
        Score::new(&self.scenario, &tallies, &self.tasks)
    }
}

/// Divides a count into the primary's and the fallback's. The fallback gets its minimum and what the primary may not
/// run.
fn split_between_targets(scenario: &Scenario, count: u32) -> [u32; 2] {
    let Some(fallback) = &scenario.service.overflow else {
        return [count, 0];
    };
    let primary = count
        .saturating_sub(fallback.bounds.min)
        .min(scenario.service.bounds.max);
    [primary, count - primary]
}
