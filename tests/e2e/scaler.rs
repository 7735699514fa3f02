//! The built scaler, behind the Runtime API, through the real SDK.

use std::time::Duration;

use serde_json::json;

use crate::support::account::{Account, Fault, Queue, Task};
use crate::support::lambda::{Function, SCALER, event};
use crate::support::project_file;

const BACKLOG: &str = "policy: backlog, backlog_per_task: 100";

/// Each entry is a service's name, and its further keys.
fn config(entries: &[(&str, &str)]) -> String {
    let entries = entries
        .iter()
        .map(|(name, keys)| format!("- {{service: {name}, queue: {name}, {keys}}}\n"));
    format!(
        "defaults: {{cluster: prod, max_tasks: 100}}\nservices:\n{}",
        entries.collect::<String>()
    )
}

fn scaler(account: &Account, entries: &[(&str, &str)]) -> Function {
    Function::start(
        SCALER,
        &account.url,
        &[("HEADROOM_CONFIG", &config(entries))],
    )
}

/// Services that each want to go from 1 task to 15.
fn backlogged(names: &[&str]) -> (Account, Function) {
    let account = Account::new();
    names
        .iter()
        .for_each(|name| account.add_worker(name, 1, 1500));
    let function = scaler(
        &account,
        &names
            .iter()
            .map(|&name| (name, BACKLOG))
            .collect::<Vec<_>>(),
    );
    (account, function)
}

#[test]
fn every_sample_event_runs_one_tick_with_these_calls() {
    for file in std::fs::read_dir(project_file("events")).unwrap() {
        let (account, mut function) = backlogged(&["orders"]);
        let invocation = function.invoke(&std::fs::read_to_string(file.unwrap().path()).unwrap());
        assert_eq!(
            invocation.result,
            Ok(json!({ "services": 1, "ticks": 1, "changed": 1, "errors": 0 }))
        );
        assert_eq!(
            account.inputs("ecs:UpdateService"),
            [json!({ "cluster": "prod", "service": "orders", "desiredCount": 15 })]
        );
        let actions: Vec<String> = account.actions().into_iter().collect();
        let expected = "cloudwatch:GetMetricData cloudwatch:PutMetricData ecs:DescribeServices ecs:UpdateService sqs:GetQueueAttributes sqs:GetQueueUrl";
        // A new process reads SQS's counters, then its state by the minute, and `State`, which is by the second.
        let reads = account.inputs("cloudwatch:GetMetricData").len();
        assert_eq!(
            (actions.join(" "), account.state().calls.len(), reads),
            (expected.into(), 8, 3)
        );
        assert_eq!(
            account.state().metrics.written["Headroom DesiredTasks prod orders"]
                .values()
                .last(),
            Some(&15.0)
        );
    }
}

#[test]
fn each_policy_scales_its_service_in_one_tick_and_a_paused_or_dry_one_is_left() {
    let account = Account::new();
    ["wait", "backlog", "threshold", "tagged", "dry"]
        .iter()
        .for_each(|name| account.add_worker(name, 20, 3000));
    let mut state = account.state();
    state.queues.insert(
        "wait".into(),
        Queue {
            visible: 0,
            in_flight: 20,
        },
    );
    state.metrics.steady_traffic("wait", 7200, 600.0, 20.0);
    state.tasks.push(Task {
        service: Some("wait".into()),
        startup_time: 42.0,
        ends_at: f64::MAX,
        ..Task::default()
    });
    state
        .services
        .get_mut("tagged")
        .unwrap()
        .tags
        .insert("headroom:paused".into(), "true".into());
    drop(state);
    let threshold = "policy: threshold, scale_out_above: 100, scale_in_below: 10, step: 3";
    let dry = &format!("{BACKLOG}, dry_run: true");
    let entries = [
        ("wait", "max_wait: 0s"),
        ("backlog", BACKLOG),
        ("threshold", threshold),
        ("tagged", BACKLOG),
        ("dry", dry),
    ];
    let invocation = scaler(&account, &entries).scheduled();
    assert_eq!(
        ["backlog", "threshold", "tagged", "dry"].map(|name| account.desired(name)),
        [30, 23, 20, 20]
    );
    // Erlang C asks for 29 workers at a load of 20, and the tightest promise gets a quarter of the load on top.
    assert!(
        (29..=35).contains(&account.desired("wait")),
        "{invocation:#?}"
    );
    let estimate = &invocation.record("wait")["situation"]["estimate"];
    assert_eq!(
        (&estimate["service_time"], &estimate["startup_time"]),
        (&json!(2.0), &json!(42.0))
    );
    assert_eq!(
        (
            &invocation.record("dry")["action"],
            invocation.metric("Errors")
        ),
        (&json!("proposed"), 0.0)
    );
}

