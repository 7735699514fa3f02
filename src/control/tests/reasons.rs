//! Writes the manual's page of reasons from the sentences themselves. `UPDATE=1 cargo test generated` writes it anew.

use std::collections::BTreeSet;
use std::fmt::{Debug, Display};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::control::{Doubt, Reason, Remedy, Stall};
use crate::units::Seconds;

const INTRODUCTION: &str = "# Reasons

<!-- Generated from src/control/tests/reasons.rs by `UPDATE=1 cargo test generated`. -->

These are the sentences that `status`, `plan`, `explain` and `try` show, with made-up numbers. The kind is the name under
which [a record](formats.md) stores the sentence. A decision lists its reasons in order, and the last one settled the count.
";

/// Each line has a stored kind with its fields, a bar, and what to do.
const REASONS: &str = r#"
"steady", "load": 6.5, "tasks": 9 | Nothing.
"forecast", "rate": 12.5, "tasks": 20 | Nothing. If that traffic no longer recurs, set `forecast: false`.
"catch_up", "excess": 400, "tasks": 14 | Nothing.
"room_to_wait", "messages": 250, "tasks": 5 | Nothing.
"deadlines", "messages": 900, "within": 120, "tasks": 16 | Nothing.
"standby", "usual_load": 2.5, "tasks": 1 | Nothing. A longer `max_wait` keeps fewer tasks ready.
"enough_for_now", "tasks": 2 | Nothing.
"from_depth", "rate_known": false, "tasks": 4 | Nothing in a service's first minutes. If it lasts while jobs finish, state `service_time`.
"overdue", "waited": 300, "tasks": 8 | If it lasts, read the workers' log.
"weights", "share": 0.25, "tasks": 12 | To need fewer tasks, give the queue a greater weight in the worker.
"queue", "queue": "critical", "tasks": 6 | Nothing.
"backlog", "messages": 1500, "per_task": 100, "tasks": 15 | Nothing.
"threshold", "messages": 150, "above": 100, "below": 10, "tasks": 4 | Nothing.
"few_groups", "tasks": 3 | If messages are late, raise the queue's limit.
"stalled", "stall": {"kind": "no_progress"}, "retry_in": 600 | Look the cause up under [Stalls](#stalls).
"wake" | Nothing.
"last_task", "quiet_for": 60, "linger": 300 | Nothing.
"lone_messages", "share": 0.2 | To scale to zero, allow a `max_wait` in which a task can start.
"patience", "tasks": 10, "span": 300 | Nothing.
"repeated" | Nothing.
"scale_out_cooldown", "left": 30 | If messages are late, shorten the cooldown.
"scale_in_cooldown", "left": 120 | Nothing.
"max_scale_in", "tasks": 8 | Nothing.
"no_depth" | Read the error that comes with it.
"no_metrics" | If it lasts, read the error that comes with it.
"no_history", "watched_for": 60 | Wait a few minutes.
"queue_not_found" | `headroom check` shows what the broker has.
"rollout", "age": 240 | Nothing. The hold ends with the deployment, or after an hour.
"guard_in_flight", "tasks": 21 | Nothing.
"guard_protected", "protected": 6, "occupied": 4 | See [long jobs](../how-to/long-jobs.md).
"guard_idle", "in_flight": 3, "chosen": true | See [long jobs](../how-to/long-jobs.md).
"guard_cuts", "held": 5, "chance": 0.25, "timeout": 30, "remedies": [{"kind": "agent"}] | Choose one of the [remedies](#remedies) that it names.
"idle_task_only", "jobs_at_risk": 0.01 | Nothing. The count stays while every task has a job.
"stop_timeout_unknown" | If it lasts, run `headroom check`.
"protection_unknown" | If it lasts, run `headroom check`.
"agent_not_protecting" | See [the agent](../how-to/agent.md).
"jobs_not_watched" | Wait until some jobs have finished.
"jobs_unseen" | See [long jobs](../how-to/long-jobs.md).
"leaving", "tasks": 2 | Nothing.
"minimum", "tasks": 1 | To run fewer, lower `min_tasks` or the schedule's minimum.
"maximum", "tasks": 30 | If messages are late, raise `max_tasks`, or run `headroom pin` with `--force`.
"pinned", "tasks": 80, "until": "2027-03-09T09:00:00Z" | `headroom resume SERVICE --pin` ends the pin early.
"capped", "tasks": 5, "until": "2027-03-09T09:00:00Z" | `headroom resume SERVICE --cap` ends the cap early.
"paused", "by_tag": true | `headroom resume SERVICE --pause` ends the pause. A pause in the configuration is ended there.
"pool_share", "tasks": 12 | If messages are late, raise the pool's `max_tasks`, or cap another member.
"pool_full", "tasks": 12 | If messages are late, raise the pool's `max_tasks`, or cap another member.
"overflow", "tasks": 4 | Find out why the first service's tasks do not start.
"#;

const STALLS: &str = r#"
"not_starting", "missing": 4 | Look for a lack of capacity, a quota or a bad image. `status` quotes the platform's complaint.
"loading" | Wait. If it lasts, read the new tasks' log.
"slowdown" | Look at what the workers depend on, such as a database.
"no_progress" | Look for a limit outside the workers: a database, a rate limit, FIFO groups, or jobs that hang or fail.
"few_groups", "workers": 10 | If messages are late, raise the queue's limit.
"#;

const REMEDIES: &str = r#"
"stop_timeout", "timeout": 90 | Change the task definition.
"worker_timeout", "timeout": 90 | Change the worker's command or its file, and the task definition.
"agent" | See [the agent](../how-to/agent.md).
"task_protection" | Have the worker protect its task while it has a job.
"budget" | Do so only if a job may safely run twice.
"terminate_hook" | See [the drainer](../how-to/drainer.md).
"late_acknowledgement" | Do so only if a job may safely run twice.
"name_container" | Do so if the container with the shorter stop timeout is only a sidecar.
"#;

#[rustfmt::skip]
const DOUBTS: [(Doubt, &str); 7] = [
    (Doubt::Vanished, "The count stays as it is meanwhile. Pin the service if it needs more."),
    (Doubt::Orphans { jobs: 700.0, age: Seconds(3600.0) }, "Switch on the library's rescue of abandoned jobs."),
    (Doubt::Capped { counted: 10_000.0 }, "Take the backlog that is shown for a lower bound."),
    (Doubt::Paused { messages: 40.0 }, "Resume the queue in its own library when you are ready."),
    (Doubt::Concurrency { stated: 7, found: 2 }, "Edit the entry."),
    (Doubt::WaitsUnknown, "Edit the entry, or the size of the worker's batches."),
    (Doubt::ManyInFlight { stated: 1, per_task: 20.0 }, "Edit the entry if need be."),
];

/// A line of one of the page's tables.
struct Row {
    /// The name of the enum's variant.
    variant: String,
    text: String,
}

impl Row {
    fn new(example: &(impl Debug + Display), kind: &str, advice: &str) -> Self {
        Self {
            variant: first_word(&format!("{example:?}")),
            text: format!("| {kind} | {example} | {advice} |\n"),
        }
    }
}

fn first_word(text: &str) -> String {
    text.chars().take_while(char::is_ascii_alphabetic).collect()
}

fn stored_rows<T: DeserializeOwned + Debug + Display>(lines: &str) -> Vec<Row> {
    let row = |line: &str| {
        let (fields, advice) = line.split_once(" | ").unwrap();
        let stored: Value = serde_json::from_str(&format!("{{\"kind\": {fields}}}")).unwrap();
        let kind = format!("`{}`", stored["kind"].as_str().unwrap());
        Row::new(&T::deserialize(stored).unwrap(), &kind, advice)
    };
    lines.trim().lines().map(row).collect()
}

/// Returns the page's section on an enum. It fails unless the rows cover each variant that the source code declares.
fn section(name: &str, heading: &str, rows: &[Row]) -> String {
    let source = concat!(include_str!("../reason.rs"), include_str!("../doubt.rs"));
    let (_, declaration) = source.split_once(&format!("pub enum {name} {{")).unwrap();
    let declared: BTreeSet<String> = declaration
        .lines()
        .take_while(|line| *line != "}")
        .map(|line| first_word(line.trim()))
        .filter(|word| word.starts_with(char::is_uppercase))
        .collect();
    let listed = rows.iter().map(|row| row.variant.clone()).collect();
    assert_eq!(declared, listed, "each {name} needs a row");
    let table: String = rows.iter().map(|row| row.text.as_str()).collect();
    format!("\n## {heading}\n\n| Kind | It says | What to do |\n|---|---|---|\n{table}")
}

#[test]
fn the_generated_page_of_reasons_is_current_and_has_every_kind() {
    let doubts = DOUBTS.map(|(doubt, advice)| Row::new(&doubt, "a warning", advice));
    let page = [
        INTRODUCTION.to_owned(),
        section(
            "Reason",
            "Reasons for a count",
            &stored_rows::<Reason>(REASONS),
        ),
        section("Stall", "Stalls", &stored_rows::<Stall>(STALLS)),
        section("Remedy", "Remedies", &stored_rows::<Remedy>(REMEDIES)),
        section("Doubt", "Doubts about a queue's figures", &doubts),
    ]
    .concat();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/reasons.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "run UPDATE=1 cargo test generated"
    );
}

#[test]
fn one_of_a_thing_is_never_written_as_a_plural() {
    for line in REASONS.trim().lines() {
        let (fields, _) = line.split_once(" | ").unwrap();
        let mut stored: Value = serde_json::from_str(&format!("{{\"kind\": {fields}}}")).unwrap();
        for value in stored.as_object_mut().unwrap().values_mut() {
            if value.is_u64() {
                *value = 1.into();
            }
        }
        let sentence = format!(" {}", serde_json::from_value::<Reason>(stored).unwrap());
        for plural in ["tasks", "messages", "waiting messages", "visible messages"] {
            assert!(!sentence.contains(&format!(" 1 {plural}")), "{sentence}");
        }
    }
}
