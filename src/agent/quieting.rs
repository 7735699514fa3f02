//! Workers that give up on their jobs soon after TERM, and how to let those jobs finish first.
//!
//! Each has a signal that stops it from taking jobs, and that sets no time limit. The agent sends that one, and holds
//! TERM back until the jobs have ended. A worker is known by its process, so it may stand behind any wrapper.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::process::say;
use super::tree::Tree;
use crate::command_line::SIDEKIQ;
use crate::control::StopFacts;
use crate::processes::Process;

/// Stands in for a timeout that a variable sets. It is the longest stop timeout that Fargate allows.
const UNKNOWN_TIMEOUT: u32 = 120;
/// For putting the jobs back, once the timeout has passed.
const REQUEUE_MARGIN: Duration = Duration::from_secs(StopFacts::REQUEUE_TIME.0 as u64);
/// A job that was fetched just before the signal may be missing from a title that is written this soon after it.
const FETCH_TIME: Duration = Duration::from_secs(1);
/// Sidekiq writes its title with each heartbeat, at least every 10 seconds.
const NEXT_HEARTBEAT: Duration = Duration::from_secs(12);
/// A title that does not show the signal by then is no longer kept up, as that of a job's forked child is not.
const STALE_TITLE: Duration = Duration::from_secs(120);
/// Of a script or a configuration file, only this much is searched for a timeout.
const LONGEST_FILE: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Framework {
    /// It goes quiet on TSTP, and its title reads `sidekiq 7.3.0 shop [2 of 5 busy] stopping`.
    Sidekiq { is_busy: bool, is_quiet: bool },
    /// On USR1 it finishes its jobs and exits.
    Shoryuken,
    /// On TERM it finishes its jobs and exits, but a supervisord that sent the TERM would kill it after 10 seconds.
    SupervisedCelery,
}

impl Framework {
    fn of(process: &Process) -> Option<Self> {
        let title = process.arguments().join(" ");
        if runs(&title, "shoryuken") && process.program().starts_with("ruby") {
            return Some(Self::Shoryuken);
        }
        let is_celery = title.starts_with("[celeryd: ")
            || (runs(&title, "celery") && title.split(' ').any(|word| word == "worker"));
        // The title of `sh -c "celery worker"` reads like Celery's own, but a shell passes no signal on.
        if is_celery && !process.program().ends_with("sh") && is_under_supervisord(process) {
            return Some(Self::SupervisedCelery);
        }
        Self::of_sidekiq_title(&title)
    }

    /// Returns the worker's name, and the signal after which it takes no more jobs.
    fn quiet_signal(self) -> (&'static str, Signal) {
        match self {
            Self::Sidekiq { .. } => ("Sidekiq", Signal::TSTP),
            Self::Shoryuken => ("Shoryuken", Signal::USR1),
            Self::SupervisedCelery => ("Celery", Signal::TERM),
        }
    }

    fn of_sidekiq_title(title: &str) -> Option<Self> {
        let (before, after) = title.strip_prefix("sidekiq ")?.rsplit_once(" busy]")?;
        let (running, _threads) = before.rsplit_once('[')?.1.split_once(" of ")?;
        Some(Self::Sidekiq {
            is_busy: running.parse::<u32>().ok()? > 0,
            is_quiet: after.contains("stopping"),
        })
    }
}

/// Returns true if a supervisord stands anywhere between the agent and the process.
fn is_under_supervisord(process: &Process) -> bool {
    std::iter::successors(Process::new(process.parent), |own| Process::new(own.parent))
        .take_while(|ancestor| ancestor.pid != std::process::id() as i32)
        .any(|ancestor| runs(&ancestor.arguments().join(" "), "supervisord"))
}

/// Returns true if the command line runs this program, perhaps as in `ruby bin/NAME` or `python -m NAME`.
fn runs(title: &str, program: &str) -> bool {
    let words = title.split(' ').filter(|word| !word.starts_with('-'));
    words
        .take(2)
        .any(|word| word.rsplit('/').next() == Some(program))
}

/// Returns the workers in the tree, without the children that they have forked, which inherit their titles.
fn workers(tree: &Tree) -> Vec<(Process, Framework)> {
    let all = Vec::from_iter(
        tree.0
            .iter()
            .filter_map(|own| Some((*own, Framework::of(own)?))),
    );
    let is_forked = |process: &Process| all.iter().any(|(other, _)| other.pid == process.parent);
    all.iter()
        .filter(|(process, _)| !is_forked(process))
        .copied()
        .collect()
}

/// Returns true if the tree has a worker that would be quieted.
pub fn applies_to(tree: &Tree) -> bool {
    !workers(tree).is_empty()
}

/// The workers that have been quieted during one departure.
#[derive(Default)]
pub struct Quieting(HashMap<Process, Quieted>);

/// Which of the quieted workers may still have a job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Busy {
    Nobody,
    /// Only workers that gain nothing from TERM before a KILL.
    Others,
    /// Perhaps among others. It needs TERM well before a KILL, to put its jobs back.
    Sidekiq,
}

