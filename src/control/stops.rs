//! The last day's scale-ins, which spend the guard's budget.

use serde::{Deserialize, Serialize};

use crate::units::DAY;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stops {
    /// The moment from which all stops are known.
    pub since: Option<i64>,
    pub all: Vec<Stop>,
}

/// A scale-in that stopped tasks while jobs were running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub at: i64,
    /// The jobs that the stopped tasks had.
    pub jobs: f64,
    /// The chance of each job to outlast the stop timeout, where it is known. The state metrics do not hold it.
    pub chance: Option<f64>,
}

impl Stops {
    /// Notes that so many of the `running` tasks were stopped, with their share of the `busy` workers' jobs.
    pub fn add(&mut self, at: i64, tasks: u32, busy: f64, running: u32, chance: Option<f64>) {
        self.add_jobs(
            at,
            f64::from(tasks) * busy / f64::from(running.max(1)),
            chance,
        );
    }

    /// Notes a stop of tasks that are expected to have had so many `jobs`.
    pub fn add_jobs(&mut self, at: i64, jobs: f64, chance: Option<f64>) {
        self.since = Some(self.since.map_or(at, |since| since.min(at)));
        if jobs > 0.0 {
            self.all.push(Stop { at, jobs, chance });
        }
    }

    /// Forgets the stops that are over a day old, or that lie ahead of a clock that was set back.
    pub fn align(&mut self, now: i64) {
        let day_ago = now - DAY.whole();
        self.since = self.since.map(|at| at.clamp(day_ago, now));
        self.all.retain(|stop| (day_ago..=now).contains(&stop.at));
    }

    /// Returns the jobs that the stops with a known chance are expected to have cut off.
    pub fn expected_cuts(&self) -> f64 {
        let cuts = self
            .all
            .iter()
            .filter_map(|stop| Some(stop.jobs * stop.chance?));
        cuts.fold(0.0, |sum, jobs| sum + jobs)
    }

    /// Returns the jobs of the stops whose chance is not known.
    pub fn jobs_at_unknown_risk(&self) -> f64 {
        let stops = self.all.iter().filter(|stop| stop.chance.is_none());
        stops.fold(0.0, |sum, stop| sum + stop.jobs)
    }
}
