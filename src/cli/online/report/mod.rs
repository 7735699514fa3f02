//! `headroom report`.

mod account;
mod baseline;
mod chart;
mod dry_run;
mod page;
mod punctuality;
mod readiness;
mod sheet;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;

use crate::cli::access::Access;
use crate::cli::online::records::DEFAULT_LOG_GROUP;
use crate::cli::output::{Output, percent, progress, table};
use crate::cli::values;
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::units::Seconds;
use account::{Account, KEPT};

const AT_ONCE: usize = 4;
/// Stretches of late hours that a line names.
const NAMED: usize = 3;
const LONGEST_PERIOD: i64 = 93 * 86_400;

const METHOD: [&str; 3] = [
    "The scaler counts a message as late once its wait passes the promise, whether it starts or not. Dead letters count too. \
     It knows a wait only to within a tick. A share marked as an estimate is partly from before the scaler counted, and rests on the \
     queue's counts by the minute, which miss short waits. A promise is UNKNOWN where time that was not seen could have broken it.",
    "Dollars are at --task-price, or the entry's task_price, or else Fargate's list price for a service on Fargate. A service with none of \
     these shows no dollars, and nor does a total that includes it; state its task_price. Jobs cut off are estimated from each scale-in, the \
     jobs in flight and the stop timeout.",
    "A saving is against the tasks that ran for the same traffic in the four weeks before headroom took over. It is net of headroom's own bill.",
];

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look, up to 62d
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = values::since, conflicts_with_all = ["month", "from"])]
    since: Seconds,
    /// A calendar month in UTC, such as 2026-11
    #[arg(long, value_name = "YYYY-MM", value_parser = month, conflicts_with = "from")]
    month: Option<Date>,
    /// The first day, in UTC
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,
    /// The last day, which is included [default: today]
    #[arg(long, value_name = "DATE", requires = "from")]
    to: Option<Date>,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write a row for each service, for a spreadsheet
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Dollars that one task or instance costs an hour
    #[arg(long, value_name = "DOLLARS", value_parser = values::price)]
    task_price: Option<f64>,
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// The scaler's log group, for a broker that cannot be reached from here
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    access: Access,
}

fn month(text: &str) -> Result<Date, String> {
    format!("{text}-01")
        .parse()
        .map_err(|_| "write a year and a month, such as 2026-11".into())
}

impl Args {
    fn period(&self, now: i64) -> anyhow::Result<(i64, i64)> {
        let Some(first) = self.month.or(self.from) else {
            return Ok((now - self.since.0 as i64, now));
        };
        let midnight =
            |date: Date| anyhow::Ok(TimeZone::UTC.to_timestamp(date.into())?.as_second());
        let last = self.month.map(Date::last_of_month).or(self.to);
        let (from, to) = (
            midnight(first)?,
            last.map_or(Ok(now), |last| {
                midnight(last).map(|at| now.min(at + 86_400))
            })?,
        );
        ensure!(
            from < to,
            "the period begins after it ends, or in the future"
        );
        ensure!(
            from >= now - KEPT,
            "CloudWatch keeps only the last 15 months; choose a later period"
        );
        ensure!(
            to - from <= LONGEST_PERIOD,
            "a report covers at most 93 days; choose a shorter period"
        );
        Ok((from, to))
    }
}

#[derive(Serialize)]
struct Totals {
    kept: usize,
    broken: usize,
    unknown: usize,
    task_hours: f64,
    /// The cost of the tasks, or `None` if any service's price is unknown.
    dollars: Option<f64>,
    own_bill: f64,
    /// Of the services that have an earlier period.
    saving: Option<f64>,
    jobs_cut_off: f64,
}

