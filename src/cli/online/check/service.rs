//! What can be wrong around a service.

use jiff::Timestamp;

use super::{Findings, Level, jobs};
use crate::aws::Aws;
use crate::cli::online::calendar;
use crate::config::ServiceConfig;
use crate::control::{Bounds, DEFAULT_STARTUP_TIME, Depth};
use crate::failure::{Failure, FailureKind};
use crate::scaler::overrides::Overrides;
use crate::scaler::{Cloud, Service};
use crate::units::{MINUTE, Seconds};

pub async fn check(aws: &Aws, config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.id));
    let depth = queues(aws, config, &mut findings).await;
    let now = Timestamp::now().as_second();
    let Some(service) = findings.answered(aws.services(&[config], now).await.remove(0)) else {
        return findings;
    };
    Overrides::read(&service.tags, config.whole_bounds().max, now)
        .faults
        .into_iter()
        .for_each(|fault| findings.add(Level::Error, fault));
    for target in config.targets() {
        if target.id.is_group() {
            scaled_group(aws, target, &service, &mut findings).await;
        } else if let Some((cluster, service)) = findings.answered(aws.service_arns(target).await) {
            findings.lists.extend([("ClusterArns", cluster), ("ServiceArns", service)]);
            competing_policies(aws, target, &mut findings).await;
        }
    }
    start_from_zero(aws, config, &mut findings).await;
    if let Some(depth) = depth {
        jobs::check(aws, config, &service, &depth, now, &mut findings).await;
    }
    findings
}

/// What needs no account.
pub fn schedules(config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.id));
    calendar::doubts(config).into_iter().for_each(|doubt| findings.add(Level::Warning, doubt));
    calendar::openings(config, Timestamp::now().as_second())
        .into_iter()
        .for_each(|next| findings.add(Level::Note, next));
    findings
}

async fn scaled_group(aws: &Aws, config: &ServiceConfig, service: &Service, findings: &mut Findings) {
    findings.lists.push(("ScaledGroupNames", config.id.name.clone()));
    service.doubt.iter().for_each(|doubt| findings.add(Level::Warning, doubt.clone()));
    let [policies, actions, suspended] = findings.answered(aws.group_rivals(&config.id.name).await).unwrap_or_default();
    for (kind, names, remedy) in
        [("scaling policy", policies, "delete-policy"), ("scheduled action", actions, "delete-scheduled-action")]
    {
        for name in names {
            let message = format!(
                "the {kind} {name} would fight headroom over the desired capacity; before going live, run `aws autoscaling {remedy}`"
            );
            findings.add(rivalry(config), message);
        }
    }
    for process in suspended.iter().filter(|process| ["Launch", "Terminate"].contains(&process.as_str())) {
        findings.add(Level::Error, format!("its process {process} is suspended, so it cannot follow the count; run `aws autoscaling resume-processes`"));
    }
    if let Some(Bounds { min, max }) =
        service.sizes.filter(|sizes| sizes.min > config.bounds.min || sizes.max < config.bounds.max)
    {
        findings.add(
            Level::Warning,
            format!("the group's own sizes, {min} to {max}, are narrower than the entry's, and apply too; widen them"),
        );
    }
}

/// While headroom only watches, the old scaler is meant to stay in charge.
fn rivalry(config: &ServiceConfig) -> Level {
    if config.dry_run || config.rules.paused { Level::Warning } else { Level::Error }
}

async fn queues(aws: &Aws, config: &ServiceConfig, findings: &mut Findings) -> Option<Depth> {
    let mut depths = Vec::new();
    for queue in &config.queues {
        let read =
            async { Ok((aws.queue_arn(queue).await?, aws.depth(queue).await?)) }.await.map_err(|failure: Failure| {
                match failure.kind {
                    FailureKind::Missing => Failure::missing(format!(
                        "{failure}; correct its name or the region, or allow sqs:GetQueueUrl on it"
                    )),
                    _ => failure,
                }
            });
        let (arn, depth) = findings.answered(read).unzip();
        findings.lists.extend(arn.map(|arn| ("QueueArns", arn)));
        depths.push(depth);
    }
    depths.into_iter().collect::<Option<Vec<_>>>()?.into_iter().reduce(Depth::plus)
}

async fn competing_policies(aws: &Aws, config: &ServiceConfig, findings: &mut Findings) {
    let policies = findings.answered(aws.scaling_policies(&config.id).await).unwrap_or_default();
    if !policies.is_empty() {
        let message = format!(
            "the Application Auto Scaling policy {} would fight headroom over the desired count; before going live, run `aws \
             application-autoscaling deregister-scalable-target --service-namespace ecs --scalable-dimension \
             ecs:service:DesiredCount --resource-id service/{}`",
            policies.join(", "),
            config.id
        );
        findings.add(rivalry(config), message);
    }
    // A role that was made from an earlier read-only policy may lack this call, which is no fault of the service.
    let warnings = aws.scheduled_actions(&config.id).await.map_or_else(
        |failure| vec![format!("{failure}; see the read-only policy in the manual")],
        |actions| {
            let fate = "is deleted when the scalable target is deregistered; save it, and write it under schedules";
            actions.iter().map(|action| format!("the scheduled action {action}, {fate}")).collect()
        },
    );
    warnings.into_iter().for_each(|warning| findings.add(Level::Warning, warning));
}

async fn start_from_zero(aws: &Aws, config: &ServiceConfig, findings: &mut Findings) {
    let Some(promise) = config.rules.promise().filter(|_| config.bounds.min == 0 && config.bounds.max > 0) else {
        return;
    };
    let startup_time = match promise.startup_time {
        Some(stated) => stated,
        None => {
            findings.answered(aws.startup_times(config).await).and_then(Seconds::median).unwrap_or(DEFAULT_STARTUP_TIME)
        }
    };
    if promise.max_wait < startup_time + MINUTE {
        let message = format!(
            "from zero tasks a message waits up to {} (a tick, and a start-up time of {}), but max_wait is {}; set min_tasks: 1, or raise max_wait",
            startup_time + MINUTE,
            startup_time,
            promise.max_wait
        );
        findings.add(Level::Warning, message);
    }
}
