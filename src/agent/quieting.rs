//! Recognises workers that give up on their jobs soon after TERM, and lets those jobs finish first.
//!
//! Each such worker has a signal that quiets it: it takes no more jobs, and sets no time limit on those that it has.
//! The agent sends that signal, and holds TERM back until the jobs have ended. A worker is recognised by its process,
//! so it may stand behind any wrapper.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::log::log;
use super::tree::Tree;
use crate::processes::{Process, agent_pid};

/// A job that Sidekiq fetched just before the signal may be missing from a title that it writes this soon after.
const FETCH_TIME: Duration = Duration::from_secs(1);
/// Sidekiq has rewritten its title after this long, since it does so with each heartbeat, at least every 10 seconds.
const NEXT_HEARTBEAT: Duration = Duration::from_secs(12);
/// A title that does not show the signal after this long is no longer updated, like that of a job's forked child.
const STALE_TITLE: Duration = Duration::from_secs(120);

/// A kind of worker that the agent quiets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Framework {
    /// Sidekiq goes quiet on TSTP, and shows its state in its title: `sidekiq 7.3.0 shop [2 of 5 busy] stopping`.
    Sidekiq { is_busy: bool, is_quiet: bool },
    /// Shoryuken finishes its jobs and exits on USR1.
    Shoryuken,
    /// Celery finishes its jobs and exits on TERM, but a supervisord that sent the TERM would kill it after 10 seconds.
    SupervisedCelery,
}

impl Framework {
    /// Returns the framework that the process runs, if it is one that the agent quiets.
    fn recognise(process: &Process) -> Option<Self> {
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
        Self::parse_sidekiq_title(&title)
    }

    fn parse_sidekiq_title(title: &str) -> Option<Self> {
        let (before_busy, after_busy) = title.strip_prefix("sidekiq ")?.rsplit_once(" busy]")?;
        let (_, counts) = before_busy.rsplit_once('[')?;
        let (jobs, _threads) = counts.split_once(" of ")?;
        Some(Self::Sidekiq {
            is_busy: jobs.parse::<u32>().ok()? > 0,
            is_quiet: after_busy.contains("stopping"),
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Sidekiq { .. } => "Sidekiq",
            Self::Shoryuken => "Shoryuken",
            Self::SupervisedCelery => "Celery",
        }
    }

    /// Returns the signal after which the worker takes no more jobs.
    fn quiet_signal(self) -> Signal {
        match self {
            Self::Sidekiq { .. } => Signal::TSTP,
            Self::Shoryuken => Signal::USR1,
            Self::SupervisedCelery => Signal::TERM,
        }
    }
}

/// Returns true if a supervisord stands anywhere between the agent and the process.
fn is_under_supervisord(process: &Process) -> bool {
    let parent = |child: &Process| Process::find(child.parent);
    std::iter::successors(parent(process), parent)
        .take_while(|ancestor| ancestor.pid != agent_pid())
        .any(|ancestor| runs(&ancestor.arguments().join(" "), "supervisord"))
}

/// Returns true if the command line runs this program, perhaps as in `ruby bin/NAME` or `python -m NAME`.
fn runs(command_line: &str, program: &str) -> bool {
    command_line
        .split(' ')
        .filter(|word| !word.starts_with('-'))
        .take(2)
        .any(|word| word.rsplit('/').next() == Some(program))
}

/// A process that runs a framework which the agent quiets.
#[derive(Clone, Copy)]
struct KnownWorker {
    process: Process,
    framework: Framework,
}

impl KnownWorker {
    /// Sends the worker its quiet signal, and returns true if that was possible.
    fn quiet(self) -> bool {
        let signal = self.framework.quiet_signal();
        // A worker that is still starting has no handler yet, and the signal would freeze or kill it.
        if !self.process.catches(signal) || self.process.send(signal).is_err() {
            return false;
        }
        log(format_args!(
            "{} (process {}) is told to take no more jobs, and may finish those that it has",
            self.framework.name(),
            self.process.pid
        ));
        true
    }
}

/// Returns the known workers in the tree, without the children that they have forked, which inherit their titles.
fn known_workers(tree: &Tree) -> Vec<KnownWorker> {
    let mut workers = Vec::new();
    for &process in &tree.processes {
        if let Some(framework) = Framework::recognise(&process) {
            workers.push(KnownWorker { process, framework });
        }
    }
    let pids: Vec<i32> = workers.iter().map(|worker| worker.process.pid).collect();
    workers.retain(|worker| !pids.contains(&worker.process.parent));
    workers
}

/// Returns true if the tree has a worker that would be quieted.
pub fn applies_to(tree: &Tree) -> bool {
    !known_workers(tree).is_empty()
}

/// The workers that have been quieted during one departure.
#[derive(Default)]
pub struct Quieting {
    workers: HashMap<Process, QuietedWorker>,
}

/// Which of the quieted workers may still have a job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StillBusy {
    Nobody,
    /// Only Shoryuken or Celery may, and these gain nothing from TERM before a KILL.
    OthersThanSidekiq,
    /// A Sidekiq may, and it needs TERM well before a KILL, to put its jobs back.
    Sidekiq,
}

