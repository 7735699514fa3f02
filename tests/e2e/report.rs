//! `report`.

use crate::cli::with_file;
use crate::support::account::Account;

const CONFIG: &str = "
defaults: {cluster: prod, max_tasks: 9}
services: [{service: capped, queue: capped}, {service: fine, queue: fine}, {service: new, queue: new}]";

#[test]
fn a_capped_service_is_broken_in_its_hours_its_neighbour_is_kept_and_a_saving_needs_an_earlier_period()
 {
    let account = Account::new();
    ["capped", "fine", "new"]
        .iter()
        .for_each(|name| account.add_worker(name, 9, 0));
    let mut state = account.state();
    let hour = state.now() as i64 / 3600 * 3600;
    let minutes = |hours: i64, value: &dyn Fn(i64) -> f64| {
        (hour - hours * 3600..hour + 3600)
            .step_by(60)
            .map(|at| (at, value((hour - at - 1) / 3600)))
            .collect()
    };
    for name in ["capped", "fine"] {
        state.metrics.steady_traffic(name, 48 * 3600, 60.0, 5.0);
        state.metrics.written.insert(
            format!("Headroom DesiredTasks prod {name}"),
            minutes(20, &|ago| 7.0 + (ago % 3) as f64),
        );
    }
    state.metrics.written.insert(
        "ECS/ContainerInsights RunningTaskCount prod fine".into(),
        minutes(45, &|ago| if ago < 20 { 8.0 } else { 30.0 }),
    );
    for (metric, late) in [
        ("ApproximateNumberOfMessagesVisible", 900.0),
        ("ApproximateAgeOfOldestMessage", 905.0),
    ] {
        state
            .metrics
            .steady
            .remove(&format!("AWS/SQS {metric} capped"));
        state.metrics.written.insert(
            format!("AWS/SQS {metric} capped"),
            minutes(48, &|ago| if (5..8).contains(&ago) { late } else { 0.0 }),
        );
    }
    drop(state);

    let page = format!("{}/report.html", env!("CARGO_TARGET_TMPDIR"));
    with_file(
        &account,
        &format!("report --report {page} --config"),
        CONFIG,
    )
    .says("BROKEN")
    .says("for 3h")
    .says("prod/new is left out");
    let report = with_file(&account, "report --json --config", CONFIG).json();
    let [capped, fine] = [0, 1].map(|index| &report["services"][index]);
    assert_eq!(
        (
            &capped["promise_kept"],
            &fine["promise_kept"],
            capped["saving"].is_null()
        ),
        (&false.into(), &true.into(), true)
    );
    assert_eq!(
        capped["late_hours"][0],
        jiff::Timestamp::from_second(hour - 8 * 3600)
            .unwrap()
            .to_string()
    );
    let number = |name: &str| fine[name].as_f64().unwrap();
    assert!(
        (number("saving") - (number("dollars") * 22.0 / 8.0 - number("own_bill"))).abs() < 1e-6,
        "{fine}"
    );
    let page = std::fs::read_to_string(page).unwrap();
    assert!(
        page.matches("<svg").count() == 2
            && !page.contains("<script")
            && !page.contains("http")
            && account.writes().is_empty()
    );
}

#[test]
fn messages_that_are_late_and_still_waiting_count_against_the_promise() {
    let account = Account::new();
    account.add_worker("stuck", 9, 3600);
    let mut state = account.state();
    state.metrics.steady_traffic("stuck", 10 * 3600, 60.0, 5.0);
    state
        .metrics
        .steady
        .insert("Headroom DesiredTasks prod stuck".into(), (10 * 3600, 9.0));
    // Nothing has started for the last hour of ten.
    let now = state.now() as i64 / 60 * 60;
    for (metric, a_minute) in [
        ("ApproximateNumberOfMessagesVisible", 60.0),
        ("ApproximateAgeOfOldestMessage", 60.0),
    ] {
        state
            .metrics
            .steady
            .remove(&format!("AWS/SQS {metric} stuck"));
        let minutes = (0..600).map(|ago| (now - 60 * ago, a_minute * (60 - ago).max(0) as f64));
        state
            .metrics
            .written
            .insert(format!("AWS/SQS {metric} stuck"), minutes.collect());
    }
    drop(state);
    let config = "services: [{cluster: prod, service: stuck, queue: stuck, max_tasks: 9}]";
    let report = with_file(&account, "report --json --since 10h --config", config).json();
    let stuck = &report["services"][0];
    assert!(
        (0.89..0.92).contains(&stuck["on_time"].as_f64().unwrap())
            && stuck["promise_kept"] == false,
        "{stuck}"
    );
}

