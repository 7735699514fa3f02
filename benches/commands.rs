//! Measures the time, the peak memory and the calls of each command that asks an account, on loopback accounts of 1
//! and of 1,000 services. The commands run side by side, since they spend their time waiting for room in AWS's rates.
//!
//! Arguments choose commands and sizes: `cargo bench --bench commands -- check plan 1000`.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use support::account::{Account, Group, Instance, Task};

const COMMANDS: [&str; 12] = [
    "backtest --queue s0 --max-wait 30s --cluster prod --service s0",
    "discover --days 1",
    "check",
    "plan",
    "explain --since 1h",
    "status",
    "pin s0 --tasks 5 --for 1h",
    "cap s0 --tasks 1 --for 1h",
    "pause --all",
    "resume --all",
    "release i-1 --yes",
    "report --since 1d",
];
const SIZES: [usize; 2] = [1, 1000];
/// This many entries fit into one SSM parameter.
const ENTRIES_A_DOCUMENT: usize = 40;
const TASKS_A_SERVICE: u64 = 2;
const RECORDS_A_SERVICE: usize = 20;

fn main() {
    let mut commands = Vec::new();
    let mut sizes = Vec::new();
    // Cargo adds `--bench`.
    for argument in std::env::args().skip(1).filter(|word| word != "--bench") {
        if let Some(words) = COMMANDS.iter().find(|words| name(words) == argument) {
            commands.push(*words);
        } else if let Ok(size @ 1..=10_000) = argument.parse() {
            sizes.push(size);
        } else {
            let names = COMMANDS.map(name).join(", ");
            eprintln!(
                "{argument} is neither a number of services from 1 to 10000 nor one of {names}"
            );
            std::process::exit(2);
        }
    }
    if commands.is_empty() {
        commands.extend(COMMANDS);
    }
    if sizes.is_empty() {
        sizes.extend(SIZES);
    }
    for size in sizes {
        std::thread::scope(|threads| {
            for words in &commands {
                threads.spawn(move || measure(words, size));
            }
        });
    }
}

fn name(words: &str) -> &str {
    words.split(' ').next().unwrap()
}

/// Returns an account with this many busy services, and with whatever else the command needs in order to have work.
fn account_for(command: &str, services: usize) -> Account {
    let account = Account::new();
    for number in 0..services {
        let name = format!("s{number}");
        account.add_worker(&name, TASKS_A_SERVICE, 0);
        let mut state = account.state();
        state.metrics.steady_traffic(&name, 3600, 6.0, 0.5);
        state
            .metrics
            .steady
            .insert(format!("Headroom DesiredTasks prod {name}"), (86_400, 2.0));
        for _ in 0..TASKS_A_SERVICE {
            state.tasks.push(Task {
                service: Some(name.clone()),
                startup_time: 30.0,
                ends_at: f64::MAX,
                ..Task::default()
            });
        }
        let service = state.services.get_mut(&name).unwrap();
        service.variables.push(("QUEUE", name.clone()));
        let document = state
            .parameters
            .entry(format!("/headroom/{}", number / ENTRIES_A_DOCUMENT))
            .or_insert("services:\n".into());
        *document +=
            &format!("- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 9}}\n");
    }
    match command {
        "explain" => add_records(&account, services * RECORDS_A_SERVICE),
        "release" => add_held_instance(&account),
        "resume" => assert!(
            headroom(&account, "pause --all")
                .status()
                .unwrap()
                .success()
        ),
        _ => {}
    }
    account.state().calls.clear();
    account
}

fn add_records(account: &Account, count: usize) {
    let mut record: serde_json::Value = support::read("docs/samples/record-1-inputs.json")
        .parse()
        .unwrap();
    record["time"] = jiff::Timestamp::now().to_string().into();
    account.state().log_events = vec![record.to_string(); count];
}

fn add_held_instance(account: &Account) {
    let mut state = account.state();
    let instances = [("i-1".into(), Instance::new("Terminating:Wait", state.now()))].into();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));
    let document = "groups:\n- {group: hosts, hook: drain, grace: 10m}\n";
    state
        .parameters
        .insert("/headroom/groups".into(), document.into());
}

fn headroom(account: &Account, words: &str) -> std::process::Command {
    let mut command = support::sealed(env!("CARGO_BIN_EXE_headroom"), &account.url);
    command
        .args(words.split(' '))
        .env("HEADROOM_CONFIG_PATH", "/headroom")
        .stdout(Stdio::null());
    command
}

/// Runs one command, and prints a line of its figures. The command's errors go to the terminal.
fn measure(words: &str, services: usize) {
    let account = account_for(name(words), services);
    let start = Instant::now();
    let mut process = headroom(&account, words).spawn().unwrap();
    let mut peak_memory = 0.0;
    let mut calls: BTreeMap<String, usize> = BTreeMap::new();
    let status = loop {
        let status = process.try_wait().unwrap();
        for (action, _) in account.state().calls.drain(..) {
            *calls.entry(action).or_default() += 1;
        }
        if let Some(status) = status {
            break status;
        }
        peak_memory = support::peak_memory(&process).unwrap_or(peak_memory);
        std::thread::sleep(Duration::from_millis(10));
    };
    println!(
        "{:8} on {services:4}: {:5.1} s, {peak_memory:3.0} MB, {status}, calls {calls:?}",
        name(words),
        start.elapsed().as_secs_f64(),
    );
}
