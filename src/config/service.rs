//! One entry of `services`.

use std::sync::Arc;

use serde_json::Value;

use super::address::{Address, EcsService};
use super::broker::{SourceConfig, SourceKind};
use super::directory::Scope;
use super::entry::{Entry, Parsed, items, required};
use super::group::GroupConfig;
use super::kinds::Tasks;
use super::names::{Queue, ServiceName};
use super::pool::Pool;
use super::service_keys::{Keys, OverflowKeys, POLICIES, QueueKeys};
use super::values::text;
use super::{limits, schedule, start_by};
use crate::control::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules, Schedule, StartBy};
use crate::redact;
use crate::units::Seconds;

#[derive(Clone, Debug)]
pub struct ServiceConfig {
    pub address: Address,
    pub owner: Option<String>,
    /// The worker's, where the task definition leaves that in doubt.
    pub container: Option<String>,
    /// How long the worker itself lets its jobs run after TERM, where its command line does not say.
    pub shutdown_timeout: Option<Seconds>,
    pub queues: Vec<Queue>,
    pub dead_letter_queue: Option<Queue>,
    /// Where each queue has a promise: those of all but the last, whose promise is in `rules`.
    pub earlier_promises: Vec<Promise>,
    /// One more bound on the deadline of every queue's messages. Only the wait policy has it.
    pub start_by: Option<StartBy>,
    pub rules: Rules,
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    pub pool: Option<Pool>,
    /// The service that runs what this one cannot.
    pub overflow: Option<Box<Self>>,
    /// The entries of `groups` that wait for the work on this group's instances.
    pub drains: Vec<GroupConfig>,
    pub essential_metrics: bool,
    pub dry_run: bool,
}

/// What tells one service from another for whoever remembers it. An entry that changes any of it starts afresh.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceKey {
    address: Address,
    dry_run: bool,
    queues: Vec<Queue>,
    tiers: usize,
}

/// A queue with its promise, together with the queues that workers take from before it. A service with one promise has
/// one tier, which holds all its queues.
pub struct Tier<'a> {
    pub config: &'a ServiceConfig,
    pub queues: &'a [Queue],
    pub rules: Rules,
}

impl<'a> Tier<'a> {
    /// The queue that the promise is about, where each has its own.
    pub fn promised_queue(&self) -> Option<&'a Queue> {
        self.queues
            .last()
            .filter(|_| !self.config.earlier_promises.is_empty())
    }

    pub fn is_last(&self) -> bool {
        self.queues.len() == self.config.queues.len()
    }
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

    pub fn key(&self) -> ServiceKey {
        ServiceKey {
            address: self.address.clone(),
            dry_run: self.dry_run,
            queues: self.queues.clone(),
            tiers: self.tier_count(),
        }
    }

    /// Returns the source that keeps the service's queues, which is the same for all of them.
    pub fn source(&self) -> &SourceConfig {
        &self.queues[0].source
    }

    pub fn tier_count(&self) -> usize {
        self.earlier_promises.len() + 1
    }

    /// In the order in which workers take from them.
    pub fn tiers(&self) -> impl Iterator<Item = Tier<'_>> {
        let earlier = self
            .earlier_promises
            .iter()
            .enumerate()
            .map(|(index, promise)| Tier {
                config: self,
                queues: &self.queues[..=index],
                rules: Rules {
                    policy: Policy::Wait(promise.clone()),
                    guard: Guard::None,
                    ..self.rules.clone()
                },
            });
        earlier.chain([self.last_tier()])
    }

    pub fn last_tier(&self) -> Tier<'_> {
        Tier {
            config: self,
            queues: &self.queues,
            rules: self.rules.clone(),
        }
    }
}

/// What an entry may take from elsewhere.
pub struct Context<'a> {
    defaults: Value,
    /// Those of the defaults. They are dear to read, so that is done once for all of a document's services.
    schedules: Result<Arc<[Schedule]>, String>,
    pools: &'a [Pool],
    brokers: Scope<'a>,
}

impl<'a> Context<'a> {
    pub fn new(defaults: &Value, pools: &'a [Pool], brokers: Scope<'a>) -> Self {
        let mut defaults = defaults.clone();
        let schedules = defaults
            .as_object_mut()
            .and_then(|keys| keys.remove("schedules"))
            .unwrap_or_default();
        Self {
            defaults,
            schedules: schedule::read_all(&schedules),
            pools,
            brokers,
        }
    }

    fn pool(&self, name: &str) -> Result<Pool, String> {
        let pool = self.pools.iter().find(|pool| pool.name == name).cloned();
        pool.ok_or_else(|| {
            format!(
                "pool: there is no pool {}; correct its name, or list it under pools",
                redact::name(name)
            )
        })
    }
}

