//! What can be wrong with the ECS service or the group whose count headroom sets.

use super::findings::{Findings, Level};
use super::survey::Survey;
use crate::aws::Aws;
use crate::config::{Address, ServiceConfig};
use crate::control::Bounds;
use crate::scaler::{Target, TargetState};

pub async fn check(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    state: &TargetState,
    findings: &mut Findings,
) {
    if let Address::Group(_) = config.address {
        return check_group(survey.aws, config, state, findings).await;
    }
    let Some(arns) = findings.answered(survey.aws.service_arns(config).await) else {
        return;
    };
    findings.grant("ClusterArns", arns.cluster);
    findings.grant("ServiceArns", arns.service);
    check_rivals(survey, config, findings);
    check_setup(survey.aws, config, state, findings).await;
}

/// Returns how grave a rival scaler is. While headroom only watches, the old scaler is meant to stay in charge.
fn rival_level(config: &ServiceConfig) -> Level {
    if config.dry_run || config.rules.paused {
        Level::Warning
    } else {
        Level::Error
    }
}

/// Reports the scaling policies and scheduled actions of an ECS service.
fn check_rivals(survey: &Survey, config: &ServiceConfig, findings: &mut Findings) {
    let address = &config.address;
    if let Some(policies) =
        findings.answered(survey.scaling_policies.as_ref().map_err(Clone::clone))
        && !policies.get(address).is_empty()
    {
        let message = format!(
            "the Application Auto Scaling policy {} would fight headroom over the desired count; before going live, run `aws \
             application-autoscaling deregister-scalable-target --service-namespace ecs --scalable-dimension \
             ecs:service:DesiredCount --resource-id service/{address}`",
            policies.get(address).join(", "),
        );
        findings.add(rival_level(config), message);
    }
    if let Some(actions) =
        findings.answered(survey.scheduled_actions.as_ref().map_err(Clone::clone))
    {
        for action in actions.get(address) {
            let message = format!(
                "deregistering the scalable target deletes the scheduled action {action}; write it under schedules first"
            );
            findings.add(Level::Warning, message);
        }
    }
}

/// Warns of an ECS service's settings that work against scaling by a queue, or against the agent.
async fn check_setup(
    aws: &Aws,
    config: &ServiceConfig,
    state: &TargetState,
    findings: &mut Findings,
) {
    let Some(setup) = findings.answered(aws.setup(config).await) else {
        return;
    };
    let stopping = aws.stopping(config, state).await;
    let has_agent = stopping.is_ok_and(|stopping| stopping.facts.has_agent(&config.rules));
    let mut warn = |message: &str| findings.add(Level::Warning, message);
    if setup.load_balanced {
        warn(
            "it is behind a load balancer, so a quiet queue would take away tasks that serve requests; run the worker as a service of its own, or set min_tasks for the requests",
        );
    }
    if setup.has_task_sets && has_agent {
        warn(
            "its blue/green deployments wait for protected tasks, and CodeDeploy may time out on them; give the agent a --deadline within that time",
        );
    }
    if setup.rebalances && has_agent {
        warn(
            "zone rebalancing cannot stop the agent's protected tasks, so it runs extra ones; set availabilityZoneRebalancing to DISABLED",
        );
    } else if setup.rebalances {
        warn(
            "zone rebalancing stops tasks whether they have a job or not; set availabilityZoneRebalancing to DISABLED if jobs outlast the stop timeout",
        );
    }
    if let Some(container) = setup.restarted_agent {
        warn(&format!(
            "the restartPolicy of container {container} starts the agent again when it exits, so its task never stops; add 0 to ignoredExitCodes"
        ));
    }
}

async fn check_group(
    aws: &Aws,
    config: &ServiceConfig,
    state: &TargetState,
    findings: &mut Findings,
) {
    let group = config.address.name();
    findings.grant("ScaledGroupNames", group.to_owned());
    findings.add_all(Level::Warning, &state.doubt);
    let rivals = findings
        .answered(aws.group_rivals(group).await)
        .unwrap_or_default();
    let fight = "would fight headroom over the desired capacity; before going live, run";
    for name in rivals.policies {
        findings.add(
            rival_level(config),
            format!("the scaling policy {name} {fight} `aws autoscaling delete-policy`"),
        );
    }
    for name in rivals.scheduled_actions {
        findings.add(
            rival_level(config),
            format!(
                "the scheduled action {name} {fight} `aws autoscaling delete-scheduled-action`"
            ),
        );
    }
    for process in rivals.suspended_processes {
        if process == "Launch" || process == "Terminate" {
            let message = format!(
                "the group's {process} process is suspended, so the group cannot follow the count; run `aws autoscaling resume-processes`"
            );
            findings.add(Level::Error, message);
        }
    }
    if let Some(Bounds { min, max }) = state.sizes
        && (min > config.bounds.min || max < config.bounds.max)
    {
        let message = format!(
            "the group's own sizes, {min} to {max}, are narrower than the entry's, and apply too; widen them"
        );
        findings.add(Level::Warning, message);
    }
}
