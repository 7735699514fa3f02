//! What is read afresh on every tick: the targets' counts and tags, and the queues.

use std::cell::RefCell;
use std::rc::Rc;

use futures::future::join;

use crate::config::{ServiceConfig, Tier};
use crate::control::Sample;
use crate::failure::{Answer, Failure, FailureKind, noted};
use crate::scaler::cache::Cache;
use crate::scaler::cloud::{Look, Service, Sources, Subject, Targets};

/// An entry of the configuration, with what this process knows of it.
pub struct Entry<'a> {
    /// In the configuration.
    pub place: usize,
    pub config: &'a ServiceConfig,
    pub cache: Rc<RefCell<Cache>>,
}

/// A service whose targets were described.
pub struct Live<'a> {
    pub place: usize,
    pub config: &'a ServiceConfig,
    pub cache: Rc<RefCell<Cache>>,
    pub tiers: Vec<Tier<'a>>,
    pub targets: Vec<Service>,
    /// `None` if a queue could not be read.
    pub look: Option<Look>,
    pub log: Log,
}

/// One whose targets were not.
pub struct Unseen<'a> {
    pub entry: Entry<'a>,
    pub failure: Failure,
    pub log: Log,
}

/// What went wrong for one service during the tick.
#[derive(Default)]
pub struct Log {
    pub warnings: RefCell<Vec<String>>,
    pub errors: RefCell<Vec<String>>,
}

impl Log {
    pub fn noted<T>(&self, answer: Answer<T>) -> Option<T> {
        noted(&mut self.errors.borrow_mut(), answer)
    }

    /// For a look-up that can wait: finding no room in a rate limit is then no error.
    pub fn unless_deferred<T>(&self, answer: Answer<T>) -> Option<T> {
        let deferred = answer
            .as_ref()
            .is_err_and(|failure| failure.kind == FailureKind::Deferred);
        noted(
            &mut if deferred {
                &self.warnings
            } else {
                &self.errors
            }
            .borrow_mut(),
            answer,
        )
    }
}

pub async fn read<'a>(
    cloud: &(impl Sources + Targets),
    entries: Vec<Entry<'a>>,
    now: i64,
) -> (Vec<Live<'a>>, Vec<Unseen<'a>>) {
    let addresses: Vec<_> = entries
        .iter()
        .flat_map(|entry| entry.config.targets())
        .map(|target| &target.address)
        .collect();
    let subject = |&Entry {
                       config, ref cache, ..
                   }: &Entry<'a>| Subject {
        queues: &config.queues,
        roster: cache.borrow().roster.clone(),
        concurrency: (!config.rules.finds_concurrency).then_some(config.rules.concurrency),
    };
    let subjects = Vec::from_iter(entries.iter().map(subject));
    let (services, looks) = join(cloud.services(&addresses, now), cloud.look(&subjects, now)).await;
    let (mut services, mut seen, mut unseen) = (services.into_iter(), Vec::new(), Vec::new());
    for (entry, look) in entries.into_iter().zip(looks) {
        let own = Vec::from_iter(services.by_ref().take(entry.config.targets().count()));
        let (log, targets) = (
            Log::default(),
            own.into_iter().collect::<Answer<Vec<Service>>>(),
        );
        log.noted(targets.as_ref().map_err(Failure::clone));
        log.errors.borrow_mut().extend(
            targets
                .iter()
                .flatten()
                .filter_map(|target| target.doubt.clone()),
        );
        let look = log.noted(look);
        match targets {
            Ok(targets) => {
                let Entry {
                    place,
                    config,
                    cache,
                } = entry;
                seen.push(Live {
                    place,
                    config,
                    cache,
                    tiers: config.tiers().collect(),
                    targets,
                    look,
                    log,
                });
            }
            Err(failure) => unseen.push(Unseen {
                entry,
                failure,
                log,
            }),
        }
    }
    (seen, unseen)
}

impl Live<'_> {
    /// Of a tier's queues together.
    pub fn sample(&self, tier: usize) -> Option<Sample> {
        self.look.as_ref()?.first(self.tiers[tier].queues.len())
    }

    pub fn account(&self) -> Option<&str> {
        self.targets[0].account.as_deref()
    }

    /// The counts that this process's last tick left, if they are no longer so.
    pub fn changed_from(&self) -> Option<Vec<u32>> {
        let left = self.cache.borrow().left.clone()?.0;
        (!self
            .targets
            .iter()
            .map(|target| target.tasks.desired)
            .eq(left.iter().copied()))
        .then_some(left)
    }
}
