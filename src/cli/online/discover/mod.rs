//! `headroom discover`.

mod assess;
mod command;
mod evidence;
mod file;
mod on_redis;
mod pairing;
mod survey;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures::future::join_all;
use serde_json::json;

use crate::cli::access::Account;
use crate::cli::output::{Output, progress, table};
use crate::cli::study::side_by_side;
use crate::cli::values;
use crate::cli::workload::Workload;
use crate::config::Queue;
use crate::units::Seconds;
use assess::{Found, assess};
use survey::{Left, Survey};

/// Services whose history is in memory at once.
const AT_ONCE: usize = 8;
const METRICS_A_SERVICE: f64 = 9.0;
const DOLLARS_A_METRIC: f64 = 0.01 / 1000.0;

#[derive(clap::Args)]
pub struct Args {
    /// Only these clusters
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    /// A service and a queue that it works off; it may be repeated
    #[arg(long, value_name = "SERVICE=QUEUE", value_parser = pair)]
    pair: Vec<(String, String)>,
    /// Log in to each Redis whose URL and password stand in a task definition, and ask it for its workers
    #[arg(long)]
    log_in: bool,
    /// Write a configuration for a dry run; the file must not exist
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// The promise to try on each
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::max_wait)]
    max_wait: Seconds,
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

    let (bar, workload, mut found) = (
        progress("Backtesting", Some(survey.paired.len() as u64)),
        Workload::promising(args.max_wait),
        Vec::new(),
    );
    for batch in survey.paired.chunks(AT_ONCE) {
        let mut readable = Vec::new();
        for (read, (id, pairing)) in join_all(
            batch
                .iter()
                .map(|(id, pairing)| assess::read(&aws, id, pairing, &workload, args.days)),
        )
        .await
        .into_iter()
        .zip(batch)
        {
            match read {
                Ok(read) => readable.push((
                    id.clone(),
                    pairing.clone(),
                    read,
                    survey.bounds.get(&id.to_string()).copied(),
                )),
                Err(error) => survey.left.push(Left {
                    service: id.to_string(),
                    reason: format!("{error:#}"),
                }),
            }
        }
        found.extend(side_by_side(readable, |(id, pairing, read, bounds)| {
            assess(id, pairing, read, bounds, &workload)
        }));
        bar.inc(batch.len() as u64);
    }
    drop(bar);
    found.sort_by(|a, b| b.saving.unwrap_or(0.0).total_cmp(&a.saving.unwrap_or(0.0)));

    let total = found
        .iter()
        .filter_map(|one| one.saving)
        .fold(0.0, |total, saving| total + saving.max(0.0));
    // Each saving is net of what its service adds to the bill. The scaler itself is paid for once.
    let total = (total - crate::cli::prices::SCALER_A_MONTH).max(0.0);
    let mut text = describe(&found, &survey, total, &args);
    let written = args
        .write
        .as_ref()
        .filter(|_| found.len() + survey.other_workers.len() > 0)
        .map(|path| {
            text += &format!(
                "\nThe configuration is in {}. It changes nothing until you remove dry_run.\n",
                path.display()
            );
            std::fs::write(path, file::configuration(&found, &survey, args.max_wait))
                .with_context(|| format!("cannot write {}", path.display()))
        });
    let json = json!({
        "services": found, "left_out": survey.left, "other_workers": survey.other_workers, "unclaimed_queues": survey.unclaimed,
        "total_saving": total, "notes": survey.notes, "needs_log_in": survey.needs_log_in,
    });
    Ok(Output::new(text, json)?.failing_with(
        written
            .and_then(Result::err)
            .map(|error| format!("{error:#}")),
    ))
}

fn describe(found: &[Found], survey: &Survey, total: f64, args: &Args) -> String {
    let dollars = |dollars: Option<f64>, task_hours: Option<f64>| match (dollars, task_hours) {
        (Some(dollars), _) => format!("{dollars:.0}"),
        (None, Some(hours)) => format!("{hours:.0} task-hours"),
        (None, None) => "-".into(),
    };
    let rows = found.iter().map(|one| {
        vec![
            format!("{}/{}", one.cluster, one.service),
            one.pairing.queues.join(", "),
            format!(
                "{}: {}",
                json!(one.pairing.confidence).as_str().unwrap_or_default(),
                one.pairing.evidence
            ),
            format!("{} to {}", one.min_tasks, one.max_tasks),
            dollars(one.dollars_now, one.task_hours_now),
            dollars(one.saving, one.task_hours_saved),
            one.pairing
                .doubt
                .as_ref()
                .map_or(one.note.clone(), |doubt| format!("not safe: {doubt}")),
        ]
    });
    let mut text = table(
        &[
            "service",
            "queue",
            "paired",
            ">tasks",
            ">$ a month now",
            ">$ saved",
            "",
        ],
        rows,
    );
    text += &format!(
        "\nIn all, those worth moving would save ${total:.0} a month. Savings are estimates from {} days, for 95% within {} and one message \
         at a time in each task, at Fargate's list prices and net of headroom's own bill. A service that is not on Fargate has no known price, so it shows task-hours and is not in that sum.\n",
        args.days, args.max_wait
    );
    if !survey.left.is_empty() {
        text += &format!(
            "\n{}",
            table(
                &["left out", "because"],
                survey
                    .left
                    .iter()
                    .map(|one| vec![one.service.clone(), one.reason.clone()])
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
