//! Celery on Redis.
//!
//! A message has no time, and a running job is in no key. Each worker publishes a heartbeat with its running and
//! finished jobs, but not with its queues. So where services share a database, a worker's host says whose it is.

mod bindings;
mod held;
mod workers;

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};

use super::reader::{Answers, Poll, Reader};
use super::redis::{HeavyKeys, Link, Payloads, Search, described};
use crate::config::Server;
use crate::control::{Crew, Delivery, Figure, Presence, Sample};
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Samples};
use crate::units::MINUTE;
use bindings::{BINDING, Declared};
use held::{Held, Unacknowledged};
use workers::{Worker, Workers};

/// Seconds for which earlier beats stand in, when a reading hears none of a service's workers.
const STALE: i64 = 65;
/// The most by which the readings that showed late acknowledgement may lead those that showed early, or lag them.
const MOST_VOTES: i32 = 5;

pub struct Celery {
    server: Server,
    declared: Declared,
    heavy: HeavyKeys,
    unacknowledged: Unacknowledged,
    workers: Workers,
    /// By a service's first queue.
    votes: HashMap<String, i32>,
}

/// What one reading found of the whole database.
struct Database<'a> {
    declared: &'a Declared,
    workers: &'a Workers,
    held: Vec<Held>,
    /// Messages that are held, and could not be read.
    unread: f64,
    now: i64,
}

impl Celery {
    pub fn new(server: Server) -> Self {
        let (declared, heavy, unacknowledged, workers, votes) = Default::default();
        Self {
            server,
            declared,
            heavy,
            unacknowledged,
            workers,
            votes,
        }
    }

    /// The transport's `global_keyprefix`.
    fn prefix(&self) -> String {
        self.server.prefix.clone().unwrap_or_default()
    }
}

#[async_trait(?Send)]
impl Reader for Celery {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let (redis, prefix, now) = (
            &Link::to(&self.server, poll).await?,
            &self.prefix(),
            poll.now,
        );
        let wanted = Vec::from_iter(services.iter().flat_map(|service| service.names()));
        let (declared, beats) = futures::join!(
            self.declared.refresh(redis, prefix, &wanted, now),
            workers::listen(redis, prefix)
        );
        declared?;
        // A user who may not listen still gets the waiting messages.
        self.workers.hear(beats.unwrap_or_default(), now);
        let (held, unread) = self
            .unacknowledged
            .read(redis, &Payloads::new(redis, &self.heavy, now), prefix)
            .await?;

        let database = Database {
            declared: &self.declared,
            workers: &self.workers,
            held,
            unread,
            now,
        };
        let length = async |queue: &str| {
            let lists = database.declared.lists(queue);
            let lengths = try_join_all(
                lists
                    .iter()
                    .map(async |list| redis.count("LLEN", &format!("{prefix}{list}")).await),
            );
            lengths
                .await
                .map(|lengths| lengths.into_iter().sum::<u64>())
        };
        let lengths = join_all(
            services
                .iter()
                .map(|service| try_join_all(service.names().into_iter().map(length))),
        )
        .await;
        let look = |(lengths, service): (Answer<Vec<u64>>, &&SampleRequest)| {
            Ok(database.look(
                service,
                &lengths?,
                self.votes
                    .entry(service.queues[0].name.clone())
                    .or_default(),
            ))
        };
        Ok(lengths.into_iter().zip(services).map(look).collect())
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.server, poll).await?;
        let all = bindings::read(redis, &Search::once(redis, &format!("*{BINDING}*")).await)
            .await
            .unwrap_or_default();
        let names = Vec::from_iter(
            all.iter()
                .filter_map(|own| described(&own.queue, &own.prefix, &self.prefix())),
        );
        Ok(names
            .into_iter()
            .chain(redis.other_databases().await)
            .collect())
    }
}

/// A service's workers, as last heard.
struct Heard<'a> {
    workers: Vec<&'a Worker>,
    tasks: u32,
    active: f64,
    /// One of them has as many jobs as any has been seen with, or as the configuration allows.
    one_is_full: bool,
    /// They begin jobs, and never report one as running, as with the solo pool.
    hides_jobs: bool,
}

