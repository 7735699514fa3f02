//! ConfigMaps beside each resource as a [`Store`]. The process holds the memories, and writes a copy now and then.
//!
//! A tick only notes which copies are due. They are written after it, one at a time, so that a thousand resources do not all
//! hold their snapshots and their packed copies while they wait for the API server.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::join_all;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::api::{Api, Write};
use super::resource::Resource;
use super::stored::{Arrivals, Stored};
use crate::config::{Address, ServiceConfig, ServiceKey};
use crate::control::{COARSE, FINE, History, Memory};
use crate::failure::{Answer, Failure, FailureKind};
use crate::last::Last;
use crate::scaler::{HistoryRequest, LoadRequest, Loaded, SaveRequest, Store};
use crate::series::{Range, Series};

/// The ConfigMaps are called after these and the resource's UID. Each write stores all of one anew, so they are two.
const MEMORY: &str = "headroom-memory";
const HISTORY: &str = "headroom-history";
const KEY: &str = "json.gz";
/// The seconds between writes of the memory while there is work, and while there is none.
const ACTIVE_EVERY: i64 = 60;
const IDLE_EVERY: i64 = 1800;
const HISTORY_EVERY: i64 = 3600;
/// The seconds after its last work for which a service above its minimum may be waiting to scale in.
const SETTLES_WITHIN: i64 = 3600;
/// The time after a tick within which writes are begun. Those that are left follow the next tick.
const WRITING_TIME: Duration = Duration::from_secs(1);

/// The resources of one group, by the addresses of their services.
pub type Members = HashMap<Address, Rc<Resource>>;

pub struct ClusterStore {
    api: Api,
    members: Members,
    services: HashMap<ServiceKey, Remembered>,
    /// The history that is to be written next. A copy is large, so there is one at a time.
    due_history: Option<(Address, Vec<Arrivals>)>,
}

/// What the process holds of one service.
#[derive(Default)]
struct Remembered {
    memories: Vec<Memory>,
    /// The count that the last tick left, once this process has run one.
    counts: Option<Vec<u32>>,
    /// The stored memory has been read, so it may be written over.
    is_loaded: bool,
    memory_written: Last,
    history_written: Last,
    /// The tick since which the memory has been waiting to be written.
    memory_due_since: Option<i64>,
    /// The last tick with work or a change, or else this process's first.
    was_active: Last,
    /// Something worth keeping has happened since the memory was written, and since the history was.
    memory_has_news: bool,
    history_has_news: bool,
    /// Why the last write failed. It is reported on every tick until one succeeds.
    failure: Option<Failure>,
}

