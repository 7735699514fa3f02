//! `headroom-scaler`: one tick an invocation, or several.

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
use crate::config::{List, parse_tick};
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

impl Function {
    async fn invoke(&mut self, allowed: Duration) -> Result<Value, Error> {
        let (start, end) = (Instant::now(), Instant::now() + allowed);
        self.aws.allow(allowed);
        let read = async |path: &str| self.aws.documents(path).await;
        let mut problems = self.source.refresh(read, List::Services, Timestamp::now().as_second()).await;
        let interval = interval().unwrap_or_else(|problem| {
            problems.push(problem);
            MINUTE
        });
        problems.iter().for_each(|problem| tracing::error!("{problem}"));

        let services = &self.source.config.services;
        let (mut ticks, mut changed, mut errors, mut at_risk) = (0, 0, problems.len(), 0);
        let mut next = Some(start);
        while let Some(begin) = next {
            sleep_until(begin).await;
            ticks += 1;
            let following = (start + interval * ticks).max(Instant::now() + interval / 2);
            next = Some(following)
                .filter(|&following| following + SHORTEST_TICK <= end && following + interval / 2 < start + MINUTE);
            self.aws.allow(next.unwrap_or(end) - Instant::now());
            let records = self.scaler.tick(&self.aws, services, Timestamp::now().as_second()).await;
            records.iter().for_each(log_record);
            changed += records.iter().filter(|record| record.action == Action::Changed).count();
            errors += records.iter().filter(|record| !record.errors.is_empty()).count();
            at_risk = records.iter().filter(|record| record.promise_at_risk()).count();
        }
        log::metrics("scaler", &[("Errors", errors as f64), ("PromisesAtRisk", at_risk as f64)]);
        match problems.into_iter().next().filter(|_| services.is_empty()) {
            Some(problem) => Err(problem.into()),
            None => Ok(json!({ "services": services.len(), "ticks": ticks, "changed": changed, "errors": errors })),
        }
    }
}

fn interval() -> Result<Duration, String> {
    let Some(text) = variable("HEADROOM_TICK") else { return Ok(MINUTE) };
    parse_tick(&text).map(Duration::from_secs).map_err(|remedy| format!("HEADROOM_TICK: {text:?}: {remedy}"))
}

fn log_record(record: &Record) {
    let level = match (record.errors.is_empty(), record.warnings.is_empty()) {
        (false, _) => Level::ERROR,
        (true, false) => Level::WARN,
        (true, true) => Level::INFO,
    };
    log::record(level, &format!("{} {}", record.headline(), record.why()), record);
}
