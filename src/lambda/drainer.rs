//! `headroom-drainer`: a sweep of every group, or the first look at one instance.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tracing::Level;

use super::source::Source;
use super::{log, time_allowed, variable};
use crate::aws::Aws;
use crate::config::{GroupConfig, List};
use crate::drainer::{Access, GroupReport, InstanceRecord, Leaving, Trigger, pass, triggers};

/// Serves Lambda's invocations of the drainer until the process is ended.
pub async fn run_drainer() -> Result<(), Error> {
    log::start();
    let mut aws = Aws::from_env().await;
    if let Some(document) = variable("HEADROOM_PROBE_DOCUMENT") {
        aws.probe_document = document;
    }
    let source = Mutex::new(Source::from_env());
    let handler = async |event: LambdaEvent<Value>| {
        invoke(&aws, &mut *source.lock().await, &event.payload, time_allowed(&event.context)).await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

async fn invoke(aws: &Aws, source: &mut Source, event: &Value, allowed: Duration) -> Result<Value, Error> {
    let triggers = triggers(event).map_err(|cause| {
        log::metrics("drainer", &[("Errors", 1.0)]);
        format!("malformed event: {cause}")
    })?;
    aws.allow(allowed);
    let now = Timestamp::now().as_second();
    let problems = source.refresh(async |path| aws.documents(path).await, List::Groups, now).await;
    problems.iter().for_each(|problem| tracing::error!("{problem}"));

    let groups = &source.config.groups;
    let targets = triggers.iter().flat_map(|trigger| targets(trigger, groups));
    let reports = join_all(targets.map(|(group, only)| pass(aws, group, only, Access::Live, now))).await;
    reports.iter().for_each(log_report);

    let records = || reports.iter().flat_map(|report| &report.instances);
    let count = |test: fn(&InstanceRecord) -> bool| records().filter(|record| test(record)).count();
    let errors = problems.len() + reports.iter().map(|report| report.errors.len()).sum::<usize>();
    let mut metrics =
        vec![("Errors", errors as f64), ("DeadlinesReached", count(InstanceRecord::reached_deadline) as f64)];
    // Only a sweep sees every instance.
    if triggers.contains(&Trigger::Sweep) {
        let waits = records().filter(|record| record.still_waits()).filter_map(|record| record.waited);
        metrics.extend([
            ("InstancesWaiting", count(InstanceRecord::still_waits) as f64),
            ("LongestWait", waits.fold(0.0, f64::max)),
            ("DrainsNearDeadline", count(InstanceRecord::near_deadline) as f64),
        ]);
    }
    log::metrics("drainer", &metrics);
    match problems.into_iter().next().filter(|_| groups.is_empty()) {
        Some(problem) => Err(problem.into()),
        None => Ok(
            json!({ "instances": records().count(), "waiting": count(InstanceRecord::still_waits), "errors": errors }),
        ),
    }
}

fn targets<'a>(trigger: &'a Trigger, groups: &'a [GroupConfig]) -> Vec<(&'a GroupConfig, Option<&'a str>)> {
    let reason = match trigger {
        Trigger::Sweep => return groups.iter().map(|group| (group, None)).collect(),
        Trigger::Leaving(Leaving { group, hook, instance }) => {
            match groups.iter().find(|own| own.group == *group && own.hook == *hook) {
                Some(own) => return vec![(own, Some(instance))],
                None => &format!("hook {hook} of group {group} is not in the configuration"),
            }
        }
        Trigger::Ignored(reason) => reason,
    };
    tracing::info!("event ignored: {reason}");
    Vec::new()
}

fn log_report(report: &GroupReport) {
    report.errors.iter().for_each(|error| tracing::error!(group = report.group, "{error}"));
    report.warnings.iter().for_each(|warning| tracing::warn!(group = report.group, "{warning}"));
    for record in &report.instances {
        let level = if record.reached_deadline() || record.near_deadline() { Level::WARN } else { Level::INFO };
        log::record(level, &format!("{} in {}: {}", record.instance, record.group, record.why()), record);
    }
}
