//! `status`, `pin`, `pause`, `resume`, `release` and `explain --since`.

use serde_json::{Value, json};

use crate::cli::{Run, headroom};
use crate::support::account::{Account, Fault, Group, Instance, Task};
use crate::support::lambda::{Function, Invocation, SCALER};

const CONFIG: &str = "
pools: [{pool: db, max_tasks: 40}]
services:
- {cluster: prod, service: orders, queue: orders, max_tasks: 20, pool: db}
- {cluster: prod, service: mail, queue: mail, min_tasks: 15, max_tasks: 20, pool: db}
groups: [{group: hosts, hook: drain, ecs_cluster: prod}]";

fn account() -> Account {
    let account = Account::new();
    account.add_worker("orders", 1, 0);
    account.add_worker("mail", 15, 0);
    let mut state = account.state();
    let instances = [("i-1".into(), Instance::new("Terminating:Wait", state.now()))].into();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));
    state.container_instances.insert("i-1".into(), true);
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

fn run(account: &Account, words: &str) -> Run {
    headroom(account, &format!("{words} --config-path /headroom"))
}

fn tick(account: &Account) -> Invocation {
    account.pass(60.0);
    Function::start(
        SCALER,
        &account.url,
        &[
            ("HEADROOM_CONFIG_PATH", "/headroom"),
            ("HEADROOM_ALARMS", "true"),
        ],
    )
    .scheduled()
}

#[test]
fn a_pin_takes_effect_at_once_shows_in_status_and_the_records_and_resume_ends_it() {
    let account = account();
    run(&account, "pin orders --tasks 12 --for 2h").says("desired count is 12");
    assert_eq!(
        (
            account.desired("orders"),
            &tick(&account).record("orders")["situation"]["claims"]["pin"]["tasks"]
        ),
        (12, &12.into())
    );
    run(&account, "status")
        .says("pinned at 12 until")
        .says("12/12")
        .says("95% in 1m: on time")
        .says("i-1");
    run(&account, "pause prod/orders --for 1h").says("is paused");
    assert_eq!(
        run(&account, "status --json").json()["services"][0]["paused"],
        true
    );
    assert!(
        run(&account, "resume orders").succeeded
            && account.state().services["orders"].tags.is_empty()
    );
}

#[test]
fn a_pin_passes_the_maximum_only_by_force_and_never_the_pool_and_a_wrong_name_gets_the_nearest() {
    let account = account();
    run(&account, "pin orders --tasks 30 --for 1h")
        .fails_in_one_sentence("above the max_tasks of prod/orders, 20; pass --force");
    run(&account, "pin orders --tasks 50 --for 1h --force")
        .fails_in_one_sentence("pool db allows 40");
    run(&account, "pause odrers").fails_in_one_sentence("did you mean prod/orders?");
    assert_eq!(account.writes(), [""; 0]);
    run(&account, "pin orders --tasks 30 --for 1h --force").says("allows no more");
    assert_eq!(
        (
            tick(&account).metric("Errors"),
            account.desired("orders"),
            account.desired("mail")
        ),
        (0.0, 25, 15)
    );
}

#[test]
fn a_service_in_trouble_has_a_metric_of_its_own_for_the_alarm_to_name() {
    let account = account();
    account
        .state()
        .services
        .get_mut("mail")
        .unwrap()
        .tags
        .insert("headroom:pin".into(), "lots".into());
    let failing: Vec<_> = tick(&account)
        .log
        .into_iter()
        .filter(|line| line["Failing"] == 1.0)
        .map(|line| line["Service"].clone())
        .collect();
    assert_eq!(failing, ["mail"]);
}

#[test]
fn a_pin_that_may_not_set_the_count_is_stored_all_the_same_and_explain_shows_a_change_by_hand() {
    let account = account();
    account
        .state()
        .faults
        .push(("ecs:UpdateService", "", Fault::Denied));
    assert!(
        run(&account, "pin orders --tasks 12 --for 2h")
            .says("The pin is stored")
            .succeeded
    );
    account.state().faults.clear();
    (0..2).for_each(|_| drop(tick(&account)));
    run(&account, "pin orders --tasks 18 --for 2h");
    account.state().log_events = tick(&account).log.iter().map(ToString::to_string).collect();
    run(&account, "explain --service orders --since 1h").says("changed from 12 to 18");
}

#[test]
fn a_stall_shows_with_its_service_and_ecss_own_words() {
    let account = account();
    account.state().services.get_mut("mail").unwrap().complaint =
        Some("CannotPullContainerError: not found");

    let status = run(&account, "status");
    assert!(
        status
            .out
            .lines()
            .any(|line| line.contains("prod/mail") && line.contains("CannotPullContainerError")),
        "{status:#?}"
    );
}

