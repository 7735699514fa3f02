//! The worker as a tree of processes.

use rustix::process::Signal;

use super::script;
use crate::processes::{Process, agent_pid, other_processes};

/// Programs that only run one child and end when it does. If they got the signal themselves, they would pass it to
/// their child's children too, or kill their child within seconds.
const INITS: [&str; 8] = [
    "dumb-init",
    "tini",
    "tini-static",
    "docker-init",
    "catatonit",
    "su",
    "runuser",
    "sudo",
];

/// The processes that descend from the agent, at one moment. The agent adopts orphans, so none can leave the tree.
#[derive(Default)]
pub struct Tree {
    pub processes: Vec<Process>,
}

impl Tree {
    /// Reads the tree from `/proc`.
    pub fn read() -> Self {
        let whole_host = Self {
            processes: other_processes(),
        };
        Self {
            processes: whole_host.descendants(agent_pid()),
        }
    }

    /// Sends STOP to the whole tree and returns it. The tree is read again until no new process has appeared, since
    /// a process may fork just before it is frozen.
    pub fn freeze() -> Self {
        let mut frozen = Self::default();
        loop {
            let current = Self::read();
            let is_frozen = |process| frozen.processes.contains(process);
            if current.processes.iter().all(is_frozen) {
                return frozen;
            }
            send_to_all(&current.processes, Signal::STOP);
            frozen = current;
        }
    }

    pub fn children(&self, parent: i32) -> Vec<Process> {
        self.processes
            .iter()
            .filter(|process| process.parent == parent)
            .copied()
            .collect()
    }

    pub fn descendants(&self, ancestor: i32) -> Vec<Process> {
        let children = self.children(ancestor);
        let mut descendants = children.clone();
        for child in children {
            descendants.extend(self.descendants(child.pid));
        }
        descendants
    }

    /// Returns the topmost processes below `parent` that have a handler for the signal, other than inits and shells.
    pub fn topmost_handlers(&self, parent: i32, signal: Signal) -> Vec<Process> {
        let mut handlers = Vec::new();
        for child in self.children(parent) {
            if child.catches(signal) && !is_init(&child) && !script::is_shell(&child) {
                handlers.push(child);
            } else {
                handlers.extend(self.topmost_handlers(child.pid, signal));
            }
        }
        handlers
    }

    /// Returns true if the process only wraps the worker, so that the signal belongs to a process below it. Given
    /// the signal, a wrapper would die of it, hold it back, or spread it over its whole group.
    pub fn is_wrapper(&self, process: &Process, newest_child: &Process, signal: Signal) -> bool {
        if is_init(process) {
            true
        } else if script::is_shell(process) {
            !(process.catches(signal) && script::acts_on_its_trap(process, newest_child))
        } else if process.catches(signal) {
            false
        } else {
            let descendants = self.descendants(process.pid);
            descendants.iter().any(|process| process.catches(signal))
        }
    }
}

/// Returns true if the process runs one of the [`INITS`].
pub fn is_init(process: &Process) -> bool {
    INITS.contains(&process.program().as_str())
}

/// Sends each process the signal, and passes over those that the agent may not signal.
pub fn send_to_all(processes: &[Process], signal: Signal) {
    for process in processes {
        let _ = process.send(signal);
    }
}
