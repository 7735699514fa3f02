//! What headroom would make of one pair, within the bounds that it has today.

use jiff::Timestamp;
use serde::Serialize;

use super::pairing::{Confidence, Pairing};
use crate::aws::Aws;
use crate::cli::online::past::Past;
use crate::cli::online::replay::Replay;
use crate::cli::prices::{self, HOURS_A_MONTH};
use crate::cli::workload::{Workload, plain_service};
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::config::{EcsService, ServiceConfig};
use crate::control::{Bounds, Exposure, Step, harmless_chance};
use crate::scaler::{SampleRequest, Source, Target};
use crate::series::Range;
use crate::sim::{Shield, Workers};

/// What is written as `max_scale_in`, so that going live takes tasks away in steps.
pub const MAX_SCALE_IN: f64 = 0.25;

#[derive(Serialize)]
pub struct Found {
    pub cluster: String,
    pub service: String,
    #[serde(flatten)]
    pub pairing: Pairing,
    /// Dollars a month: what runs today, and the saving net of headroom's own bill. A pair in doubt has no saving.
    pub dollars_now: Option<f64>,
    pub saving: Option<f64>,
    /// The task-hours a month that run today, and those that headroom would save. They need no price.
    pub task_hours_now: Option<f64>,
    pub task_hours_saved: Option<f64>,
    pub worth_moving: Option<bool>,
    pub min_tasks: u32,
    pub max_tasks: u32,
    pub note: String,
}

pub struct Read {
    config: ServiceConfig,
    desired: u32,
    /// A queue without history is still a pair.
    replay: anyhow::Result<Replay>,
}

pub async fn read(
    aws: &Aws,
    id: &EcsService,
    pairing: &Pairing,
    workload: &Workload,
    days: i64,
) -> anyhow::Result<Read> {
    let (config, now) = (
        workload.apply(plain_service(&id.cluster, &id.service, &pairing.queues)?)?,
        Timestamp::now().as_second(),
    );
    aws.sample(&[SampleRequest::of(&config.queues)], now)
        .await
        .remove(0)?;
    let service = aws.describe(&[&config.address], now).await.remove(0)?;
    let replay = Replay::read(
        aws,
        &config,
        Some(&service),
        (DEFAULT_NAMESPACE, Range::last(days * 86_400, 60, now)),
        workload,
    )
    .await;
    Ok(Read {
        config,
        desired: service.tasks.desired,
        replay,
    })
}

/// Whether most of the queue's work was done while this service could not have done it.
fn is_anothers_work(past: &Past, desired: u32) -> bool {
    let tasks_at = |minute: i64| {
        past.tasks.as_ref().map_or(desired.into(), |(tasks, _)| {
            tasks.get(&minute).copied().unwrap_or(0.0)
        })
    };
    let since = past
        .tasks
        .as_ref()
        .and_then(|(tasks, _)| tasks.keys().next().copied())
        .unwrap_or(0);
    let minutes = past
        .minutes
        .iter()
        .filter(|minute| minute.start >= since)
        .filter_map(|minute| Some((minute.done?, tasks_at(minute.start))));
    let (all, unattended) = minutes.fold((0.0, 0.0), |(all, unattended), (done, tasks)| {
        (
            all + done,
            unattended + if tasks == 0.0 { done } else { 0.0 },
        )
    });
    unattended > all / 2.0
}

