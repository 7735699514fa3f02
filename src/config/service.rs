//! Reads one entry of `services`.

use std::sync::Arc;

use serde_json::Value;

use super::address::{Address, EcsService};
use super::broker::{SourceConfig, SourceKind};
use super::broker_scope::BrokerScope;
use super::entry::{Entry, Parsed, items, required};
use super::group::GroupConfig;
use super::key_types::Tasks;
use super::names::{Queue, ServiceName};
use super::pool::Pool;
use super::service_keys::{Keys, OverflowKeys, POLICIES, QueueKeys};
use super::values::text;
use super::{limits, schedule, start_by};
use crate::control::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules, Schedule, StartBy};
use crate::redact;
use crate::units::Seconds;

/// The default cooldowns of the backlog and threshold policies. The wait policy has none by default.
const SCALE_OUT_COOLDOWN: Seconds = Seconds(60.0);
const SCALE_IN_COOLDOWN: Seconds = Seconds(300.0);

/// The settings of one service, with the defaults filled in.
#[derive(Clone, Debug)]
pub struct ServiceConfig {
    pub address: Address,
    /// The team that the service belongs to.
    pub owner: Option<String>,
    /// The worker's container, where the task definition leaves that in doubt.
    pub container: Option<String>,
    /// How long the worker itself lets its jobs run after TERM, where its command line does not say.
    pub shutdown_timeout: Option<Seconds>,
    pub queues: Vec<Queue>,
    pub dead_letter_queue: Option<Queue>,
    /// The promises of all queues but the last, whose promise is in `rules`. It is empty unless each queue has a
    /// promise.
    pub earlier_promises: Vec<Promise>,
    /// A time of day that also bounds the wait of every queue's messages. Only the wait policy has it.
    pub start_by: Option<StartBy>,
    pub rules: Rules,
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    pub pool: Option<Pool>,
    /// The fallback, which runs what this service cannot.
    pub overflow: Option<Box<Self>>,
    /// The entries of `groups` that wait for the work on this group's instances.
    pub drains: Vec<GroupConfig>,
    /// The dollars that a task-hour costs, where the entry states that.
    pub task_price: Option<f64>,
    /// True if only the metrics that decisions need are stored.
    pub essential_metrics: bool,
    pub dry_run: bool,
}

/// Identifies a service in caches. An entry that changes any of these fields starts afresh.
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
    /// Returns the queue that the tier's promise is about, or `None` if one promise covers all the service's queues.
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
    /// Returns this service, followed by its fallback if it has one.
    pub fn targets(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.overflow.as_deref())
    }

    /// Returns the bounds of the primary and the fallback together.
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

    /// Returns the tiers, in the order in which workers take from their queues.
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

    /// Returns the tier that holds all the queues.
    pub fn last_tier(&self) -> Tier<'_> {
        Tier {
            config: self,
            queues: &self.queues,
            rules: self.rules.clone(),
        }
    }
}

/// What an entry may take from elsewhere: its document's defaults, the pools and the brokers.
pub struct Context<'a> {
    defaults: Value,
    /// The schedules of the defaults. They are slow to parse, so that is done once for all of a document's services.
    schedules: Result<Arc<[Schedule]>, String>,
    pools: &'a [Pool],
    brokers: BrokerScope<'a>,
}

impl<'a> Context<'a> {
    pub fn new(defaults: &Value, pools: &'a [Pool], brokers: BrokerScope<'a>) -> Self {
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
    let address = address(&keys, &entry)?;
    let mut rules = rules(&keys, &entry)?;
    let zone = keys.time_zone.clone().map(|zone| zone.0);
    let mut start_by = start_by::read(keys.start_by.as_ref(), zone, &entry)?;
    if rules.promise().is_none() {
        // The defaults may hold a `start_by` that this entry's policy has no use for.
        start_by = None;
    }
    let source = match keys.broker {
        None => SourceConfig::sqs(),
        Some(name) => {
            let broker = context.brokers.find(&name.0);
            broker.map_err(|fault| format!("broker: {fault}"))?.clone()
        }
    };
    let listed = required(keys.queue, "queue", "the queue's name, URL or ARN")?;
    let QueueList {
        queues,
        mut promises,
    } = queues(&listed, &source, rules.promise())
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
        task_price: keys.task_price.map(|price| price.0),
        essential_metrics: keys.metrics.is_some_and(|essential| essential.0),
        dry_run: keys.dry_run.is_some_and(|flag| flag.0),
        address,
    };
    if let Some(value) = keys.overflow_to {
        let fallback =
            fallback(&value, &config).map_err(|remedy| entry.error("overflow_to", &remedy))?;
        config.overflow = Some(Box::new(fallback));
    }
    Ok(config)
}

/// Reads the address of the target, which is a group or an ECS service.
fn address(keys: &Keys, entry: &Entry) -> Result<Address, String> {
    let Some(group) = &keys.group else {
        let cluster = required(keys.cluster.clone(), "cluster", "the cluster's name or ARN")?.0;
        return ecs_service(entry, cluster, keys.service.clone()).map(Address::EcsService);
    };
    for key in ["cluster", "service", "container", "overflow_to"] {
        if entry.sets(key) {
            return Err(entry.error(key, "a key of an ECS service; remove it, or group"));
        }
    }
    Ok(Address::Group(group.0.clone()))
}

