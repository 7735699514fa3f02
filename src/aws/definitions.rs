//! What a task definition says about stopping its worker.

use aws_sdk_ecs::types::{ContainerDefinition, TaskDefinition};

use super::Aws;
use super::pacing::{Limit, Stage};
use crate::control::StopFacts;
use crate::failure::{Answer, Failure};
use crate::scaler::Stopping;
use crate::units::Seconds;

impl Aws {
    pub(super) async fn task_definition(&self, name: &str) -> Answer<TaskDefinition> {
        let send = || {
            self.ecs
                .describe_task_definition()
                .task_definition(name)
                .send()
        };
        let what = &format!("describe task definition {name}");
        let read = self.call(Limit::Other, Stage::LookUp, what, send);
        let answer = self.memo.once(what, read).await?;
        answer
            .task_definition
            .ok_or_else(|| Failure::missing(format!("task definition {name} does not exist")))
    }
}

/// Returns how a task's worker is stopped. `named` is the worker's container, if the entry names it.
///
/// Where several containers may be the worker, the shortest stop timeout holds, and the result's doubt says so.
pub(super) fn stop_facts(
    containers: &[ContainerDefinition],
    named: Option<&str>,
) -> Answer<Stopping> {
    let workers = workers(containers, named);
    if let Some(name) = named
        && workers.is_empty()
    {
        let names: Vec<&str> = containers
            .iter()
            .filter_map(ContainerDefinition::name)
            .collect();
        let names = names.join(", ");
        return Err(Failure::missing(format!(
            "the task definition has no container {name}; set container to one of {names}"
        )));
    }
    let by_timeout = |a: &&ContainerDefinition, b: &&ContainerDefinition| {
        stop_timeout(a).0.total_cmp(&stop_timeout(b).0)
    };
    let shortest = workers.iter().copied().min_by(by_timeout);
    let longest = workers.iter().copied().max_by(by_timeout);
    let doubt = shortest
        .zip(longest)
        .and_then(|(shortest, longest)| sidecar_doubt(shortest, longest));
    let facts = StopFacts {
        timeout: Some(shortest.map_or(StopFacts::DEFAULT_TIMEOUT, stop_timeout)),
        agent: workers.iter().any(|worker| runs_agent(worker)),
        ambiguous: doubt.is_some(),
        ..StopFacts::default()
    };
    Ok(Stopping { facts, doubt })
}

fn stop_timeout(container: &ContainerDefinition) -> Seconds {
    container
        .stop_timeout
        .map_or(StopFacts::DEFAULT_TIMEOUT, |time| Seconds(time.into()))
}

/// Returns a warning if the possible workers' stop timeouts differ, since the shortest may be a sidecar's.
fn sidecar_doubt(shortest: &ContainerDefinition, longest: &ContainerDefinition) -> Option<String> {
    if stop_timeout(shortest) >= stop_timeout(longest) {
        return None;
    }
    Some(format!(
        "The stop timeout of {} is that of container {}. If that is a sidecar, set container: {}, which has {}.",
        stop_timeout(shortest),
        shortest.name().unwrap_or_default(),
        longest.name().unwrap_or_default(),
        stop_timeout(longest)
    ))
}

/// Returns the container that is `named`, or else every container that may be the worker.
///
/// ECS stops a container only after those that depend on it, and a log router after those that log to it.
/// So neither kind counts: its stop timeout cannot cut a job off.
pub(super) fn workers<'a>(
    containers: &'a [ContainerDefinition],
    named: Option<&str>,
) -> Vec<&'a ContainerDefinition> {
    let is_depended_on = |container: &ContainerDefinition| {
        containers
            .iter()
            .flat_map(ContainerDefinition::depends_on)
            .any(|on| Some(on.container_name()) == container.name())
    };
    let is_worker = |container: &&ContainerDefinition| match named {
        Some(name) => container.name() == Some(name),
        None => {
            container.essential != Some(false)
                && container.firelens_configuration.is_none()
                && !is_depended_on(container)
        }
    };
    containers.iter().filter(is_worker).collect()
}

/// Returns true if a container runs `headroom-agent run`, directly or from a shell's command line.
pub(super) fn runs_agent(container: &ContainerDefinition) -> bool {
    let arguments = container.entry_point().iter().chain(container.command());
    let words: Vec<&str> = arguments
        .flat_map(|argument| argument.split_whitespace())
        .collect();
    words
        .windows(2)
        .any(|pair| pair[0].rsplit('/').next() == Some("headroom-agent") && pair[1] == "run")
}

#[cfg(test)]
mod tests {
    use aws_sdk_ecs::types::builders::ContainerDefinitionBuilder;
    use aws_sdk_ecs::types::{ContainerCondition, ContainerDependency, FirelensConfiguration};

    use super::*;

    fn named(name: &str) -> ContainerDefinitionBuilder {
        ContainerDefinition::builder().name(name)
    }

    #[test]
    fn only_a_container_that_may_be_the_worker_sets_the_stop_timeout() {
        let router = FirelensConfiguration::builder()
            .r#type("fluentbit".into())
            .build()
            .unwrap();
        let on_proxy = ContainerDependency::builder()
            .container_name("proxy")
            .condition(ContainerCondition::Start);
        let mut containers = vec![
            named("logs").firelens_configuration(router).build(),
            named("metrics").essential(false).build(),
            named("proxy").build(),
            named("worker")
                .stop_timeout(120)
                .depends_on(on_proxy.build().unwrap())
                .build(),
        ];
        assert_eq!(
            stop_facts(&containers, None).unwrap().facts.timeout,
            Some(Seconds(120.0))
        );
        containers.push(named("other").build());
        assert_eq!(
            stop_facts(&containers, None).unwrap().facts.timeout,
            Some(Seconds(30.0))
        );
        assert!(
            stop_facts(&containers, None)
                .unwrap()
                .doubt
                .unwrap()
                .contains("container other. If that is a sidecar, set container: worker")
        );
        assert_eq!(
            stop_facts(&containers, Some("worker"))
                .unwrap()
                .facts
                .timeout,
            Some(Seconds(120.0))
        );
        assert!(
            stop_facts(&containers, Some("wroker"))
                .unwrap_err()
                .message
                .ends_with("proxy, worker, other")
        );
    }

    #[test]
    fn the_agent_counts_where_it_runs_the_worker() {
        let agent = |container: ContainerDefinitionBuilder| {
            stop_facts(&[container.build()], None).unwrap().facts.agent
        };
        assert!(agent(
            named("a")
                .entry_point("/headroom/headroom-agent")
                .command("run")
        ));
        assert!(agent(
            named("a")
                .command("sh")
                .command("-c")
                .command("exec headroom-agent run -- work")
        ));
        assert!(!agent(
            named("a").command("headroom-agent").command("install")
        ));
    }
}
