//! Each target's own floor and ceiling. All sharing stays within them, so it cannot undo a guard or a minimum.

use super::request::Request;
use super::{guard, holds};
use crate::control::reason::Reason;
use crate::control::snapshot::Target;

pub struct Span {
    /// Its own minimum, or where it is paused its count.
    pub least: u32,
    /// Of the tasks that it has, those that stay: all under a hold, and otherwise what its guard keeps.
    pub kept: u32,
    pub kept_for: Option<Reason>,
    pub ceiling: u32,
}

impl Span {
    pub fn floor(&self) -> u32 {
        self.least.max(self.kept)
    }
}

/// In the order of the targets, and with the hold that binds them all.
pub fn spans(request: &Request) -> (Vec<Span>, Option<Reason>) {
    let (targets, hold) = (&request.snapshot.targets, holds::no_scale_in(request));
    let of_others: u32 = targets
        .iter()
        .rev()
        .skip(1)
        .map(|target| target.bounds.max)
        .sum();
    let span = |(index, target): (usize, &Target)| {
        let desired = target.tasks.desired;
        if target.tasks.paused_by_tag {
            return Span {
                least: desired,
                kept: desired,
                kept_for: Some(Reason::Paused { by_tag: true }),
                ceiling: desired,
            };
        }
        // What a forced pin asks for beyond the maximums goes to the last target.
        let pinned = if index + 1 == targets.len() {
            request.limits.most().saturating_sub(of_others)
        } else {
            0
        };
        let ceiling = target.bounds.max.max(pinned);
        let (kept, kept_for) = match request.work.filter(|_| hold.is_none()) {
            Some(work) => guard::floor(request, work, target),
            None => (desired, None),
        };
        Span {
            least: target.bounds.min,
            kept: kept.min(desired).min(ceiling),
            kept_for,
            ceiling,
        }
    };
    (targets.iter().enumerate().map(span).collect(), hold.clone())
}
