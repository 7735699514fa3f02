//! What a shell script does when it gets a signal that it traps.
//!
//! A shell runs a trap only once its foreground command has ended. So a script that loops over jobs is the worker,
//! and one that calls `wait` passes the signal on itself. Any other would sit on it for as long as its worker runs.
//! The processes look the same in all three cases, so the script's text has to settle it.

use std::io::Read;
use std::path::Path;

use crate::processes::Process;

const SHELLS: [&str; 7] = ["sh", "ash", "dash", "bash", "ksh", "zsh", "busybox"];
const LONGEST_SCRIPT: u64 = 1 << 20;

pub fn is_shell(process: &Process) -> bool {
    SHELLS.contains(&process.program().as_str())
}

/// `child` is the command that the shell is running. A script that cannot be read is trusted.
pub fn acts_on_its_trap(shell: &Process, child: &Process) -> bool {
    text(shell).is_none_or(|text| waits_or_loops(&text, &child.arguments()))
}

fn text(shell: &Process) -> Option<String> {
    let arguments = shell.arguments();
    if arguments
        .iter()
        .any(|word| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c'))
    {
        return Some(arguments.join("\n"));
    }
    let folder = format!("/proc/{}/cwd", shell.pid);
    let file = arguments
        .iter()
        .skip(1)
        .map(|word| Path::new(&folder).join(word))
        .find(|path| path.is_file())?;
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .ok()?
        .take(LONGEST_SCRIPT)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn waits_or_loops(text: &str, command: &[String]) -> bool {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<&str> = lines
        .flat_map(|line| line.split([' ', '\t', ';', '&', '|', '(', ')', '"', '\'']))
        .collect();
    let file = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
    // An interpreter comes first in the command of a program that is itself a script.
    let names_it =
        |word: &&str| *word == "$@" || command.iter().take(2).any(|own| file(own) == file(word));
    // Many entry scripts loop only until a database is up, and then start the worker.
    let after_loops = words
        .iter()
        .rposition(|&word| word == "done")
        .map(|end| &words[end..]);
    words.contains(&"wait")
        || after_loops
            .is_some_and(|rest| !rest.iter().filter(|word| !word.is_empty()).any(names_it))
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