pub fn read(value: &Value, context: &Context) -> Result<ServiceConfig, String> {
    let (keys, entry) = Entry::read::<Keys>(value, &context.defaults)?;
    let address = match &keys.group {
        None => {
            let cluster = required(keys.cluster.clone(), "cluster", "the cluster's name or ARN")?.0;
            Address::EcsService(ecs_service(&entry, cluster, keys.service.clone())?)
        }
        Some(group) => match ["cluster", "service", "container", "overflow_to"]
            .into_iter()
            .find(|key| entry.sets(key))
        {
            Some(key) => {
                return Err(entry.error(key, "a key of an ECS service; remove it, or group"));
            }
            None => Address::Group(group.0.clone()),
        },
    };
    let mut rules = rules(&keys, &entry)?;
    let zone = keys.time_zone.clone().map(|zone| zone.0);
    let start_by =
        start_by::read(keys.start_by.as_ref(), zone, &entry)?.filter(|_| rules.promise().is_some());
    let source = match keys.broker {
        None => SourceConfig::sqs(),
        Some(name) => {
            let broker = context.brokers.find(&name.0);
            broker.map_err(|fault| format!("broker: {fault}"))?.clone()
        }
    };
    let listed = required(keys.queue, "queue", "the queue's name, URL or ARN")?;
    let (queues, mut promises) = queues(&listed, &source, rules.promise())
        .map_err(|remedy| entry.error("queue", &remedy))?;
    if let Some(last) = promises.pop() {
        rules.policy = Policy::Wait(last);
    }
    let dead_letter_queue = keys.dead_letter_queue.map(|name| match source.kind {
        SourceKind::Sqs => name.0.parse(),
        _ => Err("only an SQS queue has one; remove it".to_owned()),
    });
    let mut config = ServiceConfig {
        owner: keys.owner.map(|owner| owner.0),
        queues,
        dead_letter_queue: dead_letter_queue
            .transpose()
            .map_err(|remedy| entry.error("dead_letter_queue", &remedy))?,
        earlier_promises: promises,
        start_by,
        container: keys.container.map(|name| name.0),
        shutdown_timeout: keys.shutdown_timeout.map(|time| time.0),
        bounds: bounds(
            &entry,
            keys.min_tasks.map_or(1, |tasks| tasks.0),
            keys.max_tasks,
        )?,
        rules,
        schedules: match value.get("schedules") {
            Some(_) => schedule::read_all(&keys.schedules.unwrap_or_default())?,
            None => context.schedules.clone()?,
        },
        pool: keys.pool.map(|name| context.pool(&name.0)).transpose()?,
        overflow: None,
        drains: Vec::new(),
        essential_metrics: keys.metrics.is_some_and(|essential| essential.0),
        dry_run: keys.dry_run.is_some_and(|flag| flag.0),
        address,
    };
    let second = keys
        .overflow_to
        .map(|value| overflow(&value, &config))
        .transpose();
    config.overflow = second.map_err(|remedy| entry.error("overflow_to", &remedy))?;
    Ok(config)
}

fn rules(keys: &Keys, entry: &Entry) -> Result<Rules, String> {
    let chosen = keys.policy.as_ref().map_or(POLICIES[0].0, |name| name.0);
    for (other, its_keys) in POLICIES.iter().filter(|(name, _)| *name != chosen) {
        if let Some(key) = its_keys.iter().find(|key| entry.sets(key)) {
            return Err(entry.error(
                key,
                &format!("a key of another policy; remove it, or set policy: {other}"),
            ));
        }
    }
    let guard = keys
        .scale_in_guard
        .as_ref()
        .map_or(Guard::Auto, |guard| guard.0);
    if guard != Guard::Auto && entry.sets("max_interrupted") {
        return Err(entry.error(
            "max_interrupted",
            "it applies only under scale_in_guard: auto; remove one of the two",
        ));
    }
    let (out, back_in) = if chosen == "wait" {
        (0.0, 0.0)
    } else {
        (60.0, 300.0)
    };
    Ok(Rules {
        policy: policy(chosen, keys, entry)?,
        concurrency: keys.concurrency.as_ref().map_or(1, |workers| workers.0),
        finds_concurrency: keys.concurrency.is_none(),
        tuning: Default::default(),
        scale_out_cooldown: keys
            .scale_out_cooldown
            .as_ref()
            .map_or(Seconds(out), |time| time.0),
        scale_in_cooldown: keys
            .scale_in_cooldown
            .as_ref()
            .map_or(Seconds(back_in), |time| time.0),
        guard,
        max_interrupted: keys.max_interrupted.as_ref().map(|share| share.0),
        max_scale_in: keys.max_scale_in.as_ref().map(|step| step.0),
        paused: keys.paused.as_ref().is_some_and(|flag| flag.0),
    })
}

