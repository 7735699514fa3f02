//! The workers of all tasks: which are free, what they run, and what they hold. Times are seconds into the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::queue::{Job, Message};
use super::workers::Workers;

/// What asks for messages: one worker, or a whole task that polls in rounds.
pub struct Slot {
    pub task: u32,
    /// Its last job, or its last round of them.
    pub jobs: Vec<Job>,
    pub free_at: f64,
    /// The jobs that it begins at once.
    width: u32,
    /// Which of its task's hands it takes from. Workers that prefetch share one.
    hand: u32,
    /// Places for prefetched messages, which it has yet to offer.
    unoffered: u32,
    prefetch: u32,
}

impl Slot {
    pub fn all_of(task: u32, concurrency: u32, workers: &Workers, free_at: f64) -> Vec<Self> {
        let width = if workers.rounds { concurrency } else { 1 };
        let slot = |number| Self {
            task,
            jobs: Vec::new(),
            free_at,
            width,
            hand: if workers.prefetch > 0 { 0 } else { number },
            unoffered: 0,
            prefetch: workers.prefetch,
        };
        (0..concurrency / width).map(slot).collect()
    }

    pub fn busy_until(&self) -> f64 {
        self.jobs.iter().map(|job| job.end).fold(0.0, f64::max)
    }
}

#[derive(Default)]
pub struct Slots {
    all: Vec<Slot>,
    /// When each slot that is not idle is free, and its index. Times are not negative, so their bits sort as they do.
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    /// The one that has been idle longest comes first.
    idle: VecDeque<usize>,
    /// Messages that are received and not begun, by task and hand. None of these lists is empty.
    hands: BTreeMap<(u32, u32), VecDeque<Message>>,
    /// The task of each free place for a prefetched message.
    places: VecDeque<u32>,
    /// Messages that removed slots held, and that are yet to go back to their queues.
    pub handed_back: Vec<Message>,
}

impl Slots {
    pub fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.all.iter()
    }

    pub fn held(&self) -> impl Iterator<Item = &Message> {
        self.hands.values().flatten()
    }

    pub fn add(&mut self, slot: Slot) {
        self.busy
            .push(Reverse((slot.free_at.to_bits(), self.all.len())));
        self.all.push(Slot {
            unoffered: slot.prefetch,
            ..slot
        });
    }

    /// Takes away the slots of some tasks.
    pub fn remove(&mut self, goes: impl Fn(u32) -> bool) -> Vec<Slot> {
        let removed = Vec::from_iter(self.all.extract_if(.., |slot| goes(slot.task)));
        let free_at = |(index, slot): (usize, &Slot)| Reverse((slot.free_at.to_bits(), index));
        self.busy = self.all.iter().enumerate().map(free_at).collect();
        self.idle.clear();
        self.places.retain(|&task| !goes(task));
        let hands = self.hands.extract_if(.., |&(task, _), _| goes(task));
        self.handed_back.extend(hands.flat_map(|(_, hand)| hand));
        removed
    }

    pub fn next_free(&self) -> f64 {
        self.busy
            .peek()
            .map_or(f64::INFINITY, |&Reverse((bits, _))| f64::from_bits(bits))
    }

    pub fn want_messages(&self) -> bool {
        !self.idle.is_empty() || !self.places.is_empty()
    }

    /// Frees the slot that is next. It is returned if it has a message in hand, and is idle otherwise.
    pub fn free_next(&mut self) -> Option<usize> {
        let Reverse((_, index)) = self.busy.pop()?;
        let slot = &mut self.all[index];
        let places = std::mem::take(&mut slot.unoffered) as usize;
        self.places.extend(std::iter::repeat_n(slot.task, places));
        if self.hands.contains_key(&(slot.task, slot.hand)) {
            return Some(index);
        }
        self.idle.push_back(index);
        None
    }

    /// With the jobs that it begins at once.
    pub fn take_idle(&mut self) -> Option<(usize, u32)> {
        let index = self.idle.pop_front()?;
        Some((index, self.all[index].width))
    }

    pub fn hold(&mut self, index: usize, message: Message) {
        let Slot { task, hand, .. } = self.all[index];
        self.hands
            .entry((task, hand))
            .or_default()
            .push_back(message);
    }

    /// Gives a message to the task whose place has been free longest.
    pub fn prefetch(&mut self, message: Message) {
        let task = self.places.pop_front().expect("a place is free");
        self.hands.entry((task, 0)).or_default().push_back(message);
    }

    pub fn take_held(&mut self, index: usize) -> Option<Message> {
        let slot = &self.all[index];
        let key = (slot.task, slot.hand);
        let hand = self.hands.get_mut(&key)?;
        let message = hand.pop_front();
        if hand.is_empty() {
            self.hands.remove(&key);
        }
        self.places.extend((slot.prefetch > 0).then_some(slot.task));
        message
    }

    /// The slot is free once all of these have ended and it has rested, and not before `earliest`.
    pub fn occupy(&mut self, index: usize, jobs: &[Job], rest: f64, earliest: f64) {
        let slot = &mut self.all[index];
        slot.jobs.clear();
        slot.jobs.extend_from_slice(jobs);
        let rested = jobs.iter().map(|job| job.end + rest);
        slot.free_at = rested.fold(earliest, f64::max);
        self.busy.push(Reverse((slot.free_at.to_bits(), index)));
    }
}