/// Reads the policy and the rules that limit how the count changes.
fn rules(keys: &Keys, entry: &Entry) -> Result<Rules, String> {
    let chosen = keys.policy.as_ref().map_or(POLICIES[0].0, |name| name.0);
    for (other, policy_keys) in POLICIES.iter().filter(|(name, _)| *name != chosen) {
        if let Some(key) = policy_keys.iter().find(|key| entry.sets(key)) {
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
    let default_cooldown = |cooldown| {
        if chosen == "wait" {
            Seconds::ZERO
        } else {
            cooldown
        }
    };
    Ok(Rules {
        policy: policy(chosen, keys, entry)?,
        concurrency: keys.concurrency.as_ref().map_or(1, |workers| workers.0),
        finds_concurrency: keys.concurrency.is_none(),
        tuning: Default::default(),
        scale_out_cooldown: keys
            .scale_out_cooldown
            .as_ref()
            .map_or(default_cooldown(SCALE_OUT_COOLDOWN), |time| time.0),
        scale_in_cooldown: keys
            .scale_in_cooldown
            .as_ref()
            .map_or(default_cooldown(SCALE_IN_COOLDOWN), |time| time.0),
        guard,
        max_interrupted: keys.max_interrupted.as_ref().map(|share| share.0),
        max_scale_in: keys.max_scale_in.as_ref().map(|step| step.0),
        paused: keys.paused.as_ref().is_some_and(|flag| flag.0),
    })
}

/// Reads the keys of the policy called `name`.
fn policy(name: &str, keys: &Keys, entry: &Entry) -> Result<Policy, String> {
    let messages = "a number of visible messages";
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
        _ => Policy::Wait(promise(keys)),
    })
}

/// Reads the keys of the wait policy.
fn promise(keys: &Keys) -> Promise {
    let default = Promise::default();
    let max_wait = match &keys.max_wait {
        Some(time) => time.0,
        None if keys.start_by.is_some() => StartBy::MAX_WAIT,
        None => default.max_wait,
    };
    Promise {
        max_wait,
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
    }
}

/// Returns an ECS service's address, and refuses an ARN that names another cluster.
fn ecs_service(
    entry: &Entry,
    cluster: String,
    service: Option<ServiceName>,
) -> Result<EcsService, String> {
    let service = required(service, "service", "the service's name or ARN")?.0;
    let address = EcsService { cluster, service };
    let cluster = address.cluster_name();
    let arn_parts: Vec<&str> = address.service.split('/').collect();
    if let [_, arn_cluster, _] = arn_parts[..]
        && arn_cluster != cluster
    {
        return Err(entry.error(
            "service",
            &format!("this ARN is not in cluster {cluster}; correct one of the two"),
        ));
    }
    Ok(address)
}

/// Reads `overflow_to`. The fallback has the primary's settings, apart from its address, bounds and price.
fn fallback(value: &Value, primary: &ServiceConfig) -> Parsed<ServiceConfig> {
    let (keys, entry) = Entry::read::<OverflowKeys>(value, &Value::Null)?;
    let Address::EcsService(primary_address) = &primary.address else {
        return Err("only an ECS service can overflow; remove it, or set it to null".into());
    };
    let cluster = keys
        .cluster
        .map_or(primary_address.cluster.clone(), |name| name.0);
    let address = Address::EcsService(ecs_service(&entry, cluster, keys.service)?);
    let bounds = bounds(
        &entry,
        keys.min_tasks.map_or(0, |tasks| tasks.0),
        keys.max_tasks,
    )?;
    if primary.bounds.max + bounds.max > MAX_TASKS {
        return Err(format!("the two max_tasks may come to at most {MAX_TASKS}"));
    }
    Ok(ServiceConfig {
        address,
        bounds,
        task_price: keys.task_price.map(|price| price.0),
        ..primary.clone()
    })
}

/// The value of the key `queue`.
struct QueueList {
    queues: Vec<Queue>,
    /// A promise for each queue if any of them states one, and none otherwise.
    promises: Vec<Promise>,
}

/// Reads the key `queue`. `service_promise` is `None` under a policy that has no promises.
fn queues(
    value: &Value,
    source: &Arc<SourceConfig>,
    service_promise: Option<&Promise>,
) -> Parsed<QueueList> {
    let items = items(value);
    if items.is_empty() {
        return Err("list at least one queue".into());
    }
    let mut list = QueueList {
        queues: Vec::new(),
        promises: Vec::new(),
    };
    if !items.iter().any(Value::is_object) {
        for item in items {
            list.queues.push(Queue::of(source, text(item)?)?);
        }
        return Ok(list);
    }
    if items.len() > limits::PROMISES {
        return Err(format!(
            "at most {} queues can each have a promise",
            limits::PROMISES
        ));
    }
    let service_promise =
        service_promise.ok_or("only the wait policy has promises; list plain names")?;
    for item in items {
        let (queue, promise) = queue_with_promise(item, source, service_promise)?;
        list.queues.push(queue);
        list.promises.push(promise);
    }
    Ok(list)
}

/// Reads one item of a list of queues with promises. What the item does not state comes from `service_promise`.
fn queue_with_promise(
    item: &Value,
    source: &Arc<SourceConfig>,
    service_promise: &Promise,
) -> Parsed<(Queue, Promise)> {
    let mut promise = service_promise.clone();
    if !item.is_object() {
        return Ok((Queue::of(source, text(item)?)?, promise));
    }
    let (keys, entry) = Entry::read::<QueueKeys>(item, &Value::Null)?;
    let name = required(keys.name, "name", "the queue's name, URL or ARN")?.0;
    let queue = Queue::of(source, name).map_err(|remedy| entry.error("name", &remedy))?;
    if let Some(max_wait) = keys.max_wait {
        promise.max_wait = max_wait.0;
    }
    if let Some(percentile) = keys.percentile {
        promise.percentile = percentile.0;
    }
    Ok((queue, promise))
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
