//! Whether the tasks that a dry run proposed would have carried the load that it saw.

use crate::units::{MINUTE, Seconds};

/// A day, less an hour.
const LEAST_MINUTES: usize = 1380;
/// A task that was seen with so many jobs on average is trusted with up to this many times as many, if that is stated.
const TRUSTED: f64 = 2.0;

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
    let by_history = terms.stated.map_or(most_seen, |stated| f64::from(stated).min(most_seen * TRUSTED));
    let each = terms.workers_word.map_or(by_history, f64::from);

    // Work that the proposed tasks would not have done waits for the next minute's. A minute's own is not late yet.
    let (mut left_over, mut late_work) = (0.0_f64, 0.0);
    for (minute, busy) in &read {
        let capacity = minute.proposed * each;
        left_over = (left_over + busy - capacity).max(0.0);
        late_work += if left_over > capacity.max(each) * (terms.max_wait.max(MINUTE) / MINUTE) { *busy } else { 0.0 };
    }
    let work: f64 = read.iter().map(|(_, busy)| busy).sum();
    let (risky, unread) = (fewer_while_late(minutes), minutes.len() - read.len());
    let capped = minutes.iter().filter(|minute| minute.was_late && minute.is_at_maximum).count();
    let objection = match () {
        _ if risky > 0 => format!(
            "NOT READY: in {risky} minutes it would have run fewer tasks while messages were late. Check its queue, concurrency and max_tasks."
        ),
        _ if capped as f64 > minutes.len() as f64 * terms.allowance => {
            format!("NOT READY: in {capped} minutes messages were late, and max_tasks allowed no more tasks.")
        }
        _ if late_work > work * terms.allowance => format!(
            "NOT READY: with {each} jobs to a task, which is as many as were shown, its tasks would have left {:.0}% of the work late. \
             Check its concurrency and max_tasks.",
            100.0 * late_work / work
        ),
        _ if unread * 100 > minutes.len() => {
            format!(
                "NOT READY: in {unread} of {} minutes it could not read its queue. Run headroom check.",
                minutes.len()
            )
        }
        _ if read.len() < LEAST_MINUTES => "TOO EARLY: let it run dry for a whole working day.".into(),
        _ if work == 0.0 && terms.messages == 0.0 => {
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

#[test]
fn twelve_tasks_of_five_workers_with_forty_jobs_are_ready_only_for_enough_tasks_and_a_queue_that_was_read() {
    let is_ready = |stated, proposed, busy| {
        let day = Vec::from_iter((0..1440).map(|_| Minute {
            ran: 12.0,
            proposed,
            busy,
            was_late: false,
            is_at_maximum: false,
        }));
        judge(
            &day,
            &Terms { stated: Some(stated), workers_word: None, max_wait: MINUTE, allowance: 0.05, messages: 1e5 },
        )
        .0
    };
    assert!(is_ready(5, 9.0, Some(40.0)));
    assert!(!is_ready(25, 2.0, Some(40.0)) && !is_ready(5, 4.0, Some(40.0)) && !is_ready(5, 12.0, None));
}
