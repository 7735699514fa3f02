//! The calls to AWS that only the command line makes.

mod launches;
mod logs;
mod resources;
mod rivals;
mod session;
mod tagging;
mod task_counts;

pub use resources::TaskSize;
pub use rivals::NamesByService;
pub use task_counts::task_counts;
