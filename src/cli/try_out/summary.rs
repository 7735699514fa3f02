//! What a run came to.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::cli::output::{Output, percent};
use crate::config::ServiceConfig;
use crate::control::Memory;
use crate::local::Tally;
use crate::units::{MINUTE, Seconds};

/// The scaler's own count of late messages, added up over the run.
#[derive(Default)]
pub struct Lateness {
    tiers: Vec<Counts>,
    /// At some tick, messages may have been late where no figure showed them.
    is_unknown: bool,
    /// The seconds for which the queue could not be read.
    pub unread_seconds: u64,
}

#[derive(Default)]
struct Counts {
    first_tick: Option<i64>,
    last_tick: Option<i64>,
    late: f64,
    /// The jobs done, from the running total of a broker, and that total at the last tick.
    done: f64,
    last_total: f64,
    /// The jobs done in each minute, where the source itself counts them.
    done_by_minute: BTreeMap<i64, f64>,
    /// The running jobs and the overdue messages, which are not done but are known to be on time or late.
    unfinished: f64,
}

impl Lateness {
    /// Adds the tick that has just been remembered.
    pub fn add(&mut self, memories: &[Memory]) {
        self.tiers.resize_with(memories.len(), Counts::default);
        for (counts, memory) in self.tiers.iter_mut().zip(memories) {
            counts.add(memory);
            self.is_unknown |= memory.lateness.is_some_and(|lateness| lateness.is_unknown);
        }
    }

    /// Returns the share on time of the tier that did worst, unless that is unknown.
    fn on_time(&self) -> Option<f64> {
        let worst = self
            .tiers
            .iter()
            .filter_map(Counts::on_time)
            .reduce(f64::min);
        worst.filter(|_| !self.is_unknown)
    }
}

impl Counts {
    fn add(&mut self, memory: &Memory) {
        let (Some(point), Some(lateness)) = (memory.points.last(), memory.lateness) else {
            return;
        };
        let elapsed = Seconds::between(self.last_tick.unwrap_or(point.at), point.at);
        self.last_tick = Some(point.at);
        let first_tick = *self.first_tick.get_or_insert(point.at);
        self.late += point.late * (elapsed / MINUTE);
        self.unfinished = point.busy + lateness.counted;
        if let Some(total) = memory.totals.done() {
            self.done += (total - self.last_total).max(0.0);
            self.last_total = total;
        }
        let minutes = memory
            .minutes
            .iter()
            .filter(|minute| minute.start >= first_tick);
        self.done_by_minute
            .extend(minutes.filter_map(|minute| Some((minute.start, minute.done?))));
    }

    fn on_time(&self) -> Option<f64> {
        let done = if self.done > 0.0 {
            self.done
        } else {
            self.done_by_minute.values().sum()
        };
        (done > 0.0).then(|| (1.0 - self.late / (done + self.unfinished)).max(0.0))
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
                "unknown, since no finished job was counted, or some waits could not be seen".into()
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
