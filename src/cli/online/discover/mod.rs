//! `headroom discover`.

mod pairing;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures::future::{join_all, try_join};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::replay::Replay;
use crate::aws::Aws;
use crate::aws::inventory::Listed;
use crate::cli::access::Account;
use crate::cli::output::{Output, progress, table};
use crate::cli::prices::{self, HOURS_A_MONTH};
use crate::cli::study::side_by_side;
use crate::cli::values;
use crate::cli::workload::{Workload, plain_service};
use crate::config::{ServiceConfig, ServiceId};
use crate::scaler::{Cloud, DEFAULT_NAMESPACE, Range};
use crate::units::Seconds;
use pairing::{Pairing, pair, settle_rivals};

/// Services whose history is in memory at once.
const AT_ONCE: usize = 8;
const METRICS_A_SERVICE: f64 = 9.0;
const DOLLARS_A_METRIC: f64 = 0.01 / 1000.0;

#[derive(clap::Args)]
pub struct Args {
    /// Only these clusters
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    /// Write a configuration for a dry run; the file must not exist
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// The promise to try on each
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::max_wait)]
    max_wait: Seconds,
    /// How far back to read
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(i64).range(1..=14))]
    days: i64,
    #[command(flatten)]
    account: Account,
}

#[derive(Serialize)]
struct Found {
    cluster: String,
    service: String,
    #[serde(flatten)]
    pairing: Pairing,
    /// Dollars a month: what runs today, and the saving net of headroom's own bill.
    dollars_now: Option<f64>,
    saving: Option<f64>,
    worth_moving: Option<bool>,
    max_tasks: u32,
    note: String,
}

#[derive(Serialize)]
struct Left {
    service: String,
    reason: String,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    if let Some(path) = &args.write {
        ensure!(!path.exists(), "{} exists already; write to another file", path.display());
    }
    let aws = args.account.connect().await?;
    let listing = progress("Listing services", None);
    let (mut paired, mut left) = pair_all(&aws, &args.cluster).await?;
    drop(listing);
    let metrics = paired.len() as f64 * METRICS_A_SERVICE;
    let _ = writeln!(
        std::io::stderr(),
        "Reading {metrics} CloudWatch metrics, which costs ${:.4}.",
        metrics * DOLLARS_A_METRIC
    );

    let (bar, workload, mut found) =
        (progress("Backtesting", Some(paired.len() as u64)), Workload::promising(args.max_wait), Vec::new());
    while !paired.is_empty() {
        let read = paired
            .drain(..AT_ONCE.min(paired.len()))
            .map(async |(id, pairing)| (read(&aws, &id, &pairing, &workload, args.days).await, id, pairing));
        let (readable, unreadable): (Vec<_>, Vec<_>) =
            join_all(read).await.into_iter().partition(|(replay, ..)| replay.is_ok());
        left.extend(unreadable.into_iter().filter_map(|(replay, id, _)| {
            Some(Left { service: id.to_string(), reason: format!("{:#}", replay.err()?) })
        }));
        found.extend(
            side_by_side(readable, |(replay, id, pairing)| Some(assess(id, pairing, replay.ok()?, &workload)))
                .into_iter()
                .flatten(),
        );
        bar.inc(AT_ONCE as u64);
    }
    drop(bar);
    found.sort_by(|a, b| b.saving.unwrap_or(0.0).total_cmp(&a.saving.unwrap_or(0.0)));

    let mut text = describe(&found, &left, &args);
    let written = args.write.as_ref().filter(|_| !found.is_empty()).map(|path| {
        text +=
            &format!("\nThe configuration is in {}. It changes nothing until you remove dry_run.\n", path.display());
        std::fs::write(path, configuration(&found, args.max_wait))
            .with_context(|| format!("cannot write {}", path.display()))
    });
    let failure = written.and_then(Result::err).map(|error| format!("{error:#}"));
    Ok(Output::new(text, json!({ "services": found, "left_out": left }))?.failing_with(failure))
}

async fn pair_all(aws: &Aws, clusters: &[String]) -> anyhow::Result<(Vec<(ServiceId, Pairing)>, Vec<Left>)> {
    let clusters = if clusters.is_empty() { aws.cluster_names().await? } else { clusters.to_vec() };
    let (queues, policies) = &try_join(aws.queue_list(), aws.queues_in_policies()).await?;
    let (mut listed, mut left) = (Vec::new(), Vec::new());
    for (cluster, services) in
        clusters.iter().zip(join_all(clusters.iter().map(|cluster| aws.listed_services(cluster))).await)
    {
        match services {
            Ok(services) => listed.extend(services),
            Err(failure) if clusters.len() == 1 => return Err(failure.into()),
            Err(failure) => left.push(Left { service: format!("{cluster}/*"), reason: failure.message }),
        }
    }
    let pairings = listed.iter().map(async |Listed { id, task_definition, load_balanced }| {
        let by_policy: Vec<_> =
            policies.iter().filter(|(service, _)| *service == id.to_string()).map(|(_, queue)| queue).collect();
        let variables = match task_definition.as_ref().filter(|_| by_policy.is_empty() && !load_balanced) {
            Some(definition) => aws.queues_in_variables(definition, queues).await,
            None => Ok(Vec::new()),
        };
        (
            id.to_string(),
            variables
                .map_err(|failure| failure.message)
                .and_then(|variables| pair(&by_policy, &variables, *load_balanced)),
        )
    });
    let mut pairings: Vec<_> = stream::iter(pairings).buffered(AT_ONCE).collect().await;
    settle_rivals(&mut pairings);
    let mut paired = Vec::new();
    for (listed, (service, pairing)) in listed.into_iter().zip(pairings) {
        match pairing {
            Ok(pairing) => paired.push((listed.id, pairing)),
            Err(reason) => left.push(Left { service, reason }),
        }
    }
    Ok((paired, left))
}

