//! The built scaler on a fleet of 50 and of 500 services, against a loopback account that takes 20 ms
//! over each call. Its clock is set by libfaketime (Debian's faketime), so that a day passes in minutes.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::account::{Account, Queue, Task};
use support::lambda::{Function, Invocation, SCALER};
use tempfile::NamedTempFile;

const LATENCY: Duration = Duration::from_millis(20);
/// In minutes.
const DAY: u32 = 1440;

fn main() {
    println!("services  tick      time  calls in a row  calls a service  peak memory");
    for size in [1, 50, 500] {
        let mut fleet = Fleet::new(size);
        fleet.measure("cold", DAY);
        fleet.account.state().latency = Duration::ZERO;
        // Every twentieth minute of the day, and then a whole hour, which is all that the scaler remembers.
        for minutes_ago in (4..DAY).rev().filter(|minutes| minutes % 20 == 0 || *minutes < 70) {
            fleet.tick(minutes_ago);
        }
        // Every second minute reads more metrics, and every third the configuration.
        (1..4).rev().for_each(|minutes_ago| fleet.measure("warm", minutes_ago));
    }
}

struct Fleet {
    size: usize,
    account: Account,
    scaler: Function,
    clock: NamedTempFile,
}

impl Fleet {
    /// Each service has three weeks of steady traffic, and already runs the tasks that it needs.
    fn new(size: usize) -> Self {
        let account = Account::new();
        for number in 0..size {
            let name = format!("worker-{number}");
            account.add_worker(&name, 10, 0);
            let mut state = account.state();
            state.queues.insert(name.clone(), Queue { visible: 0, in_flight: 5 });
            state.metrics.steady_traffic(&name, 23 * 86_400, 60.0, 5.0);
            let task = Task { service: Some(name.clone()), startup_time: 45.0, ends_at: f64::MAX, ..Task::default() };
            state.tasks.extend(vec![task; 10]);
            // As many entries to a parameter as its 4 KB hold.
            let document = state.parameters.entry(format!("/headroom/{}", number / 40)).or_insert("services:\n".into());
            *document +=
                &format!("- {{cluster: prod, service: {name}, queue: {name}, min_tasks: 10, max_tasks: 99}}\n");
        }
        let clock = NamedTempFile::new().unwrap();
        std::fs::write(&clock, format!("-{DAY}m")).unwrap();
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(std::fs::exists(&library).unwrap(), "install faketime");
        let variables = [
            ("HEADROOM_CONFIG_PATH", "/headroom"),
            ("LD_PRELOAD", &library),
            ("FAKETIME_TIMESTAMP_FILE", clock.path().to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        Self { size, scaler: Function::start(SCALER, &account.url, &variables), account, clock }
    }

    fn tick(&mut self, minutes_ago: u32) -> Invocation {
        std::fs::write(&self.clock, format!("-{minutes_ago}m")).unwrap();
        self.account.state().calls.clear();
        self.scaler.scheduled()
    }

    fn measure(&mut self, label: &str, minutes_ago: u32) {
        self.account.state().latency = LATENCY;
        let start = Instant::now();
        let invocation = self.tick(minutes_ago);
        let (time, calls) = (invocation.ended - start, self.account.state().calls.len());
        let summary = invocation.result.unwrap();
        assert!(summary["errors"] == 0 && summary["changed"] == 0, "{summary}");
        println!(
            "{:8}  {label} {:6} ms {:12} ms {:16.2} {:9.0} MB",
            self.size,
            time.as_millis(),
            calls as u128 * LATENCY.as_millis(),
            calls as f64 / self.size as f64,
            self.scaler.peak_memory().unwrap_or(f64::NAN)
        );
    }
}
