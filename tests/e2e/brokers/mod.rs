//! Readings of real brokers and real workers, set beside the truth. headroom has only the manual's least permissions.

mod cloudwatch;
mod connecting;
mod faults;
mod idle;
mod postgres;
mod rabbitmq;
mod redis;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::cli::{Run, with_file};
use crate::support::account::Account;
use crate::support::lambda::{Function, SCALER};
use crate::support::servers::Server;
use crate::support::workers::Worker;
use crate::support::{Running, read, wait_until};

const PASSWORD: &str = "p@ss:/w%rd#?&é=1";

/// The line of the manual that begins so.
fn from_manual(start: &str) -> String {
    read("docs/reference/brokers.md")
        .lines()
        .find(|line| line.starts_with(start))
        .unwrap()
        .into()
}

/// The service `worker`, with one task of two workers on the broker's queue `jobs`.
struct Shop {
    account: Account,
    config: String,
}

impl Shop {
    fn new(broker_keys: &str) -> Self {
        let account = Account::new();
        account.add_worker("worker", 1, 0);
        account
            .state()
            .parameters
            .insert("/secret".into(), PASSWORD.into());
        let entry = "cluster: prod, service: worker, broker: b, queue: jobs, concurrency: 2, min_tasks: 0, max_tasks: 9";
        Self {
            account,
            config: format!("brokers:\n- {{broker: b, {broker_keys}}}\nservices:\n- {{{entry}}}\n"),
        }
    }

    fn run(&self, words: &str) -> Run {
        let run = with_file(&self.account, &format!("{words} --config"), &self.config);
        assert!(!format!("{run:?}").contains("w%rd"), "{run:?}");
        run
    }

    fn record(&self) -> Value {
        self.run("plan --json").json()["services"][0].take()
    }

    /// Waits until so many jobs are read as waiting and as running, since workers report some seconds late.
    #[track_caller]
    fn reads(&self, waiting: u64, running: u64) -> Value {
        let mut readings = std::iter::repeat_with(|| self.record()).take(100);
        let mut last = Value::Null;
        let is_true = |record: Value| {
            last = record;
            std::thread::sleep(std::time::Duration::from_millis(200));
            let depth = &last["situation"]["depth"];
            depth["visible"] == waiting && depth["broker"]["running"] == running
        };
        assert!(
            readings.any(is_true),
            "{} {}",
            last["situation"]["depth"],
            last["errors"]
        );
        last["situation"]["depth"]["broker"].take()
    }

    fn scaler(&self) -> Function {
        Function::start(
            SCALER,
            &self.account.url,
            &[("HEADROOM_CONFIG", &self.config)],
        )
    }
}

/// Three short jobs get done, and then two of twelve long ones begin.
fn busy_worker(worker: Worker, server: &Server) -> (Running, NamedTempFile) {
    let jobs = NamedTempFile::new().unwrap();
    let noted = |word: &str| {
        std::fs::read_to_string(&jobs)
            .unwrap()
            .matches(word)
            .count()
    };
    worker.send(server, 3, 0.0);
    let running = worker.start(server, jobs.path());
    wait_until(|| noted("end") == 3);
    worker.send(server, 12, 600.0);
    wait_until(|| noted("begin") == 5);
    (running, jobs)
}
