//! The Prometheus metrics. A figure that is unknown has no sample.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::resource::Resource;
use super::status::{longest_wait, most_urgent};
use crate::formats::{Record, Situation};

/// The namespace and the name of a resource.
pub type Labels = [(&'static str, String); 2];
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;

/// A gauge that a tick's record gives.
struct Figure {
    name: &'static str,
    help: &'static str,
    value: fn(&Record) -> Option<f64>,
}

const FIGURES: [Figure; 8] = [
    Figure {
        name: "desired_replicas",
        help: "The workload's desired count",
        value: |record| Some(super::status::replicas(record)?.into()),
    },
    Figure {
        name: "ready_replicas",
        help: "The pods that are ready",
        value: |record| Some(record.situation.as_ref()?.tasks.running.into()),
    },
    Figure {
        name: "waiting_messages",
        help: "The messages that no worker has begun",
        value: |record| Some(read_situation(record)?.estimate.waiting),
    },
    Figure {
        name: "busy_workers",
        help: "The workers that are in use",
        value: |record| Some(read_situation(record)?.estimate.busy),
    },
    Figure {
        name: "longest_wait_seconds",
        help: "The longest wait in the queue that is nearest to breaking its promise",
        value: |record| {
            read_situation(record)
                .and(most_urgent(record))
                .map(|situation| longest_wait(situation).0)
        },
    },
    Figure {
        name: "max_wait_seconds",
        help: "The wait that is promised for that queue",
        value: |record| Some(most_urgent(record)?.rules.promise()?.max_wait.0),
    },
    Figure {
        name: "promised_ratio",
        help: "The share of that queue's messages that must start within the promised wait",
        value: |record| Some(most_urgent(record)?.rules.promise()?.percentile / 100.0),
    },
    Figure {
        name: "last_tick_timestamp_seconds",
        help: "The time of the resource's last tick",
        value: |record| Some(record.time.as_second() as f64),
    },
];

fn read_situation(record: &Record) -> Option<&Situation> {
    record
        .situation
        .as_ref()
        .filter(|_| record.has_read_its_queue())
}

pub fn labels(resource: &Resource) -> Labels {
    [
        ("namespace", resource.namespace.clone()),
        ("name", resource.name.clone()),
    ]
}

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    /// One for each of [`FIGURES`].
    figures: Vec<Gauges>,
    ready: Gauges,
    late: Counters,
    done: Counters,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("headroom"),
            leader: Gauge::default(),
            figures: FIGURES.iter().map(|_| Gauges::default()).collect(),
            ready: Gauges::default(),
            late: Counters::default(),
            done: Counters::default(),
        };
        let registry = &mut metrics.registry;
        registry.register(
            "leader",
            "1 if this operator is the one that acts",
            metrics.leader.clone(),
        );
        registry.register(
            "ready",
            "1 if the resource's condition Ready is true",
            metrics.ready.clone(),
        );
        registry.register(
            "late_messages",
            "The messages that became late",
            metrics.late.clone(),
        );
        registry.register(
            "done_messages",
            "The messages that were done",
            metrics.done.clone(),
        );
        for (figure, gauges) in FIGURES.iter().zip(&metrics.figures) {
            registry.register(figure.name, figure.help, gauges.clone());
        }
        metrics
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }

    /// Says whether this operator acts. One that does not has no figures about any resource.
    pub fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
        for gauges in self.figures.iter().chain([&self.ready]) {
            gauges.clear();
        }
        self.late.clear();
        self.done.clear();
    }

    /// Sets a resource's gauges. Without a record, it has had no tick.
    pub fn set(&self, labels: &Labels, is_ready: bool, record: Option<&Record>) {
        self.ready.get_or_create(labels).set(is_ready.into());
        for (figure, gauges) in FIGURES.iter().zip(&self.figures) {
            if let Some(value) = record.and_then(figure.value) {
                gauges.get_or_create(labels).set(value);
            } else {
                gauges.remove(labels);
            }
        }
    }

    pub fn count(&self, labels: &Labels, late: f64, done: f64) {
        self.late.get_or_create(labels).inc_by(late);
        self.done.get_or_create(labels).inc_by(done);
    }

    /// Drops all metrics of a resource that is gone.
    pub fn forget(&self, labels: &Labels) {
        for gauges in self.figures.iter().chain([&self.ready]) {
            gauges.remove(labels);
        }
        self.late.remove(labels);
        self.done.remove(labels);
    }
}
