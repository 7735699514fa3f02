//! What every command of the agent needs of its own process.

use std::fmt::Display;
use std::io::Write;

/// Standard output is the worker's alone. A log that is closed must not end the agent.
pub fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "headroom-agent: {message}");
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
