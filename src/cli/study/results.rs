//! The runs of a study, as figures and as rows.

use jiff::Timestamp;
use serde::Serialize;

use super::runs::{Modelled, OtherPromise, Priced, Remedied, Runs, TRIED_BUDGET};
use crate::cli::output::{percent, progress};
use crate::control::Remedy;
use crate::sim::peers::{Peer, TRIALS};
use crate::sim::{MOST_WORKERS, Scenario, Shield};
use crate::units::Seconds;

const PEER_NOTE: &str = "The peers are models, written from their published rules. Each has the cheapest setting found \
                         that keeps the promise on this very traffic, however many jobs it cuts off; headroom is told only its \
                         configuration.";

#[derive(Serialize)]
pub struct Study {
    /// Left out of the JSON, which depends on the traffic and not on the name of its file.
    #[serde(skip)]
    pub(super) title: String,
    pub(super) start: Timestamp,
    pub(super) minutes: usize,
    pub(super) max_wait: Seconds,
    pub(super) percentile: f64,
    pub(super) service_time: Seconds,
    pub(super) startup_time: Seconds,
    pub(super) stop_timeout: Seconds,
    pub(super) concurrency: u32,
    pub(super) seed: u64,
    #[serde(flatten)]
    pub(super) ours: Priced,
    pub actual: Option<Actual>,
    pub(super) peers: Vec<Modelled>,
    pub(super) other_promises: Vec<OtherPromise>,
    /// What the run would have been with each, where its guard cost much.
    pub(super) remedies: Vec<Remedied>,
    pub rushes_last_year: Vec<Rush>,
    /// A line for each, where each queue has a promise.
    #[serde(skip)]
    pub(super) each_queue: Vec<String>,
    pub assumptions: Vec<String>,
}

#[derive(Serialize)]
pub struct Actual {
    pub on_time: Option<f64>,
    /// Never known: AWS does not count them.
    pub interrupted: Option<u64>,
    pub task_hours: f64,
    pub dollars: f64,
}

/// One of last year, whose date is ahead.
#[derive(Debug, Serialize)]
pub struct Rush {
    pub start: Timestamp,
    pub hours: i64,
    pub messages_an_hour: f64,
    /// For the same date this year.
    pub schedule: String,
}

/// One line of a comparison, for the terminal and the page alike.
#[derive(Default, Serialize)]
pub struct Row {
    pub(super) name: String,
    pub(super) on_time: String,
    pub(super) broken: bool,
    pub(super) cut_off: String,
    pub(super) p95_wait: String,
    pub(super) task_hours: f64,
    pub(super) dollars: Option<String>,
    pub(super) launches: String,
}

impl Priced {
    pub(super) fn row(&self, name: String) -> Row {
        Row {
            name,
            on_time: percent(self.score.on_time),
            broken: !self.score.promise_kept,
            cut_off: self.score.interrupted.to_string(),
            p95_wait: Seconds(self.score.p95_wait).to_string(),
            task_hours: self.score.task_hours,
            dollars: self.dollars.map(|dollars| format!("${dollars:.2}")),
            launches: self.score.launches.to_string(),
        }
    }
}

