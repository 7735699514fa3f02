//! `headroom status`: the scaler's newest record of each service, and a rehearsed tick for a service that has none.

mod advice;
mod line;

use std::collections::{HashMap, HashSet};

use futures::future::join3;
use jiff::Timestamp;
use serde_json::json;

use super::plan::{self, Rehearsal};
use super::records::{DEFAULT_LOG_GROUP, RecentLog, name_of};
use super::steer::Subject;
use crate::aws::Aws;
use crate::cli::access::choose;
use crate::cli::output::{Output, progress, table};
use crate::config::{Config, List, Problem, ServiceConfig};
use crate::formats::tags::Overrides;
use crate::formats::{Record, state};
use crate::metrics::Metrics;
use crate::scaler::Target;
use crate::series::Range;
use crate::units::{MINUTE, Seconds};
use line::{Line, STOPPED};

/// The last tick is looked for within each of these numbers of seconds in turn, since a long search is slow.
const LOOK_BACKS: [i64; 2] = [600, 6 * 3600];
/// The overrides of up to this many services are read from their tags. Those of more come from the records, which is quicker.
const MOST_TAGS_READ: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Only this service or group
    service: Option<String>,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The scaler's log group, which holds its records
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    plan: plan::Args,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let access = &args.plan.access;
    let mut config = access.config_of(args.owner.as_deref()).await?;
    let mut shown = config.services.clone();
    let mut invalid = Vec::new();
    let mut unrelated_problems = Vec::new();
    if let Some(name) = &args.service {
        let service = choose(&config, Some(name))?.clone();
        config
            .groups
            .retain(|group| group.group == service.address.name());
        unrelated_problems = take_unrelated_problems(&mut config, &service);
        shown = vec![service];
    } else if args.owner.is_none() {
        invalid = Subject::all(&config);
        invalid.retain(|subject| subject.problem.is_some());
    }

    let aws = access.connect().await?;
    let now = Timestamp::now().as_second();
    let reading = progress("Reading the scaler's records", None);
    let (log, stored_ages, overrides) = join3(
        RecentLog::read(&aws, &args.log_group, &shown, now),
        ages_of_stored_counts(&aws, &args.plan.namespace, &shown, now),
        tagged_overrides(&aws, &shown, now),
    )
    .await;
    drop(reading);
    let log_failure = log.as_ref().err().map(ToString::to_string);
    let mut log = log.unwrap_or_default();
    // The scaler logs the same problems, though it may know their document by another name.
    log.errors.retain(|error| {
        !unrelated_problems
            .iter()
            .any(|problem| error.ends_with(&problem.message))
    });

    let is_logged =
        |service: &ServiceConfig| log.records.contains_key(&service.address.to_string());
    let unlogged = Vec::from_iter(shown.iter().filter(|service| !is_logged(service)));
    let mut rehearsal = rehearse(&args, config, &unlogged).await?;
    if let Some(failure) = log_failure {
        rehearsal.warnings.push(format!(
            "The scaler's own errors are not shown, nor are its records: {failure}"
        ));
    }
    rehearsal
        .warnings
        .extend(unrelated_problems.iter().map(ToString::to_string));
    add_scalers_errors(&mut rehearsal, &log, args.owner.is_some());
    rehearsal.services = record_of_each(&shown, &log, std::mem::take(&mut rehearsal.services));

    let mut lines = Vec::new();
    for (index, (service, record)) in shown.iter().zip(&rehearsal.services).enumerate() {
        let is_rehearsed = !is_logged(service);
        let logged = Some(record).filter(|_| !is_rehearsed);
        lines.push(Line {
            record,
            service,
            is_rehearsed,
            last_ran: last_ran(stored_ages[index], logged, now),
            overrides: overrides[index]
                .clone()
                .unwrap_or_else(|| line::recorded_overrides(record)),
            flags: access.flags(),
        });
    }
    present(&rehearsal, lines, &invalid)
}

