//! Whether the tasks that a dry run proposed would have carried the load that it saw.

use crate::control::Promise;
use crate::control::erlang::Steady;
use crate::units::MINUTE;

/// A day, less an hour.
const LEAST_MINUTES: usize = 1380;
/// A minute's mean of jobs falls short of its peak. So a task is trusted with this many times as many, if that is stated.
const TRUSTED: f64 = 1.25;
/// Over so many minutes the load counts as steady.
const STEADY_MINUTES: usize = 30;

pub struct Minute {
    pub ran: f64,
    pub proposed: f64,
    pub was_late: bool,
    pub is_at_maximum: bool,
}

/// The work behind one promise, with that of the queues which workers take from first.
pub struct Promised {
    /// Where each queue has a promise.
    pub queue: Option<String>,
    pub promise: Promise,
    /// The workers in each minute, or `None` if the queue was not read.
    pub busy: Vec<Option<f64>>,
    /// Those that arrived. Short jobs may all come and go between two readings.
    pub messages: f64,
}

/// The jobs to a task, as the entry states them, and as the workers do.
pub struct Concurrency {
    pub stated: Option<u32>,
    pub workers_word: Option<u32>,
}

pub fn fewer_while_late(minutes: &[Minute]) -> usize {
    minutes
        .iter()
        .filter(|minute| minute.proposed < minute.ran && minute.was_late)
        .count()
}

/// Whether it is ready, and why. The last of `queues` has all of the work.
pub fn judge(
    minutes: &[Minute],
    queues: &[Promised],
    Concurrency {
        stated,
        workers_word,
    }: Concurrency,
) -> (bool, String) {
    let whole = queues.last().expect("a service has a queue");
    let read = whole.read(minutes);
    let most_seen = read
        .iter()
        .map(|(minute, busy)| (busy / minute.ran.max(1.0)).ceil())
        .fold(1.0, f64::max);
    let each = workers_word.or(stated).map_or(most_seen, f64::from);
    let shown = if workers_word.is_some() {
        each
    } else {
        each.min(most_seen * TRUSTED)
    };
    let broken_with = |each| {
        let mut shares = queues
            .iter()
            .map(|own| (own, own.late_share(minutes, each)));
        shares.find(|(own, late)| *late > own.promise.allowance())
    };

    let (all, risky, unread) = (
        minutes.len(),
        fewer_while_late(minutes),
        minutes.len() - read.len(),
    );
    let capped = minutes
        .iter()
        .filter(|minute| minute.was_late && minute.is_at_maximum)
        .count();
    let objection = match broken_with(each) {
        _ if risky > 0 => format!(
            "NOT READY: in {risky} of {all} minutes it would have run fewer tasks while messages were late. \
             Check its queue, concurrency and max_tasks."
        ),
        _ if capped as f64 > all as f64 * whole.promise.allowance() => {
            format!(
                "NOT READY: in {capped} of {all} minutes messages were late, and max_tasks allowed no more tasks."
            )
        }
        Some((own, late)) => format!(
            "NOT READY: with a concurrency of {each}, its tasks would have left {:.0}% of the work late{}. \
             Check its concurrency and max_tasks.",
            100.0 * late,
            own.queue
                .as_ref()
                .map_or(String::new(), |queue| format!(" in {queue}"))
        ),
        None if unread * 100 > all => {
            format!(
                "NOT READY: in {unread} of {all} minutes it could not read its queue. Run headroom check."
            )
        }
        None if broken_with(shown).is_some() => format!(
            "NOT READY as far as it saw: each task would have had to run up to {each} jobs at once, and no more than \
             {most_seen} were seen. If the workers' own setting is {each}, its tasks would have carried the load."
        ),
        None if read.len() < LEAST_MINUTES => {
            "TOO EARLY: let it run dry for a whole working day.".into()
        }
        None if read.iter().all(|&(_, busy)| busy == 0.0) && whole.messages == 0.0 => {
            "NOT READY: it saw no message. Check its queue with headroom check.".into()
        }
        None => {
            let ready = format!(
                "READY: with a concurrency of {each}, its tasks would have carried the load that it saw."
            );
            let is_tight = queues.iter().any(|own| own.promise.max_wait < MINUTE);
            return (
                true,
                ready
                    + if is_tight {
                        " It cannot see bursts within a minute."
                    } else {
                        ""
                    },
            );
        }
    };
    (false, objection)
}

