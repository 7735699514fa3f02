//! Sidekiq 6, 7 and 8.
//!
//! Its counter of finished jobs is for the whole Redis, so it is used only while every process there works for one
//! service. Otherwise the length of a job comes from the times of its class, or from the ages of the running jobs.

mod capsules;
mod due;
mod keys;
mod processes;
mod timings;

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all, try_join3};
use redis::cmd;

use super::lengths::Lengths;
use super::reader::{Answers, Poll, Reader, Worker};
use super::redis::{HeavyKeys, Link, Payloads, Search, described};
use crate::config::Server;
use crate::control::{Crew, Figure, Presence, Sample, cohorts};
use crate::failure::Answer;
use crate::redact;
use crate::scaler::{SampleRequest, Samples};
use crate::units::Seconds;
use capsules::Mix;
use due::Due;
use keys::{Job, Keys, seconds};
use processes::{Process, Running};
use timings::{Timed, Timings};

/// A class's time is not believed where the running jobs seem this many times as long, since it counts only finished ones.
const GAINSAID: f64 = 4.0;
/// The seconds over which the mix of running jobs is averaged, so that one job more or less does not move the count.
const MIX_WINDOW: f64 = 120.0;

pub struct Sidekiq {
    server: Server,
    heavy: HeavyKeys,
    due: Due,
    notes: Notes,
}

#[derive(Default)]
struct Notes {
    timings: Timings,
    /// For each queue together with those before it.
    lengths: HashMap<Vec<String>, Lengths>,
    /// By a service's queues, with the time of the last reading.
    mixes: HashMap<Vec<String>, (i64, Mix)>,
}

#[async_trait(?Send)]
impl Reader for Sidekiq {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let (redis, now) = (&Link::to(&self.server, poll).await?, poll.now);
        let keys = &Keys {
            redis,
            payloads: Payloads::new(redis, &self.heavy, now),
            prefix: self.prefix(),
            now,
        };
        let processed = cmd("GET").arg(keys.key("stat:processed")).clone();
        let (processes, processed, due) = try_join3(
            processes::all(keys),
            redis.get::<Option<f64>>(&processed),
            self.due.by_queue(keys),
        )
        .await?;
        let services = Vec::from_iter(services.iter().map(|service| service.names()));
        let of_queue = |queue: &&str| read_queue(keys, (*queue).to_owned(), &processes, &due);
        let read = join_all(
            services
                .iter()
                .map(|queues| try_join_all(queues.iter().map(of_queue))),
        )
        .await;

        let running = processes.iter().flat_map(|process| &process.jobs);
        let running = running.filter_map(|job| Some((job.queue.as_str(), job.class.as_deref()?)));
        let waiting = read
            .iter()
            .flatten()
            .flatten()
            .filter_map(|(_, job)| job.as_ref());
        let waiting = waiting.filter_map(|job| Some((job.queue.as_str(), job.class()?)));
        running
            .chain(waiting)
            .for_each(|(queue, class)| self.notes.timings.saw(queue, class));
        self.notes.timings.read(keys, &services.concat()).await?;

        let look = |(read, queues): (Answer<Vec<(Sample, _)>>, &Vec<&str>)| {
            Ok(self.notes.look(
                queues,
                read?.into_iter().map(|(sample, _)| sample).collect(),
                &processes,
                processed,
                now,
            ))
        };
        Ok(read.into_iter().zip(&services).map(look).collect())
    }

    async fn workers(&mut self, poll: &Poll<'_>) -> Answer<Vec<Worker>> {
        let (redis, now) = (&Link::to(&self.server, poll).await?, poll.now);
        let keys = &Keys {
            redis,
            payloads: Payloads::new(redis, &self.heavy, now),
            prefix: self.prefix(),
            now,
        };
        let worker = |process: Process| Worker {
            concurrency: process.capsules.interchangeable_threads(),
            host: process.host,
            queues: process.queues,
        };
        Ok(processes::all(keys)
            .await?
            .into_iter()
            .map(worker)
            .collect())
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.server, poll).await?;
        let (mut sets, mut found) = (
            BTreeSet::from([format!("{}queues", self.prefix())]),
            Vec::new(),
        );
        sets.extend(Search::once(redis, "*queues").await.into_iter().take(20));
        let in_use = self.server.prefix.as_deref().unwrap_or_default();
        for set in sets {
            let names: Vec<String> = redis
                .get(cmd("SRANDMEMBER").arg(&set).arg(50))
                .await
                .unwrap_or_default();
            let prefix = set.trim_end_matches("queues").trim_end_matches(':');
            found.extend(
                names
                    .iter()
                    .filter_map(|name| described(name, prefix, in_use)),
            );
        }
        Ok(found
            .into_iter()
            .chain(redis.other_databases().await)
            .collect())
    }
}

