//! The result of `simulate` or `backtest`: headroom's run, and the runs beside it.

mod chart;
mod report;
mod text;

use std::path::Path;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::output::{Output, percent, progress};
use crate::control::Span;
use crate::control::policy::Policy;
use crate::sim::peers::{Peer, TRIALS};
use crate::sim::{Scenario, Score};

const PEER_NOTE: &str = "The peers are models, written from their published rules. Each has the cheapest setting found \
                         that keeps the promise on this very traffic; headroom is told only its configuration.";

#[derive(Serialize)]
pub struct Study {
    /// Left out of the JSON, which depends on the traffic and not on the name of its file.
    #[serde(skip)]
    title: String,
    start: Timestamp,
    minutes: usize,
    max_wait: f64,
    percentile: f64,
    service_time: f64,
    startup_time: f64,
    concurrency: u32,
    seed: u64,
    #[serde(flatten)]
    ours: Priced,
    pub actual: Option<Actual>,
    peers: Vec<Modelled>,
    other_promises: Vec<OtherPromise>,
    pub assumptions: Vec<String>,
}

#[derive(Serialize)]
struct Priced {
    #[serde(flatten)]
    score: Score,
    dollars: Option<f64>,
}

#[derive(Serialize)]
pub struct Actual {
    pub on_time: Option<f64>,
    pub task_hours: f64,
    pub dollars: f64,
}

#[derive(Serialize)]
struct Modelled {
    model: Peer,
    setting: f64,
    #[serde(flatten)]
    run: Priced,
}

#[derive(Serialize)]
struct OtherPromise {
    max_wait: f64,
    #[serde(flatten)]
    run: Priced,
}

/// One line of a comparison, for the terminal and the page alike.
#[derive(Default, Serialize)]
struct Row {
    name: String,
    on_time: String,
    broken: bool,
    p95_wait: String,
    task_hours: f64,
    dollars: Option<String>,
    launches: String,
}

impl Priced {
    fn row(&self, name: String) -> Row {
        Row {
            name,
            on_time: percent(self.score.on_time),
            broken: !self.score.promise_kept,
            p95_wait: Span(self.score.p95_wait).to_string(),
            task_hours: self.score.task_hours,
            dollars: self.dollars.map(|dollars| format!("${dollars:.2}")),
            launches: self.score.launches.to_string(),
        }
    }
}

impl Study {
    /// `price` is in dollars a task-hour.
    pub fn run(title: String, scenario: &Scenario, compare: bool, other_waits: &[f64], price: Option<f64>) -> Self {
        let peers = if compare { &Peer::ALL[..] } else { &[] };
        let bar = &progress("Simulating", Some((1 + other_waits.len() + peers.len() * TRIALS) as u64));
        let priced = |score: Score| Priced { dollars: price.map(|price| price * score.task_hours), score };
        let run = |max_wait: f64| {
            let mut service = scenario.service.clone();
            if let Policy::Wait(promise) = &mut service.rules.policy {
                promise.max_wait = max_wait;
            }
            let score = Scenario { service: &service, max_wait, ..*scenario }.run(drop);
            bar.inc(1);
            priced(score)
        };
        let (ours, other_promises, peers) = std::thread::scope(|threads| {
            let tuning: Vec<_> =
                peers.iter().map(|&peer| (peer, threads.spawn(move || peer.tune(scenario, || bar.inc(1))))).collect();
            let others = other_waits.iter().map(|&max_wait| OtherPromise { max_wait, run: run(max_wait) });
            let peers = tuning.into_iter().map(|(model, thread)| {
                let (setting, score) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                Modelled { model, setting, run: priced(score) }
            });
            (run(scenario.max_wait), others.collect(), peers.collect())
        });
        let workers = scenario.workers;
        let model = format!(
            "Messages arrive at random within each minute and take {} on average (exponential). A task starts in about {}, \
             works on {} at once, and finishes them when stopped. Metrics are {} late.",
            Span(workers.service_time),
            Span(workers.startup_time),
            scenario.service.rules.concurrency,
            Span(workers.metric_lag as f64)
        );
        Self {
            title,
            start: Timestamp::from_second(scenario.traffic.start).unwrap_or_default(),
            minutes: scenario.traffic.minutes.len(),
            max_wait: scenario.max_wait,
            percentile: scenario.percentile,
            service_time: workers.service_time,
            startup_time: workers.startup_time,
            concurrency: scenario.service.rules.concurrency,
            seed: scenario.seed,
            ours,
            actual: None,
            peers,
            other_promises,
            assumptions: [model].into_iter().chain(compare.then(|| PEER_NOTE.into())).collect(),
        }
    }

    pub fn present(&self, report: Option<&Path>) -> anyhow::Result<Output> {
        let written = report.map(|path| {
            std::fs::write(path, report::page(self)?)
                .with_context(|| format!("cannot write the report {}", path.display()))
        });
        let failure = written.and_then(Result::err).map(|error| format!("{error:#}"));
        Ok(Output::new(text::summary(self), self)?.failing_with(failure))
    }

    fn promise(&self) -> String {
        format!("{}% of messages start within {}", self.percentile, Span(self.max_wait))
    }

    fn period(&self) -> String {
        let length = match self.minutes {
            minutes if minutes > 3 * 1440 => format!("{:.1} days", minutes as f64 / 1440.0),
            minutes => Span(minutes as f64 * 60.0).to_string(),
        };
        format!("{} messages in {length} from {} UTC", self.ours.score.messages, self.start.strftime("%Y-%m-%d %H:%M"))
    }

    /// What a time axis says at this share of the run.
    fn time_label(&self, share: f64) -> String {
        let time = self.start + jiff::SignedDuration::from_mins((self.minutes as f64 * share).round() as i64);
        time.strftime(if self.minutes > 1440 { "%b %d %H:%M" } else { "%H:%M" }).to_string()
    }

    fn comparison(&self) -> Vec<Row> {
        let actual = self.actual.as_ref().map(|actual| Row {
            name: "what really ran".into(),
            on_time: actual.on_time.map_or(String::new(), |share| format!("about {:.0}%", share * 100.0)),
            task_hours: actual.task_hours,
            dollars: Some(format!("${:.2}", actual.dollars)),
            ..Row::default()
        });
        let peers = self.peers.iter().map(|peer| peer.run.row(format!("{} (model)", peer.model.name())));
        [self.ours.row("headroom".into())].into_iter().chain(actual).chain(peers).collect()
    }

    fn promises(&self) -> Vec<Row> {
        let name = |max_wait| format!("{}% within {}", self.percentile, Span(max_wait));
        self.other_promises.iter().map(|other| other.run.row(name(other.max_wait))).collect()
    }
}
