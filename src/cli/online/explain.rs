//! `headroom explain`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::changes::Changes;
use super::records::{DEFAULT_LOG_GROUP, Found, MOST_RECORDS};
use crate::cli::access::{Access, choose, is_named};
use crate::cli::files::read_text;
use crate::cli::output::{Output, progress};
use crate::cli::values;
use crate::config::{Config, last_part};
use crate::control::{Count, Margin};
use crate::formats::{Record, Situation};
use crate::units::Seconds;

/// Seconds before the time asked for in which a record is looked for, and after it for the log's delay.
const NEARBY: i64 = 600;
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
    #[arg(long, value_name = "TIME", value_parser = time)]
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

pub async fn run(mut args: Args, json: bool) -> anyhow::Result<Output> {
    let config = if args.access.has_config() {
        Some(args.access.config().await?)
    } else {
        None
    };
    if args.service.is_some()
        && args.at.is_none()
        && args.files.is_empty()
        && std::io::stdin().is_terminal()
    {
        args.since = args.since.or(Some(Seconds(3600.0)));
    }
    let now = Timestamp::now().as_second();
    let around = args
        .at
        .map(|at| (at.as_second() - NEARBY, at.as_second() + NEARBY));
    let times = around.or(args.since.map(|since| (now - since.0 as i64, now + NEARBY)));
    let (mut changes, mut seen) = (Changes::default(), 0);
    let keep = &mut |record: Record| {
        let is_listed = |config: &Config| {
            config.services.iter().any(|own| {
                own.address.scope() == record.cluster && own.address.name() == record.service
            })
        };
        let is_wanted = args
            .service
            .as_ref()
            .is_none_or(|name| is_named(&record.cluster, &record.service, name))
            && config.as_ref().is_none_or(is_listed)
            && times.is_none_or(|(from, to)| (from..=to).contains(&record.time.as_second()));
        seen += usize::from(is_wanted);
        (is_wanted && (args.since.is_none() || (changes.note(&record) && json))).then_some(record)
    };
    let mut found = Found {
        keep,
        records: Vec::new(),
        faults: Vec::new(),
    };
    find(&args, times, &mut found).await?;
    ensure!(
        !found.is_full(),
        "there are more than {MOST_RECORDS} records; choose with --service, --at or --since"
    );
    let Found {
        mut records,
        faults,
        ..
    } = found;
    let failure = (!faults.is_empty()).then(|| faults.join("\n"));
    if let Some(since) = args.since {
        if let Some(name) = args
            .service
            .as_ref()
            .filter(|_| seen == 0 && failure.is_none())
        {
            config
                .iter()
                .try_for_each(|config| choose(config, Some(name)).map(drop))?;
            bail!(
                "there is no record of {name} in the last {since}; check its name, and with `headroom status` that the scaler runs"
            );
        }
        records.sort_by_key(|record| record.time);
        let text = changes
            .text()
            .unwrap_or(format!("No count changed in the last {since}."));
        return Ok(
            Output::new(text, records.into_iter().map(explain).collect::<Vec<_>>())?
                .failing_with(failure),
        );
    }
    if let Some(at) = args.at {
        let since = |record: &Record| record.time.as_second() - at.as_second();
        // If that minute's tick was lost, the one before it set the count.
        let latest = records
            .iter()
            .map(since)
            .filter(|since| (-NEARBY..60).contains(since))
            .max()
            .unwrap_or(0);
        records.retain(|record| (latest.min(0)..60).contains(&since(record)));
    }
    match faults.first() {
        Some(fault) if records.is_empty() => bail!("{fault}"),
        _ => ensure!(
            !records.is_empty(),
            "no decision record was found; check the input, --service and --at (UTC)"
        ),
    }
    let explained: Vec<Explained> = records.into_iter().map(explain).collect();
    let paragraph = |one: &Explained| {
        format!(
            "{} {}\n  {}\n",
            one.record.time,
            one.record.headline(),
            one.sentences.join("\n  ")
        )
    };
    let text = explained
        .iter()
        .map(paragraph)
        .collect::<Vec<_>>()
        .join("\n");
    Ok(Output::new(text, explained)?.failing_with(failure))
}

