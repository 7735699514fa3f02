//! `headroom report`.

mod account;

use std::path::PathBuf;

use anyhow::Context;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;

use crate::cli::access::Access;
use crate::cli::output::{Output, percent, progress, table};
use crate::cli::values;
use crate::scaler::DEFAULT_NAMESPACE;
use crate::units::Seconds;
use account::Account;

const AT_ONCE: usize = 4;
/// Stretches of late hours that a line names.
const NAMED: usize = 3;
const METHOD: &str = "The share on time is an estimate from SQS's counts, good to about 2 points, and 5 beyond two weeks ago. Dollars \
    are estimates at Fargate's list prices, unless --task-price is given. A saving compares with as long a time before \
    headroom took over, whatever the traffic was, and is net of headroom's own bill.";

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look, up to 62d
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = values::since)]
    since: Seconds,
    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Dollars that one task or instance costs an hour
    #[arg(long, value_name = "DOLLARS", value_parser = values::price)]
    task_price: Option<f64>,
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct Totals {
    kept: usize,
    broken: usize,
    task_hours: f64,
    dollars: f64,
    /// Of the services that have an earlier period.
    saving: Option<f64>,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    args.access.guard_inputs(args.report.as_deref(), &[])?;
    let (config, aws, now) = (args.access.config().await?, args.access.connect().await?, Timestamp::now().as_second());
    let bar = progress("Reading history", Some(config.services.len() as u64));
    let read = config.services.iter().map(async |service| {
        let account = account::read(&aws, service, (&args.namespace, args.task_price), args.since.0 as i64, now).await;
        bar.inc(1);
        account.map_err(|error| format!("{} is left out: {error:#}", service.id))
    });
    let (mut accounts, mut left_out) = (Vec::new(), Vec::from_iter(config.problems.iter().map(ToString::to_string)));
    for account in stream::iter(read).buffered(AT_ONCE).collect::<Vec<_>>().await {
        account.map(|account| accounts.push(account)).unwrap_or_else(|why| left_out.push(why));
    }
    drop(bar);
    let count = |kept| accounts.iter().filter(|account| account.period.promise_kept == Some(kept)).count();
    let totals = Totals {
        kept: count(true),
        broken: count(false),
        task_hours: accounts.iter().map(|account| account.period.task_hours).sum(),
        dollars: accounts.iter().map(|account| account.period.dollars).sum(),
        saving: accounts.iter().filter_map(|account| account.saving).reduce(|a, b| a + b),
    };

    let rows: Vec<Vec<String>> = accounts.iter().map(row).collect();
    let last = [
        "all",
        "",
        "",
        &format!("{:.0}", totals.task_hours),
        &dollars(Some(totals.dollars)),
        "",
        &dollars(totals.saving),
        "",
    ]
    .map(String::from);
    let headings = [
        "service",
        "promise",
        ">on time (estimate)",
        ">task-hours",
        ">cost",
        ">before",
        ">saved",
        "late in these hours (UTC)",
    ];
    let notes: String = left_out.iter().map(String::as_str).chain([METHOD]).map(|note| format!("- {note}\n")).collect();
    let text = format!("{}\n{notes}", table(&headings, rows.iter().cloned().chain([last.into()])));
    let written = args.report.as_ref().map(|path| {
        let context = json!({
            "rows": rows,
            "charts": accounts.iter().map(chart).collect::<Vec<_>>(),
            "totals": totals,
            "cost": dollars(Some(totals.dollars)),
            "saved": dollars(totals.saving),
            "until": Timestamp::from_second(now)?.strftime("%Y-%m-%d %H:%M").to_string(),
            "days": (args.since.0 / 8640.0).round() / 10.0,
            "notes": left_out.iter().map(String::as_str).chain([METHOD]).collect::<Vec<_>>(),
        });
        // The name's ending turns escaping on.
        let page = Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(&context))?;
        std::fs::write(path, page).with_context(|| format!("cannot write the report {}", path.display()))
    });
    let failure = written.and_then(Result::err).map(|error| format!("{error:#}"));
    let failure = failure.or(accounts.is_empty().then(|| "there is nothing to report on".into()));
    Ok(Output::new(text, json!({ "services": accounts, "totals": totals, "left_out": left_out }))?
        .failing_with(failure))
}

fn dollars(amount: Option<f64>) -> String {
    amount.map_or("-".into(), |amount| format!("{}${:.2}", if amount < 0.0 { "-" } else { "" }, amount.abs()))
}

fn row(Account { service, promise, period, before, saving, .. }: &Account) -> Vec<String> {
    let hour = SignedDuration::from_hours(1);
    let stretches: Vec<&[Timestamp]> = period.late_hours.chunk_by(|a, b| b.duration_since(*a) == hour).collect();
    let named =
        stretches.iter().take(NAMED).map(|hours| format!("{} for {}h", hours[0].strftime("%b %d %H:%M"), hours.len()));
    let more = (stretches.len() > NAMED).then(|| format!("and {} more", stretches.len() - NAMED));
    let verdict = period.promise_kept.map_or("", |kept| if kept { ", kept" } else { ", BROKEN" });
    vec![
        service.clone(),
        format!("{}{verdict}", promise.as_deref().unwrap_or("none")),
        period.on_time.map_or("-".into(), percent),
        format!("{:.0}", period.task_hours),
        dollars(Some(period.dollars)),
        dollars(before.as_ref().map(|before| before.dollars / before.hours * period.hours)),
        dollars(*saving),
        named.chain(more).collect::<Vec<_>>().join(", "),
    ]
}

/// Drawn in a box of 1,000 by 100, which the page stretches.
fn chart(Account { service, period, .. }: &Account) -> serde_json::Value {
    let top = period.timeline.iter().map(|hour| hour.1).fold(1.0, f64::max).ceil();
    let area = |value: fn(&(f64, f64)) -> f64| {
        let steps = period.timeline.iter().zip(1..).map(|(hour, index)| {
            format!(
                "V{:.1}H{:.1}",
                100.0 * (1.0 - value(hour) / top),
                f64::from(index) * 1000.0 / period.timeline.len() as f64
            )
        });
        format!("M0 100{}V100Z", steps.collect::<String>())
    };
    let start = period.start.strftime("%b %d %H:%M").to_string();
    json!({ "service": service, "top": top as u32, "start": start, "work": area(|hour| hour.0), "tasks": area(|hour| hour.1) })
}
