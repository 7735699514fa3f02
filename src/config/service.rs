//! One entry of `services`.

use std::sync::Arc;

use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::names::{Queue, ServiceId, ecs_reference, last_part};
use super::values::{DAY, count, duration, flag, name, number, one_of, share};
use super::{limits, schedule};
use crate::control::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules, Schedule, Seconds};

const COMMON_KEYS: [&str; 15] = [
    "cluster",
    "service",
    "queue",
    "max_tasks",
    "min_tasks",
    "concurrency",
    "policy",
    "scale_out_cooldown",
    "scale_in_cooldown",
    "scale_in_guard",
    "max_interrupted",
    "container",
    "schedules",
    "paused",
    "dry_run",
];

struct PolicyReader {
    keys: &'static [&'static str],
    /// Out and in.
    default_cooldowns: (f64, f64),
    read: fn(&Entry) -> Result<Policy, String>,
}

/// The first is the default.
const POLICIES: [(&str, &PolicyReader); 3] = [
    (
        "wait",
        &PolicyReader {
            keys: &["max_wait", "percentile", "service_time", "startup_time", "forecast"],
            default_cooldowns: (0.0, 0.0),
            read: wait,
        },
    ),
    ("backlog", &PolicyReader { keys: &["backlog_per_task"], default_cooldowns: (60.0, 300.0), read: backlog }),
    (
        "threshold",
        &PolicyReader {
            keys: &["scale_out_above", "scale_in_below", "step"],
            default_cooldowns: (60.0, 300.0),
            read: threshold,
        },
    ),
];

const GUARDS: [(&str, Guard); 6] = [
    ("auto", Guard::Auto),
    ("in_flight", Guard::InFlight),
    ("protected", Guard::Protected),
    ("agent", Guard::Agent),
    ("idle", Guard::Idle),
    ("none", Guard::None),
];

const MOST_MESSAGES: f64 = 1e9;

#[derive(Clone, Debug)]
pub struct ServiceConfig {
    pub id: ServiceId,
    /// As written. An ARN goes to ECS whole, so that one of another account or region finds nothing here.
    pub cluster: String,
    pub service: String,
    /// The worker's, where the task definition leaves that in doubt.
    pub container: Option<String>,
    pub queues: Vec<Queue>,
    pub rules: Rules,
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    pub dry_run: bool,
}

pub fn keys() -> Vec<&'static str> {
    COMMON_KEYS.iter().chain(POLICIES.iter().flat_map(|(_, policy)| policy.keys)).copied().collect()
}

/// A document's `defaults`. Its schedules are dear to read, so that is done once for all its services.
pub struct Defaults<'a> {
    keys: &'a Value,
    schedules: Result<Arc<[Schedule]>, String>,
}

impl<'a> Defaults<'a> {
    pub fn new(keys: &'a Value) -> Self {
        Self { keys, schedules: schedule::read_all(&keys["schedules"]) }
    }
}

pub fn read(value: &Value, defaults: &Defaults) -> Result<ServiceConfig, String> {
    let entry = Entry::new(value, defaults.keys, &keys())?;
    let cluster =
        entry.required("cluster", |value| ecs_reference("cluster", name(value)?), "the cluster's name or ARN")?;
    let service =
        entry.required("service", |value| ecs_reference("service", name(value)?), "the service's name or ARN")?;
    let id = ServiceId { cluster: last_part(&cluster).into(), name: last_part(&service).into() };
    if matches!(service.split('/').collect::<Vec<_>>()[..], [_, own_cluster, _] if own_cluster != id.cluster) {
        return Err(
            entry.error("service", &format!("this ARN is not in cluster {}; correct one of the two", id.cluster))
        );
    }
    Ok(ServiceConfig {
        queues: entry.required("queue", queues, "the queue's name, URL or ARN")?,
        container: entry.optional("container", name)?,
        bounds: bounds(&entry)?,
        rules: rules(&entry)?,
        schedules: value.get("schedules").map_or_else(|| defaults.schedules.clone(), schedule::read_all)?,
        dry_run: entry.optional("dry_run", flag)?.unwrap_or(false),
        id,
        cluster,
        service,
    })
}

