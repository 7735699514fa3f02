//! Whether the tasks that a dry run proposed would have carried the load that it saw.

use crate::control::erlang::Steady;
use crate::units::{MINUTE, Seconds};

/// A day, less an hour.
const LEAST_MINUTES: usize = 1380;
/// A minute's mean of jobs falls short of its peak. So a task is trusted with this many times as many, if that is stated.
const TRUSTED: f64 = 1.25;
/// Over so many minutes the load counts as steady.
const STEADY_MINUTES: usize = 30;

pub struct Minute {
    pub ran: f64,
    pub proposed: f64,
    /// `None` if the queue was not read.
    pub busy: Option<f64>,
    pub was_late: bool,
    pub is_at_maximum: bool,
}

pub struct Terms {
    /// As the entry states it, and as the workers do.
    pub stated: Option<u32>,
    pub workers_word: Option<u32>,
    pub max_wait: Seconds,
    /// The share of messages that may be late.
    pub allowance: f64,
    /// Those that arrived. Short jobs may all come and go between two readings.
    pub messages: f64,
}

pub fn fewer_while_late(minutes: &[Minute]) -> usize {
    minutes.iter().filter(|minute| minute.proposed < minute.ran && minute.was_late).count()
}

/// Whether it is ready, and why.
pub fn judge(minutes: &[Minute], terms: &Terms) -> (bool, String) {
    let read = Vec::from_iter(minutes.iter().filter_map(|minute| Some((minute, minute.busy?))));
    let most_seen = read.iter().map(|(minute, busy)| (busy / minute.ran.max(1.0)).ceil()).fold(1.0, f64::max);
    let each = terms.workers_word.or(terms.stated).map_or(most_seen, f64::from);
    let shown = if terms.workers_word.is_some() { each } else { each.min(most_seen * TRUSTED) };

    let (risky, unread) = (fewer_while_late(minutes), minutes.len() - read.len());
    let capped = minutes.iter().filter(|minute| minute.was_late && minute.is_at_maximum).count();
    let (late, late_as_shown) = (late_share(&read, each, terms), late_share(&read, shown, terms));
    let objection = match () {
        _ if risky > 0 => format!(
            "NOT READY: in {risky} minutes it would have run fewer tasks while messages were late. Check its queue, concurrency and max_tasks."
        ),
        _ if capped as f64 > minutes.len() as f64 * terms.allowance => {
            format!("NOT READY: in {capped} minutes messages were late, and max_tasks allowed no more tasks.")
        }
        _ if late > terms.allowance => format!(
            "NOT READY: with {each} jobs to a task, its tasks would have left {:.0}% of the work late. \
             Check its concurrency and max_tasks.",
            100.0 * late
        ),
        _ if unread * 100 > minutes.len() => {
            format!(
                "NOT READY: in {unread} of {} minutes it could not read its queue. Run headroom check.",
                minutes.len()
            )
        }
        _ if late_as_shown > terms.allowance => format!(
            "NOT READY: its tasks would have carried the load only if each does run {each} jobs at once, and no more than \
             {most_seen} were seen. Check its concurrency against the workers' own setting."
        ),
        _ if read.len() < LEAST_MINUTES => "TOO EARLY: let it run dry for a whole working day.".into(),
        _ if read.iter().all(|&(_, busy)| busy == 0.0) && terms.messages == 0.0 => {
            "NOT READY: it saw no message. Check its queue with headroom check.".into()
        }
        _ => {
            return (
                true,
                format!("READY: with {each} jobs to a task, its tasks would have carried the load that it saw."),
            );
        }
    };
    (false, objection)
}

/// Of the work in these minutes, each with its busy workers, if a task runs `each` jobs at once.
fn late_share(read: &[(&Minute, f64)], each: f64, terms: &Terms) -> f64 {
    let work: f64 = read.iter().map(|(_, busy)| busy).sum();
    if work == 0.0 {
        return 0.0;
    }
    // Work that the proposed tasks would not have done waits for the next minute's. A minute's own is not late yet.
    let (mut left_over, mut behind) = (0.0_f64, 0.0);
    for (minute, busy) in read {
        let capacity = minute.proposed * each;
        left_over = (left_over + busy - capacity).max(0.0);
        behind += if left_over > capacity.max(each) * (terms.max_wait.max(MINUTE) / MINUTE) { *busy } else { 0.0 };
    }
    // At its maximum it cannot add the spare workers that a tight promise takes, so messages queue by chance too.
    let service_time = work * MINUTE.0 / terms.messages.max(1.0);
    let by_chance = read.chunks(STEADY_MINUTES).map(|stretch| {
        let load = stretch.iter().map(|(_, busy)| busy).sum::<f64>() / stretch.len() as f64;
        let at_maximum = stretch.iter().filter(|(minute, _)| minute.is_at_maximum && minute.proposed * each > load);
        let steady = Steady { load, service_time };
        at_maximum
            .map(|(minute, busy)| busy * steady.late_chance((minute.proposed * each) as u32, terms.max_wait.0))
            .sum::<f64>()
    });
    behind.max(by_chance.sum()) / work
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A day on which 12 tasks ran jobs of 20 s.
    fn verdict(stated: u32, (proposed, is_at_maximum): (f64, bool), busy: Option<f64>, max_wait: f64) -> String {
        let minute = |_| Minute { ran: 12.0, proposed, busy, was_late: false, is_at_maximum };
        let messages = busy.unwrap_or(0.0) * 3.0 * 1440.0;
        let terms =
            Terms { stated: Some(stated), workers_word: None, max_wait: Seconds(max_wait), allowance: 0.05, messages };
        judge(&Vec::from_iter((0..1440).map(minute)), &terms).1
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
            assert!(verdict(stated, (proposed, false), Some(40.0), 60.0).contains("no more than 4 were seen"));
        }
    }

    #[test]
    fn a_maximum_just_above_the_load_is_ready_for_a_loose_promise_and_not_for_a_tight_one() {
        assert!(verdict(5, (9.0, true), Some(43.0), 60.0).starts_with("READY"));
        assert!(verdict(5, (9.0, true), Some(43.0), 5.0).contains("of the work late"));
    }
}
