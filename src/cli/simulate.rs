//! `headroom simulate`, which plays a trace or a generated day against the scaler.

use std::path::PathBuf;

use anyhow::ensure;

use super::access::Access;
use super::output::Output;
use super::study::Study;
use super::trace;
use super::workload::{Workload, plain_service};
use crate::control::pace::DEFAULT_STARTUP_TIME;
use crate::sim::{Traffic, Workers, generated_day};
use crate::units::Seconds;

const DEFAULT_SERVICE_TIME: Seconds = Seconds(10.0);

pub const HELP: &str =
    "Unless stated, a message takes 10s, and a task starts in 60s and is killed 30s after it is stopped.

Example:
  headroom simulate --trace arrivals.csv --max-wait 30s --service-time 5s --compare";
/// The generated day's messages come five at a time, and its jobs vary more than exponential ones.
const DAY_CLUMP: u32 = 5;
const DAY_VARIATION: f64 = 1.2;

#[derive(clap::Args)]
pub struct Args {
    /// Arrivals to play: `timestamp,arrivals`, a CloudWatch export, or one timestamp a message.
    /// Where each queue has a promise, give one for each, in their order
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// Also play models of a fixed count, target tracking and KEDA
    #[arg(long)]
    compare: bool,
    /// Which service of the configuration
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    trace_options: trace::Options,
    #[command(flatten)]
    access: Access,
}

/// The traffic to play, and what the output says about it.
struct Input {
    title: String,
    /// The traffic of each tier.
    traffic: Vec<Traffic>,
    /// How the traces were read.
    note: Option<String>,
}

impl Input {
    fn generated(seed: u64) -> Self {
        Self {
            title: "A generated day".into(),
            traffic: vec![generated_day(seed)],
            note: None,
        }
    }

    fn from_traces(paths: &[PathBuf], options: &trace::Options) -> anyhow::Result<Self> {
        let mut names = Vec::new();
        let mut traffic = Vec::new();
        let mut notes = Vec::new();
        for path in paths {
            let trace = trace::read(path, options)?;
            names.push(path.file_name().unwrap_or_default().to_string_lossy());
            traffic.push(trace.traffic);
            notes.push(trace.note);
        }
        Ok(Self {
            title: names.join(", "),
            traffic: trace::over_one_period(&traffic)?,
            note: Some(notes.join("\n")),
        })
    }
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let workload = &args.workload;
    let service = if args.access.has_config() || args.service.is_some() {
        args.access.service(args.service.as_deref()).await?
    } else {
        plain_service("simulated", "worker", &["jobs".into()])?
    };
    let mut service = workload.apply(service)?;
    // No history shows a concurrency here, so the default of 1 counts as stated.
    service.rules.finds_concurrency = false;
    args.access
        .guard_inputs(workload.report.as_deref(), &args.trace)?;
    let promises = service.tier_count();
    ensure!(
        args.trace.len() == promises || (promises == 1 && args.trace.is_empty()),
        "pass one --trace for each promise, in the order of the queues; the service has {promises}"
    );
    let input = if args.trace.is_empty() {
        Input::generated(workload.seed)
    } else {
        Input::from_traces(&args.trace, &args.trace_options)?
    };
    let mut workers = Workers::new(
        workload
            .stated_service_time(&service)
            .unwrap_or(DEFAULT_SERVICE_TIME),
        workload
            .stated_startup_time(&service)
            .unwrap_or(DEFAULT_STARTUP_TIME),
    );
    if args.trace.is_empty() {
        workers.clump = DAY_CLUMP;
        workers.variation = Some(DAY_VARIATION);
    }
    let queues = workload.played(input.traffic, &service);
    let scenario = workload.scenario(&queues, &service, workers);
    let study = Study::run(
        input.title,
        &scenario,
        args.compare || workload.report.is_some(),
        &[],
        workload.task_price.or(scenario.service.task_price),
    )?;
    Ok(Output {
        note: input.note,
        ..study.present(workload.report.as_deref())?
    })
}
