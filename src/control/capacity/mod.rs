//! What a task gets done, and how many tasks are in use.
//!
//! While messages stand waiting, every ready task is in use, whatever is in flight. Tasks over messages done is then
//! the *cost* of a message, exactly: it takes in rests, polling in rounds, failures and workers that never start.
//! Without a backlog, the messages in flight give only an upper bound on the tasks in use, since some may be parked.
//!
//! | File | Figure |
//! |---|---|
//! | `concurrency.rs` | The messages that a full task holds, which turns messages in flight into tasks |
//! | `boot.rs` | Whether new tasks are still loading, and how long that takes |
//! | `in_use.rs` | The tasks in use now, and the messages in flight that are no jobs |
//! | `output.rs` | Each counted minute, beside the tasks of that minute |
//! | `cost.rs` | The task-seconds that a message takes |

pub mod boot;
pub mod concurrency;
pub mod cost;
pub mod in_use;
pub mod output;
