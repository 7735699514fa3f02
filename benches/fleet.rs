//! The built scaler on a fleet of 50 and of 500 services, against a loopback account that takes 20 ms
//! over each call. It waits out real minutes between ticks, so that each does all that a live one does.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::account::{Account, Queue, Task};
use support::lambda::{Function, SCALER};

const LATENCY: Duration = Duration::from_millis(20);
/// Services whose history one tick reads.
const HISTORIES_A_TICK: usize = 20;

fn main() {
    println!("services  tick      time  calls in a row  calls a service  peak memory");
    let mut fleets = [1, 50, 500].map(Fleet::new);
    for fleet in &mut fleets {
        fleet.measure("cold");
        (0..fleet.size.div_ceil(HISTORIES_A_TICK)).for_each(|_| drop(fleet.scaler.scheduled()));
    }
    // Every second minute reads more metrics, and every third the configuration.
    for _ in 0..3 {
        std::thread::sleep(Duration::from_secs(60));
        fleets.iter_mut().for_each(|fleet| fleet.measure("warm"));
    }
}

struct Fleet {
    size: usize,
    account: Account,
    scaler: Function,
}

impl Fleet {
    /// Each service has three weeks of steady traffic, and already runs the tasks that it needs.
    fn new(size: usize) -> Self {
        let account = Account::new();
        for number in 0..size {
            let name = format!("worker-{number}");
            account.add_worker(&name, 10, 0);
            let mut state = account.state();
            state.latency = LATENCY;
            state.queues.insert(name.clone(), Queue { visible: 0, in_flight: 5 });
            state.metrics.steady_traffic(&name, 22 * 86_400, 60.0, 5.0);
            let task = Task { service: Some(name.clone()), startup_time: 45.0, ends_at: f64::MAX, ..Task::default() };
            state.tasks.extend(vec![task; 10]);
            // As many entries to a parameter as its 4 KB hold.
            let document = state.parameters.entry(format!("/headroom/{}", number / 40)).or_insert("services:\n".into());
            *document +=
                &format!("- {{cluster: prod, service: {name}, queue: {name}, min_tasks: 10, max_tasks: 99}}\n");
        }
        Self { size, scaler: Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG_PATH", "/headroom")]), account }
    }

    fn measure(&mut self, label: &str) {
        self.account.state().calls.clear();
        let start = Instant::now();
        let invocation = self.scaler.scheduled();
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
