//! `headroom-scaler`.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use tracing::Level;

use super::environment::{namespace, time_allowed, variable};
use super::log;
use super::settings::Settings;
use super::ticks::{self, MINUTE, SHORTEST_TICK, Trigger};
use super::trouble::Trouble;
use crate::aws::Aws;
use crate::config::{Config, List};
use crate::scaler::{Action, Mode, Record, Scaler};

/// Serves Lambda's invocations of the scaler until the process is ended.
pub async fn run_scaler() -> Result<(), Error> {
    log::start();
    let ticker = Ticker { scaler: Scaler::new(namespace(), Mode::Live), trouble: Trouble::default() };
    let function = Mutex::new(Function { aws: Aws::from_env().await, settings: Settings::from_env(), ticker });
    let handler = async |event: LambdaEvent<Value>| {
        function.lock().await.invoke(&event.payload, time_allowed(&event.context)).await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

struct Function {
    aws: Aws,
    settings: Settings,
    ticker: Ticker,
}

struct Ticker {
    scaler: Scaler,
    trouble: Trouble,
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
    async fn invoke(&mut self, event: &Value, allowed: Duration) -> Result<Value, Error> {
        let (Self { aws, settings, ticker }, start, now) = (self, Instant::now(), Timestamp::now().as_second());
        let trigger = Trigger::of(event, now);
        let allowed = match trigger {
            Trigger::Minute => allowed,
            Trigger::Until(end) => allowed.min(Duration::from_secs((end - now) as u64)),
            Trigger::Stale => return Ok(json!({ "services": 0, "ticks": 0, "changed": 0, "errors": 0 })),
        };
        aws.allow(allowed);
        let (interval, queue) =
            (if trigger == Trigger::Minute { ticks::interval() } else { Ok(MINUTE) }, variable("HEADROOM_TICK_QUEUE"));
        let every = *interval.as_ref().unwrap_or(&MINUTE);
        let work = async |config: &Config| {
            ticker.run(aws, config, start, allowed, if queue.is_some() { MINUTE } else { every }).await
        };
        let (totals, mut problems) =
            settings.with(async |path| aws.documents(path).await, (List::Services, now, allowed), work).await;
        let Totals { services, ticks, changed, errors, at_risk } = totals;

        if let Some(queue) = queue.filter(|_| services > 0) {
            aws.allow(allowed.saturating_sub(start.elapsed()).min(SHORTEST_TICK));
            let sent = aws.send_later(&queue, &ticks::messages(now, every, Timestamp::now().as_second())).await;
            problems.extend(sent.err().map(|failure| failure.message));
        }
        if services == 0 && problems.is_empty() {
            tracing::warn!("the configuration lists no service, so nothing is scaled");
        }
        problems.extend(interval.err());
        problems.iter().filter(|_| trigger == Trigger::Minute).for_each(|problem| tracing::error!("{problem}"));
        let errors = errors + problems.len();
        log::metrics("scaler", &[("Errors", errors as f64), ("PromisesAtRisk", at_risk as f64)]);
        // A failed invocation would have SQS deliver its message again.
        match problems.into_iter().next().filter(|_| services == 0 && trigger == Trigger::Minute) {
            Some(problem) => Err(problem.into()),
            None => Ok(json!({ "services": services, "ticks": ticks, "changed": changed, "errors": errors })),
        }
    }
}

impl Ticker {
    /// One tick, and with a shorter interval than a minute the others too.
    async fn run(
        &mut self,
        aws: &Aws,
        config: &Config,
        start: Instant,
        allowed: Duration,
        interval: Duration,
    ) -> Totals {
        let mut totals = Totals { services: config.services.len(), ..Totals::default() };
        let (mut next, end) = (Some(start), start + allowed);
        while let Some(begin) = next {
            sleep_until(begin).await;
            totals.ticks += 1;
            let following = (start + interval * totals.ticks).max(Instant::now() + interval / 2);
            next = Some(following)
                .filter(|&following| following + SHORTEST_TICK <= end && following + interval / 2 < start + MINUTE);
            aws.allow(next.unwrap_or(end) - Instant::now());

            let now = Timestamp::now().as_second();
            let records = self.scaler.tick(aws, &config.services, now).await;
            records.iter().filter(|record| record.is_worth_logging()).for_each(log_record);
            if records.iter().any(|record| record.opens_minute) {
                self.trouble.report(&records, variable("HEADROOM_ALARMS").is_some_and(|value| value == "true"), now);
            }
            totals.changed += records.iter().filter(|record| record.action == Action::Changed).count();
            totals.errors += records.iter().filter(|record| !record.errors.is_empty()).count();
            totals.at_risk = records.iter().filter(|record| record.promise_at_risk()).count();
        }
        totals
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
