//! Judges whether a service that runs dry is ready to go live.
//!
//! The verdict is that of a replay: the recorded arrivals are played through the real scaler, with tasks like those that
//! the dry run measured. A replay's workers are healthy, so the verdict also looks for signs that the real
//! ones were not.

mod recording;
mod replay;
mod stalls;
#[cfg(test)]
mod tests;

use std::ops::Range as Indices;

use jiff::Timestamp;
use serde::Serialize;

use super::output::percent;
use crate::cloudwatch::counters::Origin;
use crate::config::ServiceConfig;
use crate::control::StopFacts;
use crate::failure::Answer;
use crate::metrics::Metrics;
use crate::series::Range;
use crate::sim::{MOST_WORKERS, Rerun, Score};
use crate::units::{MINUTE, Seconds};
use recording::{RecordedMinute, Recording, median};
use replay::Replay;

/// The minutes of the stretch that is replayed.
pub const DAY_MINUTES: usize = 1440;
/// The stretch is sought within this many seconds before the end of the period.
const SEARCHED: i64 = 7 * 86_400;
/// The queue must have been read in this share of the stretch's minutes.
const LEAST_READ: f64 = 0.95;
/// A stretch with more messages is shortened, down to `LEAST_MINUTES`, so that its replay stays quick.
const MOST_MESSAGES: f64 = 10e6;
const LEAST_MINUTES: usize = 120;
/// A minute's mean of jobs falls short of its peak, so a task is trusted with this many times the jobs it was seen to run.
const TRUSTED: f64 = 1.25;

/// A service that runs dry, with what is known of it besides its metrics.
pub struct Candidate<'a> {
    pub config: &'a ServiceConfig,
    pub account: Option<&'a str>,
    pub namespace: &'a str,
    pub stop: StopFacts,
    /// The jobs that a task runs at once, where a broker's workers say so.
    pub workers_concurrency: Option<u32>,
    /// The minutes for which the dry run must have lasted.
    pub day_minutes: usize,
}

#[derive(Debug, Serialize)]
pub struct Readiness {
    pub ready: bool,
    /// The verdict and its reason, in sentences.
    pub verdict: String,
    /// It is `None` if the dry run saw too little for a replay.
    pub replay: Option<Replayed>,
}

/// The figures of the stretch that was replayed.
#[derive(Debug, Serialize)]
pub struct Replayed {
    pub start: Timestamp,
    pub hours: f64,
    pub messages: u64,
    /// The share of messages that headroom would have started on time, from 0 to 1.
    pub on_time: f64,
    pub task_hours: f64,
    /// The task-hours that the other scaler ran.
    pub actual_task_hours: f64,
}

