//! The `wait` policy. The manual's page on the model works an example.
//!
//! 1. The load is the work that arrives, smoothed, plus its trend where that stands out from chance.
//! 2. Erlang C and a margin give the spare workers, as far as the promise is too tight to wait for new tasks.
//! 3. The backlog is steered towards a share of what the promise allows, by sparing launches more than by stopping tasks.
//! 4. The margin starts cautious, rises with lateness and falls slowly. With it, some of the usual load stands by.
//! 5. The count rises at once, and falls to what the last minute wanted.
//!
//! The *tightness* is 1 where no message may wait at all, and near 0 where messages may wait for many start-up times.

use super::band::Demand;
use super::deadline::{Deadline, most_pressing};
use super::erlang::Steady;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::control::tuning::Mechanism;
use crate::units::Seconds;

/// Tasks stop standing by this many reaction times before a silent queue loses its last task.
const STANDBY_LEAD: f64 = 2.0;

/// The figures from which one tick's workers are worked out.
struct Model<'a> {
    observation: &'a Observation<'a>,
    workload: &'a Workload,
    promise: &'a Promise,
    /// The smoothed load.
    load: f64,
    service_time: Seconds,
    reaction_time: Seconds,
    /// The time that a message which comes now may wait. A `start_by` can make it shorter than the promise's.
    max_wait: Seconds,
    margin: f64,
}

/// The work among which a backlog stands.
struct Queued {
    load: f64,
    service_time: Seconds,
}

/// Returns the demand of the `wait` policy, or `None` while the service time is unknown.
pub fn demand(observation: &Observation, workload: &Workload, promise: &Promise) -> Option<Demand> {
    let Observation { tuning, pace, .. } = *observation;
    // Under a long promise the load remembers a batch for hours, and that is no reason to stand ready for the cutoff.
    let has_ended = workload.quiet_for >= Some(observation.recent_span());
    let model = Model {
        observation,
        workload,
        promise,
        load: workload.smoothed_load()?,
        service_time: workload.service_time?,
        reaction_time: observation.reaction_time(),
        max_wait: if has_ended {
            promise.max_wait
        } else {
            observation.allowed_wait(promise.max_wait, Seconds::ZERO)
        },
        margin: workload
            .margin
            .map_or(0.0, |margin| margin.for_sizing(promise, tuning)),
    };

    let mut reasons = Vec::new();
    let steady = model.steady(workload.load?.trend, &mut reasons);
    let workers = model.with_backlog(steady, &mut reasons);
    let workers = model.with_deadlines(workers, &mut reasons);
    let workers = model.with_standby(workers, &mut reasons);
    let workers = model.usable(workers, &mut reasons);

    let wanted = model.tasks(workers);
    // This tick is one of those in the window, and never the only one.
    let window = tuning.stabilisation + observation.reading.lag - pace.tick;
    Some(Demand {
        wanted,
        // A sliver of a task is no reason to keep one: the last task has its own rule.
        needed: if wanted == 0 {
            0
        } else {
            workload.concurrency.tasks(workers)
        },
        stabilisation_window: window.max(pace.tick),
        reasons,
        ..Demand::default()
    })
}

