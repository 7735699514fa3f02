//! The counts that each target may be given. All sharing stays within them, so it cannot undo a guard or a minimum.

use super::guard::{self, Kept};
use super::request::Request;
use crate::control::reason::Reason;

/// The counts that one target may be given on this tick.
pub struct Range {
    /// The target's own minimum, or its count if it is paused.
    pub least: u32,
    /// Those of the target's tasks that stay: all while scale-ins are held, and otherwise what its guard keeps.
    pub kept: Kept,
    pub most: u32,
}

impl Range {
    pub fn floor(&self) -> u32 {
        self.least.max(self.kept.tasks)
    }
}

/// Returns the range of the target with this index.
pub fn find(request: &Request, index: usize, scale_in_is_held: bool) -> Range {
    let targets = &request.snapshot.targets;
    let target = &targets[index];
    let desired = target.tasks.desired;
    if target.tasks.paused_by_tag {
        let kept = Kept::because(desired, Reason::Paused { by_tag: true });
        return Range {
            least: desired,
            kept,
            most: desired,
        };
    }
    let mut most = target.bounds.max;
    // What a forced pin asks for beyond the maximums goes to the last target.
    if index + 1 == targets.len() {
        let on_others = targets[..index].iter().map(|other| other.bounds.max).sum();
        most = most.max(request.limits.most().saturating_sub(on_others));
    }
    let mut kept = match request.work() {
        Some(work) if !scale_in_is_held => guard::kept(request, work, target),
        _ => Kept {
            tasks: desired,
            reason: None,
        },
    };
    kept.tasks = kept.tasks.min(desired).min(most);
    Range {
        least: target.bounds.min,
        kept,
        most,
    }
}
