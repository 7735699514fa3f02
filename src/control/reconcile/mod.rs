//! The first step: from what a queue's server reports to the [`Reading`] that the other steps go by.

mod context;
mod counts;
mod sqs;
#[cfg(test)]
mod tests;

use super::depth::Depth;
use super::memory::Memory;
use super::observation::Reading;
pub use context::Context;
pub use sqs::parked_lately;

/// With the memory that has taken it in.
pub fn reconcile(depth: &Depth, context: &Context) -> (Reading, Memory) {
    let mut memory = context.memory.clone();
    let Some(counts) = &depth.broker else {
        return (sqs::reading(depth, context, &context.memory.minutes, &mut memory.parked), memory);
    };
    let reading = counts::reading(counts, depth, context);
    let service_time = context.rules.promise().and_then(|promise| promise.service_time).or(counts.service_time);
    let present = reading.waiting + reading.jobs.unwrap_or(0.0);
    memory.totals.add(counts, present, reading.jobs.zip(service_time), &mut memory.minutes);
    (reading, memory)
}