async fn find(args: &Args, times: Option<(i64, i64)>, found: &mut Found<'_>) -> anyhow::Result<()> {
    let from_log =
        times.filter(|_| args.files.is_empty() && (args.service.is_some() || args.since.is_some()));
    if let Some(times) = from_log {
        // Both are in a record's headline. That of every record which is no plain hold has the word.
        let term = args
            .service
            .as_deref()
            .map_or("change".into(), |name| format!("{}: ", last_part(name)));
        let aws = args.access.connect().await?;
        let _reading = progress("Reading the log", None);
        return Ok(found.scan_log(&aws, &args.log_group, &term, times).await?);
    }
    ensure!(
        !(args.files.is_empty() && std::io::stdin().is_terminal()),
        "there are no records; name a file, pipe a log in, or pass --since, or --service and --at"
    );
    let _reading = progress(
        if args.files.is_empty() {
            "Reading records from standard input"
        } else {
            "Reading records"
        },
        None,
    );
    for file in args
        .files
        .iter()
        .map(PathBuf::as_path)
        .chain(args.files.is_empty().then_some("-".as_ref()))
    {
        let (text, source) = (
            read_text(file, LARGEST_LOG + 1)?,
            if file == "-" {
                "standard input".into()
            } else {
                file.display().to_string()
            },
        );
        ensure!(
            text.len() as u64 <= LARGEST_LOG,
            "{source} is larger than the limit of {} MiB; use a part of it",
            LARGEST_LOG >> 20
        );
        found.scan(&source, &text);
    }
    Ok(())
}

fn explain(record: Record) -> Explained {
    let mut sentences = record
        .situation
        .as_ref()
        .map_or(Vec::new(), |situation| describe(situation, record.time));
    sentences.extend(
        record
            .situation
            .iter()
            .flat_map(|situation| learnt(situation, record.time)),
    );
    sentences.extend(record.queue.as_ref().map(|queue| {
        format!("That promise is queue {queue}'s. Its figures take in the earlier queues, and are smoothed to suit it.")
    }));
    // Earlier versions stored the same figure, and sized by other rules.
    let is_this_version = record.version == env!("CARGO_PKG_VERSION");
    sentences.extend(
        record
            .situation
            .as_ref()
            .filter(|_| is_this_version)
            .and_then(margin),
    );
    for earlier in &record.earlier_queues {
        let reasons = earlier
            .decision
            .iter()
            .flat_map(|decision| &decision.reasons)
            .map(ToString::to_string);
        // The first sentence is about the tasks, which all queues share.
        let own = earlier
            .situation
            .iter()
            .flat_map(|situation| describe(situation, record.time).into_iter().skip(1))
            .chain(reasons);
        sentences.extend(own.map(|sentence| {
            format!(
                "For queue {}: {sentence}",
                earlier.queue.as_deref().unwrap_or_default()
            )
        }));
    }
    sentences.extend(record.late().filter_map(|late| {
        Some(format!(
            "Messages in queue {} were late.",
            late.queue.as_ref()?
        ))
    }));
    sentences.extend(
        record
            .decision
            .iter()
            .flat_map(|decision| &decision.reasons)
            .map(ToString::to_string),
    );
    sentences.extend(
        record
            .dry_run
            .then(|| "This is a dry run, which changes nothing.".into()),
    );
    sentences.extend(
        record
            .notes
            .iter()
            .map(|(of, note)| format!("The note on {of}: {note}")),
    );
    let warnings: Vec<String> = record
        .warnings
        .iter()
        .chain(&record.gaps)
        .filter(|warning| !sentences.contains(warning))
        .cloned()
        .collect();
    sentences.extend(warnings);
    sentences.extend(record.errors.iter().map(|error| format!("Error: {error}")));
    let replay = match record.counts() {
        None => Replay::NoDecision,
        Some(_) if !is_this_version => Replay::OtherVersion,
        Some((_, recorded)) => match record.replay().map(|decision| decision.desired) {
            None => Replay::OtherVersion,
            Some(desired) if desired == recorded => Replay::Same,
            Some(desired) => Replay::Differs { desired },
        },
    };
    sentences.extend(match replay {
        Replay::Same => Some("Replayed: the same count.".into()),
        Replay::Differs { desired } => Some(format!(
            "Replayed: the result differs; these inputs now give {desired}."
        )),
        Replay::OtherVersion => Some(format!(
            "Not replayed: version {} decided this.",
            record.version
        )),
        Replay::NoDecision => None,
    });
    Explained {
        sentences,
        replay,
        record,
    }
}

