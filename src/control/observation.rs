//! What a tick knows of a tier and its tasks, whatever kind of source it has.

use super::concurrency::Concurrency;
use super::forecast::Outlook;
use super::memory::{Memory, SAME_TICK};
use super::minute::Minute;
use super::pace::Pace;
use super::point::Point;
use super::reading::Reading;
use super::rules::Rules;
use super::snapshot::Tasks;
use super::start_by::Cutoff;
use super::tuning::Tuning;
use crate::units::{MINUTE, Rate, Seconds};

/// A reading together with the tasks and the memory, from which the estimates are made.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub tuning: &'a Tuning,
    pub memory: &'a Memory,
    pub reading: Reading,
    pub parking: Parking,
    pub tasks: Tasks,
    pub concurrency: Concurrency,
    /// The count that the minimums and a pin ask for.
    pub least_count: u32,
    pub pace: Pace,
    pub outlook: Outlook,
    pub cutoff: Option<Cutoff>,
    /// The load and the backlog of the queues that workers take from before this tier's last one.
    pub load_ahead: f64,
    pub waiting_ahead: f64,
    /// The jobs of those queues that were done in the last hour, and their mean length.
    pub done_ahead: f64,
    pub service_time_ahead: Option<Seconds>,
    /// True if the tier holds all of the service's queues, so that its workers have no other work.
    pub is_whole: bool,
    /// True if no maximum, pool, pause or dry run keeps the scaler from adding tasks.
    pub can_scale_out: bool,
}

/// The signs that messages are parked.
#[derive(Clone, Copy, Default)]
pub struct Parking {
    /// The rate at which the last hour's deliveries came back, if it stands out from chance.
    pub redeliveries: Option<Rate>,
    /// True if clearly more messages were received than were done in the newest counted minute.
    pub deliveries_fail: bool,
    /// True if, all signs considered, some messages in flight are no jobs.
    pub is_likely: bool,
}

impl<'a> Observation<'a> {
    /// Returns the time since the moment `at`.
    pub fn age(&self, at: i64) -> Seconds {
        Seconds::between(at, self.now)
    }

    /// Returns the time since the last tick, which is zero for a tick that is delivered twice.
    pub fn since_last_tick(&self) -> Seconds {
        let last = self.memory.points.last();
        let elapsed = last.map_or(self.pace.tick, |point| self.age(point.at));
        if elapsed < SAME_TICK {
            Seconds::ZERO
        } else {
            elapsed
        }
    }

    /// Returns the time from a change in traffic until the tasks that answer it take messages.
    pub fn reaction_time(&self) -> Seconds {
        self.pace.reaction_time(self.tuning) + self.reading.lag
    }

    /// Returns the service time as the last tick left it, or zero while it is unknown.
    pub fn last_service_time(&self) -> Seconds {
        self.memory.service_time().unwrap_or_default()
    }

    /// Returns the length of the past that counts as recent.
    pub fn recent_span(&self) -> Seconds {
        MINUTE * self.tuning.measured_minutes as f64
    }

    /// Returns the counters of the recent minutes, newest first.
    pub fn recent_minutes(&self) -> impl Iterator<Item = &'a Minute> + use<'a> {
        let newest_first = self.memory.minutes.iter().rev();
        newest_first.take(self.tuning.measured_minutes)
    }

    /// Returns the points of the last `span`, newest first.
    pub fn points_within(&self, span: Seconds) -> impl Iterator<Item = &'a Point> + use<'a> {
        let since = self.now - span.whole();
        let newest_first = self.memory.points.iter().rev();
        newest_first.take_while(move |point| point.at >= since)
    }

