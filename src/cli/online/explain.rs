//! `headroom explain`: finds the scaler's records in files or in its log, and shows them in words.

use std::io::IsTerminal;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::changes::Changes;
use super::explanation::Explanation;
use super::records::{DEFAULT_LOG_GROUP, MOST_RECORDS, Search, is_about};
use crate::cli::access::{Access, choose, is_named};
use crate::cli::files::read_text;
use crate::cli::output::{Output, progress};
use crate::cli::values;
use crate::config::{Config, last_part};
use crate::formats::Record;
use crate::units::Seconds;

/// A record is looked for this many seconds before the time asked for, and as long after it for the log's delay.
const NEARBY: i64 = 600;
/// The limit on the bytes of a file or of standard input.
const LARGEST_LOG: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files that hold records, such as the output of `aws logs tail`; by default standard input
    files: Vec<PathBuf>,
    /// Only this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only the minute from this time (2026-03-04T03:12, or 03:12 for the latest such; UTC unless it
    /// has an offset). With --service and no file, the record comes from the log group
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Only the changes of this last while, a line each. With no file (- is standard input), they come from the log group
    #[arg(long, value_name = "DURATION", value_parser = values::since, conflicts_with = "at")]
    since: Option<Seconds>,
    /// The scaler's log group
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    access: Access,
}

impl Args {
    /// Returns true if no file is named and nothing is piped in.
    fn has_no_input(&self) -> bool {
        self.files.is_empty() && std::io::stdin().is_terminal()
    }

    /// Returns the times to which `--at` or `--since` limits the search.
    fn times(&self, now: i64) -> Option<RangeInclusive<i64>> {
        match (self.at, self.since) {
            (Some(at), _) => Some(at.as_second() - NEARBY..=at.as_second() + NEARBY),
            (None, Some(since)) => Some(now - since.0 as i64..=now + NEARBY),
            (None, None) => None,
        }
    }
}

/// The records that the command was asked about.
struct Selection<'a> {
    args: &'a Args,
    /// With a configuration, only its services are selected.
    config: Option<Config>,
    times: Option<RangeInclusive<i64>>,
}

pub async fn run(mut args: Args, json: bool) -> anyhow::Result<Output> {
    let config = if args.access.has_config() {
        Some(args.access.config().await?)
    } else {
        None
    };
    // A service's name alone asks for its changes in the last hour.
    if args.service.is_some() && args.at.is_none() && args.has_no_input() {
        args.since = args.since.or(Some(Seconds(3600.0)));
    }
    let selection = Selection {
        args: &args,
        config,
        times: args.times(Timestamp::now().as_second()),
    };
    match args.since {
        Some(since) => list_changes(&selection, since, json).await,
        None => explain_records(&selection).await,
    }
}

/// Shows a line for each change of a count. Only the JSON output needs the records themselves to be kept.
async fn list_changes(
    selection: &Selection<'_>,
    since: Seconds,
    json: bool,
) -> anyhow::Result<Output> {
    let mut changes = Changes::default();
    let mut has_records = false;
    let mut keep = |record: &Record| {
        if !selection.includes(record) {
            return false;
        }
        has_records = true;
        let is_change = changes.note(record);
        is_change && json
    };
    let Search {
        mut records,
        faults,
        ..
    } = selection.search(&mut keep).await?;
    if let Some(name) = &selection.args.service
        && !has_records
        && faults.is_empty()
    {
        // A name that the configuration lacks gets a more exact error.
        if let Some(config) = &selection.config {
            choose(config, Some(name))?;
        }
        bail!(
            "there is no record of {name} in the last {since}; check its name, that its entry is valid, and that the scaler runs"
        );
    }
    records.sort_by_key(|record| record.time);
    let explanations: Vec<_> = records.into_iter().map(Explanation::of).collect();
    let text = changes
        .text()
        .unwrap_or(format!("No count changed in the last {since}."));
    Ok(Output::new(text, explanations)?.failing_with(failure(&faults)))
}

/// Shows a paragraph for each record.
async fn explain_records(selection: &Selection<'_>) -> anyhow::Result<Output> {
    let mut keep = |record: &Record| selection.includes(record);
    let Search {
        mut records,
        faults,
        ..
    } = selection.search(&mut keep).await?;
    if let Some(at) = selection.args.at {
        keep_minute(&mut records, at);
    }
    if records.is_empty() {
        match faults.first() {
            Some(fault) => bail!("{fault}"),
            None => {
                bail!("no decision record was found; check the input, --service and --at (UTC)")
            }
        }
    }
    let explanations: Vec<_> = records.into_iter().map(Explanation::of).collect();
    let paragraphs: Vec<_> = explanations.iter().map(Explanation::paragraph).collect();
    Ok(Output::new(paragraphs.join("\n"), explanations)?.failing_with(failure(&faults)))
}

