//! A real Kubernetes control plane on loopback, a stand-in for its kubelet, and the operator as its chart installs it.

pub mod api;
pub mod broker;
pub mod cluster;
pub mod kubelet;
pub mod namespace;
pub mod operator;

use std::fmt::Debug;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{NOWHERE, sealed};

/// The time between two ticks of a resource.
pub const TICK: Duration = Duration::from_secs(5);
/// The time between two looks at something that a test waits for.
const POLL: Duration = Duration::from_millis(500);
/// Only a fault makes a test wait this long.
const TIMEOUT: Duration = Duration::from_secs(180);

/// Calls `read` until `is_done` accepts its result, and returns that result. A timeout shows the last one.
#[track_caller]
pub fn wait_for<T: Debug>(mut read: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let value = read();
        if is_done(&value) {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "it stayed at {value:?}");
        std::thread::sleep(POLL);
    }
}

/// Calls `check`, which asserts something, again and again for the time of so many ticks.
pub fn throughout(ticks: u32, mut check: impl FnMut()) {
    let start = Instant::now();
    while start.elapsed() < TICK * ticks {
        check();
        std::thread::sleep(POLL);
    }
    check();
}

/// Returns a JSON array's items, and none for a field that is absent.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Returns a JSON string's text, and an empty one for a field that is absent.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// Returns a command that inherits only the `PATH`, and so knows of no other cluster.
fn program(name: &str) -> Command {
    let mut command = sealed(name, NOWHERE);
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn send_term(process: &Child) {
    kill_process(Pid::from_child(process), Signal::TERM).unwrap();
}
