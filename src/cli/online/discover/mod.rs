//! `headroom discover` pairs an account's services and groups with their queues, and ranks them by the saving.

mod assess;
mod command;
mod evidence;
mod file;
mod groups;
mod on_redis;
mod pairing;
mod survey;

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use futures::future::join_all;
use serde_json::json;

use super::capacity::jobs_in_words;
use crate::aws::Aws;
use crate::cli::access::Account;
use crate::cli::output::{Output, progress, table};
use crate::cli::study::side_by_side;
use crate::cli::values;
use crate::cli::workload::Workload;
use crate::config::Queue;
use crate::units::Seconds;
use assess::{Candidate, DEFAULT_MAX_WAIT, Found};
use survey::{Left, Survey};

/// Services whose history is in memory at once.
const AT_ONCE: usize = 8;
const METRICS_A_SERVICE: f64 = 15.0;
const DOLLARS_A_METRIC: f64 = 0.01 / 1000.0;

#[derive(clap::Args)]
pub struct Args {
    /// Only these clusters, and no groups but those of --pair
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    /// A service or a group, and a queue that it works off; it may be repeated
    #[arg(long, value_name = "SERVICE=QUEUE", value_parser = pair)]
    pair: Vec<(String, String)>,
    /// Log in to each Redis whose URL and password stand in a task definition, and ask it for its workers
    #[arg(long)]
    log_in: bool,
    /// Write a configuration for a dry run; the file must not exist
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// The promise to try on each [default: the one that its queue has been keeping, and at least 60s]
    #[arg(long, value_name = "DURATION", value_parser = values::max_wait)]
    max_wait: Option<Seconds>,
    /// How far back to read
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(i64).range(1..=14))]
    days: i64,
    #[command(flatten)]
    account: Account,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (service, queue) = text.split_once('=').ok_or("write SERVICE=QUEUE")?;
    Ok((service.into(), queue.parse::<Queue>()?.name))
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    if let Some(path) = &args.write {
        ensure!(
            !path.exists(),
            "{} exists already; write to another file",
            path.display()
        );
    }
    let aws = args.account.connect().await?;
    let mut survey = survey::read(&aws, &args.cluster, &args.pair, args.log_in).await?;
    let metrics = survey.paired.len() as f64 * METRICS_A_SERVICE;
    let _ = writeln!(
        std::io::stderr(),
        "Reading {metrics} CloudWatch metrics, which costs ${:.4}.",
        metrics * DOLLARS_A_METRIC
    );

    let found = assess_all(&aws, &mut survey, &args).await;
    let savings = found.iter().filter_map(|pair| pair.saving);
    let total = savings.fold(0.0, |total, saving| total + saving.max(0.0));
    // Each saving is net of what its service adds to the bill. The scaler itself is paid for once.
    let total = (total - crate::cli::prices::SCALER_A_MONTH).max(0.0);
    let mut text = describe(&found, &survey, total, args.days);
    let mut failure = None;
    if let Some(path) = &args.write
        && found.len() + survey.other_workers.len() > 0
    {
        let max_wait = args.max_wait.unwrap_or(DEFAULT_MAX_WAIT);
        let shown_path = path.display();
        match std::fs::write(path, file::configuration(&found, &survey, max_wait)) {
            Ok(()) => {
                text += &format!(
                    "\nThe configuration is in {shown_path}. It changes nothing until you remove dry_run.\n"
                );
            }
            Err(error) => failure = Some(format!("cannot write {shown_path}: {error}")),
        }
    }
    let json = json!({
        "services": found, "left_out": survey.left, "other_workers": survey.other_workers, "unclaimed_queues": survey.unclaimed,
        "total_saving": total, "notes": survey.notes, "needs_log_in": survey.needs_log_in,
    });
    Ok(Output::new(text, json)?.failing_with(failure))
}

