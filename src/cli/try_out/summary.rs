//! What a run came to.

use std::time::Duration;

use serde::Serialize;

use crate::cli::output::{Output, percent};
use crate::config::ServiceConfig;
use crate::control::{Memory, Minute};
use crate::local::Tally;
use crate::units::Seconds;

/// The scaler's own count of late messages, over the whole run. Its memory goes back only an hour.
#[derive(Default)]
pub struct Lateness {
    /// Every tick and every minute of each tier.
    tiers: Vec<Memory>,
    /// At some tick, messages may have been late where no figure showed them.
    is_unknown: bool,
    /// The seconds for which the queue could not be read.
    pub unread_seconds: u64,
}

impl Lateness {
    /// Adds the tick that has just been remembered.
    pub fn add(&mut self, memories: &[Memory]) {
        self.tiers.resize_with(memories.len(), Memory::default);
        for (run, memory) in self.tiers.iter_mut().zip(memories) {
            if let Some(point) = memory.points.last()
                && run.points.last().is_none_or(|last| last.at < point.at)
            {
                run.points.push(*point);
            }
            for minute in &memory.minutes {
                *Minute::entry(&mut run.minutes, minute.start) = *minute;
            }
            self.is_unknown |= memory.lateness.is_none_or(|lateness| lateness.is_unknown);
        }
    }

    /// Returns the share on time of the tier that did worst, unless no whole minute with a message was counted.
    fn on_time(&self) -> Option<f64> {
        let share = |run: &Memory| {
            let (first, last) = (run.points.first()?, run.points.last()?);
            run.minutes.iter().find(|minute| minute.done.is_some())?;
            run.share_on_time(Seconds::between(first.at, last.at) + Seconds(60.0), last.at)
        };
        let worst = self.tiers.iter().filter_map(share).reduce(f64::min);
        worst.filter(|_| !self.is_unknown)
    }
}

#[derive(Serialize)]
pub struct Summary {
    seconds: u64,
    unread_seconds: u64,
    /// From 0 to 1, or `None` if it is unknown.
    on_time: Option<f64>,
    #[serde(skip)]
    max_wait: Option<Seconds>,
    /// The jobs that scale-ins are estimated to have cut off.
    jobs_cut_off: u32,
    /// The same for the stop of all processes at the end.
    jobs_cut_off_at_end: u32,
    process_minutes: f64,
    most_processes: u32,
    scaled_in: u32,
    timed_out: u32,
    killed_by_term: u32,
}

impl Summary {
    /// `while_scaling` is the tally just before the last processes were stopped, and `in_all` the one after.
    pub fn new(
        service: &ServiceConfig,
        lateness: &Lateness,
        lasted: Duration,
        while_scaling: Tally,
        in_all: Tally,
    ) -> Self {
        Self {
            seconds: lasted.as_secs(),
            unread_seconds: lateness.unread_seconds,
            on_time: lateness.on_time(),
            max_wait: service.rules.promise().map(|promise| promise.max_wait),
            jobs_cut_off: while_scaling.jobs_cut_off.ceil() as u32,
            jobs_cut_off_at_end: (in_all.jobs_cut_off - while_scaling.jobs_cut_off).ceil() as u32,
            process_minutes: (in_all.process_seconds / 6.0).round() / 10.0,
            most_processes: in_all.most_at_once,
            scaled_in: while_scaling.stopped,
            timed_out: in_all.timed_out,
            killed_by_term: in_all.killed_by_term,
        }
    }

    pub fn output(&self) -> anyhow::Result<Output> {
        let on_time = match (self.on_time, self.max_wait) {
            (Some(share), Some(max_wait)) => format!(
                "{} started within {max_wait}, by the scaler's count",
                percent(share)
            ),
            (_, None) => "unknown, since the entry makes no promise".into(),
            (None, _) => {
                "unknown, since the scaler saw no whole minute of messages and their waits".into()
            }
        };
        let mut lines = vec![
            format!("\nRan for          {}", Seconds(self.seconds as f64)),
            format!("On time          {on_time}"),
            format!("Jobs cut off     {}", self.cuts()),
            format!(
                "Process-minutes  {:.1}, with up to {} at once",
                self.process_minutes, self.most_processes
            ),
        ];
        if self.unread_seconds > 0 {
            let unread = Seconds(self.unread_seconds as f64);
            lines.push(format!(
                "\nThe queue could not be read for {unread}, and these figures leave that time out."
            ));
        }
        if self.timed_out > 0 {
            lines.push(format!(
                "\n{} of the processes did not end in time after TERM. Longer timeouts would let their jobs finish.",
                self.timed_out
            ));
        }
        if self.killed_by_term > 0 {
            lines.push(format!(
                "\nTERM killed {} of the processes outright. Have the worker handle it, and have a wrapper start it with exec.",
                self.killed_by_term
            ));
        }
        Output::new(lines.join("\n"), self)
    }

    fn cuts(&self) -> String {
        let by_scale_ins = match self.jobs_cut_off {
            0 => "none by scale-ins".into(),
            jobs => format!("about {jobs} by scale-ins"),
        };
        match self.jobs_cut_off_at_end {
            0 => by_scale_ins,
            jobs => format!("{by_scale_ins}, and about {jobs} when the run ended"),
        }
    }
}
