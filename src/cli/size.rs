//! `headroom size`, which finds the fewest tasks that keep a promise under steady traffic.

use anyhow::ensure;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, percent, table};
use super::values;
use crate::control::erlang::Steady;
use crate::units::Seconds;

const MAX_LOAD: f64 = 1e7;
/// How many counts are shown on either side of the answer.
const NEIGHBOURS: u32 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Arrivals, such as 200/h, 30/min or 5/s
    #[arg(long, value_parser = values::rate)]
    rate: f64,
    /// The mean time that a message takes
    #[arg(long, value_name = "DURATION", value_parser = values::service_time)]
    service_time: Seconds,
    /// How long a message may wait
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::max_wait)]
    max_wait: Seconds,
    /// The percentage of messages that start within it
    #[arg(long, default_value = "95", value_parser = values::percentile)]
    percentile: f64,
    /// Messages that one task works on at once
    #[arg(long, default_value = "1", value_parser = values::concurrency)]
    concurrency: u32,
}

/// What one count of tasks would give.
#[derive(Serialize)]
struct Outcome {
    tasks: u32,
    /// The chance that a message finds an idle worker.
    idle_worker: f64,
    /// The share of messages that start within `max_wait`.
    on_time: f64,
    /// The share of the time for which a worker is busy.
    utilisation: f64,
}

pub fn run(args: &Args) -> anyhow::Result<Output> {
    let load = args.rate * args.service_time.0;
    ensure!(
        load <= MAX_LOAD,
        "that traffic keeps more than {MAX_LOAD} workers busy; check --rate and --service-time"
    );
    let steady = Steady {
        load,
        service_time: args.service_time.0,
    };
    let answer = steady
        .workers(args.max_wait.0, 1.0 - args.percentile / 100.0)
        .div_ceil(args.concurrency);
    let outcome = |tasks: u32| {
        let workers = tasks * args.concurrency;
        Outcome {
            tasks,
            idle_worker: 1.0 - steady.wait_chance(workers),
            on_time: 1.0 - steady.late_chance(workers, args.max_wait.0),
            utilisation: (load / f64::from(workers)).min(1.0),
        }
    };
    let outcomes: Vec<Outcome> = (answer.saturating_sub(NEIGHBOURS).max(1)..=answer + NEIGHBOURS)
        .map(outcome)
        .collect();
    let text = format!(
        "{answer} task{}, for {}% of messages to start within {}. On average {load:.1} workers are busy.\n\n{}",
        if answer == 1 { "" } else { "s" },
        args.percentile,
        args.max_wait,
        outcome_table(&outcomes, answer)
    );
    Output::new(
        text,
        json!({ "tasks": answer, "load": load, "counts": outcomes }),
    )
}

/// Lays the outcomes out as a table, and marks the row of the `answer`.
fn outcome_table(outcomes: &[Outcome], answer: u32) -> String {
    let headings = [
        ">tasks",
        ">a worker is idle",
        ">on time",
        ">utilisation",
        "",
    ];
    let rows = outcomes.iter().map(|outcome| {
        let mark = if outcome.tasks == answer {
            "<- the fewest that keep the promise"
        } else {
            ""
        };
        vec![
            outcome.tasks.to_string(),
            percent(outcome.idle_worker),
            percent(outcome.on_time),
            percent(outcome.utilisation),
            mark.into(),
        ]
    });
    table(&headings, rows)
}
