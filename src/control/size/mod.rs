//! Stage 4: the tasks that the service's policy calls for, and no more than can be put to use.

mod by_depth;
mod deadlines;
pub mod erlang;
mod from_depth;
mod proposal;
mod wait;

use super::evidence::Evidence;
use super::queue::Queue;
use super::reason::{Reason, Stall};
use super::rules::Policy;
use super::workload::{Ceiling, Workload};
pub use by_depth::smoothed_waiting;
use deadlines::Deadlines;
pub use proposal::{LONGEST_LINGER, Proposal};

pub fn propose(evidence: &Evidence, queue: &Queue, workload: &Workload) -> Proposal {
    let mut proposal = match (&evidence.rules.policy, workload.arrivals.zip(workload.service_time)) {
        (Policy::Wait(promise), Some((arrivals, service_time))) => {
            wait::propose(&Deadlines { evidence, queue, workload, promise, service_time }, arrivals)
        }
        (Policy::Wait(promise), None) => from_depth::propose(evidence, queue, workload, promise),
        (&Policy::Backlog { per_task }, _) => by_depth::backlog(evidence, queue, per_task),
        (&Policy::Threshold { above, below, step }, _) => by_depth::threshold(evidence, queue, above, below, step),
    };
    if let Some(Ceiling { stall, tasks, retry_in, .. }) = workload.ceiling {
        (proposal.at_least, proposal.keep) = (proposal.at_least.min(tasks), proposal.keep.min(tasks));
        proposal.reasons.push(match stall {
            Stall::FewGroups { .. } => Reason::FewGroups { tasks },
            _ => Reason::Stalled { stall, retry_in },
        });
    }
    proposal.keep = proposal.keep.max(proposal.at_least).max(u32::from(queue.quiet_for.is_none()));
    proposal
}
