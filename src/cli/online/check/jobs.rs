//! Whether a service's jobs outlast its timeouts, and what its guard makes of that.

use super::findings::{Findings, Level};
use crate::aws::Aws;
use crate::cli::online::past::{Past, hourly_tasks};
use crate::cloudwatch::counters::Origin;
use crate::config::ServiceConfig;
use crate::control::{Exposure, Guard, Hold, Remedy, Sample, StopFacts, harmless_chance, remedies};
use crate::scaler::{Target, TargetState};
use crate::series::Range;
use crate::units::Seconds;

/// Seconds of history from which the length of jobs is judged.
const HISTORY: i64 = 86_400;
/// One exponential job in twenty takes more than this many times the mean.
const LONG_OVER_MEAN: f64 = 3.0;

pub async fn check(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    sample: &Sample,
    (namespace, now): (&str, i64),
    findings: &mut Findings,
) {
    let stopping = findings.answered(aws.stopping(config, service).await);
    let stop = stopping.as_ref().map(|stopping| stopping.facts);
    if let Some(doubt) = stopping.and_then(|stopping| stopping.doubt) {
        findings.add(Level::Warning, doubt);
    }
    let has_agent = config.rules.guard == Guard::Agent || stop.is_some_and(|stop| stop.agent);
    let protected = findings.answered(aws.protected_tasks(config).await);
    if has_agent
        && stop.is_some_and(|stop| stop.hold == Hold::ByProtection)
        && protected == Some(0)
        && service.tasks.running > 0
    {
        let message = "headroom-agent should protect every task, but none is protected, so a scale-in cuts jobs off; \
                       allow the task role ecs:UpdateTaskProtection, and read the agent's warnings in the container's log";
        findings.add(Level::Error, message.into());
    }

    far_maximum(aws, config, service, (namespace, now), findings).await;
    let origin = Origin {
        tier: &config.last_tier(),
        account: service.account.as_deref(),
        namespace,
    };
    let past = Past::read(aws, origin, Range::last(HISTORY, 60, now)).await;
    let measured = findings.answered(past).and_then(|past| {
        past.service_time(config.rules.concurrency, sample.delivery.visibility_timeout)
    });
    let Some(mean) = config
        .rules
        .promise()
        .and_then(|promise| promise.service_time)
        .or(measured)
    else {
        let message = "the last day's metrics show no work, so the length of jobs is not checked; service_time would state it";
        return findings.add(Level::Note, message.into());
    };
    let visibility_timeout = Seconds(sample.delivery.visibility_timeout.into());
    if config.source().keeps_history() && mean * LONG_OVER_MEAN > visibility_timeout {
        let remedy = "and are delivered twice; raise the queue's VisibilityTimeout, unless workers extend it";
        findings.add(
            Level::Warning,
            format!(
                "{} {remedy}",
                outlast(mean, "visibility timeout", visibility_timeout)
            ),
        );
    }
    if let Some(stop) = stop.filter(|_| !has_agent && protected == Some(0)) {
        stop_timeout(config, service, sample, stop, mean, findings);
    }
}

/// A maximum is what a flood or a fault may cost, and what the workers' database may have to bear.
async fn far_maximum(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    (namespace, now): (&str, i64),
    findings: &mut Findings,
) {
    let sources = hourly_tasks(aws, config, namespace, (now - 14 * 86_400, now))
        .await
        .unwrap_or_default();
    let most = sources
        .iter()
        .flat_map(|hours| hours.values())
        .fold(f64::from(service.tasks.desired), |most, &tasks| {
            most.max(tasks)
        });
    if f64::from(config.bounds.max) > (most * 10.0).max(most + 100.0) {
        let message = format!(
            "max_tasks is {}, but no hour of the last two weeks shows more than {most:.0} tasks; lower it to what the bill and the workers' database can bear",
            config.bounds.max
        );
        findings.add(Level::Warning, message);
    }
}

fn stop_timeout(
    config: &ServiceConfig,
    service: &TargetState,
    sample: &Sample,
    stop: StopFacts,
    mean: Seconds,
    findings: &mut Findings,
) {
    let (rules, exposure) = (&config.rules, Exposure::from_mean(mean));
    let is_lost = sample.delivery.loses_cut_jobs;
    let Some(timeout) = stop
        .timeout
        .filter(|&timeout| exposure.chance(timeout) > harmless_chance(is_lost))
    else {
        return;
    };
    let mut remedies = remedies(stop, exposure, is_lost);
    let consequence = match rules.guard {
        Guard::Protected | Guard::Idle | Guard::Agent => return,
        Guard::Auto if rules.max_interrupted > Some(0.0) => return,
        Guard::Auto => {
            let needed = rules
                .first_concurrency()
                .tasks(sample.in_flight() + sample.waiting.or_zero())
                .max(config.bounds.min);
            let idle = if sample.in_flight() == 0.0 {
                0
            } else {
                service.tasks.desired.saturating_sub(needed)
            };
            format!(
                "so nothing is scaled in while a job runs, which now holds {idle} idle tasks of {}",
                service.tasks.desired
            )
        }
        Guard::InFlight | Guard::None => {
            remedies.retain(|&remedy| remedy != Remedy::Budget);
            "and a scale-in can cut them off".into()
        }
    };
    let limit = match stop.is_shutdown_timeout {
        true => "worker's own timeout",
        false => "stop timeout",
    };
    let message = format!(
        "{}, {consequence}; {}",
        outlast(mean, limit, timeout),
        Remedy::list(&remedies)
    );
    findings.add(Level::Warning, message);
}

fn outlast(mean: Seconds, what: &str, timeout: Seconds) -> String {
    format!("jobs take {mean} on average, so some outlast the {what} of {timeout}")
}
