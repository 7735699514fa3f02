//! `headroom-scaler`: one tick an invocation, or several.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use tracing::Level;

use super::source::Source;
use super::{log, namespace, time_allowed, variable};
use crate::aws::Aws;
use crate::config::{Config, List, parse_duration, parse_tick};
use crate::scaler::{Action, Mode, Record, Scaler};

const MINUTE: Duration = Duration::from_secs(60);
/// A tick is not begun with less time than this left.
const SHORTEST_TICK: Duration = Duration::from_secs(5);

/// Serves Lambda's invocations of the scaler until the process is ended.
pub async fn run_scaler() -> Result<(), Error> {
    log::start();
    let function = Function {
        aws: Aws::from_env().await,
        source: Source::from_env(),
        scaler: Scaler::new(namespace(), Mode::Live),
    };
    let function = Mutex::new(function);
    // The event says only that it is time: the time itself comes from the clock.
    let handler =
        async |event: LambdaEvent<IgnoredAny>| function.lock().await.invoke(time_allowed(&event.context)).await;
    lambda_runtime::run(service_fn(&handler)).await
}

struct Function {
    aws: Aws,
    source: Source,
    scaler: Scaler,
}

#[derive(Default)]
struct Totals {
    services: usize,
    ticks: u32,
    changed: usize,
    errors: usize,
    at_risk: usize,
}

impl Function {
    async fn invoke(&mut self, allowed: Duration) -> Result<Value, Error> {
        let (Self { aws, source, scaler }, start) = (self, Instant::now());
        aws.allow(allowed);
        let interval = interval();
        let every = *interval.as_ref().unwrap_or(&MINUTE);
        let work = async |config: &Config| run_ticks(aws, scaler, config, start..start + allowed, every).await;
        let when = (List::Services, Timestamp::now().as_second(), allowed);
        let (totals, mut problems) = source.with(async |path| aws.documents(path).await, when, work).await;
        let Totals { services, ticks, changed, errors, at_risk } = totals;
        if services == 0 && problems.is_empty() {
            tracing::warn!("the configuration lists no service, so nothing is scaled");
        }
        problems.extend(interval.err());
        problems.iter().for_each(|problem| tracing::error!("{problem}"));
        let errors = errors + problems.len();
        log::metrics("scaler", &[("Errors", errors as f64), ("PromisesAtRisk", at_risk as f64)]);
        match problems.into_iter().next().filter(|_| services == 0) {
            Some(problem) => Err(problem.into()),
            None => Ok(json!({ "services": services, "ticks": ticks, "changed": changed, "errors": errors })),
        }
    }
}

async fn run_ticks(
    aws: &Aws,
    scaler: &mut Scaler,
    config: &Config,
    Range { start, end }: Range<Instant>,
    interval: Duration,
) -> Totals {
    let mut totals = Totals { services: config.services.len(), ..Totals::default() };
    let mut next = Some(start);
    while let Some(begin) = next {
        sleep_until(begin).await;
        totals.ticks += 1;
        let following = (start + interval * totals.ticks).max(Instant::now() + interval / 2);
        next = Some(following)
            .filter(|&following| following + SHORTEST_TICK <= end && following + interval / 2 < start + MINUTE);
        aws.allow(next.unwrap_or(end) - Instant::now());
        let records = scaler.tick(aws, &config.services, Timestamp::now().as_second()).await;
        records.iter().for_each(log_record);
        if totals.ticks == 1 && variable("HEADROOM_ALARMS").is_some_and(|value| value == "true") {
            records.iter().for_each(name_trouble);
        }
        totals.changed += records.iter().filter(|record| record.action == Action::Changed).count();
        totals.errors += records.iter().filter(|record| !record.errors.is_empty()).count();
        totals.at_risk = records.iter().filter(|record| record.promise_at_risk()).count();
    }
    totals
}

fn interval() -> Result<Duration, String> {
    let Some(text) = variable("HEADROOM_TICK") else { return Ok(MINUTE) };
    let seconds = parse_tick(&text).map_err(|remedy| format!("HEADROOM_TICK: {text:?}: {remedy}"))?;
    if parse_duration(&text) != Ok(seconds as f64) {
        tracing::warn!("HEADROOM_TICK: {text:?} does not go evenly into a minute, so ticks are {seconds}s apart");
    }
    Ok(Duration::from_secs(seconds))
}

/// Metrics that exist only while a service is in trouble, so that an alarm can name it, and they cost nothing otherwise.
fn name_trouble(record: &Record) {
    let service = [("Cluster", record.cluster.as_str()), ("Service", &record.service)];
    for late in record.late().filter(|_| !record.dry_run) {
        log::metrics_of(
            &[&service[..], &[("Queue", late.queue.as_deref().unwrap_or("all"))]].concat(),
            &[("Late", 1.0)],
        );
    }
    for (name, count) in [("Failing", record.errors.len() as f64), ("HeldTasks", f64::from(record.held_tasks()))] {
        if count > 0.0 {
            log::metrics_of(&service, &[(name, count)]);
        }
    }
}

fn log_record(record: &Record) {
    let level = match (record.errors.is_empty(), record.warnings.is_empty()) {
        (false, _) => Level::ERROR,
        (true, false) => Level::WARN,
        (true, true) => Level::INFO,
    };
    log::record(level, &format!("{} {}", record.headline(), record.why()), record);
}