impl Study {
    /// `price` is in dollars a task-hour.
    pub fn run(
        title: String,
        scenario: &Scenario,
        compare: bool,
        other_waits: &[Seconds],
        price: Option<f64>,
    ) -> anyhow::Result<Self> {
        let (runs, models) = (
            Runs { scenario, price },
            if compare { &Peer::ALL[..] } else { &[] },
        );
        let service = scenario.service;
        runs.ensure_within_limit(
            service.rules.workers(service.whole_bounds().min) > MOST_WORKERS.into(),
        )?;
        let bar = progress(
            "Simulating",
            Some((1 + other_waits.len() + models.len() * TRIALS) as u64),
        );
        let (ours, remedies) = runs.ours();
        runs.ensure_within_limit(ours.score.passed_limit)?;
        bar.inc(1);
        let remedies = runs.each(remedies, |remedy| runs.remedied(remedy));
        let other_promises = runs.each(other_waits, |&max_wait| {
            let run = runs.other_promise(max_wait);
            bar.inc(1);
            run
        });
        let peers = runs.each(models, |&model| runs.peer(model, || bar.inc(1)));
        let mut others = (remedies.iter().map(|other| &other.run))
            .chain(other_promises.iter().map(|other| &other.run))
            .chain(peers.iter().map(|other| &other.run));
        runs.ensure_within_limit(others.any(|run| run.score.passed_limit))?;

        let (workers, queue, concurrency) = (
            scenario.workers,
            scenario.last(),
            scenario.service.rules.concurrency,
        );
        let stopping = match workers.shield {
            Shield::None => {
                format!(
                    "is killed {} after it is stopped; a job that is cut off is done again",
                    workers.stop_timeout
                )
            }
            Shield::Protection => "is protected while it has a job".into(),
            Shield::Agent => "finishes its jobs before it leaves".into(),
        };
        let together = if workers.clump > 1 {
            format!(", {} at a time,", workers.clump)
        } else {
            String::new()
        };
        let shape = if workers.variation.is_some() {
            "log-normal"
        } else {
            "exponential"
        };
        let mut assumptions = vec![format!(
            "Messages arrive at random within each minute{together} and take {} on average ({shape}). A task starts in about {}, \
             works on {concurrency} at once, and {stopping}. Metrics are {} late.",
            workers.service_time, workers.startup_time, workers.metric_lag
        )];
        assumptions.extend(price.map(|_| {
            format!(
                "Headroom's dollars include its own bill, ${:.2}.",
                runs.own_dollars()
            )
        }));
        assumptions.extend(compare.then(|| PEER_NOTE.into()));
        let each = ours
            .score
            .queues
            .iter()
            .zip(scenario.queues)
            .zip(&scenario.service.queues)
            .map(|((score, played), name)| {
                format!(
                    "Queue {name}: {} started within {}, where {}% should.",
                    percent(score.on_time),
                    played.max_wait,
                    played.percentile
                )
            });
        let each_queue = each.collect();
        Ok(Self {
            title,
            start: Timestamp::from_second(queue.traffic.start).unwrap_or_default(),
            minutes: queue.traffic.minutes.len(),
            max_wait: queue.max_wait,
            percentile: queue.percentile,
            service_time: workers.service_time,
            startup_time: workers.startup_time,
            stop_timeout: workers.stop_timeout,
            concurrency,
            seed: scenario.seed,
            each_queue,
            rushes_last_year: Vec::new(),
            ours,
            actual: None,
            peers,
            other_promises,
            remedies,
            assumptions,
        })
    }

    pub(super) fn promise(&self) -> String {
        if !self.each_queue.is_empty() {
            return "one for each queue".into();
        }
        format!(
            "{}% of messages start within {}",
            self.percentile, self.max_wait
        )
    }

    pub(super) fn period(&self) -> String {
        let length = match self.minutes {
            minutes if minutes > 3 * 1440 => format!("{:.1} days", minutes as f64 / 1440.0),
            minutes => Seconds(minutes as f64 * 60.0).to_string(),
        };
        format!(
            "{} messages in {length} from {} UTC",
            self.ours.score.messages,
            self.start.strftime("%Y-%m-%d %H:%M")
        )
    }

    /// What a time axis says at this share of the run.
    pub(super) fn time_label(&self, share: f64) -> String {
        let time = self.start
            + jiff::SignedDuration::from_mins((self.minutes as f64 * share).round() as i64);
        time.strftime(if self.minutes > 1440 {
            "%b %d %H:%M"
        } else {
            "%H:%M"
        })
        .to_string()
    }

    pub(super) fn comparison(&self) -> Vec<Row> {
        let actual = self.actual.as_ref().map(|actual| Row {
            name: "what really ran".into(),
            on_time: actual.on_time.map_or(String::new(), |share| {
                format!("about {:.0}%", share * 100.0)
            }),
            task_hours: actual.task_hours,
            dollars: Some(format!("${:.2}", actual.dollars)),
            ..Row::default()
        });
        let peers = self
            .peers
            .iter()
            .map(|peer| peer.run.row(format!("{} (model)", peer.model.name())));
        [self.ours.row("headroom".into())]
            .into_iter()
            .chain(actual)
            .chain(peers)
            .collect()
    }

    pub(super) fn remedies(&self) -> Vec<Row> {
        let name = |remedy| match remedy {
            Remedy::StopTimeout { timeout } => format!("a stop timeout of {timeout}"),
            Remedy::WorkerTimeout { timeout } => format!("a worker's timeout of {timeout}"),
            Remedy::TerminateHook => "a terminate hook".into(),
            Remedy::NameContainer => "the key container".into(),
            Remedy::LateAcknowledgement => "late acknowledgement".into(),
            Remedy::Agent => "headroom-agent".into(),
            Remedy::TaskProtection => "task protection in the worker".into(),
            Remedy::Budget => format!("max_interrupted: {}%", TRIED_BUDGET * 100.0),
        };
        self.remedies
            .iter()
            .map(|remedied| remedied.run.row(name(remedied.remedy)))
            .collect()
    }

    pub(super) fn promises(&self) -> Vec<Row> {
        let name = |max_wait: Seconds| format!("{}% within {}", self.percentile, max_wait);
        self.other_promises
            .iter()
            .map(|other| other.run.row(name(other.max_wait)))
            .collect()
    }
}
