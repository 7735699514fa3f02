//! The report as CSV, for a spreadsheet.

use super::account::Account;
use super::row::to_hundredths;

const HEADINGS: [&str; 24] = [
    "service",
    "owner",
    "mode",
    "from",
    "hours",
    "promise",
    "messages",
    "on_time_percent",
    "promise_kept",
    "dead_letters",
    "jobs_cut_off",
    "task_hours",
    "dollars",
    "baseline_dollars",
    "own_bill",
    "saving",
    "verdict",
    "unseen_hours",
    "estimated_hours",
    "worst_queue",
    "on_time_at_least_percent",
    "on_time_at_most_percent",
    "jobs_cut_off_at_least",
    "assumed_promise_hours",
];

/// A spreadsheet would run a cell that begins like a formula, and turn one that looks like a number or a date into that.
fn text(cell: &str) -> String {
    if cell.is_empty() || cell.starts_with(char::is_alphabetic) {
        cell.into()
    } else {
        format!("'{cell}")
    }
}

pub fn csv(accounts: &[Account]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADINGS)?;
    let number = |value: Option<f64>| {
        value.map_or(String::new(), |value| {
            format!("{:.2}", to_hundredths(value))
        })
    };
    let percent =
        |share: Option<f64>| number(share.map(|share| (share * 10_000.0).floor() / 100.0));
    for account @ Account { period, .. } in accounts {
        writer.write_record([
            text(&account.service),
            text(account.owner.as_deref().unwrap_or_default()),
            if account.dry_run.is_some() {
                "dry run"
            } else {
                "live"
            }
            .into(),
            period.start.to_string(),
            number(Some(period.hours)),
            account.promise.clone().unwrap_or_default(),
            number(Some(period.messages)),
            percent(period.on_time),
            period
                .promise_kept
                .map_or("", |kept| if kept { "yes" } else { "no" })
                .into(),
            number(Some(period.dead_letters)),
            number(period.jobs_cut_off),
            number(Some(period.task_hours)),
            number(account.dollars),
            number(account.baseline_dollars),
            number(Some(account.own_bill)),
            number(account.saving),
            account
                .dry_run
                .as_ref()
                .map_or(String::new(), |dry_run| dry_run.verdict.clone()),
            number(Some(period.unseen_hours)),
            number(Some(period.estimated_hours)),
            text(period.worst_queue.as_deref().unwrap_or_default()),
            percent(period.on_time_at_least),
            percent(period.on_time_at_most),
            number(Some(period.jobs_cut_off_at_least)),
            number(Some(period.assumed_promise_hours)),
        ])?;
    }
    Ok(writer.into_inner()?)
}

#[test]
fn a_name_stays_text() {
    assert_eq!(
        ["prod/a", "-cmd/a", "=1+1", "007"].map(text),
        ["prod/a", "'-cmd/a", "'=1+1", "'007"]
    );
}