    /// Returns the points that cover the last `span` without a gap, oldest first, if the memory reaches back that far.
    pub fn covering(&self, span: Seconds) -> Option<&'a [Point]> {
        self.memory.covering(span, self.now)
    }

    /// Returns the points that lead up to now without a gap, oldest first.
    pub fn unbroken(&self) -> &'a [Point] {
        self.memory.unbroken(self.now)
    }

    /// Returns the time for which every one of the newest `points` has met a condition.
    pub fn held_for(&self, points: &[Point], condition: impl Fn(&Point) -> bool) -> Seconds {
        let streak = points.iter().rev().take_while(|point| condition(point));
        streak
            .last()
            .map_or(Seconds::ZERO, |point| self.age(point.at))
    }

    /// Returns the most tasks that ran at once in the last `span`, or at the last tick.
    pub fn most_tasks(&self, span: Seconds) -> u32 {
        let points = self.points_within(span).chain(self.memory.points.last());
        let running = points.map(|point| point.running);
        running.fold(self.tasks.running.max(self.tasks.surplus), u32::max)
    }

    /// Returns the fewest tasks that ran at once in the last `span`.
    pub fn fewest_tasks(&self, span: Seconds) -> u32 {
        let running = self.points_within(span).map(|point| point.running);
        running.fold(self.tasks.running, u32::min)
    }

    /// Returns the tasks that could take messages when the source's figures were taken.
    pub fn ready_tasks(&self) -> u32 {
        self.ready_tasks_at(self.now, self.tasks.running)
    }

    /// Returns how many of the tasks that were `running` at the moment `at` could take messages.
    pub fn ready_tasks_at(&self, at: i64, running: u32) -> u32 {
        let memory = self.memory;
        let lag = self.reading.lag;
        let booted = |boot_time| memory.least_within(boot_time + lag, at, |point| point.running);
        // A stated start-up time includes the boot time, and counts from the launch.
        running.min(match self.rules.stated_startup_time() {
            Some(stated) => {
                let started = memory.least_within(stated, at, |point| point.desired);
                started.min(booted(Seconds::ZERO))
            }
            None => booted(memory.boot_time),
        })
    }

    /// Returns the running tasks that were asked for at least a start-up time ago.
    pub fn started_tasks(&self) -> u32 {
        let span = self.pace.startup_time;
        let asked = self
            .memory
            .least_within(span, self.now, |point| point.desired);
        self.tasks.running.min(asked)
    }

    /// Returns the workers of all running tasks.
    pub fn workers(&self) -> f64 {
        self.concurrency.workers(self.tasks.running)
    }

    /// Returns the learnt concurrency or the entry's, whichever is higher. Idle workers make the learnt one too low.
    pub fn highest_concurrency(&self) -> f64 {
        self.concurrency.0.max(self.rules.concurrency.into())
    }

    /// Returns true if enough messages wait to fill a task. A task that polls in rounds does less with fewer.
    pub fn is_saturated(&self) -> bool {
        self.waiting_for_any_task() >= self.highest_concurrency()
    }

    /// Returns the waiting messages that show a lack of tasks.
    ///
    /// One that a worker has prefetched may wait while other tasks are idle. But where jobs are hidden, it is the only sign.
    pub fn waiting_for_any_task(&self) -> f64 {
        let reading = &self.reading;
        if reading.shows_jobs() {
            reading.waiting - reading.prefetched
        } else {
            reading.waiting
        }
    }

    /// Returns the running tasks that the messages in flight would fill, unless jobs may run that are not in flight.
    pub fn filled_tasks(&self) -> Option<f64> {
        let tasks = self.reading.in_flight.upper_bound()? / self.concurrency.0;
        Some(tasks.min(self.tasks.running.into()))
    }

    /// Returns the tasks that an earlier point's messages in flight would fill, at today's concurrency.
    pub fn filled_tasks_at(&self, point: &Point) -> f64 {
        point.in_flight / self.concurrency.0
    }

    /// Returns how long a message of this age may wait in all.
    pub fn allowed_wait(&self, max_wait: Seconds, age: Seconds) -> Seconds {
        self.cutoff
            .map_or(max_wait, |cutoff| max_wait.min(cutoff.allowed_wait(age)))
    }

    /// Returns the age from which a waiting message is overdue.
    pub fn overdue_from(&self, max_wait: Seconds) -> Seconds {
        Cutoff::overdue_from(self.cutoff, max_wait)
    }
}
