//! Finds processes by name.
//!
//! A process goes by the name of its program, of the script that it interprets, or with which its rewritten title
//! begins. A process that merely mentions the name in an argument does not.

use super::process::{Process, other_processes};

/// The kernel keeps only this many bytes of a process's name.
const KERNEL_NAME_LENGTH: usize = 15;
const INTERPRETERS: [&str; 15] = [
    "sh", "ash", "dash", "bash", "ksh", "zsh", "busybox", "node", "nodejs", "deno", "bun", "java",
    "dotnet", "mono", "Rscript",
];
/// The file names of these interpreters may end in a version, as in `python3.12`.
const VERSIONED_INTERPRETERS: [&str; 6] = ["python", "pypy", "perl", "ruby", "php", "lua"];

/// Returns a living process that goes by any of the names.
pub fn find(names: &[String]) -> Option<Process> {
    if names.is_empty() {
        return None;
    }
    other_processes()
        .into_iter()
        .find(|process| names.iter().any(|name| goes_by(process, name)))
}

fn goes_by(process: &Process, name: &str) -> bool {
    let Some(kernel_name) = read_proc_file(process, "comm") else {
        return false;
    };
    let Some(command_line) = read_proc_file(process, "cmdline") else {
        return false;
    };
    let Some(kernel_name) = kernel_name.strip_suffix('\n') else {
        return false;
    };
    let program = command_line.split('\0').next().unwrap_or_default();
    if kernel_name == name || path_ends_in(program, name) || title_begins_with(program, name) {
        return true;
    }
    // Where the kernel has cut a long name short, the executable or the script has the whole name.
    let may_be_cut_short = kernel_name.len() == KERNEL_NAME_LENGTH && name.starts_with(kernel_name);
    if may_be_cut_short && path_ends_in(&executable_path(process), name) {
        return true;
    }
    let mut arguments = command_line.split('\0');
    (may_be_cut_short || is_interpreter(program))
        && arguments.any(|argument| path_ends_in(argument, name))
}

/// Reads a file of the process's folder in `/proc`. Returns `None` if the process has ended.
fn read_proc_file(process: &Process, file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{}/{file}", process.pid)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the path of the process's executable, even if that file has been deleted since.
fn executable_path(process: &Process) -> String {
    let link = std::fs::read_link(format!("/proc/{}/exe", process.pid)).unwrap_or_default();
    link.to_string_lossy().trim_end_matches(" (deleted)").into()
}

/// Returns true if the path is the name, or a folder followed by the name.
fn path_ends_in(path: &str, name: &str) -> bool {
    path.strip_suffix(name)
        .is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}

/// Returns true if a rewritten title begins with the name, as `sidekiq 7.2.0 shop`, `[celeryd: node1]` and
/// `resque-2.6.0: Waiting` do with theirs.
fn title_begins_with(title: &str, name: &str) -> bool {
    let title = title.strip_prefix('[').unwrap_or(title);
    let Some(rest) = title.strip_prefix(name) else {
        return false;
    };
    let has_version = rest.strip_prefix('-').is_some_and(|version| {
        version.starts_with(|first: char| first.is_ascii_digit())
            && version.contains('.')
            && version.contains(':')
    });
    has_version || rest.starts_with([' ', ':', ']'])
}

fn is_interpreter(program: &str) -> bool {
    let file = program.rsplit('/').next().unwrap_or_default();
    INTERPRETERS.contains(&file)
        || VERSIONED_INTERPRETERS
            .iter()
            .any(|stem| file.starts_with(stem))
}
