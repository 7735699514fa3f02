//! The results of a study, as figures for the JSON and as rows for the tables.

use jiff::Timestamp;
use serde::Serialize;

use super::runs::{PeerRun, PricedRun, PromiseRun, RemedyRun, Runner, TRIED_BUDGET};
use crate::cli::output::{percent, progress};
use crate::control::Remedy;
use crate::sim::peers::{Peer, TRIALS};
use crate::sim::{MOST_WORKERS, Scenario, Score, Shield};
use crate::units::{DAY, MINUTE, Seconds};

const MINUTES_A_DAY: usize = (DAY.0 / MINUTE.0) as usize;

const PEER_NOTE: &str = "The peers are models, written from their published rules. Each has the cheapest setting found \
                         that keeps the promise on this very traffic, however many jobs it cuts off; headroom is told only its \
                         configuration.";

#[derive(Serialize)]
pub struct Study {
    /// The title is left out of the JSON, which depends on the traffic and not on the name of its file.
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
    pub(super) headroom: PricedRun,
    /// What the service really did, in a backtest.
    pub actual: Option<Actual>,
    pub(super) peers: Vec<PeerRun>,
    pub(super) other_promises: Vec<PromiseRun>,
    /// The run as it would have been with each remedy, if the guard cost much.
    pub(super) remedies: Vec<RemedyRun>,
    pub rushes_last_year: Vec<Rush>,
    /// A sentence about each queue, where each has a promise.
    #[serde(skip)]
    pub(super) queue_results: Vec<String>,
    pub assumptions: Vec<String>,
}

/// What a service really did over a backtest's period.
#[derive(Serialize)]
pub struct Actual {
    pub on_time: Option<f64>,
    /// This is always `None`, because AWS does not count the jobs that are cut off.
    pub interrupted: Option<u64>,
    pub task_hours: f64,
    pub dollars: Option<f64>,
}

/// A rush of last year whose date is coming up again.
#[derive(Debug, Serialize)]
pub struct Rush {
    pub start: Timestamp,
    pub hours: i64,
    pub messages_an_hour: f64,
    /// An item of `schedules` for the same date this year.
    pub schedule: String,
}

/// One line of a comparison, for the terminal and the page alike.
#[derive(Default, Serialize)]
pub struct Row {
    pub(super) name: String,
    pub(super) on_time: String,
    /// True if the run did not keep the promise.
    pub(super) broken: bool,
    pub(super) cut_off: String,
    pub(super) p95_wait: String,
    pub(super) task_hours: f64,
    pub(super) dollars: Option<String>,
    pub(super) launches: String,
}

impl PricedRun {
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
    /// Plays the scenario with headroom, under each of `other_waits`, and if `compare` is set with the peers. `price`
    /// is in dollars a task-hour.
    pub fn run(
        title: String,
        scenario: &Scenario,
        compare: bool,
        other_waits: &[Seconds],
        price: Option<f64>,
    ) -> anyhow::Result<Self> {
        let runner = Runner { scenario, price };
        let models = if compare { &Peer::ALL[..] } else { &[] };
        let service = scenario.service;
        let min_workers = service.rules.workers(service.whole_bounds().min);
        runner.ensure_within_limit(min_workers > MOST_WORKERS.into())?;

        let run_count = 1 + other_waits.len() + models.len() * TRIALS;
        let bar = progress("Simulating", Some(run_count as u64));
        let (headroom, remedies) = runner.run_headroom();
        runner.ensure_within_limit(headroom.score.passed_limit)?;
        bar.inc(1);
        let remedies = runner.run_all(remedies, |remedy| runner.run_with_remedy(remedy));
        let other_promises = runner.run_all(other_waits, |&max_wait| {
            let run = runner.run_with_promise(max_wait);
            bar.inc(1);
            run
        });
        let peers = runner.run_all(models, |&model| runner.run_peer(model, || bar.inc(1)));
        let mut other_runs = (remedies.iter().map(|other| &other.run))
            .chain(other_promises.iter().map(|other| &other.run))
            .chain(peers.iter().map(|other| &other.run));
        runner.ensure_within_limit(other_runs.any(|run| run.score.passed_limit))?;

        let mut assumptions = vec![describe_workers(scenario)];
        if price.is_some() {
            assumptions.push(format!(
                "Headroom's dollars include its own bill, ${:.2}.",
                runner.headroom_dollars()
            ));
        }
        if compare {
            assumptions.push(PEER_NOTE.into());
        }
        let workers = scenario.workers;
        let queue = scenario.last();
        Ok(Self {
            title,
            start: Timestamp::from_second(queue.traffic.start).unwrap_or_default(),
            minutes: queue.traffic.minutes.len(),
            max_wait: queue.max_wait,
            percentile: queue.percentile,
            service_time: workers.service_time,
            startup_time: workers.startup_time,
            stop_timeout: workers.stop_timeout,
            concurrency: service.rules.concurrency,
            seed: scenario.seed,
            queue_results: describe_queues(scenario, &headroom.score),
            rushes_last_year: Vec::new(),
            headroom,
            actual: None,
            peers,
            other_promises,
            remedies,
            assumptions,
        })
    }

