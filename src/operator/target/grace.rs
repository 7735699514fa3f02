//! What a pod's spec says about stopping its worker.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::config::ServiceConfig;
use crate::control::StopFacts;
use crate::failure::{Answer, Failure};
use crate::shutdown::{self, WorkerCommand};
use crate::units::Seconds;

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// Returns the stop facts of a pod. `can_choose` says that a scale-in could be made to take an idle pod.
pub fn stop_facts(spec: &PodSpec, config: &ServiceConfig, can_choose: bool) -> Answer<StopFacts> {
    let is_worker = |container: &&Container| {
        config
            .container
            .as_ref()
            .is_none_or(|name| *name == container.name)
    };
    let workers = Vec::from_iter(spec.containers.iter().filter(is_worker));
    if workers.is_empty() && !spec.containers.is_empty() {
        let names = Vec::from_iter(
            spec.containers
                .iter()
                .map(|container| container.name.as_str()),
        )
        .join(", ");
        return Err(Failure::other(format!(
            "spec.container: the pods have no such container; write one of {names}"
        )));
    }
    // A worker goes on taking jobs while its preStop hook runs, and the hook spends the grace period.
    let hooks = Vec::from_iter(workers.iter().filter_map(|worker| pre_stop_seconds(worker)));
    let grace = spec
        .termination_grace_period_seconds
        .unwrap_or(DEFAULT_GRACE_SECONDS);
    let left = grace - hooks.iter().max().unwrap_or(&0);
    let facts = StopFacts {
        timeout: Some(Seconds(left.max(0) as f64)),
        stops_idle_task: can_choose && hooks.is_empty(),
        on_kubernetes: true,
        ..StopFacts::default()
    };
    let commands = Vec::from_iter(workers.into_iter().map(worker_command));
    Ok(shutdown::limit(facts, config, &commands))
}

/// Returns the seconds for which a container's preStop hook is known to sleep, or `None` if it has no hook.
fn pre_stop_seconds(container: &Container) -> Option<i64> {
    let hook = container.lifecycle.as_ref()?.pre_stop.as_ref()?;
    if let Some(sleep) = &hook.sleep {
        return Some(sleep.seconds);
    }
    let line = hook
        .exec
        .iter()
        .flat_map(|exec| &exec.command)
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join(" ");
    let words = Vec::from_iter(line.split([' ', ';']));
    let sleeps = words.windows(2).filter(|pair| pair[0].ends_with("sleep"));
    Some(
        sleeps
            .filter_map(|pair| pair[1].parse::<u16>().ok())
            .map(i64::from)
            .sum(),
    )
}

fn worker_command(container: &Container) -> WorkerCommand {
    let words = container.command.iter().chain(&container.args).flatten();
    let variables = container.env.iter().flatten();
    WorkerCommand {
        line: Vec::from_iter(words.cloned()).join(" "),
        variables: variables
            .filter_map(|variable| Some((variable.name.clone(), variable.value.clone()?)))
            .collect(),
    }
}

#[test]
fn a_job_has_the_grace_period_less_the_hook_and_no_more_than_its_worker_allows() {
    use serde_json::json;
    let config = crate::config::testing::service("");
    for (container, timeout, stops_idle_task) in [
        (json!({}), 120.0, true),
        (json!({ "args": ["bundle", "exec", "sidekiq"] }), 25.0, true),
        (
            json!({ "args": ["sidekiq", "-t", "$(WAIT)"], "env": [{ "name": "WAIT", "value": "90" }] }),
            90.0,
            true,
        ),
        (
            json!({ "lifecycle": { "preStop": { "sleep": { "seconds": 20 } } } }),
            100.0,
            false,
        ),
        (
            json!({ "lifecycle": { "preStop": { "exec": { "command": ["sh", "-c", "sleep 15; true"] } } } }),
            105.0,
            false,
        ),
    ] {
        let spec = json!({ "terminationGracePeriodSeconds": 120, "containers": [container] });
        let facts = stop_facts(&serde_json::from_value(spec).unwrap(), &config, true).unwrap();
        assert_eq!(
            (facts.timeout, facts.stops_idle_task),
            (Some(Seconds(timeout)), stops_idle_task),
            "{container}"
        );
    }
}
