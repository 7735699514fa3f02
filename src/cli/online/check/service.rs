//! What can be wrong with a service's entry and its queues.

use jiff::Timestamp;

use super::findings::{Findings, Level};
use super::survey::{Survey, Ticked};
use super::{broker, jobs, target};
use crate::aws::Aws;
use crate::cli::online::calendar;
use crate::cli::online::past::hourly_tasks;
use crate::config::{ServiceConfig, SourceKind};
use crate::control::{StartBy, pace};
use crate::failure::{Failure, FailureKind};
use crate::formats::tags::Overrides;
use crate::formats::{Record, Situation};
use crate::scaler::TargetState;
use crate::units::{DAY, Seconds};

/// The default time between ticks.
const TICK: Seconds = Seconds(15.0);
/// A maximum is far too high if it exceeds the busiest hour's tasks both by this factor and by this many tasks.
const FAR_FACTOR: f64 = 10.0;
const FAR_TASKS: f64 = 100.0;

/// Checks what needs no account.
pub fn check_offline(config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.address));
    findings.add_all(Level::Warning, calendar::doubts(config));
    findings.add_all(Level::Warning, start_by_warning(config));
    findings.add_all(
        Level::Note,
        calendar::openings(config, Timestamp::now().as_second()),
    );
    findings
}

/// Returns a warning if every queue's `max_wait` ends before `start_by` for most of the day's messages.
fn start_by_warning(config: &ServiceConfig) -> Option<String> {
    let start_by = config.start_by.as_ref()?;
    let max_waits = config.tiers().filter_map(|tier| tier.rules.max_wait());
    let max_wait = max_waits.reduce(Seconds::max)?;
    (max_wait < StartBy::MAX_WAIT * 0.5).then(|| {
        format!(
            "max_wait is {max_wait}, so start_by makes no difference to a message that is sent more than {max_wait} before {start_by}; \
             to let such messages wait until then, give this entry max_wait: 1d"
        )
    })
}

pub async fn check(survey: &Survey<'_>, service: &Ticked<'_>) -> Findings {
    let config = service.config;
    let mut findings = Findings::about(format!("service {}", config.address));
    let record = if config.source().kind == SourceKind::Sqs {
        check_sqs_queues(survey.aws, service, &mut findings).await;
        Some(service.record.clone())
    } else {
        broker::check(survey, service, &mut findings).await
    };
    if let Some(Record { gaps, doubts, .. }) = &record {
        findings.add_all(Level::Warning, gaps.iter().chain(doubts));
    }
    let Some(targets) = findings.answered(service.targets.clone()) else {
        return findings;
    };
    for (target, state) in config.targets().zip(&targets) {
        let overrides = Overrides::read(&state.tags, config.whole_bounds().max, survey.now);
        findings.add_all(Level::Error, overrides.faults);
        target::check(survey, target, state, &mut findings).await;
    }
    let situation = record.as_ref().and_then(|record| record.situation.as_ref());
    check_start_from_zero(survey, config, situation, &mut findings).await;
    check_maximum(survey, config, &targets[0], &mut findings).await;
    if let Some(record) = &record {
        jobs::check(survey, config, &targets, record, &mut findings).await;
    }
    findings
}

/// Grants each queue, or reports why it cannot be read.
async fn check_sqs_queues(aws: &Aws, service: &Ticked<'_>, findings: &mut Findings) {
    let mut are_all_found = true;
    for queue in &service.config.queues {
        let arn = aws
            .queue_arn(queue)
            .await
            .map_err(|failure| match failure.kind {
                FailureKind::Missing => Failure::missing(format!(
                    "{failure}; correct its name or the region, or allow sqs:GetQueueUrl on it"
                )),
                _ => failure,
            });
        match findings.answered(arn) {
            Some(arn) => findings.grant("QueueArns", arn),
            None => are_all_found = false,
        }
    }
    if are_all_found {
        findings.answered(service.samples.clone());
    }
}

/// Warns if a service that may have no tasks cannot start one within its promise.
async fn check_start_from_zero(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    situation: Option<&Situation>,
    findings: &mut Findings,
) {
    let Some(max_wait) = config.rules.max_wait() else {
        return;
    };
    if config.bounds.min > 0 || config.bounds.max == 0 {
        return;
    }
    let startup_time = match situation.filter(|situation| knows_startup_time(situation)) {
        Some(situation) => situation.estimate.startup_time,
        None => {
            let launches = findings.answered(survey.launches(config).await);
            pace::startup_time(&config.rules, launches.unwrap_or_default().mean())
        }
    };
    let longest_wait = startup_time + TICK;
    if max_wait < longest_wait {
        let message = format!(
            "from zero tasks a message waits up to {longest_wait}, since ticks are {TICK} apart and a task takes {startup_time} \
             to start, but max_wait is {max_wait}; set min_tasks: 1, or raise max_wait"
        );
        findings.add(Level::Warning, message);
    }
}

/// Returns true if the scaler's start-up time is stated or measured, and so is no default.
fn knows_startup_time(situation: &Situation) -> bool {
    let readings = situation.readings.as_ref();
    situation.rules.stated_startup_time().is_some()
        || readings.is_some_and(|readings| readings.launch_time.is_some())
}

/// Warns of a maximum far above any count so far, since a flood or a fault may run that many tasks.
async fn check_maximum(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    state: &TargetState,
    findings: &mut Findings,
) {
    let max_tasks = config.bounds.max;
    let is_far_above =
        |tasks: f64| f64::from(max_tasks) > (tasks * FAR_FACTOR).max(tasks + FAR_TASKS);
    let desired = f64::from(state.tasks.desired);
    if !is_far_above(desired) {
        return;
    }
    let two_weeks = (survey.now - 14 * DAY.whole(), survey.now);
    let sources = hourly_tasks(survey.aws, config, survey.namespace, two_weeks)
        .await
        .unwrap_or_default();
    let hours = sources.iter().flat_map(|hours| hours.values().copied());
    let highest = hours.fold(desired, f64::max);
    if is_far_above(highest) {
        let message = format!(
            "max_tasks is {max_tasks}, but no hour of the last two weeks shows a count above {highest:.0}; \
             lower it to what the bill and the workers' database can bear"
        );
        findings.add(Level::Warning, message);
    }
}
