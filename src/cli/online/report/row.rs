//! The words of a service's row in the report's table.

use jiff::{SignedDuration, Timestamp};

use super::account::Account;
use super::period::Period;
use crate::cli::output::percent;
use crate::units::Seconds;

/// A row names at most this many stretches of late hours.
const NAMED_STRETCHES: usize = 3;
/// A share is marked as an estimate if more than this many of its hours are estimated.
const NOTABLE_HOURS: f64 = 0.05;

pub fn row(account: &Account) -> Vec<String> {
    let period = &account.period;
    vec![
        account.service.clone(),
        verdict(account),
        share_on_time(period),
        format!("{:.0}", period.task_hours),
        dollars(account.dollars),
        dollars(account.baseline_dollars),
        dollars(account.saving),
        late_hours(period),
        cuts(period.jobs_cut_off, period.jobs_cut_off_at_least),
    ]
}

/// Rounds a number to two decimal places. Adding zero takes the sign from a negative zero.
pub fn to_hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0 + 0.0
}

pub fn dollars(amount: Option<f64>) -> String {
    match amount.map(to_hundredths) {
        None => "-".into(),
        Some(amount) if amount < 0.0 => format!("-${:.2}", -amount),
        Some(amount) => format!("${amount:.2}"),
    }
}

/// Returns the jobs that were cut off, or as much as is known of them.
pub fn cuts(jobs: Option<f64>, at_least: f64) -> String {
    match jobs {
        Some(jobs) => format!("{jobs:.0}"),
        None if at_least > 0.0 => format!("at least {at_least:.0}"),
        None => "unknown".into(),
    }
}

fn verdict(account: &Account) -> String {
    let period = &account.period;
    let mut words = account.promise.clone().unwrap_or("none".into());
    if period.assumed_promise_hours > 0.0 {
        words += &format!(" (assumed for {})", duration(period.assumed_promise_hours));
    }
    words
        + match period.promise_kept {
            Some(true) => ", kept",
            Some(false) => ", BROKEN",
            None if period.is_unknown() => ", UNKNOWN",
            None => "",
        }
}

fn share_on_time(period: &Period) -> String {
    let bounds = period.on_time_at_least.zip(period.on_time_at_most);
    let mut words = match (period.on_time, bounds) {
        (Some(share), _) => percent(share),
        (None, Some((least, most))) => format!("{} to {}", percent(least), percent(most)),
        (None, None) => "-".into(),
    };
    if let Some(queue) = &period.worst_queue {
        words += &format!(" in {queue}");
    }
    if period.estimated_hours > NOTABLE_HOURS {
        words += " (estimate)";
    }
    if period.unseen_hours > 0.0 {
        words += &format!(" ({} not seen)", duration(period.unseen_hours));
    }
    words
}

fn duration(hours: f64) -> Seconds {
    Seconds((hours * 3600.0).round())
}

fn late_hours(period: &Period) -> String {
    let hours = Vec::from_iter(period.late_hours.iter().copied());
    let follows =
        |a: &Timestamp, b: &Timestamp| b.duration_since(*a) == SignedDuration::from_hours(1);
    let stretches = Vec::from_iter(hours.chunk_by(follows));
    let mut words = Vec::new();
    for stretch in stretches.iter().take(NAMED_STRETCHES) {
        let start = stretch[0].strftime("%b %d %H:%M");
        words.push(format!("{start} for {}h", stretch.len()));
    }
    if stretches.len() > NAMED_STRETCHES {
        words.push(format!("and {} more", stretches.len() - NAMED_STRETCHES));
    }
    words.join(", ")
}

#[test]
fn a_loss_of_less_than_half_a_cent_has_no_sign() {
    assert_eq!(dollars(Some(-0.004)), "$0.00");
    assert_eq!(dollars(Some(-0.006)), "-$0.01");
}
