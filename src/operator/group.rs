//! The ticks of some resources that share a namespace and a source.
//!
//! They are read together, as the Lambda function reads a broker's services. Each group has a loop of its own, so a slow
//! broker holds up only the resources that use it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use jiff::Timestamp;
use tokio::time::sleep;

use super::context::Context;
use super::metrics::labels;
use super::reporter::Reporter;
use super::resource::Resource;
use super::secrets::NamespaceSecrets;
use super::status::Status;
use super::store::{ClusterStore, Members};
use super::target::{ClusterTarget, Workloads};
use super::words::why;
use crate::brokers::{Access, Brokers};
use crate::config::{Address, SourceConfig, SourceKind};
use crate::control::Memory;
use crate::formats::tags::Overrides;
use crate::formats::{Action, Record};
use crate::scaler::{Mode, Read, Scaler, Seams, Source};
use crate::units::MINUTE;

const TICK_MILLISECONDS: i64 = 5000;
/// The time that calls to AWS get in a tick, with their retries.
const AWS_BUDGET: Duration = Duration::from_secs(20);
/// The time that a tick gets to end, once the process is to end.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);

/// What the resources of a group share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub namespace: String,
    pub source: Arc<SourceConfig>,
}

pub struct Group {
    context: Rc<Context>,
    reporter: Rc<Reporter>,
    key: GroupKey,
    scaler: Scaler,
    store: ClusterStore,
    brokers: Brokers,
    workloads: Workloads,
    /// How far each resource's messages have been counted into the metrics.
    counted: HashMap<Address, Counted>,
    logged: HashMap<Address, Logged>,
}

/// The minute and the errors of a resource's last record in the log.
#[derive(Default)]
struct Logged {
    minute: i64,
    errors: Vec<String>,
}

/// What is to be written about one resource after its tick.
struct Report<'a> {
    resource: &'a Resource,
    status: Status,
    /// The note of the Event, if the count was changed.
    change: Option<String>,
    is_idle: bool,
}

struct Counted {
    tick: i64,
    /// The start of the last minute whose finished jobs were added.
    minute: i64,
}

impl Group {
    pub fn new(context: Rc<Context>, reporter: Rc<Reporter>, key: GroupKey) -> Self {
        Self {
            store: ClusterStore::new(context.background_api.clone()),
            context,
            reporter,
            key,
            scaler: Scaler::new(Mode::Live),
            brokers: Brokers::default(),
            workloads: Workloads::default(),
            counted: HashMap::new(),
            logged: HashMap::new(),
        }
    }

    /// Ticks for the resources in `members`, which the supervisor changes, until there are none or the process ends.
    pub async fn run(mut self, members: Rc<RefCell<Members>>) {
        // Groups that begin together are spread over a tick.
        let offset = (RandomState::new().hash_one(()) % TICK_MILLISECONDS as u64) as i64;
        let mut due = Timestamp::now().as_millisecond() + offset;
        let mut ticked = Members::new();
        loop {
            let pause = (due - Timestamp::now().as_millisecond()).clamp(0, TICK_MILLISECONDS);
            tokio::select! {
                () = sleep(Duration::from_millis(pause as u64)) => {}
                () = self.context.stopped() => break,
            }
            // A tick that begins a little late keeps its time, or the next would pass for the same one delivered twice.
            let now = Timestamp::now().as_millisecond();
            let time = if (now - due).abs() < 1000 { due } else { now };
            due = time + TICK_MILLISECONDS;

            let current = members.borrow().clone();
            self.tidy(&ticked).await;
            if current.is_empty() {
                return;
            }
            // A slow source must not keep the lease from the next operator.
            let context = self.context.clone();
            let out_of_time = async {
                context.stopped().await;
                sleep(TIME_TO_FINISH).await;
            };
            ticked = current;
            tokio::select! {
                () = self.tick(&ticked, time.div_euclid(1000)) => {}
                () = out_of_time => break,
            }
        }
        join(self.store.flush(), self.tidy(&ticked)).await;
    }

    /// Takes back the deletion costs that the last tick left, also for a resource that has gone since. A dry run leaves
    /// none, and those on its target may be another resource's.
    async fn tidy(&self, members: &Members) {
        if self.key.source.shows_jobs_by_host() {
            let target = ClusterTarget {
                context: &self.context,
                workloads: &self.workloads,
                members,
                broker: None,
            };
            let live = members
                .iter()
                .filter(|(_, resource)| resource.claim.is_some());
            join_all(live.map(|(address, _)| target.tidy(address))).await;
        }
    }

