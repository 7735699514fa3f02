//! What a tick knows of a queue and its workers, whatever kind of queue it is.

use super::concurrency::Concurrency;
use super::figure::Figure;
use super::memory::{Memory, Point, SAME_TICK, points_of};
use super::minute::Minute;
use super::pace::Pace;
use super::rules::Rules;
use super::sample::Prefetch;
use super::start_by::Cutoff;
use crate::units::{MINUTE, Rate, Seconds};

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub reading: Reading,
    pub tasks: Tasks,
    pub concurrency: Concurrency,
    /// The count that minimums and a pin ask for.
    pub least: u32,
    pub pace: Pace,
    pub outlook: Outlook,
    pub cutoff: Option<Cutoff>,
    /// The load and the backlog of the queues that workers take from first.
    pub load_ahead: f64,
    pub waiting_ahead: f64,
    /// These are all of the service's queues, so its workers have no other work.
    pub is_whole: bool,
    /// There are signs that some messages in flight are no jobs.
    pub may_have_parked: bool,
    /// More tasks could have been run, so a late message says something about the margin.
    pub in_charge: bool,
    pub memory: &'a Memory,
}

impl<'a> Observation<'a> {
    pub fn age(&self, at: i64) -> Seconds {
        Seconds::between(at, self.now)
    }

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
        self.pace.reaction_time(self.rules.tuning) + self.reading.lag
    }

    /// Returns the time that counts as recent.
    pub fn recent(&self) -> Seconds {
        MINUTE * self.rules.tuning.measured_minutes as f64
    }

    /// Returns the points of so long a time before now, newest first.
    pub fn lately(&self, span: Seconds) -> impl Iterator<Item = &'a Point> + use<'a> {
        let since = self.now - span.0 as i64;
        self.memory
            .points
            .iter()
            .rev()
            .take_while(move |point| point.at >= since)
    }

    /// Returns the service time as the last tick left it, or zero while it is unknown.
    pub fn job_length(&self) -> Seconds {
        self.memory.service_time().unwrap_or_default()
    }

    pub fn most_tasks(&self, span: Seconds) -> u32 {
        let points = self.lately(span).chain(self.memory.points.last());
        points
            .map(|point| point.running)
            .fold(self.tasks.running.max(self.tasks.surplus), u32::max)
    }

    pub fn fewest_tasks(&self, span: Seconds) -> u32 {
        let running = self.lately(span).map(|point| point.running);
        running.fold(self.tasks.running, u32::min)
    }

    /// Returns the tasks that could take messages when the source's figures were taken.
    pub fn ready_tasks(&self) -> u32 {
        self.ready_tasks_at(self.now, self.tasks.running)
    }

    pub fn ready_tasks_at(&self, at: i64, running: u32) -> u32 {
        let stated = self
            .rules
            .promise()
            .and_then(|promise| promise.startup_time);
        let loading = if stated.is_some() {
            Seconds::ZERO
        } else {
            self.memory.boot_time
        };
        let loaded = self
            .memory
            .least_within(loading + self.reading.lag, at, |point| point.running);
        let started = self
            .memory
            .least_within(stated.unwrap_or_default(), at, |point| point.desired);
        running.min(loaded).min(started)
    }

    /// Returns the running tasks that were asked for at least a start-up time ago.
    pub fn started_tasks(&self) -> u32 {
        let asked = self
            .memory
            .least_within(self.pace.startup_time, self.now, |point| point.desired);
        self.tasks.running.min(asked)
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

    /// Returns true if enough messages wait to fill a task. A task that polls in rounds does less with fewer.
    pub fn is_saturated(&self) -> bool {
        self.reading.waiting >= self.most_jobs_a_task()
    }

    /// Returns the learnt concurrency or the entry's, whichever is higher. Idle workers make the learnt one too low.
    pub fn most_jobs_a_task(&self) -> f64 {
        self.concurrency.0.max(self.rules.concurrency.into())
    }

    /// Returns true if there has been more to do than the tasks took, or if deliveries keep coming back.
    pub fn had_backlog_within(&self, span: Seconds) -> bool {
        self.is_saturated()
            || self.lately(span).any(|point| point.saturated > 0.0)
            || self.deliveries_fail()
    }

    /// Returns the tasks that the messages in flight would fill, unless jobs may run that are not in flight.
    pub fn tasks_holding_messages(&self) -> Option<f64> {
        let tasks = self.reading.in_flight.or_zero() / self.concurrency.0;
        self.reading
            .shows_jobs()
            .then(|| tasks.min(self.tasks.running.into()))
    }

    /// Returns true if clearly more messages were received than were done, in the newest minute that has both counts.
    pub fn deliveries_fail(&self) -> bool {
        let mut minutes = self.memory.minutes.iter().rev();
        let newest = minutes.find(|minute| minute.received.is_some() && minute.done.is_some());
        newest.is_some_and(|minute| self.mostly_came_back(minute))
    }

    /// Returns true if clearly more messages were received than were done, or began in workers that were free.
    pub fn mostly_came_back(&self, minute: &Minute) -> bool {
        let tuning = self.rules.tuning;
        let jobs = |point: &Point| {
            point
                .in_flight
                .min(point.concurrency.workers(point.running))
        };
        let points = points_of(&self.memory.points, minute).unwrap_or_default();
        let begun = points
            .first()
            .zip(points.last())
            .map_or(0.0, |(first, last)| (jobs(last) - jobs(first)).max(0.0));
        minute
            .received
            .zip(minute.done)
            .is_some_and(|(received, done)| {
                received > (done + begun) * tuning.clear_factor + tuning.chance_in(received + done)
            })
    }

    /// Returns true if the newest age that the source has reported is more than a wait and so many job lengths explain.
    pub fn has_message_older_than(&self, jobs: f64) -> bool {
        let mut minutes = self.memory.minutes.iter().rev();
        minutes
            .find(|minute| minute.oldest_age.is_some())
            .is_some_and(|minute| {
                let points = &self.memory.points;
                let next = points.partition_point(|point| point.at < minute.end());
                points
                    .get(next)
                    .or(points.last())
                    .is_some_and(|point| self.is_older_than(jobs, minute, point))
            })
    }

    /// Returns the same of any minute. `point` is at that minute's end.
    pub fn is_older_than(&self, jobs: f64, minute: &Minute, point: &Point) -> bool {
        let (Some(age), Some(job)) = (minute.oldest_age, point.service_time) else {
            return false;
        };
        let wait = job * (point.waiting / point.busy.max(1.0));
        age > MINUTE + wait * self.rules.tuning.clear_factor + job * jobs
    }
}

