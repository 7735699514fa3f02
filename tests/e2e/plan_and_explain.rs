//! `plan`, and `explain` on records that the built scaler wrote.

use serde_json::{Value, json};

use crate::cli::{Run, command, headroom, with_file};
use crate::support::account::{Account, Group, Host, Instance, Task};
use crate::support::lambda::{Function, SCALER};

const CONFIG: &str = "
services:
- {cluster: prod, service: orders, queue: orders, max_tasks: 99, policy: backlog, backlog_per_task: 100}
groups:
- {group: hosts, hook: drain, ecs_cluster: prod, process: app}";

fn account() -> Account {
    let account = Account::new();
    account.add_worker("orders", 2, 1500);
    let mut state = account.state();
    let instances = [(
        "i-1".into(),
        Instance::new("Terminating:Wait", state.now() - 600.0),
    )]
    .into();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));
    state.container_instances.insert("i-1".into(), false);
    state.hosts.insert("i-1".into(), Host::Says("idle", 0.0));
    state.tasks.push(Task {
        family: "render",
        instance: "i-1".into(),
        ends_at: f64::MAX,
        ..Task::default()
    });
    state
        .parameters
        .insert("/headroom/all".into(), CONFIG.into());
    drop(state);
    account
}

fn record(account: &Account) -> Value {
    Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG", CONFIG)])
        .scheduled()
        .record("orders")
        .clone()
}

#[test]
fn plan_shows_a_row_for_each_service_and_waiting_instance_and_writes_nothing() {
    let account = account();
    let run = with_file(&account, "plan --config", CONFIG);
    let row = |name| {
        run.out
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert!(
        row("prod/orders").starts_with("prod/orders 2 15 1500 visible messages"),
        "{run:#?}"
    );
    assert!(
        row("i-1").starts_with("hosts i-1 10m")
            && row("i-1").contains("heartbeat busy; ECS tasks: render"),
        "{run:#?}"
    );
    let plan = headroom(&account, "plan --json --config-path /headroom").json();
    assert_eq!(
        (
            &plan["services"][0]["decision"]["desired"],
            &plan["instances"][0]["verdict"]
        ),
        (&json!(15), &json!("busy"))
    );
    assert!(run.succeeded && account.writes().is_empty());
}

#[test]
fn plan_shows_what_it_can_and_fails_when_a_service_is_missing() {
    let account = account();
    account.state().services.clear();
    with_file(&account, "plan --config", CONFIG)
        .says("i-1")
        .fails_in_one_sentence("prod/orders does not exist");
}

#[test]
fn explain_reads_records_bare_from_a_log_tail_from_json_and_from_standard_input() {
    let account = account();
    let record = record(&account);
    let tail = format!(
        "2026-03-04T12:00:07 stream START RequestId: 1\r\n2026-03-04T12:00:08 stream {record}\r\n"
    );
    let events = json!({ "events": [{ "message": format!("{record}\n") }] });
    let bare = with_file(&account, "explain", record.to_string());
    bare.says("changed from 2 to 15")
        .says("1500 visible messages")
        .says("Replayed: the same count");
    for text in [
        tail.clone(),
        format!("{events:#}"),
        format!("\u{feff}{record:#}"),
    ] {
        assert_eq!(with_file(&account, "explain", text).out, bare.out);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, tail).unwrap();
    assert_eq!(
        Run::of(command(&account, "explain").stdin(file.reopen().unwrap())).out,
        bare.out
    );
}

#[test]
fn explain_finds_the_minutes_record_in_the_log_group() {
    let account = account();
    let mut record = record(&account);
    for (time, service) in [
        ("03:10", "orders"),
        ("03:11", "orders"),
        ("03:12", "orders-eu"),
        ("03:12", "orders"),
        ("03:13", "orders"),
    ] {
        (record["time"], record["service"]) =
            (format!("2026-03-04T{time}:07Z").into(), service.into());
        account.state().log_events.push(record.to_string());
    }
    let found = headroom(
        &account,
        "explain --json --service orders --at 2026-03-04T04:12+01:00",
    )
    .json();
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["record"]["time"]),
        (1, &json!("2026-03-04T03:12:07Z"))
    );
}

#[test]
fn explain_says_when_a_replay_differs_or_is_of_another_version() {
    let account = account();
    let mut record = record(&account);
    record["decision"]["desired"] = 40.into();
    with_file(&account, "explain", record.to_string())
        .says("the result differs; these inputs now give 15");
    record["version"] = "0.0.1".into();
    with_file(&account, "explain", record.to_string()).says("Not replayed: version 0.0.1");
}

#[test]
fn explain_tells_the_time_of_day_and_what_was_learnt_of_the_tasks() {
    let mut record: Value =
        serde_json::from_str(&crate::support::read("docs/samples/record-1-sample.json")).unwrap();
    record["time"] = "2026-03-04T12:00:00Z".into();
    let (situation, now) = (&mut record["situation"], 1_772_625_600);
    situation["cutoff"] = json!({"since": 10, "until": 7200});
    situation["rules"]["finds_concurrency"] = false.into();
    situation["rules"]["concurrency"] = 10.into();
    situation["estimate"]["concurrency"] = 4.26.into();
    let learnt = &mut situation["readings"]["learnt"];
    learnt["boot_time"] = 420.into();
    learnt["limit"] = json!({
        "phase": "settled", "tasks": 7.5, "throughput": 2.5, "cost": 3,
        "set_at": now - 60, "trial_at": now + 600, "pause": 600,
    });
    with_file(&Account::new(), "explain", record.to_string())
        .says("by the next start_by, which was 2h away, at 2026-03-04T14:00:00Z.")
        .says("It had missed the start_by of 10s before.")
        .says("about 4.3 jobs at once, where the entry states 10.")
        .says("loaded for about 7m before it took messages.")
        .says("was found: about 2.50 messages a second got done, for which 8 tasks would do.")
        .says("The next trial of more tasks was due in 10m.");
}

#[test]
fn the_records_of_earlier_versions_still_tell_their_story() {
    for (sample, story) in [
        ("record-1", "changed from"),
        ("record-1-readings", "which takes 49 tasks"),
        ("record-1-inputs", "changed from 25 to 29"),
        ("record-1-sample", "99 messages were visible"),
    ] {
        with_file(
            &Account::new(),
            "explain",
            crate::support::read(&format!("docs/samples/{sample}.json")),
        )
        .says(story)
        .says("Not replayed");
    }
}

#[test]
fn a_truncated_record_is_named_by_its_line_and_costs_no_other() {
    let account = account();
    let record = record(&account).to_string();
    let cut = &record[..record.len() - 20];
    with_file(&account, "explain", format!("{cut}\n{record}\n"))
        .says("changed from")
        .fails_in_one_sentence("line 1: the record is truncated");
    with_file(&account, "explain", "no record here").fails_in_one_sentence("no decision record");
}
