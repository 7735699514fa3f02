//! Each command's peak memory on a loopback account of 1,000 services. The commands run side by side, since they
//! spend their time waiting for room in AWS's rates.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::{Duration, Instant};

use support::account::Account;

const COMMANDS: [&str; 7] = [
    "status",
    "plan",
    "check",
    "pause --all",
    "report --since 1d",
    "discover --days 1",
    "explain --since 1h",
];

fn main() {
    std::thread::scope(|threads| {
        for words in COMMANDS {
            threads.spawn(move || measure(words));
        }
    });
}

fn company(with_log: bool) -> Account {
    let account = Account::new();
    for number in 0..1000 {
        let name = format!("s{number}");
        account.add_worker(&name, 2, 0);
        let mut state = account.state();
        state.metrics.steady_traffic(&name, 3600, 6.0, 0.5);
        state
            .metrics
            .steady
            .insert(format!("Headroom DesiredTasks prod {name}"), (86_400, 2.0));
        state
            .services
            .get_mut(&name)
            .unwrap()
            .variables
            .push(("QUEUE", name.clone()));
        let document = state
            .parameters
            .entry(format!("/headroom/{}", number / 40))
            .or_insert("services:\n".into());
        *document +=
            &format!("- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 9}}\n");
    }
    if with_log {
        let mut record: serde_json::Value = support::read("docs/samples/record-1-inputs.json")
            .parse()
            .unwrap();
        record["time"] = jiff::Timestamp::now().to_string().into();
        account.state().log_events = vec![record.to_string(); 20_000];
    }
    account
}

fn measure(words: &str) {
    let (account, start) = (company(words.starts_with("explain")), Instant::now());
    let mut command = support::sealed(env!("CARGO_BIN_EXE_headroom"), &account.url);
    command
        .args(words.split(' '))
        .env("HEADROOM_CONFIG_PATH", "/headroom")
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let (mut process, mut peak) = (command.spawn().unwrap(), 0.0);
    while process.try_wait().unwrap().is_none() {
        peak = support::peak_memory(&process).unwrap_or(peak);
        account.state().calls.clear();
        std::thread::sleep(Duration::from_millis(10));
    }
    println!(
        "{words:20} {:4} s {peak:4.0} MB, {}",
        start.elapsed().as_secs(),
        process.wait().unwrap()
    );
}