impl ClusterStore {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            members: Members::new(),
            services: HashMap::new(),
            due_history: None,
        }
    }

    /// Takes the resources of the next tick, and forgets all others.
    pub fn set_members(&mut self, members: Members) {
        let keys: HashSet<ServiceKey> = services_of(&members).map(ServiceConfig::key).collect();
        self.services.retain(|key, _| keys.contains(key));
        self.members = members;
    }

    pub fn memories(&self, service: &ServiceConfig) -> &[Memory] {
        self.services
            .get(&service.key())
            .map_or(&[], |kept| &kept.memories)
    }

    /// Writes the copies that are due, those first that have waited longest.
    pub async fn write_due(&mut self) {
        let start = Instant::now();
        let members = self.members.clone();
        let due_since =
            |service: &ServiceConfig| self.services.get(&service.key())?.memory_due_since;
        let mut due = Vec::from_iter(
            services_of(&members).filter_map(|service| Some((due_since(service)?, service))),
        );
        due.sort_by_key(|&(since, _)| since);
        for (_, service) in due {
            if start.elapsed() > WRITING_TIME {
                break;
            }
            let answer = self
                .write(MEMORY, service, self.memories(service).to_vec())
                .await;
            let kept = self.services.entry(service.key()).or_default();
            kept.memory_due_since = None;
            kept.memory_has_news = answer.is_err();
            kept.failure = answer.err();
        }

        if let Some((address, tiers)) = self.due_history.take()
            && let Some(service) = services_of(&members).find(|service| service.address == address)
            && let Err(failure) = self.write(HISTORY, service, tiers).await
        {
            self.services.entry(service.key()).or_default().failure = Some(failure);
        }
    }

    /// Writes the memories that have news, as the process ends.
    pub async fn flush(&self) {
        let has_news = |service: &&ServiceConfig| {
            self.services
                .get(&service.key())
                .is_some_and(|kept| kept.is_loaded && kept.memory_has_news)
        };
        let writes = services_of(&self.members)
            .filter(has_news)
            .map(|service| self.write(MEMORY, service, self.memories(service).to_vec()));
        for failure in join_all(writes).await.into_iter().filter_map(Result::err) {
            tracing::warn!("{failure}");
        }
    }

    fn path(&self, name: &str, service: &ServiceConfig) -> String {
        let resource = &self.members[&service.address];
        format!(
            "/api/v1/namespaces/{}/configmaps/{name}-{}",
            resource.namespace, resource.uid
        )
    }

    /// Returns what is stored about a service. What cannot be understood counts as nothing, and is written over.
    async fn read<T: DeserializeOwned>(
        &self,
        name: &str,
        service: &ServiceConfig,
    ) -> Answer<Option<Stored<T>>> {
        let map: ConfigMap = match self
            .api
            .get(
                &self.path(name, service),
                &format!("read the ConfigMap {name}"),
            )
            .await
        {
            Err(failure) if failure.kind == FailureKind::Missing => return Ok(None),
            answer => answer?,
        };
        let packed = map
            .binary_data
            .and_then(|mut data| data.remove(KEY))
            .unwrap_or_default();
        match Stored::unpack(&packed.0) {
            Ok(stored) => Ok(Some(stored).filter(|stored| stored.is_about(service))),
            Err(error) => {
                tracing::warn!(
                    "{} starts afresh, since its {name} cannot be read: {error}",
                    service.address
                );
                Ok(None)
            }
        }
    }

    /// Writes a ConfigMap that the resource owns, so that the cluster deletes it with the resource.
    async fn write<T: Serialize>(
        &self,
        name: &str,
        service: &ServiceConfig,
        tiers: Vec<T>,
    ) -> Answer<()> {
        let resource = &self.members[&service.address];
        let packed = Stored::new(service, tiers)
            .pack()
            .map_err(|error| Failure::other(error.to_string()))?;
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": format!("{name}-{}", resource.uid),
                "labels": { "app.kubernetes.io/managed-by": "headroom" },
                "ownerReferences": [resource.reference()],
            },
            "binaryData": { KEY: ByteString(packed) },
        });
        self.api
            .write(
                Write::Apply,
                &self.path(name, service),
                &map,
                &format!("write the ConfigMap {name}"),
            )
            .await
    }
}

fn services_of(members: &Members) -> impl Iterator<Item = &ServiceConfig> {
    members
        .values()
        .filter_map(|resource| resource.service.as_ref().ok())
}

impl Remembered {
    /// Takes in what a tick has left, and notes whether a copy of the memory is due. One that fails waits for its next turn.
    fn update(&mut self, request: &SaveRequest, now: i64) {
        self.memories = request.memories.to_vec();
        let earlier_counts = self.counts.replace(request.counts.to_vec());
        let has_changed = match earlier_counts {
            Some(counts) => counts != request.counts,
            None => request.counts[0] != request.plan.tasks.desired,
        };
        let newest = request
            .memories
            .last()
            .and_then(|memory| memory.points.last());
        let mut minutes = request
            .memories
            .iter()
            .filter_map(|memory| memory.minutes.last());
        let has_work = newest.is_some_and(|point| point.waiting + point.in_flight > 0.0)
            || minutes.any(|minute| minute.sent > Some(0.0));
        if has_work || has_changed {
            self.was_active = Last::at(now);
        }
        // Before a scale-in, the time without work is itself what must survive a restart.
        let is_settling = request.counts[0] > request.config.bounds.min
            && !self.was_active.is_due(SETTLES_WITHIN, now);
        self.memory_has_news |= has_work || has_changed || is_settling;
        self.history_has_news |= has_work;

        let interval = if self.memory_has_news {
            ACTIVE_EVERY
        } else {
            IDLE_EVERY
        };
        if self.is_loaded && (has_changed || self.memory_written.is_due(interval, now)) {
            self.memory_written = Last::at(now);
            self.memory_due_since.get_or_insert(now);
        }
    }

