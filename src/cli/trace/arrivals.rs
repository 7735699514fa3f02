//! The arrivals that are read from a table or from JSON, before they are spread over minutes.

use std::collections::BTreeMap;

use anyhow::ensure;

use crate::cloudwatch::counters::SENT;

/// Maps a time, in seconds since 1970, to the messages that arrived from then until the next step.
pub type Bins = BTreeMap<i64, f64>;

pub struct Arrivals {
    pub bins: Bins,
    /// True if the file lists single messages, which have been counted by the minute.
    pub by_the_minute: bool,
    /// Tells the user where in the file the times and the counts were found.
    pub found_in: String,
}

/// Fails if the label names a metric of the queue's state, such as its length, which says nothing of its arrivals.
pub fn refuse_gauge(label: &str) -> anyhow::Result<()> {
    let is_gauge = ["approximatenumberof", "approximateageof"]
        .iter()
        .any(|name| label.to_lowercase().contains(name));
    ensure!(
        !is_gauge,
        "{label:?} is a state of the queue, and not its arrivals; export the Sum of {}",
        SENT.name
    );
    Ok(())
}