impl Totals {
    fn of(accounts: &[&Account]) -> Self {
        let count = |kept| {
            accounts
                .iter()
                .filter(|account| account.period.promise_kept == Some(kept))
                .count()
        };
        let sum =
            |of: fn(&Account) -> f64| accounts.iter().fold(0.0, |sum, account| sum + of(account));
        Self {
            kept: count(true),
            broken: count(false),
            unknown: accounts
                .iter()
                .filter(|account| account.period.is_unknown())
                .count(),
            task_hours: sum(|account| account.period.task_hours),
            dollars: accounts
                .iter()
                .try_fold(0.0, |sum, account| Some(sum + account.period.dollars?)),
            own_bill: sum(|account| account.own_bill),
            saving: accounts
                .iter()
                .filter(|account| account.before.is_some())
                .map(|account| account.saving)
                .reduce(|a, b| Some(a? + b?))
                .flatten(),
            jobs_cut_off: sum(|account| account.jobs_cut_off.unwrap_or(0.0)),
        }
    }

    fn row(&self, name: &str) -> Vec<String> {
        let (kept, hours) = (
            format!(
                "{} of {}",
                self.kept,
                self.kept + self.broken + self.unknown
            ),
            format!("{:.0}", self.task_hours),
        );
        vec![
            name.into(),
            kept,
            format!("{:.0}", self.jobs_cut_off),
            hours,
            dollars(self.dollars),
            dollars(self.saving),
        ]
    }
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    [&args.report, &args.csv]
        .into_iter()
        .try_for_each(|output| args.access.guard_inputs(output.as_deref(), &[]))?;
    let (from, to) = args.period(Timestamp::now().as_second())?;
    let (config, aws) = (
        args.access.config_of(args.owner.as_deref()).await?,
        args.access.connect().await?,
    );
    let bar = progress("Reading history", Some(config.services.len() as u64));
    let read = config.services.iter().map(async |service| {
        let account = account::read(
            &aws,
            service,
            (&args.namespace, &args.log_group, args.task_price),
            (from, to),
        )
        .await;
        bar.inc(1);
        account.map_err(|error| format!("{} is left out: {error:#}", service.address))
    });
    let (mut accounts, mut left_out) = (
        Vec::new(),
        Vec::from_iter(config.problems.iter().map(ToString::to_string)),
    );
    for account in stream::iter(read)
        .buffered(AT_ONCE)
        .collect::<Vec<_>>()
        .await
    {
        account
            .map(|account| accounts.push(account))
            .unwrap_or_else(|why| left_out.push(why));
    }
    drop(bar);
    account::share_fixed_bill(&mut accounts);
    accounts.sort_by_cached_key(|account| {
        (
            account.period.promise_kept != Some(false),
            account.service.clone(),
        )
    });

    let (live, dry): (Vec<&Account>, Vec<&Account>) = accounts
        .iter()
        .partition(|account| account.dry_run.is_none());
    let mut by_owner: BTreeMap<&str, Vec<&Account>> = BTreeMap::new();
    for account in live
        .iter()
        .filter(|_| live.iter().any(|account| account.owner.is_some()))
    {
        by_owner
            .entry(account.owner.as_deref().unwrap_or("(no owner)"))
            .or_default()
            .push(account);
    }
    let (totals, owners) = (
        Totals::of(&live),
        BTreeMap::from_iter(
            by_owner
                .iter()
                .map(|(&owner, own)| (owner, Totals::of(own))),
        ),
    );
    let rows: Vec<Vec<String>> = live.iter().copied().map(row).collect();
    let owner_rows: Vec<Vec<String>> = owners
        .iter()
        .map(|(owner, totals)| totals.row(owner))
        .collect();
    let verdicts: Vec<Vec<String>> = dry
        .iter()
        .filter_map(|account| {
            Some(vec![
                account.service.clone(),
                account.dry_run.as_ref()?.verdict.clone(),
            ])
        })
        .collect();
    let notes: Vec<&str> = left_out.iter().map(String::as_str).chain(METHOD).collect();
    let (start, end) = (Timestamp::from_second(from)?, Timestamp::from_second(to)?);
    let span = format!(
        "From {} to {} UTC",
        start.strftime("%Y-%m-%d %H:%M"),
        end.strftime("%Y-%m-%d %H:%M")
    );

