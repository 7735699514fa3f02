//! Turns YAML documents into validated settings. A bad entry is reported as a problem and leaves the others alone.

mod address;
mod broker;
mod broker_scope;
mod configuration;
mod document;
mod entry;
mod group;
mod invalid_service;
mod key_types;
pub mod limits;
mod loader;
mod names;
mod pool;
mod schedule;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod secrecy_tests;
mod service;
mod service_keys;
mod start_by;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod values;

pub use address::{Address, EcsService, Workload};
pub use broker::{Protocol, Published, Secret, Server, SourceConfig, SourceKind};
pub use document::{Author, Document};
pub use entry::unknown_key;
pub use group::{GroupConfig, HostCheck, OnDeadline, hook, path, process, signal, unit};
pub use invalid_service::InvalidService;
pub use names::{Queue, last_part};
pub use service::{ServiceConfig, ServiceKey, Tier};
pub use service_keys::guard;
pub use values::{count, duration, flag, number, parse_duration, parse_tick, share};

pub use configuration::{Config, List, Problem};
