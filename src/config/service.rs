//! One entry of `services`.

use std::sync::Arc;

use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::names::{Queue, ServiceId, ecs_reference, last_part};
use super::pool::Pool;
use super::values::{count, duration, flag, name, number, one_of};
use super::{limits, rules, schedule};
use crate::control::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules, Schedule};

const COMMON_KEYS: [&str; 19] = [
    "cluster",
    "service",
    "group",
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
    "pool",
    "overflow_to",
    "metrics",
    "paused",
    "dry_run",
];
pub const QUEUE_KEYS: [&str; 3] = ["name", "max_wait", "percentile"];
pub const OVERFLOW_KEYS: [&str; 4] = ["service", "cluster", "min_tasks", "max_tasks"];

#[derive(Clone, Debug)]
pub struct ServiceConfig {
    pub id: ServiceId,
    /// As written. An ARN goes to ECS whole, so that one of another account or region finds nothing here.
    pub cluster: String,
    pub service: String,
    /// The worker's, where the task definition leaves that in doubt.
    pub container: Option<String>,
    pub queues: Vec<Queue>,
    /// Where each queue has a promise: those of all but the last, whose promise is in `rules`.
    pub earlier_promises: Vec<Promise>,
    /// This is one of [`ServiceConfig::lanes`].
    pub is_lane: bool,
    pub rules: Rules,
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    pub pool: Option<Pool>,
    /// The service that runs what this one cannot.
    pub overflow: Option<Box<Self>>,
    pub essential_metrics: bool,
    pub dry_run: bool,
}

impl ServiceConfig {
    /// Itself, and the service that it overflows to.
    pub fn targets(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.overflow.as_deref())
    }

    pub fn whole_bounds(&self) -> Bounds {
        Bounds {
            min: self.targets().map(|target| target.bounds.min).sum(),
            max: self.targets().map(|target| target.bounds.max).sum(),
        }
    }

    /// For each earlier promise, the workload of its queue and those before it. The service's own guard covers all.
    pub fn lanes(&self) -> impl Iterator<Item = Self> {
        self.earlier_promises.iter().enumerate().map(|(index, promise)| Self {
            queues: self.queues[..=index].to_vec(),
            earlier_promises: self.earlier_promises[..index].to_vec(),
            is_lane: true,
            rules: Rules { policy: Policy::Wait(promise.clone()), guard: Guard::None, ..self.rules.clone() },
            bounds: Bounds { min: 0, ..self.bounds },
            overflow: self
                .overflow
                .clone()
                .map(|second| Box::new(Self { bounds: Bounds { min: 0, ..second.bounds }, ..*second })),
            schedules: Arc::default(),
            pool: None,
            ..self.clone()
        })
    }

    /// The queue that the promise in `rules` is about, where each has its own.
    pub fn promised_queue(&self) -> Option<&Queue> {
        self.queues.last().filter(|_| self.is_lane || !self.earlier_promises.is_empty())
    }
}

pub fn keys() -> Vec<&'static str> {
    COMMON_KEYS.into_iter().chain(rules::policy_keys()).collect()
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
    let (id, cluster, service) = match entry.optional("group", group)? {
        None => ecs_service(&entry, None)?,
        Some(group) => match ["cluster", "service", "container", "overflow_to"].into_iter().find(|key| entry.sets(key))
        {
            Some(key) => return Err(entry.error(key, "a key of an ECS service; remove it, or group")),
            None => (ServiceId::of_group(group.clone()), String::new(), group),
        },
    };
    let mut rules = rules::read(&entry)?;
    let queues = entry.required("queue", |value| queues(value, rules.promise()), "the queue's name, URL or ARN")?;
    let (queues, mut promises): (Vec<Queue>, Vec<Option<Promise>>) = queues.into_iter().unzip();
    promises.retain(|_| items(&value["queue"]).iter().any(Value::is_object));
    if let Some(last) = promises.pop().flatten() {
        rules.policy = Policy::Wait(last);
    }
    let mut config = ServiceConfig {
        queues,
        earlier_promises: promises.into_iter().flatten().collect(),
        is_lane: false,
        container: entry.optional("container", name)?,
        bounds: bounds(&entry, 1)?,
        rules,
        schedules: value.get("schedules").map_or_else(|| defaults.schedules.clone(), schedule::read_all)?,
        pool: entry.optional("pool", name)?.map(|name| Pool { name, max_tasks: 0 }),
        overflow: None,
        essential_metrics: entry.optional("metrics", one_of(&[("full", false), ("essential", true)]))?.unwrap_or(false),
        dry_run: entry.optional("dry_run", flag)?.unwrap_or(false),
        id,
        cluster,
        service,
    };
    config.overflow = entry.optional("overflow_to", |value| overflow(value, &config))?;
    Ok(config)
}

