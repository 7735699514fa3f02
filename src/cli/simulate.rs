//! `headroom simulate`.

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
    reading: trace::Reading,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let workload = &args.workload;
    let service = workload.apply(match args.access.has_config() || args.service.is_some() {
        true => args.access.service(args.service.as_deref()).await?,
        false => plain_service("simulated", "worker", &["jobs".into()])?,
    })?;
    args.access
        .guard_inputs(workload.report.as_deref(), &args.trace)?;
    let promises = service.earlier_promises.len() + 1;
    ensure!(
        args.trace.len() == promises || (promises, args.trace.len()) == (1, 0),
        "pass one --trace for each promise, in the order of the queues; the service has {promises}"
    );
    let read = args
        .trace
        .iter()
        .map(|path| trace::read(path, &args.reading));
    let (mut traffic, notes): (Vec<Traffic>, Vec<String>) = read.collect::<anyhow::Result<_>>()?;
    let names: Vec<_> = args
        .trace
        .iter()
        .map(|path| path.file_name().unwrap_or_default().to_string_lossy())
        .collect();
    let (title, note) = if traffic.is_empty() {
        ("A generated day".into(), None)
    } else {
        (names.join(", "), Some(notes.join("\n")))
    };
    traffic = if traffic.is_empty() {
        vec![generated_day(workload.seed)]
    } else {
        trace::over_one_period(&traffic)?
    };
    let workers = Workers::new(
        workload
            .stated_service_time(&service)
            .unwrap_or(DEFAULT_SERVICE_TIME),
        workload
            .stated_startup_time(&service)
            .unwrap_or(DEFAULT_STARTUP_TIME),
    );
    let workers = if args.trace.is_empty() {
        Workers {
            clump: DAY_CLUMP,
            variation: Some(DAY_VARIATION),
            ..workers
        }
    } else {
        workers
    };
    let queues = workload.played(traffic, &service);
    let scenario = workload.scenario(&queues, &service, workers);
    let study = Study::run(
        title,
        &scenario,
        args.compare || workload.report.is_some(),
        &[],
        workload.task_price,
    )?;
    Ok(Output {
        note,
        ..study.present(workload.report.as_deref())?
    })
}