    let headings = [
        "service",
        "promise",
        ">on time",
        ">task-hours",
        ">cost",
        ">before",
        ">saved",
        "late in these hours (UTC)",
        ">cut off",
    ];
    let parts = [
        Some(format!("{span}, or since headroom took over\n")),
        (!rows.is_empty()).then(|| table(&headings, rows.clone())),
        (!rows.is_empty()).then(|| {
            table(
                &[
                    "owner",
                    ">promises kept",
                    ">cut off",
                    ">task-hours",
                    ">cost",
                    ">saved",
                ],
                owner_rows.iter().cloned().chain([totals.row("all")]),
            )
        }),
        (!verdicts.is_empty()).then(|| table(&["dry run", "verdict"], verdicts.clone())),
        Some(notes.iter().map(|note| format!("- {note}\n")).collect()),
    ];
    let page = args.report.as_ref().map(|path| {
        let tables = json!({
            "rows": rows,
            "owners": owner_rows,
            "verdicts": verdicts,
            "totals": totals,
            "span": span,
            "notes": notes,
            "cost": dollars(totals.dollars),
            "saved": dollars(totals.saving),
        });
        page::write(path, tables, &live)
    });
    let csv = args.csv.as_ref().map(|path| {
        std::fs::write(path, sheet::csv(&accounts)?)
            .with_context(|| format!("cannot write {}", path.display()))
    });
    let failure = page
        .into_iter()
        .chain(csv)
        .find_map(Result::err)
        .map(|error| format!("{error:#}"));
    let failure = failure.or(accounts
        .is_empty()
        .then(|| "there is nothing to report on".into()));
    let json = json!({ "from": start, "to": end, "services": accounts, "owners": owners, "totals": totals, "left_out": left_out });
    Ok(Output::new(
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        json,
    )?
    .failing_with(failure))
}

fn dollars(amount: Option<f64>) -> String {
    amount.map_or("-".into(), |amount| {
        format!(
            "{}${:.2}",
            if amount < 0.0 { "-" } else { "" },
            amount.abs()
        )
    })
}

fn row(
    Account {
        service,
        promise,
        period,
        baseline_dollars,
        saving,
        jobs_cut_off,
        ..
    }: &Account,
) -> Vec<String> {
    let hour = SignedDuration::from_hours(1);
    let stretches: Vec<&[Timestamp]> = period
        .late_hours
        .chunk_by(|a, b| b.duration_since(*a) == hour)
        .collect();
    let named = stretches
        .iter()
        .take(NAMED)
        .map(|hours| format!("{} for {}h", hours[0].strftime("%b %d %H:%M"), hours.len()));
    let more = (stretches.len() > NAMED).then(|| format!("and {} more", stretches.len() - NAMED));
    let undecided = if period.is_unknown() { ", UNKNOWN" } else { "" };
    let verdict = period
        .promise_kept
        .map_or(undecided, |kept| if kept { ", kept" } else { ", BROKEN" });
    let share = [
        Some(period.on_time.map_or("-".into(), percent)),
        period
            .worst_queue
            .as_ref()
            .map(|queue| format!("in {queue}")),
        (period.estimated_hours > 0.05).then(|| "(estimate)".into()),
        (period.unseen_hours > 0.0).then(|| {
            format!(
                "({} not seen)",
                Seconds((period.unseen_hours * 3600.0).round())
            )
        }),
    ];
    vec![
        service.clone(),
        format!("{}{verdict}", promise.as_deref().unwrap_or("none")),
        share.into_iter().flatten().collect::<Vec<_>>().join(" "),
        format!("{:.0}", period.task_hours),
        dollars(period.dollars),
        dollars(*baseline_dollars),
        dollars(*saving),
        named.chain(more).collect::<Vec<_>>().join(", "),
        jobs_cut_off.map_or("-".into(), |jobs| format!("{jobs:.0}")),
    ]
}
