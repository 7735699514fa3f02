//! `headroom-drainer` as a Lambda function. An invocation sweeps every group, or checks an instance that has just
//! begun to leave.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::Level;

use super::environment::{time_allowed, variable};
use super::log;
use super::settings::{Outcome, Settings};
use crate::aws::Aws;
use crate::config::{Config, GroupConfig, List};
use crate::drainer::{
    Access, Drainer, GroupReport, InstanceRecord, LifecycleAction, Trigger, triggers,
};
use crate::rotation;
use crate::units::Seconds;

/// Serves Lambda's invocations of the drainer until the process is ended.
pub async fn run_drainer() -> Result<(), Error> {
    crate::log::start();
    let mut aws = Aws::from_env().await;
    if let Some(document) = variable("HEADROOM_PROBE_DOCUMENT") {
        aws.probe_document = document;
    }
    let settings = Mutex::new(Settings::from_env());
    let drainer = Drainer::default();
    let handler = async |event: LambdaEvent<Value>| {
        let mut settings = settings.lock().await;
        let allowed = time_allowed(&event.context);
        invoke(&aws, &drainer, &mut settings, &event.payload, allowed).await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

/// Handles one invocation: makes the passes that the event asks for, and logs their reports and metrics. The
/// invocation fails only if the event is malformed, or if a fault in the configuration leaves no group to drain.
async fn invoke(
    aws: &Aws,
    drainer: &Drainer,
    settings: &mut Settings,
    event: &Value,
    allowed: Duration,
) -> Result<Value, Error> {
    let triggers = match triggers(event) {
        Ok(triggers) => triggers,
        Err(cause) => {
            log::metrics("drainer", &[("Errors", 1.0)]);
            return Err(format!("malformed event: {cause}").into());
        }
    };
    let end = Instant::now() + allowed;
    let now = Timestamp::now().as_second();
    aws.allow(allowed);
    let work = async |config: &Config| {
        // Reading the configuration has taken some of the time.
        aws.allow(end - Instant::now());
        run_passes(aws, drainer, config, &triggers, now).await
    };
    let read_parameters = async |path: &str| aws.documents(path).await;
    let Outcome {
        result: passes,
        problems: config_problems,
    } = settings
        .run(read_parameters, List::Groups, now, allowed, work)
        .await;

    for problem in &config_problems {
        tracing::error!("{problem}");
    }
    for report in &passes.reports {
        log_report(report);
    }
    let errors = config_problems.len() + passes.errors();
    let lacks_config = !passes.has_groups && !config_problems.is_empty();
    let is_sweep = triggers.contains(&Trigger::Sweep);
    log_metrics(&passes, errors, is_sweep, lacks_config);
    if lacks_config {
        return Err(config_problems[0].clone().into());
    }
    Ok(json!({
        "instances": passes.records().count(),
        "waiting": passes.count(InstanceRecord::still_waits),
        "errors": errors,
    }))
}

/// The passes that one invocation has made.
struct Passes {
    reports: Vec<GroupReport>,
    /// The configuration has at least one group, whether or not the event asked for a pass over it.
    has_groups: bool,
}

impl Passes {
    fn records(&self) -> impl Iterator<Item = &InstanceRecord> {
        self.reports.iter().flat_map(|report| &report.instances)
    }

    /// Counts the instances whose records meet the condition.
    fn count(&self, condition: fn(&InstanceRecord) -> bool) -> usize {
        self.records().filter(|record| condition(record)).count()
    }

    fn errors(&self) -> usize {
        self.reports.iter().map(|report| report.errors.len()).sum()
    }

    /// Returns the longest time that an instance which is still held has waited.
    fn longest_wait(&self) -> Seconds {
        self.records()
            .filter(|record| record.still_waits())
            .filter_map(|record| record.waited)
            .fold(Seconds::ZERO, Seconds::max)
    }
}

/// Makes all the passes that the triggers ask for, side by side.
async fn run_passes(
    aws: &Aws,
    drainer: &Drainer,
    config: &Config,
    triggers: &[Trigger],
    now: i64,
) -> Passes {
    let mut groups: Vec<&GroupConfig> = config.groups.iter().chain(&config.held_groups).collect();
    rotation::rotate(&mut groups, now);
    let pass = |group, instance| drainer.pass(aws, aws, group, instance, Access::Live, now);
    let mut passes = Vec::new();
    for trigger in triggers {
        match trigger {
            Trigger::Sweep => passes.extend(groups.iter().map(|&group| pass(group, None))),
            Trigger::Leaving(action) => match entry_for(action, &groups) {
                Some(group) => passes.push(pass(group, Some(action.instance.as_str()))),
                None => tracing::info!(
                    "event ignored: hook {} of group {} is not in the configuration",
                    action.hook,
                    action.group
                ),
            },
            Trigger::Ignored(reason) => tracing::info!("event ignored: {reason}"),
        }
    }
    Passes {
        reports: join_all(passes).await,
        has_groups: !groups.is_empty(),
    }
}

/// Returns the entry that names the lifecycle action's group and hook.
fn entry_for<'a>(action: &LifecycleAction, groups: &[&'a GroupConfig]) -> Option<&'a GroupConfig> {
    groups
        .iter()
        .copied()
        .find(|entry| entry.group == action.group && entry.hook == action.hook)
}

/// Logs a group's errors and warnings, and a line for each of its instances.
fn log_report(report: &GroupReport) {
    for error in &report.errors {
        tracing::error!(group = report.group, "{error}");
    }
    for warning in &report.warnings {
        tracing::warn!(group = report.group, "{warning}");
    }
    if report.deferred > 0 {
        tracing::warn!(
            group = report.group,
            "AWS's rate limits put {} checks and results off to a later sweep",
            report.deferred
        );
    }
    for record in &report.instances {
        let level = if record.reached_deadline() || record.near_deadline() || record.has_warning() {
            Level::WARN
        } else {
            Level::INFO
        };
        let message = format!("{} in {}: {}", record.instance, record.group, record.why());
        crate::log::record(level, &message, record);
    }
}

/// Logs the invocation's metrics. Only a sweep sees every instance, so only a sweep reports on the waiting ones.
fn log_metrics(passes: &Passes, errors: usize, is_sweep: bool, lacks_config: bool) {
    let deadlines_reached = passes.count(InstanceRecord::reached_deadline);
    let mut metrics = vec![
        ("Errors", errors as f64),
        ("DeadlinesReached", deadlines_reached as f64),
    ];
    if is_sweep {
        let near_deadline = passes.count(InstanceRecord::near_deadline);
        metrics.push(("DrainsNearDeadline", near_deadline as f64));
        // A sweep that could not list every instance must not say that none is waiting.
        let is_incomplete = lacks_config || passes.reports.iter().any(|report| report.incomplete);
        if !is_incomplete {
            let waiting = passes.count(InstanceRecord::still_waits);
            metrics.push(("InstancesWaiting", waiting as f64));
            metrics.push(("LongestWait", passes.longest_wait().0));
        }
    }
    log::metrics("drainer", &metrics);
}
