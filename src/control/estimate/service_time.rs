//! The service time: a worker's time for each message that gets done.
//!
//! By Little's law it is the time that workers were busy, over the jobs that they did. The newest minutes are used,
//! until they hold enough jobs. Where the whole hour holds too few, the figure from before that hour fills in. So
//! each job counts once, and the estimate never feeds on itself.

use super::work::{self, Work};
use crate::control::observation::Observation;
use crate::units::{MINUTE, Seconds};

const SHORTEST: Seconds = Seconds(0.001);

pub fn measure(seen: &Observation, tick: Seconds) -> Option<Seconds> {
    let counted = seen.reading.counted;
    let (mut worked, mut done, mut begun) = (Seconds::ZERO, 0.0, 0.0);
    // Where the source cannot count the jobs, only a backlog shows that the workers were busy.
    let minutes = Vec::from_iter(work::minutes(seen).filter(|work| counted || work.had_backlog()));
    let since_a_change = since_jobs_grew_longer(seen, &minutes);
    for (index, work) in since_a_change.unwrap_or(&minutes).iter().enumerate() {
        if done >= seen.rules.tuning.measured_jobs
            && index as f64 >= seen.rules.tuning.measured_minutes
        {
            break;
        }
        (worked, done) = (worked + MINUTE * work.busy, done + work.done);
        begun += work.last().busy - work.first().busy;
    }
    if since_a_change.is_some() {
        return Some(worked * (1.0 / (done + begun / 2.0).max(done / 2.0).max(1.0)));
    }
    // A job that has begun and not ended counts as half done, or a scale-out would look like a slowdown.
    let done = if done > 0.0 {
        (done + begun / 2.0).max(done / 2.0)
    } else {
        0.0
    };
    let Some(earlier) = seen
        .memory
        .points
        .iter()
        .find_map(|point| point.service_time)
    else {
        return seen
            .reading
            .timed
            .or_else(|| first_figure(seen, worked, done, tick));
    };

    let missing =
        (seen.rules.tuning.measured_jobs - done).clamp(0.0, seen.rules.tuning.earlier_jobs);
    // Of jobs so short that no reading caught one, it is taken that the next reading would have.
    let worked = if done > 0.0 { worked.max(tick) } else { worked };
    let measured = (worked + earlier * missing) * (1.0 / (done + missing));
    Some(
        if counted {
            measured
        } else {
            measured.min(ceiling(seen))
        }
        .max(SHORTEST),
    )
}

/// The newest minutes, if each did far less than the minutes before them would have with as many busy workers.
fn since_jobs_grew_longer<'a, 'b>(
    seen: &Observation,
    minutes: &'a [Work<'b>],
) -> Option<&'a [Work<'b>]> {
    let (mut newer, mut older) = (
        (0.0, 0.0),
        minutes.iter().fold((0.0, 0.0), |sums, work| {
            (sums.0 + work.busy, sums.1 + work.done)
        }),
    );
    let mut found = None;
    for (index, work) in minutes.iter().enumerate() {
        newer = (newer.0 + work.busy, newer.1 + work.done);
        older = (older.0 - work.busy, older.1 - work.done);
        let pace = older.1 / older.0.max(1.0);
        // A batch that begins or ends within a minute does little in it too.
        let busy_throughout = work
            .points
            .iter()
            .map(|point| point.busy)
            .fold(f64::INFINITY, f64::min);
        if work.done * seen.rules.tuning.other_kind_of_job >= busy_throughout * pace {
            break;
        }
        if newer.0 * pace >= seen.rules.tuning.missing_jobs {
            found = Some(&minutes[..=index]);
        }
    }
    found
}

/// Workers cannot have worked for longer than they were there. The busiest minutes say the most, with
/// something taken off their count for luck.
fn ceiling(seen: &Observation) -> Seconds {
    let minutes: Vec<Work> = work::minutes(seen).collect();
    let bound = |stretch: &[Work]| {
        let done: f64 = stretch.iter().map(|work| work.done).sum();
        let workers: f64 = stretch
            .iter()
            .map(|work| {
                seen.rules
                    .workers(work.first().running.max(work.last().running))
            })
            .sum();
        MINUTE * (workers / (done - seen.rules.tuning.luck * done.sqrt()).max(0.0))
    };
    minutes
        .chunks(seen.rules.tuning.busiest_minutes)
        .map(bound)
        .fold(Seconds(f64::INFINITY), Seconds::min)
}

/// Minutes that no tick saw count too. Their messages in flight are only an upper limit on the jobs, so they
/// are good for a first figure and no more.
fn first_figure(
    seen: &Observation,
    mut worked: Seconds,
    mut done: f64,
    tick: Seconds,
) -> Option<Seconds> {
    let (workers, first_tick) = (
        seen.rules.workers(seen.tasks.running.max(1)),
        seen.memory.points.first(),
    );
    for minute in seen
        .minutes
        .iter()
        .filter(|minute| first_tick.is_none_or(|point| minute.end() <= point.at))
    {
        if let Some((in_flight, count)) = minute.in_flight.zip(minute.done) {
            (worked, done) = (worked + MINUTE * in_flight.min(workers), done + count);
        }
    }
    if done < 1.0 && !seen.reading.counted {
        return Some(ceiling(seen)).filter(|time| time.0.is_finite());
    }
    (done >= 1.0).then(|| (worked.max(tick) * (1.0 / done)).max(SHORTEST))
}
