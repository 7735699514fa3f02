//! The cost of a message: the time that tasks were in use, over the messages that they got done.
//!
//! It rests on the newest minutes, until those hold enough jobs or reach back to a clear change. Where the whole hour
//! holds too few jobs, the cost from before that hour fills in. Where the messages in flight cannot be taken for jobs,
//! only a backlog raises the cost, and it sinks slowly without one. So a cost that is too high brings about the backlog
//! that corrects it.

use super::output::Output;
use crate::control::memory::Point;
use crate::control::observation::Observation;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds};

/// No job is measured as shorter, so that no rate becomes infinite.
const SHORTEST_JOB: Seconds = Seconds(0.001);

/// Of one minute, or summed over several.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// Task-seconds, as the ticks saw them.
    seen: f64,
    /// Task-seconds, as far as backlogs and the earlier cost confirm them.
    confirmed: f64,
    done: f64,
    /// The rise in the running jobs.
    begun: f64,
}

impl Usage {
    fn sum(minutes: &[Self]) -> Self {
        minutes.iter().fold(Self::default(), |sum, minute| Self {
            seen: sum.seen + minute.seen,
            confirmed: sum.confirmed + minute.confirmed,
            done: sum.done + minute.done,
            begun: sum.begun + minute.begun,
        })
    }

    fn seconds(self) -> f64 {
        self.seen.min(self.confirmed)
    }

    /// Returns the logarithm of the chance of so many jobs at their own pace, but for terms that no split changes.
    fn likelihood(self) -> f64 {
        let jobs = self.jobs().max(f64::EPSILON);
        jobs * (jobs / self.seconds().max(f64::EPSILON)).ln()
    }

    /// A job that has begun and not ended counts as half done, or a scale-out would look like a slowdown.
    fn jobs(self) -> f64 {
        if self.done > 0.0 {
            (self.done + self.begun / 2.0).max(self.done / 2.0)
        } else {
            0.0
        }
    }
}

/// Returns the cost to go by. A stated `service_time` gives it, unless a backlog shows that it is clearly higher.
pub fn find(seen: &Observation, minutes: &[Output]) -> Option<Seconds> {
    let Some(stated) = seen
        .rules
        .promise()
        .and_then(|promise| promise.service_time)
    else {
        return measure(seen, minutes);
    };
    let stated = stated * seen.concurrency.0.recip();
    let is_saturated = |output: &Output| output.mean(|point| point.saturated) == 1.0;
    let under_backlog = minutes
        .iter()
        .take_while(|output| is_saturated(output))
        .count();
    let done: f64 = minutes[..under_backlog]
        .iter()
        .map(|output| output.done)
        .sum();
    let measured = measure(seen, &minutes[..under_backlog]).filter(|&cost| {
        done >= seen.rules.tuning.least_jobs && cost > stated * seen.rules.tuning.clear_factor
    });
    measured.or(Some(stated))
}

fn measure(seen: &Observation, minutes: &[Output]) -> Option<Seconds> {
    let tuning = seen.rules.tuning;
    let since = seen.memory.limited_until.unwrap_or(i64::MIN);
    let is_sound = |output: &&Output| output.minute.start >= since;
    let mut usage = Vec::new();
    let mut done = 0.0;
    // Workers that take nothing say nothing about how long jobs are.
    let took_any = |output: &&Output| {
        output.done > 0.0
            || output.last().in_flight > 0.0
            || output.last().saturated == 0.0
            || !seen.reading.shows_jobs()
    };
    // Nor do workers that fail nearly every job.
    let all_failed = |output: &Output| match output.minute.received {
        Some(received) => {
            seen.mostly_came_back(output.minute) && output.done <= received * tuning.tolerance
        }
        None => output.done == 0.0 && seen.deliveries_fail(),
    };
    let telling = minutes.iter().take_while(is_sound).filter(took_any);
    for output in telling.filter(|output| !all_failed(output)) {
        if done >= tuning.measured_jobs && usage.len() >= tuning.measured_minutes {
            break;
        }
        done += output.done;
        usage.push(usage_of(seen, output));
    }

    let mut points = seen.memory.points.iter().filter(|point| point.at >= since);
    let earlier = points.find_map(|point| cost_then(seen, point));
    let Some(earlier) = earlier else {
        return first_cost(seen, Usage::sum(&usage));
    };
    if let Some(changed) = since_a_change(seen, &usage) {
        return Some(cost_of(seen, changed.seconds(), changed.jobs().max(1.0)));
    }
    let total = Usage::sum(&usage);
    let filled_in = (tuning.measured_jobs - total.jobs()).clamp(0.0, tuning.least_jobs);
    let seconds = total.seconds() + earlier.0 * filled_in;
    if total.done == 0.0 {
        return Some(Seconds(seconds / filled_in));
    }
    Some(cost_of(seen, seconds, total.jobs() + filled_in))
}

/// Of jobs so short that no tick caught one, it is taken that the next tick would have.
fn cost_of(seen: &Observation, seconds: f64, jobs: f64) -> Seconds {
    let one_sighting = seen.pace.tick.0 / seen.concurrency.0;
    Seconds(seconds.max(one_sighting) / jobs).max(SHORTEST_JOB * seen.concurrency.0.recip())
}

