//! What can be wrong around a service.

use jiff::Timestamp;

use super::{Findings, Level, jobs};
use crate::aws::Aws;
use crate::config::ServiceConfig;
use crate::control::{Bounds, DEFAULT_STARTUP_TIME, Depth, MINUTE, Seconds};
use crate::failure::{Failure, FailureKind};
use crate::scaler::Cloud;

pub async fn check(aws: &Aws, config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.id));
    let depth = queues(aws, config, &mut findings).await;
    let now = Timestamp::now().as_second();
    let Some(service) = findings.answered(aws.services(&[config], now).await.remove(0)) else {
        return findings;
    };
    if let Some((cluster, service)) = findings.answered(aws.service_arns(config).await) {
        findings.lists.extend([("ClusterArns", cluster), ("ServiceArns", service)]);
    }
    competing_policies(aws, config, &mut findings).await;
    start_from_zero(aws, config, &mut findings).await;
    if let Some(depth) = depth {
        jobs::check(aws, config, &service, &depth, now, &mut findings).await;
    }
    findings
}

/// Schedules only narrow the service's own bounds, so a limit outside them is not what its author meant.
pub fn idle_schedules(config: &ServiceConfig) -> Findings {
    let mut findings = Findings::about(format!("service {}", config.id));
    let Bounds { min, max } = config.bounds;
    for (index, schedule) in config.schedules.iter().enumerate() {
        let mut warn = |key: &str, tasks: u32, remedy: &str| {
            let fault = format!("{key}: {tasks} is outside the service's own {min} to {max}, which still apply");
            findings.add(Level::Warning, format!("schedules[{index}]: {fault}; {remedy}"));
        };
        match schedule.min_tasks {
            Some(tasks) if tasks < min => warn("min_tasks", tasks, "lower its min_tasks, and schedule the higher one"),
            Some(tasks) if tasks > max => warn("min_tasks", tasks, "raise its max_tasks"),
            _ => {}
        }
        if let Some(tasks) = schedule.max_tasks.filter(|&tasks| tasks > max) {
            warn("max_tasks", tasks, "raise its max_tasks, and schedule the lower one");
        }
    }
    findings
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
        // While headroom only watches, the old policy is meant to stay in charge.
        let level = if config.dry_run || config.rules.paused { Level::Warning } else { Level::Error };
        let message = format!(
            "the Application Auto Scaling policy {} would fight headroom over the desired count; before going live, run `aws \
             application-autoscaling deregister-scalable-target --service-namespace ecs --scalable-dimension \
             ecs:service:DesiredCount --resource-id service/{}`",
            policies.join(", "),
            config.id
        );
        findings.add(level, message);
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
