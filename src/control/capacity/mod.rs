//! What a task gets done, and how many tasks are in use.
//!
//! While messages stand waiting, every ready task is in use, whatever is in flight. Tasks over messages done is then
//! the *cost* of a message, exactly: it takes in rests, polling in rounds, failures and workers that never start.
//! Without a backlog, the messages in flight give only an upper bound on the tasks in use, since some may be parked.
//!
//! | File | Figure |
//! |---|---|
//! | `counted.rs` | Each counted minute beside the tasks of that minute, and the throughput |
//! | `parked.rs` | The signs that messages are parked |
//! | `concurrency.rs` | The messages that a full task holds, which turns messages in flight into tasks |
//! | `boot.rs` | Whether new tasks are still loading, and how long that takes |
//! | `cost.rs` | The task-seconds that a message takes |
//! | `excess.rs` | The messages in flight beyond one for each worker |
//! | `in_use.rs` | The tasks in use now |

pub mod boot;
pub mod concurrency;
pub mod cost;
pub mod counted;
pub mod excess;
pub mod in_use;
pub mod parked;