#[test]
fn a_new_process_carries_on_from_cloudwatch_and_heeds_rollouts_and_task_protection() {
    let account = Account::new();
    account.add_worker("orders", 1, 2500);
    let next_minute = || {
        let invocation = scaler(&account, &[("orders", BACKLOG)]).scheduled();
        account.pass(60.0);
        invocation.record("orders")["decision"]["reasons"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["kind"]
            .clone()
    };
    next_minute();
    let mut state = account.state();
    state.queues.insert(
        "orders".into(),
        Queue {
            visible: 0,
            in_flight: 3,
        },
    );
    let task = |number| Task {
        service: Some("orders".into()),
        protected: number < 12,
        ends_at: f64::MAX,
        ..Task::default()
    };
    state.tasks.extend((0..25).map(task));
    drop(state);
    assert_eq!(
        [next_minute(), next_minute(), next_minute()][2],
        "scale_in_cooldown"
    );
    account
        .state()
        .services
        .get_mut("orders")
        .unwrap()
        .rolling_out = true;
    assert_eq!(
        (
            [next_minute(), next_minute(), next_minute()][2].clone(),
            account.desired("orders")
        ),
        (json!("rollout"), 25)
    );
    account
        .state()
        .services
        .get_mut("orders")
        .unwrap()
        .rolling_out = false;
    assert_eq!(
        (next_minute(), account.desired("orders")),
        (json!("guard_protected"), 12)
    );
}

#[test]
fn a_bad_entry_a_missing_queue_or_service_and_a_denied_call_cost_no_other_service() {
    let account = Account::new();
    ["good", "no-queue", "no-service", "denied", "typo"]
        .iter()
        .for_each(|name| account.add_worker(name, 1, 1500));
    account.state().queues.remove("no-queue");
    account.state().services.remove("no-service");
    account
        .state()
        .faults
        .push(("ecs:DescribeServices", "denied", Fault::Denied));
    let entries = [
        ("no-queue", BACKLOG),
        ("no-service", BACKLOG),
        ("denied", BACKLOG),
        ("typo", "max_wiat: 5s"),
        ("good", BACKLOG),
    ];
    let mut function = scaler(&account, &entries);
    for _ in 0..2 {
        let invocation = function.scheduled();
        assert!(
            invocation.result.is_ok() && invocation.metric("Errors") == 4.0,
            "{invocation:#?}"
        );
        for text in [
            "cannot find queue no-queue",
            "prod/no-service does not exist",
            "not authorized",
            "did you mean max_wait",
        ] {
            assert!(invocation.logged("ERROR", text), "{text}");
        }
    }
    assert_eq!(
        (
            account.desired("good"),
            account.inputs("ecs:UpdateService").len()
        ),
        (15, 1)
    );
}

#[test]
fn a_cloudwatch_outage_shows_in_the_error_metric_and_a_backlog_is_still_served() {
    let (account, mut function) = backlogged(&["orders"]);
    account
        .state()
        .faults
        .push(("cloudwatch", "", Fault::ServerError));
    assert_eq!(
        (
            function.scheduled().metric("Errors"),
            account.desired("orders")
        ),
        (1.0, 15)
    );
}

#[test]
fn a_failed_result_within_a_sound_answer_is_missing_data_for_its_service_alone() {
    let (account, mut function) = backlogged(&["a", "b"]);
    account
        .state()
        .metrics
        .failing
        .push("AWS/SQS NumberOfMessagesSent a".into());
    let invocation = function.scheduled();
    assert_eq!(
        ["a", "b"].map(|name| invocation.record(name)["situation"]["metrics_read"].clone()),
        [false, true]
    );
}

#[test]
fn a_call_that_hangs_is_throttled_or_fails_costs_only_the_services_that_need_it() {
    let (account, mut function) =
        backlogged(&["hangs", "throttled", "broken", "stuck-update", "good"]);
    account.state().faults = vec![
        ("sqs", "hangs", Fault::Hang),
        ("sqs", "throttled", Fault::Throttle),
        ("sqs", "broken", Fault::ServerError),
        ("ecs:UpdateService", "stuck-update", Fault::Hang),
        ("cloudwatch:GetMetricData", "", Fault::Hang),
    ];
    // Shorter than the SDK's own time-outs put together, so only the watch on the deadline can meet it.
    function.timeout = Duration::from_secs(8);
    let invocation = function.scheduled();
    assert_eq!(
        (
            account.desired("good"),
            &invocation.record("stuck-update")["action"]
        ),
        (15, &json!("failed"))
    );
    assert!(
        account
            .state()
            .metrics
            .written
            .contains_key("Headroom NeededTasks prod good"),
        "the state is written too"
    );
    assert!(
        invocation.logged("ERROR", "cannot find queue hangs: no answer in time")
            && invocation.logged("ERROR", "Rate exceeded")
    );
}

#[test]
fn a_large_fleet_stays_within_the_batch_limits_and_updates_that_find_no_room_are_left_for_later() {
    let names: Vec<String> = (0..130).map(|number| format!("s{number}")).collect();
    let (account, mut function) = backlogged(&names.iter().map(String::as_str).collect::<Vec<_>>());
    function.timeout = Duration::from_secs(12);
    let invocation = function.scheduled();
    let count = |action: &str| {
        invocation
            .log
            .iter()
            .filter(|line| line["action"] == action)
            .count()
    };
    // ECS allows a burst of 50 updates, and then 5 a second. A busy machine may not get through the whole burst.
    assert!(
        (10..=50 + 5 * 12).contains(&count("changed")),
        "{}",
        count("changed")
    );
    assert_eq!(
        invocation
            .log
            .iter()
            .filter(|line| line["headroom_record"] == 1)
            .count(),
        130
    );
    let untouched = names
        .iter()
        .filter(|name| account.desired(name) == 1)
        .count();
    assert!(untouched >= 20 && invocation.result.is_ok(), "{untouched}");
    assert!((count("changed")..=50 + 5 * 12).contains(&account.inputs("ecs:UpdateService").len()));
}

#[test]
fn a_slow_tick_does_not_write_over_a_count_that_was_changed_meanwhile() {
    let (account, mut function) = backlogged(&["orders"]);
    account.state().faults.push((
        "cloudwatch:GetMetricData",
        "",
        Fault::Slow(Duration::from_secs(3)),
    ));
    let invocation = std::thread::scope(|threads| {
        let tick = threads.spawn(|| function.scheduled());
        while account.inputs("cloudwatch:GetMetricData").is_empty() {
            std::thread::sleep(Duration::from_millis(10));
        }
        account.state().services.get_mut("orders").unwrap().desired = 100;
        tick.join().unwrap()
    });
    assert!(
        account.desired("orders") == 100
            && invocation.logged("WARN", "changed from 1 to 100 meanwhile")
    );
}

#[test]
fn a_process_with_an_older_configuration_does_not_undo_what_a_newer_one_did() {
    let account = Account::new();
    account.add_worker("orders", 100, 1_000_000);
    let configure = |keys: &str| {
        account
            .state()
            .parameters
            .insert("/headroom/all".into(), config(&[("orders", keys)]))
    };
    let process = || {
        Function::start(
            SCALER,
            &account.url,
            &[("HEADROOM_CONFIG_PATH", "/headroom")],
        )
    };
    configure(BACKLOG);
    let mut older = process();
    older.scheduled();
    configure(&format!("{BACKLOG}, max_tasks: 10"));
    process().scheduled();
    assert_eq!(
        older.scheduled().record("orders")["situation"]["bounds"]["max"],
        10
    );
    assert_eq!(
        (
            account.desired("orders"),
            account.inputs("ecs:UpdateService").len()
        ),
        (10, 1)
    );
}

#[test]
fn with_a_queue_the_minutes_tick_triggers_the_others() {
    let account = Account::new();
    ["orders", "ticks"]
        .iter()
        .for_each(|name| account.add_worker(name, 15, 1500));
    let (config, queue) = (
        config(&[("orders", BACKLOG)]),
        ("HEADROOM_TICK_QUEUE", "http://127.0.0.1/1/ticks"),
    );
    let mut function = Function::start(
        SCALER,
        &account.url,
        &[
            ("HEADROOM_CONFIG", &config),
            ("HEADROOM_TICK", "15s"),
            queue,
        ],
    );
    assert_eq!(function.scheduled().result.unwrap()["ticks"], 1);
    let mut sent = account.inputs("sqs:SendMessage");
    sent.sort_by_key(|message| message["DelaySeconds"].as_u64());
    let delays = sent
        .iter()
        .map(|message| message["DelaySeconds"].as_u64().unwrap().div_ceil(15));
    assert_eq!(delays.collect::<Vec<_>>(), [1, 2, 3]);

    let mut deliver = |body: &serde_json::Value| {
        function.invoke(&json!({ "Records": [{ "body": body }] }).to_string())
    };
    let within = deliver(&sent[0]["MessageBody"]);
    assert_eq!(within.result.unwrap()["ticks"], 1);
    assert!(
        within
            .log
            .iter()
            .all(|line| line["headroom_record"].is_null()),
        "a tick that changes nothing has no record"
    );
    assert_eq!(
        deliver(&r#"{"headroom_tick_until": 1}"#.into())
            .result
            .unwrap()["ticks"],
        0
    );
    assert_eq!(
        account.inputs("sqs:SendMessage").len(),
        3,
        "only the minute's tick sends"
    );

    account
        .state()
        .faults
        .push(("sqs:SendMessage", "", Fault::Denied));
    account.state().services.get_mut("orders").unwrap().desired = 1;
    let mut function = Function::start(
        SCALER,
        &account.url,
        &[
            ("HEADROOM_CONFIG", &config),
            ("HEADROOM_TICK", "15s"),
            queue,
        ],
    );
    assert!(
        function.scheduled().logged("ERROR", "trigger the ticks")
            && account.desired("orders") == 15
    );
}

#[test]
fn a_sidecars_short_stop_timeout_is_blamed_on_the_sidecar() {
    let account = Account::new();
    account.add_worker("orders", 20, 0);
    let mut state = account.state();
    state.queues.get_mut("orders").unwrap().in_flight = 5;
    let service = state.services.get_mut("orders").unwrap();
    (service.stop_timeout, service.sidecar) = (Some(120), Some("datadog"));
    drop(state);
    let minute = |_| {
        account.pass(60.0);
        scaler(&account, &[("orders", "service_time: 30s, max_wait: 10m")]).scheduled()
    };
    let ticks: Vec<_> = (0..4).map(minute).collect();
    assert!(
        ticks[3].logged("WARN", "datadog") && ticks[3].logged("WARN", "set container"),
        "{:#?}",
        ticks[3]
    );
}

#[test]
fn a_bad_tick_is_reported_and_a_minute_is_used() {
    let account = Account::new();
    account.add_worker("orders", 1, 1500);
    let variables = [
        ("HEADROOM_CONFIG", &config(&[("orders", BACKLOG)])[..]),
        ("HEADROOM_TICK", "2s"),
    ];
    let invocation = Function::start(SCALER, &account.url, &variables).scheduled();
    assert!(invocation.logged("ERROR", "HEADROOM_TICK") && account.desired("orders") == 15);
    let mut uneven = Function::start(
        SCALER,
        &account.url,
        &[variables[0], ("HEADROOM_TICK", "40s")],
    );
    let invocation = uneven.scheduled();
    assert!(
        invocation.logged("WARN", "ticks are 30s apart")
            && invocation.logged("WARN", "without HEADROOM_TICK_QUEUE")
    );
}

#[test]
fn parameters_are_read_page_by_page_and_a_broken_one_costs_only_itself() {
    let account = Account::new();
    for name in (0..12).map(|number| format!("s{number}")) {
        account.add_worker(&name, 1, 1500);
        account.state().parameters.insert(
            format!("/headroom/team/{name}"),
            config(&[(&name, BACKLOG)]),
        );
    }
    account
        .state()
        .parameters
        .insert("/headroom/broken".into(), "services: [".into());
    let invocation = Function::start(
        SCALER,
        &account.url,
        &[
            ("HEADROOM_CONFIG_PATH", "/headroom/"),
            ("HEADROOM_CONFIG", ""),
        ],
    )
    .scheduled();
    assert_eq!(
        invocation.result,
        Ok(json!({ "services": 12, "ticks": 1, "changed": 12, "errors": 1 }))
    );
    assert!(invocation.logged("ERROR", "/headroom/broken: cannot be read as YAML"));
}

#[test]
fn without_any_configuration_the_invocation_fails_and_says_what_to_set() {
    let account = Account::new();
    let invocation =
        Function::start(SCALER, &account.url, &[]).invoke(&event("schedule-scheduler"));
    assert_eq!(invocation.metric("Errors"), 1.0);
    assert!(invocation.result.unwrap_err().contains("HEADROOM_CONFIG"));
}