struct Quieted {
    at: Instant,
    /// Its title still had to change after [`FETCH_TIME`], so the final one was written later than that.
    has_late_title: bool,
    /// It was started after the others had been told.
    is_restart: bool,
}

impl Quieting {
    /// Quiets each worker once, and returns those that may still have a job.
    pub fn busy(&mut self, tree: &Tree) -> Busy {
        let is_first_look = self.0.is_empty();
        let mut busy = Busy::Nobody;
        for (process, framework) in workers(tree) {
            if !self.0.contains_key(&process) {
                let (name, signal) = framework.quiet_signal();
                // Without a handler, TSTP would freeze the process.
                if !process.catches(signal) || process.send(signal).is_err() {
                    continue;
                }
                say(format_args!(
                    "{name} (process {}) is told to take no more jobs, and may finish those that it has",
                    process.pid
                ));
            }
            let quieted = self.0.entry(process).or_insert_with(|| Quieted {
                at: Instant::now(),
                has_late_title: false,
                is_restart: !is_first_look,
            });
            if quieted.may_have_job(framework, quieted.at.elapsed()) {
                busy = busy.max(match framework {
                    Framework::Sidekiq { .. } => Busy::Sidekiq,
                    _ => Busy::Others,
                });
            }
        }
        busy
    }

    pub fn has_begun(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Quieted {
    fn may_have_job(&mut self, framework: Framework, elapsed: Duration) -> bool {
        let Framework::Sidekiq { is_busy, is_quiet } = framework else {
            // A supervisor may start another for each that exits, and waiting for those would never end.
            return !self.is_restart;
        };
        if is_quiet && !is_busy {
            return !self.has_late_title && elapsed < NEXT_HEARTBEAT;
        }
        self.has_late_title |= elapsed > FETCH_TIME;
        is_quiet || elapsed < STALE_TITLE
    }
}

/// Returns how long before a KILL the worker needs TERM, to put its jobs back. Sidekiq's title overwrites its
/// arguments, so this goes by the longest timeout in the agent's command and in the files that it names.
pub fn time_to_requeue(command: &[OsString]) -> Duration {
    let line = command.join(" ".as_ref()).to_string_lossy().into_owned();
    let text_of = |path: &str| {
        std::fs::metadata(path)
            .ok()
            .filter(|facts| facts.is_file())?;
        let mut text = String::new();
        let file = std::fs::File::open(path).ok()?;
        file.take(LONGEST_FILE).read_to_string(&mut text).ok()?;
        Some(text)
    };
    let paths = line
        .split([' ', '='])
        .chain(["config/sidekiq.yml", "config/sidekiq.yml.erb"]);
    let texts = paths.filter_map(text_of).chain([line.clone()]);
    let longest = texts
        .flat_map(|text| timeouts_in(&text))
        .fold(SIDEKIQ.usual_timeout, u32::max);
    Duration::from_secs(longest.into()) + REQUEUE_MARGIN
}

/// Returns the timeouts in Sidekiq's own commands, and those under a YAML key, as in `:timeout: 90`.
fn timeouts_in(text: &str) -> Vec<u32> {
    let of_keys = text.lines().filter_map(|line| {
        let value = line
            .trim_start_matches([' ', ':'])
            .strip_prefix("timeout:")?;
        let value = value.split_whitespace().next()?.trim_matches(['"', '\'']);
        Some(value.parse().unwrap_or(UNKNOWN_TIMEOUT))
    });
    let flags = SIDEKIQ.timeout_flags(text).into_iter().flatten();
    flags
        .map(|value| value.parse().unwrap_or(UNKNOWN_TIMEOUT))
        .chain(of_keys)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns for each title, seen so many seconds after the signal, whether TERM is still held back.
    fn holds<const N: usize>(titles: [(f64, &str); N]) -> [bool; N] {
        let mut quieted = Quieted {
            at: Instant::now(),
            has_late_title: false,
            is_restart: false,
        };
        titles.map(|(seconds, end)| {
            let framework = Framework::of_sidekiq_title(&format!("sidekiq 7.3.0 [shop] {end}"));
            quieted.may_have_job(framework.unwrap(), Duration::from_secs_f64(seconds))
        })
    }

    #[test]
    fn only_a_title_written_well_after_the_signal_shows_that_sidekiq_is_idle() {
        let (old, idle) = ("[0 of 5 busy]", "[0 of 5 busy] stopping leader");
        assert_eq!(holds([(4.0, old), (5.0, idle)]), [true, false]);
        assert_eq!(
            holds([(0.1, idle), (5.0, idle), (12.0, idle)]),
            [true, true, false]
        );
        assert_eq!(
            holds([(9000.0, "[10 of 20 busy] stopping"), (9001.0, idle)]),
            [true, false]
        );
        assert_eq!(
            holds([(60.0, "[1 of 5 busy]"), (121.0, "[1 of 5 busy]")]),
            [true, false]
        );
    }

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