fn describe(
    Situation {
        tasks,
        depth,
        estimate,
        rules,
        bounds,
        cutoff,
        ..
    }: &Situation,
    time: Timestamp,
) -> Vec<String> {
    let mut sentences = vec![format!(
        "{} of {} tasks were running; the bounds were {} to {}.",
        tasks.running, tasks.desired, bounds.min, bounds.max
    )];
    sentences.extend(depth.map(|depth| {
        let messages = if depth.visible == 1 {
            "message was"
        } else {
            "messages were"
        };
        format!(
            "{} {messages} visible and {} in flight.",
            depth.visible, depth.in_flight
        )
    }));
    if estimate.failed >= 1.0 {
        sentences.push(format!(
            "About {:.0} of those in flight had failed or were parked, and occupied no worker.",
            estimate.failed
        ));
    }
    let Some(promise) = rules.promise() else {
        return sentences;
    };
    let by_cutoff = cutoff.map_or(String::new(), |cutoff| {
        let at = time.as_second().saturating_add(cutoff.until.0 as i64);
        format!(
            ", and by the next start_by, which was {} away, at {}",
            cutoff.until,
            Timestamp::from_second(at).unwrap_or(Timestamp::MAX)
        )
    });
    sentences.push(format!(
        "The promise: {}% of messages start within {}{by_cutoff}.",
        promise.percentile, promise.max_wait
    ));
    if estimate.waiting > 0.0 {
        sentences.push(format!(
            "The oldest waiting message was about {} old.",
            estimate.cohorts.oldest_wait()
        ));
        let missed = cutoff.filter(|cutoff| estimate.cohorts.oldest_wait() > cutoff.since);
        sentences.extend(
            missed.map(|cutoff| format!("It had missed the start_by of {} before.", cutoff.since)),
        );
    }
    if let (Some(arrivals), Some(service_time)) = (estimate.arrivals, estimate.service_time) {
        sentences.push(format!(
            "{:.2} messages a second were arriving, each took {service_time}, and a task started in {}.",
            arrivals.rate.0, estimate.startup_time
        ));
    }
    sentences
}

/// What had been found out about the tasks, which all queues share.
fn learnt(situation: &Situation, time: Timestamp) -> Vec<String> {
    let (rules, now) = (&situation.rules, time.as_second());
    let stated = (!rules.finds_concurrency).then_some(f64::from(rules.concurrency));
    let jobs = situation
        .estimate
        .concurrency
        .map(|jobs| (jobs * 10.0).round() / 10.0);
    let mut sentences = Vec::from_iter(match (jobs, stated) {
        (Some(jobs), Some(stated)) if jobs != stated => Some(format!(
            "A full task was found to run about {jobs} jobs at once, where the entry states {stated}."
        )),
        (Some(jobs), None) if jobs != 1.0 => Some(format!(
            "A full task was found to run about {jobs} jobs at once."
        )),
        _ => None,
    });
    let Some(memory) = situation
        .readings
        .as_ref()
        .map(|readings| readings.memory(now))
    else {
        return sentences;
    };
    let is_stated = rules
        .promise()
        .is_some_and(|promise| promise.startup_time.is_some());
    if memory.boot_time > Seconds::ZERO && !is_stated {
        sentences.push(format!(
            "Once it was running, a new task loaded for about {} before it took messages.",
            memory.boot_time
        ));
    }
    sentences.extend(memory.limit.map(|limit| {
        let verdict = if limit.is_proven() { "found" } else { "suspected" };
        let trial = match limit.trial_at.saturating_sub(now) {
            left @ 1.. => format!("The next trial of more tasks was due in {}.", Seconds(left as f64)),
            _ => "A trial of more tasks was due or under way.".into(),
        };
        format!(
            "A limit outside the workers was {verdict}: about {:.2} messages a second got done, for which {} would do. {trial}",
            limit.throughput.0,
            Count(limit.tasks.ceil().max(1.0) as u32)
        )
    }));
    sentences
}

fn margin(
    Situation {
        estimate, rules, ..
    }: &Situation,
) -> Option<String> {
    let promise = rules
        .promise()
        .filter(|_| estimate.service_time.is_some())?;
    Some(format!(
        "The margin stood at {:.1}.",
        Margin(estimate.caution).for_sizing(promise, rules.tuning)
    ))
}

fn time(text: &str) -> Result<Timestamp, String> {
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
