//! Messages sent in equal bins of time, for a limited while.

/// The seconds that a series keeps, and those that each of its bins holds.
#[derive(Clone, Copy)]
pub struct Resolution {
    pub span: i64,
    pub step: i64,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// The seconds that each bin holds.
    pub step: i64,
    /// The most bins that are kept.
    capacity: usize,
    start: i64,
    counts: Vec<f32>,
}

impl Series {
    /// Returns a series from each bin's start and count.
    pub fn new(Resolution { span, step }: Resolution, bins: &[(i64, f64)]) -> Self {
        let capacity = (span / step) as usize;
        let mut series = Self {
            step,
            capacity,
            start: 0,
            counts: Vec::with_capacity(capacity),
        };
        for &(at, count) in bins {
            series.set(at, count);
        }
        series
    }

    /// Sets the count of the bin that holds a moment, and forgets the oldest bins to make room. Bins that are skipped
    /// count as empty, since SQS reports nothing for a queue that sleeps.
    pub fn set(&mut self, at: i64, count: f64) {
        let at = at - at.rem_euclid(self.step);
        if self
            .end()
            .is_none_or(|end| at - end >= self.capacity as i64 * self.step)
        {
            self.counts.clear();
            self.start = at;
        }
        let Some(index) = self.bin(at) else {
            return;
        };
        let expired = (index + 1).saturating_sub(self.capacity);
        self.counts.drain(..expired.min(self.counts.len()));
        self.start += expired as i64 * self.step;
        self.counts
            .resize(self.counts.len().max(index - expired + 1), 0.0);
        self.counts[index - expired] = count as f32;
    }

    pub fn counts(&self) -> &[f32] {
        &self.counts
    }

    /// Returns each bin's start and count, oldest first.
    pub fn bins(&self) -> Vec<(i64, f64)> {
        let starts = (0..).map(|index| self.start + index * self.step);
        starts
            .zip(self.counts.iter().copied().map(f64::from))
            .collect()
    }

    /// Returns the index of the bin that holds a moment. It may lie outside the series.
    fn index(&self, at: i64) -> i64 {
        (at - self.start).div_euclid(self.step)
    }

    /// Returns the index of the bin that holds a moment, unless that comes before the series.
    pub fn bin(&self, at: i64) -> Option<usize> {
        self.index(at).try_into().ok()
    }

    /// Returns the end of the newest bin.
    pub fn end(&self) -> Option<i64> {
        (!self.counts.is_empty()).then(|| self.start + self.counts.len() as i64 * self.step)
    }

    /// Returns the messages between two moments, if the series holds all of that time.
    pub fn total(&self, from: i64, to: i64) -> Option<f64> {
        let bins = self.counts.get(self.bin(from)?..self.bin(to)?)?;
        Some(bins.iter().copied().map(f64::from).sum())
    }
}

#[test]
fn the_oldest_bins_make_room_and_a_long_silence_leaves_none() {
    let mut series = Series::new(
        Resolution {
            span: 240,
            step: 60,
        },
        &[(0, 1.0), (70, 2.0), (180, 4.0), (300, 6.0), (0, 9.0)],
    );
    assert_eq!(series.counts(), [0.0, 4.0, 0.0, 6.0]);
    assert_eq!(
        series.bins(),
        [(120, 0.0), (180, 4.0), (240, 0.0), (300, 6.0)]
    );
    assert_eq!(series.bin(120), Some(0));
    assert_eq!(series.end(), Some(360));
    series.set(600, 7.0);
    assert_eq!(series.counts(), [7.0]);
    assert_eq!(series.end(), Some(660));
}
