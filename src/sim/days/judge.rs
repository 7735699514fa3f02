//! A day's outcome against the reference's, and what many days come to.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::play::{Day, Moment, Outcome};
use crate::control::{Guard, Tuning};

/// The share of messages that every day's promise lets be late, and how many more starve a queue.
const ALLOWED: f64 = 0.05;
const LATER_BY: f64 = 0.05;
/// A day is wasteful beyond so many times the reference's task-hours, and these hours.
const DEARER_BY: f64 = 1.5;
const SPARE_HOURS: f64 = 3.0;
/// Where a limit outside the workers makes even the reference late, a scaler must get this share of its work done, and
/// may pay more for finding the limit.
const LEAST_DONE: f64 = 0.9;
const DEARER_WITH_TRIALS: f64 = 2.0;
/// The default guard may cut off one job, and one more in so many.
const JOBS_A_CUT: u64 = 2000;

pub struct Verdict {
    pub day: Day,
    pub own: Outcome,
    pub reference: Outcome,
    pub faults: Vec<&'static str>,
}

impl Verdict {
    pub fn of(day: Day, tuning: &'static Tuning) -> Self {
        let (own, reference, workers) = (day.play(tuning, drop), day.play_reference(), day.workers);
        let has_limit = workers
            .limit
            .or(workers.database)
            .or(workers.rate_limit)
            .is_some();
        let (is_starved, dearer_by) = match has_limit && reference.late > ALLOWED {
            true => (
                (own.done as f64) < LEAST_DONE * reference.done as f64,
                DEARER_WITH_TRIALS,
            ),
            false => (own.late > reference.late.max(ALLOWED) + LATER_BY, DEARER_BY),
        };
        let looks_kept = own.said_late.is_some_and(|late| late <= ALLOWED);
        let is_guarded = day.entry().rules.guard == Guard::Auto;
        let faults = [
            ("starved", is_starved),
            (
                "wasteful",
                own.task_hours > dearer_by * reference.task_hours + SPARE_HOURS,
            ),
            ("flattered", looks_kept && own.late > ALLOWED + LATER_BY),
            ("cutting", is_guarded && own.cut > 1 + own.done / JOBS_A_CUT),
        ];
        let faults = faults
            .into_iter()
            .filter(|fault| fault.1)
            .map(|fault| fault.0)
            .collect();
        Self {
            day,
            own,
            reference,
            faults,
        }
    }

    /// In times the reference's. An hour is added to both, so that a tiny day does not weigh much.
    pub fn cost(&self) -> f64 {
        (self.own.task_hours + 1.0) / (self.reference.task_hours + 1.0)
    }

    pub fn by_the_minute(&self) -> String {
        let columns = |own: &Moment| {
            format!(
                "{:7}{:8}{:10}{:6}{:6}",
                own.tasks, own.visible, own.in_flight, own.jobs, own.late
            )
        };
        let names = "  tasks visible in flight  jobs  late";
        let (day, pairs) = (
            &self.day,
            self.own.minutes.iter().zip(&self.reference.minutes),
        );
        let rows = pairs
            .enumerate()
            .step_by(5)
            .map(|(minute, (own, reference))| {
                format!(
                    "\n{minute:6}{:7}{}   |{}",
                    own.sent,
                    columns(own),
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
            own,
            reference,
            faults,
        } = self;
        let said = own
            .said_late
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
            100.0 * own.late,
            100.0 * reference.late,
            own.task_hours,
            reference.task_hours,
            own.launches,
            reference.launches,
            own.cut,
            day.workers.concurrency.unwrap_or(1),
            day.workers.service_time.0,
            day.tags.join(", "),
        )
    }
}

pub struct Summary<'a> {
    verdicts: &'a [Verdict],
    pub failed: usize,
    /// In times the reference's: the geometric mean of the days' costs, the highest, and all launches.
    pub cost: f64,
    pub worst: f64,
    pub launches: f64,
}

impl<'a> Summary<'a> {
    pub fn of(verdicts: &'a [Verdict]) -> Self {
        let sum = |of: fn(&Verdict) -> f64| verdicts.iter().map(of).sum::<f64>();
        Self {
            verdicts,
            failed: verdicts.iter().filter(|day| !day.faults.is_empty()).count(),
            cost: (sum(|day| day.cost().ln()) / verdicts.len() as f64).exp(),
            worst: verdicts.iter().map(Verdict::cost).fold(0.0, f64::max),
            launches: sum(|day| day.own.launches as f64)
                / sum(|day| day.reference.launches as f64).max(1.0),
        }
    }
}

impl Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mut tags, mut faults) = (BTreeMap::<_, (u32, u32)>::new(), BTreeMap::<_, u32>::new());
        for verdict in self.verdicts {
            let has_failed = !verdict.faults.is_empty();
            if has_failed {
                writeln!(out, "{verdict}")?;
            }
            for tag in &verdict.day.tags {
                let (failed, played) = tags.entry(tag).or_default();
                (*failed, *played) = (*failed + u32::from(has_failed), *played + 1);
            }
            for fault in &verdict.faults {
                *faults.entry(fault).or_default() += 1;
            }
        }
        let mut tags = Vec::from_iter(tags);
        tags.sort_by_key(|&(_, (failed, played))| std::cmp::Reverse(1000 * failed / played));
        let tags = tags
            .iter()
            .map(|(tag, (failed, played))| format!("{tag} {failed}/{played}"));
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
