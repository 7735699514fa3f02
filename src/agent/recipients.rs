//! Chooses which of the worker's processes get the signal to exit, and in what order.
//!
//! The signal belongs to the topmost process that will act on it, and each process gets it once. The wrappers above
//! that process are passed over, and end after what they wrap. Among siblings the newest goes first, since an older
//! one may serve it, as a local database would.

use std::collections::{HashMap, HashSet};

use rustix::process::Signal;

use super::tree::{Tree, is_init};
use crate::processes::{Process, agent_pid};

const STDIN: i32 = 0;
const STDOUT: i32 = 1;
const STDERR: i32 = 2;

/// What one departure has learnt about the worker's processes, and which of them have had the signal.
#[derive(Default)]
pub struct Recipients {
    /// The processes that have had the signal, from the agent or from their parent.
    signalled: HashSet<Process>,
    /// The processes that read what another prints, as `tee` does. They end when their input does, and are never
    /// signalled.
    log_readers: HashSet<Process>,
    /// Each wrapper, with the children that it had when it was first passed over. A later child is a restart.
    wrappers: HashMap<Process, Vec<Process>>,
}

impl Recipients {
    pub fn mark_signalled(&mut self, processes: &[Process]) {
        self.signalled.extend(processes);
    }

    /// Returns the processes that should get the signal now. `worker_pid` is the process that the agent started.
    /// The orphans that the agent has adopted come only once that process has ended, since it may need them.
    pub fn next(&mut self, tree: &Tree, worker_pid: i32, signal: Signal) -> Vec<Process> {
        self.note_log_readers(tree);
        let mut children = tree.children(agent_pid());
        if children.iter().any(|child| child.pid == worker_pid) {
            children.retain(|child| child.pid == worker_pid);
        }
        self.next_among_siblings(tree, children, signal)
    }

    /// Returns every process that has not had the signal, and will not end by itself as an init or a log reader does.
    pub fn remaining(&self, tree: &Tree) -> Vec<Process> {
        tree.processes
            .iter()
            .filter(|process| !self.signalled.contains(process))
            .filter(|process| !self.log_readers.contains(process) && !is_init(process))
            .copied()
            .collect()
    }

    /// Remembers the processes whose input is a pipe to which a process of the tree prints.
    fn note_log_readers(&mut self, tree: &Tree) {
        let output_pipes: HashSet<u64> = tree
            .processes
            .iter()
            .flat_map(|process| [process.pipe(STDOUT), process.pipe(STDERR)])
            .flatten()
            .collect();
        for &process in &tree.processes {
            if let Some(input) = process.pipe(STDIN)
                && output_pipes.contains(&input)
            {
                self.log_readers.insert(process);
            }
        }
    }

    /// Returns the next recipients at or below the newest of the siblings, and its copies with the same command.
    fn next_among_siblings(
        &mut self,
        tree: &Tree,
        mut siblings: Vec<Process>,
        signal: Signal,
    ) -> Vec<Process> {
        let Some(newest) = self.newest(&siblings) else {
            return Vec::new();
        };
        let command = newest.arguments();
        siblings.retain(|sibling| {
            !self.log_readers.contains(sibling)
                && !self.signalled.contains(sibling)
                && sibling.arguments() == command
        });
        siblings
            .into_iter()
            .flat_map(|sibling| self.next_at_or_below(tree, sibling, signal))
            .collect()
    }

    /// Returns the process itself, or the next recipients below it if it is a wrapper.
    fn next_at_or_below(&mut self, tree: &Tree, process: Process, signal: Signal) -> Vec<Process> {
        let mut children = tree.children(process.pid);
        if let Some(newest_child) = self.newest(&children)
            && tree.is_wrapper(&process, &newest_child, signal)
        {
            self.wrappers
                .entry(process)
                .or_insert_with(|| children.clone());
        }
        let Some(first_children) = self.wrappers.get(&process) else {
            return vec![process];
        };
        // An init, or a script that traps the signal, is left to run to its end. Any other wrapper is signalled once
        // its first children have ended, so that it does not start the worker again.
        if !is_init(&process) && !process.catches(signal) {
            // A child through which the wrapper logs cannot end before the wrapper does.
            children
                .retain(|child| first_children.contains(child) && !logs_through(&process, child));
            if children.is_empty() {
                return vec![process];
            }
        }
        self.next_among_siblings(tree, children, signal)
    }

    /// Returns the process that was started last, leaving the log readers aside.
    fn newest(&self, processes: &[Process]) -> Option<Process> {
        processes
            .iter()
            .filter(|process| !self.log_readers.contains(process))
            .max_by_key(|process| (process.start_ticks, process.pid))
            .copied()
    }
}

/// Returns true if the parent's output is piped into the child.
fn logs_through(parent: &Process, child: &Process) -> bool {
    child
        .pipe(STDIN)
        .is_some_and(|input| parent.pipe(STDOUT) == Some(input))
}
