//! The three things that a tick needs of the world: a [`Source`], a [`Target`] and a [`Store`].
//!
//! A method that takes a list answers with a list of the same length and order. Batching, paging, pacing and time-outs
//! are the implementation's business. Where calls are scarce, what is asked for first is served first.

mod source;
mod store;
mod target;

pub use source::{CounterRequest, Counters, HistoryRequest, SampleRequest, Samples, Source};
pub use store::{LoadRequest, Loaded, SaveRequest, Store};
pub use target::{Stopping, Target, TargetState, TaskList};

/// The world of one tick.
pub struct Seams<'a> {
    pub source: &'a dyn Source,
    pub target: &'a dyn Target,
    pub store: &'a mut dyn Store,
}
