//! `backtest`.

use crate::cli::{headroom, with_file};
use crate::support::account::{Account, Task};

const HOURS: i64 = 3;

/// 60 messages a minute, of 5 s each, on 20 tasks.
fn account() -> Account {
    let account = Account::new();
    account.add_worker("orders", 20, 0);
    let mut state = account.state();
    state
        .metrics
        .steady_traffic("orders", HOURS * 3600, 60.0, 5.0);
    state.metrics.steady.insert(
        "ECS/ContainerInsights RunningTaskCount prod orders".into(),
        (HOURS * 3600, 20.0),
    );
    state.tasks.push(Task {
        service: Some("orders".into()),
        startup_time: 45.0,
        ends_at: f64::MAX,
        ..Task::default()
    });
    state.services.get_mut("orders").unwrap().stop_timeout = Some(120);
    drop(state);
    account
}

#[test]
fn a_queue_and_a_wait_are_enough_and_the_assumptions_are_said() {
    let account = account();
    let run = headroom(&account, "backtest --queue orders --max-wait 30s");
    run.says("was kept")
        .says("95% within 5m")
        .says("KEDA (model)")
        .says("no dollars are shown");
    run.says("service time is estimated")
        .says("--task-price")
        .says("what really ran is not shown");
    assert!(run.succeeded && account.writes().is_empty());
}

#[test]
fn a_service_gives_what_really_ran_its_price_and_its_start_up_time() {
    let account = account();
    let config = "services: [{cluster: prod, service: orders, queue: orders, max_tasks: 30}]";
    let study = with_file(&account, "backtest --json --config", config).json();
    let number = |pointer| {
        study
            .pointer(pointer)
            .and_then(|value| value.as_f64())
            .unwrap()
    };
    assert_eq!(
        (number("/service_time"), number("/startup_time")),
        (5.0, 45.0)
    );
    assert!((number("/actual/task_hours") - 20.0 * number("/minutes") / 60.0).abs() < 1e-6);
    let own_bill = number("/dollars") - number("/task_hours") * (0.04048 + 2.0 * 0.004445);
    // The README states this price for a month of 30 days.
    let a_month = own_bill / number("/minutes") * 43_200.0;
    assert!((a_month - 5.73).abs() < 0.005, "{a_month}");
    assert_eq!(
        (number("/stop_timeout"), number("/actual/on_time")),
        (120.0, 1.0)
    );
    assert!(number("/task_hours") < number("/actual/task_hours") / 2.0);
    assert!(number("/other_promises/2/task_hours") < number("/other_promises/0/task_hours"));
    assert_eq!(account.writes(), [""; 0]);

    let study = headroom(
        &account,
        "backtest --json --queue orders --cluster prod --service orders --task-price 2",
    )
    .json();
    assert_eq!(
        study["peers"][0]["dollars"].as_f64(),
        study["peers"][0]["task_hours"]
            .as_f64()
            .map(|hours| 2.0 * hours)
    );
}

#[test]
fn a_queue_that_is_missing_or_has_no_history_gives_one_sentence() {
    let account = account();
    account.add_worker("new", 1, 0);
    headroom(&account, "backtest --queue new")
        .fails_in_one_sentence("no history of messages sent to new");
    headroom(&account, "backtest --queue absent").fails_in_one_sentence("cannot find queue absent");
}

#[test]
fn more_workers_than_the_simulator_plays_are_refused() {
    headroom(
        &account(),
        "backtest --queue orders --concurrency 10000 --min-tasks 5000",
    )
    .fails_in_one_sentence("at most 1000000 workers");
}
