//! Makes one service's samples from what a poll found in the whole database.
//!
//! A message that a worker holds may be prefetched, running or parked, and Redis does not say which. The workers'
//! heartbeats are compared with the held messages to tell these apart.

use std::collections::BTreeSet;

use super::bindings::DeclaredQueues;
use super::held::{HeldMessage, HeldMessages};
use super::workers::{MAX_HEARTBEAT_AGE, Worker, Workers, hide_jobs};
use crate::control::{Delivery, Figure, Presence, Sample, WorkerReport};
use crate::scaler::{SampleRequest, Samples};
use crate::units::MINUTE;

/// The most by which the votes for late acknowledgement may lead or trail those against.
const MAX_VOTE_LEAD: i32 = 5;
/// With fewer held messages than this for each running job, the running jobs cannot be among the held messages.
const MIN_HELD_PER_JOB: f64 = 0.5;
/// With no more held messages than this for each running job, workers that have room hold only their running jobs.
const MAX_HELD_PER_JOB: f64 = 1.5;
/// A held message counts as due this many seconds early, since a poll takes that long.
const DUE_TOLERANCE: f64 = 3.0;
/// The seconds within which an idle worker surely begins a due message that it holds.
const MAX_PICKUP_TIME: f64 = 30.0;

/// What one poll found in the whole database.
pub struct Database<'a> {
    pub declared: &'a DeclaredQueues,
    pub workers: &'a Workers,
    pub held: HeldMessages,
    pub now: i64,
}

/// The polls that showed a service's jobs to be acknowledged after they have run (`acks_late`), less the polls that
/// showed them to be acknowledged as they begin.
#[derive(Default)]
pub struct LateAckVotes(i32);

/// A service's workers, as they were last heard.
struct ServiceWorkers<'a> {
    workers: Vec<&'a Worker>,
    tasks: u32,
    /// The jobs that the workers run.
    active: f64,
    /// Some worker runs as many jobs as any has been seen to run.
    one_is_full: bool,
    /// The workers begin jobs but never report one as running, as with the solo pool.
    hides_jobs: bool,
}

impl LateAckVotes {
    /// Adds the vote of one poll, in which the service's workers hold `held` messages that are due.
    fn add(&mut self, workers: &ServiceWorkers, held: f64, concurrency: Option<u32>) {
        if workers.active <= 0.0 {
            return;
        }
        if held < workers.active * MIN_HELD_PER_JOB {
            self.0 -= 1;
        } else if workers.have_room(concurrency) && held <= workers.active * MAX_HELD_PER_JOB {
            self.0 += 1;
        }
        self.0 = self.0.clamp(-MAX_VOTE_LEAD, MAX_VOTE_LEAD);
    }

    fn favour_late(&self) -> bool {
        self.0 > 0
    }

    fn are_tied(&self) -> bool {
        self.0 == 0
    }
}

impl ServiceWorkers<'_> {
    /// Returns true if every worker could begin another job. `concurrency` is that of a task, if the entry states it.
    fn have_room(&self, concurrency: Option<u32>) -> bool {
        let slots_per_worker =
            concurrency.map(|jobs| f64::from(jobs * self.tasks) / self.workers.len() as f64);
        !self.one_is_full
            || slots_per_worker
                .is_some_and(|slots| self.workers.iter().all(|worker| worker.active < slots))
    }

    /// Returns the jobs done in a minute, to two decimals. A worker that has been heard only once is taken to be like the others.
    fn done_last_minute(&self) -> Option<f64> {
        let counts: Vec<f64> = self
            .workers
            .iter()
            .filter_map(|worker| Some(worker.throughput? * MINUTE))
            .collect();
        if counts.is_empty() {
            return None;
        }
        let mean = counts.iter().sum::<f64>() / counts.len() as f64;
        Some((mean * self.workers.len() as f64 * 100.0).round() / 100.0)
    }
}