/// A queue right now, as far as its source can be believed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Messages that are due, and that the source knows no worker to have begun.
    pub waiting: f64,
    /// There may be any number more.
    pub is_capped: bool,
    /// Of the waiting messages, those that are in a worker's hand, where no new task can take them.
    pub in_hand: f64,
    /// Messages that are handed out. As a count of the running jobs, it is exact, a bound or unknown.
    pub in_flight: Figure,
    pub prefetch: Prefetch,
    /// The most jobs that may be running, for all that the source can tell.
    pub most_jobs: f64,
    /// The source shows neither the running jobs nor that any begin, so an empty queue says nothing about them.
    pub is_blind: bool,
    /// Messages in flight that are no jobs and need a task all the same, such as orphans, which only a worker puts back.
    pub stranded: f64,
    /// Messages that are not due yet.
    pub delayed: f64,
    /// Of the waiting message that has waited longest.
    pub oldest_age: Option<Seconds>,
    /// Where that is not known: how long some message has waited at least.
    pub least_wait: Seconds,
    /// A first figure for the service time.
    pub timed: Option<Seconds>,
    /// The most jobs that the queue lets run at once.
    pub limit: Option<f64>,
    /// The worker processes, and the jobs that each runs at once.
    pub processes: Option<(u32, u32)>,
    /// How old the figures may be.
    pub lag: Seconds,
    /// For how long a failed message stays in flight.
    pub visibility_timeout: Seconds,
    /// Messages begin in order only within their group.
    pub has_groups: bool,
    pub loses_cut_jobs: bool,
    /// The source has no trace of the queue, so its name may be wrong.
    pub never_seen: bool,
}

impl Reading {
    pub fn counts_jobs(&self) -> bool {
        self.in_flight.exact().is_some()
    }

    /// Returns true if every running job is among the messages in flight.
    pub fn shows_jobs(&self) -> bool {
        matches!(self.in_flight, Figure::Exact(_) | Figure::AtMost(_))
    }

    pub fn is_pushed(&self) -> bool {
        self.prefetch == Prefetch::Pushed
    }

    pub fn is_empty(&self) -> bool {
        self.waiting + self.in_flight.or_zero() + self.stranded == 0.0
    }
}

/// A target's counts right now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tasks {
    pub desired: u32,
    /// With those that are surplus, and have not gone yet.
    pub running: u32,
    /// Tasks that exist beside the desired ones: they are stopping, or about to.
    pub surplus: u32,
    /// Since an unfinished deployment began.
    pub rollout_age: Option<Seconds>,
    /// The age of the oldest task, where that has been looked up.
    pub oldest: Option<Seconds>,
    /// It carries the tag `headroom:paused`.
    pub paused_by_tag: bool,
}

impl Tasks {
    /// What exists beyond the desired count. A higher count may launch new tasks beside these.
    pub fn beyond_desired(&self) -> u32 {
        self.surplus.max(self.running.saturating_sub(self.desired))
    }
}

/// What weeks of the queue's history come to for this tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// What recurring traffic is about to add.
    pub rise: Rate,
    /// Of the cycle that expects the rise.
    pub period: Option<Seconds>,
    /// The mean of the last day.
    pub usual: Option<Rate>,
    /// Of the last day's messages, those that came after half an hour of silence.
    pub waking_share: f64,
}
