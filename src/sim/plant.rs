//! A service and the queues that it works off. A free worker takes the oldest message of the first queue
//! that has one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::queue::{Depth, Job, Message, SimQueue};
use super::scenario::Scenario;
use super::score::Score;
use super::tally::Tally;

use super::source::Looks;
use super::tasks::{Cut, TaskSet};
use super::workers::Workers;
use crate::control::Concurrency;
use crate::control::Tasks;

pub struct Plant<'a> {
    pub workers: Workers,
    /// Seconds into the run.
    pub now: i64,
    pub queues: Vec<SimQueue<'a>>,
    pub tasks: TaskSet,
    pub scenario: Scenario<'a>,
    /// One for each queue.
    pub looks: Vec<Looks>,
    /// Until then no job begins, and until then none ends that begins.
    pub paused_until: f64,
    pub frozen_until: f64,
    /// How far the messages have been served.
    clock: f64,
    /// When each running job ends, as bits. It is kept only where a limit or a database goes by their number.
    ends: BinaryHeap<Reverse<u64>>,
    /// The jobs that one slot is beginning.
    round: Vec<Job>,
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
        let bounds = scenario.service.whole_bounds();
        let tasks = Concurrency(scenario.concurrency().into())
            .tasks(1.5 * rate * scenario.workers.service_time.0);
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
        let (workers, concurrency) = (scenario.workers, scenario.concurrency());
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
            looks: scenario.queues.iter().map(|_| Looks::default()).collect(),
            paused_until: 0.0,
            frozen_until: 0.0,
            clock: 0.0,
            ends: BinaryHeap::new(),
            round: Vec::new(),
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
            let (free, open) = (self.tasks.slots.next_free(), self.open_from());
            let (queue, start) = match self.tasks.slots.want_messages() {
                true => self.next_delivery(open),
                false => (0, f64::INFINITY),
            };
            if free.min(start) >= now {
                break;
            }
            self.clock = free.min(start).max(self.clock);
            if free > start {
                self.deliver(queue);
            } else if let Some(slot) = self.tasks.slots.free_next() {
                self.go_on(slot);
            }
        }
        self.clock = now;
        self.queues.iter_mut().for_each(|own| own.advance(now));
    }

    /// From when another job may begin.
    fn open_from(&mut self) -> f64 {
        let jobs = self.running();
        let is_full = self.workers.limit.is_some_and(|most| jobs >= most);
        let first_end = self.ends.peek().filter(|_| is_full);
        first_end
            .map_or(self.clock, |end| f64::from_bits(end.0))
            .max(self.paused_until)
    }

    /// The jobs that count against a limit or a database.
    fn running(&mut self) -> u32 {
        while self
            .ends
            .peek()
            .is_some_and(|end| end.0 <= self.clock.to_bits())
        {
            self.ends.pop();
        }
        self.ends.len() as u32
    }

    /// The queue that is first to have a message, and when.
    fn next_delivery(&self, earliest: f64) -> (usize, f64) {
        let starts = self
            .queues
            .iter()
            .map(|own| own.next_visible().max(earliest));
        let first = starts.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        first.expect("a plant has a queue")
    }

    /// An idle worker receives what it asks for. If none is idle, a task prefetches a message.
    fn deliver(&mut self, queue: usize) {
        let now = self.clock;
        let first = self.queues[queue].receive(now, &self.workers);
        let Some((slot, width)) = self.tasks.slots.take_idle() else {
            return self.tasks.slots.prefetch(first);
        };
        self.begin(first);
        for number in 1..width.max(self.workers.batch) {
            if self.queues[queue].next_visible() > now || (number < width && self.open_from() > now)
            {
                break;
            }
            let message = self.queues[queue].receive(now, &self.workers);
            match number < width {
                true => self.begin(message),
                false => self.tasks.slots.hold(slot, message),
            }
        }
        self.occupy(slot, now);
    }

    /// A free worker begins the next message in its hand, or waits until it may.
    fn go_on(&mut self, slot: usize) {
        let open = self.open_from();
        if open <= self.clock
            && let Some(message) = self.tasks.slots.take_held(slot)
        {
            self.begin(message);
        }
        self.occupy(slot, open);
    }

    fn begin(&mut self, message: Message) {
        let jobs = f64::from(self.running() + 1);
        let (workers, frozen_for) = (&self.workers, (self.frozen_until - self.clock).max(0.0));
        let slowness = workers
            .database
            .map_or(1.0, |most| (jobs / f64::from(most)).max(1.0));
        let stretch = |length: f64| frozen_for + length * slowness;
        let job = self.queues[message.queue].begin(message, self.clock, workers, stretch);
        if workers.limit.or(workers.database).is_some() {
            let blocks_its_group = job.fails && workers.fifo;
            let end = if blocks_its_group {
                job.message.due
            } else {
                job.end
            };
            self.ends.push(Reverse(end.to_bits()));
        }
        self.round.extend((job.end > job.start).then_some(job));
    }

    fn occupy(&mut self, slot: usize, earliest: f64) {
        self.tasks
            .slots
            .occupy(slot, &self.round, self.workers.rest.0, earliest);
        self.round.clear();
    }

    fn report(&mut self, queue: usize) {
        let (minute, depth, tasks) = (
            (self.now / 60 - 1) as usize,
            self.depth(queue),
            self.counts().desired,
        );
        let taken = self
            .jobs(queue)
            .map(|job| job.message)
            .chain(self.held(queue).copied());
        let oldest = self.queues[queue].oldest_sent(taken, self.workers.fifo);
        let own = &mut self.queues[queue];
        (own.reported[minute].depth, own.reported[minute].oldest_age) =
            (depth, (self.now as f64 - oldest).max(0.0));
        own.tally.minute_ended(minute, tasks);
    }

    pub fn jobs(&self, queue: usize) -> impl Iterator<Item = &Job> {
        self.tasks
            .jobs(self.now as f64)
            .filter(move |job| job.message.queue == queue)
    }

    /// The messages that workers have received and not begun.
    pub fn held(&self, queue: usize) -> impl Iterator<Item = &Message> {
        self.tasks
            .slots
            .held()
            .filter(move |message| message.queue == queue)
    }

    pub fn depth(&self, queue: usize) -> Depth {
        let (own, now) = (&self.queues[queue], self.now as f64);
        let taken = self.jobs(queue).filter(|job| !job.fails).count() + self.held(queue).count();
        Depth {
            visible: own.visible(now),
            in_flight: taken as u64 + own.hidden(now),
        }
    }

    pub fn whole_depth(&self) -> Depth {
        let each = || (0..self.queues.len()).map(|queue| self.depth(queue));
        Depth {
            visible: each().map(|own| own.visible).sum(),
            in_flight: each().map(|own| own.in_flight).sum(),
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
            self.queues[job.message.queue].cut(job, killed_at, &self.workers);
            self.ends.retain(|end| end.0 != job.end.to_bits());
        }
        self.take_back();
    }

    /// Returns to the queues what workers held when they went.
    pub fn take_back(&mut self) {
        for message in self.tasks.slots.handed_back.drain(..) {
            self.queues[message.queue].hand_back(message);
        }
    }

    /// Plays to the end, where whatever has not begun has waited until then.
    pub fn close(&mut self) {
        let end = self.scenario.duration();
        self.advance(end);
        self.tasks.dismiss(|_| true);
        self.take_back();
        self.queues.iter_mut().for_each(|own| own.close(end as f64));
    }

    pub fn finish(mut self) -> Score {
        self.close();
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
