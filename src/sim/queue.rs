//! One simulated queue, message by message. Times are seconds into the run.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::arrivals::{Arrivals, Traffic};
use super::tally::Tally;
use super::workers::{Workers, happens};

/// A worker takes this long to turn away a message that is over the rate limit.
const REFUSAL_SECONDS: f64 = 0.02;
/// A message that was turned away is hidden for this long.
const HIDDEN_AFTER_REFUSAL_SECONDS: f64 = 60.0;
/// The oldest age of a standard SQS queue leaves out a message that has been received this often.
const RECEIVES_OF_POISON: u8 = 3;
/// This many seconds are longer than any run.
pub const FOR_EVER: f64 = 1e9;

/// A queue's messages, as SQS counts them.
#[derive(Clone, Copy, Default)]
pub struct SqsCounts {
    pub visible: u64,
    pub in_flight: u64,
}

/// The metrics that SQS would report for a minute.
#[derive(Clone, Copy, Default)]
pub struct SqsMinute {
    /// The messages that events sent, beside the traffic.
    pub also_sent: u32,
    pub received: u32,
    pub deleted: u32,
    pub counts: SqsCounts,
    pub oldest_age: f64,
}

/// What a message makes its worker do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// The message is an ordinary job.
    Job,
    /// The message is a job of so many seconds.
    Long(f64),
    /// The message fails at every delivery.
    Poison,
    /// The first worker that takes the message hangs.
    Trap,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// The index of the message's queue among the service's queues.
    pub queue: usize,
    pub sent: f64,
    /// The time at which the message can be received or, if it is parked, is deleted. In a worker's hand, it is the
    /// time at which the message was received.
    pub due: f64,
    pub content: Content,
    pub receives: u8,
    /// True if the message is part of the traffic and has not begun, so that its wait is still to be scored.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub message: Message,
    pub start: f64,
    pub end: f64,
    /// True if the job fails. Its message is then already among the retries.
    pub fails: bool,
}

pub struct SimQueue<'a> {
    pub traffic: &'a Traffic,
    /// SQS's metrics for each minute of the run.
    pub reported: Vec<SqsMinute>,
    pub tally: Tally,
    /// The number of deliveries that failed or were turned away.
    pub failed: u64,
    pub purged: u64,
    /// The index of this queue among the service's queues.
    number: usize,
    also_sent: u64,
    /// Each queue draws its own random numbers, so that every scaler meets the same jobs.
    rng: ChaCha8Rng,
    /// The traffic up to now. The backlog is the distance from `received` to this stream.
    arrived: Arrivals<'a>,
    /// The traffic up to the last message that a worker has received.
    received: Arrivals<'a>,
    /// The messages that no worker holds and that will be delivered, the soonest first.
    retries: VecDeque<Message>,
    /// The messages that no worker holds and that will be deleted, the soonest first.
    parked: VecDeque<Message>,
    /// The minute that the rate limit is counting, and the jobs that have tried to begin in it.
    rate_minute: u64,
    attempts_in_minute: u32,
}

impl<'a> SimQueue<'a> {
    pub fn new(number: usize, traffic: &'a Traffic, clump: u32, tally: Tally, seed: u64) -> Self {
        Self {
            traffic,
            reported: vec![SqsMinute::default(); traffic.minutes.len()],
            tally,
            failed: 0,
            purged: 0,
            number,
            also_sent: 0,
            rng: ChaCha8Rng::seed_from_u64(seed.wrapping_add(1)),
            arrived: Arrivals::new(traffic, clump, seed),
            received: Arrivals::new(traffic, clump, seed),
            retries: VecDeque::new(),
            parked: VecDeque::new(),
            rate_minute: 0,
            attempts_in_minute: 0,
        }
    }

    /// Lets the messages arrive, and deletes the parked ones, that are due by `now`.
    pub fn advance(&mut self, now: f64) {
        while self.arrived.next < now {
            self.arrived.take();
        }
        self.parked
            .drain(..self.parked.partition_point(|message| message.due <= now));
    }

    /// Returns the number of messages that have been sent so far.
    pub fn arrived(&self) -> u64 {
        self.arrived.taken + self.also_sent
    }