/// Each step returns a number of workers, and adds its reason if it changes the count of tasks.
impl Model<'_> {
    fn tasks(&self, workers: f64) -> u32 {
        self.workload.concurrency.nearest_tasks(workers)
    }

    fn tightness(&self, max_wait: Seconds) -> f64 {
        self.reaction_time / (self.reaction_time + max_wait)
    }

    /// Returns a load together with its spare workers.
    fn with_spares(&self, load: f64) -> f64 {
        let steady = Steady {
            load,
            service_time: self.service_time.0,
        };
        let by_erlang = steady.fractional_workers(self.max_wait.0, self.promise.allowance()) - load;
        let by_margin = self.observation.tuning.spare * self.margin * load.sqrt();
        (load + self.tightness(self.max_wait) * (by_erlang + by_margin)).max(0.0)
    }

    /// Returns the load that the forecast adds. Its messages are taken to be as long as the last day's were.
    fn forecast_rise(&self) -> f64 {
        let outlook = self.observation.outlook;
        let service_time = match outlook.usual {
            Some(rate) if rate.0 > 0.0 => Seconds(self.workload.usual_load / rate.0),
            _ => self.service_time,
        };
        outlook.rise * service_time * self.tightness(self.max_wait)
    }

    /// Returns the workers for the load with its trend, or with the forecast's rise if that is higher.
    fn steady(&self, trend: f64, reasons: &mut Vec<Reason>) -> f64 {
        let load = self.load + trend;
        let workers = self.with_spares(load);
        reasons.push(Reason::Steady {
            load,
            tasks: self.tasks(workers),
        });
        let rise = self.forecast_rise();
        let forecast = if rise > trend {
            self.with_spares(self.load + rise)
        } else {
            0.0
        };
        let tasks = self.tasks(forecast);
        if tasks > self.tasks(workers) {
            let rate =
                self.workload.arrival_rate().unwrap_or_default() + self.observation.outlook.rise;
            reasons.push(Reason::Forecast { rate, tasks });
        }
        workers.max(forecast)
    }

    /// Returns the tier's work, or only that of its last queue where that one's jobs are clearly longer.
    ///
    /// Workers take from the last queue last, so a backlog consists of its messages.
    fn queued(&self) -> Queued {
        let observation = self.observation;
        let whole = Queued {
            load: self.load,
            service_time: self.service_time,
        };
        let done: f64 = observation.memory.done_counts().sum();
        let done_in_last = done - observation.done_ahead;
        let Some(time_ahead) = observation.service_time_ahead else {
            return whole;
        };
        if done_in_last < observation.tuning.least_jobs {
            return whole;
        }
        let work_in_last = self.service_time * done - time_ahead * observation.done_ahead;
        let service_time = work_in_last * done_in_last.recip();
        if service_time <= self.service_time * observation.tuning.clear_factor {
            return whole;
        }
        Queued {
            load: (self.load - observation.load_ahead).max(0.0),
            service_time,
        }
    }

    /// Returns the messages by which the backlog is above its aim, which is negative where it is below.
    fn excess_backlog(&self, steady: f64) -> f64 {
        let observation = self.observation;
        let workload = self.workload;
        let tuning = observation.tuning;
        // New tasks come too late for a message that the source reports as prefetched, so it counts a second time.
        let prefetched = observation.reading.prefetched;
        // Waits in batches scatter, so that the promised share of them takes several times the mean.
        let in_batches =
            workload.excess.prefetched * (-self.promise.allowance().ln() - 1.0).max(0.0);
        // Jobs beyond the steady workers are a backlog too, which matters where jobs are long.
        let running = (workload.busy - steady).max(0.0);
        let queued = self.queued();
        let done_in_time = queued.load * (self.max_wait / queued.service_time);
        let aim = done_in_time * tuning.aim * (-tuning.aim_shrinkage * self.margin).exp();
        workload.waiting + prefetched + in_batches + running - aim
    }

    /// Returns the `steady` workers, with more or fewer to steer the backlog towards its aim.
    fn with_backlog(&self, steady: f64, reasons: &mut Vec<Reason>) -> f64 {
        let reading = &self.observation.reading;
        let tuning = self.observation.tuning;
        let concurrency = self.observation.concurrency;
        let excess = self.excess_backlog(steady);
        // A backlog cannot be steered faster than its source shows it.
        let service_time = self.queued().service_time;
        let catch_up_time = self.max_wait * tuning.catch_up + service_time + reading.lag;
        let workers_per_message = service_time / catch_up_time;
        let workers = if excess > 0.0 {
            steady + excess * workers_per_message
        } else if reading.is_capped {
            steady
        } else {
            // A task that is stopped to let the backlog grow has to be launched again once it has.
            let current = concurrency.workers(self.observation.tasks.desired);
            let kept = current.min(steady - concurrency.workers(1));
            (steady + tuning.sparing * excess * workers_per_message)
                .max(kept)
                .max(0.0)
        };
        let tasks = self.tasks(workers);
        if tasks > self.tasks(steady) {
            reasons.push(Reason::CatchUp { excess, tasks });
        } else if tasks < self.tasks(steady) {
            reasons.push(Reason::RoomToWait {
                messages: -excess,
                tasks,
            });
        }
        workers
    }

    /// Returns at least the workers that start each cohort in time. The aim supposes that the backlog came little by
    /// little, but a batch is all of one age.
    fn with_deadlines(&self, workers: f64, reasons: &mut Vec<Reason>) -> f64 {
        let deadline = most_pressing(
            self.observation,
            self.workload,
            self.promise.max_wait,
            self.queued().service_time,
        );
        let Some(Deadline {
            messages,
            within,
            workers: in_time,
        }) = deadline
        else {
            return workers;
        };
        let tasks = self.tasks(in_time);
        if tasks > self.tasks(workers) {
            reasons.push(Reason::Deadlines {
                messages,
                within,
                tasks,
            });
        }
        workers.max(in_time)
    }

    /// Returns the workers that stand by for a sudden rush.
    fn standby(&self) -> f64 {
        let tuning = self.observation.tuning;
        if !tuning.has(Mechanism::Standby) {
            return 0.0;
        }
        // On a queue that has fallen silent, only the margin that lateness has added keeps tasks standing by.
        let lead = self.reaction_time * STANDBY_LEAD;
        let is_silent = self
            .workload
            .quiet_for
            .is_some_and(|quiet| quiet + lead >= tuning.longest_idle);
        let margin = if is_silent {
            self.margin - tuning.first_margin
        } else {
            self.margin
        };
        // A cutoff brings no more messages, so it does not tighten the promise here.
        margin.max(0.0) * self.tightness(self.promise.max_wait) * self.workload.usual_load
    }

    fn with_standby(&self, workers: f64, reasons: &mut Vec<Reason>) -> f64 {
        let standby = self.standby();
        let tasks = self.tasks(standby);
        if tasks > self.tasks(workers) {
            reasons.push(Reason::Standby {
                usual_load: self.workload.usual_load,
                tasks,
            });
        }
        workers.max(standby)
    }

    /// Returns as many of these workers as the messages can use, with those that may soon come.
    fn usable(&self, workers: f64, reasons: &mut Vec<Reason>) -> f64 {
        let observation = self.observation;
        let workload = self.workload;
        let load = self.load;
        let allowance = observation.tuning.idle_allowance;
        let rise = self.forecast_rise();
        // A worker with no message is of use only as far as starting one later would take too long.
        let too_late_to_start = workers * (self.reaction_time / self.max_wait).min(1.0);
        // It also needs a message to come in that time, which a single batch of long jobs does not promise.
        let may_come =
            allowance * ((load + rise) * (self.reaction_time / self.service_time) + load.sqrt());
        let idle = too_late_to_start.min(may_come.max(self.standby()).max(allowance * rise));
        let mut usable = workload.busy + workload.waiting + idle;
        if workload.empties_between_ticks && !workload.backlog.has_waited(self.max_wait) {
            usable = usable.min(workload.concurrency.workers(observation.tasks.desired));
        }
        let tasks = self.tasks(usable);
        if tasks < self.tasks(workers) {
            reasons.push(Reason::EnoughForNow { tasks });
        }
        workers.min(usable)
    }
}
