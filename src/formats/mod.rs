//! What is stored: decision records, state metrics and tags. Whatever a release has stored, every later one opens.
//!
//! A record holds the core's own types where their shape is the stored one, and the types here where it is not. A field
//! or a kind may be added, with a default. No stored name changes, and `tests/` fails if one does.

mod counts;
mod estimate;
pub mod packed;
mod readings;
mod reasons;
mod record;
mod replay;
mod situation;
pub mod sparse;
pub mod state;
mod summary;
pub mod tags;
#[cfg(test)]
mod tests;

pub use record::{Action, Failing, RECORD_FORMAT, Record, RecordedDecision};
pub use situation::Situation;
pub use summary::Standing;