fn policy(name: &str, keys: &Keys, entry: &Entry) -> Result<Policy, String> {
    let (default, messages) = (Promise::default(), "a number of visible messages");
    Ok(match name {
        "backlog" => Policy::Backlog {
            per_task: required(
                keys.backlog_per_task.as_ref(),
                "backlog_per_task",
                "the visible messages for each task",
            )?
            .0,
        },
        "threshold" => {
            let above = required(keys.scale_out_above.as_ref(), "scale_out_above", messages)?.0;
            let below = required(keys.scale_in_below.as_ref(), "scale_in_below", messages)?.0;
            if below > above {
                return Err(entry.error(
                    "scale_in_below",
                    &format!("lower it to scale_out_above ({above}) or less"),
                ));
            }
            Policy::Threshold {
                above,
                below,
                step: keys.step.as_ref().map_or(1, |tasks| tasks.0),
            }
        }
        _ => Policy::Wait(Promise {
            max_wait: keys
                .max_wait
                .as_ref()
                .map(|time| time.0)
                .or(keys.start_by.as_ref().map(|_| StartBy::MAX_WAIT))
                .unwrap_or(default.max_wait),
            percentile: keys
                .percentile
                .as_ref()
                .map_or(default.percentile, |percentile| percentile.0),
            service_time: keys.service_time.as_ref().map(|time| time.0),
            startup_time: keys.startup_time.as_ref().map(|time| time.0),
            forecast: keys
                .forecast
                .as_ref()
                .map_or(default.forecast, |flag| flag.0),
        }),
    })
}

fn ecs_service(
    entry: &Entry,
    cluster: String,
    service: Option<ServiceName>,
) -> Result<EcsService, String> {
    let service = required(service, "service", "the service's name or ARN")?.0;
    let address = EcsService { cluster, service };
    let cluster = address.cluster_name();
    if matches!(address.service.split('/').collect::<Vec<_>>()[..], [_, own_cluster, _] if own_cluster != cluster)
    {
        return Err(entry.error(
            "service",
            &format!("this ARN is not in cluster {cluster}; correct one of the two"),
        ));
    }
    Ok(address)
}

fn overflow(value: &Value, first: &ServiceConfig) -> Parsed<Box<ServiceConfig>> {
    let (keys, entry) = Entry::read::<OverflowKeys>(value, &Value::Null)?;
    let Address::EcsService(primary) = &first.address else {
        return Err("only an ECS service can overflow; remove it, or set it to null".into());
    };
    let cluster = keys.cluster.map_or(primary.cluster.clone(), |name| name.0);
    let address = Address::EcsService(ecs_service(&entry, cluster, keys.service)?);
    let bounds = bounds(
        &entry,
        keys.min_tasks.map_or(0, |tasks| tasks.0),
        keys.max_tasks,
    )?;
    if first.bounds.max + bounds.max > MAX_TASKS {
        return Err(format!("the two max_tasks may come to at most {MAX_TASKS}"));
    }
    Ok(Box::new(ServiceConfig {
        address,
        bounds,
        ..first.clone()
    }))
}

/// With a promise for each, if any states one. What a queue does not state is the service's.
fn queues(
    value: &Value,
    source: &Arc<SourceConfig>,
    usual: Option<&Promise>,
) -> Parsed<(Vec<Queue>, Vec<Promise>)> {
    let promised = |item: &Value| {
        let usual = usual.ok_or("only the wait policy has promises; list plain names")?;
        if !item.is_object() {
            return Ok((Queue::of(source, text(item)?)?, usual.clone()));
        }
        let (keys, entry) = Entry::read::<QueueKeys>(item, &Value::Null)?;
        let queue = Queue::of(
            source,
            required(keys.name, "name", "the queue's name, URL or ARN")?.0,
        );
        let max_wait = keys.max_wait.map_or(usual.max_wait, |time| time.0);
        let percentile = keys
            .percentile
            .map_or(usual.percentile, |percentile| percentile.0);
        Ok((
            queue.map_err(|remedy| entry.error("name", &remedy))?,
            Promise {
                max_wait,
                percentile,
                ..usual.clone()
            },
        ))
    };
    match items(value) {
        [] => Err("list at least one queue".into()),
        plain if !plain.iter().any(Value::is_object) => Ok((
            plain
                .iter()
                .map(|item| Queue::of(source, text(item)?))
                .collect::<Parsed<_>>()?,
            Vec::new(),
        )),
        items if items.len() > limits::PROMISES => Err(format!(
            "at most {} queues can each have a promise",
            limits::PROMISES
        )),
        items => items.iter().map(promised).collect(),
    }
}

fn bounds(entry: &Entry, min: u32, max: Option<Tasks>) -> Result<Bounds, String> {
    let max = required(max, "max_tasks", "the most tasks that you would pay for")?.0;
    // `max_tasks: 0` is how a service is stopped, so it needs no second edit.
    if min > max && max > 0 {
        return Err(entry.error(
            "min_tasks",
            &format!("lower it to max_tasks ({max}) or less, or raise max_tasks"),
        ));
    }
    Ok(Bounds {
        min: min.min(max),
        max,
    })
}
