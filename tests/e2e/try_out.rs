//! `headroom try`, on a real Redis, with no AWS variable set.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::servers::{Server, free_port, redis, redis_with};
use crate::support::workers::Worker;
use crate::support::{Running, wait_until};

fn try_with(flags: &str, worker: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_headroom"));
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command
        .arg("try")
        .args(flags.split(' '))
        .arg("--")
        .args(worker);
    command
}

fn on_sidekiq(server: &Server, flags: &str, worker: &[&str]) -> Command {
    try_with(
        &format!("--broker sidekiq --queue jobs --url {} {flags}", server.url),
        worker,
    )
}

fn error_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn signal(name: &str, process: &Running) {
    let kill = format!("kill -{name} {}", process.0.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

/// Interrupts a run, and returns its summary.
fn interrupt(mut run: Running) -> Value {
    signal("INT", &run);
    let mut json = String::new();
    run.0
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut json)
        .unwrap();
    assert!(run.0.wait().unwrap().success());
    serde_json::from_str(&json).unwrap()
}

fn lines(path: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().map(String::from).collect()
}

#[test]
fn a_broker_that_cannot_be_read_is_an_error_that_shows_no_password() {
    let url = format!("redis://:hunter2@127.0.0.1:{}", free_port());
    let error = error_of(try_with(
        &format!("--broker celery --queue jobs --url {url}"),
        &["true"],
    ));
    assert!(
        error.contains("cannot read broker celery") && !error.contains("hunter2"),
        "{error}"
    );
    assert!(error_of(try_with("--max-wait 5s", &["true"])).contains("pass --broker and --queue"));
}

#[test]
#[ignore = "needs Redis"]
fn a_command_that_ends_by_itself_is_an_error_and_is_not_started_again() {
    let server = redis();
    let folder = TempDir::new().unwrap();
    let script = "echo started >> starts; echo no such application >&2; exit 3";
    let mut command = on_sidekiq(&server, "--min-tasks 1", &["sh", "-c", script]);
    command.current_dir(&folder);
    let error = error_of(command);
    assert!(
        error.contains("status 3") && error.contains("no such application"),
        "{error}"
    );
    assert_eq!(lines(&folder.path().join("starts")), ["started"]);
    assert!(
        error_of(on_sidekiq(&server, "--min-tasks 1", &["no-such-worker"]))
            .contains("cannot run no-such-worker")
    );
}

#[test]
#[ignore = "needs Redis"]
fn a_variable_stands_in_for_the_secret_of_an_entry() {
    let server = redis_with("redis-server", &["--requirepass", "hunter2"]);
    let folder = TempDir::new().unwrap();
    let config = format!(
        "brokers: [{{broker: jobs, kind: sidekiq, url: '{}', secret: /prod/redis}}]\n\
         services: [{{cluster: prod, service: shop, broker: jobs, queue: jobs, max_tasks: 500, dry_run: true}}]",
        server.url
    );
    std::fs::write(folder.path().join("headroom.yaml"), config).unwrap();
    let mut command = try_with(
        "--config headroom.yaml --secret-env PASSWORD --for 2s",
        &["sleep", "60"],
    );
    let output = command
        .env("PASSWORD", "hunter2")
        .current_dir(&folder)
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("between 1 and 20") && text.contains("0 > 1"),
        "{text}"
    );
    assert!(
        output.status.success() && text.contains("On time          unknown"),
        "{text}"
    );
}

#[test]
#[ignore = "needs Redis and Linux"]
fn no_process_outlives_an_interrupt_or_a_kill() {
    let server = redis();
    // The worker ignores TERM, and has a child in its process group and one that has left it.
    let script = "trap '' TERM; sleep 600 & echo $! >> pids; setsid sleep 600 & echo $! >> pids; echo $$ >> pids; wait";
    for is_killed in [false, true] {
        let folder = TempDir::new().unwrap();
        let pids = folder.path().join("pids");
        let mut command = on_sidekiq(
            &server,
            "--min-tasks 2 --stop-timeout 1s --json",
            &["sh", "-c", script],
        );
        command
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let run = Running(command.spawn().unwrap());
        wait_until(|| lines(&pids).len() == 6);
        if is_killed {
            signal("KILL", &run);
        } else {
            assert_eq!(interrupt(run)["timed_out"], 2);
        }
        wait_until(|| {
            lines(&pids)
                .iter()
                .all(|pid| !Path::new("/proc").join(pid).exists())
        });
    }
}

/// Sends a rush to a worker that runs two jobs at once, and holds the run against the jobs' own log.
fn carries_through_a_rush(worker: Worker, kind: &str, rush: usize, words: &[&str]) {
    let server = redis();
    let folder = TempDir::new().unwrap();
    let jobs = folder.path().join("jobs");
    let screen = folder.path().join("screen");
    let flags = format!(
        "--broker {kind} --queue jobs --url {} --max-wait 20s --max-tasks 5 --json",
        server.url
    );
    let mut command = try_with(&flags, &[words, worker.own_flags()].concat());
    command
        .envs(worker.variables(&server))
        .env("JOBS", &jobs)
        .current_dir(worker.folder());
    command
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(&screen).unwrap());
    let run = Running(command.spawn().unwrap());

    let ended = || {
        HashSet::<String>::from_iter(
            lines(&jobs)
                .iter()
                .filter_map(|line| Some(line.strip_prefix("end ")?.into())),
        )
    };
    let mut sent = worker.send(&server, 4, 1.0);
    wait_until(|| ended().len() == 4);
    sent.extend(worker.send(&server, rush, 1.0));
    for quarter in 1..=4 {
        wait_until(|| ended().len() >= 4 + rush * quarter / 4);
    }
    let has_scaled_in = || {
        lines(&screen)
            .iter()
            .any(|line| (1..5).any(|count| line.contains(&format!("5 > {count}"))))
    };
    for _ in 0..600 {
        if !has_scaled_in() {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    }

    let summary = interrupt(run);
    println!("{}\n{summary}", lines(&screen).join("\n"));
    let shown = lines(&screen).join("\n");
    assert!(has_scaled_in(), "{shown}");
    assert_eq!(ended(), HashSet::from_iter(sent));
    assert_eq!(lines(&jobs).len(), 2 * (rush + 4), "a job was begun twice");
    assert!(
        summary["most_processes"] == 5 && summary["jobs_cut_off"] == 0,
        "{summary}\n{shown}"
    );
    // Ten workers take longer than the promise over the rush, so some of it must be late, and much of it need not be.
    assert!(
        (0.1..0.95).contains(&summary["on_time"].as_f64().unwrap()),
        "{summary}\n{shown}"
    );
    assert!(summary["process_minutes"].as_f64().unwrap() > rush as f64 / 2.0 / 60.0);
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq_is_carried_through_a_rush() {
    carries_through_a_rush(Worker::Sidekiq, "sidekiq", 300, &["sidekiq"]);
}

#[test]
#[ignore = "needs the real workers"]
fn celery_is_carried_through_a_rush() {
    carries_through_a_rush(
        Worker::Celery,
        "celery",
        240,
        &["celery", "-A", "shop", "worker"],
    );
}

#[test]
#[ignore = "needs the real workers"]
fn bullmq_is_carried_through_a_rush() {
    carries_through_a_rush(Worker::BullMq, "bullmq", 300, &["node", "worker.js"]);
}