#[test]
fn status_shows_a_failure_that_only_the_scaler_has_until_that_is_over() {
    let account = account();
    account
        .state()
        .faults
        .push(("sqs:GetQueueAttributes", "", Fault::Denied));
    let mut failed = tick(&account).record("orders").clone();
    account.state().log_events = vec![failed.to_string()];
    account.state().faults.clear();
    let status = run(&account, "status orders --json");
    let error = status.json()["errors"][0].to_string();
    assert!(
        !status.succeeded
            && error.contains("the scaler, at")
            && error.contains("GetQueueAttributes"),
        "{error}"
    );

    failed["time"] = (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2))
        .to_string()
        .into();
    account.state().log_events = vec![failed.to_string()];
    assert!(run(&account, "status orders").succeeded);
    account
        .state()
        .faults
        .push(("logs:FilterLogEvents", "", Fault::Denied));
    assert!(
        run(&account, "status orders")
            .says("own errors are not shown")
            .succeeded
    );
}

#[test]
fn status_fails_if_the_scaler_cannot_read_its_configuration() {
    let account = account();
    account.state().faults.push(("ssm:", "", Fault::Denied));
    account.state().log_events = tick(&account).log.iter().map(ToString::to_string).collect();
    account.state().faults.clear();
    let status = run(&account, "status --json");
    let errors = status.json()["errors"].to_string();
    assert!(
        !status.succeeded && errors.contains("the scaler: cannot read the configuration"),
        "{errors}"
    );
}

#[test]
fn messages_that_go_to_the_dead_letter_queue_are_failing_and_not_on_time() {
    let account = account();
    let mut state = account.state();
    state.queues.entry("orders-dlq".into()).or_default();
    let minute = state.now() as i64 / 60 * 60;
    let depths = (0..10).map(|ago| (minute - 60 * ago, 500.0 - 50.0 * ago as f64));
    state.metrics.written.insert(
        "AWS/SQS ApproximateNumberOfMessagesVisible orders-dlq".into(),
        depths.collect(),
    );
    drop(state);
    assert_eq!(tick(&account).metric("PromisesAtRisk"), 1.0);
    run(&account, "status orders")
        .says("messages are FAILING")
        .says("dead-letter queue");
}

#[test]
fn a_consumer_on_the_dead_letter_queue_hides_no_loss() {
    let account = account();
    let mut state = account.state();
    state.queues.entry("orders-dlq".into()).or_default();
    state.metrics.steady_traffic("orders-dlq", 3600, 50.0, 0.0);
    drop(state);
    assert_eq!(tick(&account).metric("PromisesAtRisk"), 1.0);
    run(&account, "status orders").says("dead-letter queue");
}

#[test]
fn a_group_with_a_slash_in_its_name_can_be_paused_and_explained() {
    let account = account();
    let config = "services: [{group: team/render, queue: orders, min_tasks: 3, max_tasks: 9}]";
    account
        .state()
        .parameters
        .insert("/headroom/all".into(), config.into());
    account.state().groups.insert(
        "team/render".into(),
        Group::new("drain", 3600.0, Default::default()),
    );
    account.state().log_events = tick(&account).log.iter().map(ToString::to_string).collect();
    run(&account, "explain --service team/render --since 1h").says("changed from 0 to 3");
    account
        .state()
        .faults
        .push(("autoscaling:CreateOrUpdateTags", "", Fault::Denied));
    run(&account, "pause team/render")
        .fails_in_one_sentence("tag headroom:paused of ec2:groups/team/render");
}

#[test]
fn release_shows_what_still_runs_and_needs_yes_without_a_terminal() {
    let account = account();
    run(&account, "release i-1").fails_in_one_sentence("busy; ECS tasks: render");
    run(&account, "release i-9 --yes")
        .fails_in_one_sentence("no group of the configuration holds i-9");
    assert_eq!(account.writes(), [""; 0]);
    run(&account, "release i-1 --yes")
        .says("render")
        .says("released");
    assert_eq!(
        account.state().groups["hosts"].instances["i-1"]
            .result
            .as_deref(),
        Some("CONTINUE")
    );
}

#[test]
fn explain_since_lists_only_the_changes() {
    let account = account();
    account.state().services.get_mut("mail").unwrap().desired = 3;
    let log = [tick(&account).log, tick(&account).log].concat();
    account.state().log_events = log.iter().map(ToString::to_string).collect();
    let run = headroom(&account, "explain --since 1h");
    assert_eq!(
        run.says("prod/mail: changed from 3 to 15. The minimum is 15 tasks.")
            .out
            .lines()
            .count(),
        1
    );
}

