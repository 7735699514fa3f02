//! The built scaler on fleets of up to 1,000 services, against a loopback account that takes 20 ms
//! over each call. Its clock is set by libfaketime (Debian's faketime), so that a day passes in minutes.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::account::{Account, Queue, Task};
use support::lambda::{Function, Invocation, SCALER};
use support::servers;
use tempfile::NamedTempFile;

const LATENCY: Duration = Duration::from_millis(20);
/// In minutes.
const DAY: u32 = 1440;

/// The calls a second that an account is allowed. `points` are those that GetMetricData is asked for.
const RATES: [(&str, &[&str], f64); 5] = [
    ("ECS: services", &["ecs:DescribeServices"], 20.0),
    (
        "ECS: tasks",
        &[
            "ecs:ListTasks",
            "ecs:DescribeTasks",
            "ecs:GetTaskProtection",
        ],
        20.0,
    ),
    (
        "ECS: task definitions",
        &["ecs:DescribeTaskDefinition"],
        20.0,
    ),
    ("CloudWatch: calls", &["cloudwatch"], 500.0),
    ("CloudWatch: points", &["points"], 180_000.0),
];

fn main() {
    speed();
    share_of_the_rates();
    one_redis();
}

/// The dearest fleet that changes nothing: every service wants fewer tasks, so every guard is looked up.
fn share_of_the_rates() {
    const MINUTES: u32 = 8;
    let mut fleet = Fleet::new(1000, "min_tasks: 1, dry_run: true");
    let mut most = [0; RATES.len()];
    for minute in (0..MINUTES).rev() {
        let mut calls = Vec::new();
        for tick in (0..4).rev() {
            fleet.tick_at(60 * minute + 15 * tick);
            calls.extend(
                fleet
                    .account
                    .state()
                    .calls
                    .drain(..)
                    .flat_map(|(action, input)| [(action, 1), ("points".into(), points(&input))]),
            );
        }
        for (most, (_, starts, _)) in most.iter_mut().zip(RATES) {
            let own = calls
                .iter()
                .filter(|(action, _)| starts.iter().any(|start| action.starts_with(start)));
            *most = own.map(|(_, count)| count).sum::<u64>().max(*most);
        }
    }
    println!(
        "\n1,000 services at four ticks a minute, in the busiest of the first {MINUTES} minutes"
    );
    for (most, (name, _, rate)) in most.into_iter().zip(RATES) {
        println!(
            "{name:22} {most:8}, {:3.0}% of the rate",
            100.0 * most as f64 / (60.0 * rate)
        );
    }
    println!(
        "peak memory {:.0} MB",
        fleet.scaler.peak_memory().unwrap_or(f64::NAN)
    );
}

fn points(input: &serde_json::Value) -> u64 {
    let span = input["EndTime"]
        .as_f64()
        .zip(input["StartTime"].as_f64())
        .map_or(0.0, |(end, start)| end - start);
    let queries = input["MetricDataQueries"].as_array().into_iter().flatten();
    queries
        .map(|query| span / query["MetricStat"]["Period"].as_f64().unwrap())
        .sum::<f64>() as u64
}

fn one_redis() {
    let server = servers::redis();
    let fill = "for n = 0, 99 do for _ = 1, 1000 do redis.call('LPUSH', 'queue:worker-' .. n, '{\"class\":\"C' .. n .. '\"}') end end";
    servers::run(
        &["redis-cli", "-u", &server.url, "EVAL", fill, "0"],
        "/".as_ref(),
    );
    println!("\nThe slowest of five warm ticks over 100 queues");
    for (name, keys) in [
        ("SQS", "paused: true"),
        ("one Redis", "paused: true, broker: jobs"),
    ] {
        let mut fleet = Fleet::new(100, keys);
        let brokers = format!(
            "brokers: [{{broker: jobs, kind: sidekiq, url: '{}'}}]",
            server.url
        );
        fleet
            .account
            .state()
            .parameters
            .insert("/headroom/brokers".into(), brokers);
        let mut time = |minutes_ago: u32| {
            let start = Instant::now();
            let invocation = fleet.tick_at(60 * minutes_ago);
            assert_eq!(invocation.metric("Errors"), 0.0);
            invocation.ended - start
        };
        let times: Vec<Duration> = (0..12).rev().map(&mut time).collect();
        println!(
            "{name:10} {} ms",
            times[7..].iter().max().unwrap().as_millis()
        );
    }
}

fn speed() {
    println!("services  tick      time  calls in a row  calls a service  peak memory");
    for size in [1, 50, 500] {
        let mut fleet = Fleet::new(size, "min_tasks: 10");
        fleet.measure("cold", DAY);
        fleet.account.state().latency = Duration::ZERO;
        // Every twentieth minute of the day, and then a whole hour, which is all that the scaler remembers.
        for minutes_ago in (4..DAY)
            .rev()
            .filter(|minutes| minutes % 20 == 0 || *minutes < 70)
        {
            fleet.tick_at(60 * minutes_ago);
        }
        // Every second minute reads more metrics, and every third the configuration.
        (1..4)
            .rev()
            .for_each(|minutes_ago| fleet.measure("warm", minutes_ago));
    }
}

struct Fleet {
    size: usize,
    account: Account,
    scaler: Function,
    clock: NamedTempFile,
}

impl Fleet {
    /// Each service has three weeks of steady traffic, and runs ten tasks, of which five are busy.
    fn new(size: usize, keys: &str) -> Self {
        let account = Account::new();
        for number in 0..size {
            let name = format!("worker-{number}");
            account.add_worker(&name, 10, 0);
            let mut state = account.state();
            state.queues.insert(
                name.clone(),
                Queue {
                    visible: 0,
                    in_flight: 5,
                },
            );
            state.metrics.steady_traffic(&name, 23 * 86_400, 60.0, 5.0);
            let task = Task {
                service: Some(name.clone()),
                startup_time: 45.0,
                ends_at: f64::MAX,
                ..Task::default()
            };
            state.tasks.extend(vec![task; 10]);
            // As many entries to a parameter as its 4 KB hold.
            let document = state
                .parameters
                .entry(format!("/headroom/{}", number / 40))
                .or_insert("services:\n".into());
            *document += &format!(
                "- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 99, {keys}}}\n"
            );
        }
        let clock = NamedTempFile::new().unwrap();
        std::fs::write(&clock, format!("-{DAY}m")).unwrap();
        let library = format!(
            "/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
            std::env::consts::ARCH
        );
        assert!(std::fs::exists(&library).unwrap(), "install faketime");
        let variables = [
            ("HEADROOM_CONFIG_PATH", "/headroom"),
            ("LD_PRELOAD", &library),
            ("FAKETIME_TIMESTAMP_FILE", clock.path().to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        Self {
            size,
            scaler: Function::start(SCALER, &account.url, &variables),
            account,
            clock,
        }
    }

    fn tick_at(&mut self, seconds_ago: u32) -> Invocation {
        std::fs::write(&self.clock, format!("-{seconds_ago}")).unwrap();
        self.account.state().calls.clear();
        self.scaler.scheduled()
    }

    fn measure(&mut self, label: &str, minutes_ago: u32) {
        self.account.state().latency = LATENCY;
        let start = Instant::now();
        let invocation = self.tick_at(60 * minutes_ago);
        let (time, calls) = (invocation.ended - start, self.account.state().calls.len());
        let summary = invocation.result.unwrap();
        assert!(
            summary["errors"] == 0 && summary["changed"] == 0,
            "{summary}"
        );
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
