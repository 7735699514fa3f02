//! The figures of this tick that the other estimates start from.

use crate::units::Seconds;

#[derive(Clone, Copy)]
pub struct Present {
    pub waiting: f64,
    /// Of the waiting messages, those that are inferred to be in a worker's hand.
    pub in_batches: f64,
    pub busy: f64,
    pub service_time: Option<Seconds>,
}