impl Promised {
    /// The minutes in which the queue was read, each with its busy workers.
    fn read<'a>(&self, minutes: &'a [Minute]) -> Vec<(&'a Minute, f64)> {
        minutes
            .iter()
            .zip(&self.busy)
            .filter_map(|(minute, &busy)| Some((minute, busy?)))
            .collect()
    }

    /// Of the work, if a task runs `each` jobs at once.
    fn late_share(&self, minutes: &[Minute], each: f64) -> f64 {
        let (read, max_wait) = (self.read(minutes), self.promise.max_wait);
        let work: f64 = read.iter().map(|(_, busy)| busy).sum();
        if work == 0.0 {
            return 0.0;
        }
        // Work that the proposed tasks would not have done waits for the next minute's. A minute's own is not late yet.
        let (mut left_over, mut behind) = (0.0_f64, 0.0);
        for (minute, busy) in &read {
            let capacity = minute.proposed * each;
            left_over = (left_over + busy - capacity).max(0.0);
            behind += if left_over > capacity.max(each) * (max_wait.max(MINUTE) / MINUTE) {
                *busy
            } else {
                0.0
            };
        }
        // At its maximum it cannot add the spare workers that a tight promise takes, so messages queue by chance too.
        let service_time = work * MINUTE.0 / self.messages.max(1.0);
        let by_chance = read.chunks(STEADY_MINUTES).map(|stretch| {
            let load = stretch.iter().map(|(_, busy)| busy).sum::<f64>() / stretch.len() as f64;
            let at_maximum = stretch
                .iter()
                .filter(|(minute, _)| minute.is_at_maximum && minute.proposed * each > load);
            let steady = Steady { load, service_time };
            at_maximum
                .map(|(minute, busy)| {
                    busy * steady.late_chance((minute.proposed * each) as u32, max_wait.0)
                })
                .sum::<f64>()
        });
        behind.max(by_chance.sum()) / work
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Seconds;

    /// A day on which 12 tasks ran jobs of 20 s.
    fn verdict_for(
        stated: u32,
        (proposed, is_at_maximum): (f64, bool),
        busy: Option<f64>,
        waits: &[f64],
    ) -> String {
        let minutes = Vec::from_iter((0..1440).map(|_| Minute {
            ran: 12.0,
            proposed,
            was_late: false,
            is_at_maximum,
        }));
        let queues = Vec::from_iter(waits.iter().map(|&max_wait| Promised {
            queue: Some(format!("within-{max_wait}")),
            promise: Promise {
                max_wait: Seconds(max_wait),
                ..Promise::default()
            },
            busy: vec![busy; 1440],
            messages: busy.unwrap_or(0.0) * 3.0 * 1440.0,
        }));
        judge(
            &minutes,
            &queues,
            Concurrency {
                stated: Some(stated),
                workers_word: None,
            },
        )
        .1
    }

    fn verdict(stated: u32, proposed: (f64, bool), busy: Option<f64>, max_wait: f64) -> String {
        verdict_for(stated, proposed, busy, &[max_wait])
    }

    #[test]
    fn each_queue_is_judged_by_its_own_promise() {
        assert!(
            verdict_for(5, (9.0, true), Some(43.0), &[5.0, 3600.0]).contains("late in within-5.")
        );
        assert!(verdict_for(5, (12.0, true), Some(43.0), &[5.0, 3600.0]).starts_with("READY"));
    }

    #[test]
    fn forty_jobs_are_ready_only_for_enough_tasks_and_a_queue_that_was_read() {
        assert!(verdict(5, (9.0, false), Some(40.0), 60.0).starts_with("READY"));
        assert!(verdict(5, (4.0, true), Some(40.0), 60.0).contains("of the work late"));
        assert!(verdict(5, (12.0, false), None, 60.0).contains("could not read"));
    }

    #[test]
    fn a_concurrency_that_no_task_has_shown_is_not_relied_on() {
        for (stated, proposed) in [(25, 2.0), (10, 5.0), (7, 6.0)] {
            assert!(
                verdict(stated, (proposed, false), Some(40.0), 60.0)
                    .contains("no more than 4 were seen")
            );
        }
    }

    #[test]
    fn a_maximum_just_above_the_load_is_ready_for_a_loose_promise_and_not_for_a_tight_one() {
        assert!(verdict(5, (9.0, true), Some(43.0), 60.0).starts_with("READY"));
        assert!(verdict(5, (9.0, true), Some(43.0), 5.0).contains("of the work late"));
    }
}
