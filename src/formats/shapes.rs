//! The shapes in which a record holds the settings, the targets and the queue.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored::{self, formats};
use crate::control::{
    Allotment, Backlog, Bounds, Cohort, Guard, Hold, Override, Policy, Promise, Rules, Step,
    StopFacts, Target, Tasks, Tuning,
};
use crate::units::Seconds;

formats! {
    Allotment => AllotmentShape,
    Backlog => BacklogShape,
    Bounds => BoundsShape,
    Cohort => CohortShape,
    Guard => GuardShape,
    Override => OverrideShape,
    Policy => PolicyShape,
    Promise => PromiseShape,
    Rules => RulesShape,
    Step => StepShape,
    StopFacts => StopShape,
    Target => TargetShape,
    Tasks => TasksShape,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rules")]
struct RulesShape {
    #[serde(with = "stored")]
    policy: Policy,
    concurrency: u32,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    finds_concurrency: bool,
    scale_out_cooldown: Seconds,
    scale_in_cooldown: Seconds,
    #[serde(with = "stored")]
    guard: Guard,
    #[serde(default)]
    max_interrupted: Option<f64>,
    #[serde(default, with = "stored")]
    max_scale_in: Option<Step>,
    paused: bool,
    #[serde(skip)]
    tuning: &'static Tuning,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Policy", tag = "kind", rename_all = "snake_case")]
enum PolicyShape {
    Wait(#[serde(with = "stored")] Promise),
    Backlog { per_task: f64 },
    Threshold { above: f64, below: f64, step: u32 },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Promise")]
struct PromiseShape {
    max_wait: Seconds,
    percentile: f64,
    service_time: Option<Seconds>,
    startup_time: Option<Seconds>,
    forecast: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Guard", rename_all = "snake_case")]
enum GuardShape {
    Auto,
    InFlight,
    Protected,
    Agent,
    Idle,
    None,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Step", rename_all = "snake_case")]
enum StepShape {
    Share(f64),
    Tasks(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Bounds")]
struct BoundsShape {
    min: u32,
    max: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Override")]
struct OverrideShape {
    tasks: u32,
    until: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Allotment")]
struct AllotmentShape {
    share: u32,
    most: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Target")]
struct TargetShape {
    #[serde(with = "stored")]
    tasks: Tasks,
    #[serde(with = "stored")]
    bounds: Bounds,
    #[serde(with = "stored")]
    stop: StopFacts,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Tasks")]
struct TasksShape {
    desired: u32,
    running: u32,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    surplus: u32,
    rollout_age: Option<Seconds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    oldest: Option<Seconds>,
    paused_by_tag: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StopFacts")]
struct StopShape {
    timeout: Option<Seconds>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    impatient: bool,
    protected_tasks: Option<u32>,
    #[serde(default)]
    fargate: bool,
    #[serde(default)]
    agent: bool,
    #[serde(default, rename = "group", with = "is_by_hook")]
    hold: Hold,
    #[serde(default)]
    ambiguous: bool,
}

mod is_by_hook {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::control::Hold;

    pub fn serialize<S: Serializer>(hold: &Hold, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(*hold == Hold::ByHook)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Hold, D::Error> {
        Ok(if bool::deserialize(deserializer)? {
            Hold::ByHook
        } else {
            Hold::ByProtection
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Backlog", transparent)]
struct BacklogShape(#[serde(with = "stored")] Vec<Cohort>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cohort")]
struct CohortShape {
    messages: f64,
    oldest: Seconds,
    youngest: Seconds,
}
