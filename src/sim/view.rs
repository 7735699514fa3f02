//! What each kind of source sees of a plant. It follows the readers in `brokers`.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::plant::Plant;
use super::source::Source;
use crate::control::{Crew, Delivery, Figure, Prefetch, Sample, cohorts};
use crate::units::Seconds;

/// A point of a custom metric can be read so many seconds after it was taken.
const PUBLISHING: i64 = 60;
/// BullMQ's reader tells of the delayed jobs that are due within so many seconds.
const SOON: f64 = 60.0;

impl Plant<'_> {
    /// What the queue's source reads now.
    pub fn sample(&mut self, queue: usize, is_sqs: bool) -> Sample {
        let truth = self.truth(queue, is_sqs);
        self.looks[queue].add(truth);
        let time = self.time();
        let seen = self.looks[queue].at(time - self.workers.staleness.0 as i64);
        let seen = Sample {
            at: time,
            ..seen.clone()
        };
        match is_sqs {
            true => self.as_sqs(&seen),
            false => self.as_broker(queue, seen),
        }
    }

    /// In `parked` is all that is in flight with no worker, and `done` has the jobs that succeeded.
    fn truth(&self, queue: usize, is_sqs: bool) -> Sample {
        let (own, now, depth) = (&self.queues[queue], self.now as f64, self.depth(queue));
        let ages = || self.jobs(queue).map(|job| Seconds(now - job.start));
        let (jobs, held) = (ages().count() as u64, self.held(queue).count() as u64);
        let gone = own.arrived() as f64 - (depth.visible + depth.in_flight) as f64;
        Sample {
            at: self.time(),
            waiting: Figure::count(depth.visible),
            prefetched: held as f64,
            running: Figure::count(jobs),
            ages: (!is_sqs).then(|| cohorts(ages())),
            parked: depth.in_flight.saturating_sub(jobs + held) as f64,
            oldest_wait: Figure::Exact((now - own.next_visible()).max(0.0)),
            done: Figure::Exact(gone - own.purged as f64),
            ..Sample::default()
        }
    }

    fn as_sqs(&self, truth: &Sample) -> Sample {
        let workers = &self.workers;
        let mut counts = [truth.waiting.or_zero(), truth.in_flight(), 0.0];
        if workers.noise > 0.0 {
            let mut rng = ChaCha8Rng::seed_from_u64(self.scenario.seed ^ truth.at as u64);
            counts =
                counts.map(|count| count * (1.0 + workers.noise * rng.random_range(-1.0..1.0)));
        }
        Sample::of_sqs(
            truth.at,
            counts.map(|count| count.round() as u64),
            workers.visibility_timeout.0 as u32,
            workers.fifo,
        )
    }

    fn as_broker(&self, queue: usize, truth: Sample) -> Sample {
        let (own, looks, now) = (&self.queues[queue], &self.looks[queue], self.now as f64);
        let (source, at) = (self.workers.source, truth.at);
        let (jobs, done) = (truth.running.or_zero(), truth.done.or_zero());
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
        // These keep a job that is to be tried again apart from the queue.
        let with_jobs = Sample {
            running: truth.running,
            ages: truth.ages.clone(),
            oldest_wait: truth.oldest_wait,
            ..bare.clone()
        };
        let pushed = Delivery {
            prefetch: Prefetch::Pushed,
            ..bare.delivery
        };
        let of_celery = || {
            let held_for = self.held(queue).map(|message| (now - message.due).round());
            Sample {
                prefetched: truth.prefetched,
                parked: truth.parked,
                oldest_wait: Figure::AtLeast(held_for.fold(0.0, f64::max)),
                ..bare.clone()
            }
        };
        match source {
            Source::Plain => truth,
            Source::Sidekiq => Sample {
                done: Figure::Exact(done + own.failed as f64),
                timed: (done > 0.0).then_some(self.workers.service_time),
                crew: Crew {
                    processes: (tasks > 0).then_some((tasks, self.tasks.concurrency)),
                    ..Crew::default()
                },
                ..with_jobs
            },
            Source::BullMq => Sample {
                done: Figure::Exact(done + own.purged as f64),
                delayed: own.due_within(now, SOON) as f64,
                ..with_jobs
            },
            Source::Postgres => Sample {
                done_last_minute: looks.done_a_minute(at, 60),
                ..with_jobs
            },
            Source::Celery => Sample {
                running: truth.running,
                done_last_minute: looks.done_a_minute(at, 60),
                crew: Crew {
                    tasks_heard: Some(tasks),
                    ..Crew::default()
                },
                ..of_celery()
            },
            Source::CeleryUnmatched => of_celery(),
            Source::CeleryOnRabbitMq => {
                // Jobs for later are unacknowledged while there is a worker to hold them, and ready otherwise.
                let held = if tasks > 0 { truth.parked } else { 0.0 };
                Sample {
                    waiting: Figure::Exact(truth.waiting.or_zero() + truth.parked - held),
                    running: Figure::AtLeast(truth.prefetched + held),
                    done: Figure::Exact(done + jobs + own.failed as f64),
                    delivery: pushed,
                    ..bare
                }
            }
            Source::RabbitMq => Sample {
                running: Figure::AtMost(truth.in_flight()),
                done: truth.done,
                delivery: pushed,
                ..bare
            },
            Source::CloudWatch(minutes) => {
                let period = 60 * minutes;
                let taken = (at - PUBLISHING) / period * period;
                let point = looks.at(taken);
                Sample {
                    lag: Seconds((period + PUBLISHING) as f64),
                    waiting: point.waiting,
                    running: point.running,
                    oldest_wait: point.oldest_wait,
                    // A counter's newest point may still be filling, so the one before it is read.
                    done_last_minute: looks.done_a_minute(taken - period, period),
                    ..bare
                }
            }
        }
    }
}