    /// Returns the promise in words.
    pub(super) fn promise(&self) -> String {
        if !self.queue_results.is_empty() {
            return "one for each queue".into();
        }
        format!(
            "{}% of messages start within {}",
            self.percentile, self.max_wait
        )
    }

    /// Returns the number of messages and the time that they span, in words.
    pub(super) fn period(&self) -> String {
        let length = match self.minutes {
            minutes if minutes > 3 * MINUTES_A_DAY => {
                format!("{:.1} days", minutes as f64 / MINUTES_A_DAY as f64)
            }
            minutes => (MINUTE * minutes as f64).to_string(),
        };
        format!(
            "{} messages in {length} from {} UTC",
            self.headroom.score.messages,
            self.start.strftime("%Y-%m-%d %H:%M")
        )
    }

    /// Returns the label of a time axis at this share of the run.
    pub(super) fn time_label(&self, share: f64) -> String {
        let time = self.start
            + jiff::SignedDuration::from_mins((self.minutes as f64 * share).round() as i64);
        time.strftime(if self.minutes > MINUTES_A_DAY {
            "%b %d %H:%M"
        } else {
            "%H:%M"
        })
        .to_string()
    }

    /// Returns the rows of headroom, of what really ran, and of the peers.
    pub(super) fn comparison(&self) -> Vec<Row> {
        let actual = self.actual.as_ref().map(|actual| Row {
            name: "what really ran".into(),
            on_time: actual.on_time.map_or(String::new(), |share| {
                format!("about {:.0}%", share * 100.0)
            }),
            task_hours: actual.task_hours,
            dollars: actual.dollars.map(|dollars| format!("${dollars:.2}")),
            ..Row::default()
        });
        let peers = self
            .peers
            .iter()
            .map(|peer| peer.run.row(format!("{} (model)", peer.model.name())));
        [self.headroom.row("headroom".into())]
            .into_iter()
            .chain(actual)
            .chain(peers)
            .collect()
    }

    /// Returns a row for each remedy that was tried.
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

    /// Returns a row for each other promise that was tried.
    pub(super) fn promises(&self) -> Vec<Row> {
        let name = |max_wait: Seconds| format!("{}% within {}", self.percentile, max_wait);
        self.other_promises
            .iter()
            .map(|other| other.run.row(name(other.max_wait)))
            .collect()
    }
}

/// Returns the sentences that state what the simulator assumed about messages, tasks and metrics.
fn describe_workers(scenario: &Scenario) -> String {
    let workers = scenario.workers;
    let concurrency = scenario.service.rules.concurrency;
    let stopping = match workers.shield {
        Shield::None => format!(
            "is killed {} after it is stopped; a job that is cut off is done again",
            workers.stop_timeout
        ),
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
    format!(
        "Messages arrive at random within each minute{together} and take {} on average ({shape}). A task starts in about {}, \
         works on {concurrency} at once, and {stopping}. Metrics are {} late.",
        workers.service_time, workers.startup_time, workers.metric_lag
    )
}

/// Returns a sentence for each queue that has a promise of its own, with the share that started on time.
fn describe_queues(scenario: &Scenario, score: &Score) -> Vec<String> {
    let queues = score
        .queues
        .iter()
        .zip(scenario.queues)
        .zip(&scenario.service.queues);
    queues
        .map(|((score, played), name)| {
            format!(
                "Queue {name}: {} started within {}, where {}% should.",
                percent(score.on_time),
                played.max_wait,
                played.percentile
            )
        })
        .collect()
}
