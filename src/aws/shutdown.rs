//! How long a worker itself lets its jobs run after TERM. Whatever stops it may allow more, which then goes unused.

use aws_sdk_ecs::types::ContainerDefinition;

use crate::command_line::{SHORYUKEN, SIDEKIQ};
use crate::config::{ServiceConfig, SourceKind};
use crate::control::{Guard, StopFacts};
use crate::units::Seconds;

/// Returns the shortest among the workers, or `None` if none is known to give up. A flag wins over the entry's
/// `shutdown_timeout`, as it does over the file that this key stands for.
fn patience(config: &ServiceConfig, workers: &[&ContainerDefinition]) -> Option<Seconds> {
    let unflagged = |usual: u32| config.shutdown_timeout.unwrap_or(Seconds(usual.into()));
    let mut found = Vec::new();
    for container in workers {
        let line = [container.entry_point(), container.command()]
            .concat()
            .join(" ");
        for worker in [SIDEKIQ, SHORYUKEN] {
            for flag in worker.timeout_flags(&line) {
                let flagged = flag.and_then(|text| seconds(&text, container));
                found.push(flagged.unwrap_or(unflagged(worker.usual_timeout)));
            }
        }
    }
    let is_sidekiq = matches!(config.source().kind, SourceKind::Sidekiq(_));
    let shortest = found.into_iter().reduce(Seconds::min);
    shortest
        .or(config.shutdown_timeout)
        .or(is_sidekiq.then(|| unflagged(SIDEKIQ.usual_timeout)))
}

/// Reads `90`, and `$WAIT` or `${WAIT}` where the task definition sets that variable.
fn seconds(text: &str, container: &ContainerDefinition) -> Option<Seconds> {
    let text = match text.strip_prefix('$') {
        None => text,
        Some(name) => {
            let name = Some(name.trim_matches(['{', '}']));
            container
                .environment()
                .iter()
                .find(|variable| variable.name() == name)?
                .value()?
        }
    };
    Some(Seconds(text.parse::<u32>().ok()?.into()))
}

/// Cuts the timeout to the workers' patience. The agent holds TERM back until the jobs have ended, so it is exempt.
pub(super) fn limit(
    facts: StopFacts,
    config: &ServiceConfig,
    workers: &[&ContainerDefinition],
) -> StopFacts {
    let has_agent = facts.agent || config.rules.guard == Guard::Agent;
    match patience(config, workers).filter(|&own| !has_agent && Some(own) < facts.timeout) {
        None => facts,
        timeout => StopFacts {
            timeout,
            impatient: true,
            ..facts
        },
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ecs::types::KeyValuePair;

    use super::*;
    use crate::config::testing::load;
    use crate::control::{Exposure, Remedy, remedies};

    #[test]
    fn the_remedy_is_the_workers_own_timeout_with_time_to_put_jobs_back() {
        let stop = StopFacts {
            timeout: Some(Seconds(25.0)),
            impatient: true,
            fargate: true,
            ..StopFacts::default()
        };
        let remedy = remedies(stop, Exposure::of_mean(Seconds(40.0)), false)[0];
        assert_eq!(
            remedy,
            Remedy::WorkerTimeout {
                timeout: Seconds(115.0)
            }
        );
        assert!(remedy.to_string().ends_with("at least 120"));
    }

    #[test]
    fn the_shorter_of_the_workers_timeout_and_the_stop_timeout_counts() {
        let (sidekiq, stated) = ("broker: jobs", "broker: jobs, shutdown_timeout: 100s");
        for (keys, command, expected) in [
            ("", "bundle exec sidekiq", 25.0),
            (
                "",
                "sh -c wait-for db -t 600 && bin/sidekiq -C a.yml | logger -t 70",
                25.0,
            ),
            ("", "sidekiq -t 90", 90.0),
            ("", "sidekiqswarm --timeout=10", 10.0),
            ("", "sidekiq -t300", 120.0),
            ("", "sidekiq -t \"${WAIT}\"", 80.0),
            ("", "sidekiq -t $UNSET", 25.0),
            ("", "bundle exec shoryuken -R", 8.0),
            ("", "shoryuken -t 60", 60.0),
            ("", "./start", 120.0),
            ("shutdown_timeout: 40", "./start", 40.0),
            (sidekiq, "./start", 25.0),
            (sidekiq, "sidekiq -t 90", 90.0),
            (stated, "./start", 100.0),
            (stated, "sidekiq -C sidekiq.yml", 100.0),
            (stated, "sidekiq -t 10", 10.0),
            (sidekiq, "headroom-agent run -- sidekiq", 120.0),
            ("scale_in_guard: agent", "sidekiq", 120.0),
        ] {
            let config = load(&format!(
                "brokers: [{{broker: jobs, kind: sidekiq, url: 'redis://127.0.0.1'}}]\n\
                 services: [{{cluster: c, service: s, queue: q, max_tasks: 1, {keys}}}]"
            ));
            let wait = KeyValuePair::builder().name("WAIT").value("80").build();
            let container = ContainerDefinition::builder()
                .stop_timeout(120)
                .command(command)
                .environment(wait)
                .build();
            let facts =
                super::super::definitions::stop_facts(std::slice::from_ref(&container), None)
                    .unwrap()
                    .facts;
            let facts = limit(facts, &config.services[0], &[&container]);
            assert_eq!(
                (facts.timeout, facts.impatient),
                (Some(Seconds(expected)), expected < 120.0),
                "{keys}: {command}"
            );
        }
    }
}
