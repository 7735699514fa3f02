//! Checks whether a service's jobs outlast its timeouts, and says what its guard does about that.
//!
//! The figures are the scaler's. Only where it has no sure one yet are the jobs measured from the last day's metrics.

use super::findings::{Findings, Level};
use super::survey::Survey;
use crate::cli::online::past::Past;
use crate::cloudwatch::counters::Origin;
use crate::config::ServiceConfig;
use crate::control::{
    Delivery, Exposure, Guard, Hold, Reason, Remedy, Rules, Snapshot, StopFacts, harmless_chance,
    plan, remedies,
};
use crate::formats::{Record, Situation};
use crate::scaler::{Target, TargetState};
use crate::series::Range;
use crate::units::{DAY, MINUTE, Seconds};

/// The visibility timeout is too short if more than this share of the jobs outlast it.
const TOLERATED_REDELIVERIES: f64 = 0.05;

/// What is known of a service's jobs.
struct Jobs {
    service_time: Seconds,
    exposure: Exposure,
    delivery: Delivery,
}

pub async fn check(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    targets: &[TargetState],
    record: &Record,
    findings: &mut Findings,
) {
    let jobs = measure(survey, config, &targets[0], record, findings).await;
    if let Some(jobs) = &jobs {
        check_visibility_timeout(jobs, findings);
    }
    for (target, state) in config.targets().zip(targets) {
        let Some(stopping) = findings.answered(survey.aws.stopping(target, state).await) else {
            continue;
        };
        findings.add_all(Level::Warning, stopping.doubt);
        let stop = stopping.facts;
        // Counting protected tasks takes two calls or more, so they are counted only where a finding depends on it.
        let mut lacks_protection =
            async || findings.answered(survey.aws.protected_tasks(target).await) == Some(0);
        if stop.has_agent(&config.rules) {
            if stop.hold == Hold::ByProtection
                && state.tasks.running > 0
                && lacks_protection().await
            {
                findings.add(Level::Error, Reason::AgentNotProtecting.to_string());
            }
        } else if let Some(warning) = jobs
            .as_ref()
            .and_then(|jobs| stop_warning(&config.rules, stop, jobs))
            && lacks_protection().await
        {
            findings.add(Level::Warning, warning);
        }
    }
    let held = record.decision.as_ref().map_or(0, |decision| decision.held);
    if held > 0 {
        let tasks = if held == 1 { "task" } else { "tasks" };
        findings.add(Level::Note, format!("the guard now keeps {held} {tasks} more than the work needs; `headroom plan` says why"));
    }
}

/// Returns what is known of the jobs, or notes that nothing is.
async fn measure(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    state: &TargetState,
    record: &Record,
    findings: &mut Findings,
) -> Option<Jobs> {
    let situation = record.situation.as_ref()?;
    let delivery = situation.sample(survey.now)?.delivery;
    let snapshot = record.snapshot();
    let watched_exposure = snapshot.as_ref().and_then(watched_exposure);
    let mut service_time = situation.estimate.service_time;
    if watched_exposure.is_none()
        && snapshot.is_some_and(|snapshot| may_run_more_jobs_at_once(situation, &snapshot))
    {
        service_time = None;
    }
    service_time = service_time.or(config.rules.stated_service_time());
    if service_time.is_none() {
        let origin = Origin {
            tier: &config.last_tier(),
            account: state.account.as_deref(),
            namespace: survey.namespace,
        };
        let last_day = Range::last(DAY.whole(), MINUTE.whole(), survey.now);
        let past = findings.answered(Past::read(survey.aws, origin, last_day).await)?;
        service_time = past.service_time(situation.rules.concurrency, delivery.visibility_timeout);
    }
    let Some(service_time) = service_time else {
        findings.add(Level::Note, "the last day's metrics show no work, so the length of jobs is not checked; state service_time to have it checked");
        return None;
    };
    let exposure = watched_exposure.unwrap_or(Exposure::from_mean(service_time));
    Some(Jobs {
        service_time,
        exposure,
        delivery,
    })
}

/// Returns the exposure that the guard goes by, if the scaler has watched the jobs for long enough to know it.
fn watched_exposure(snapshot: &Snapshot) -> Option<Exposure> {
    let plans = plan(std::slice::from_ref(snapshot));
    let exposure = plans[0].whole().work.as_ref()?.workload.exposure;
    exposure.time_left.is_some().then_some(exposure)
}

/// Returns true if more messages were in flight than the scaler knows of workers. Until it has learnt the concurrency,
/// its service time may then be a fraction of a job's length.
fn may_run_more_jobs_at_once(situation: &Situation, snapshot: &Snapshot) -> bool {
    let workers = situation.rules.workers(situation.tasks.running);
    let mut minutes = snapshot.whole().memory.minutes.iter();
    situation.rules.finds_concurrency && minutes.any(|minute| minute.in_flight > Some(workers))
}

fn check_visibility_timeout(jobs: &Jobs, findings: &mut Findings) {
    let timeout = Seconds(jobs.delivery.visibility_timeout.into());
    let chance = Exposure::from_mean(jobs.service_time).chance(timeout);
    if timeout > Seconds::ZERO && chance > TOLERATED_REDELIVERIES {
        let message = format!(
            "jobs take {} on average, so some outlast the visibility timeout of {timeout} and are delivered twice; \
             raise the queue's VisibilityTimeout, unless the workers extend it",
            jobs.service_time
        );
        findings.add(Level::Warning, message);
    }
}

/// Returns the warning for a target without the agent or protected tasks, if its jobs outlast a stop.
fn stop_warning(rules: &Rules, stop: StopFacts, jobs: &Jobs) -> Option<String> {
    let timeout = stop.timeout?;
    let loses_cut_jobs = jobs.delivery.loses_cut_jobs;
    let chance = jobs.exposure.chance(timeout);
    if chance <= harmless_chance(loses_cut_jobs) {
        return None;
    }
    let mut remedies = remedies(stop, jobs.exposure, loses_cut_jobs);
    let consequence = match (rules.guard, rules.max_interrupted) {
        (Guard::None | Guard::InFlight, _) => {
            remedies.retain(|&remedy| remedy != Remedy::Budget);
            "a scale-in can cut them off"
        }
        // The entry has chosen how to deal with such jobs.
        (Guard::Idle, _) => return None,
        (_, Some(share)) if share > 0.0 => return None,
        (_, None) if chance < rules.tuning.mostly_outlast => {
            "the guard scales in only as fast as its budget of interrupted jobs allows"
        }
        _ => "the guard stops no task while a job runs",
    };
    let timeout_name = if stop.is_shutdown_timeout {
        "worker's own timeout"
    } else {
        "stop timeout"
    };
    Some(format!(
        "jobs take {} on average, so some outlast the {timeout_name} of {timeout}, and {consequence}; {}",
        jobs.service_time,
        Remedy::list(&remedies)
    ))
}
