//! Whether more tasks would get more done, and how many are worth running if not.

use super::shifts::{Pressure, Shift};
use crate::control::evidence::Evidence;
use crate::control::memory::Point;
use crate::control::observation::Depth;
use crate::control::queue::{LARGEST_BATCH, Queue};
use crate::control::reason::Stall;
use crate::units::Seconds;

/// A task that is not running after three start-up times, and after this long, is not coming.
const SLOWEST_START: Seconds = Seconds(300.0);
/// Minutes, or readings, that are compared at a time.
const STRETCH: usize = 3;
/// Two counts of workers are worth comparing if they differ by this factor. A trial doubles the count.
const GROWTH: f64 = 1.4;
/// Added workers are futile if they bring less than this share of the work that they should.
const LEAST_RETURN: f64 = 0.2;
/// Standard deviations of a count. A false stall makes messages late, so chance must not explain it.
const BEYOND_DOUBT: f64 = 3.0;
/// From one trial of whether a stall has passed to the next.
const RETRY: Seconds = Seconds(600.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub stall: Stall,
    pub tasks: u32,
    /// `None` while a trial is on.
    pub retry_in: Option<Seconds>,
    /// Workers hand back every message that they take, so a stop would cut off no job.
    pub all_fail: bool,
}

pub fn find(evidence: &Evidence, depth: &Depth, queue: &Queue, shifts: &[Shift], startup: Seconds) -> Option<Ceiling> {
    not_starting(evidence, startup).or_else(|| {
        let first = evidence.points.iter().rposition(|point| point.waiting == 0.0).map_or(0, |index| index + 1);
        let backlog = Some(&evidence.points[first..]).filter(|points| queue.waiting > 0.0 && !points.is_empty())?;
        let of_backlog = |shift: &&Shift| shift.start >= backlog[0].at - 60 && shift.pressure == Pressure::Backlog;
        few_groups(evidence, depth, queue, backlog, startup)
            .or_else(|| no_progress(evidence, depth, &shifts.iter().filter(of_backlog).copied().collect::<Vec<_>>()))
    })
}

/// Tasks that are merely being replaced were running at an earlier reading.
fn not_starting(evidence: &Evidence, startup_time: Seconds) -> Option<Ceiling> {
    let tasks = evidence.seen.tasks;
    let points = evidence.covering(evidence.points, (startup_time * 3.0).max(SLOWEST_START))?;
    let long_asked = points.iter().map(|point| point.desired).fold(tasks.desired, u32::min);
    let missing =
        long_asked.saturating_sub(points[1..].iter().map(|point| point.running).fold(tasks.running, u32::max));
    let retry_in = evidence.remaining(RETRY, evidence.memory.scaled_out_at);
    let step = if retry_in.is_some() { 0 } else { tasks.desired.div_ceil(10) };
    // In a large service, a task or two is always being replaced.
    (missing > long_asked / 10).then_some(Ceiling {
        stall: Stall::NotStarting { missing },
        tasks: tasks.desired.saturating_add(step),
        retry_in,
        all_fail: false,
    })
}

/// A FIFO queue has one message in flight for each group at most. Workers that rest between messages
/// also hold fewer than their number, but then the same share whatever their number.
fn few_groups(
    evidence: &Evidence,
    depth: &Depth,
    queue: &Queue,
    backlog: &[Point],
    startup: Seconds,
) -> Option<Ceiling> {
    let lately = backlog.get(backlog.len().checked_sub(STRETCH - 1)?..).filter(|_| depth.fifo)?;
    let ready = |point: &Point| evidence.ready_workers(point.at - 1, point.at, startup);
    let most = backlog.iter().map(ready).fold(0.0, f64::max);
    // Only readings with about the most workers show how many could be busy, and later ones that are higher.
    let wide: Vec<&Point> = backlog.iter().rev().filter(|point| ready(point) * GROWTH > most).take(STRETCH).collect();
    let groups = wide.iter().copied().chain(lately).map(|point| point.busy).fold(queue.busy, f64::max);
    let waited = evidence.points.iter().filter(|point| point.waiting > 0.0).map(|point| (point.busy, ready(point)));
    let narrow = waited.filter(|&(_, ready)| ready * GROWTH <= most);
    let fewest = narrow.clone().map(|(_, ready)| ready).filter(|&ready| ready > 0.0).reduce(f64::min);
    let (held, there) = (narrow.filter(|&(_, ready)| Some(ready / GROWTH) <= fewest))
        .fold((0.0, 0.0), |sums, (busy, ready)| (sums.0 + busy, sums.1 + ready));
    let workers = if held > 0.0 { groups * there / held } else { groups };
    // One spare task shows when more groups have turned up.
    let tasks = evidence.rules.tasks(workers).saturating_add(1);
    let spare = queue.busy < evidence.running_workers() && wide.len() >= STRETCH - 1;
    (spare && evidence.rules.workers(tasks) * GROWTH <= most).then_some(Ceiling {
        stall: Stall::FewGroups { workers },
        tasks,
        retry_in: None,
        all_fail: false,
    })
}

