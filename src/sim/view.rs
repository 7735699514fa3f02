//! The samples that each kind of source gives of a plant's queue. They mirror the readers in `brokers`.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::plant::Plant;
use super::source::SourceModel;
use crate::control::{Delivery, Figure, Prefetch, Processes, Sample, WorkerReport, cohorts};
use crate::units::{Seconds, mean};

/// A point of a custom metric can be read so many seconds after it was taken.
const PUBLISHING_DELAY: i64 = 60;
/// BullMQ's reader tells of the delayed jobs that are due within so many seconds.
const DUE_SOON: f64 = 60.0;
/// Sidekiq's reader knows the service time once so many jobs are done.
const JOBS_TO_TIME: f64 = 10.0;
/// The factor by which Sidekiq's reader first takes a job's length to exceed the running jobs' mean age.
const LENGTH_OVER_AGE: f64 = 1.5;

impl Plant<'_> {
    /// Returns the sample that the queue's source gives now.
    pub fn sample(&mut self, queue: usize, is_sqs: bool) -> Sample {
        let truth = self.true_sample(queue, is_sqs);
        self.sample_logs[queue].add(truth);
        let time = self.time();
        let stale = self.sample_logs[queue].at(time - self.workers.staleness.0 as i64);
        let sample = Sample {
            at: time,
            ..stale.clone()
        };
        if is_sqs {
            self.sqs_sample(&sample)
        } else {
            self.broker_sample(queue, sample)
        }
    }

    /// Returns the queue's true state. `parked` counts all that is in flight with no worker, and `done` counts the jobs
    /// that succeeded.
    fn true_sample(&self, queue: usize, is_sqs: bool) -> Sample {
        let sim_queue = &self.queues[queue];
        let now = self.now as f64;
        let counts = self.sqs_counts(queue);
        let ages = || self.jobs(queue).map(|job| Seconds(now - job.start));
        let jobs = ages().count() as u64;
        let held = self.held(queue).count() as u64;
        let gone = sim_queue.arrived() as f64 - (counts.visible + counts.in_flight) as f64;
        Sample {
            at: self.time(),
            waiting: Figure::count(counts.visible),
            prefetched: held as f64,
            running: Figure::count(jobs),
            ages: (!is_sqs).then(|| cohorts(ages())),
            parked: counts.in_flight.saturating_sub(jobs + held) as f64,
            oldest_wait: Figure::Exact((now - sim_queue.next_visible()).max(0.0)),
            done: Figure::Exact(gone - sim_queue.purged as f64),
            ..Sample::default()
        }
    }

    /// Reduces the true state to SQS's two counts, with their noise.
    fn sqs_sample(&self, truth: &Sample) -> Sample {
        let workers = &self.workers;
        let mut counts = [truth.waiting.or_zero(), truth.in_flight(), 0.0];
        if workers.noise > 0.0 {
            let mut rng = ChaCha8Rng::seed_from_u64(self.scenario.seed ^ truth.at as u64);
            counts =
                counts.map(|count| count * (1.0 + workers.noise * rng.random_range(-1.0..1.0)));
        }
        Sample::from_sqs(
            truth.at,
            counts.map(|count| count.round() as u64),
            workers.visibility_timeout.0 as u32,
            workers.fifo,
        )
    }

    /// Returns the service time that a reader makes of the jobs' ages. Until it has seen some jobs end, it has only
    /// the ages of those that run now, which may just have begun.
    fn timed_by_reader(&self, queue: usize, done: f64) -> Option<Seconds> {
        if done >= JOBS_TO_TIME {
            return Some(self.workers.service_time);
        }
        let ages = self.jobs(queue).map(|job| self.now as f64 - job.start);
        mean(ages).map(|age| Seconds(age * LENGTH_OVER_AGE))
    }

    /// Reduces the true state to the figures that the simulated broker tells.
    fn broker_sample(&self, queue: usize, truth: Sample) -> Sample {
        let sim_queue = &self.queues[queue];
        let log = &self.sample_logs[queue];
        let now = self.now as f64;
        let source = self.workers.source;
        let at = truth.at;
        let jobs = truth.running.or_zero();
        let done = truth.done.or_zero();
        let tasks = self.tasks.at_work(now);
        let bare = Sample {
            at,
            waiting: truth.waiting,
            delivery: Delivery {
                loses_cut_jobs: source.acknowledges_early(),
                ..Delivery::default()
            },
            ..Sample::default()
        };
        // Sidekiq, BullMQ and Postgres list their running jobs, and keep retries apart from the queue.
        let with_job_ages = Sample {
            running: truth.running,
            ages: truth.ages.clone(),
            oldest_wait: truth.oldest_wait,
            ..bare.clone()
        };
        let pushed_delivery = Delivery {
            prefetch: Prefetch::Pushed,
            ..bare.delivery
        };
        let celery_on_redis = || {
            let held_for = self.held(queue).map(|message| (now - message.due).round());
            Sample {
                prefetched: truth.prefetched,
                parked: truth.parked,
                oldest_wait: Figure::AtLeast(held_for.fold(0.0, f64::max)),
                ..bare.clone()
            }
        };
        match source {
            SourceModel::Plain => truth,
            SourceModel::Sidekiq => Sample {
                done: Figure::Exact(done + sim_queue.failed as f64),
                timed: self.timed_by_reader(queue, done),
                workers: WorkerReport {
                    processes: (tasks > 0).then_some(Processes {
                        count: tasks * self.workers.processes,
                        concurrency: self.tasks.concurrency / self.workers.processes,
                    }),
                    ..WorkerReport::default()
                },
                ..with_job_ages
            },
            SourceModel::BullMq => Sample {
                done: Figure::Exact(done + sim_queue.purged as f64),
                delayed: sim_queue.due_within(now, DUE_SOON) as f64,
                ..with_job_ages
            },
            SourceModel::Postgres => Sample {
                done_last_minute: log.done_a_minute(at, 60),
                ..with_job_ages
            },
            SourceModel::Celery => Sample {
                running: truth.running,
                done_last_minute: log.done_a_minute(at, 60),
                workers: WorkerReport {
                    tasks_heard: Some(tasks),
                    ..WorkerReport::default()
                },
                ..celery_on_redis()
            },
            SourceModel::CeleryUnmatched => celery_on_redis(),
            SourceModel::CeleryOnRabbitMq => {
                // Jobs for later are unacknowledged while there is a worker to hold them, and ready otherwise.
                let held = if tasks > 0 { truth.parked } else { 0.0 };
                Sample {
                    waiting: Figure::Exact(truth.waiting.or_zero() + truth.parked - held),
                    running: Figure::AtLeast(truth.prefetched + held),
                    done: Figure::Exact(done + jobs + sim_queue.failed as f64),
                    delivery: pushed_delivery,
                    ..bare
                }
            }
            SourceModel::RabbitMq => Sample {
                running: Figure::AtMost(truth.in_flight()),
                done: truth.done,
                delivery: pushed_delivery,
                ..bare
            },
            SourceModel::CloudWatch(minutes) => {
                let period = 60 * minutes;
                let taken = (at - PUBLISHING_DELAY) / period * period;
                let point = log.at(taken);
                Sample {
                    lag: Seconds((period + PUBLISHING_DELAY) as f64),
                    waiting: point.waiting,
                    running: point.running,
                    oldest_wait: point.oldest_wait,
                    // A counter's newest point may still be filling, so the one before it is read.
                    done_last_minute: log.done_a_minute(taken - period, period),
                    ..bare
                }
            }
        }
    }
}
