//! The Lambda function `headroom-scaler`. Each invocation runs one tick, and logs its records and metrics.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::environment::{namespace, time_allowed, variable};
use super::log;
use super::settings::{Outcome, Settings};
use super::ticks::{self, FurtherTicks, SHORTEST_TICK, Trigger};
use super::trouble::Trouble;
use crate::aws::Aws;
use crate::cloudwatch::Process;
use crate::config::{Config, Document, List};
use crate::formats::{Action, Record};
use crate::scaler::Mode;

/// Serves Lambda's invocations of the scaler until the process is ended.
pub async fn run_scaler() -> Result<(), Error> {
    crate::log::start();
    // A bad interval is reported by each minute's invocation.
    let further_ticks = FurtherTicks::from_env().ok().flatten();
    let interval = further_ticks.map(|ticks| ticks.interval.as_secs() as i64);
    let process = Process::new(namespace(), Mode::Live).ticking_every(interval);
    let function = Function {
        aws: Aws::from_env().await,
        settings: Settings::from_env(),
        process,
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

/// The function's state, which lasts from one invocation to the next while Lambda keeps the process.
struct Function {
    aws: Aws,
    settings: Settings,
    process: Process,
    trouble: Trouble,
}

/// A tick stopped before it acted, because the configuration had changed.
struct Outdated {
    newer_parameters: Vec<Document>,
}

impl Function {
    /// Handles one invocation within the time `allowed`, and returns the function's response.
    async fn invoke(&mut self, event: &Value, allowed: Duration) -> Result<Value, Error> {
        let start = Instant::now();
        let now = Timestamp::now().as_second();
        let trigger = Trigger::of(event, now);
        let allowed = match trigger {
            Trigger::Minute => allowed,
            Trigger::Until(end) => allowed.min(Duration::from_secs((end - now) as u64)),
            Trigger::Stale => {
                return Ok(json!({ "services": 0, "ticks": 0, "changed": 0, "errors": 0 }));
            }
        };
        let deadline = start + allowed;
        let Outcome {
            result: records,
            mut problems,
        } = self.tick(deadline).await;
        self.log_records(&records, now);
        if records.is_empty() && problems.is_empty() {
            tracing::warn!("the configuration lists no service, so nothing is scaled");
        }

        if trigger == Trigger::Minute {
            self.aws.allow(time_until(deadline).min(SHORTEST_TICK));
            if !records.is_empty() {
                problems.extend(self.trigger_further_ticks(now).await.err());
            }
            for problem in &problems {
                tracing::error!("{problem}");
            }
        }

        let count =
            |test: fn(&Record) -> bool| records.iter().filter(|record| test(record)).count();
        let errors = count(|record| !record.errors.is_empty()) + problems.len();
        let at_risk = count(Record::promise_at_risk);
        log::metrics(
            "scaler",
            &[
                ("Errors", errors as f64),
                ("PromisesAtRisk", at_risk as f64),
            ],
        );

        // Only the schedule's invocation may fail, since SQS would deliver a further tick's message again.
        if trigger == Trigger::Minute && records.is_empty() && !problems.is_empty() {
            return Err(problems.remove(0).into());
        }
        let changed = count(|record| record.action == Action::Changed);
        Ok(json!({ "services": records.len(), "ticks": 1, "changed": changed, "errors": errors }))
    }

    /// Runs a tick, and returns its records together with the configuration's problems.
    ///
    /// Another process may have acted on a newer configuration. Where that could matter, this process reads the
    /// parameters again before it acts, and starts the tick over if they have changed.
    async fn tick(&mut self, deadline: Instant) -> Outcome<Vec<Record>> {
        let now = Timestamp::now().as_second();
        let Outcome { result, problems } = self.tick_unless_outdated(now, deadline).await;
        match result {
            Ok(records) => Outcome {
                result: records,
                problems,
            },
            Err(Outdated { newer_parameters }) => {
                self.settings.replace(newer_parameters, now);
                self.tick_unchecked(now, deadline).await
            }
        }
    }

    /// Runs a tick, but stops before acting if the cached configuration proves to be out of date.
    async fn tick_unless_outdated(
        &mut self,
        now: i64,
        deadline: Instant,
    ) -> Outcome<Result<Vec<Record>, Outdated>> {
        let aws = &self.aws;
        let process = &mut self.process;
        let read_parameters = async |path: &str| aws.documents(path).await;
        let is_cached = !self.settings.is_refresh_due(now);
        let cached_parameters = self.settings.parameters().to_vec();
        let tick = async |config: &Config| {
            aws.allow(time_until(deadline));
            let read = process
                .read(aws, &config.services, Timestamp::now().as_second())
                .await;
            if is_cached
                && process.may_be_overtaken(&read)
                && let Some(newer_parameters) =
                    Settings::newer_than(&cached_parameters, read_parameters).await
            {
                return Err(Outdated { newer_parameters });
            }
            Ok(process.act(aws, &read).await)
        };
        let allowed = time_until(deadline);
        aws.allow(allowed);
        self.settings
            .run(read_parameters, List::Services, now, allowed, tick)
            .await
    }

    /// Runs a tick to its end, without checking for a newer configuration before it acts.
    async fn tick_unchecked(&mut self, now: i64, deadline: Instant) -> Outcome<Vec<Record>> {
        let aws = &self.aws;
        let process = &mut self.process;
        let read_parameters = async |path: &str| aws.documents(path).await;
        let tick = async |config: &Config| {
            process
                .tick(aws, &config.services, Timestamp::now().as_second())
                .await
        };
        let allowed = time_until(deadline);
        aws.allow(allowed);
        self.settings
            .run(read_parameters, List::Services, now, allowed, tick)
            .await
    }

    /// Logs the records that are worth it and, once a minute, the metrics of the services in trouble.
    fn log_records(&mut self, records: &[Record], now: i64) {
        for record in records.iter().filter(|record| record.is_worth_logging()) {
            crate::log::decision(record);
        }
        if records.iter().any(|record| record.opens_minute) {
            let has_alarms = variable("HEADROOM_ALARMS").is_some_and(|value| value == "true");
            self.trouble.report(records, has_alarms, now);
        }
    }

    /// Sends a delayed message for each tick that is still ahead in the minute that began at `minute_start`.
    async fn trigger_further_ticks(&self, minute_start: i64) -> Result<(), String> {
        let Some(FurtherTicks {
            interval,
            queue_url,
        }) = FurtherTicks::from_env()?
        else {
            return Ok(());
        };
        let messages = ticks::messages(minute_start, interval, Timestamp::now().as_second());
        let sent = self.aws.send_later(&queue_url, &messages).await;
        sent.map_err(|failure| failure.message)
    }
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
