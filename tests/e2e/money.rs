//! Prices, headroom's own bill, and the report's charts.

use serde_json::Value;

use crate::cli::with_file;
use crate::support::account::Account;

/// The list price of the mock's tasks, which have 1 vCPU and 2 GB.
const ON_FARGATE: f64 = 0.04048 + 2.0 * 0.004445;
const DAY: i64 = 86_400;

/// Returns an account in which each of these services has run four tasks for two days.
fn account_with(names: &[&str]) -> Account {
    let account = Account::new();
    for name in names {
        account.add_worker(name, 4, 0);
        let metrics = &mut account.state().metrics;
        metrics.steady_traffic(name, 2 * 86_400, 30.0, 5.0);
        metrics.steady.insert(
            format!("Headroom DesiredTasks prod {name}"),
            (2 * 86_400, 4.0),
        );
    }
    account
}

fn move_to_ec2(account: &Account, name: &str) {
    account.state().services.get_mut(name).unwrap().on_ec2 = true;
}

fn price(row: &Value) -> Option<f64> {
    Some(row["dollars"].as_f64()? / row["task_hours"].as_f64()?)
}

#[test]
fn a_price_is_the_flags_or_the_entrys_or_fargates_and_otherwise_there_are_no_dollars() {
    let account = account_with(&["fargate", "gpu", "stated"]);
    move_to_ec2(&account, "gpu");
    move_to_ec2(&account, "stated");
    let config = "
defaults: {cluster: prod, max_tasks: 9}
services: [{service: fargate, queue: fargate}, {service: gpu, queue: gpu}, {service: stated, queue: stated, task_price: 2}]";
    let csv = format!("{}/prices.csv", env!("CARGO_TARGET_TMPDIR"));
    let report = with_file(
        &account,
        &format!("report --json --since 4h --csv {csv} --config"),
        config,
    )
    .json();
    let [fargate, gpu, stated] = [0, 1, 2].map(|index| price(&report["services"][index]));
    assert!((fargate.unwrap() - ON_FARGATE).abs() < 1e-9, "{report}");
    assert_eq!([gpu, stated], [None, Some(2.0)]);
    assert!(
        report["totals"]["dollars"].is_null()
            && report["totals"]["task_hours"].as_f64() > Some(47.0)
    );
    let mut sheet = csv::Reader::from_path(csv).unwrap();
    let column = sheet
        .headers()
        .unwrap()
        .iter()
        .position(|heading| heading == "dollars")
        .unwrap();
    assert_eq!(&sheet.records().nth(1).unwrap().unwrap()[column], "");

    let report = with_file(
        &account,
        "report --json --since 4h --task-price 4 --config",
        config,
    )
    .json();
    assert_eq!(price(&report["totals"]), Some(4.0));

    let study = with_file(
        &account,
        "backtest --json --days 1 --service gpu --config",
        config,
    )
    .json();
    assert!(
        study["dollars"].is_null() && study["actual"]["dollars"].is_null(),
        "{study}"
    );
    assert!(study["task_hours"].as_f64() > Some(0.0));
}

#[test]
fn the_reports_own_bill_is_the_manuals_for_one_service_and_for_a_hundred() {
    for (services, manual, rounding) in [(1, 5.73, 0.005), (100, 391.0, 0.5)] {
        let names = Vec::from_iter((0..services).map(|number| format!("s{number}")));
        let account = account_with(&Vec::from_iter(names.iter().map(String::as_str)));
        let mut config = "services:\n".to_owned();
        for name in names {
            config +=
                &format!("- {{cluster: prod, service: {name}, queue: {name}, max_tasks: 9}}\n");
        }
        let report = with_file(&account, "report --json --since 1h --config", &config).json();
        let hours = report["services"][0]["hours"].as_f64().unwrap();
        let a_month = report["totals"]["own_bill"].as_f64().unwrap() / hours * 720.0;
        assert!((a_month - manual).abs() < rounding, "{a_month}");
    }
}

#[test]
fn a_chart_has_axes_a_legend_the_promise_and_the_time_that_was_not_seen() {
    let account = account_with(&["orders"]);
    let mut state = account.state();
    let now = state.now() as i64 / 60 * 60;
    let seen = (0..DAY / 60).filter(|ago| !(300..420).contains(ago));
    for (metric, usual, in_rush) in [("WaitVsPromise", 40.0, 650.0), ("LateMessages", 0.0, 20.0)] {
        let points = seen.clone().map(|ago| {
            let is_rush = (800..840).contains(&ago);
            (now - 60 * ago, if is_rush { in_rush } else { usual })
        });
        state
            .metrics
            .written
            .insert(format!("Headroom {metric} prod orders"), points.collect());
    }
    drop(state);
    let path = format!("{}/chart.html", env!("CARGO_TARGET_TMPDIR"));
    let config = "services: [{cluster: prod, service: orders, queue: orders, max_tasks: 9}]";
    with_file(
        &account,
        &format!("report --since 1d --report {path} --config"),
        config,
    )
    .says("orders");
    let page = std::fs::read_to_string(path).unwrap();
    for text in [
        ">Tasks<",
        ">Time (UTC)<",
        ">Promised wait<",
        ">100%<",
        ":00</text>",
        ">Time not seen<",
        "was 650% of",
        "for 2h in all",
    ] {
        assert!(page.contains(text), "{text}");
    }
}
