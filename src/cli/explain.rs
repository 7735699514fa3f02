//! `headroom explain`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::access::{Access, is_named, read_text};
use super::output::{Output, progress};
use super::records::Found;
use crate::config::{ecs_reference, last_part};
use crate::scaler::{Record, Situation};

/// Seconds before the time asked for in which a record is looked for, and after it for the log's delay.
const NEARBY: i64 = 600;

#[derive(clap::Args)]
pub struct Args {
    /// Files that hold records, such as the output of `aws logs tail`; by default standard input
    files: Vec<PathBuf>,
    /// Only this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only the minute from this time (2026-03-04T03:12, or 03:12 for the latest such; UTC unless it
    /// has an offset). With --service and no file, the record comes from the log group
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<Timestamp>,
    /// The scaler's log group
    #[arg(long, value_name = "NAME", default_value = "/aws/lambda/headroom-scaler")]
    log_group: String,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct Explained {
    sentences: Vec<String>,
    replay: Replay,
    record: Record,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Replay {
    Same,
    Differs { desired: u32 },
    OtherVersion,
    NoDecision,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let Found { mut records, faults } = find(&args).await?;
    if let Some(name) = &args.service {
        records.retain(|record| is_named(&record.cluster, &record.service, name));
    }
    if args.access.has_config() {
        let services = args.access.config().await?.services;
        records.retain(|record| {
            services.iter().any(|own| own.id.cluster == record.cluster && own.id.name == record.service)
        });
    }
    if let Some(at) = args.at {
        let since = |record: &Record| record.time.as_second() - at.as_second();
        // If that minute's tick was lost, the one before it set the count.
        let latest = records.iter().map(since).filter(|since| (-NEARBY..60).contains(since)).max().unwrap_or(0);
        records.retain(|record| (latest.min(0)..60).contains(&since(record)));
    }
    match faults.first() {
        Some(fault) if records.is_empty() => bail!("{fault}"),
        _ => ensure!(!records.is_empty(), "no decision record was found; check the input, --service and --at (UTC)"),
    }
    let explained: Vec<Explained> = records.into_iter().map(explain).collect();
    let paragraph =
        |one: &Explained| format!("{} {}\n  {}\n", one.record.time, one.record.headline(), one.sentences.join("\n  "));
    let text = explained.iter().map(paragraph).collect::<Vec<_>>().join("\n");
    Ok(Output::new(text, explained)?.failing_with((!faults.is_empty()).then(|| faults.join("\n"))))
}

async fn find(args: &Args) -> anyhow::Result<Found> {
    let mut found = Found::default();
    match (&args.files[..], &args.service, args.at) {
        ([], Some(service), Some(at)) => {
            let name = ecs_reference("service", last_part(service).into())
                .map_err(|remedy| anyhow::anyhow!("--service: {remedy}"))?;
            let aws = args.access.connect().await?;
            let _reading = progress("Reading the log", None);
            let messages =
                aws.log_messages(&args.log_group, &name, at.as_second() - NEARBY, at.as_second() + NEARBY).await?;
            found.scan(&args.log_group, &messages.join("\n"));
        }
        ([], ..) => {
            ensure!(
                !std::io::stdin().is_terminal(),
                "there are no records; name a file, pipe a log in, or pass --service and --at"
            );
            found.scan("standard input", &read_text("-".as_ref(), u64::MAX)?);
        }
        (files, ..) => {
            for file in files {
                found.scan(&file.display().to_string(), &read_text(file, u64::MAX)?);
            }
        }
    }
    Ok(found)
}

fn explain(record: Record) -> Explained {
    let mut sentences = record.situation.as_ref().map_or(Vec::new(), describe);
    sentences.extend(record.decision.iter().flat_map(|decision| &decision.reasons).map(ToString::to_string));
    sentences.extend(record.dry_run.then(|| "This is a dry run, which changes nothing.".into()));
    let warnings: Vec<String> =
        record.warnings.iter().filter(|warning| !sentences.contains(warning)).cloned().collect();
    sentences.extend(warnings);
    sentences.extend(record.errors.iter().map(|error| format!("Error: {error}")));
    let replay = match record.counts() {
        None => Replay::NoDecision,
        Some(_) if record.version != env!("CARGO_PKG_VERSION") => Replay::OtherVersion,
        Some((_, recorded)) => match record.replay().map(|decision| decision.desired) {
            None => Replay::OtherVersion,
            Some(desired) if desired == recorded => Replay::Same,
            Some(desired) => Replay::Differs { desired },
        },
    };
    sentences.extend(match replay {
        Replay::Same => Some("Replayed: the same count.".into()),
        Replay::Differs { desired } => Some(format!("Replayed: the result differs; these inputs now give {desired}.")),
        Replay::OtherVersion => Some(format!("Not replayed: version {} decided this.", record.version)),
        Replay::NoDecision => None,
    });
    Explained { sentences, replay, record }
}

fn describe(Situation { tasks, depth, estimate, rules, bounds, .. }: &Situation) -> Vec<String> {
    let mut sentences = vec![format!(
        "{} of {} tasks were running; the bounds were {} to {}.",
        tasks.running, tasks.desired, bounds.min, bounds.max
    )];
    sentences.extend(
        depth.map(|depth| format!("{} messages were visible and {} in flight.", depth.visible, depth.in_flight)),
    );
    if estimate.failed >= 1.0 {
        sentences.push(format!(
            "About {:.0} of those in flight had failed or were parked, and occupied no worker.",
            estimate.failed
        ));
    }
    let Some(promise) = rules.promise() else { return sentences };
    sentences.push(format!("The promise: {}% of messages start within {}.", promise.percentile, promise.max_wait));
    if estimate.waiting > 0.0 {
        sentences.push(format!("The oldest waiting message was about {} old.", estimate.cohorts.oldest_wait()));
    }
    if let (Some(arrivals), Some(service_time)) = (estimate.arrivals, estimate.service_time) {
        sentences.push(format!(
            "{:.2} messages a second were arriving (give or take {:.2}), each took {}, and a task started in {}.",
            arrivals.rate.0, arrivals.spread.0, service_time, estimate.startup_time
        ));
    }
    sentences
}

fn time(text: &str) -> Result<Timestamp, String> {
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
    let latest = |clock: Time| {
        let now = Timestamp::now();
        let today = in_utc(TimeZone::UTC.to_datetime(now).date().to_datetime(clock))?;
        Some(if today > now { today - SignedDuration::from_hours(24) } else { today })
    };
    (text.parse().ok())
        .or_else(|| in_utc(text.parse().ok()?))
        .or_else(|| latest(text.parse().ok()?))
        .ok_or_else(|| "write a time such as 2026-03-04T03:12, 2026-03-04T04:12+01:00 or 03:12".into())
}