impl Candidate<'_> {
    /// Judges the dry run from `start` to `end`, in seconds since 1970.
    pub async fn judge(&self, metrics: &dyn Metrics, start: i64, end: i64) -> Answer<Readiness> {
        let origin = Origin {
            tier: &self.config.last_tier(),
            account: self.account,
            namespace: self.namespace,
        };
        let period = MINUTE.whole();
        let range = Range {
            start: start.max(end - SEARCHED) / period * period,
            end,
            period,
        };
        let recording = Recording::read(metrics, origin, range).await?;
        Ok(match self.prepare(&recording) {
            Ok(replay) => self.judge_replay(&replay),
            Err(verdict) => Readiness {
                ready: false,
                verdict,
                replay: None,
            },
        })
    }

    /// Returns the replay of the busiest day, or the verdict if the dry run saw too little for one.
    fn prepare<'a>(&self, recording: &'a Recording) -> Result<Replay<'a>, String> {
        let minutes = recording.whole();
        let least_read = (LEAST_READ * self.day_minutes as f64) as usize;
        let Some(day) = busiest(minutes, self.day_minutes, least_read) else {
            return Err(too_little_read(minutes, self.day_minutes, least_read));
        };
        let day_minutes = &minutes[day.clone()];
        let span = length(day.len());
        let sent = total(day_minutes, |minute| minute.sent);
        let shows_messages = day_minutes.iter().any(|minute| minute.busy > 0.0);
        if sent == 0.0 && shows_messages && day_minutes.iter().all(|minute| minute.done.is_none()) {
            return Err(format!(
                "NOT READY: workers were busy, but in {span} the broker gave no count of messages or jobs, so there is nothing \
                 to replay. Run headroom check to see which figures are missing."
            ));
        }
        if !day_minutes.iter().any(RecordedMinute::shows_work) {
            let waiting = day_minutes
                .iter()
                .filter_map(|minute| minute.waiting)
                .fold(0.0, f64::max);
            if waiting + sent > 0.0 {
                return Err(format!(
                    "NOT READY: no job was done in {span}, although up to {waiting:.0} messages waited and {sent:.0} arrived. \
                     Make sure that this service's workers run and take from this queue."
                ));
            }
        }
        if sent == 0.0 {
            return Err(format!(
                "NOT READY: no message arrived in {span}, so there is nothing to replay. \
                 Make sure that the entry names the right queue, and let it run dry on a day with traffic."
            ));
        }
        let mut stretch = day;
        while stretch.len() / 2 >= LEAST_MINUTES
            && total(&minutes[stretch.clone()], |minute| minute.sent) > MOST_MESSAGES
        {
            let Some(half) = busiest(&minutes[stretch.clone()], stretch.len() / 2, 0) else {
                break;
            };
            stretch = stretch.start + half.start..stretch.start + half.end;
        }
        Replay::new(recording, stretch, self.config, self.stop).ok_or_else(|| {
            format!(
                "NOT READY: {sent:.0} messages arrived in {span}, but the scaler could not measure how long a job takes. \
                 State service_time in the entry, and let it run dry for another day."
            )
        })
    }

    fn judge_replay(&self, replay: &Replay) -> Readiness {
        let minutes = replay.minutes();
        let concurrency = self.concurrency(minutes);
        let rerun = replay.play(concurrency);
        let hours = minutes.len() as f64 / 60.0;
        let counts = Vec::from_iter(minutes.iter().filter_map(|minute| minute.tasks));
        let replayed = Replayed {
            start: Timestamp::from_second(replay.queues[0].traffic.start).unwrap_or_default(),
            hours,
            messages: rerun.score.messages,
            on_time: rerun.score.on_time,
            task_hours: rerun.score.task_hours,
            actual_task_hours: counts.iter().sum::<f64>() / counts.len().max(1) as f64 * hours,
        };
        let objection = self
            .broken_promise(replay, &rerun, concurrency)
            .or_else(|| stalls::objection(replay, &rerun, concurrency))
            .or_else(|| self.unproven_concurrency(replay, &rerun, concurrency));
        let ready = objection.is_none();
        let finding = objection.unwrap_or_else(|| {
            format!(
                "READY: with a concurrency of {concurrency}, headroom would have started {}, with {:.1} tasks on average where {:.1} ran.",
                self.outcome(replay, &rerun.score),
                replayed.task_hours / hours,
                replayed.actual_task_hours / hours,
            )
        });
        let verdict = format!(
            "{finding} The replay covers the {} from {} UTC, with {} messages, jobs of {} and a start-up time of {}.",
            length(minutes.len()),
            replayed.start.strftime("%b %d %H:%M"),
            replayed.messages,
            replay.workers.service_time,
            replay.workers.startup_time,
        );
        Readiness {
            ready,
            verdict,
            replay: Some(replayed),
        }
    }

    /// Returns the jobs that a task runs at once: by the workers' word, the entry, or the scaler's last hour of work.
    fn concurrency(&self, minutes: &[RecordedMinute]) -> u32 {
        const LAST_HOUR: usize = 60;
        let rules = &self.config.rules;
        let working = minutes.iter().rev().filter(|minute| minute.shows_work());
        let learnt = median(
            working
                .take(LAST_HOUR)
                .map(|minute| minute.concurrency.unwrap_or(1.0)),
        );
        match (self.workers_concurrency, learnt) {
            (Some(jobs), _) => jobs.max(1),
            (None, Some(jobs)) if rules.finds_concurrency => jobs as u32,
            _ => rules.concurrency,
        }
    }

    /// Describes the share on time of the queue that came nearest to breaking its promise, or broke it by most.
    fn outcome(&self, replay: &Replay, score: &Score) -> String {
        let on_time = |queue: usize| {
            score
                .queues
                .get(queue)
                .map_or(score.on_time, |queue| queue.on_time)
        };
        let slack = |queue: usize| on_time(queue) - replay.queues[queue].percentile / 100.0;
        let worst = (0..replay.queues.len())
            .min_by(|&a, &b| slack(a).total_cmp(&slack(b)))
            .unwrap_or(0);
        let place = if replay.queues.len() > 1 {
            format!(" in {}", self.config.queues[worst].name)
        } else {
            String::new()
        };
        let queue = &replay.queues[worst];
        let aim = if self.config.rules.promise().is_some() {
            "the promise"
        } else {
            "the default promise"
        };
        format!(
            "{} of the messages{place} within {} ({aim} is {}%)",
            percent(on_time(worst)),
            queue.max_wait,
            queue.percentile
        )
    }

    /// Returns the verdict if the replay broke a promise.
    fn broken_promise(&self, replay: &Replay, rerun: &Rerun, concurrency: u32) -> Option<String> {
        if rerun.score.passed_limit {
            return Some(format!(
                "NOT READY: the replay wanted more than {MOST_WORKERS} workers, which is more than it can play. Check the entry's concurrency and max_tasks."
            ));
        }
        if rerun.score.promise_kept {
            return None;
        }
        let most = self.config.whole_bounds().max;
        let at_maximum = rerun.tasks.iter().filter(|&&tasks| tasks >= most).count();
        let mut remedy = if at_maximum > 0 {
            format!(
                "It was at its maximum of {most} for {}. Raise max_tasks.",
                length(at_maximum)
            )
        } else {
            "Its tasks came too late. Raise min_tasks or max_wait, or add a schedule for the busy hours.".into()
        };
        if self.config.rules.finds_concurrency && self.workers_concurrency.is_none() {
            remedy += " If a task can run more jobs at once than were seen, state its concurrency.";
        }
        Some(format!(
            "NOT READY: with a concurrency of {concurrency}, headroom would have started only {}. {remedy}",
            self.outcome(replay, &rerun.score)
        ))
    }

    /// Returns the verdict if the maximum is enough only for a stated concurrency that no task has shown.
    fn unproven_concurrency(
        &self,
        replay: &Replay,
        rerun: &Rerun,
        concurrency: u32,
    ) -> Option<String> {
        if self.workers_concurrency.is_some() || self.config.rules.finds_concurrency {
            return None;
        }
        let jobs_a_task = |minute: &RecordedMinute| Some(minute.busy / minute.tasks?.max(1.0));
        let shown = replay
            .minutes()
            .iter()
            .filter_map(jobs_a_task)
            .fold(1.0, f64::max)
            .ceil();
        let trusted = (shown * TRUSTED) as u32;
        let peak_workers = u64::from(*rerun.tasks.iter().max()?) * u64::from(concurrency);
        let has_room =
            u64::from(self.config.whole_bounds().max) * u64::from(trusted) >= peak_workers;
        if trusted >= concurrency || has_room {
            return None;
        }
        let score = replay.play(trusted).score;
        if score.promise_kept {
            return None;
        }
        Some(format!(
            "NOT READY as far as it saw: the entry states a concurrency of {concurrency}, but the most that a task was seen to run is {shown}. \
             With {trusted}, headroom would have started only {}. If the workers' own setting is {concurrency}, you can go live. \
             Otherwise correct it and raise max_tasks.",
            self.outcome(replay, &score)
        ))
    }
}