impl Sidekiq {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            heavy: HeavyKeys::default(),
            due: Due::default(),
            notes: Notes::default(),
        }
    }

    /// That of the gem redis-namespace.
    fn prefix(&self) -> String {
        self.server.prefix.as_ref().map_or(String::new(), |prefix| {
            format!("{}:", prefix.trim_end_matches(':'))
        })
    }
}

/// With its oldest job.
async fn read_queue(
    keys: &Keys<'_>,
    queue: String,
    processes: &[Process],
    due: &HashMap<String, u64>,
) -> Answer<(Sample, Option<Job>)> {
    let key = keys.key(&format!("queue:{queue}"));
    let is_in = async |set: &str| {
        keys.redis
            .get::<bool>(cmd("SISMEMBER").arg(keys.key(set)).arg(&queue))
            .await
    };
    let (listed, is_known, is_paused) = try_join3(
        keys.redis.count("LLEN", &key),
        is_in("queues"),
        is_in("paused"),
    )
    .await?;
    let last = cmd("LRANGE").arg(&key).arg(-1).arg(-1).clone();
    let oldest = if listed == 0 {
        None
    } else {
        keys.payloads.unless_spared::<Job>(&key, &last, 1).await?
    };
    let oldest = oldest
        .and_then(|mut jobs| jobs.pop())
        .map(|job| job.in_queue(&queue));
    let waited = oldest
        .as_ref()
        .and_then(|job| job.enqueued_at)
        .map(|time| (keys.now as f64 - seconds(time)).max(0.0));

    let all = listed + due.get(&queue).unwrap_or(&0);
    let (waiting, paused) = if is_paused { (0, all) } else { (all, 0) };
    let is_found = is_known
        || processes
            .iter()
            .any(|process| process.takes_from(&[&queue]));
    let sample = Sample {
        at: keys.now,
        waiting: Figure::count(waiting),
        paused: paused as f64,
        oldest_wait: if waiting == 0 {
            Figure::ZERO
        } else {
            Figure::if_known(waited)
        },
        presence: if is_found {
            Presence::Found
        } else {
            Presence::Missing
        },
        ..with_jobs(
            processes
                .iter()
                .flat_map(|process| &process.jobs)
                .filter(|job| job.queue == queue),
            Sample::default(),
        )
    };
    Ok((sample, oldest))
}

fn with_jobs<'a>(jobs: impl Iterator<Item = &'a Running>, sample: Sample) -> Sample {
    let ages = Vec::from_iter(jobs.map(|job| job.age));
    let running = Figure::count(ages.len() as u64);
    Sample {
        running,
        ages: ages.into_iter().collect::<Option<Vec<_>>>().map(cohorts),
        ..sample
    }
}

impl Notes {
    fn time(&mut self, queues: &[&str], processes: &[Process]) -> Option<Seconds> {
        let jobs = processes
            .iter()
            .flat_map(|process| &process.jobs)
            .filter(|job| queues.contains(&job.queue.as_str()));
        let lengths = self
            .lengths
            .entry(queues.iter().map(ToString::to_string).collect())
            .or_default();
        // A job's start is noted in whole seconds.
        lengths.add(&Vec::from_iter(jobs.filter_map(|job| job.age)), 1.0);
        match (
            self.timings.of(queues),
            lengths.mean().filter(|_| lengths.is_firm()),
        ) {
            (Some(Timed { mean, is_own }), Some(by_ages))
                if !is_own || by_ages > mean * GAINSAID =>
            {
                Some(by_ages)
            }
            (timed, _) => timed.map(|timed| timed.mean).or(lengths.mean()),
        }
    }

