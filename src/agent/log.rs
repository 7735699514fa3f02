//! The agent's log.

use std::fmt::Display;
use std::io::Write;

/// Writes a line to standard error, since standard output is the worker's alone. Unlike `eprintln!`, it does not end
/// the agent if the stream is closed.
pub fn log(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "headroom-agent: {message}");
}
