//! `headroom-drainer`: a sweep of every group, or the first look at one instance.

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
use crate::drainer::{Access, Drainer, GroupReport, InstanceRecord, Leaving, Trigger, triggers};
use crate::rotation;
use crate::units::Seconds;

/// Serves Lambda's invocations of the drainer until the process is ended.
pub async fn run_drainer() -> Result<(), Error> {
    log::start();
    let mut aws = Aws::from_env().await;
    if let Some(document) = variable("HEADROOM_PROBE_DOCUMENT") {
        aws.probe_document = document;
    }
    let (settings, drainer) = (Mutex::new(Settings::from_env()), Drainer::default());
    let handler = async |event: LambdaEvent<Value>| {
        invoke(
            &aws,
            &drainer,
            &mut *settings.lock().await,
            &event.payload,
            time_allowed(&event.context),
        )
        .await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

async fn invoke(
    aws: &Aws,
    drainer: &Drainer,
    settings: &mut Settings,
    event: &Value,
    allowed: Duration,
) -> Result<Value, Error> {
    let triggers = triggers(event).map_err(|cause| {
        log::metrics("drainer", &[("Errors", 1.0)]);
        format!("malformed event: {cause}")
    })?;
    let (end, now) = (Instant::now() + allowed, Timestamp::now().as_second());
    aws.allow(allowed);
    let work = async |config: &Config| {
        aws.allow(end - Instant::now());
        let mut groups: Vec<&GroupConfig> =
            config.groups.iter().chain(&config.held_groups).collect();
        rotation::rotate(&mut groups, now);
        let targets = triggers
            .iter()
            .flat_map(|trigger| targets(trigger, &groups));
        let passes =
            targets.map(|(group, only)| drainer.pass((aws, aws), group, only, Access::Live, now));
        (join_all(passes).await, groups.is_empty())
    };
    let read_parameters = async |path: &str| aws.documents(path).await;
    let Outcome {
        result: (reports, no_groups),
        problems,
    } = settings
        .run(read_parameters, List::Groups, now, allowed, work)
        .await;
    problems
        .iter()
        .for_each(|problem| tracing::error!("{problem}"));
    reports.iter().for_each(log_report);

    let records = || reports.iter().flat_map(|report| &report.instances);
    let count = |test: fn(&InstanceRecord) -> bool| records().filter(|record| test(record)).count();
    let errors = problems.len()
        + reports
            .iter()
            .map(|report| report.errors.len())
            .sum::<usize>();
    let mut metrics = vec![
        ("Errors", errors as f64),
        (
            "DeadlinesReached",
            count(InstanceRecord::reached_deadline) as f64,
        ),
    ];
    // Only a sweep sees every instance. One that could not must not say that none is waiting.
    let blind =
        reports.iter().any(|report| report.incomplete) || (no_groups && !problems.is_empty());
    if triggers.contains(&Trigger::Sweep) {
        metrics.push((
            "DrainsNearDeadline",
            count(InstanceRecord::near_deadline) as f64,
        ));
        let waits = records()
            .filter(|record| record.still_waits())
            .filter_map(|record| record.waited);
        let totals = [
            (
                "InstancesWaiting",
                count(InstanceRecord::still_waits) as f64,
            ),
            ("LongestWait", waits.fold(Seconds::ZERO, Seconds::max).0),
        ];
        metrics.extend(totals.into_iter().filter(|_| !blind));
    }
    log::metrics("drainer", &metrics);
    match problems.into_iter().next().filter(|_| no_groups) {
        Some(problem) => Err(problem.into()),
        None => Ok(
            json!({ "instances": records().count(), "waiting": count(InstanceRecord::still_waits), "errors": errors }),
        ),
    }
}

fn targets<'a>(
    trigger: &'a Trigger,
    groups: &[&'a GroupConfig],
) -> Vec<(&'a GroupConfig, Option<&'a str>)> {
    let reason = match trigger {
        Trigger::Sweep => return groups.iter().map(|&group| (group, None)).collect(),
        Trigger::Leaving(Leaving {
            group,
            hook,
            instance,
        }) => {
            match groups
                .iter()
                .find(|own| own.group == *group && own.hook == *hook)
            {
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
    report
        .errors
        .iter()
        .for_each(|error| tracing::error!(group = report.group, "{error}"));
    report
        .warnings
        .iter()
        .for_each(|warning| tracing::warn!(group = report.group, "{warning}"));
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
        log::record(
            level,
            &format!("{} in {}: {}", record.instance, record.group, record.why()),
            record,
        );
    }
}
