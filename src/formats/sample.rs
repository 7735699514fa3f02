//! What a source saw, as a record holds it. A field is left out while it says nothing.

use serde::{Deserialize, Serialize};

use super::stored::{self, formats};
use crate::control::{Cohort, Crew, Delivery, Figure, Prefetch, Presence, Sample};
use crate::units::Seconds;

formats! {
    Crew => CrewShape,
    Delivery => DeliveryShape,
    Figure => FigureShape,
    Prefetch => PrefetchShape,
    Presence => PresenceShape,
    Sample => SampleShape,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sample")]
struct SampleShape {
    at: i64,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    lag: Seconds,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    waiting: Figure,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    prefetched: f64,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    running: Figure,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    ages: Option<Vec<Cohort>>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    parked: f64,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    delayed: f64,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    paused: f64,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    oldest_wait: Figure,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    done: Figure,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    done_last_minute: Figure,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    timed: Option<Seconds>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    limit: Option<f64>,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    presence: Presence,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    delivery: Delivery,
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    crew: Crew,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Figure", rename_all = "snake_case")]
enum FigureShape {
    Exact(f64),
    AtLeast(f64),
    AtMost(f64),
    Unknown,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Presence", rename_all = "snake_case")]
enum PresenceShape {
    Found,
    NoTrace,
    Missing,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Delivery")]
struct DeliveryShape {
    #[serde(default, with = "stored", skip_serializing_if = "stored::is_default")]
    prefetch: Prefetch,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    fifo: bool,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    loses_cut_jobs: bool,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    visibility_timeout: u32,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    keeps_history: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Prefetch", rename_all = "snake_case")]
enum PrefetchShape {
    None,
    Batches(f64),
    Pushed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Crew")]
struct CrewShape {
    #[serde(default, skip_serializing_if = "stored::is_default")]
    tasks_heard: Option<u32>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    processes: Option<(u32, u32)>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    share: Option<f64>,
}