/// `stated` are the bounds of its scalable target. Without one, the most that has run is its maximum.
pub fn assess(
    id: EcsService,
    pairing: Pairing,
    Read {
        mut config,
        desired,
        replay,
    }: Read,
    stated: Option<Bounds>,
    workload: &Workload,
) -> Found {
    let counts = replay
        .iter()
        .flat_map(|replay| &replay.past.tasks)
        .flat_map(|(tasks, _)| tasks.values());
    let Bounds { min, max } = stated.unwrap_or(Bounds {
        min: 1,
        max: counts.fold(desired.max(1), |most, &tasks| {
            most.max(tasks.round() as u32)
        }),
    });
    let (dollars_now, saving, worth_moving, note) = (None, None, None, String::new());
    let mut found = Found {
        cluster: id.cluster,
        service: id.service,
        pairing,
        dollars_now,
        saving,
        task_hours_now: None,
        task_hours_saved: None,
        worth_moving,
        min_tasks: min,
        max_tasks: max,
        note,
    };
    let replay = match replay {
        Ok(replay) => replay,
        Err(error) => {
            let unproven = (found.pairing.confidence != Confidence::Sure)
                .then(|| "no history shows that it works off this queue".into());
            found.pairing.doubt = found.pairing.doubt.or(unproven);
            return Found {
                note: format!("{error:#}"),
                ..found
            };
        }
    };
    let hours = replay.played[0].traffic.duration() as f64 / 3600.0;
    let a_month = |task_hours: f64| task_hours / hours * HOURS_A_MONTH;
    let task_hours_now = a_month(
        replay
            .actual_task_hours()
            .map_or(f64::from(desired) * hours, |(task_hours, _)| task_hours),
    );
    if is_anothers_work(&replay.past, desired) && found.pairing.evidence != "--pair" {
        found.pairing.doubt =
            Some("the queue was worked off while this service ran no task".into());
    }
    found.task_hours_now = Some(task_hours_now);
    found.dollars_now = replay.price.map(|price| price * task_hours_now);
    if found.pairing.doubt.is_some() {
        return found;
    }

    config.rules.max_scale_in = Some(Step::Share(MAX_SCALE_IN));
    let own_bill = prices::service_a_month(&config);
    // A further saving is worth a note from a dollar a month, or without a price from a task-hour.
    let amount = |task_hours: f64| match replay.price {
        Some(price) if price * task_hours >= 1.0 => Some(format!("${:.0}", price * task_hours)),
        None if task_hours >= 1.0 => Some(format!("{task_hours:.0} task-hours")),
        _ => None,
    };
    let mut play_with = |bounds, workers| {
        config.bounds = bounds;
        let score = workload
            .scenario(&replay.played, &config, workers)
            .run(drop);
        (task_hours_now - a_month(score.task_hours), score)
    };
    let (hours_saved, score) = play_with(Bounds { min, max }, replay.workers);
    let saving = replay.price.map(|price| price * hours_saved - own_bill);
    let worth_moving = saving.unwrap_or(hours_saved) > 0.0;
    let (stop, jobs) = (
        replay.workers.stop_timeout,
        Exposure::from_mean(replay.workers.service_time),
    );
    let is_held_back =
        replay.workers.shield == Shield::None && jobs.chance(stop) > harmless_chance(false).powi(2);
    let with_agent = is_held_back.then(|| {
        play_with(
            Bounds { min, max },
            Workers {
                shield: Shield::Agent,
                ..replay.workers
            },
        )
        .0
    });
    let mut play = |bounds| play_with(bounds, replay.workers);
    let mut notes = Vec::from_iter((!worth_moving).then(|| "not worth moving".to_owned()));
    let by_agent = with_agent.and_then(|hours| amount(hours - hours_saved));
    notes.extend(
        by_agent.map(|more| {
            format!("its jobs outlast a stop, and headroom-agent would save {more} more")
        }),
    );
    if !score.promise_kept {
        let wider = max.saturating_mul(3).min(crate::control::MAX_TASKS);
        let helps = if play(Bounds { min, max: wider }).1.promise_kept {
            format!(", but kept with max_tasks: {wider}")
        } else {
            String::new()
        };
        notes.push(format!("the promise would be broken{helps}"));
    }
    let more = if min > 1 {
        play(Bounds { min: 1, max }).0 - hours_saved
    } else {
        0.0
    };
    notes.extend(amount(more).map(|more| format!("min_tasks: 1 would save {more} more")));
    Found {
        saving,
        task_hours_saved: Some(hours_saved),
        worth_moving: Some(worth_moving),
        note: notes.join("; "),
        ..found
    }
}
