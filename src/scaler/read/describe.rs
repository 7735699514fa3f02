//! What is read afresh on every tick: the targets and the queues.

use futures::future::join;

use crate::config::ServiceConfig;
use crate::failure::Answer;
use crate::formats::tags::Overrides;
use crate::scaler::facts::Facts;
use crate::scaler::seams::{SampleRequest, Seams, TargetState};
use crate::scaler::service::{FleetProblems, Service, Undescribed};

/// Describes the targets and samples the queues. `entries` pairs each service with its place.
pub async fn read<'a>(
    seams: &Seams<'_>,
    entries: &[(usize, &'a ServiceConfig)],
    facts: &[Facts],
    problems: &mut FleetProblems,
    now: i64,
) -> (Vec<Service<'a>>, Vec<Undescribed<'a>>) {
    let targets = entries.iter().flat_map(|(_, config)| config.targets());
    let addresses = Vec::from_iter(targets.map(|target| &target.address));
    let requests = Vec::from_iter(entries.iter().map(|&(place, config)| SampleRequest {
        queues: &config.queues,
        task_list: facts[place].task_list.clone(),
        concurrency: (!config.rules.finds_concurrency).then_some(config.rules.concurrency),
    }));
    let (states, samples) = join(
        seams.target.describe(&addresses, now),
        seams.source.sample(&requests, now),
    )
    .await;

    let mut states = states.into_iter();
    let mut services = Vec::new();
    let mut undescribed = Vec::new();
    for (&(place, config), samples) in entries.iter().zip(samples) {
        let problems = &mut problems[place];
        let answers = Vec::from_iter(states.by_ref().take(config.targets().count()));
        let targets: Answer<Vec<TargetState>> = answers.into_iter().collect();
        match &targets {
            Ok(targets) => {
                let doubts = targets.iter().filter_map(|target| target.doubt.clone());
                problems.errors.extend(doubts);
            }
            Err(failure) => problems.errors.push(failure.message.clone()),
        }
        let samples = problems.note(samples);
        match targets {
            Ok(targets) => services.push(Service {
                place,
                config,
                tiers: config.tiers().collect(),
                overrides: overrides(config, &targets, now),
                targets,
                samples,
            }),
            Err(failure) => undescribed.push(Undescribed {
                place,
                config,
                failure,
            }),
        }
    }
    (services, undescribed)
}

fn overrides(config: &ServiceConfig, targets: &[TargetState], now: i64) -> Vec<Overrides> {
    let max_tasks = config.whole_bounds().max;
    let read = |target: &TargetState| Overrides::read(&target.tags, max_tasks, now);
    targets.iter().map(read).collect()
}