#[test]
fn the_scalers_own_count_of_late_messages_overrules_the_estimate_and_a_gap_in_it_is_not_called_kept()
 {
    let account = Account::new();
    let mut config = "services:\n".to_owned();
    for (name, late, unseen) in [("blind", 0.0, 60..120), ("counted", 12.0, 0..0)] {
        account.add_worker(name, 9, 0);
        config += &format!("- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 9}}\n");
        let mut state = account.state();
        let now = state.now() as i64 / 60 * 60;
        state.metrics.steady_traffic(name, 4 * 3600, 60.0, 5.0);
        state.metrics.steady.insert(
            format!("Headroom DesiredTasks prod {name}"),
            (4 * 3600, 9.0),
        );
        let seen = (0..240)
            .filter(|ago| !unseen.contains(ago))
            .map(|ago| (now - 60 * ago, late));
        state
            .metrics
            .written
            .insert(format!("Headroom LateMessages prod {name}"), seen.collect());
    }
    let report = with_file(&account, "report --json --since 4h --config", &config).json();
    let [counted, blind] = [0, 1].map(|index| &report["services"][index]);
    assert!(
        (0.79..0.81).contains(&counted["on_time"].as_f64().unwrap())
            && counted["promise_kept"] == false,
        "{counted}"
    );
    assert!(
        blind["promise_kept"].is_null() && blind["unseen_hours"] == 1.0,
        "{blind}"
    );
    with_file(&account, "report --since 4h --config", &config)
        .says("UNKNOWN")
        .says("1h not seen")
        .says("0 of 2");
}

#[test]
fn with_a_promise_for_each_queue_the_one_that_fared_worst_is_named() {
    let account = Account::new();
    for (name, late_metric, late) in [
        ("urgent", "prod bulk urgent", 12.0),
        ("bulk", "prod bulk", 0.0),
    ] {
        account.add_worker(name, 9, 0);
        let metrics = &mut account.state().metrics;
        metrics.steady_traffic(name, 4 * 3600, 60.0, 5.0);
        metrics.steady.insert(
            format!("Headroom LateMessages {late_metric}"),
            (4 * 3600, late),
        );
        metrics.steady.insert(
            format!("Headroom DesiredTasks prod {name}"),
            (4 * 3600, 9.0),
        );
    }
    let config = "services: [{cluster: prod, service: bulk, max_tasks: 9,
        queue: [{name: urgent, max_wait: 10s}, {name: bulk, max_wait: 1h}]}]";
    assert_eq!(
        with_file(&account, "report --json --since 4h --config", config).json()["services"][0]["worst_queue"],
        "urgent"
    );
    with_file(&account, "report --since 4h --config", config)
        .says("in urgent")
        .says("BROKEN");
}

#[test]
fn a_tenth_of_the_messages_dying_breaks_the_promise_though_the_dead_letter_queue_is_consumed() {
    let account = Account::new();
    account.add_worker("orders", 9, 0);
    let mut state = account.state();
    state.queues.entry("orders-dlq".into()).or_default();
    state.metrics.steady_traffic("orders", 36_000, 100.0, 5.0);
    state
        .metrics
        .steady_traffic("orders-dlq", 36_000, 10.0, 0.0);
    for (metric, value) in [("DesiredTasks", 9.0), ("LateMessages", 0.0)] {
        let key = format!("Headroom {metric} prod orders");
        state.metrics.steady.insert(key, (36_000, value));
    }
    drop(state);

    let config = "services: [{cluster: prod, service: orders, queue: orders, max_tasks: 9}]";
    let report = with_file(&account, "report --json --since 4h --config", config).json();
    let service = &report["services"][0];
    let on_time = service["on_time"].as_f64().unwrap();
    assert!((0.89..0.91).contains(&on_time), "{service}");
    assert_eq!(service["promise_kept"], false);

    let with_typo = config.replace("}]", "}, {cluster: prod, service: mail, queu: mail}]");
    let words = "report --json --since 4h --task-price 1 --config";
    let report = with_file(&account, words, &with_typo).json();
    assert_eq!(report["totals"]["unknown"], 1);
    assert!(report["totals"]["dollars"].is_null());
}

#[test]
fn a_period_that_begins_or_ends_with_a_dead_scaler_is_not_called_kept() {
    let account = Account::new();
    let mut config = "services:\n".to_owned();
    for (name, dead) in [("begins", 240..700), ("ends", 0..360), ("whole", 0..700)] {
        account.add_worker(name, 9, 0);
        config += &format!("- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 9}}\n");
        let mut state = account.state();
        let now = state.now() as i64 / 60 * 60;
        state.metrics.steady_traffic(name, 20 * 3600, 60.0, 5.0);
        for (metric, value) in [("DesiredTasks", 9.0), ("LateMessages", 0.0)] {
            let alive = (0..1200).filter(|ago| !dead.contains(ago));
            let points = alive.map(|ago| (now - 60 * ago, value)).collect();
            let key = format!("Headroom {metric} prod {name}");
            state.metrics.written.insert(key, points);
        }
    }
    let report = with_file(&account, "report --json --since 10h --config", &config).json();
    for (index, unseen) in [6.0, 6.0, 10.0].into_iter().enumerate() {
        let service = &report["services"][index];
        let number = |name: &str| service[name].as_f64().unwrap();
        assert!((number("unseen_hours") - unseen).abs() < 0.1, "{service}");
        assert!((number("task_hours") - 90.0).abs() < 1.0, "{service}");
        assert!(service["on_time"].is_null(), "{service}");
    }
    assert_eq!(report["totals"]["unknown"], 3);
    // These metrics are those of version 0.4, which stored no cuts.
    assert!(report["totals"]["jobs_cut_off"].is_null());
}