impl<'a> Database<'a> {
    /// Returns the samples of a service whose queues have these `lengths`, and adds this poll's vote to `votes`.
    pub fn sample_service(
        &self,
        request: &SampleRequest,
        lengths: &[u64],
        votes: &mut LateAckVotes,
    ) -> Samples {
        let queues = request.names();
        let owns_database = self.declared.are_all_among(&queues);
        let mut samples: Vec<Sample> = queues
            .iter()
            .zip(lengths)
            .map(|(queue, &length)| self.sample_queue(queue, length, request))
            .collect();
        if owns_database {
            samples[0].prefetched += self.held.unknown;
        }
        let held: f64 = samples.iter().map(|sample| sample.prefetched).sum();

        let heard = self.service_workers(request, owns_database);
        let reporting = heard.as_ref().filter(|workers| !workers.hides_jobs);
        let active = reporting.map_or(0.0, |workers| workers.active);
        if let Some(workers) = reporting {
            votes.add(workers, held, request.concurrency);
        }
        // Full workers give no vote. But it would be chance if they had prefetched just as many messages as they run.
        let holds_only_jobs =
            votes.are_tied() && held == active && lengths.iter().all(|&length| length == 0);
        let running_among_held = if votes.favour_late() || holds_only_jobs {
            active.min(held)
        } else {
            0.0
        };
        // A worker with room would have begun what it holds, so the messages are those of a worker that has died.
        let are_stranded = reporting.is_some_and(|workers| {
            !workers.one_is_full || (workers.active == 0.0 && !self.has_newly_due_message(&queues))
        });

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
                loses_cut_jobs: !votes.favour_late(),
                ..Delivery::default()
            };
            // By default, a worker takes from its queues in turn.
            sample.workers.share = Some((index + 1) as f64 / queues.len() as f64);
        }

        let together = Sample::sum(&samples).map(|sum| Sample {
            running: Figure::if_known(reporting.map(|workers| workers.active)),
            done_last_minute: Figure::if_known(
                heard.as_ref().and_then(ServiceWorkers::done_last_minute),
            ),
            workers: WorkerReport {
                tasks_heard: reporting.map(|workers| workers.tasks),
                ..sum.workers
            },
            ..sum
        });
        let hosts = &request.task_list.hosts;
        let heard_other_hosts = self
            .workers
            .all()
            .any(|worker| worker.heard_at == self.now && !hosts.contains(&worker.host));
        Samples {
            together,
            has_unknown_hosts: (heard_other_hosts && !owns_database)
                || (are_stranded && held > 0.0),
            gaps: Vec::from_iter(running_jobs_gap(heard.as_ref(), heard_other_hosts, hosts)),
            ..Samples::of(samples)
        }
    }

    /// Returns a service's workers from the last poll that heard any, unless that was too long ago.
    /// A service that `owns_database` has every worker, and any other has those on its tasks' hosts.
    fn service_workers(
        &self,
        request: &SampleRequest,
        owns_database: bool,
    ) -> Option<ServiceWorkers<'a>> {
        let is_on_known_task = |worker: &Worker| request.task_list.hosts.contains(&worker.host);
        let remembered: Vec<&Worker> = self
            .workers
            .all()
            .filter(|worker| owns_database || is_on_known_task(worker))
            .collect();
        let last_heard_at = remembered.iter().map(|worker| worker.heard_at).max()?;
        if self.now - last_heard_at > MAX_HEARTBEAT_AGE {
            return None;
        }
        let workers: Vec<&Worker> = remembered
            .iter()
            .copied()
            .filter(|worker| worker.heard_at == last_heard_at)
            .collect();
        // Only the hosts of known tasks are sure to differ from task to task.
        let tasks = if !request.task_list.share_hosts
            && workers.iter().all(|worker| is_on_known_task(worker))
        {
            BTreeSet::from_iter(workers.iter().map(|worker| &worker.host)).len()
        } else {
            workers.len()
        };
        let most_active = remembered
            .iter()
            .map(|worker| worker.most_active)
            .fold(0.0, f64::max);
        Some(ServiceWorkers {
            tasks: tasks as u32,
            active: workers.iter().map(|worker| worker.active).sum(),
            one_is_full: workers.iter().any(|worker| worker.active >= most_active),
            hides_jobs: hide_jobs(remembered.iter().copied()),
            workers,
        })
    }

    /// Returns the held messages that came from `queue`.
    fn held_from(&self, queue: &str) -> impl Iterator<Item = &HeldMessage> {
        self.held
            .known
            .iter()
            .filter(move |message| self.declared.routes_to(&message.routing_key, queue))
    }

    /// Returns a queue's sample, in which every held message that could begin now counts as prefetched.
    fn sample_queue(&self, queue: &str, length: u64, request: &SampleRequest) -> Sample {
        let now = self.now as f64;
        // A message that was taken before the oldest task existed is held by nobody, and comes back when its timeout ends.
        let could_begin = |message: &&HeldMessage| {
            let has_live_holder = request
                .task_list
                .oldest
                .is_none_or(|created_at| message.taken_at >= created_at as f64);
            has_live_holder && message.due_at <= now + DUE_TOLERANCE
        };
        let (prefetched, parked): (Vec<_>, Vec<_>) = self.held_from(queue).partition(could_begin);
        let oldest_wait = prefetched
            .iter()
            .map(|message| (now - message.due_at).round())
            .fold(0.0, f64::max);
        Sample {
            at: self.now,
            waiting: Figure::count(length),
            prefetched: total_weight(&prefetched),
            parked: total_weight(&parked),
            oldest_wait: Figure::AtLeast(oldest_wait),
            presence: if self.declared.contains(queue) {
                Presence::Found
            } else {
                Presence::Missing
            },
            ..Sample::default()
        }
    }

    /// Returns true if a held message of these queues fell due so recently that an idle worker may yet begin it.
    fn has_newly_due_message(&self, queues: &[&str]) -> bool {
        queues
            .iter()
            .flat_map(|queue| self.held_from(queue))
            .any(|message| (0.0..MAX_PICKUP_TIME).contains(&(self.now as f64 - message.due_at)))
    }
}

/// Returns the whole number of messages that these stand for.
fn total_weight(messages: &[&HeldMessage]) -> f64 {
    messages
        .iter()
        .fold(0.0, |sum, message| sum + message.weight)
        .round()
}

/// Returns a sentence that says why a service's running jobs cannot be counted, if so. `hosts` are those of its tasks.
fn running_jobs_gap(
    heard: Option<&ServiceWorkers>,
    heard_other_hosts: bool,
    hosts: &BTreeSet<String>,
) -> Option<String> {
    match heard {
        Some(heard) if heard.hides_jobs => Some(
            "The Celery workers report no running job, as with the solo pool, so the running jobs are inferred.".into(),
        ),
        Some(_) => None,
        None if heard_other_hosts => Some(format!(
            "No Celery worker that was heard is on the host of one of this service's tasks, so its running jobs are unknown. {}",
            host_matching_advice(hosts)
        )),
        None => Some(
            "No Celery worker sent a heartbeat, so the running jobs are unknown. If one runs, remove --without-heartbeat.".into(),
        ),
    }
}

/// Says how to make the workers' names match the `hosts` of a service's tasks.
fn host_matching_advice(hosts: &BTreeSet<String>) -> &'static str {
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
