//! What decides whether a look-up is due.

use crate::control::Memory;
use crate::scaler::service::Service;

/// A service for which look-ups may be due.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub service: &'a Service<'a>,
    /// The newest memory of each tier.
    pub memories: &'a [Memory],
    /// The service's last hour could be read. If it could not, its weeks are not tried.
    pub is_past_readable: bool,
}

impl Candidate<'_> {
    /// Returns the memory of all the service's queues together.
    pub fn memory(&self) -> &Memory {
        &self.memories[self.memories.len() - 1]
    }
}