fn queues(value: &Value) -> Parsed<Vec<Queue>> {
    let queues: Vec<Queue> = items(value).iter().map(|item| name(item)?.parse()).collect::<Parsed<_>>()?;
    if queues.is_empty() { Err("list at least one queue".into()) } else { Ok(queues) }
}

fn bounds(entry: &Entry) -> Result<Bounds, String> {
    let max = entry.required("max_tasks", count(limits::TASKS), "the most tasks that you would pay for")?;
    let min = entry.optional("min_tasks", count(limits::TASKS))?.unwrap_or(1);
    // `max_tasks: 0` is how a service is stopped, so it needs no second edit.
    if min > max && max > 0 {
        return Err(entry.error("min_tasks", &format!("lower it to max_tasks ({max}) or less, or raise max_tasks")));
    }
    Ok(Bounds { min: min.min(max), max })
}

fn rules(entry: &Entry) -> Result<Rules, String> {
    let policy = entry.optional("policy", one_of(&POLICIES))?.unwrap_or(POLICIES[0].1);
    for (other_name, other) in POLICIES {
        if let Some(key) = other.keys.iter().find(|key| entry.sets(key) && !policy.keys.contains(key)) {
            return Err(entry.error(key, &format!("a key of another policy; remove it, or set policy: {other_name}")));
        }
    }
    let cooldown = |key| entry.optional(key, duration(0.0..=DAY));
    let guard = entry.optional("scale_in_guard", guard)?.unwrap_or(Guard::Auto);
    if guard != Guard::Auto && entry.sets("max_interrupted") {
        return Err(entry.error("max_interrupted", "it applies only under scale_in_guard: auto; remove one of the two"));
    }
    Ok(Rules {
        policy: (policy.read)(entry)?,
        concurrency: entry.optional("concurrency", count(limits::CONCURRENCY))?.unwrap_or(1),
        scale_out_cooldown: cooldown("scale_out_cooldown")?.unwrap_or(Seconds(policy.default_cooldowns.0)),
        scale_in_cooldown: cooldown("scale_in_cooldown")?.unwrap_or(Seconds(policy.default_cooldowns.1)),
        guard,
        max_interrupted: entry.optional("max_interrupted", share)?,
        paused: entry.optional("paused", flag)?.unwrap_or(false),
    })
}

pub fn guard(value: &Value) -> Parsed<Guard> {
    one_of(&GUARDS)(value)
}

fn wait(entry: &Entry) -> Result<Policy, String> {
    let default = Promise::default();
    Ok(Policy::Wait(Promise {
        max_wait: entry.optional("max_wait", duration(limits::MAX_WAIT))?.unwrap_or(default.max_wait),
        percentile: entry.optional("percentile", number(limits::PERCENTILE))?.unwrap_or(default.percentile),
        service_time: entry.optional("service_time", duration(limits::SERVICE_TIME))?,
        startup_time: entry.optional("startup_time", duration(limits::STARTUP_TIME))?,
        forecast: entry.optional("forecast", flag)?.unwrap_or(default.forecast),
    }))
}

fn backlog(entry: &Entry) -> Result<Policy, String> {
    let per_task =
        entry.required("backlog_per_task", number(0.01..=MOST_MESSAGES), "the visible messages for each task")?;
    Ok(Policy::Backlog { per_task })
}

fn threshold(entry: &Entry) -> Result<Policy, String> {
    let limit = |key| entry.required(key, number(0.0..=MOST_MESSAGES), "a number of visible messages");
    let (above, below) = (limit("scale_out_above")?, limit("scale_in_below")?);
    if below > above {
        return Err(entry.error("scale_in_below", &format!("lower it to scale_out_above ({above}) or less")));
    }
    Ok(Policy::Threshold { above, below, step: entry.optional("step", count(1..=MAX_TASKS))?.unwrap_or(1) })
}
