//! `status`, `pin`, `pause`, `resume`, `release` and `explain --since`.

use crate::cli::{Run, headroom};
use crate::support::account::{Account, Group, Instance, Task};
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
    state.groups.insert("hosts".into(), Group::new("drain", 3600.0, instances));
    state.container_instances.insert("i-1".into(), true);
    state.tasks.push(Task { family: "render", instance: "i-1".into(), ends_at: f64::MAX, ..Task::default() });
    state.parameters.insert("/headroom/all".into(), CONFIG.into());
    drop(state);
    account
}

fn run(account: &Account, words: &str) -> Run {
    headroom(account, &format!("{words} --config-path /headroom"))
}

fn tick(account: &Account) -> Invocation {
    account.pass(60.0);
    Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG_PATH", "/headroom"), ("HEADROOM_ALARMS", "true")])
        .scheduled()
}

#[test]
fn a_pin_takes_effect_at_once_shows_in_status_and_the_records_and_resume_ends_it() {
    let account = account();
    run(&account, "pin orders --tasks 12 --for 2h").says("desired count is 12");
    assert_eq!(
        (account.desired("orders"), &tick(&account).record("orders")["situation"]["claims"]["pin"]["tasks"]),
        (12, &12.into())
    );
    run(&account, "status").says("pinned at 12 until").says("12/12").says("95% in 1m: on time").says("i-1");
    run(&account, "pause prod/orders --for 1h").says("is paused");
    assert_eq!(run(&account, "status --json").json()["services"][0]["paused"], true);
    assert!(run(&account, "resume orders").succeeded && account.state().services["orders"].tags.is_empty());
}

#[test]
fn a_pin_passes_the_maximum_only_by_force_and_never_the_pool_and_a_wrong_name_gets_the_nearest() {
    let account = account();
    run(&account, "pin orders --tasks 30 --for 1h")
        .fails_in_one_sentence("above the max_tasks of prod/orders, 20; pass --force");
    run(&account, "pin orders --tasks 50 --for 1h --force").fails_in_one_sentence("pool db allows 40");
    run(&account, "pause odrers").fails_in_one_sentence("did you mean prod/orders?");
    assert_eq!(account.writes(), [""; 0]);
    run(&account, "pin orders --tasks 30 --for 1h --force").says("allows no more");
    assert_eq!((tick(&account).metric("Errors"), account.desired("orders"), account.desired("mail")), (0.0, 25, 15));
}

#[test]
fn a_service_in_trouble_has_a_metric_of_its_own_for_the_alarm_to_name() {
    let account = account();
    account.state().services.get_mut("mail").unwrap().tags.insert("headroom:pin".into(), "lots".into());
    let failing: Vec<_> = tick(&account)
        .log
        .into_iter()
        .filter(|line| line["Failing"] == 1.0)
        .map(|line| line["Service"].clone())
        .collect();
    assert_eq!(failing, ["mail"]);
}

#[test]
fn release_shows_what_still_runs_and_needs_yes_without_a_terminal() {
    let account = account();
    run(&account, "release i-1").fails_in_one_sentence("busy; ECS tasks: render");
    run(&account, "release i-9 --yes").fails_in_one_sentence("no group of the configuration holds i-9");
    assert_eq!(account.writes(), [""; 0]);
    run(&account, "release i-1 --yes").says("render").says("released");
    assert_eq!(account.state().groups["hosts"].instances["i-1"].result.as_deref(), Some("CONTINUE"));
}

#[test]
fn explain_since_lists_only_the_changes() {
    let account = account();
    account.state().services.get_mut("mail").unwrap().desired = 3;
    let log = [tick(&account).log, tick(&account).log].concat();
    account.state().log_events = log.iter().map(ToString::to_string).collect();
    let run = headroom(&account, "explain --since 1h");
    assert_eq!(run.says("prod/mail: changed from 3 to 15. The minimum is 15 tasks.").out.lines().count(), 1);
}