/// With the present count. A queue without history is still a pair, so only the replay then fails.
type Read = (ServiceConfig, u32, anyhow::Result<Replay>);

async fn read(aws: &Aws, id: &ServiceId, pairing: &Pairing, workload: &Workload, days: i64) -> anyhow::Result<Read> {
    let (config, now) = (
        workload.apply(plain_service(&id.cluster, &id.name, std::slice::from_ref(&pairing.queue))?)?,
        Timestamp::now().as_second(),
    );
    aws.depth(&config.queues[0]).await?;
    let service = aws.services(&[&config], now).await.remove(0)?;
    let replay =
        Replay::read(aws, &config, Some(&service), (DEFAULT_NAMESPACE, Range::last(days * 86_400, 60, now)), workload)
            .await;
    Ok((config, service.tasks.desired, replay))
}

fn assess(id: ServiceId, pairing: Pairing, (config, desired, replay): Read, workload: &Workload) -> Found {
    let (cluster, service, max_tasks) = (id.cluster, id.name, desired.max(10));
    let unknown = Found {
        cluster,
        service,
        pairing,
        dollars_now: None,
        saving: None,
        worth_moving: None,
        max_tasks,
        note: String::new(),
    };
    let replay = match replay {
        Ok(replay) => replay,
        Err(error) => return Found { note: format!("{error:#}"), ..unknown },
    };
    let scenario = workload.scenario(&replay.played, &config, replay.workers);
    let (score, hours) = (scenario.run(drop), scenario.duration() as f64 / 3600.0);
    let tasks_now = replay.actual_task_hours().map_or(f64::from(desired), |(task_hours, _)| task_hours / hours);
    let dollars_now = tasks_now * replay.price * HOURS_A_MONTH;
    let saving =
        dollars_now - (score.task_hours / hours * replay.price + prices::headroom_hour(&config)) * HOURS_A_MONTH;
    let notes = [(saving <= 0.0, "not worth moving"), (!score.promise_kept, "the promise would be broken")];
    let note = notes.iter().filter(|note| note.0).map(|note| note.1).collect::<Vec<_>>().join("; ");
    let peak = score.timeline.iter().map(|bin| bin.tasks).fold(0.0, f64::max);
    let max_tasks = max_tasks.max((2.0 * peak) as u32).min(config.bounds.max);
    Found {
        dollars_now: Some(dollars_now),
        saving: Some(saving),
        worth_moving: Some(saving > 0.0),
        max_tasks,
        note,
        ..unknown
    }
}

fn describe(found: &[Found], left: &[Left], args: &Args) -> String {
    let dollars = |amount: Option<f64>| amount.map_or("-".into(), |amount| format!("{amount:.0}"));
    let rows = found.iter().map(|one| {
        let how = format!("{}: {}", json!(one.pairing.confidence).as_str().unwrap_or_default(), one.pairing.evidence);
        vec![
            format!("{}/{}", one.cluster, one.service),
            one.pairing.queue.clone(),
            how,
            dollars(one.dollars_now),
            dollars(one.saving),
            one.note.clone(),
        ]
    });
    let mut text = table(&["service", "queue", "paired", ">$ a month now", ">$ saved", ""], rows);
    text += &format!(
        "\nSavings are estimates from {} days, for 95% within {} and one message at a time in each task, at Fargate's list prices and \
         net of headroom's own bill.\n",
        args.days, args.max_wait
    );
    if !left.is_empty() {
        text += &format!(
            "\n{}",
            table(&["left out", "because"], left.iter().map(|one| vec![one.service.clone(), one.reason.clone()]))
        );
    }
    text
}

fn configuration(found: &[Found], max_wait: Seconds) -> String {
    let entries = found.iter().map(|one| {
        let [cluster, service, queue] = [&one.cluster, &one.service, &one.pairing.queue].map(|name| json!(name));
        let remark = if one.worth_moving == Some(false) { "  # not worth moving" } else { "" };
        format!(
            "  - {{cluster: {cluster}, service: {service}, queue: {queue}, max_tasks: {}}}{remark}\n",
            one.max_tasks
        )
    });
    let advice =
        "# Give each service its own max_wait, and its concurrency if a task works on several messages at once.";
    format!(
        "{advice}\ndefaults:\n  dry_run: true\n  max_wait: {}s\nservices:\n{}",
        max_wait.0,
        entries.collect::<String>()
    )
}
