//! What is stored: decision records, state metrics and tags. Whatever a release has stored, every later one opens.
//!
//! A field or a kind may be added, with a default. None is renamed or removed, so what the core no longer has lives on here.

mod depth;
pub mod packed;
mod readings;
mod reasons;
mod record;
mod replay;
mod sample;
mod shapes;
mod situation;
pub mod state;
pub mod stored;
pub mod tags;

pub use record::{Action, Decided, Failing, RECORD_FORMAT, Record};
pub use situation::Situation;
pub use stored::Stored;
