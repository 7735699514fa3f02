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
        let answer = self
            .call(
                Limit::Other,
                Stage::LookUp,
                &format!("describe task definition {name}"),
                send,
            )
            .await?;
        answer
            .task_definition
            .ok_or_else(|| Failure::missing(format!("task definition {name} does not exist")))
    }
}

/// Where several containers may be the worker, what holds for all of them, and which one is in doubt.
pub(super) fn stop_facts(
    containers: &[ContainerDefinition],
    named: Option<&str>,
) -> Answer<Stopping> {
    let workers = workers(containers, named);
    if let Some(name) = named.filter(|_| workers.is_empty()) {
        let names: Vec<&str> = containers
            .iter()
            .filter_map(ContainerDefinition::name)
            .collect();
        let names = names.join(", ");
        return Err(Failure::missing(format!(
            "the task definition has no container {name}; set container to one of {names}"
        )));
    }
    let timeout = |worker: &&ContainerDefinition| {
        worker
            .stop_timeout
            .map_or(StopFacts::DEFAULT_TIMEOUT, |time| Seconds(time.into()))
    };
    let by_timeout = |a: &&&ContainerDefinition, b: &&&ContainerDefinition| {
        timeout(a).0.total_cmp(&timeout(b).0)
    };
    let (shortest, longest) = (
        workers.iter().min_by(by_timeout),
        workers.iter().max_by(by_timeout),
    );
    let doubt = shortest.zip(longest).filter(|(short, long)| timeout(short) < timeout(long)).map(|(short, long)| {
        let [other, worker] = [short, long].map(|container| container.name().unwrap_or_default());
        format!(
            "The stop timeout of {} is that of container {other}. If that is a sidecar, set container: {worker}, which has {}.",
            timeout(short),
            timeout(long)
        )
    });
    let facts = StopFacts {
        timeout: Some(shortest.map_or(StopFacts::DEFAULT_TIMEOUT, timeout)),
        agent: workers.iter().any(|worker| runs_agent(worker)),
        ambiguous: doubt.is_some(),
        ..StopFacts::default()
    };
    Ok(Stopping { facts, doubt })
}

/// ECS stops a container only after those that depend on it, and a log router after those that log to it.
/// So the stop timeout of neither can cut a job short.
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

/// Also from within a shell's command line.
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
