//! Imitates as much of a container as the agent can notice: a command, a stop signal, and perhaps a PID namespace.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::AGENT;
use crate::support::{NOWHERE, project_file, sealed};

/// `--kill-child` ends the namespace, and everything in it, together with `unshare`.
const UNSHARE: [&str; 6] = [
    "unshare",
    "--map-root-user",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
];

#[derive(Clone)]
pub struct Image {
    pub command: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    pub folder: PathBuf,
    pub stop_signal: Signal,
    /// The command is PID 1 of a namespace.
    pub is_init: bool,
}

impl Image {
    /// Returns an image that runs `headroom-agent run` with these arguments.
    pub fn new(words: &[&str]) -> Self {
        let command = [&[AGENT, "run", "--poll", "1s"], words]
            .concat()
            .into_iter()
            .map(String::from)
            .collect();
        let folder = project_file("tests/workers");
        Self {
            command,
            variables: Vec::new(),
            folder,
            stop_signal: Signal::TERM,
            is_init: false,
        }
    }

    /// Returns an image whose agent has these flags, and runs a shell script.
    pub fn shell(flags: &[&str], script: &str) -> Self {
        Self::new(&[flags, &["--", "sh", "-c", script]].concat())
    }

    /// Puts another program before the agent.
    pub fn behind(mut self, init: &[&str]) -> Self {
        self.command
            .splice(..0, init.iter().map(|&word| word.into()));
        self
    }

    /// Makes the command PID 1 of a namespace, as it is in a real container.
    pub fn in_namespace(self) -> Self {
        Self {
            is_init: true,
            ..self
        }
    }

    pub fn start(&self, variables: &[(&str, String)]) -> Container {
        let words = if self.is_init {
            self.clone().behind(&UNSHARE).command
        } else {
            self.command.clone()
        };
        let mut command = sealed(&words[0], NOWHERE);
        command
            .args(&words[1..])
            .current_dir(&self.folder)
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(self.variables.iter().chain(variables).cloned());
        if std::env::var_os("SHOW_WORKERS").is_none() {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        let process = command
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        Container {
            process,
            is_init: self.is_init,
        }
    }
}

pub struct Container {
    process: Child,
    is_init: bool,
}

impl Container {
    /// Signals the container's first process, which in a namespace is the child of `unshare`.
    pub fn signal(&self, signal: Signal) {
        let started = Pid::from_child(&self.process);
        let first = if self.is_init {
            children(started).pop()
        } else {
            Some(started)
        };
        if let Some(first) = first {
            let _ = kill_process(first, signal);
        }
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub fn kill(&mut self) {
        if !self.has_exited() {
            kill_tree(Pid::from_child(&self.process));
            let _ = self.process.wait();
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.kill();
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let all = procfs::process::all_processes()
        .unwrap()
        .flatten()
        .filter_map(|process| process.stat().ok());
    all.filter(|stat| stat.ppid == parent.as_raw_pid())
        .filter_map(|stat| Pid::from_raw(stat.pid))
        .collect()
}

fn kill_tree(top: Pid) {
    let _ = kill_process(top, Signal::STOP);
    for child in children(top) {
        kill_tree(child);
    }
    let _ = kill_process(top, Signal::KILL);
}
