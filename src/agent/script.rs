//! Works out what a shell script does when it gets a signal that it traps.
//!
//! A shell runs a trap only once its foreground command has ended. So there are three cases:
//!
//! - A script that loops over jobs runs the trap between two jobs, and is itself the worker.
//! - A script that calls `wait` runs the trap at once, and passes the signal on itself.
//! - Any other script would hold the signal back for as long as its worker runs.
//!
//! The processes look the same in all three cases, so the script's text has to settle it.

use std::io::Read;
use std::path::Path;

use crate::processes::Process;

const SHELLS: [&str; 7] = ["sh", "ash", "dash", "bash", "ksh", "zsh", "busybox"];
/// Only this many bytes of a script are read.
const LONGEST_SCRIPT: u64 = 1 << 20;
const WORD_SEPARATORS: [char; 9] = [' ', '\t', ';', '&', '|', '(', ')', '"', '\''];

pub fn is_shell(process: &Process) -> bool {
    SHELLS.contains(&process.program().as_str())
}

/// Returns true if the shell would run its trap without waiting for a worker to end. `child` is the command that
/// the shell is running. A script that cannot be read is assumed to run its trap.
pub fn acts_on_its_trap(shell: &Process, child: &Process) -> bool {
    script_text(shell).is_none_or(|text| waits_or_loops(&text, &child.arguments()))
}

/// Returns the script that the shell runs, from its arguments after `-c`, or else from the first file that they name.
fn script_text(shell: &Process) -> Option<String> {
    let arguments = shell.arguments();
    // The flag may be the last of several, as in `-ec`.
    let is_c_flag =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    if arguments.iter().any(is_c_flag) {
        return Some(arguments.join("\n"));
    }
    let working_folder = format!("/proc/{}/cwd", shell.pid);
    let path = arguments
        .iter()
        .skip(1)
        .map(|word| Path::new(&working_folder).join(word))
        .find(|path| path.is_file())?;
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(LONGEST_SCRIPT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns true if the script calls `wait`, or runs this command in a loop.
fn waits_or_loops(script: &str, command: &[String]) -> bool {
    let words: Vec<&str> = script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(WORD_SEPARATORS))
        .filter(|word| !word.is_empty())
        .collect();
    if words.contains(&"wait") {
        return true;
    }
    let Some(last_loop_end) = words.iter().rposition(|&word| word == "done") else {
        return false;
    };
    // Many entry scripts loop only until a database is up, and then start the worker.
    let after_loops = &words[last_loop_end..];
    !after_loops.iter().any(|word| may_start(word, command))
}

/// Returns true if this word of a script may be what started the command.
fn may_start(word: &str, command: &[String]) -> bool {
    // Where the program is itself a script, its interpreter comes first and its name second.
    let mut programs = command.iter().take(2);
    word == "$@" || programs.any(|program| file_name(program) == file_name(word))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

#[test]
fn a_script_acts_on_its_trap_if_it_waits_or_runs_its_command_in_a_loop() {
    let command = [
        "/usr/bin/python3".to_owned(),
        "/usr/local/bin/work".to_owned(),
    ];
    for (script, acts) in [
        (
            "trap 'stop=1' TERM; until [ \"$stop\" ]; do work; done",
            true,
        ),
        ("trap 'kill $!' TERM; work & wait", true),
        ("trap 'echo bye' TERM; work", false),
        ("# wait until it is done\ntrap : TERM\nwork", false),
        (
            "trap : TERM; until pg_isready; do sleep 1; done; work",
            false,
        ),
        (
            "trap : TERM; for f in /init.d/*; do . $f; done; \"$@\"",
            false,
        ),
    ] {
        assert_eq!(waits_or_loops(script, &command), acts, "{script}");
    }
}
