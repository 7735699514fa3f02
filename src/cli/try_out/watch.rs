//! The lines that show a run as it goes.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use crate::cli::output::harmless;
use crate::config::ServiceConfig;
use crate::formats::Record;
use crate::units::Seconds;

/// The time that the first worker gets to connect, before its absence is remarked on.
const FIRST_START: Duration = Duration::from_secs(15);

pub struct Screen {
    /// Standard output is kept for the JSON.
    uses_stderr: bool,
    opened: Instant,
    last_line: String,
    /// The errors, warnings and gaps of the last tick.
    last_remarks: Vec<String>,
}

impl Screen {
    /// Prints what is being run, and the headings.
    pub fn new(service: &ServiceConfig, uses_stderr: bool) -> io::Result<Self> {
        let screen = Self {
            uses_stderr,
            opened: Instant::now(),
            last_line: String::new(),
            last_remarks: Vec::new(),
        };
        let queues = Vec::from_iter(service.queues.iter().map(ToString::to_string)).join(", ");
        let promise = service.rules.promise().map_or(String::new(), |promise| {
            format!(
                ", so that {}% of messages start within {}",
                promise.percentile, promise.max_wait
            )
        });
        screen.say(&format!(
            "Scaling the workers of {queues} between {} and {}{promise}. Ctrl-C ends it.\n",
            service.bounds.min, service.bounds.max
        ))?;
        screen.say(&format!(
            "{:8}  {}",
            "time",
            columns(["waiting", "wait", "jobs", "tasks"], "reason")
        ))?;
        Ok(screen)
    }

    /// Prints a tick's line if it differs from the last one, and each remark that is new.
    pub fn show(&mut self, record: &Record, jobs: Option<f64>) -> io::Result<()> {
        let line = line(record, jobs);
        if line != self.last_line {
            let time = TimeZone::system()
                .to_datetime(record.time)
                .strftime("%H:%M:%S");
            self.say(&format!("{time}  {line}"))?;
            self.last_line = line;
        }
        let mut remarks = record.errors.clone();
        if self.opened.elapsed() >= FIRST_START {
            remarks.extend([&record.warnings[..], &record.gaps].concat());
        }
        for remark in &remarks {
            if !self.last_remarks.contains(remark) && *remark != record.why() {
                self.say(&format!("{:10}{remark}", ""))?;
            }
        }
        self.last_remarks = remarks;
        Ok(())
    }

    pub fn say(&self, text: &str) -> io::Result<()> {
        if self.uses_stderr {
            writeln!(io::stderr(), "{}", harmless(text))
        } else {
            writeln!(io::stdout(), "{}", harmless(text))
        }
    }
}

fn line(record: &Record, jobs: Option<f64>) -> String {
    let tasks = match record.counts() {
        Some((from, to)) if from != to => format!("{from} > {to}"),
        Some((count, _)) => count.to_string(),
        None => "?".into(),
    };
    let situation = record
        .situation
        .as_ref()
        .filter(|_| record.has_read_its_queue());
    let Some(estimate) = situation.map(|situation| &situation.estimate) else {
        return columns(["?", "?", "?", &tasks], &record.why());
    };
    let waiting = format!("{:.0}", estimate.waiting);
    let wait = Seconds(estimate.cohorts.oldest_wait().0.round()).to_string();
    let jobs = jobs.map_or("?".into(), |jobs| format!("{jobs:.0}"));
    columns([&waiting, &wait, &jobs, &tasks], &record.why())
}

fn columns([waiting, wait, jobs, tasks]: [&str; 4], reason: &str) -> String {
    format!("{waiting:>7}  {wait:>7}  {jobs:>5}  {tasks:>7}  {reason}")
}