fn configure(account: &Account, config: &str) {
    account
        .state()
        .parameters
        .insert("/headroom/all".into(), config.into());
}

/// Runs a tick, and puts its record of `orders` into the log, changed by `edit`.
fn log_record(account: &Account, edit: impl FnOnce(&mut Value)) {
    let mut record = tick(account).record("orders").clone();
    edit(&mut record);
    account.state().log_events = vec![record.to_string()];
}

/// Makes a record say that messages are late, and that 23 tasks would do but for `obstacle`.
fn make_late(record: &mut Value, obstacle: Value) {
    let estimate = &mut record["situation"]["estimate"];
    estimate["waiting"] = 500.into();
    estimate["late"] = 50.into();
    estimate["on_time"] = 0.4.into();
    record["decision"]["reasons"] =
        json!([{ "kind": "catch_up", "excess": 400, "tasks": 23 }, obstacle]);
}

#[test]
fn status_gives_the_scalers_reason_from_one_query_and_says_what_it_rehearsed() {
    let account = account();
    let stall = json!({ "kind": "stalled", "stall": { "kind": "no_progress" }, "retry_in": 600 });
    log_record(&account, |record| {
        record["decision"]["reasons"] = json!([stall])
    });
    account.state().calls.clear();
    let status = run(&account, "status --json").json();
    let [orders, mail] = [&status["services"][0], &status["services"][1]];
    assert!(
        orders["reason"]
            .to_string()
            .contains("More tasks have not got more messages done")
    );
    assert_eq!([&orders["rehearsed"], &mail["rehearsed"]], [false, true]);
    assert_eq!(account.inputs("logs:FilterLogEvents").len(), 1);
    run(&account, "pause orders");
    run(&account, "status")
        .says("The minimum is 15 tasks. (rehearsed)")
        .says("paused");
}

#[test]
fn a_late_services_line_says_what_is_in_the_way_and_has_a_command_that_works() {
    let cap = json!({ "kind": "capped", "tasks": 5, "until": "2030-01-01T00:00:00Z" });
    for (obstacle, words) in [
        (
            json!({ "kind": "maximum", "tasks": 20 }),
            "pin prod/orders --tasks 23 --for 1h --force",
        ),
        (cap, "resume prod/orders --cap"),
        (
            json!({ "kind": "paused", "by_tag": true }),
            "resume prod/orders --pause",
        ),
    ] {
        let account = account();
        if obstacle["kind"] == "capped" {
            run(&account, "cap orders --tasks 5 --for 1h");
        }
        log_record(&account, |record| make_late(record, obstacle));
        run(&account, "status orders")
            .says("LATE")
            .says("Only 40.0% of the messages were on time")
            .says("It would take 23 tasks.")
            .says(&format!("`headroom {words} --config-path /headroom`"));
        assert!(run(&account, words).succeeded);
    }
}

/// Logs a record in which `orders` is late at its maximum, and the policy calls for this many tasks.
fn log_need(account: &Account, tasks: u32) {
    log_record(account, |record| {
        make_late(record, json!({ "kind": "maximum", "tasks": 20 }));
        record["decision"]["reasons"][0]["tasks"] = tasks.into();
    });
}

#[test]
fn status_suggests_no_count_for_an_unknown_need_and_at_most_twice_the_maximum() {
    let account = account();
    configure(
        &account,
        "services: [{cluster: prod, service: orders, queue: orders, max_tasks: 3}]",
    );
    log_need(&account, 0);
    run(&account, "status orders")
        .says("It is not known how many tasks")
        .says("--tasks N --for 1h");
    log_need(&account, 1789);
    run(&account, "status orders")
        .says("--tasks 6 --for 1h --force")
        .says("--force goes past max_tasks, which is 3");
}

#[test]
fn status_gives_no_advice_from_a_record_that_is_older_than_the_overrides() {
    for words in [
        "pin orders --tasks 23 --for 1h --force",
        "resume orders --cap",
    ] {
        let account = account();
        run(&account, "cap orders --tasks 5 --for 1h");
        log_need(&account, 23);
        let advice = run(&account, "status orders").out;
        assert!(advice.find("headroom resume").unwrap() < advice.find("headroom pin").unwrap());
        assert!(run(&account, words).succeeded);
        let status = run(&account, "status orders");
        assert!(
            !status
                .says("applies that on its next tick")
                .out
                .contains("`headroom")
        );
    }
}

