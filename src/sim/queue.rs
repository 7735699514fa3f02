//! One simulated queue, message by message. Times are seconds into the run.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::arrivals::{Arrivals, Traffic};
use super::score::Tally;
use super::tasks::Job;
use super::workers::{Workers, happens};

/// Messages, as SQS counts them.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
}

/// What SQS would report for a minute.
#[derive(Clone, Copy, Default)]
pub struct Reported {
    pub received: u32,
    pub deleted: u32,
    pub depth: Depth,
    pub oldest_age: f64,
}

/// A message in flight that no worker holds.
#[derive(Clone, Copy)]
struct Hidden {
    sent: f64,
    until: f64,
}

pub struct SimQueue<'a> {
    pub traffic: &'a Traffic,
    pub reported: Vec<Reported>,
    pub tally: Tally,
    /// A stream of its own, so that every scaler meets the same jobs.
    rng: ChaCha8Rng,
    arrived: Arrivals<'a>,
    started: Arrivals<'a>,
    /// Those that will be delivered again, and those that will be deleted; each the soonest first.
    retries: VecDeque<Hidden>,
    parked: VecDeque<Hidden>,
}

impl<'a> SimQueue<'a> {
    pub fn new(traffic: &'a Traffic, clump: u32, tally: Tally, seed: u64) -> Self {
        Self {
            traffic,
            reported: vec![Reported::default(); traffic.minutes.len()],
            tally,
            rng: ChaCha8Rng::seed_from_u64(seed.wrapping_add(1)),
            arrived: Arrivals::new(traffic, clump, seed),
            started: Arrivals::new(traffic, clump, seed),
            retries: VecDeque::new(),
            parked: VecDeque::new(),
        }
    }

    pub fn advance(&mut self, now: f64) {
        while self.arrived.next < now {
            self.arrived.take();
        }
        self.parked
            .drain(..self.parked.partition_point(|message| message.until <= now));
    }

    pub fn arrived(&self) -> u64 {
        self.arrived.taken
    }

    /// From when the next message can be received.
    pub fn next_visible(&self) -> f64 {
        self.retries.front().map_or(self.started.next, |retry| {
            retry.until.min(self.started.next)
        })
    }

    /// Hands out the next message. One that fails takes none of the worker's time.
    pub fn receive(&mut self, queue: usize, start: f64, workers: &Workers) -> Option<Job> {
        let sent = match self
            .retries
            .pop_front_if(|retry| retry.until < self.started.next)
        {
            Some(retry) => retry.sent,
            None => {
                let sent = self.started.next;
                self.started.take();
                self.tally.message_waited(sent, start - sent);
                sent
            }
        };
        self.reported[(start / 60.0) as usize].received += 1;
        if happens(workers.failing, &mut self.rng) {
            self.hide(Hidden {
                sent,
                until: start + workers.visibility_timeout.0,
            });
            return None;
        }
        let job = Job {
            queue,
            sent,
            start,
            end: start + workers.draw_job(&mut self.rng),
        };
        self.tally.work_seconds += job.end - start + workers.rest.0;
        let parked_until =
            happens(workers.parked.0, &mut self.rng).then_some(start + workers.parked.1.0);
        self.parked
            .extend(parked_until.map(|until| Hidden { sent, until }));
        if let Some(minute) = self.minute(parked_until.unwrap_or(job.end)) {
            minute.deleted += 1;
        }
        Some(job)
    }

    /// The message stays in flight until its visibility timeout, and is then done again from the start.
    pub fn cut(&mut self, job: Job, killed_at: f64, workers: &Workers) {
        self.tally.interrupted += 1;
        self.tally.work_seconds -= job.end - job.start;
        if let Some(minute) = self.minute(job.end) {
            minute.deleted = minute.deleted.saturating_sub(1);
        }
        self.hide(Hidden {
            sent: job.sent,
            until: killed_at.max(job.start + workers.visibility_timeout.0),
        });
    }

    fn hide(&mut self, message: Hidden) {
        self.retries.insert(
            self.retries
                .partition_point(|other| other.until <= message.until),
            message,
        );
    }

    fn minute(&mut self, at: f64) -> Option<&mut Reported> {
        self.reported.get_mut((at / 60.0) as usize)
    }

    pub fn depth(&self, jobs: u64, now: f64, workers: &Workers) -> Depth {
        let returned = self.retries.partition_point(|retry| retry.until < now);
        let waiting = self.arrived.taken - self.started.taken + returned as u64;
        // A worker is on average halfway through its batch.
        let in_hand = (waiting / 2).min(jobs * u64::from(workers.batch - 1) / 2);
        Depth {
            visible: waiting - in_hand,
            in_flight: jobs + in_hand + (self.retries.len() - returned + self.parked.len()) as u64,
        }
    }

    /// Of the messages that no worker holds. As in SQS, one ages until it is deleted.
    pub fn oldest_sent(&self) -> f64 {
        self.retries
            .iter()
            .chain(self.parked.front())
            .map(|message| message.sent)
            .fold(self.started.next, f64::min)
    }

    /// A message that never started has waited until the end.
    pub fn close(&mut self, end: f64) {
        while self.started.next < end {
            self.tally
                .message_waited(self.started.next, end - self.started.next);
            self.started.take();
        }
    }
}
