//! The waits of a run, counted in memory that does not grow with the messages.

use super::scenario::Played;

/// A run's timeline has at most this many bins.
const MOST_BINS: usize = 480;
/// Waits are counted in buckets that each end 1% above the one before, from 10 ms to weeks.
const SHORTEST_WAIT: f64 = 0.01;
const BUCKET_GROWTH: f64 = 1.01;
const BUCKETS: usize = 2000;

/// What became of one queue's messages.
pub struct Tally {
    /// The number of jobs that were cut off.
    pub interrupted: u64,
    /// The time that workers spent on jobs that were not cut off, and on the rests after them.
    pub work_seconds: f64,
    /// The late messages, by the minute in which they were sent.
    pub late: Vec<u32>,
    max_wait: f64,
    pub minutes_a_bin: usize,
    /// The sum of the desired counts over the minutes of each bin.
    pub task_minutes: Vec<f64>,
    /// A histogram of the waits for each bin.
    pub waits: Vec<[u32; BUCKETS]>,
}

impl Tally {
    pub fn new(queue: &Played) -> Self {
        let minutes = queue.traffic.minutes.len();
        let minutes_a_bin = minutes.div_ceil(MOST_BINS).max(1);
        let bins = minutes.div_ceil(minutes_a_bin);
        Self {
            interrupted: 0,
            work_seconds: 0.0,
            max_wait: queue.max_wait.0,
            minutes_a_bin,
            late: vec![0; minutes],
            task_minutes: vec![0.0; bins],
            waits: vec![[0; BUCKETS]; bins],
        }
    }

    /// Returns the number of late messages in the whole run.
    pub fn late(&self) -> u64 {
        self.late.iter().copied().map(u64::from).sum()
    }

    /// Counts the wait of a message that was sent at `arrival`. Both are in seconds.
    pub fn record_wait(&mut self, arrival: f64, wait: f64) {
        let minute = ((arrival / 60.0) as usize).min(self.late.len() - 1);
        self.late[minute] += u32::from(wait > self.max_wait);
        let bucket = if wait <= SHORTEST_WAIT {
            0
        } else {
            (wait / SHORTEST_WAIT).log(BUCKET_GROWTH).ceil() as usize
        };
        let bin = minute / self.minutes_a_bin;
        self.waits[bin][bucket.min(BUCKETS - 1)] += 1;
    }

    /// Records the desired count at the end of a minute.
    pub fn record_tasks(&mut self, minute: usize, tasks: u32) {
        self.task_minutes[minute / self.minutes_a_bin] += f64::from(tasks);
    }
}

/// Returns a percentile of the waits in these histograms together, in seconds.
pub fn percentile<'a>(bins: impl IntoIterator<Item = &'a [u32; BUCKETS]>, percentile: f64) -> f64 {
    let mut counts = [0.0; BUCKETS];
    for bin in bins {
        for (sum, &count) in counts.iter_mut().zip(bin) {
            *sum += f64::from(count);
        }
    }
    let mut left = counts.iter().sum::<f64>() * percentile / 100.0;
    let bucket = counts.iter().position(|count| {
        left -= count;
        left <= 0.0
    });
    bucket.filter(|&bucket| bucket > 0).map_or(0.0, |bucket| {
        SHORTEST_WAIT * BUCKET_GROWTH.powi(bucket as i32)
    })
}
