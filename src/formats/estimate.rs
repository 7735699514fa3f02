//! What a tick made of its inputs, as its record holds it for people and their queries.

use serde::{Deserialize, Serialize};

use crate::control::{Backlog, Memory, Outlook, Plan, Snapshot, Stall, Workload, is_default};
use crate::units::{Rate, Seconds};

/// The time that a record's share on time covers.
const ON_TIME_SPAN: Seconds = Seconds(900.0);
/// The time for which a record lists earlier needs.
const NEEDS_SPAN: Seconds = Seconds(600.0);

/// A tier's estimates. A replay takes only `tick`, `startup_time` and `outlook` from here, and works the others out again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The time between two ticks.
    pub tick: Seconds,
    /// The messages that no worker has begun.
    pub waiting: f64,
    pub smoothed_waiting: f64,
    /// The rate at which the backlog has grown since the last tick.
    pub waiting_trend: Rate,
    pub cohorts: Backlog,
    /// The busy workers.
    pub busy: f64,
    #[serde(rename = "failed")]
    pub parked: f64,
    /// The concurrency as it has been learnt.
    pub concurrency: Option<f64>,
    pub quiet_for: Seconds,
    pub arrivals: Option<Arrivals>,
    pub outlook: Outlook,
    pub service_time: Option<Seconds>,
    pub longest_job: Option<Seconds>,
    pub startup_time: Seconds,
    pub starting: Vec<Launch>,
    #[serde(rename = "caution")]
    pub margin: f64,
    /// The smoothed load.
    pub load: Option<f64>,
    pub stall: Option<Stall>,
    /// The load's trend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trend: f64,
    /// The messages a minute that became late since the last tick.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: f64,
    /// The share of the last quarter of an hour's messages that were on time.
    #[serde(skip_serializing_if = "is_default")]
    pub on_time: Option<f64>,
}

/// The rate at which messages arrive now, and that at which they usually do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub rate: Rate,
    #[serde(rename = "sustained")]
    pub usual: Rate,
}

/// Tasks that have been asked for and are not running yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub ready_in: Seconds,
    pub tasks: u32,
}

/// The facts of the last minutes that can hold a scale-in back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recent {
    /// The time for which ticks have followed one another without a gap.
    pub watched_for: Seconds,
    pub since_scale_out: Option<Seconds>,
    pub since_scale_in: Option<Seconds>,
    /// A row of age and tasks for each earlier need that no later one has reached, newest first.
    pub needs: Vec<(Seconds, u32)>,
}

impl Estimate {
    /// Returns the estimates of the tier with this index. Those of a tier that could not be read are zero or unknown.
    pub(super) fn new(snapshot: &Snapshot, plan: &Plan, index: usize) -> Self {
        let now = snapshot.now;
        let tier = &snapshot.tiers[index];
        let memory = &plan.tiers[index].memory;
        let work = plan.tiers[index].work.as_ref();
        let unknown = Workload::default();
        let workload = work.map_or(&unknown, |work| &work.workload);
        let waiting_trend = match memory.unbroken(now) {
            [.., last] if work.is_some() && last.at < now => Rate::of(
                workload.waiting - last.waiting,
                Seconds::between(last.at, now),
            ),
            _ => Rate::ZERO,
        };
        let on_time = match workload.lateness {
            Some(lateness) if !lateness.is_unknown => memory.share_on_time(ON_TIME_SPAN, now),
            _ => None,
        };
        let smoothed_waiting = work.and_then(|work| work.demand.smoothed_waiting);
        Self {
            tick: snapshot.pace.tick,
            waiting: workload.waiting,
            smoothed_waiting: smoothed_waiting.unwrap_or(workload.waiting),
            waiting_trend,
            cohorts: workload
                .backlog
                .condensed(tier.rules.max_wait().unwrap_or_default()),
            busy: workload.busy,
            parked: workload.excess.parked,
            concurrency: work.map(|work| work.workload.concurrency.0),
            quiet_for: workload.quiet_for.unwrap_or_default(),
            arrivals: Arrivals::new(workload),
            outlook: tier.outlook,
            service_time: workload.service_time,
            longest_job: workload.exposure.longest_job,
            startup_time: snapshot.pace.startup_time,
            starting: Vec::from_iter(Launch::new(snapshot, plan, memory)),
            margin: workload.margin.map_or(0.0, |margin| margin.0),
            load: workload.smoothed_load(),
            stall: workload.ceiling.map(|ceiling| ceiling.stall),
            trend: workload.load.map_or(0.0, |load| load.trend),
            late: workload
                .lateness
                .map_or(0.0, |lateness| lateness.per_minute),
            on_time,
        }
    }
}

impl Arrivals {
    fn new(workload: &Workload) -> Option<Self> {
        Some(Self {
            rate: workload.arrival_rate()?,
            usual: Rate::of(workload.usual_load, workload.service_time?),
        })
    }
}

impl Launch {
    /// Returns the tasks that are starting, if any are, as if the last scale-out had launched them all.
    fn new(snapshot: &Snapshot, plan: &Plan, memory: &Memory) -> Option<Self> {
        let tasks = plan.tasks.desired.saturating_sub(plan.tasks.running);
        let launched_at = memory.scaled_out_at.unwrap_or(snapshot.now);
        let left = snapshot.pace.startup_time - Seconds::between(launched_at, snapshot.now);
        let ready_in = left.max(Seconds::ZERO);
        (tasks > 0).then_some(Self { ready_in, tasks })
    }
}

impl Recent {
    pub(super) fn new(memory: &Memory, now: i64) -> Self {
        let age = |at: i64| Seconds::between(at, now);
        let mut needs = Vec::new();
        let mut highest = 0;
        for point in memory.points.iter().rev() {
            if age(point.at) <= NEEDS_SPAN && point.needed > highest {
                highest = point.needed;
                needs.push((age(point.at), point.needed));
            }
        }
        Self {
            watched_for: memory.watched_for(now),
            since_scale_out: memory.scaled_out_at.map(age),
            since_scale_in: memory.scaled_in_at.map(age),
            needs,
        }
    }
}
