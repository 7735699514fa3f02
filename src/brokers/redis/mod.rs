//! What the readers of Sidekiq, BullMQ and Celery share, since all three keep their queues in Redis.

mod link;
mod payloads;
mod search;

use crate::redact;
pub use link::Link;
pub use payloads::{HeavyKeys, Payloads};
pub use search::Search;

/// Returns a queue's name for a list of suggestions, with its prefix where that is not the entry's.
/// Returns `None` if the text is not safe to show, since a key that only resembles a queue's may hold anything.
pub fn queue_label(queue: &str, prefix: &str, entry_prefix: &str) -> Option<String> {
    let label = if prefix == entry_prefix {
        queue.into()
    } else if prefix.is_empty() {
        format!("{queue} (with no prefix)")
    } else {
        format!("{queue} (with prefix {prefix})")
    };
    redact::is_name(&label).then_some(label)
}
