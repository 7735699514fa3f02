//! A worker's shutdown timeout: how long it lets its jobs run after TERM. A longer stop timeout goes unused.

use crate::command_line::{SHORYUKEN, SIDEKIQ};
use crate::config::{ServiceConfig, SourceKind};
use crate::control::{Guard, StopFacts};
use crate::units::Seconds;

/// How a container or a process that may be the worker is started.
pub struct WorkerCommand {
    pub line: String,
    /// The names and values of the variables that the line may use.
    pub variables: Vec<(String, String)>,
}

impl WorkerCommand {
    /// Reads a flag's value: `90`, or `$WAIT`, `${WAIT}` or `$(WAIT)` where that variable is known.
    fn seconds(&self, text: &str) -> Option<Seconds> {
        let digits = match text.strip_prefix('$') {
            None => text,
            Some(name) => {
                let name = name.trim_matches(['{', '}', '(', ')']);
                &self.variables.iter().find(|(key, _)| key == name)?.1
            }
        };
        Some(Seconds(digits.parse::<u32>().ok()?.into()))
    }
}

/// Cuts the stop timeout to the shutdown timeout. The agent holds TERM back until the jobs have ended, so it is exempt.
pub fn limit(facts: StopFacts, config: &ServiceConfig, commands: &[WorkerCommand]) -> StopFacts {
    let has_agent = facts.agent || config.rules.guard == Guard::Agent;
    let timeout = shutdown_timeout(config, commands);
    if has_agent || timeout.is_none() || timeout >= facts.timeout {
        return facts;
    }
    StopFacts {
        timeout,
        is_shutdown_timeout: true,
        ..facts
    }
}

/// Returns the shortest shutdown timeout among the commands, or `None` if no worker is known to give up on its jobs.
///
/// A flag wins over the entry's `shutdown_timeout`, as it does over the worker's file that this key stands for.
fn shutdown_timeout(config: &ServiceConfig, commands: &[WorkerCommand]) -> Option<Seconds> {
    let without_flag = |default: u32| config.shutdown_timeout.unwrap_or(Seconds(default.into()));
    let mut found = Vec::new();
    for command in commands {
        for framework in [SIDEKIQ, SHORYUKEN] {
            for flag in framework.timeout_flags(&command.line) {
                let flagged = flag.and_then(|text| command.seconds(&text));
                found.push(flagged.unwrap_or(without_flag(framework.usual_timeout)));
            }
        }
    }
    if found.is_empty() && matches!(config.source().kind, SourceKind::Sidekiq(_)) {
        found.push(without_flag(SIDEKIQ.usual_timeout));
    }
    found
        .into_iter()
        .reduce(Seconds::min)
        .or(config.shutdown_timeout)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::load;
    use crate::control::{Exposure, Remedy, remedies};

    #[test]
    fn the_remedy_is_the_workers_own_timeout_with_time_to_put_jobs_back() {
        let stop = StopFacts {
            timeout: Some(Seconds(25.0)),
            is_shutdown_timeout: true,
            fargate: true,
            ..StopFacts::default()
        };
        let remedy = remedies(stop, Exposure::from_mean(Seconds(40.0)), false)[0];
        assert_eq!(
            remedy,
            Remedy::WorkerTimeout {
                timeout: Seconds(115.0)
            }
        );
        assert!(remedy.to_string().ends_with("at least 120 seconds"));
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
            let facts = StopFacts {
                timeout: Some(Seconds(120.0)),
                agent: command.starts_with("headroom-agent"),
                ..StopFacts::default()
            };
            let worker = WorkerCommand {
                line: command.into(),
                variables: vec![("WAIT".into(), "80".into())],
            };
            let facts = limit(facts, &config.services[0], &[worker]);
            assert_eq!(
                (facts.timeout, facts.is_shutdown_timeout),
                (Some(Seconds(expected)), expected < 120.0),
                "{keys}: {command}"
            );
        }
    }
}
