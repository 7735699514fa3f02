//! One simulated queue, message by message. Times are seconds into the run.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::arrivals::{Arrivals, Traffic};
use super::tally::Tally;

use super::workers::{Workers, happens};

/// A message over a rate limit takes so long to turn away, and is hidden for so long.
const TURNING_AWAY: f64 = 0.02;
const TURNED_AWAY_FOR: f64 = 60.0;
/// The oldest age of a standard SQS queue leaves out a message that has been received this often.
const RECEIVES_OF_POISON: u8 = 3;
/// Longer than any run.
pub const FOR_EVER: f64 = 1e9;

/// Messages, as SQS counts them.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
}

/// What SQS would report for a minute.
#[derive(Clone, Copy, Default)]
pub struct Reported {
    /// Beside the traffic.
    pub also_sent: u32,
    pub received: u32,
    pub deleted: u32,
    pub depth: Depth,
    pub oldest_age: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Job,
    /// A job of so many seconds.
    Long(f64),
    /// It always fails.
    Poison,
    /// Its first worker hangs.
    Trap,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Which of the service's queues it is from.
    pub queue: usize,
    pub sent: f64,
    /// When it can be received, or is deleted if it is parked. In a worker's hand, when it was received.
    pub due: f64,
    pub content: Content,
    pub receives: u8,
    /// It is part of the traffic, and has not begun yet.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub message: Message,
    pub start: f64,
    pub end: f64,
    /// Its message is already counted among those that will be delivered again.
    pub fails: bool,
}

pub struct SimQueue<'a> {
    pub traffic: &'a Traffic,
    pub reported: Vec<Reported>,
    pub tally: Tally,
    /// Deliveries that failed or were turned away, and messages that were purged.
    pub failed: u64,
    pub purged: u64,
    number: usize,
    also_sent: u64,
    /// A stream of its own, so that every scaler meets the same jobs.
    rng: ChaCha8Rng,
    arrived: Arrivals<'a>,
    received: Arrivals<'a>,
    /// Messages that no worker holds: those that will be delivered, and those that will be deleted. Each list has the
    /// soonest first.
    retries: VecDeque<Message>,
    parked: VecDeque<Message>,
    /// A minute, and the jobs that have begun in it.
    begun: (u64, u32),
}

impl<'a> SimQueue<'a> {
    pub fn new(number: usize, traffic: &'a Traffic, clump: u32, tally: Tally, seed: u64) -> Self {
        Self {
            traffic,
            reported: vec![Reported::default(); traffic.minutes.len()],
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
            begun: (0, 0),
        }
    }

    pub fn advance(&mut self, now: f64) {
        while self.arrived.next < now {
            self.arrived.take();
        }
        self.parked
            .drain(..self.parked.partition_point(|message| message.due <= now));
    }

    pub fn arrived(&self) -> u64 {
        self.arrived.taken + self.also_sent
    }

    /// From when the next message can be received.
    pub fn next_visible(&self) -> f64 {
        let next = self.received.next;
        self.retries
            .front()
            .map_or(next, |retry| retry.due.min(next))
    }

    pub fn receive(&mut self, now: f64, workers: &Workers) -> Message {
        let retry = self
            .retries
            .pop_front_if(|retry| retry.due < self.received.next);
        let message = retry.unwrap_or_else(|| {
            let sent = self.received.next;
            self.received.take();
            let content = match happens(workers.poison, &mut self.rng) {
                true => Content::Poison,
                false => Content::Job,
            };
            Message {
                is_awaited: true,
                ..self.message(sent, content)
            }
        });
        self.reported[(now / 60.0) as usize].received += 1;
        Message {
            due: now,
            receives: message.receives.saturating_add(1),
            ..message
        }
    }