/// CloudWatch takes only ASCII in a dimension, and one bad name would spoil a whole batch.
fn group(value: &Value) -> Parsed<String> {
    let is_name =
        |name: &String| name.len() <= 255 && name.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b':');
    Some(name(value)?).filter(is_name).ok_or_else(|| "write the Auto Scaling group's name, in ASCII".into())
}

/// Its id, and its cluster and service as written.
fn ecs_service(entry: &Entry, usual_cluster: Option<&str>) -> Result<(ServiceId, String, String), String> {
    let read_cluster = |value: &Value| ecs_reference("cluster", name(value)?);
    let cluster = match usual_cluster {
        Some(usual) => entry.optional("cluster", read_cluster)?.unwrap_or(usual.into()),
        None => entry.required("cluster", read_cluster, "the cluster's name or ARN")?,
    };
    let service =
        entry.required("service", |value| ecs_reference("service", name(value)?), "the service's name or ARN")?;
    let id = ServiceId { cluster: last_part(&cluster).into(), name: last_part(&service).into() };
    if matches!(service.split('/').collect::<Vec<_>>()[..], [_, own_cluster, _] if own_cluster != id.cluster) {
        return Err(
            entry.error("service", &format!("this ARN is not in cluster {}; correct one of the two", id.cluster))
        );
    }
    Ok((id, cluster, service))
}

fn overflow(value: &Value, first: &ServiceConfig) -> Parsed<Box<ServiceConfig>> {
    let entry = Entry::new(value, &Value::Null, &OVERFLOW_KEYS)?;
    let ((id, cluster, service), bounds) = (ecs_service(&entry, Some(&first.cluster))?, bounds(&entry, 0)?);
    if first.bounds.max + bounds.max > MAX_TASKS {
        return Err(format!("the two max_tasks may come to at most {MAX_TASKS}"));
    }
    Ok(Box::new(ServiceConfig { id, cluster, service, bounds, ..first.clone() }))
}

/// Each with the service's promise, as far as it states none of its own.
fn queues(value: &Value, usual: Option<&Promise>) -> Parsed<Vec<(Queue, Option<Promise>)>> {
    let queue = |item: &Value| {
        if !item.is_object() {
            return Ok((name(item)?.parse()?, usual.cloned()));
        }
        let entry = Entry::new(item, &Value::Null, &QUEUE_KEYS)?;
        let usual = usual.ok_or("only the wait policy has promises; list plain names")?;
        let max_wait = entry.optional("max_wait", duration(limits::MAX_WAIT))?.unwrap_or(usual.max_wait);
        let percentile = entry.optional("percentile", number(limits::PERCENTILE))?.unwrap_or(usual.percentile);
        Ok((
            entry.required("name", |value| name(value)?.parse(), "the queue's name, URL or ARN")?,
            Some(Promise { max_wait, percentile, ..usual.clone() }),
        ))
    };
    match items(value) {
        [] => Err("list at least one queue".into()),
        items if items.len() > limits::PROMISES && items.iter().any(Value::is_object) => {
            Err(format!("at most {} queues can each have a promise", limits::PROMISES))
        }
        items => items.iter().map(queue).collect(),
    }
}

fn bounds(entry: &Entry, usual_min: u32) -> Result<Bounds, String> {
    let max = entry.required("max_tasks", count(limits::TASKS), "the most tasks that you would pay for")?;
    let min = entry.optional("min_tasks", count(limits::TASKS))?.unwrap_or(usual_min);
    // `max_tasks: 0` is how a service is stopped, so it needs no second edit.
    if min > max && max > 0 {
        return Err(entry.error("min_tasks", &format!("lower it to max_tasks ({max}) or less, or raise max_tasks")));
    }
    Ok(Bounds { min: min.min(max), max })
}
