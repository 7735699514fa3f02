//! The workers of all tasks: which are free, what they run, and what they hold. Times are seconds into the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::queue::{Job, Message};
use super::workers::Workers;

/// Names a list of messages that a task has received and not begun.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hand {
    task: u32,
    number: u32,
}

/// A slot asks for messages. It is one worker, or a whole task that polls in rounds.
pub struct Slot {
    pub task: u32,
    /// The slot's last job, or its last round of jobs.
    pub jobs: Vec<Job>,
    pub free_at: f64,
    /// The number of jobs that the slot begins at once.
    width: u32,
    /// The hand that the slot takes from. A task's workers share one hand if they prefetch.
    hand: Hand,
    /// The places for prefetched messages that the slot will offer once it is first free.
    unoffered_places: u32,
    prefetch: u32,
}

impl Slot {
    /// Returns the slots of a task whose workers take messages from `free_at` on.
    pub fn for_task(task: u32, concurrency: u32, workers: &Workers, free_at: f64) -> Vec<Self> {
        let width = if workers.rounds { concurrency } else { 1 };
        let slot = |number| Self {
            task,
            jobs: Vec::new(),
            free_at,
            width,
            hand: Hand {
                task,
                number: if workers.prefetch > 0 { 0 } else { number },
            },
            unoffered_places: 0,
            prefetch: workers.prefetch,
        };
        (0..concurrency / width).map(slot).collect()
    }

    pub fn busy_until(&self) -> f64 {
        self.jobs.iter().map(|job| job.end).fold(0.0, f64::max)
    }
}

/// The slots of all tasks that take messages.
#[derive(Default)]
pub struct Slots {
    slots: Vec<Slot>,
    /// The time at which each busy slot is free, and its index. The bits of a time that is not negative sort as it
    /// does.
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    /// The indexes of the idle slots. The slot that has been idle longest comes first.
    idle: VecDeque<usize>,
    /// The messages that are received and not begun. None of these lists is empty.
    hands: BTreeMap<Hand, VecDeque<Message>>,
    /// The task of each free place for a prefetched message.
    prefetch_places: VecDeque<u32>,
    /// The messages that removed slots held, and that have yet to go back to their queues.
    pub handed_back: Vec<Message>,
}

impl Slots {
    pub fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter()
    }

    /// Returns the messages that are received and not begun.
    pub fn held(&self) -> impl Iterator<Item = &Message> {
        self.hands.values().flatten()
    }

    pub fn add(&mut self, slot: Slot) {
        self.busy
            .push(Reverse((slot.free_at.to_bits(), self.slots.len())));
        self.slots.push(Slot {
            unoffered_places: slot.prefetch,
            ..slot
        });
    }

    /// Removes and returns the slots of the tasks that `is_removed` selects. Their messages go to `handed_back`.
    pub fn remove(&mut self, is_removed: impl Fn(u32) -> bool) -> Vec<Slot> {
        let removed = Vec::from_iter(self.slots.extract_if(.., |slot| is_removed(slot.task)));
        let free_at = |(index, slot): (usize, &Slot)| Reverse((slot.free_at.to_bits(), index));
        self.busy = self.slots.iter().enumerate().map(free_at).collect();
        self.idle.clear();
        self.prefetch_places.retain(|&task| !is_removed(task));
        let hands = self.hands.extract_if(.., |hand, _| is_removed(hand.task));
        self.handed_back.extend(hands.flat_map(|(_, hand)| hand));
        removed
    }

    /// Returns the time at which the next busy slot is free.
    pub fn next_free(&self) -> f64 {
        self.busy
            .peek()
            .map_or(f64::INFINITY, |&Reverse((bits, _))| f64::from_bits(bits))
    }

    pub fn want_messages(&self) -> bool {
        !self.idle.is_empty() || !self.prefetch_places.is_empty()
    }

    /// Frees the next busy slot. Returns its index if it has a message in hand, and otherwise makes it idle.
    pub fn free_next(&mut self) -> Option<usize> {
        let Reverse((_, index)) = self.busy.pop()?;
        let slot = &mut self.slots[index];
        let prefetch_places = std::mem::take(&mut slot.unoffered_places) as usize;
        self.prefetch_places
            .extend(std::iter::repeat_n(slot.task, prefetch_places));
        if self.hands.contains_key(&slot.hand) {
            return Some(index);
        }
        self.idle.push_back(index);
        None
    }

    /// Takes the slot that has been idle longest. Returns its index and the number of jobs that it begins at once.
    pub fn take_idle(&mut self) -> Option<(usize, u32)> {
        let index = self.idle.pop_front()?;
        Some((index, self.slots[index].width))
    }

    /// Puts a message into a slot's hand.
    pub fn hold(&mut self, index: usize, message: Message) {
        let hand = self.slots[index].hand;
        self.hands.entry(hand).or_default().push_back(message);
    }

    /// Gives a message to the task whose place has been free longest.
    pub fn prefetch(&mut self, message: Message) {
        let task = self.prefetch_places.pop_front().expect("a place is free");
        self.hands
            .entry(Hand { task, number: 0 })
            .or_default()
            .push_back(message);
    }

    /// Takes the oldest message from a slot's hand, which frees a place if the slot prefetches.
    pub fn take_held(&mut self, index: usize) -> Option<Message> {
        let slot = &self.slots[index];

        let hand = self.hands.get_mut(&slot.hand)?;
        let message = hand.pop_front();
        if hand.is_empty() {
            self.hands.remove(&slot.hand);
        }
        if slot.prefetch > 0 {
            self.prefetch_places.push_back(slot.task);
        }
        message
    }

    /// Makes a slot busy until all of `jobs` have ended and it has rested, and at least until `earliest`.
    pub fn occupy(&mut self, index: usize, jobs: &[Job], rest: f64, earliest: f64) {
        let slot = &mut self.slots[index];
        slot.jobs.clear();
        slot.jobs.extend_from_slice(jobs);
        let rested = jobs.iter().map(|job| job.end + rest);
        slot.free_at = rested.fold(earliest, f64::max);
        self.busy.push(Reverse((slot.free_at.to_bits(), index)));
    }
}
