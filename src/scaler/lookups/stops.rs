//! Looking up what a guard needs to know about stopping tasks.

use futures::StreamExt;

use super::budget::Budget;
use crate::config::ServiceConfig;
use crate::control::{Guard, Plan, needs_protection_count};
use crate::failure::Answer;
use crate::last::Last;
use crate::scaler::facts::{
    Facts, KnownProtection, KnownStopping, KnownStops, LOOK_UP_AGAIN, StopSettings,
};
use crate::scaler::seams::{Target, TargetState};
use crate::scaler::service::{FleetProblems, Service};

/// The services that are looked up for each second between ticks. With the other look-ups, that takes less than a
/// third of ECS's rate for reading tasks.
const PER_SECOND: f64 = 2.0;
/// The services that are looked up at once. Where calls are scarce, it is better to finish some than to begin all.
const AT_ONCE: usize = 16;
/// The seconds for which a count of protected tasks is believed, where protection follows the jobs.
pub const PROTECTION_LIFETIME: i64 = 75;
/// The same, where the agent protects every task.
const AGENT_PROTECTION_LIFETIME: i64 = 300;

/// Looks up the stop facts that the plans lack.
pub async fn for_guards(
    target: &dyn Target,
    services: &[Service<'_>],
    plans: &[Plan],
    facts: &mut [Facts],
    problems: &mut FleetProblems,
    budget: Budget,
    now: i64,
) {
    let lacking = services
        .iter()
        .zip(plans)
        .filter(|(_, plan)| plan.lacks_stop_facts);
    let due = lacking.map(|(service, _)| service).collect();
    let chosen = budget.choose(due, PER_SECOND, |service| facts[service.place].stops_tried);

    let ask = async |service: &Service<'_>| {
        let mut stops = facts[service.place].stops.clone();
        let mut answers = Vec::new();
        for (index, config) in service.config.targets().enumerate() {
            let state = &service.targets[index];
            answers.push(complete(target, config, state, &mut stops[index], now).await);
        }
        (service.place, stops, answers)
    };
    let asked = futures::stream::iter(chosen)
        .map(ask)
        .buffer_unordered(AT_ONCE);
    let found: Vec<_> = asked.collect().await;

    for (place, stops, answers) in found {
        facts[place].stops = stops;
        facts[place].stops_tried = Last::at(now);
        for answer in answers {
            problems[place].note_look_up(answer);
        }
    }
}

/// Looks up whatever `known` lacks about one target.
async fn complete(
    target: &dyn Target,
    config: &ServiceConfig,
    state: &TargetState,
    known: &mut KnownStops,
    now: i64,
) -> Answer<()> {
    let settings = StopSettings::new(config, state);
    if known.facts(&settings).timeout.is_none() {
        known.stopping = Some(KnownStopping {
            stopping: target.stopping(config, state).await?,
            settings: settings.clone(),
            read: Last::at(now),
        });
        known.protection = None;
    }

    let facts = known.facts(&settings);
    let running = state.tasks.running;
    if facts.protected_tasks.is_none()
        && needs_protection_count(&config.rules, facts)
        && running > 0
    {
        let tasks = target.protected_tasks(config).await?;
        let has_agent = facts.has_agent(&config.rules);
        let lifetime = if has_agent && tasks >= running {
            AGENT_PROTECTION_LIFETIME
        } else if !has_agent && tasks == 0 && config.rules.guard == Guard::Auto {
            // Workers that protect nothing while they have jobs will hardly begin to.
            LOOK_UP_AGAIN
        } else {
            PROTECTION_LIFETIME
        };
        known.protection = Some(KnownProtection {
            tasks,
            counted: Last::at(now),
            lifetime,
        });
    }
    Ok(())
}
