//! `headroom-scaler`.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::Level;

use super::environment::{namespace, time_allowed, variable};
use super::log;
use super::settings::Settings;
use super::ticks::{self, SHORTEST_TICK, Trigger};
use super::trouble::Trouble;
use crate::aws::Aws;
use crate::cloudwatch::Process;
use crate::config::{Config, List};
use crate::formats::{Action, Record};
use crate::scaler::Mode;

/// Serves Lambda's invocations of the scaler until the process is ended.
pub async fn run_scaler() -> Result<(), Error> {
    log::start();
    let interval = ticks::within_the_minute()
        .ok()
        .flatten()
        .map(|(interval, _)| interval.as_secs() as i64);
    let scaler = Process::new(namespace(), Mode::Live).ticking_every(interval);
    let function = Function {
        aws: Aws::from_env().await,
        settings: Settings::from_env(),
        scaler,
        trouble: Trouble::default(),
    };
    let function = Mutex::new(function);
    let handler = async |event: LambdaEvent<Value>| {
        function
            .lock()
            .await
            .invoke(&event.payload, time_allowed(&event.context))
            .await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

struct Function {
    aws: Aws,
    settings: Settings,
    scaler: Process,
    trouble: Trouble,
}

impl Function {
    async fn invoke(&mut self, event: &Value, allowed: Duration) -> Result<Value, Error> {
        let (start, now) = (Instant::now(), Timestamp::now().as_second());
        let trigger = Trigger::of(event, now);
        let allowed = match trigger {
            Trigger::Minute => allowed,
            Trigger::Until(end) => allowed.min(Duration::from_secs((end - now) as u64)),
            Trigger::Stale => {
                return Ok(json!({ "services": 0, "ticks": 0, "changed": 0, "errors": 0 }));
            }
        };
        let (records, mut problems) = self.tick(start + allowed).await;
        records
            .iter()
            .filter(|record| record.is_worth_logging())
            .for_each(log_record);
        if records.iter().any(|record| record.opens_minute) {
            self.trouble.report(
                &records,
                variable("HEADROOM_ALARMS").is_some_and(|value| value == "true"),
                now,
            );
        }

        if records.is_empty() && problems.is_empty() {
            tracing::warn!("the configuration lists no service, so nothing is scaled");
        }
        if trigger == Trigger::Minute {
            self.aws
                .allow(allowed.saturating_sub(start.elapsed()).min(SHORTEST_TICK));
            if !records.is_empty() {
                problems.extend(self.trigger_further_ticks(now).await.err());
            }
            problems
                .iter()
                .for_each(|problem| tracing::error!("{problem}"));
        }
        let count =
            |test: fn(&Record) -> bool| records.iter().filter(|record| test(record)).count();
        let errors = count(|record| !record.errors.is_empty()) + problems.len();
        log::metrics(
            "scaler",
            &[
                ("Errors", errors as f64),
                ("PromisesAtRisk", count(Record::promise_at_risk) as f64),
            ],
        );
        let changed = count(|record| record.action == Action::Changed);
        // A failed invocation would have SQS deliver its message again.
        match problems
            .into_iter()
            .next()
            .filter(|_| records.is_empty() && trigger == Trigger::Minute)
        {
            Some(problem) => Err(problem.into()),
            None => Ok(
                json!({ "services": records.len(), "ticks": 1, "changed": changed, "errors": errors }),
            ),
        }
    }

    /// With what is wrong with the configuration.
    ///
    /// Another process may have a newer configuration. Where that could matter, this one makes sure of its own before
    /// it acts, and reads again if that was out of date.
    async fn tick(&mut self, end: Instant) -> (Vec<Record>, Vec<String>) {
        let Self {
            aws,
            settings,
            scaler,
            ..
        } = self;
        let documents = async |path: &str| aws.documents(path).await;
        let (now, left) = (Timestamp::now().as_second(), || {
            end.saturating_duration_since(Instant::now())
        });
        aws.allow(left());
        let (was_read_before, texts) = (!settings.is_due(now), settings.documents().to_vec());
        let work = async |config: &Config| {
            aws.allow(left());
            let read = scaler
                .read(&*aws, &config.services, Timestamp::now().as_second())
                .await;
            let newer = if was_read_before && scaler.may_be_overtaken(&read) {
                Settings::newer_than(&texts, documents).await
            } else {
                None
            };
            match newer {
                Some(documents) => Err(documents),
                None => Ok(scaler.act(&*aws, &read).await),
            }
        };
        match settings
            .with(documents, (List::Services, now, left()), work)
            .await
        {
            (Ok(records), problems) => (records, problems),
            (Err(newer), _) => {
                settings.replace(newer, now);
                aws.allow(left());
                let work = async |config: &Config| {
                    scaler
                        .tick(&*aws, &config.services, Timestamp::now().as_second())
                        .await
                };
                settings
                    .with(documents, (List::Services, now, left()), work)
                    .await
            }
        }
    }

    async fn trigger_further_ticks(&self, began: i64) -> Result<(), String> {
        let Some((interval, queue)) = ticks::within_the_minute()? else {
            return Ok(());
        };
        let messages = ticks::messages(began, interval, Timestamp::now().as_second());
        self.aws
            .send_later(&queue, &messages)
            .await
            .map_err(|failure| failure.message)
    }
}

fn log_record(record: &Record) {
    let level = match (record.errors.is_empty(), record.warnings.is_empty()) {
        (false, _) => Level::ERROR,
        (true, false) => Level::WARN,
        (true, true) => Level::INFO,
    };
    log::record(
        level,
        &format!("{} {}", record.headline(), record.why()),
        record,
    );
}