impl Quieting {
    /// Quiets each known worker that has not been quieted yet, and returns which may still have a job.
    pub fn quiet_workers(&mut self, tree: &Tree) -> StillBusy {
        let had_begun = self.has_begun();
        let mut still_busy = StillBusy::Nobody;
        for worker in known_workers(tree) {
            let is_quieted = self.workers.contains_key(&worker.process) || worker.quiet();
            if !is_quieted {
                continue;
            }
            let quieted = self
                .workers
                .entry(worker.process)
                .or_insert_with(|| QuietedWorker::new(had_begun));
            if quieted.may_have_job(worker.framework, quieted.signalled_at.elapsed()) {
                still_busy = still_busy.max(match worker.framework {
                    Framework::Sidekiq { .. } => StillBusy::Sidekiq,
                    _ => StillBusy::OthersThanSidekiq,
                });
            }
        }
        still_busy
    }

    /// Returns true if any worker has been quieted.
    pub fn has_begun(&self) -> bool {
        !self.workers.is_empty()
    }
}

struct QuietedWorker {
    signalled_at: Instant,
    /// The title did not yet say "quiet and idle" after [`FETCH_TIME`]. So a title that does say it was written late
    /// enough to be believed.
    title_changed_late: bool,
    /// The worker appeared after others had been quieted, so a supervisor has probably restarted it.
    is_restart: bool,
}

impl QuietedWorker {
    fn new(is_restart: bool) -> Self {
        Self {
            signalled_at: Instant::now(),
            title_changed_late: false,
            is_restart,
        }
    }

    /// Returns true if the worker, as it looks this long after its quiet signal, may still have a job.
    fn may_have_job(&mut self, framework: Framework, since_signal: Duration) -> bool {
        let Framework::Sidekiq { is_busy, is_quiet } = framework else {
            // The other frameworks exit after their last job. A supervisor may start a new worker for each that
            // exits, and waiting for those would never end.
            return !self.is_restart;
        };
        if is_quiet && !is_busy {
            return !self.title_changed_late && since_signal < NEXT_HEARTBEAT;
        }
        self.title_changed_late |= since_signal > FETCH_TIME;
        is_quiet || since_signal < STALE_TITLE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns for each end of a title, read so many seconds after the signal, whether TERM is still held back.
    fn holds_term_back<const N: usize>(titles: [(f64, &str); N]) -> [bool; N] {
        let mut worker = QuietedWorker::new(false);
        titles.map(|(seconds, end)| {
            let framework = Framework::parse_sidekiq_title(&format!("sidekiq 7.3.0 [shop] {end}"));
            worker.may_have_job(framework.unwrap(), Duration::from_secs_f64(seconds))
        })
    }

    #[test]
    fn only_a_title_written_well_after_the_signal_shows_that_sidekiq_is_idle() {
        let before_signal = "[0 of 5 busy]";
        let idle = "[0 of 5 busy] stopping leader";
        assert_eq!(
            holds_term_back([(4.0, before_signal), (5.0, idle)]),
            [true, false]
        );
        assert_eq!(
            holds_term_back([(0.1, idle), (5.0, idle), (12.0, idle)]),
            [true, true, false]
        );
        assert_eq!(
            holds_term_back([(9000.0, "[10 of 20 busy] stopping"), (9001.0, idle)]),
            [true, false]
        );
        assert_eq!(
            holds_term_back([(60.0, "[1 of 5 busy]"), (121.0, "[1 of 5 busy]")]),
            [true, false]
        );
    }
}
