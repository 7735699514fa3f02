//! The flags that say how to read a trace where the file leaves that open.

use super::times::DateOrder;
use crate::config;
use crate::units::{DAY, MINUTE, Seconds};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reading a trace")]
pub struct Options {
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
    #[arg(long, value_name = "MARK", requires = "trace", value_parser = parse_decimal_mark)]
    pub decimal_mark: Option<char>,
    /// The time that one row stands for [default: the usual distance between rows]
    #[arg(long, value_name = "DURATION", requires = "trace", value_parser = parse_step)]
    pub step: Option<Seconds>,
}

fn parse_decimal_mark(text: &str) -> Result<char, &'static str> {
    match text {
        "." => Ok('.'),
        "," => Ok(','),
        _ => Err("write . or ,"),
    }
}

fn parse_step(text: &str) -> Result<Seconds, String> {
    config::duration(MINUTE.0..=DAY.0)(&text.into())
}