impl<'a> Database<'a> {
    fn heard(&self, service: &SampleRequest, is_alone: bool) -> Option<Heard<'a>> {
        let is_listed = |worker: &Worker| service.task_list.hosts.contains(&worker.host);
        let known = Vec::from_iter(
            self.workers
                .all()
                .filter(|worker| is_alone || is_listed(worker)),
        );
        let newest = known
            .iter()
            .map(|worker| worker.heard_at)
            .max()
            .filter(|at| self.now - at <= STALE)?;
        let workers = Vec::from_iter(
            known
                .iter()
                .copied()
                .filter(|worker| worker.heard_at == newest),
        );
        // Only the hosts of known tasks are sure to differ from task to task.
        let hosts = BTreeSet::from_iter(workers.iter().map(|worker| &worker.host)).len();
        let tasks = if workers.iter().all(|worker| is_listed(worker)) {
            hosts
        } else {
            workers.len()
        };
        let most = known
            .iter()
            .map(|worker| worker.most_active)
            .fold(0.0, f64::max);
        Some(Heard {
            tasks: tasks as u32,
            active: workers.iter().map(|worker| worker.active).sum(),
            one_is_full: workers.iter().any(|worker| worker.active >= most),
            hides_jobs: most == 0.0 && known.iter().any(|worker| worker.has_worked),
            workers,
        })
    }

    fn held_of(&self, queue: &str) -> impl Iterator<Item = &Held> {
        let is_routed_there = move |key: &String| {
            let binds = |own: &bindings::Binding| own.queue == queue && own.routing_key == *key;
            key == queue || (!self.declared.has(key) && self.declared.bindings.iter().any(binds))
        };
        self.held
            .iter()
            .filter(move |held| is_routed_there(&held.routing_key))
    }

    /// One that was taken before any of today's tasks existed is held by nobody, and comes back when its timeout ends.
    fn sample(&self, queue: &str, length: u64, service: &SampleRequest) -> Sample {
        let is_ready = |held: &Held| {
            held.due_at <= self.now as f64 + 3.0
                && service
                    .task_list
                    .oldest
                    .is_none_or(|at| held.taken_at >= at as f64)
        };
        let ready = self.held_of(queue).filter(|held| is_ready(held));
        let count = |wanted: bool| {
            self.held_of(queue)
                .filter(|held| is_ready(held) == wanted)
                .fold(0.0, |sum, held| sum + held.weight)
                .round()
        };
        Sample {
            at: self.now,
            waiting: Figure::count(length),
            prefetched: count(true),
            parked: count(false),
            oldest_wait: Figure::AtLeast(
                ready
                    .map(|held| (self.now as f64 - held.due_at).round())
                    .fold(0.0, f64::max),
            ),
            presence: if self.declared.has(queue) {
                Presence::Found
            } else {
                Presence::Missing
            },
            ..Sample::default()
        }
    }

    fn look(&self, service: &SampleRequest, lengths: &[u64], votes: &mut i32) -> Samples {
        let queues = service.names();
        let is_alone = self.declared.are_all_among(&queues);
        let mut samples = Vec::from_iter(
            queues
                .iter()
                .zip(lengths)
                .map(|(queue, &length)| self.sample(queue, length, service)),
        );
        samples[0].prefetched += if is_alone { self.unread } else { 0.0 };
        let (held, heard) = (
            samples.iter().map(|sample| sample.prefetched).sum::<f64>(),
            self.heard(service, is_alone),
        );
        let counted = heard.as_ref().filter(|heard| !heard.hides_jobs);

        if let Some(heard) = counted.filter(|heard| heard.active > 0.0) {
            *votes =
                (*votes + heard.vote(held, service.concurrency)).clamp(-MOST_VOTES, MOST_VOTES);
        }
        let (acknowledges_late, active) = (*votes > 0, counted.map_or(0.0, |heard| heard.active));
        // Full workers show nothing. But it would be chance if they had prefetched just as many as they run.
        let holds_its_jobs =
            *votes == 0 && held == active && lengths.iter().all(|&length| length == 0);
        let running_among_held = if acknowledges_late || holds_its_jobs {
            active.min(held)
        } else {
            0.0
        };
        // A worker with room would have begun what it holds, so the messages are those of a worker that has died.
        let are_stranded = counted.is_some_and(|heard| {
            !heard.one_is_full || heard.active == 0.0 && self.have_stood(&queues)
        });
        let count = queues.len() as f64;
        for (index, sample) in samples.iter_mut().enumerate() {
            sample.prefetched =
                (sample.prefetched * (1.0 - running_among_held / held.max(1.0))).round();
            if are_stranded {
                sample.parked += std::mem::take(&mut sample.prefetched);
            }
            if are_stranded || running_among_held > 0.0 {
                sample.oldest_wait = Figure::Unknown;
            }
            sample.delivery = Delivery {
                loses_cut_jobs: !acknowledges_late,
                ..Delivery::default()
            };
            // By default, a worker takes from its queues in turn.
            sample.crew.share = Some((index + 1) as f64 / count);
        }

        let together = Sample::sum(&samples).map(|sum| Sample {
            running: Figure::if_known(counted.map(|heard| heard.active)),
            done_last_minute: Figure::if_known(heard.as_ref().and_then(Heard::done_last_minute)),
            crew: Crew {
                tasks_heard: counted.map(|heard| heard.tasks),
                ..sum.crew
            },
            ..sum
        });
        let is_stranger = |worker: &Worker| {
            worker.heard_at == self.now && !service.task_list.hosts.contains(&worker.host)
        };
        let has_strangers = self.workers.all().any(is_stranger);
        let gaps = Vec::from_iter(gap(heard.as_ref(), has_strangers, &service.task_list.hosts));
        let has_unknown_hosts = (has_strangers && !is_alone) || (are_stranded && held > 0.0);
        Samples {
            together,
            has_unknown_hosts,
            gaps,
            ..Samples::of(samples)
        }
    }

    /// Whether all that is held of these queues has been due for longer than an idle worker would leave it.
    fn have_stood(&self, queues: &[&str]) -> bool {
        queues
            .iter()
            .flat_map(|queue| self.held_of(queue))
            .all(|held| !(0.0..30.0).contains(&(self.now as f64 - held.due_at)))
    }
}