/// Removes and returns the configuration's problems that are not about this service, whose own entry is valid.
fn take_unrelated_problems(config: &mut Config, service: &ServiceConfig) -> Vec<Problem> {
    let has_invalid_group = config
        .held_groups
        .iter()
        .any(|group| group.group == service.address.name());
    let (related, unrelated) = std::mem::take(&mut config.problems)
        .into_iter()
        .partition(|problem| has_invalid_group && problem.list == Some(List::Groups));
    config.problems = related;
    unrelated
}

/// Runs a pass of the drainer, and a tick for these services. Neither changes anything.
async fn rehearse(
    args: &Args,
    mut config: Config,
    services: &[&ServiceConfig],
) -> anyhow::Result<Rehearsal> {
    let addresses: HashSet<_> = services.iter().map(|service| &service.address).collect();
    let pools: HashSet<_> = services
        .iter()
        .flat_map(|service| &service.pool)
        .map(|pool| &pool.name)
        .collect();
    // A count depends on the other members of its pool, whoever owns them.
    if args.owner.is_some() && !pools.is_empty() {
        config.services = args.plan.access.config().await?.services;
    }
    config.services.retain(|service| {
        addresses.contains(&service.address)
            || service
                .pool
                .as_ref()
                .is_some_and(|pool| pools.contains(&pool.name))
    });
    Rehearsal::of(&config, &args.plan).await
}

/// Returns a record for each service, in order. It is the scaler's where there is one.
fn record_of_each(
    services: &[ServiceConfig],
    log: &RecentLog,
    rehearsed: Vec<Record>,
) -> Vec<Record> {
    let mut rehearsed: HashMap<_, _> = rehearsed
        .into_iter()
        .map(|record| (name_of(&record), record))
        .collect();
    let mut records = Vec::new();
    for service in services {
        let name = service.address.to_string();
        let Some(mut record) = log.records.get(&name).cloned() else {
            records.push(rehearsed.remove(&name).unwrap_or_default());
            continue;
        };
        for error in &mut record.errors {
            *error = format!("the scaler, at {}: {error}", record.time);
        }
        records.push(record);
    }
    records
}

/// Adds the errors that the scaler logged outside any record. They may be about another team's entry, so they are only
/// warnings to one team.
fn add_scalers_errors(rehearsal: &mut Rehearsal, log: &RecentLog, is_for_one_team: bool) {
    for error in &log.errors {
        if rehearsal.errors.contains(error) {
            continue;
        }
        let message = format!("the scaler: {error}");
        if is_for_one_team {
            rehearsal.warnings.push(message);
        } else {
            rehearsal.errors.push(message);
        }
    }
}

/// Returns for each service the time since the scaler last stored its count, if that can be found.
async fn ages_of_stored_counts(
    aws: &Aws,
    namespace: &str,
    services: &[ServiceConfig],
    now: i64,
) -> Vec<Option<Seconds>> {
    let mut ages = vec![None; services.len()];
    for look_back in LOOK_BACKS {
        let missing = Vec::from_iter((0..ages.len()).filter(|&index| ages[index].is_none()));
        let queries = Vec::from_iter(missing.iter().map(|&index| {
            let metric = state::metric(&services[index].last_tier(), state::DESIRED);
            state::query(
                namespace,
                metric,
                Range::last(look_back, MINUTE.whole(), now),
            )
        }));
        for (index, series) in missing.into_iter().zip(aws.read_metrics(&queries).await) {
            if let Some(&(minute, _)) = series.unwrap_or_default().last() {
                ages[index] = Some(Seconds::between(minute.min(now), now));
            }
        }
    }
    ages
}

/// Returns the time since the scaler last decided for a service.
///
/// The stored count says so, unless it is too new to be readable, or the tick had an error and may have stored none.
fn last_ran(stored_age: Option<Seconds>, logged: Option<&Record>, now: i64) -> Option<Seconds> {
    match logged {
        Some(record)
            if record.decision.is_some() && (stored_age.is_none() || !record.errors.is_empty()) =>
        {
            Some(Seconds::between(record.time.as_second().min(now), now))
        }
        _ => stored_age,
    }
}

