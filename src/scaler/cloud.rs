//! What a tick needs of the world: the queues, what is scaled, and a store. AWS has all three, and so has the simulator.
//!
//! A method that takes a list answers with a list of the same length and order. Batching, paging, pacing and time-outs
//! are the implementation's business. Where calls are scarce, what is asked for first is served first.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::config::{Address, Queue, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Bounds, Sample, StopFacts, Tasks};
use crate::failure::Answer;
use crate::metrics::{Datum, Query, Series};

pub trait Cloud: Sources + Targets + Store {}

impl<T: Sources + Targets + Store> Cloud for T {}

pub trait Sources {
    async fn look(&self, subjects: &[Subject], now: i64) -> Vec<Answer<Look>>;
}

pub trait Targets {
    async fn services(&self, addresses: &[&Address], now: i64) -> Vec<Answer<Service>>;
    /// The launches of some of the service's tasks.
    async fn startup_times(&self, service: &ServiceConfig) -> Answer<Launches>;
    /// Where the tasks cannot be told apart, it is empty.
    async fn roster(&self, _: &ServiceConfig) -> Answer<Roster> {
        Ok(Roster::default())
    }
    /// All but the count of protected tasks, which changes from tick to tick. With them comes a sentence
    /// that names the container, where the stop timeout may be only a sidecar's.
    async fn stop_facts(
        &self,
        config: &ServiceConfig,
        service: &Service,
    ) -> Answer<(StopFacts, Option<String>)>;
    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32>;
    /// Fails as superseded if the count is seen to be no longer `from`.
    async fn set_desired(&self, service: &ServiceConfig, from: u32, to: u32) -> Answer<()>;
}

pub trait Store {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>>;
    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>>;
}

/// A service's queues, with what tells its workers from those of other services.
#[derive(Clone, Debug, Default)]
pub struct Subject<'a> {
    pub queues: &'a [Queue],
    pub roster: Rc<Roster>,
    /// Where the configuration states it.
    pub concurrency: Option<u32>,
}

impl<'a> Subject<'a> {
    pub fn of(queues: &'a [Queue]) -> Self {
        Self {
            queues,
            ..Self::default()
        }
    }

    pub fn names(&self) -> Vec<&'a str> {
        self.queues
            .iter()
            .map(|queue| queue.name.as_str())
            .collect()
    }
}

/// A service's tasks, those that are starting too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub tasks: u32,
    /// The names by which they may know themselves, each up to its first dot.
    pub hosts: BTreeSet<String>,
    /// When the oldest was created, if all were listed.
    pub oldest: Option<i64>,
}

/// One look at a service's queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Look {
    /// One for each queue.
    pub samples: Vec<Sample>,
    /// Of all queues, where the source knows more than their sum.
    pub together: Option<Sample>,
    /// Some workers could not be placed, and a newer roster may have their hosts.
    pub met_strangers: bool,
    /// Those of the queues' redrive policies.
    pub dead_letter_queues: Vec<String>,
    /// Each says which figure cannot be had, and what would help.
    pub gaps: Vec<String>,
}

impl Look {
    pub fn of(samples: Vec<Sample>) -> Self {
        Self {
            samples,
            ..Self::default()
        }
    }

    /// Of so many queues together, from the first.
    pub fn first(&self, queues: usize) -> Option<Sample> {
        self.together
            .clone()
            .filter(|_| queues == self.samples.len())
            .or_else(|| Sample::sum(&self.samples[..queues]))
    }

    pub fn whole(&self) -> Option<Sample> {
        self.first(self.samples.len())
    }

    /// The one that the configuration names, or else those of the redrive policies.
    pub fn dead_letters(&self, config: &ServiceConfig) -> Vec<Queue> {
        match &config.dead_letter_queue {
            Some(named) => vec![named.clone()],
            None => BTreeSet::from_iter(&self.dead_letter_queues)
                .into_iter()
                .filter_map(|arn| arn.parse().ok())
                .collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub tasks: Tasks,
    /// A service under an external deployment controller may have none.
    pub task_definition: Option<String>,
    pub fargate: bool,
    /// A group's own minimum and maximum size.
    pub sizes: Option<Bounds>,
    /// Those whose keys begin with `headroom:`.
    pub tags: Vec<(String, String)>,
    pub account: Option<String>,
    /// Why it is unknown whether a rollout is under way. `tasks` then says that one has just begun.
    pub doubt: Option<String>,
    /// ECS's newest complaint about starting its tasks.
    pub event: Option<String>,
}
