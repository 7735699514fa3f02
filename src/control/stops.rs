//! The last day's scale-ins, which spend the guard's budget.

const DAY: i64 = 86_400;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stops {
    /// From when they are known.
    pub since: Option<i64>,
    pub all: Vec<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    pub at: i64,
    /// Those that the stopped tasks had.
    pub jobs: f64,
    /// Of each, to outlast the stop. It is not stored, so only the process that stopped them knows it.
    pub chance: Option<f64>,
}

impl Stops {
    /// With the busy workers and the running tasks of that moment.
    pub fn add(&mut self, at: i64, tasks: u32, (busy, running): (f64, u32), chance: Option<f64>) {
        let jobs = f64::from(tasks) * busy / f64::from(running.max(1));
        self.since = Some(self.since.map_or(at, |since| since.min(at)));
        self.all
            .extend((jobs > 0.0).then_some(Stop { at, jobs, chance }));
    }

    pub fn align(&mut self, now: i64) {
        self.since = self.since.map(|at| at.clamp(now - DAY, now));
        self.all.retain(|stop| (0..=DAY).contains(&(now - stop.at)));
    }

    /// The jobs that are expected to have been cut off where the chance is known, and the jobs of the other stops.
    pub fn totals(&self) -> (f64, f64) {
        self.all
            .iter()
            .fold((0.0, 0.0), |(cut, others), stop| match stop.chance {
                Some(chance) => (cut + stop.jobs * chance, others),
                None => (cut, others + stop.jobs),
            })
    }
}