    /// Returns a copy of the tick's histories, if one is due.
    fn take_history(&mut self, request: &SaveRequest, now: i64) -> Option<Vec<Arrivals>> {
        if request.config.source().keeps_history()
            || !self.history_has_news
            || !self.history_written.is_due(HISTORY_EVERY, now)
        {
            return None;
        }
        let copy = |history: &Option<&History>| {
            let history = history.filter(|history| history.has_minutes())?;
            Some(Arrivals::new(history.bins()))
        };
        let tiers = request.histories.iter().map(copy).collect::<Option<_>>()?;
        self.history_written = Last::at(now);
        self.history_has_news = false;
        Some(tiers)
    }
}

#[async_trait(?Send)]
impl Store for ClusterStore {
    async fn load(&mut self, requests: &[LoadRequest<'_>], now: i64) -> Vec<Loaded> {
        let read = async |request: &LoadRequest<'_>| match self.services.get(&request.config.key())
        {
            Some(kept) if kept.is_loaded => Ok(None),
            _ => self.read::<Memory>(MEMORY, request.config).await,
        };
        let answers = join_all(requests.iter().map(read)).await;

        let mut loaded = Vec::new();
        for (request, answer) in requests.iter().zip(answers) {
            let kept = self
                .services
                .entry(request.config.key())
                .or_insert_with(|| Remembered {
                    // A new process has nothing new to say, so its first write waits like any other.
                    memory_written: Last::at(now),
                    was_active: Last::at(now),
                    ..Remembered::default()
                });
            kept.is_loaded |= answer.is_ok();
            if let Ok(Some(stored)) = &answer
                && stored.has_mode_of(request.config)
            {
                kept.memories.clone_from(&stored.tiers);
            }
            loaded.push(Loaded {
                memories: kept.memories.clone(),
                previous_counts: kept.counts.clone(),
                failures: Vec::from_iter(answer.err()),
            });
        }
        loaded
    }

    /// Returns the failures of earlier writes, since this tick's are yet to be made.
    async fn save(&mut self, requests: &[SaveRequest<'_>], now: i64) -> Vec<Answer<()>> {
        let mut answers = Vec::new();
        for request in requests {
            let kept = self.services.entry(request.config.key()).or_default();
            kept.update(request, now);
            if self.due_history.is_none() {
                let history = kept.take_history(request, now);
                self.due_history = history.map(|tiers| (request.config.address.clone(), tiers));
            }
            answers.push(kept.failure.clone().map_or(Ok(()), Err));
        }
        answers
    }

    /// Returns the last weeks. The months before them are not kept.
    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        let read = async |request: &HistoryRequest<'_>| {
            let service = request.tier.config;
            let is_recent = |range: &Range| range.end > now;
            let mut arrivals = Arrivals::default();
            if request.ranges.iter().any(is_recent)
                && let Some(mut stored) = self.read::<Arrivals>(HISTORY, service).await?
            {
                let index = if request.tier.is_last() {
                    service.tier_count()
                } else {
                    request.tier.queues.len()
                };
                arrivals = stored.tiers.swap_remove(index - 1);
            }
            let in_range = |range: &Range| {
                let bins = match range.period {
                    period if is_recent(range) && period == COARSE.step => &arrivals.coarse[..],
                    period if is_recent(range) && period == FINE.step => &arrivals.fine[..],
                    _ => &[],
                };
                bins.iter()
                    .copied()
                    .filter(|(start, _)| (range.start..range.end).contains(start))
                    .collect()
            };
            Ok(request.ranges.iter().map(in_range).collect())
        };
        join_all(requests.iter().map(read)).await
    }

    /// Returns no counts. They are asked only about the members of a pool, and a resource is in none.
    async fn last_counts(&self, services: &[&ServiceConfig], _now: i64) -> Vec<Option<u32>> {
        vec![None; services.len()]
    }
}