    /// The job that a received message makes. `stretch` turns its own length into the time that it takes.
    pub fn begin(
        &mut self,
        mut message: Message,
        start: f64,
        workers: &Workers,
        stretch: impl Fn(f64) -> f64,
    ) -> Job {
        if !self.is_within_rate(start, workers) {
            return self.fail(message, start, TURNING_AWAY, TURNED_AWAY_FOR);
        }
        if std::mem::take(&mut message.is_awaited) {
            self.tally
                .message_waited(message.sent, start - message.sent);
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
        let parked_until =
            happens(workers.parked.0, &mut self.rng).then_some(start + workers.parked.1.0);
        if let Some(due) = parked_until {
            insert(&mut self.parked, Message { due, ..message });
        }
        if let Some(minute) = self.minute(parked_until.unwrap_or(end)) {
            minute.deleted += 1;
        }
        Job {
            message,
            start,
            end,
            fails: false,
        }
    }

    fn is_within_rate(&mut self, now: f64, workers: &Workers) -> bool {
        let Some(most) = workers.rate_limit else {
            return true;
        };
        let minute = (now / 60.0) as u64;
        let before = if self.begun.0 == minute {
            self.begun.1
        } else {
            0
        };
        self.begun = (minute, before + 1);
        before < most
    }

    fn fail(&mut self, mut message: Message, start: f64, length: f64, hidden_for: f64) -> Job {
        self.failed += 1;
        message.due = start + hidden_for.max(length);
        insert(&mut self.retries, message);
        Job {
            message,
            start,
            end: start + length,
            fails: true,
        }
    }

    /// The job is done again from the start once its message is back, unless that was acknowledged early.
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
        message.due = match workers.grace() < workers.stop_timeout {
            true => killed_at,
            false => killed_at.max(job.start + workers.visibility_timeout.0),
        };
        insert(&mut self.retries, message);
    }

    /// A message that was never begun gets its place in the queue back.
    pub fn hand_back(&mut self, message: Message) {
        let due = message.sent;
        insert(&mut self.retries, Message { due, ..message });
    }

    /// Sends a message beside the traffic, whose wait is not scored. Until it is due, it is in flight.
    pub fn send(&mut self, content: Content, now: f64, due: f64) {
        let message = self.count_as_sent(content, now, due);
        insert(&mut self.retries, message);
    }

    /// The same for one that is no work in this run.
    pub fn park(&mut self, now: f64) {
        let message = self.count_as_sent(Content::Job, now, FOR_EVER);
        self.parked.push_back(message);
    }

    fn count_as_sent(&mut self, content: Content, now: f64, due: f64) -> Message {
        let (minute, is_received) = (&mut self.reported[(now / 60.0) as usize], due > now);
        self.also_sent += 1;
        minute.also_sent += 1;
        minute.received += u32::from(is_received);
        Message {
            due,
            receives: u8::from(is_received),
            ..self.message(now, content)
        }
    }

    /// Drops the visible messages.
    pub fn purge(&mut self, now: f64) {
        self.purged += self.visible(now);
        self.retries.drain(..self.returned(now));
        while self.received.next < now {
            self.received.take();
        }
    }

    fn message(&self, sent: f64, content: Content) -> Message {
        Message {
            queue: self.number,
            sent,
            due: sent,
            content,
            receives: 0,
            is_awaited: false,
        }
    }

    fn minute(&mut self, at: f64) -> Option<&mut Reported> {
        self.reported.get_mut((at / 60.0) as usize)
    }

    fn returned(&self, now: f64) -> usize {
        self.retries.partition_point(|retry| retry.due < now)
    }

    pub fn visible(&self, now: f64) -> u64 {
        self.arrived.taken - self.received.taken + self.returned(now) as u64
    }

    /// Messages in flight that no worker holds.
    pub fn hidden(&self, now: f64) -> u64 {
        (self.retries.len() - self.returned(now) + self.parked.len()) as u64
    }

    /// Of those, the ones that come back within so many seconds.
    pub fn due_within(&self, now: f64, seconds: f64) -> u64 {
        (self.returned(now + seconds) - self.returned(now)) as u64
    }

    /// Those that are hidden although they have not begun, as over a rate limit.
    pub fn turned_away(&self, now: f64) -> impl Iterator<Item = &Message> {
        let hidden = self.retries.range(self.returned(now)..);
        hidden.filter(|message| message.is_awaited)
    }

    /// What SQS's oldest age goes by, given the messages that workers have. One ages until it is deleted.
    pub fn oldest_sent(&self, taken: impl Iterator<Item = Message>, is_fifo: bool) -> f64 {
        let own = self.retries.iter().chain(self.parked.front()).copied();
        own.chain(taken)
            .filter(|message| is_fifo || message.receives < RECEIVES_OF_POISON)
            .map(|message| message.sent)
            .fold(self.received.next, f64::min)
    }

    /// A message that never started has waited until the end.
    pub fn close(&mut self, end: f64) {
        for message in self.retries.drain(..).filter(|own| own.is_awaited) {
            self.tally.message_waited(message.sent, end - message.sent);
        }
        while self.received.next < end {
            self.tally
                .message_waited(self.received.next, end - self.received.next);
            self.received.take();
        }
    }
}

fn insert(list: &mut VecDeque<Message>, message: Message) {
    list.insert(
        list.partition_point(|other| other.due <= message.due),
        message,
    );
}