impl Heard<'_> {
    /// 1 if this reading shows that jobs are acknowledged after they have run, and -1 if as they begin.
    fn vote(&self, held: f64, concurrency: Option<u32>) -> i32 {
        let slots =
            concurrency.map(|jobs| f64::from(jobs * self.tasks) / self.workers.len() as f64);
        let has_room = !self.one_is_full
            || slots.is_some_and(|slots| self.workers.iter().all(|worker| worker.active < slots));
        match () {
            _ if held < self.active / 2.0 => -1,
            _ if has_room && held <= self.active * 1.5 => 1,
            _ => 0,
        }
    }

    /// Workers that have been heard only once are taken to be like the others.
    fn done_last_minute(&self) -> Option<f64> {
        let rates = Vec::from_iter(
            self.workers
                .iter()
                .filter_map(|worker| Some(worker.rate? * MINUTE)),
        );
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        (!rates.is_empty()).then(|| (mean * self.workers.len() as f64 * 100.0).round() / 100.0)
    }
}

/// `hosts` are those of the service's tasks.
fn gap(heard: Option<&Heard>, has_strangers: bool, hosts: &BTreeSet<String>) -> Option<String> {
    match heard {
        Some(heard) if heard.hides_jobs => Some(
            "The Celery workers report no running job, as with the solo pool, so the running jobs are inferred.".into(),
        ),
        Some(_) => None,
        None if has_strangers => Some(format!(
            "No Celery worker that was heard is on the host of one of this service's tasks, so its running jobs are unknown. {}",
            how_to_match(hosts)
        )),
        None => Some(
            "No Celery worker sent a heartbeat, so the running jobs are unknown. If one runs, remove --without-heartbeat.".into(),
        ),
    }
}

fn how_to_match(hosts: &BTreeSet<String>) -> &'static str {
    let tasks_have_addresses = hosts.iter().any(|host| host.starts_with("ip-"));
    if hosts.is_empty() {
        "No task of the service was found."
    } else if tasks_have_addresses {
        "Keep @%h in the workers' names, and turn on enableDnsHostnames and enableDnsSupport in the VPC. \
         Or start each worker with -n celery@$(hostname -i), or give the service a Redis database of its own."
    } else {
        "Keep @%h in the workers' names, and set no hostname in the task definition. \
         If the tasks use their instance's network, give the service a Redis database of its own."
    }
}
