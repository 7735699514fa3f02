//! `headroom report`.

mod account;
mod baseline;
mod batch;
mod before;
mod chart;
mod dry_run;
mod fleet;
mod page;
mod period;
mod punctuality;
mod row;
mod sheet;
mod stored;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::cli::access::Access;
use crate::cli::online::records::DEFAULT_LOG_GROUP;
use crate::cli::output::{Output, table};
use crate::cli::values;
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::series::Range;
use crate::units::Seconds;
use account::{Account, Request};
use batch::Batched;
use fleet::Fleet;
use row::{dollars, row};
use stored::KEPT;
use totals::Totals;

const LONGEST_PERIOD: i64 = 93 * 86_400;

const METHOD: [&str; 4] = [
    "The scaler counts a message as late once its wait passes the promise, whether it starts or not. Dead letters count too. \
     It knows a wait only to within a tick. A share marked as an estimate is partly from before the scaler counted, and rests on the \
     queue's counts by the minute, which miss short waits. A promise is UNKNOWN where time that was not seen could have broken it.",
    "Dollars are at --task-price, or the entry's task_price, or else Fargate's list price for a service on Fargate. A service with none of \
     these shows no dollars, and nor does a total that includes it; state its task_price.",
    "The jobs cut off are those that the scaler expected at each scale-in. They are unknown where it did not know the risk, and for time \
     before version 0.5. That time is also judged by an assumed promise: the first that was stored, or else today's.",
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

pub async fn run(args: Args) -> anyhow::Result<Output> {
    [&args.report, &args.csv]
        .into_iter()
        .try_for_each(|output| args.access.guard_inputs(output.as_deref(), &[]))?;
    let now = Timestamp::now().as_second();
    let (from, to) = args.period(now)?;
    let config = args.access.config_of(args.owner.as_deref()).await?;
    let aws = args.access.connect().await?;
    let request = Request {
        aws: &aws,
        metrics: Batched::new(&aws),
        namespace: &args.namespace,
        log_group: &args.log_group,
        price: args.task_price,
        range: Range {
            start: from / 60 * 60,
            end: to,
            period: 60,
        },
        now,
    };
    let Fleet {
        mut accounts,
        unread,
        mut left_out,
    } = fleet::read(&request, &config.services).await;
    left_out.extend(config.problems.iter().map(ToString::to_string));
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
    let mut unread = Vec::from_iter(unread.iter().map(|service| service.owner.as_deref()));
    unread.extend(totals::owners_of_invalid(&config));
    if let Some(owner) = args.owner.as_deref() {
        unread.retain(|&other| other == Some(owner));
    }
    let totals = Totals::new(&live, unread.len());
    let owners = totals::by_owner(&live, &unread);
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
    let start = Timestamp::from_second(from)?;
    let end = Timestamp::from_second(to)?;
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
