//! How long the waiting messages have waited.
//!
//! Messages begin in order. So of those that waited at an earlier tick, all are still waiting but as many as have
//! begun since. With 100 waiting a minute ago, and 60 begun since, 40 have waited for more than a minute.

use super::present::Present;
use crate::control::learnt::Backlog;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::sample::{Cohort, messages_in};
use crate::units::{MINUTE, Seconds, start_of};

/// The waiting messages, traced back through the remembered ticks.
struct Trace {
    /// The messages whose arrival was found, youngest first.
    cohorts: Vec<Cohort>,
    /// The messages that are older than every tick, and the age of the oldest tick.
    older: f64,
    reach: Seconds,
    begun_since_last_tick: f64,
}

/// So many messages that came evenly over a time of this length.
struct Arrivals {
    messages: f64,
    length: Seconds,
}

/// Returns the waiting messages by age.
pub(super) fn backlog(observation: &Observation, present: Present) -> Backlog {
    let memory = observation.memory;
    let reading = &observation.reading;
    let Trace {
        mut cohorts,
        older,
        reach,
        begun_since_last_tick,
    } = trace(observation, present);
    // SQS's age runs on until a message is deleted, and so is only an upper bound.
    let mut newest_first = memory.minutes.iter().rev();
    let upper_bound =
        newest_first.find_map(|minute| Some(minute.oldest_age? + observation.age(minute.start)));

    let remembered =
        memory
            .old_backlog
            .advanced(begun_since_last_tick, older, observation.since_last_tick());
    let unknown = older - messages_in(&remembered);
    if unknown > 0.0 {
        // Beside remembered cohorts, these are the messages that have only just become older than every tick.
        let age = match upper_bound {
            Some(age) if remembered.is_empty() => age.max(reach),
            _ => reach,
        };
        cohorts.push(Cohort {
            messages: unknown,
            oldest: age,
            youngest: age,
        });
    }
    cohorts.reverse();
    let backlog = Backlog([remembered, cohorts].concat());

    // What the source says of the longest wait wins over what was worked out.
    let estimate = backlog.oldest_wait();
    match (reading.oldest_wait, upper_bound) {
        (Some(wait), _) => backlog.stretched_to(wait),
        (None, Some(bound)) if bound < estimate => backlog.stretched_to(bound),
        _ if reading.least_oldest_wait > estimate => {
            backlog.stretched_to(reading.least_oldest_wait)
        }
        _ => backlog,
    }
}

/// Goes back from tick to tick, and finds how many of the waiting messages came between each two.
fn trace(observation: &Observation, present: Present) -> Trace {
    let mut cohorts = Vec::new();
    let mut untraced = present.waiting;
    let mut begun = 0.0;
    let mut begun_since_last_tick = None;
    let mut age = Seconds::ZERO;
    let mut busy = present.busy;
    for point in observation.memory.points.iter().rev() {
        if untraced <= 0.0 {
            break;
        }
        let span = observation.age(point.at) - age;
        let was_busy = point.tasks_in_use() * observation.concurrency.0;
        let expected = present.expected_done(observation, was_busy.midpoint(busy), span);
        let done = counted_done(observation, point.at, span).unwrap_or(expected);
        begun += (done + busy - was_busy).max(0.0);
        begun_since_last_tick.get_or_insert(begun);

        // Where `older` is negative, some that came in this span have begun too, and those were its oldest.
        let older = (point.waiting - begun).min(untraced);
        let mut still_waiting = untraced - older.max(0.0);
        for arrivals in split_at_the_minute(observation, point.at, span, untraced - older) {
            let messages = arrivals.messages.min(still_waiting);
            // Between two points of the same second, the arrivals are NaN and make no cohort.
            if still_waiting > 0.0 && arrivals.messages > 0.0 {
                let oldest = age + arrivals.length * (messages / arrivals.messages);
                cohorts.push(Cohort {
                    messages,
                    oldest,
                    youngest: age,
                });
            }
            still_waiting -= messages;
            age = age + arrivals.length;
        }
        untraced = older;
        age = observation.age(point.at);
        busy = was_busy;
    }
    Trace {
        cohorts,
        older: untraced,
        reach: age,
        begun_since_last_tick: begun_since_last_tick.unwrap_or(0.0),
    }
}

/// Returns the jobs done in a span that begins at `from`, if its minute has been counted. Over a long backlog, a small
/// error in the service time would add up to many messages that seem to have come lately.
fn counted_done(observation: &Observation, from: i64, span: Seconds) -> Option<f64> {
    let middle = from + span.whole() / 2;
    let done = Minute::at(&observation.memory.minutes, middle)?.done?;
    // The count includes the jobs of the queues that workers take from first.
    (observation.load_ahead == 0.0).then_some(done * (span / MINUTE))
}

/// Divides the messages that came in a span into those after the turn of the minute and those before it. A batch that
/// ended with its minute would otherwise seem to have trickled in for most of the next.
fn split_at_the_minute(
    observation: &Observation,
    from: i64,
    span: Seconds,
    messages: f64,
) -> [Arrivals; 2] {
    let turn = start_of(MINUTE, from) + MINUTE.whole();
    let before = Seconds::between(from, turn).min(span);
    let sent = Minute::at(&observation.memory.minutes, from).and_then(|minute| minute.sent);
    let came_before = match sent {
        Some(sent) if before < span => (sent * (before / MINUTE)).min(messages),
        _ => messages * (before / span),
    };
    [
        Arrivals {
            messages: messages - came_before,
            length: span - before,
        },
        Arrivals {
            messages: came_before,
            length: before,
        },
    ]
}

/// Returns the longest wait among the messages that were `waiting` at the end of the last of `minutes`, by counting them
/// back through the arrivals.
pub fn wait_at_end(minutes: &[Minute], waiting: f64) -> Seconds {
    let mut untraced = waiting;
    let mut wait = Seconds::ZERO;
    for minute in minutes.iter().rev() {
        let sent = minute.sent.unwrap_or(0.0);
        if untraced <= sent {
            return wait + MINUTE * (untraced / sent.max(1.0));
        }
        untraced -= sent;
        wait = wait + MINUTE;
    }
    wait
}
