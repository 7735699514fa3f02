//! What the user may say about a trace where the file leaves it open, and what a reader hands on.

use std::collections::BTreeMap;

use anyhow::ensure;

use super::times::DateOrder;
use crate::cloudwatch::counters::SENT;
use crate::config;
use crate::units::Seconds;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reading a trace")]
pub struct Reading {
    /// How the trace means a date such as 01/02/2026
    #[arg(long, value_name = "ORDER", requires = "trace")]
    pub date_order: Option<DateOrder>,
    /// The trace's column or metric that counts messages
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub column: Option<String>,
    /// No column counts messages: each row is one
    #[arg(long, requires = "trace", conflicts_with_all = ["column", "step"])]
    pub row_per_message: bool,
    /// The trace's decimal mark; the other of the two groups thousands
    #[arg(long, value_name = "MARK", requires = "trace", value_parser = |text: &str| text.parse::<char>().ok().filter(|mark| ".,".contains(*mark)).ok_or("write . or ,"))]
    pub decimal_mark: Option<char>,
    /// The time that one row stands for [default: the usual distance between rows]
    #[arg(long, value_name = "DURATION", requires = "trace", value_parser = |text: &str| config::duration(60.0..=86_400.0)(&text.into()))]
    pub step: Option<Seconds>,
}

/// A time, to the messages from then until the next step.
pub type Bins = BTreeMap<i64, f64>;

pub struct Read {
    pub bins: Bins,
    /// Each bin is a minute in which single messages were counted.
    pub by_the_minute: bool,
    /// Where the times and counts were found.
    pub columns: String,
}

/// A queue's length says nothing of its arrivals.
pub fn refuse_gauge(label: &str) -> anyhow::Result<()> {
    let gauge = ["approximatenumberof", "approximateageof"]
        .iter()
        .any(|name| label.to_lowercase().contains(name));
    ensure!(
        !gauge,
        "{label:?} is a state of the queue, and not its arrivals; export the Sum of {}",
        SENT.name
    );
    Ok(())
}