/// Returns the stretch of up to `length` minutes with the most messages, among those in which the queue was read in
/// `least_read` minutes. Among equal ones it returns the latest.
fn busiest(minutes: &[RecordedMinute], length: usize, least_read: usize) -> Option<Indices<usize>> {
    let length = length.min(minutes.len());
    let mut read = vec![0];
    let mut sent = vec![0.0];
    for (index, minute) in minutes.iter().enumerate() {
        read.push(read[index] + usize::from(minute.waiting.is_some()));
        sent.push(sent[index] + minute.sent.round());
    }
    (0..=minutes.len() - length)
        .map(|first| first..first + length)
        .filter(|stretch| read[stretch.end] - read[stretch.start] >= least_read)
        .max_by_key(|stretch| (sent[stretch.end] - sent[stretch.start]) as u64)
}

/// Returns the verdict on a dry run that has not read its queue for a day.
fn too_little_read(minutes: &[RecordedMinute], day_minutes: usize, least_read: usize) -> String {
    /// The newest minutes are not readable yet.
    const LAG: usize = 5;
    let first_tick = minutes.iter().position(|minute| minute.tasks.is_some());
    let last_day = minutes.len().saturating_sub(day_minutes);
    let Some(first_tick) = first_tick else {
        return "TOO EARLY: the last week of this period has no minute of the dry run. CloudWatch keeps single minutes for 15 days, \
                so ask for a recent day."
            .into();
    };
    let minutes = &minutes[first_tick.max(last_day)..];
    let unread = minutes
        .iter()
        .filter(|minute| minute.waiting.is_none())
        .count();
    if unread > LAG + minutes.len() / 20
        || (minutes.len() >= day_minutes && minutes.len() - unread < least_read)
    {
        return format!(
            "NOT READY: the scaler could not read the queue in {unread} of the last {} minutes. Run headroom check.",
            minutes.len()
        );
    }
    format!(
        "TOO EARLY: this period has {} of the dry run, and a verdict takes {}. Let it run dry for a whole working day.",
        length(minutes.len()),
        length(day_minutes)
    )
}

fn total(minutes: &[RecordedMinute], figure: fn(&RecordedMinute) -> f64) -> f64 {
    minutes.iter().fold(0.0, |sum, minute| sum + figure(minute))
}

fn length(minutes: usize) -> Seconds {
    MINUTE * minutes as f64
}