    /// Returns the time from which the next message can be received.
    pub fn next_visible(&self) -> f64 {
        let next = self.received.next;
        self.retries
            .front()
            .map_or(next, |retry| retry.due.min(next))
    }

    /// Hands out the message that has been visible longest.
    pub fn receive(&mut self, now: f64, workers: &Workers) -> Message {
        let retry = self
            .retries
            .pop_front_if(|retry| retry.due < self.received.next);
        let message = retry.unwrap_or_else(|| {
            let sent = self.received.next;
            self.received.take();
            let content = if happens(workers.poison, &mut self.rng) {
                Content::Poison
            } else {
                Content::Job
            };
            Message {
                is_awaited: true,
                ..self.new_message(sent, content)
            }
        });
        self.reported[(now / 60.0) as usize].received += 1;
        Message {
            due: now,
            receives: message.receives.saturating_add(1),
            ..message
        }
    }

    /// Begins the job of a received message. `stretch` turns the job's own length into the time that it takes.
    pub fn begin(
        &mut self,
        mut message: Message,
        start: f64,
        workers: &Workers,
        stretch: impl Fn(f64) -> f64,
    ) -> Job {
        if !self.count_against_rate_limit(start, workers) {
            return self.fail(
                message,
                start,
                REFUSAL_SECONDS,
                HIDDEN_AFTER_REFUSAL_SECONDS,
            );
        }
        if std::mem::take(&mut message.is_awaited) {
            self.tally.record_wait(message.sent, start - message.sent);
        }
        if message.content == Content::Poison || happens(workers.failing, &mut self.rng) {
            let length = workers.failure_time.0;
            return self.fail(message, start, length, workers.visibility_timeout.0);
        }
        let length = match message.content {
            Content::Long(seconds) => seconds,
            Content::Trap => FOR_EVER,
            _ => workers.draw_job(&mut self.rng),
        };
        let end = start + stretch(length);
        self.tally.work_seconds += end - start + workers.rest.0;
        let mut deleted_at = end;
        if happens(workers.parked.share, &mut self.rng) {
            deleted_at = start + workers.parked.time.0;
            insert_by_due(
                &mut self.parked,
                Message {
                    due: deleted_at,
                    ..message
                },
            );
        }
        if let Some(minute) = self.minute(deleted_at) {
            minute.deleted += 1;
        }
        Job {
            message,
            start,
            end,
            fails: false,
        }
    }

    /// Counts an attempt to begin a job, and returns true if the rate limit allows it.
    fn count_against_rate_limit(&mut self, now: f64, workers: &Workers) -> bool {
        let Some(most) = workers.rate_limit else {
            return true;
        };
        let minute = (now / 60.0) as u64;
        if minute != self.rate_minute {
            self.rate_minute = minute;
            self.attempts_in_minute = 0;
        }
        self.attempts_in_minute += 1;
        self.attempts_in_minute <= most
    }

    /// Returns a job that fails after `length` seconds, and schedules its message's next delivery.
    fn fail(&mut self, mut message: Message, start: f64, length: f64, hidden_for: f64) -> Job {
        self.failed += 1;
        message.due = start + hidden_for.max(length);
        insert_by_due(&mut self.retries, message);
        Job {
            message,
            start,
            end: start + length,
            fails: true,
        }
    }

    /// Cuts a job off. It is done again from the start once its message is back, unless that was acknowledged early.
    pub fn cut(&mut self, job: Job, killed_at: f64, workers: &Workers) {
        if job.fails {
            return;
        }
        let mut message = job.message;
        match message.content {
            Content::Trap => message.content = Content::Job,
            _ => self.tally.interrupted += 1,
        }
        self.tally.work_seconds -= job.end - job.start;
        if workers.source.acknowledges_early() {
            return;
        }
        if let Some(minute) = self.minute(job.end) {
            minute.deleted = minute.deleted.saturating_sub(1);
        }
        // A worker that gives up by itself puts its jobs back.
        message.due = if workers.grace() < workers.stop_timeout {
            killed_at
        } else {
            killed_at.max(job.start + workers.visibility_timeout.0)
        };
        insert_by_due(&mut self.retries, message);
    }

