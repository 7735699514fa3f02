//! The runs of a study: headroom's own, the peers', and headroom's with something changed.

use anyhow::ensure;
use serde::Serialize;

use crate::cli::prices;
use crate::control::{Exposure, Guard, MAX_TASKS, Policy, Remedy, remedies};
use crate::formats::stored;
use crate::sim::peers::Peer;
use crate::sim::{MOST_WORKERS, Played, Scenario, Score, Shield, Workers};
use crate::units::Seconds;

/// The guard is worth a remedy once it holds this share of the task-hours.
const COSTLY: f64 = 0.03;
/// The budget that is tried as a remedy.
pub const TRIED_BUDGET: f64 = 0.01;

#[derive(Serialize)]
pub struct Priced {
    #[serde(flatten)]
    pub score: Score,
    /// With headroom's own bill, where it does the scaling.
    pub dollars: Option<f64>,
}

#[derive(Serialize)]
pub struct Modelled {
    pub model: Peer,
    setting: f64,
    #[serde(flatten)]
    pub run: Priced,
}

#[derive(Serialize)]
pub struct OtherPromise {
    pub max_wait: Seconds,
    #[serde(flatten)]
    pub run: Priced,
}

#[derive(Serialize)]
pub struct Remedied {
    #[serde(with = "stored")]
    pub remedy: Remedy,
    #[serde(flatten)]
    pub run: Priced,
}

#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub scenario: &'a Scenario<'a>,
    /// In dollars a task-hour.
    pub price: Option<f64>,
}

impl Runs<'_> {
    /// With the remedies that apply, if its guard cost much.
    pub fn ours(self) -> (Priced, Vec<Remedy>) {
        let mut held_ticks = 0.0;
        let score = self
            .scenario
            .run(|record| held_ticks += f64::from(record.held_tasks()));
        let costly = held_ticks * self.scenario.tick as f64 / 3600.0 > COSTLY * score.task_hours;
        let (workers, budget) = (
            self.scenario.workers,
            self.scenario.service.rules.max_interrupted,
        );
        let mut remedies = remedies(
            workers.stop_facts(),
            Exposure::of_mean(workers.service_time),
            false,
        );
        remedies
            .retain(|&remedy| costly && (remedy != Remedy::Budget || budget < Some(TRIED_BUDGET)));
        (self.with_own_bill(score), remedies)
    }

    pub fn peer(self, model: Peer, on_trial: impl Fn()) -> Modelled {
        let (setting, score) = model.tune(self.scenario, on_trial);
        Modelled {
            model,
            setting,
            run: Priced {
                dollars: self.price.map(|price| price * score.task_hours),
                score,
            },
        }
    }

    pub fn other_promise(self, max_wait: Seconds) -> OtherPromise {
        let mut service = self.scenario.service.clone();
        if let Policy::Wait(promise) = &mut service.rules.policy {
            promise.max_wait = max_wait;
        }
        let queues = &[Played {
            max_wait,
            ..self.scenario.last().clone()
        }];
        OtherPromise {
            max_wait,
            run: self.with_own_bill(
                Scenario {
                    queues,
                    service: &service,
                    ..*self.scenario
                }
                .run(drop),
            ),
        }
    }

    pub fn remedied(self, remedy: Remedy) -> Remedied {
        let (mut service, mut workers): (_, Workers) =
            (self.scenario.service.clone(), self.scenario.workers);
        match remedy {
            Remedy::StopTimeout { timeout } | Remedy::WorkerTimeout { timeout } => {
                workers.stop_timeout = timeout
            }
            Remedy::Agent | Remedy::TerminateHook => workers.shield = Shield::Agent,
            Remedy::TaskProtection => {
                (workers.shield, service.rules.guard) = (Shield::Protection, Guard::Protected)
            }
            Remedy::NameContainer | Remedy::LateAcknowledgement => {}
            Remedy::Budget => service.rules.max_interrupted = Some(TRIED_BUDGET),
        }
        Remedied {
            remedy,
            run: self.with_own_bill(
                Scenario {
                    service: &service,
                    workers,
                    ..*self.scenario
                }
                .run(drop),
            ),
        }
    }

    /// Plays the runs side by side, unless their workers together could take too much memory.
    pub fn each<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        run: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        const MOST_AT_ONCE: u32 = 4;
        if MAX_TASKS * self.scenario.service.rules.concurrency <= MOST_WORKERS / MOST_AT_ONCE {
            side_by_side(items, run)
        } else {
            items.into_iter().map(run).collect()
        }
    }

    /// Refuses a run that wanted more workers than the simulator can play.
    pub fn ensure_within_limit(self, passed_limit: bool) -> anyhow::Result<()> {
        let concurrency = self.scenario.service.rules.concurrency;
        ensure!(
            !passed_limit,
            "the simulator plays at most {MOST_WORKERS} workers, which is {} tasks at a concurrency of {concurrency}, \
             and this run needs more; lower --concurrency, or --min-tasks and --max-tasks",
            MOST_WORKERS / concurrency
        );
        Ok(())
    }

    /// Headroom's own bill for the run.
    pub fn own_dollars(self) -> f64 {
        prices::headroom_hour(self.scenario.service) * self.scenario.duration() as f64 / 3600.0
    }

    fn with_own_bill(self, score: Score) -> Priced {
        Priced {
            dollars: self
                .price
                .map(|price| price * score.task_hours + self.own_dollars()),
            score,
        }
    }
}

/// Each on a thread of its own.
pub fn side_by_side<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    run: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let run = &run;
        let threads: Vec<_> = items
            .into_iter()
            .map(|item| scope.spawn(move || run(item)))
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
