//! `headroom backtest`.

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::access::Access;
use super::output::{Output, progress};
use super::past::Past;
use super::prices::{self, SMALLEST_TASK};
use super::study::{Actual, Study};
use super::trace;
use super::workload::{Workload, plain_service};
use crate::aws::Aws;
use crate::config::ServiceConfig;
use crate::control::DEFAULT_STARTUP_TIME;
use crate::control::Seconds;
use crate::scaler::{Cloud, DEFAULT_NAMESPACE, Range, Service};
use crate::sim::{Played, Shield, Workers};

#[derive(clap::Args)]
pub struct Args {
    /// The queue's name, URL or ARN, when there is no configuration; several are one workload
    #[arg(long, num_args = 1.., conflicts_with_all = ["config", "config_path"])]
    queue: Vec<String>,
    /// The ECS service, for its task counts, price and start-up time; or which one of the configuration
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// The service's cluster, when there is no configuration
    #[arg(long, default_value = "default", requires = "service", conflicts_with_all = ["config", "config_path"])]
    cluster: String,
    /// How far back to read
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(i64).range(1..=14))]
    days: i64,
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let workload = &args.workload;
    args.access.guard_inputs(workload.report.as_deref(), &[])?;
    let config = match (args.access.has_config(), args.queue.is_empty()) {
        (true, _) => args.access.service(args.service.as_deref()).await?,
        (false, false) => plain_service(&args.cluster, args.service.as_deref().unwrap_or("worker"), &args.queue)?,
        (false, true) => bail!("there is nothing to replay; pass --queue NAME, or a configuration"),
    };
    let replayed = workload.apply(config.clone())?;
    let queues = config.queues.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");

    let aws = args.access.connect().await?;
    let reading = progress("Reading history", None);
    let now = Timestamp::now().as_second();
    let mut visibility_timeout = u32::MAX;
    for queue in &config.queues {
        visibility_timeout = visibility_timeout.min(aws.depth(queue).await?.visibility_timeout);
    }
    let named = args.access.has_config() || args.service.is_some();
    let service = if named { Some(aws.services(&[&config], now).await.remove(0)?) } else { None };
    let account = service.as_ref().and_then(|service| service.account.as_deref());
    let range = Range::last(args.days * 86_400, 60, now);
    let past = Past::read(&aws, &config, account, named.then_some(&args.namespace), range).await?;
    let sent: Vec<(i64, f64)> =
        past.minutes.iter().filter_map(|minute| Some((minute.start, minute.sent?.round()))).collect();
    if sent.iter().all(|&(_, count)| count == 0.0) {
        bail!(
            "CloudWatch has no history of messages sent to {queues} in the last {} days; check the region, or try `headroom simulate`",
            args.days
        );
    }
    let traffic = trace::from_minutes(&sent)?;

    let mut assumptions = Vec::new();
    let service_time = match workload.stated_service_time(&config) {
        Some(stated) => stated,
        None => {
            assumptions.push(
                "The service time is estimated from messages in flight and deleted; --service-time replaces it.".into(),
            );
            let estimate = past.service_time(replayed.rules.concurrency, visibility_timeout);
            estimate.with_context(|| {
                format!("the history of {queues} shows no messages being worked on; pass --service-time")
            })?
        }
    };
    let startup_time = match workload.stated_startup_time(&config) {
        Some(stated) => stated,
        None => startup_time(&aws, named.then_some(&config), &mut assumptions).await?,
    };
    let price = match workload.task_price {
        Some(stated) => stated,
        None => price(&aws, service.as_ref(), &mut assumptions).await?,
    };
    let mut workers =
        Workers { visibility_timeout: Seconds(visibility_timeout.into()), ..Workers::new(service_time, startup_time) };
    if let Some(service) = &service {
        let stop = aws.stop_facts(&config, service).await?;
        (workers.stop_timeout, workers.fargate) = (stop.timeout.unwrap_or(workers.stop_timeout), stop.fargate);
        if stop.agent {
            workers.shield = Shield::Agent;
        } else if aws.protected_tasks(&config).await? > 0 {
            workers.shield = Shield::Protection;
        }
    }
    drop(reading);

    let played = [workload.played(traffic, &replayed)];
    let scenario = workload.scenario(&played, &replayed, workers);
    let others = replayed.rules.promise().map_or(Vec::new(), |promise| other_promises(promise.max_wait));
    let mut study = Study::run(format!("Queue {queues}"), &scenario, true, &others, Some(price));
    study.actual = actual(&past, &played[0], price, &mut assumptions);
    study.assumptions.append(&mut assumptions);
    study.present(workload.report.as_deref())
}

fn other_promises(Seconds(max_wait): Seconds) -> Vec<Seconds> {
    let others =
        if max_wait < 4.0 { [10.0, 60.0, 300.0] } else { [(max_wait / 2.0).round(), max_wait * 2.0, max_wait * 10.0] };
    others.map(Seconds).into()
}

async fn startup_time(
    aws: &Aws,
    service: Option<&ServiceConfig>,
    assumptions: &mut Vec<String>,
) -> anyhow::Result<Seconds> {
    let measured = match service {
        Some(service) => Seconds::median(aws.startup_times(service).await?).filter(|&time| time >= Seconds::ZERO),
        None => None,
    };
    assumptions.push(match measured {
        Some(_) => "The start-up time is that of the tasks running now; --startup-time replaces it.".into(),
        None => format!(
            "No task was there to time, so one is taken to start in {}; --startup-time replaces it.",
            DEFAULT_STARTUP_TIME
        ),
    });
    Ok(measured.unwrap_or(DEFAULT_STARTUP_TIME))
}

async fn price(aws: &Aws, service: Option<&Service>, assumptions: &mut Vec<String>) -> anyhow::Result<f64> {
    let defined = match service.and_then(|service| service.task_definition.as_ref()) {
        Some(definition) => aws.task_size(definition).await?,
        None => None,
    };
    let origin = if defined.is_some() { "as defined" } else { "the smallest size, for want of a definition" };
    let size = defined.unwrap_or(SMALLEST_TASK);
    let (vcpu, gigabytes, price) = (size.vcpu, size.gigabytes, prices::task_hour(&size));
    assumptions.push(format!(
        "A task has {vcpu} vCPU and {gigabytes} GB ({origin}), at Fargate's us-east-1 list price of ${price:.4} an hour; \
         --task-price replaces it."
    ));
    Ok(price)
}

fn actual(
    past: &Past,
    Played { traffic, max_wait, .. }: &Played,
    price: f64,
    assumptions: &mut Vec<String>,
) -> Option<Actual> {
    let recorded = past
        .tasks
        .as_ref()
        .map(|(tasks, source)| (tasks.range(traffic.start..traffic.start + traffic.duration()), source));
    let Some((tasks, source)) = recorded.filter(|(tasks, _)| tasks.clone().next().is_some()) else {
        assumptions.push(
            "No task counts were found, so what really ran is not shown; --cluster and --service say where to look."
                .into(),
        );
        return None;
    };
    let (minutes, task_minutes) = tasks.fold((0, 0.0), |(minutes, sum), (_, count)| (minutes + 1, sum + count));
    let task_hours = task_minutes / f64::from(minutes) * traffic.duration() as f64 / 3600.0;
    assumptions.push(format!(
        "What really ran comes from {source}, recorded for {minutes} of {} minutes; the rest count at that mean. Its share on \
         time is an estimate from SQS's counts of each minute.",
        traffic.minutes.len()
    ));
    Some(Actual { task_hours, dollars: task_hours * price, on_time: past.on_time(*max_wait), interrupted: None })
}
