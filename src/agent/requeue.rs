//! Works out how long before a KILL Sidekiq needs TERM.
//!
//! After TERM, Sidekiq lets its jobs run for its shutdown timeout, and then puts the unfinished ones back on their
//! queue. A Sidekiq that is killed before that loses them.

use std::ffi::OsString;
use std::io::Read;
use std::time::Duration;

use crate::command_line::SIDEKIQ;
use crate::control::StopFacts;

/// The seconds that are assumed for a timeout which a variable sets. Fargate allows no longer stop timeout.
const UNKNOWN_TIMEOUT: u32 = 120;
/// The time that Sidekiq takes to put its jobs back, once its timeout has passed.
const REQUEUE_MARGIN: Duration = Duration::from_secs(StopFacts::REQUEUE_TIME.0 as u64);
/// Only this many bytes of a script or a configuration file are searched for a timeout.
const LONGEST_FILE: u64 = 1 << 16;
/// Sidekiq reads these files without being told to.
const DEFAULT_CONFIG_FILES: [&str; 2] = ["config/sidekiq.yml", "config/sidekiq.yml.erb"];

/// Returns how long before a KILL the worker needs TERM, to put its jobs back. Sidekiq's title overwrites its
/// arguments, so this goes by the longest timeout in the agent's command and in the files that the command names.
pub fn time_to_requeue(command: &[OsString]) -> Duration {
    let line = command.join(" ".as_ref()).to_string_lossy().into_owned();
    let mut timeouts = timeouts_in(&line);
    for path in line.split([' ', '=']).chain(DEFAULT_CONFIG_FILES) {
        if let Some(text) = read_text_file(path) {
            timeouts.extend(timeouts_in(&text));
        }
    }
    let longest = timeouts.into_iter().fold(SIDEKIQ.usual_timeout, u32::max);
    Duration::from_secs(longest.into()) + REQUEUE_MARGIN
}

/// Returns the beginning of a regular file that holds text. Anything else, such as a pipe, is not even opened.
fn read_text_file(path: &str) -> Option<String> {
    if !std::fs::metadata(path).ok()?.is_file() {
        return None;
    }
    let mut text = String::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(LONGEST_FILE).read_to_string(&mut text).ok()?;
    Some(text)
}

/// Returns the seconds of each timeout that the text sets, as a flag of a `sidekiq` command or under a YAML key.
fn timeouts_in(text: &str) -> Vec<u32> {
    let flag_values = SIDEKIQ.timeout_flags(text).into_iter().flatten();
    let mut timeouts: Vec<u32> = flag_values.map(|value| parse_timeout(&value)).collect();
    timeouts.extend(text.lines().filter_map(yaml_timeout).map(parse_timeout));
    timeouts
}

/// Returns the value in a line such as `:timeout: 90` or `timeout: "90"`.
fn yaml_timeout(line: &str) -> Option<&str> {
    let rest = line
        .trim_start_matches([' ', ':'])
        .strip_prefix("timeout:")?;
    Some(rest.split_whitespace().next()?.trim_matches(['"', '\'']))
}

fn parse_timeout(value: &str) -> u32 {
    value.parse().unwrap_or(UNKNOWN_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_found_in_the_command_and_in_the_files_that_it_names() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let seconds = |line: &str| {
            time_to_requeue(&Vec::from_iter(line.split(' ').map(OsString::from))).as_secs()
        };
        let with_file = format!("sidekiq -C {}", file.path().display());
        let lines = [
            &with_file,
            "sidekiq -t 90",
            "sidekiq -t90",
            "sidekiq --timeout=90",
            "sidekiq -t $WAIT",
        ];
        assert_eq!(lines.map(seconds), [30, 95, 95, 95, 125]);
        std::fs::write(&file, ":timeout: 60").unwrap();
        assert_eq!(seconds(&with_file), 65);
    }

    #[test]
    fn another_programs_timeout_is_not_sidekiqs() {
        for other in [
            "timeout 600 true\n",
            "wait-for-it db -t 600 -- ",
            "wait-for-it sidekiq-redis:6379 --timeout=600 && ",
            "echo timeout: 600; ",
        ] {
            let script = format!("{other}bin/sidekiq \\\n -t 40 | logger -t jobs");
            assert_eq!(timeouts_in(&script), [40], "{script}");
        }
        assert_eq!(timeouts_in("production:\n  timeout: 50 # seconds"), [50]);
    }
}