    /// Takes in the jobs that run now, and returns the recent mix. Only its proportions have a meaning.
    fn mix(&mut self, queues: &[&str], jobs: &[&Running], now: i64) -> &Mix {
        let key = queues.iter().map(ToString::to_string).collect();
        let (read_at, mix) = self.mixes.entry(key).or_default();
        let kept = (-(now - *read_at).max(0) as f64 / MIX_WINDOW).exp();
        *read_at = now;
        mix.values_mut().for_each(|jobs| *jobs *= kept);
        mix.retain(|_, jobs| *jobs >= 0.01);
        for job in jobs {
            *mix.entry(job.queue.clone()).or_default() += 1.0;
        }
        mix
    }

    fn look(
        &mut self,
        queues: &[&str],
        mut samples: Vec<Sample>,
        processes: &[Process],
        processed: Option<f64>,
        now: i64,
    ) -> Samples {
        // Another service's processes may take from some of these queues too.
        let has_just_these = |process: &&Process| {
            BTreeSet::from_iter(process.queues.iter().map(String::as_str))
                == BTreeSet::from_iter(queues.iter().copied())
        };
        let mut own = Vec::from_iter(processes.iter().filter(has_just_these));
        if own.is_empty() {
            own.extend(
                processes
                    .iter()
                    .filter(|process| process.takes_from(queues)),
            );
        }
        let usual = own.get(own.len() / 2);

        // Jobs from a queue that the entry lacks occupy its workers all the same, unless they run in another capsule.
        // Even then they need their task.
        let is_listed = |queue: &String| queues.contains(&queue.as_str());
        let is_lacking = |queue: &&String| {
            !is_listed(queue) && own.iter().all(|process| process.queues.contains(queue))
        };
        let lacking = BTreeSet::from_iter(
            own.iter()
                .flat_map(|process| &process.queues)
                .filter(is_lacking),
        );
        let jobs = own
            .iter()
            .flat_map(|process| &process.jobs)
            .filter(|job| is_listed(&job.queue) || lacking.contains(&job.queue));
        let (jobs, in_other_capsules): (Vec<&Running>, Vec<&Running>) = jobs.partition(|job| {
            is_listed(&job.queue)
                || usual.is_some_and(|process| process.capsules.shares_threads(queues, &job.queue))
        });

        let has_backlog = samples.iter().any(|sample| sample.waiting.or_zero() > 0.0);
        let mix = self.mix(queues, &jobs, now);
        let concurrency =
            usual.and_then(|process| process.capsules.concurrency(queues, mix, has_backlog));
        for (index, sample) in samples.iter_mut().enumerate() {
            sample.timed = self.time(&queues[..=index], processes);
            sample.crew = Crew {
                processes: concurrency.map(|jobs| (own.len() as u32, jobs)),
                share: usual.and_then(|process| process.capsules.share_of(&queues[..=index])),
                ..Crew::default()
            };
        }

        let has_other_capsules = usual.is_some_and(|process| {
            lacking
                .iter()
                .any(|queue| !process.capsules.shares_threads(queues, queue))
        });
        let is_alone = own.len() == processes.len() && !has_other_capsules;
        let done = if is_alone {
            Figure::Exact(processed.unwrap_or(0.0))
        } else {
            Figure::Unknown
        };
        let together = Sample::sum(&samples).map(|sum| Sample {
            done,
            parked: in_other_capsules.len() as f64,
            ..with_jobs(jobs.into_iter(), sum)
        });

        let gaps = lacking.iter().filter(|queue| redact::is_name(queue)).map(|queue| {
            format!("The workers also take from queue {queue}, which the entry lacks, so no task is started for its jobs. Add it to queue.")
        });
        Samples {
            together,
            gaps: gaps.collect(),
            ..Samples::of(samples)
        }
    }
}