/// Returns for each service the overrides in its tags, if they were read. A record is up to a minute old, and whoever
/// has just set an override expects to see it.
async fn tagged_overrides(
    aws: &Aws,
    services: &[ServiceConfig],
    now: i64,
) -> Vec<Option<Overrides>> {
    if services.len() > MOST_TAGS_READ {
        return vec![None; services.len()];
    }
    let addresses = Vec::from_iter(services.iter().map(|service| &service.address));
    let targets = aws.describe(&addresses, now).await;
    services
        .iter()
        .zip(targets)
        .map(|(service, target)| {
            Some(Overrides::read(
                &target.ok()?.tags,
                service.whole_bounds().max,
                now,
            ))
        })
        .collect()
}

fn present(
    rehearsal: &Rehearsal,
    mut lines: Vec<Line>,
    invalid: &[Subject],
) -> anyhow::Result<Output> {
    let last_ran = lines
        .iter()
        .filter_map(|line| line.last_ran)
        .reduce(Seconds::min);
    let services = Vec::from_iter(lines.iter().map(Line::json));
    let json = json!({ "services": services, "schedules": [], "last_ran": last_ran });
    let columns = [
        "service", ">tasks", ">waiting", "promise", "override", "reason",
    ];
    let invalid_rows = invalid.iter().map(invalid_row);
    if lines.is_empty() {
        let mut parts = Vec::new();
        if !invalid.is_empty() {
            parts.push(table(&columns, invalid_rows));
        }
        return rehearsal.present(parts, json);
    }
    lines.sort_by_cached_key(Line::rank);
    let heading = format!(
        "{}\n{}\n",
        scaler_sentence(last_ran),
        origin_sentence(&lines)
    );
    let rows = table(&columns, invalid_rows.chain(lines.iter().map(Line::row)));
    let mut output = rehearsal.present(vec![heading, rows], json)?;
    if last_ran.is_none_or(|age| age > STOPPED) {
        output
            .failure
            .get_or_insert_with(|| "the scaler is not running".into());
    }
    Ok(output)
}

/// Returns the row of a service whose entry has a mistake. The mistake itself is among the errors.
fn invalid_row(subject: &Subject) -> Vec<String> {
    vec![
        subject.service.address.to_string(),
        "-".into(),
        "-".into(),
        "unknown".into(),
        String::new(),
        "Its entry has a mistake, so the scaler leaves it alone. Correct the error below.".into(),
    ]
}

/// Says whether the scaler runs.
fn scaler_sentence(last_ran: Option<Seconds>) -> String {
    match last_ran {
        Some(age) if age < MINUTE => "The scaler ran less than a minute ago.".into(),
        Some(age) if age <= STOPPED => {
            let minutes = (age / MINUTE).floor() + 1.0;
            format!("The scaler ran less than {minutes} minutes ago.")
        }
        Some(age) => format!(
            "The scaler is NOT RUNNING: it last ran {age} ago, so no count is being set. Look at its schedule and its log."
        ),
        None => "The scaler is NOT RUNNING, or it has another --namespace and --log-group: no trace of it was found. \
                 If you have just deployed it, wait three minutes."
            .into(),
    }
}

/// Says where the lines come from.
fn origin_sentence(lines: &[Line]) -> &'static str {
    if lines.iter().all(|line| line.is_rehearsed) {
        "No record of the last 90 seconds was found, so this command rehearsed a tick. The scaler may decide otherwise."
    } else if lines.iter().any(|line| line.is_rehearsed) {
        "This is the scaler's record of each service. Where it has none from the last 90 seconds, this command rehearsed a tick."
    } else {
        "This is the scaler's record of each service, from the last 90 seconds."
    }
}