/// Keeps the records of the minute from `at`. If that minute's tick was lost, it keeps the tick before, which set the count.
fn keep_minute(records: &mut Vec<Record>, at: Timestamp) {
    let offset = |record: &Record| record.time.as_second() - at.as_second();
    let latest = records
        .iter()
        .map(offset)
        .filter(|offset| (-NEARBY..60).contains(offset))
        .max()
        .unwrap_or(0);
    records.retain(|record| (latest.min(0)..60).contains(&offset(record)));
}

/// Returns the message with which the command fails, if some records could not be read.
fn failure(faults: &[String]) -> Option<String> {
    (!faults.is_empty()).then(|| faults.join("\n"))
}

impl Selection<'_> {
    fn includes(&self, record: &Record) -> bool {
        let has_name = self
            .args
            .service
            .as_ref()
            .is_none_or(|name| is_named(&record.cluster, &record.service, name));
        let is_configured = self.config.as_ref().is_none_or(|config| {
            config
                .services
                .iter()
                .any(|service| is_about(record, &service.address))
        });
        let is_in_time = self
            .times
            .as_ref()
            .is_none_or(|times| times.contains(&record.time.as_second()));
        has_name && is_configured && is_in_time
    }

    /// Searches the log group, the files or standard input, as the arguments ask.
    async fn search<'k>(
        &self,
        keep: &'k mut dyn FnMut(&Record) -> bool,
    ) -> anyhow::Result<Search<'k>> {
        let args = self.args;
        let mut search = Search::new(keep);
        match &self.times {
            Some(times)
                if args.files.is_empty() && (args.service.is_some() || args.since.is_some()) =>
            {
                scan_log(args, times.clone(), &mut search).await?;
            }
            _ => scan_input(args, &mut search)?,
        }
        ensure!(
            !search.is_full(),
            "there are more than {MOST_RECORDS} records; choose with --service, --at or --since"
        );
        Ok(search)
    }
}

async fn scan_log(
    args: &Args,
    times: RangeInclusive<i64>,
    search: &mut Search<'_>,
) -> anyhow::Result<()> {
    // A record's headline has the service's name, and also the word "change" unless the count was simply held.
    let term = match &args.service {
        Some(name) => format!("{}: ", last_part(name)),
        None => "change".into(),
    };
    let aws = args.access.connect().await?;
    let _reading = progress("Reading the log", None);
    Ok(search.scan_log(&aws, &args.log_group, &term, times).await?)
}

/// Searches the named files, or standard input if there are none.
fn scan_input(args: &Args, search: &mut Search<'_>) -> anyhow::Result<()> {
    ensure!(
        !args.has_no_input(),
        "there are no records; name a file, pipe a log in, or pass --since, or --service and --at"
    );
    if args.files.is_empty() {
        let _reading = progress("Reading records from standard input", None);
        return scan_file(Path::new("-"), search);
    }
    let _reading = progress("Reading records", None);
    for file in &args.files {
        scan_file(file, search)?;
    }
    Ok(())
}

fn scan_file(file: &Path, search: &mut Search<'_>) -> anyhow::Result<()> {
    let text = read_text(file, LARGEST_LOG + 1)?;
    let source = if file == "-" {
        "standard input".into()
    } else {
        file.display().to_string()
    };
    ensure!(
        text.len() as u64 <= LARGEST_LOG,
        "{source} is larger than the limit of {} MiB; use a part of it",
        LARGEST_LOG >> 20
    );
    search.scan(&source, &text);
    Ok(())
}

/// Parses `--at`. A time without an offset is in UTC, and a time of day alone means the latest such.
fn parse_time(text: &str) -> Result<Timestamp, String> {
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
    let latest = |clock: Time| {
        let now = Timestamp::now();
        let today = in_utc(TimeZone::UTC.to_datetime(now).date().to_datetime(clock))?;
        Some(if today > now {
            today - SignedDuration::from_hours(24)
        } else {
            today
        })
    };
    (text.parse().ok())
        .or_else(|| in_utc(text.parse().ok()?))
        .or_else(|| latest(text.parse().ok()?))
        .ok_or_else(|| {
            "write a time such as 2026-03-04T03:12, 2026-03-04T04:12+01:00 or 03:12".into()
        })
}
