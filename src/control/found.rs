//! What the readings have shown of a task's concurrency, and what is believed of it.

use super::rules::MAX_CONCURRENCY;

/// Readings that must agree: that a task runs at least so many, and that it runs no more.
const AGREEING: (usize, usize) = (2, 5);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shown {
    /// By the workers themselves.
    Stated(u32),
    /// Under a backlog.
    Exactly(u32),
    AtLeast(u32),
    #[default]
    Nothing,
}

/// What has been found so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Found {
    pub believed: Option<u32>,
    /// By the last readings, the newest first.
    shown: [Shown; AGREEING.1],
}

impl Found {
    pub fn after(self, shown: Shown) -> Self {
        let mut lately = self.shown;
        lately.rotate_right(1);
        lately[0] = shown;
        let least = |shown: &Shown| match *shown {
            Shown::AtLeast(jobs) => jobs,
            _ => 0,
        };
        let believed = match shown {
            Shown::Stated(jobs) => Some(jobs),
            Shown::Exactly(jobs) if lately.iter().all(|&own| own == shown) => Some(jobs),
            Shown::AtLeast(jobs) if self.believed.is_none() => Some(jobs),
            _ => self.believed.max(
                lately[..AGREEING.0]
                    .iter()
                    .map(least)
                    .min()
                    .filter(|&jobs| jobs > 0),
            ),
        };
        Self {
            believed: believed.map(|jobs| jobs.clamp(1, MAX_CONCURRENCY)),
            shown: lately,
        }
    }
}