#[test]
fn an_entry_with_a_typo_has_a_row_and_does_not_fail_another_services_status() {
    let account = account();
    configure(
        &account,
        "services:
- {cluster: prod, service: orders, queue: orders, max_tasks: 20}
- {cluster: prod, service: mail, queue: mail, max_tasks: 20, max_wiat: 1m}",
    );
    account.state().log_events = tick(&account).log.iter().map(ToString::to_string).collect();
    assert!(
        run(&account, "status orders")
            .says("max_wiat")
            .says("The scaler ran less than")
            .succeeded
    );
    let status = run(&account, "status");
    let is_its_row = |line: &str| line.contains("prod/mail") && line.contains("leaves it alone");
    assert!(
        !status.succeeded && status.out.lines().any(is_its_row),
        "{status:#?}"
    );
}

#[test]
fn status_fails_while_the_scaler_is_not_running() {
    let account = account();
    run(&account, "status")
        .says("NOT RUNNING")
        .fails_in_one_sentence("not running");
    tick(&account);
    assert!(run(&account, "status").succeeded);
    account.pass(3600.0);
    run(&account, "status")
        .says("NOT RUNNING")
        .fails_in_one_sentence("not running");
}

#[test]
fn resume_ends_one_override_and_leaves_the_others() {
    let account = account();
    let has = |key: &str| account.state().services["orders"].tags.contains_key(key);
    for words in [
        "pin orders --tasks 9 --for 1h",
        "cap orders --tasks 5 --for 1h",
        "pause orders",
    ] {
        assert!(run(&account, words).succeeded);
    }
    run(&account, "resume orders --cap")
        .says("The cap of prod/orders has ended.")
        .says("The pin of prod/orders still holds");
    assert!(!has("headroom:cap") && !has("headroom:cap:note") && has("headroom:paused"));
    run(&account, "resume orders --pause");
    assert!(!has("headroom:paused") && has("headroom:pin") && has("headroom:pin:note"));
    run(&account, "resume orders --pin").says("scaled as usual");
}

#[test]
fn a_service_with_a_typo_in_its_entry_can_still_be_steered() {
    for (right, wrong, name) in [
        ("queue: orders", "queue: orders, max_wiat: 1m", "orders"),
        (
            "queue: orders, max_tasks: 20",
            "queue: orders, max_tasks: lots",
            "orders",
        ),
        ("service: orders", "servcie: orders", "orders"),
        ("services:", "services: {", "prod/orders"),
    ] {
        let account = account();
        configure(&account, &CONFIG.replace(right, wrong));
        let steer = |verb: &str, flags: &str| {
            let run = run(&account, &format!("{verb} {name}{flags}"));
            assert!(
                run.says("leaves prod/orders alone until this is corrected")
                    .succeeded
            );
        };
        steer("pin", " --tasks 12 --for 1h");
        assert_eq!(account.desired("orders"), 12);
        steer("cap", " --tasks 3 --for 1h");
        assert_eq!(account.desired("orders"), 3);
        steer("pause", "");
        assert!(
            account.state().services["orders"]
                .tags
                .contains_key("headroom:paused")
        );
        steer("resume", "");
        assert!(account.state().services["orders"].tags.is_empty());
    }
}

#[test]
fn a_typo_lets_no_pin_past_the_maximum_the_pool_or_a_dry_run() {
    let account = account();
    configure(&account, &CONFIG.replace("queue: orders", "queu: orders"));
    run(&account, "pin orders --tasks 30 --for 1h").fails_in_one_sentence("pass --force");
    run(&account, "pin orders --tasks 30 --for 1h --force").says("pool is full");
    assert_eq!(account.desired("orders"), 25);
    configure(
        &account,
        &CONFIG.replace("queue: orders", "queue: orders, dry_rnu: true"),
    );
    run(&account, "cap orders --tasks 3 --for 1h").fails_in_one_sentence("dry run");
}

#[test]
fn a_mistyped_name_is_offered_the_nearest_though_an_entry_has_a_typo() {
    let account = account();
    configure(&account, &CONFIG.replace("queue: orders", "queu: orders"));
    run(&account, "status mial").fails_in_one_sentence("no service mial; did you mean prod/mail?");
    run(&account, "pin ordres --tasks 3 --for 1h")
        .fails_in_one_sentence("did you mean prod/orders?");
}

#[test]
fn resume_names_the_service_first_and_promises_no_scaling_of_a_dry_run() {
    let account = account();
    configure(
        &account,
        &CONFIG.replace("queue: orders", "queue: orders, dry_run: true"),
    );
    run(&account, "resume --all --cap").says("prod/mail had nothing to end.");
    run(&account, "resume orders")
        .says("is not scaled, since its configuration makes it a dry run");
}
