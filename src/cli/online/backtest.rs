//! `headroom backtest`.

use anyhow::bail;
use jiff::Timestamp;

use super::records::DEFAULT_LOG_GROUP;
use super::replay::{Replay, workers_concurrency};
use super::yearly;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress};
use crate::cli::study::{Actual, Study};
use crate::cli::workload::{Workload, plain_service};
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::cloudwatch::counters::Origin;
use crate::scaler::Target;
use crate::series::Range;
use crate::units::Seconds;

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
    /// The scaler's log group, for a broker that cannot be reached from here
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let workload = &args.workload;
    args.access.guard_inputs(workload.report.as_deref(), &[])?;
    let config = match (
        args.access.has_config() || (args.queue.is_empty() && args.service.is_some()),
        args.queue.is_empty(),
    ) {
        (true, _) => args.access.service(args.service.as_deref()).await?,
        (false, false) => plain_service(
            &args.cluster,
            args.service.as_deref().unwrap_or("worker"),
            &args.queue,
        )?,
        (false, true) => bail!("there is nothing to replay; pass --queue NAME, or a configuration"),
    };
    let mut config = workload.apply(config)?;
    let aws = args.access.connect().await?;
    let reading = progress("Reading history", None);
    let now = Timestamp::now().as_second();
    let named = args.access.has_config() || args.service.is_some();
    let service = if named {
        Some(aws.describe(&[&config.address], now).await.remove(0)?)
    } else {
        None
    };
    let stated = config.rules.concurrency;
    let workers_word = match &service {
        Some(service) if workload.concurrency.is_none() => {
            workers_concurrency(&aws, &config, service, &args.log_group, now).await
        }
        _ => None,
    };
    config.rules.concurrency = workers_word.unwrap_or(stated);
    let range = Range::last(args.days * 86_400, 60, now);
    let replay = Replay::read(
        &aws,
        &config,
        service.as_ref(),
        (&args.namespace, range),
        workload,
    )
    .await?;
    let account = service
        .as_ref()
        .and_then(|service| service.account.as_deref());
    let rushes = yearly::rushes(
        &aws,
        Origin {
            tier: &config.last_tier(),
            account,
            namespace: &args.namespace,
        },
        replay.workers.service_time,
        now,
    )
    .await?;
    drop(reading);

    let scenario = workload.scenario(&replay.played, &config, replay.workers);
    let promise = config.rules.promise().filter(|_| replay.played.len() == 1);
    let others = promise.map_or(Vec::new(), |promise| other_promises(promise.max_wait));
    let queues = config
        .queues
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    let mut study = Study::run(
        format!("Queue {queues}"),
        &scenario,
        true,
        &others,
        replay.price,
    )?;
    let (task_hours, how) = replay.actual_task_hours().unzip();
    let on_time = replay
        .past
        .on_time(scenario.last().max_wait)
        .filter(|_| replay.played.len() == 1);
    study.actual = task_hours.map(|task_hours| Actual {
        task_hours,
        dollars: replay.price.map(|price| price * task_hours),
        on_time,
        interrupted: None,
    });
    study.rushes_last_year = rushes;
    study.assumptions.extend(match workers_word {
        Some(jobs) if jobs != stated => Some(format!(
            "A task runs {jobs} jobs at once, as its workers say, and not {stated}; --concurrency replaces it."
        )),
        None if !config.source().keeps_history() && workload.concurrency.is_none() => {
            Some(format!("No worker has confirmed the concurrency of {stated}; --concurrency replaces it."))
        }
        _ => None,
    });
    study.assumptions.extend(replay.assumptions);
    study.assumptions.push(how.map_or(
        "No task counts were found, so what really ran is not shown; --cluster and --service say where to look.".into(),
        |how| how + " Its share on time is an estimate from the queue's counts of each minute.",
    ));
    study.present(workload.report.as_deref())
}

fn other_promises(Seconds(max_wait): Seconds) -> Vec<Seconds> {
    let others = if max_wait < 4.0 {
        [10.0, 60.0, 300.0]
    } else {
        [(max_wait / 2.0).round(), max_wait * 2.0, max_wait * 10.0]
    };
    others.map(Seconds).into()
}
