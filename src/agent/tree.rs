//! The worker as a tree of processes, and which of them to tell that it is time to go.
//!
//! The signal belongs to the topmost process that will act on it. Above that stand wrappers, which would die of
//! it, sit on it, or spread it over their whole group. They are passed over, and end after what they wrap.

use std::collections::{HashMap, HashSet};

use rustix::process::Signal;

use super::script;
use crate::processes::{Process, living};

/// These end when their child does. Told themselves, they would signal its children too, or kill it in seconds.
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

/// All that descend from the agent. It adopts orphans, so none gets away.
pub struct Tree(pub Vec<Process>);

impl Tree {
    pub fn read() -> Self {
        Self(Self(living()).below(std::process::id() as i32))
    }

    pub fn children(&self, parent: i32) -> Vec<Process> {
        self.0
            .iter()
            .filter(|process| process.parent == parent)
            .copied()
            .collect()
    }

    pub fn below(&self, top: i32) -> Vec<Process> {
        let children = self.children(top);
        let further: Vec<Process> = children
            .iter()
            .flat_map(|child| self.below(child.pid))
            .collect();
        [children, further].concat()
    }

    /// The topmost that handle a signal whose default is to freeze a process, so that no other may get it.
    pub fn handlers(&self, parent: i32, signal: Signal) -> Vec<Process> {
        let of = |child: Process| match child.catches(signal)
            && !is_init(&child)
            && !script::is_shell(&child)
        {
            true => vec![child],
            false => self.handlers(child.pid, signal),
        };
        self.children(parent).into_iter().flat_map(of).collect()
    }

    fn is_wrapper(&self, process: &Process, last_child: &Process, signal: Signal) -> bool {
        match (script::is_shell(process), process.catches(signal)) {
            _ if is_init(process) => true,
            (true, true) => !script::acts_on_its_trap(process, last_child),
            (true, false) => true,
            (false, true) => false,
            (false, false) => self
                .below(process.pid)
                .iter()
                .any(|below| below.catches(signal)),
        }
    }
}

pub fn is_init(process: &Process) -> bool {
    INITS.contains(&process.program().as_str())
}

/// What has been done about leaving so far.
#[derive(Default)]
pub struct Notices {
    pub told: HashSet<Process>,
    /// Each reads what another prints, as `tee` does, and so ends when its input does.
    readers: HashSet<Process>,
    /// Each wrapper, with the children that it had when it was first passed over. What it starts later is a restart.
    wrapped: HashMap<Process, Vec<Process>>,
}

impl Notices {
    pub fn is_reader(&self, process: &Process) -> bool {
        self.readers.contains(process)
    }

    /// The processes to tell now. `worker` is the agent's own child; orphans, which it may need, come after it.
    pub fn due(&mut self, tree: &Tree, worker: i32, signal: Signal) -> Vec<Process> {
        let printed_to: HashSet<u64> = tree
            .0
            .iter()
            .flat_map(|own| [own.pipe(1), own.pipe(2)])
            .flatten()
            .collect();
        self.readers.extend(
            tree.0
                .iter()
                .filter(|own| own.pipe(0).is_some_and(|pipe| printed_to.contains(&pipe))),
        );
        let children = tree.children(std::process::id() as i32);
        let own = children
            .iter()
            .find(|child| child.pid == worker)
            .map(|&child| vec![child]);
        self.due_among(tree, own.unwrap_or(children), signal)
    }

    /// What was started first may serve what came later, so the last goes first, together with its copies.
    fn due_among(
        &mut self,
        tree: &Tree,
        mut siblings: Vec<Process>,
        signal: Signal,
    ) -> Vec<Process> {
        siblings.retain(|process| !self.is_reader(process));
        let last = siblings
            .iter()
            .max_by_key(|process| (process.ticks, process.pid))
            .map(Process::arguments);
        siblings
            .retain(|process| Some(process.arguments()) == last && !self.told.contains(process));
        siblings
            .into_iter()
            .flat_map(|process| self.due_within(tree, process, signal))
            .collect()
    }

    fn due_within(&mut self, tree: &Tree, process: Process, signal: Signal) -> Vec<Process> {
        let mut children = tree.children(process.pid);
        let last = children
            .iter()
            .filter(|child| !self.is_reader(child))
            .max_by_key(|child| (child.ticks, child.pid));
        if last.is_some_and(|last| tree.is_wrapper(&process, last, signal)) {
            self.wrapped
                .entry(process)
                .or_insert_with(|| children.clone());
        }
        let Some(first_children) = self.wrapped.get(&process) else {
            return vec![process];
        };
        // A script that only sits on the signal has to be left to run to its end.
        if !is_init(&process) && !process.catches(signal) {
            // One that logs through a child of its own holds that child's input open.
            children.retain(|child| {
                first_children.contains(child)
                    && child
                        .pipe(0)
                        .is_none_or(|pipe| process.pipe(1) != Some(pipe))
            });
            if children.is_empty() {
                return vec![process];
            }
        }
        self.due_among(tree, children, signal)
    }
}