    async fn tick(&mut self, members: &Members, now: i64) {
        let context = self.context.clone();
        let mut resources = Vec::from_iter(members.values());
        resources.sort_by_key(|resource| &resource.name);
        let services = Vec::from_iter(
            resources
                .iter()
                .filter_map(|resource| resource.service.clone().ok()),
        );
        self.store.set_members(members.clone());
        self.counted
            .retain(|address, _| members.contains_key(address));
        self.logged
            .retain(|address, _| members.contains_key(address));

        let config = &self.key.source;
        let aws = match config.server() {
            Some(_) => None,
            None => Some(context.aws().await),
        };
        if let Some(aws) = aws {
            aws.allow(AWS_BUDGET);
        }
        let access = Access {
            secrets: &NamespaceSecrets {
                api: &context.api,
                namespace: &self.key.namespace,
            },
            metrics: aws.map(|aws| aws as _),
        };
        let broker = self.brokers.source(config, access);
        let source: &dyn Source = match aws {
            Some(aws) if config.kind == SourceKind::Sqs => aws,
            _ => &broker,
        };
        let mut seams = Seams {
            source,
            target: &ClusterTarget {
                context: &context,
                workloads: &self.workloads,
                members,
                broker: config.shows_jobs_by_host().then_some(&broker),
            },
            store: &mut self.store,
        };
        let read = self.scaler.read(&mut seams, &services, now).await;
        let records = self.scaler.act(&mut seams, &read).await;

        let mut reports = Vec::new();
        for (place, (resource, record)) in resources.into_iter().zip(&records).enumerate() {
            let logged = self.logged.entry(services[place].address.clone());
            logged.or_default().log(record);
            let status = status(resource, record, &read, place);
            let memories = self.store.memories(&services[place]);
            let counted = self.counted.entry(services[place].address.clone());
            let counted = counted.or_insert(Counted {
                tick: now,
                minute: now - 60,
            });
            let (late, done) = counted.advance(record, memories);
            // A resource that was deleted during this tick must not get its metrics back.
            if context.cluster.current(resource).is_some() {
                context
                    .metrics
                    .set(&labels(resource), status.is_ready(), Some(record));
                context.metrics.count(&labels(resource), late, done);
                reports.push(Report::new(resource, record, status));
            }
        }
        // The writes may have to wait for the API server, and these two are most of a tick's memory.
        drop((read, records));
        let reports = reports
            .into_iter()
            .map(|report| report.write(&self.reporter, now));
        join(join_all(reports), self.store.write_due()).await;
    }
}

impl Logged {
    /// Logs a record, unless it only repeats errors that were logged in the same minute.
    fn log(&mut self, record: &Record) {
        let minute = record.time.as_second() / 60;
        let is_repeat = !record.errors.is_empty()
            && record.action != Action::Changed
            && (minute, &record.errors) == (self.minute, &self.errors);
        if record.is_worth_logging() && !is_repeat {
            crate::log::decision(record);
            self.minute = minute;
            self.errors.clone_from(&record.errors);
        }
    }
}

fn status(resource: &Resource, record: &Record, read: &Read, place: usize) -> Status {
    let service = read.services.iter().find(|service| service.place == place);
    let no_overrides = Overrides::default();
    let overrides = service.map_or(&no_overrides, |service| &service.overrides[0]);
    let complaint = service.and_then(|service| service.targets[0].complaint.as_deref());
    Status::of(resource.generation, record, overrides, complaint)
}

impl<'a> Report<'a> {
    fn new(resource: &'a Resource, record: &Record, status: Status) -> Self {
        let changed = record.counts().filter(|_| record.action == Action::Changed);
        let situation = record.situation.as_ref();
        Self {
            resource,
            status,
            change: changed
                .map(|(from, to)| format!("The count went from {from} to {to}. {}", why(record))),
            is_idle: situation.is_some_and(|situation| situation.estimate.quiet_for.0 > 0.0),
        }
    }

    /// Writes the Event of a change, and the status.
    async fn write(self, reporter: &Reporter, now: i64) {
        if let Some(note) = &self.change {
            reporter
                .event(self.resource, "Normal", "Scaled", note)
                .await;
        }
        reporter
            .report(self.resource, self.status, self.is_idle, now)
            .await;
    }
}

impl Counted {
    /// Returns the messages that have become late since the last call, and those that were done.
    fn advance(&mut self, record: &Record, memories: &[Memory]) -> (f64, f64) {
        let now = record.time.as_second();
        let situations = record.tiers().filter_map(|tier| tier.situation.as_ref());
        let late_per_minute: f64 = situations.map(|situation| situation.estimate.late).sum();
        let late = late_per_minute * (now - self.tick).max(0) as f64 / MINUTE.0;
        self.tick = now;

        let mut done = 0.0;
        for minute in memories.last().iter().flat_map(|memory| &memory.minutes) {
            if let Some(jobs) = minute.done.filter(|_| minute.start > self.minute) {
                done += jobs;
                self.minute = minute.start;
            }
        }
        (late, done)
    }
}
