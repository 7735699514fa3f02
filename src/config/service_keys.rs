//! The keys of an entry of `services`, as they are written.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::entry::Parsed;
use super::key_types::*;
use super::names::{ClusterName, GroupName, Owner, ServiceName};
use super::start_by::TimeOfDay;
use super::values::{self, count, one_of, share};
use super::{limits, schedule};
use crate::control::{Guard, Step};

const GUARDS: [(&str, Guard); 6] = [
    ("auto", Guard::Auto),
    ("in_flight", Guard::InFlight),
    ("protected", Guard::Protected),
    ("agent", Guard::Agent),
    ("idle", Guard::Idle),
    ("none", Guard::None),
];

/// Each policy's name, with the keys that only that policy has. The first is the default.
pub const POLICIES: [(&str, &[&str]); 3] = [
    (
        "wait",
        &[
            "max_wait",
            "start_by",
            "time_zone",
            "percentile",
            "service_time",
            "startup_time",
            "forecast",
        ],
    ),
    ("backlog", &["backlog_per_task"]),
    ("threshold", &["scale_out_above", "scale_in_below", "step"]),
];

pub fn guard(value: &Value) -> Parsed<Guard> {
    one_of(&GUARDS)(value)
}

/// Parses `max_scale_in`, which is a number of tasks or a percentage.
fn scale_in_step(value: &Value) -> Parsed<Step> {
    let tasks = count(1..=*limits::TASKS.end())(value).map(Step::Tasks).ok();
    let step = tasks.or(share(value)
        .ok()
        .filter(|&share| share > 0.0)
        .map(Step::Share));
    step.ok_or_else(|| "write a percentage such as 25%, or a number of tasks from 1".into())
}

choice!(GuardName(Guard), GUARDS);
choice!(
    PolicyName(&'static str),
    POLICIES.map(|(name, _)| (name, name))
);
choice!(
    EssentialMetrics(bool),
    [("full", false), ("essential", true)]
);
key_type!(
    QueueName(String),
    values::text,
    json!({ "type": ["string", "number"] })
);
key_type!(
    ScaleInStep(Step),
    scale_in_step,
    json!({ "type": ["string", "integer"], "pattern": "^([0-9]+|[0-9.]+ *%)$" })
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "service")]
pub struct Keys {
    /// The ECS cluster's name or ARN.
    pub cluster: Option<ClusterName>,
    /// The ECS service's name or ARN.
    pub service: Option<ServiceName>,
    /// An EC2 Auto Scaling group to scale, in place of a cluster and a service.
    pub group: Option<GroupName>,
    /// The team that the service belongs to.
    pub owner: Option<Owner>,
    /// The broker that keeps the queue. Without one, the queue is in SQS.
    pub broker: Option<Name>,
    /// The queue's name, URL or ARN, or a list of queues.
    #[schemars(with = "Option<List<QueueItem>>")]
    pub queue: Option<Value>,
    /// The SQS queue to which failed messages go. By default it is that of the redrive policy.
    pub dead_letter_queue: Option<Text>,
    /// The most tasks to run. Zero stops the service.
    pub max_tasks: Option<Tasks>,
    /// The fewest tasks to run. With zero, the first message starts a task.
    pub min_tasks: Option<Tasks>,
    /// The number of messages that one task works on at once. It is a first guess, which measurements correct.
    pub concurrency: Option<Concurrency>,
    /// How the count is chosen.
    pub policy: Option<PolicyName>,
    /// How long a message may wait.
    pub max_wait: Option<MaxWait>,
    /// A time of day, such as "06:00", by which the messages that were sent before it must have begun.
    pub start_by: Option<TimeOfDay>,
    /// The IANA zone of start_by.
    pub time_zone: Option<schedule::Zone>,
    /// The percentage of messages that start within max_wait.
    pub percentile: Option<Percentile>,
    /// The mean time that a worker spends on a message, unless a backlog shows it to be longer. By default it is measured.
    pub service_time: Option<ServiceTime>,
    /// The time from a task's launch until it takes messages. By default it is measured.
    pub startup_time: Option<StartupTime>,
    /// Have tasks ready for traffic that recurs by the hour, day, week or month.
    pub forecast: Option<Flag>,
    /// Under the backlog policy, run a task for every so many messages.
    pub backlog_per_task: Option<MessagesPerTask>,
    /// Under the threshold policy, add tasks above this many messages.
    pub scale_out_above: Option<Messages>,
    /// Under the threshold policy, remove tasks below this many messages.
    pub scale_in_below: Option<Messages>,
    /// The tasks that the threshold policy adds or removes at a time.
    pub step: Option<StepTasks>,
    /// The least time between two scale-outs.
    pub scale_out_cooldown: Option<Cooldown>,
    /// The least time between any change and a scale-in.
    pub scale_in_cooldown: Option<Cooldown>,
    /// The most that the count falls in a minute, as a percentage or a number of tasks.
    pub max_scale_in: Option<ScaleInStep>,
    /// What keeps a scale-in from cutting jobs off.
    pub scale_in_guard: Option<GuardName>,
    /// The share of jobs that scale-ins may cut off, under the guard auto.
    pub max_interrupted: Option<Share>,
    /// The worker's container, whose stop timeout counts.
    pub container: Option<Name>,
    /// How long the worker itself lets its jobs run after TERM, where its command line does not say.
    pub shutdown_timeout: Option<Grace>,
    /// Times at which other bounds apply.
    #[schemars(with = "Option<List<schedule::Keys>>")]
    pub schedules: Option<Value>,
    /// The pool whose limit this service shares.
    pub pool: Option<Name>,
    /// A second service that runs what this one cannot.
    #[schemars(with = "Option<OverflowKeys>")]
    pub overflow_to: Option<Value>,
    /// The dollars that one task or instance costs for an hour. It changes no decision.
    pub task_price: Option<Price>,
    /// With essential, only the state that decisions need is stored.
    pub metrics: Option<EssentialMetrics>,
    /// Leave the count alone.
    pub paused: Option<Flag>,
    /// Decide and record, but change nothing.
    pub dry_run: Option<Flag>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[allow(dead_code, reason = "it only describes a key to the schema")]
enum QueueItem {
    Plain(String),
    Promised(QueueKeys),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "promise", extend("required" = ["name"]))]
pub struct QueueKeys {
    /// The queue's name, URL or ARN.
    pub name: Option<QueueName>,
    /// How long a message of this queue may wait.
    pub max_wait: Option<MaxWait>,
    /// The percentage of its messages that start within that time.
    pub percentile: Option<Percentile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "overflow", extend("required" = ["service", "max_tasks"]))]
pub struct OverflowKeys {
    /// The service that takes the overflow.
    pub service: Option<ServiceName>,
    /// Its cluster, if that is not the first service's.
    pub cluster: Option<ClusterName>,
    /// The fewest tasks that it runs.
    pub min_tasks: Option<Tasks>,
    /// The most tasks that it runs.
    pub max_tasks: Option<Tasks>,
    /// The dollars that one of its tasks costs for an hour.
    pub task_price: Option<Price>,
}
