//! Judges a day's outcome against the reference's, and sums up many days.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::play::{Day, Outcome, PlayedMinute};
use crate::control::{Guard, Tuning};

/// Every day's promise lets this share of the messages be late.
const ALLOWED_LATE: f64 = 0.05;
/// A queue is starved if this share more is late than the promise or the reference allows.
const LATE_TOLERANCE: f64 = 0.05;
/// A day is wasteful beyond this many times the reference's task-hours, plus `SPARE_HOURS`.
const MOST_COST: f64 = 1.5;
const SPARE_HOURS: f64 = 3.0;
/// Where a limit outside the workers makes even the reference late, a scaler must get this share of its work done, and
/// may pay more for finding the limit.
const LEAST_DONE: f64 = 0.9;
const MOST_COST_UNDER_A_LIMIT: f64 = 2.0;
/// The default guard may cut off one job, and one more in so many.
const JOBS_A_CUT: u64 = 2000;

/// How a day went under the real scaler and under the reference.
pub struct Verdict {
    pub day: Day,
    pub scaler: Outcome,
    pub reference: Outcome,
    /// The ways in which the scaler failed: it starved the queue, was wasteful, flattered its own lateness or cut jobs
    /// off.
    pub faults: Vec<&'static str>,
}

impl Verdict {
    /// Plays a day with the real scaler and with the reference, and compares the two.
    pub fn new(day: Day, tuning: &'static Tuning) -> Self {
        let scaler = day.play(tuning, drop);
        let reference = day.play_reference();
        let workers = day.workers;
        let has_limit = workers
            .limit
            .or(workers.database)
            .or(workers.rate_limit)
            .is_some();
        let is_limited = has_limit && reference.late > ALLOWED_LATE;
        let is_starved = if is_limited {
            (scaler.done as f64) < LEAST_DONE * reference.done as f64
        } else {
            scaler.late > reference.late.max(ALLOWED_LATE) + LATE_TOLERANCE
        };
        let most_cost = if is_limited {
            MOST_COST_UNDER_A_LIMIT
        } else {
            MOST_COST
        };
        let looks_kept = scaler
            .published_late
            .is_some_and(|late| late <= ALLOWED_LATE);
        let is_guarded = day.entry().rules.guard == Guard::Auto;
        let faults = [
            ("starved", is_starved),
            (
                "wasteful",
                scaler.task_hours > most_cost * reference.task_hours + SPARE_HOURS,
            ),
            (
                "flattered",
                looks_kept && scaler.late > ALLOWED_LATE + LATE_TOLERANCE,
            ),
            (
                "cutting",
                is_guarded && scaler.cut > 1 + scaler.done / JOBS_A_CUT,
            ),
        ];
        let faults = faults
            .into_iter()
            .filter(|&(_, is_found)| is_found)
            .map(|(name, _)| name)
            .collect();
        Self {
            day,
            scaler,
            reference,
            faults,
        }
    }

    /// Returns the scaler's task-hours over the reference's. An hour is added to both, so that a tiny day does not
    /// weigh much.
    pub fn cost(&self) -> f64 {
        (self.scaler.task_hours + 1.0) / (self.reference.task_hours + 1.0)
    }

    /// Returns the day's description, and a table of every fifth minute under both scalers.
    pub fn by_the_minute(&self) -> String {
        let columns = |minute: &PlayedMinute| {
            format!(
                "{:7}{:8}{:10}{:6}{:6}",
                minute.tasks, minute.visible, minute.in_flight, minute.jobs, minute.late
            )
        };
        let names = "  tasks visible in flight  jobs  late";
        let day = &self.day;
        let pairs = self.scaler.minutes.iter().zip(&self.reference.minutes);
        let rows = pairs
            .enumerate()
            .step_by(5)
            .map(|(minute, (scaler, reference))| {
                format!(
                    "\n{minute:6}{:7}{}   |{}",
                    scaler.sent,
                    columns(scaler),
                    columns(reference)
                )
            });
        format!(
            "{}\n{:?}\n{:?}\n\n{:54}the reference\nminute   sent{names}   |{names}{}",
            day.keys,
            day.workers,
            day.events,
            "",
            String::from_iter(rows)
        )
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            day,
            scaler,
            reference,
            faults,
        } = self;
        let said = scaler
            .published_late
            .map_or("unknown".into(), |late| format!("{:.1}%", 100.0 * late));
        write!(
            out,
            "{}: {}: late {:.1}% (said {said}) against {:.1}%, task-hours {:.0} against {:.0}, launches {} against {}, {} cut; \
             {} x {:.1} s; {}",
            day.seed,
            if faults.is_empty() {
                "passed".into()
            } else {
                faults.join(", ")
            },
            100.0 * scaler.late,
            100.0 * reference.late,
            scaler.task_hours,
            reference.task_hours,
            scaler.launches,
            reference.launches,
            scaler.cut,
            day.workers.concurrency.unwrap_or(1),
            day.workers.service_time.0,
            day.tags.join(", "),
        )
    }
}

pub struct Summary<'a> {
    verdicts: &'a [Verdict],
    /// The number of days with a fault.
    pub failed: usize,
    /// The geometric mean of the days' costs, each as a multiple of the reference's.
    pub cost: f64,
    /// The highest cost of a day.
    pub worst: f64,
    /// The scaler's launches on all days, over the reference's.
    pub launches: f64,
}

impl<'a> Summary<'a> {
    pub fn new(verdicts: &'a [Verdict]) -> Self {
        let sum = |figure: fn(&Verdict) -> f64| verdicts.iter().map(figure).sum::<f64>();
        Self {
            verdicts,
            failed: verdicts.iter().filter(|day| !day.faults.is_empty()).count(),
            cost: (sum(|day| day.cost().ln()) / verdicts.len() as f64).exp(),
            worst: verdicts.iter().map(Verdict::cost).fold(0.0, f64::max),
            launches: sum(|day| day.scaler.launches as f64)
                / sum(|day| day.reference.launches as f64).max(1.0),
        }
    }
}

/// The numbers of days with one tag.
#[derive(Default)]
struct TagCount {
    failed: u32,
    played: u32,
}

impl Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut tags = BTreeMap::<_, TagCount>::new();
        let mut faults = BTreeMap::<_, u32>::new();
        for verdict in self.verdicts {
            let has_failed = !verdict.faults.is_empty();
            if has_failed {
                writeln!(out, "{verdict}")?;
            }
            for tag in &verdict.day.tags {
                let count = tags.entry(tag).or_default();
                count.failed += u32::from(has_failed);
                count.played += 1;
            }
            for fault in &verdict.faults {
                *faults.entry(fault).or_default() += 1;
            }
        }
        let mut tags = Vec::from_iter(tags);
        tags.sort_by_key(|(_, count)| std::cmp::Reverse(1000 * count.failed / count.played));
        let tags = tags
            .iter()
            .map(|(tag, TagCount { failed, played })| format!("{tag} {failed}/{played}"));
        writeln!(out, "\nfailed: {}\n", Vec::from_iter(tags).join(", "))?;
        write!(out, "days={} failed={}", self.verdicts.len(), self.failed)?;
        for (fault, days) in faults {
            write!(out, " {fault}={days}")?;
        }
        write!(
            out,
            " cost={:.3} worst={:.1} launches={:.2}",
            self.cost, self.worst, self.launches
        )
    }
}
