//! `headroom backtest` replays a queue's history through the scaler.

use anyhow::bail;
use jiff::Timestamp;

use super::capacity::jobs_in_words;
use super::records::DEFAULT_LOG_GROUP;
use super::replay::{Replay, queue_names, workers_concurrency};
use super::yearly;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress};
use crate::cli::study::{Actual, Study};
use crate::cli::workload::{Workload, plain_service};
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::cloudwatch::counters::Origin;
use crate::config::ServiceConfig;
use crate::scaler::Target;
use crate::series::Range;
use crate::units::{DAY, MINUTE, Seconds};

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

/// Returns the configuration's service, or one that is made from the flags.
async fn chosen_service(args: &Args) -> anyhow::Result<ServiceConfig> {
    let service = args.service.as_deref();
    if args.access.has_config() || (args.queue.is_empty() && service.is_some()) {
        return args.access.service(service).await;
    }
    if args.queue.is_empty() {
        bail!("there is nothing to replay; pass --queue NAME, or a configuration");
    }
    plain_service(&args.cluster, service.unwrap_or("worker"), &args.queue)
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let workload = &args.workload;
    args.access.guard_inputs(workload.report.as_deref(), &[])?;
    let mut config = workload.apply(chosen_service(&args).await?)?;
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
    let stated_by_workers = match &service {
        Some(service) if workload.concurrency.is_none() => {
            workers_concurrency(&aws, &config, service, &args.log_group, now).await
        }
        _ => None,
    };
    if let Some(jobs) = stated_by_workers {
        config.rules.concurrency = jobs;
        config.rules.finds_concurrency = false;
    }
    let range = Range::last(args.days * DAY.whole(), MINUTE.whole(), now);
    let replay = Replay::read(
        &aws,
        &config,
        service.as_ref(),
        (&args.namespace, range),
        workload,
    )
    .await?;
    config.rules.concurrency = replay.capacity.concurrency;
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
    let mut study = Study::run(
        format!("Queue {}", queue_names(&config)),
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
    study.assumptions.extend(match stated_by_workers {
        Some(jobs) if jobs != stated => Some(format!(
            "A task runs {} at once, as its workers say, and not {stated}; --concurrency replaces it.",
            jobs_in_words(jobs)
        )),
        None if !config.source().keeps_history() && workload.concurrency.is_none() => {
            let jobs = config.rules.concurrency;
            Some(format!("No worker has confirmed the concurrency of {jobs}; --concurrency replaces it."))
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

/// Returns the promises that are priced beside this one.
fn other_promises(Seconds(max_wait): Seconds) -> Vec<Seconds> {
    let others = if max_wait < 4.0 {
        [10.0, 60.0, 300.0]
    } else {
        [(max_wait / 2.0).round(), max_wait * 2.0, max_wait * 10.0]
    };
    others.map(Seconds).into()
}