/// Where tasks have since been found to hold fewer messages, the same jobs take more of them.
fn shrinkage(seen: &Observation, point: &Point) -> f64 {
    (point.concurrency.0 / seen.concurrency.0).max(1.0)
}

fn cost_then(seen: &Observation, point: &Point) -> Option<Seconds> {
    Some(point.cost()? * shrinkage(seen, point))
}

fn usage_of(seen: &Observation, output: &Output) -> Usage {
    let tuning = seen.rules.tuning;
    let reading = &seen.reading;
    let running = output.mean(|point| point.running.into());
    let saturated = output.mean(|point| point.saturated);
    let in_use = output.mean(|point| point.tasks_in_use() * shrinkage(seen, point));
    let holding = output.mean(|point| point.in_flight) / seen.concurrency.0;
    let under_backlog = in_use.max(running.min(in_use / saturated.max(f64::EPSILON))) * saturated;
    let tasks = if reading.shows_jobs() {
        in_use.min(under_backlog + (1.0 - saturated) * holding)
    } else {
        under_backlog + (1.0 - saturated) * running
    };

    let is_overfull =
        holding > running * (1.0 + tuning.tolerance) && output.mean(|point| point.waiting) < 1.0;
    let may_be_parked = !reading.counts_jobs()
        && tuning.has(Mechanism::Parked)
        && (is_overfull
            || seen.may_have_parked
            || seen.is_older_than(tuning.longest_job, output.minute, output.last()));
    let seconds = tasks * MINUTE.0;
    let confirmed = match cost_then(seen, output.first()) {
        Some(cost) if may_be_parked || !reading.shows_jobs() => {
            let by_traffic = output.done * cost.0 * tuning.unconfirmed_share;
            under_backlog * MINUTE.0 + (1.0 - saturated) * by_traffic
        }
        _ => seconds,
    };
    Usage {
        seen: seconds,
        confirmed,
        done: output.done,
        begun: (output.last().tasks_in_use() - output.first().tasks_in_use()) * seen.concurrency.0,
    }
}

/// Returns the newest minutes together, if they did clearly more or less than the cost of the ones before them explains.
fn since_a_change(seen: &Observation, minutes: &[Usage]) -> Option<Usage> {
    let tuning = seen.rules.tuning;
    if !tuning.has(Mechanism::ChangeOfCost) {
        return None;
    }
    let change = |split: usize| {
        let (newer, older) = minutes.split_at(split);
        let (new, old) = (Usage::sum(newer), Usage::sum(older));
        let pace = old.jobs() / old.seconds();
        let expected = new.seconds() * pace;
        let ratio = (expected / new.jobs()).max(new.jobs() / expected);
        if !(old.jobs() >= tuning.least_jobs && ratio >= tuning.clear_factor) {
            return None;
        }
        // Ticks may catch or miss a clump, so minutes scatter by more than Poisson's law says.
        let square = |minute: &Usage| (minute.done - minute.seconds() * pace).powi(2);
        let scatter = older.iter().map(square).sum::<f64>() / older.len() as f64;
        let variance = (scatter * split as f64).max(expected).max(new.jobs()) + new.begun.abs();
        let deviations =
            (new.jobs() - expected).abs() / (variance * (1.0 + expected / old.jobs())).sqrt();
        // One job that never ends says nothing about the others.
        let is_shared = seen.reading.in_flight.or_zero() >= tuning.habit as f64
            || new.jobs() >= tuning.least_jobs;
        (deviations >= tuning.beyond_chance && is_shared)
            .then_some((new.likelihood() + old.likelihood(), split))
    };
    let splits = 2..minutes
        .len()
        .saturating_sub(1)
        .min(tuning.measured_minutes * 2);
    let clearest = splits.filter_map(change).max_by(|a, b| a.0.total_cmp(&b.0));
    // The change came within a minute, which is neither like the ones before it nor like those after.
    clearest.map(|(_, split)| Usage::sum(&minutes[..(split - 1).max(2)]))
}

/// Minutes that no tick saw count too. Their messages in flight are only an upper bound, so they give no more than this.
fn first_cost(seen: &Observation, watched: Usage) -> Option<Seconds> {
    if let Some(timed) = seen.reading.timed {
        return Some(timed * seen.concurrency.0.recip());
    }
    let first_tick = seen
        .memory
        .points
        .first()
        .map_or(i64::MAX, |point| point.at);
    let running = f64::from(seen.tasks.running.max(1));
    let mut seconds = watched.seconds();
    let mut jobs = watched.jobs();
    for minute in seen
        .memory
        .minutes
        .iter()
        .filter(|minute| minute.end() <= first_tick)
    {
        if let Some((in_flight, done)) = minute.in_flight.zip(minute.done) {
            seconds += MINUTE.0 * running.min(in_flight / seen.concurrency.0);
            jobs += done;
        }
    }
    (jobs >= 1.0).then(|| cost_of(seen, seconds, jobs))
}