/// Some minutes in which messages were waiting throughout.
#[derive(Clone, Copy)]
struct Work {
    workers: f64,
    /// With those that were at work sooner than the start-up time says.
    most_workers: f64,
    done: f64,
    ended: i64,
}

impl Work {
    fn of(shifts: &[Shift]) -> Self {
        let mean = |of: fn(&Shift) -> f64| shifts.iter().map(of).sum::<f64>() / shifts.len() as f64;
        Self {
            workers: mean(|shift| shift.ready),
            most_workers: mean(|shift| shift.ready.max(shift.busy)),
            done: shifts.iter().map(|shift| shift.done).sum(),
            ended: shifts.iter().map(|shift| shift.start + 60).max().unwrap_or(0),
        }
    }

    fn no_better_than(self, narrow: Self) -> bool {
        let growth = self.workers / narrow.most_workers;
        let (expected, scraped) = (narrow.done * growth, narrow.done * (1.0 + LEAST_RETURN * (growth - 1.0)));
        let chance = (self.done + narrow.done * growth * growth).sqrt();
        self.done == 0.0 || (self.done < scraped && self.done < expected - BEYOND_DOUBT * chance)
    }
}

/// The newest stretch and the newest minutes with a clearly different count, the narrower first.
fn comparison(shifts: &[Shift]) -> Option<(Work, Work)> {
    (STRETCH..=shifts.len()).rev().find_map(|end| {
        let (earlier, stretch) = shifts[..end].split_at(end - STRETCH);
        let other = |apart: fn(f64, f64) -> bool| {
            let differs = |other: &&Shift| stretch.iter().all(|shift| apart(shift.ready, other.ready));
            let others: Vec<Shift> = earlier.iter().rev().filter(differs).take(STRETCH).copied().collect();
            (others.len() == STRETCH).then(|| Work::of(&others))
        };
        let narrower = other(|own, other| other * GROWTH <= own).map(|narrow| (narrow, Work::of(stretch)));
        let wider = other(|own, other| own * GROWTH <= other).map(|wide| (Work::of(stretch), wide));
        narrower.into_iter().chain(wider).max_by_key(|(narrow, wide)| narrow.ended.min(wide.ended))
    })
}

fn no_progress(evidence: &Evidence, depth: &Depth, shifts: &[Shift]) -> Option<Ceiling> {
    let latest = Work::of(shifts.get(shifts.len().checked_sub(STRETCH)?..)?);
    let (narrow, wide) = comparison(shifts).unwrap_or((latest, Work::of(&shifts[..STRETCH])));
    let futile = latest.done == 0.0 || (wide.workers >= narrow.most_workers * GROWTH && wide.no_better_than(narrow));

    // Long jobs: the workers hold messages, and what they took has neither failed nor come back.
    let (in_flight, workers) = (depth.in_flight as f64, evidence.running_workers());
    let undone: f64 = shifts.iter().filter_map(|shift| Some(shift.received? - shift.done)).sum();
    let handed_back = undone > in_flight + workers;
    let long_jobs =
        (workers / 2.0..=workers * LARGEST_BATCH).contains(&in_flight) && !handed_back && narrow.done < narrow.workers;

    let retry_in = evidence.remaining(RETRY, Some(wide.ended));
    let tasks = evidence.rules.tasks(narrow.workers * if retry_in.is_some() { 1.0 } else { 2.0 });
    (futile && !long_jobs).then_some(Ceiling {
        stall: Stall::NoProgress,
        tasks,
        retry_in,
        all_fail: handed_back && latest.done == 0.0,
    })
}
