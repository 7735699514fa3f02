//! Plays the runs of a study: headroom's, the peers', and headroom's with something changed.

use anyhow::ensure;
use serde::Serialize;

use crate::cli::prices;
use crate::control::{Exposure, Guard, MAX_TASKS, Policy, Remedy, remedies};
use crate::sim::peers::Peer;
use crate::sim::{MOST_WORKERS, Played, Scenario, Score, Shield};
use crate::units::Seconds;

/// The guard is worth a remedy once it holds this share of the task-hours.
const COSTLY_SHARE: f64 = 0.03;
/// The `max_interrupted` that is tried as a remedy.
pub const TRIED_BUDGET: f64 = 0.01;
const HOUR: Seconds = Seconds(3600.0);

/// A run's score, with what the run would have cost.
#[derive(Serialize)]
pub struct PricedRun {
    #[serde(flatten)]
    pub score: Score,
    /// The cost of the tasks, plus headroom's own bill where headroom does the scaling. It is `None` without a price.
    pub dollars: Option<f64>,
}

/// The run of another autoscaler's model, at the best `setting` that was found for it.
#[derive(Serialize)]
pub struct PeerRun {
    pub model: Peer,
    setting: f64,
    #[serde(flatten)]
    pub run: PricedRun,
}

/// Headroom's run under another `max_wait`.
#[derive(Serialize)]
pub struct PromiseRun {
    pub max_wait: Seconds,
    #[serde(flatten)]
    pub run: PricedRun,
}

/// Headroom's run with a remedy for a costly guard.
#[derive(Serialize)]
pub struct RemedyRun {
    pub remedy: Remedy,
    #[serde(flatten)]
    pub run: PricedRun,
}

/// Plays one scenario in several ways.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub scenario: &'a Scenario<'a>,
    /// The dollars that a task-hour costs.
    pub price: Option<f64>,
}

impl Runner<'_> {
    /// Plays the scenario as it is. Also returns the remedies that apply, if the guard cost much.
    pub fn run_headroom(self) -> (PricedRun, Vec<Remedy>) {
        let mut held_ticks = 0.0;
        let score = self
            .scenario
            .run(|record| held_ticks += f64::from(record.held_tasks()));
        let is_costly =
            held_ticks * self.scenario.tick as f64 / HOUR.0 > COSTLY_SHARE * score.task_hours;
        let workers = self.scenario.workers;
        let budget = self.scenario.service.rules.max_interrupted;
        let mut remedies = remedies(
            workers.stop_facts(),
            Exposure::from_mean(workers.service_time),
            false,
        );
        remedies.retain(|&remedy| {
            is_costly && (remedy != Remedy::Budget || budget < Some(TRIED_BUDGET))
        });
        (self.price_with_headroom(score), remedies)
    }

    /// Tunes a peer's model to the scenario, and calls `on_trial` for each setting that it tries.
    pub fn run_peer(self, model: Peer, on_trial: impl Fn()) -> PeerRun {
        let (setting, score) = model.tune(self.scenario, on_trial);
        PeerRun {
            model,
            setting,
            run: PricedRun {
                dollars: self.price.map(|price| price * score.task_hours),
                score,
            },
        }
    }

    /// Plays the last queue under another `max_wait`.
    pub fn run_with_promise(self, max_wait: Seconds) -> PromiseRun {
        let mut service = self.scenario.service.clone();
        if let Policy::Wait(promise) = &mut service.rules.policy {
            promise.max_wait = max_wait;
        }
        let queues = &[Played {
            max_wait,
            ..self.scenario.last().clone()
        }];
        let scenario = Scenario {
            queues,
            service: &service,
            ..*self.scenario
        };
        PromiseRun {
            max_wait,
            run: self.price_with_headroom(scenario.run(drop)),
        }
    }

    /// Plays the scenario as it would be with the remedy.
    pub fn run_with_remedy(self, remedy: Remedy) -> RemedyRun {
        let mut service = self.scenario.service.clone();
        let mut workers = self.scenario.workers;
        match remedy {
            Remedy::StopTimeout { timeout } | Remedy::WorkerTimeout { timeout } => {
                workers.stop_timeout = timeout
            }
            Remedy::Agent | Remedy::TerminateHook => workers.shield = Shield::Agent,
            Remedy::TaskProtection => {
                workers.shield = Shield::Protection;
                service.rules.guard = Guard::Protected;
            }
            Remedy::NameContainer | Remedy::LateAcknowledgement => {}
            Remedy::Budget => service.rules.max_interrupted = Some(TRIED_BUDGET),
        }
        let scenario = Scenario {
            service: &service,
            workers,
            ..*self.scenario
        };
        RemedyRun {
            remedy,
            run: self.price_with_headroom(scenario.run(drop)),
        }
    }

    /// Calls `run` for each item, side by side, unless the runs' workers together could take too much memory.
    pub fn run_all<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        run: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        const MAX_RUNS_AT_ONCE: u32 = 4;
        if MAX_TASKS * self.scenario.service.rules.concurrency <= MOST_WORKERS / MAX_RUNS_AT_ONCE {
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

    /// Returns what running headroom itself would cost for the length of the scenario.
    pub fn headroom_dollars(self) -> f64 {
        prices::headroom_hour(self.scenario.service) * self.scenario.duration() as f64 / HOUR.0
    }

    fn price_with_headroom(self, score: Score) -> PricedRun {
        PricedRun {
            dollars: self
                .price
                .map(|price| price * score.task_hours + self.headroom_dollars()),
            score,
        }
    }
}

/// Calls `run` for each item on a thread of its own, and returns the results in the items' order.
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