/// Replays every pair, and returns them with the largest saving first. A pair that cannot be read is left out.
async fn assess_all(aws: &Aws, survey: &mut Survey, args: &Args) -> Vec<Found> {
    let bar = progress("Backtesting", Some(survey.paired.len() as u64));
    let workload = Workload::promising(args.max_wait.unwrap_or(DEFAULT_MAX_WAIT));
    let mut found = Vec::new();
    for batch in survey.paired.chunks(AT_ONCE) {
        let reads = batch
            .iter()
            .map(|(address, pairing)| Candidate::read(aws, address, pairing, &workload, args.days));
        let mut candidates = Vec::new();
        for (read, (address, _)) in join_all(reads).await.into_iter().zip(batch) {
            match read {
                Ok(candidate) => candidates.push(candidate),
                Err(error) => survey.left.push(Left {
                    service: address.to_string(),
                    reason: format!("{error:#}"),
                }),
            }
        }
        let max_wait = args.max_wait;
        found.extend(side_by_side(candidates, |candidate| {
            let bounds = survey.bounds.get(&candidate.address().to_string()).copied();
            candidate.assess(bounds, max_wait, &workload)
        }));
        bar.inc(batch.len() as u64);
    }
    let dollars = |pair: &Found| pair.saving.unwrap_or(0.0);
    let hours = |pair: &Found| pair.task_hours_saved.unwrap_or(0.0);
    found.sort_by(|a, b| {
        dollars(b)
            .total_cmp(&dollars(a))
            .then(hours(b).total_cmp(&hours(a)))
    });
    found
}

/// Returns an amount in dollars, or in task-hours where there is no price.
fn amount(dollars: Option<f64>, task_hours: Option<f64>) -> String {
    match (dollars, task_hours) {
        (Some(dollars), _) if dollars < 0.0 => format!("-${:.0}", -dollars),
        (Some(dollars), _) => format!("${dollars:.0}"),
        (None, Some(hours)) => format!("{hours:.0} task-hours"),
        (None, None) => "-".into(),
    }
}

fn row(found: &Found) -> Vec<String> {
    let pairing = &found.pairing;
    let at_least = if found.at_least { "at least " } else { "" };
    let jobs = match found.concurrency.zip(found.service_time) {
        Some((jobs, time)) => format!("{at_least}{} of {time}", jobs_in_words(jobs)),
        None => "-".into(),
    };
    let confidence = json!(pairing.confidence);
    vec![
        found.address.to_string(),
        pairing.queues.join(", "),
        format!(
            "{}: {}",
            confidence.as_str().unwrap_or_default(),
            pairing.evidence
        ),
        found.max_wait.to_string(),
        jobs,
        format!("{} to {}", found.min_tasks, found.max_tasks),
        amount(found.dollars_now, found.task_hours_now),
        format!("{at_least}{}", amount(found.saving, found.task_hours_saved)),
        match &pairing.doubt {
            Some(doubt) => format!("not safe: {doubt}"),
            None => found.note.clone(),
        },
    ]
}

fn describe(found: &[Found], survey: &Survey, total: f64, days: i64) -> String {
    let headings = [
        "service",
        "queue",
        "paired",
        ">max_wait",
        "a task runs",
        ">tasks",
        ">a month now",
        ">saved",
        "",
    ];
    let mut text = table(&headings, found.iter().map(row));
    let has_bound = found.iter().any(|pair| pair.at_least);
    let at_least = if has_bound { "at least " } else { "" };
    let period = if days == 1 {
        "day".into()
    } else {
        format!("{days} days")
    };
    text += &format!(
        "\nIn all, those worth moving would save {at_least}${total:.0} a month. Savings are estimates from the last {period}, with 95% \
         of messages starting within max_wait, at Fargate's list prices and net of headroom's own bill.\n"
    );
    if has_bound {
        text += "\"At least\" means that the tasks were never seen full, so each may run more jobs at once.\n";
    }
    if found
        .iter()
        .any(|pair| pair.task_hours_now.is_some() && pair.dollars_now.is_none())
    {
        text += "Task-hours are shown where the price is not known, and are not in the total. For dollars, give the entry a task_price and run backtest.\n";
    }
    if !survey.left.is_empty() {
        text += &format!(
            "\n{}",
            table(
                &["left out", "because"],
                survey
                    .left
                    .iter()
                    .map(|left| vec![left.service.clone(), left.reason.clone()])
            )
        );
    }
    if !survey.unclaimed.is_empty() {
        text += &format!(
            "\nNo service is paired with these queues: {}. If you know one, pass --pair SERVICE=QUEUE.\n",
            survey.unclaimed.join(", ")
        );
    }
    if !survey.needs_log_in.is_empty() {
        text += &format!(
            "\nThese services name a Redis with a password, which was not used: {}. To ask it for their workers, pass --log-in.\n",
            survey.needs_log_in.join(", ")
        );
    }
    text.extend(survey.notes.iter().map(|note| {
        format!("\nSome evidence is missing, since the command {note}. See the read-only policy in the manual.\n")
    }));
    text
}
