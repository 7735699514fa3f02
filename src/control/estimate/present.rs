//! The figures of this tick that the other estimates start from.

use crate::control::observation::Observation;
use crate::units::Seconds;

#[derive(Clone, Copy)]
pub struct Present {
    pub waiting: f64,
    /// Those of the waiting messages that are inferred to be prefetched.
    pub prefetched: f64,
    /// The busy workers.
    pub busy: f64,
    pub service_time: Option<Seconds>,
}

impl Present {
    /// Returns the jobs that the tier's last queue is expected to have got done in `span`, over which the busy workers
    /// averaged `busy`. It is zero while the service time is unknown.
    pub fn expected_done(self, observation: &Observation, busy: f64, span: Seconds) -> f64 {
        let on_last_queue = (busy - observation.load_ahead).max(0.0);
        self.service_time
            .map_or(0.0, |time| on_last_queue * (span / time))
    }

    /// Returns the waiting messages of the tier's last queue. Those of the earlier queues have promises of their own.
    pub fn waiting_in_last_queue(self, observation: &Observation) -> f64 {
        (self.waiting - observation.waiting_ahead).max(0.0)
    }
}