    /// Gives a message that was never begun its place in the queue back.
    pub fn hand_back(&mut self, message: Message) {
        let due = message.sent;
        insert_by_due(&mut self.retries, Message { due, ..message });
    }

    /// Sends a message beside the traffic, whose wait is not scored. Until it is due, it is in flight.
    pub fn send(&mut self, content: Content, now: f64, due: f64) {
        let message = self.count_as_sent(content, now, due);
        insert_by_due(&mut self.retries, message);
    }

    /// Sends a message beside the traffic that stays in flight for the rest of the run.
    pub fn park(&mut self, now: f64) {
        let message = self.count_as_sent(Content::Job, now, FOR_EVER);
        self.parked.push_back(message);
    }

    /// Counts a message beside the traffic in the metrics, and returns it.
    fn count_as_sent(&mut self, content: Content, now: f64, due: f64) -> Message {
        let minute = &mut self.reported[(now / 60.0) as usize];
        let is_received = due > now;
        self.also_sent += 1;
        minute.also_sent += 1;
        minute.received += u32::from(is_received);
        Message {
            due,
            receives: u8::from(is_received),
            ..self.new_message(now, content)
        }
    }

    /// Drops the visible messages.
    pub fn purge(&mut self, now: f64) {
        self.purged += self.visible(now);
        self.retries.drain(..self.retries_due(now));
        while self.received.next < now {
            self.received.take();
        }
    }

    fn new_message(&self, sent: f64, content: Content) -> Message {
        Message {
            queue: self.number,
            sent,
            due: sent,
            content,
            receives: 0,
            is_awaited: false,
        }
    }

    /// Returns the metrics of the minute that holds the time `at`, if the run lasts that long.
    fn minute(&mut self, at: f64) -> Option<&mut SqsMinute> {
        self.reported.get_mut((at / 60.0) as usize)
    }

    /// Returns the number of retries that are visible at `now`.
    fn retries_due(&self, now: f64) -> usize {
        self.retries.partition_point(|retry| retry.due < now)
    }

    pub fn visible(&self, now: f64) -> u64 {
        self.arrived.taken - self.received.taken + self.retries_due(now) as u64
    }

    /// Returns the number of messages in flight that no worker holds.
    pub fn hidden(&self, now: f64) -> u64 {
        (self.retries.len() - self.retries_due(now) + self.parked.len()) as u64
    }

    /// Returns the number of hidden messages that become visible within `seconds`.
    pub fn due_within(&self, now: f64, seconds: f64) -> u64 {
        (self.retries_due(now + seconds) - self.retries_due(now)) as u64
    }

    /// Returns the messages that are hidden although they have not begun, as those over a rate limit are.
    pub fn turned_away(&self, now: f64) -> impl Iterator<Item = &Message> {
        let hidden = self.retries.range(self.retries_due(now)..);
        hidden.filter(|message| message.is_awaited)
    }

    /// Returns the time from which SQS counts its oldest age. A message ages until it is deleted, so `taken` must list
    /// the messages that workers have.
    pub fn oldest_sent(&self, taken: impl Iterator<Item = Message>, is_fifo: bool) -> f64 {
        let unheld = self.retries.iter().chain(self.parked.front()).copied();
        unheld
            .chain(taken)
            .filter(|message| is_fifo || message.receives < RECEIVES_OF_POISON)
            .map(|message| message.sent)
            .fold(self.received.next, f64::min)
    }

    /// Ends the run. Every message that never began is scored as having waited until `end`.
    pub fn close(&mut self, end: f64) {
        for message in self.retries.drain(..).filter(|message| message.is_awaited) {
            self.tally.record_wait(message.sent, end - message.sent);
        }
        while self.received.next < end {
            self.tally
                .record_wait(self.received.next, end - self.received.next);
            self.received.take();
        }
    }
}

/// Inserts a message into a list that is sorted by `due`, after those that are due at the same time.
fn insert_by_due(list: &mut VecDeque<Message>, message: Message) {
    list.insert(
        list.partition_point(|other| other.due <= message.due),
        message,
    );
}
