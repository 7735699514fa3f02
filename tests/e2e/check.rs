//! `check`: a sound account, and then one fault at a time.

use crate::cli::{Run, with_file};
use crate::support::account::{Account, Fault, Group, Host, Instance, State, Task};

const CONFIG: &str = "
services:
- {cluster: prod, service: orders, queue: orders, max_tasks: 9, max_wait: 30s, min_tasks: 1}
groups:
- {group: hosts, hook: drain, ecs_cluster: prod, pid_file: /run/app.pid, signal: TERM}";

fn check(flags: &str, config: &str, spoil: impl FnOnce(&mut State)) -> (Run, Account) {
    let account = Account::new();
    account.add_worker("orders", 2, 0);
    let mut state = account.state();
    state.metrics.steady_traffic("orders", 3600, 60.0, 2.0);
    let instances = [("i-1".into(), Instance::new("InService", 0.0))].into();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));
    state.container_instances.insert("i-1".into(), false);
    state
        .hosts
        .insert("i-1".into(), Host::Says("busy process 7 is running", 0.0));
    spoil(&mut state);
    drop(state);
    let run = with_file(&account, &format!("check {flags}--config"), config);
    let writes = account.writes();
    assert!(
        writes.iter().all(|write| write == "ssm:SendCommand"),
        "{writes:?}"
    );
    (run, account)
}

/// A finding at this level has all of these texts: the fault, and its remedy.
#[track_caller]
fn finds(level: &str, texts: [&str; 2], config: &str, spoil: impl FnOnce(&mut State)) {
    let (run, _) = check("", config, spoil);
    let found = run
        .out
        .lines()
        .any(|line| line.starts_with(level) && texts.iter().all(|text| line.contains(text)));
    assert!(
        found && run.succeeded == (level != "error"),
        "{}{}",
        run.out,
        run.err
    );
}

#[test]
fn a_sound_account_passes_and_the_templates_lists_are_printed() {
    let (run, _) = check("", CONFIG, |_| {});
    assert!(run.succeeded, "{run:#?}");
    run.says("Errors: 0. Warnings: 0.")
        .says("aws ssm put-parameter")
        .says("sam deploy")
        .says("GroupNames=hosts \\\n");
    run.says("ClusterArns=arn:aws:ecs:us-east-1:123456789012:cluster/prod \\\n");
    run.says("ServiceArns=arn:aws:ecs:us-east-1:123456789012:service/prod/orders\n");
    run.says("QueueArns=arn:aws:sqs:us-east-1:123456789012:orders \\\n");
    assert_eq!(check("--json ", CONFIG, |_| {}).0.json()["ok"], true);
}

#[test]
fn offline_validates_the_configuration_and_calls_nothing() {
    let (run, account) = check("--offline ", &CONFIG.replace("30s", "soon"), |_| {});
    run.says("(orders): max_wait: write a duration");
    assert!(!run.succeeded && account.actions().is_empty());
}

#[test]
fn a_scheduled_limit_outside_the_services_own_bounds() {
    let with = |limit: &str| {
        CONFIG.replace(
            "30s,",
            &format!("30s, schedules: [{{cron: 0 9 * * *, duration: 1h, {limit}}}],"),
        )
    };
    finds(
        "warning",
        [
            "schedules[0]: min_tasks: 0 is outside",
            "lower its min_tasks",
        ],
        &with("min_tasks: 0"),
        |_| {},
    );
    finds(
        "warning",
        ["min_tasks: 10 is outside", "raise its max_tasks"],
        &with("min_tasks: 10"),
        |_| {},
    );
    finds(
        "warning",
        ["max_tasks: 10 is outside", "raise its max_tasks"],
        &with("max_tasks: 10"),
        |_| {},
    );
    check("--offline ", &with("min_tasks: 2, max_tasks: 9"), |_| {})
        .0
        .says("Errors: 0. Warnings: 0.");
}

#[test]
fn schedules_show_their_next_openings_and_a_cron_that_misleads_is_warned_of() {
    let with = |opening: &str| {
        CONFIG.replace(
            "30s,",
            &format!("30s, schedules: [{{{opening}, duration: 1h, min_tasks: 2}}],"),
        )
    };
    finds(
        "warning",
        ["where 1 is Sunday", "MON-FRI"],
        &with("cron: '0 7 ? * 2-6'"),
        |_| {},
    );
    finds(
        "warning",
        ["also on every such weekday", "0 0 23-29 11 +FRI"],
        &with("cron: '0 0 23-29 11 FRI'"),
        |_| {},
    );
    finds(
        "note",
        ["opens next on Mon", "09:00 (Asia/Tokyo)"],
        &with("cron: '0 9 * * MON', time_zone: Asia/Tokyo"),
        |_| {},
    );
    finds(
        "note",
        ["schedules[0]", "never open again"],
        &with("from: 2020-01-01 09:00"),
        |_| {},
    );
}

#[test]
fn a_missing_queue_service_group_or_hook() {
    finds(
        "error",
        ["cannot find queue orders", "correct its name"],
        CONFIG,
        |state| state.queues.clear(),
    );
    finds(
        "error",
        ["prod/orders does not exist", "correct its name"],
        CONFIG,
        |state| state.services.clear(),
    );
    finds(
        "error",
        ["group hosts does not exist", "correct its name"],
        CONFIG,
        |state| state.groups.clear(),
    );
    finds(
        "error",
        ["no terminate hook named other", "put-lifecycle-hook"],
        &CONFIG.replace("drain", "other"),
        |_| {},
    );
}

#[test]
fn a_daemon_service() {
    finds(
        "error",
        ["is a daemon service", "replica"],
        CONFIG,
        |state| state.services.get_mut("orders").unwrap().daemon = true,
    );
}

#[test]
fn a_competing_policy_is_an_error_unless_headroom_only_watches() {
    let compete = |state: &mut State| {
        state.services.get_mut("orders").unwrap().scaling_policy = Some("on-cpu")
    };
    finds(
        "error",
        ["policy on-cpu", "deregister-scalable-target"],
        CONFIG,
        compete,
    );
    finds(
        "warning",
        ["policy on-cpu", "before going live"],
        &CONFIG.replace("min_tasks: 1", "dry_run: true"),
        compete,
    );
}

#[test]
fn a_scheduled_action_that_going_live_would_delete() {
    let schedule = |state: &mut State| {
        state.services.get_mut("orders").unwrap().scheduled_action = Some("cron(0 7 ? * 2-6 *)")
    };
    finds(
        "warning",
        [
            "morning at cron(0 7 ? * 2-6 *) UTC, minimum 8",
            "write it under schedules",
        ],
        CONFIG,
        schedule,
    );
}

#[test]
fn an_agent_that_protects_no_task() {
    let agent = |state: &mut State| {
        state.services.get_mut("orders").unwrap().entry_point =
            vec!["/bin/headroom-agent", "run", "--"]
    };
    finds(
        "error",
        ["none is protected", "ecs:UpdateTaskProtection"],
        CONFIG,
        agent,
    );
}

#[test]
fn a_signal_that_only_quiets() {
    finds(
        "warning",
        ["TSTP only quiets", "use TERM"],
        &CONFIG.replace("TERM", "TSTP"),
        |_| {},
    );
}

#[test]
fn jobs_longer_than_the_stop_timeout_or_the_visibility_timeout() {
    let slow = |state: &mut State| state.metrics.steady_traffic("orders", 3600, 2.0, 3.0);
    finds(
        "warning",
        [
            "jobs take 1m 30s on average, so some outlast the stop timeout of 30s",
            "task protection",
        ],
        CONFIG,
        slow,
    );
    finds(
        "warning",
        ["visibility timeout of 1m", "VisibilityTimeout"],
        CONFIG,
        slow,
    );
    finds("note", ["not checked", "service_time"], CONFIG, |state| {
        state.metrics.steady.clear()
    });
}

#[test]
fn jobs_longer_than_the_workers_own_timeout() {
    finds(
        "warning",
        [
            "outlast the worker's own timeout of 25s",
            "raise the worker's own timeout to",
        ],
        CONFIG,
        |state| {
            state.metrics.steady_traffic("orders", 3600, 10.0, 3.0);
            state.services.get_mut("orders").unwrap().entry_point = vec!["bin/sidekiq"];
        },
    );
}

#[test]
fn a_promise_that_cannot_be_kept_from_zero() {
    finds(
        "warning",
        ["from zero tasks", "min_tasks: 1"],
        &CONFIG.replace("min_tasks: 1", "min_tasks: 0"),
        |_| {},
    );
}

#[test]
fn a_hook_timeout_that_is_too_short() {
    finds("warning", ["too short", "3600"], CONFIG, |state| {
        state.groups.get_mut("hosts").unwrap().heartbeat_timeout = 60.0
    });
}

#[test]
fn hosts_that_ssm_cannot_reach_that_run_windows_or_that_are_in_no_such_cluster() {
    finds(
        "error",
        ["SSM cannot reach i-1", "SSM Agent"],
        CONFIG,
        |state| state.hosts.clear(),
    );
    finds(
        "error",
        ["Windows", "ecs_cluster or grace"],
        CONFIG,
        |state| drop(state.hosts.insert("i-1".into(), Host::Windows)),
    );
    finds(
        "error",
        ["none of its instances", "correct ecs_cluster"],
        CONFIG,
        |state| state.container_instances.clear(),
    );
}

#[test]
fn what_could_not_be_looked_at_is_not_called_sound() {
    let deny = |state: &mut State| {
        state
            .faults
            .push(("application-autoscaling", "", Fault::Denied))
    };
    finds(
        "error",
        ["not authorized", "read-only policy"],
        CONFIG,
        deny,
    );
}

#[test]
fn the_probe_sends_no_signal_and_catches_a_mistyped_pid_file() {
    let (run, account) = check("--probe ", CONFIG, |_| {});
    assert!(run.says("is found on i-1").succeeded);
    assert_eq!(
        account.inputs("ssm:SendCommand")[0]["Parameters"]["Signal"][0],
        "none"
    );
    let (run, _) = check("--probe ", CONFIG, |state| {
        drop(state.hosts.insert("i-1".into(), Host::Says("idle", 0.0)))
    });
    assert!(
        !run.says("\"/run/app.pid\" matches no live process on i-1")
            .succeeded
    );
}

#[test]
fn a_max_wait_that_makes_start_by_pointless() {
    let nightly =
        |max_wait: &str| CONFIG.replace("30s,", &format!("{max_wait}, start_by: '06:00',"));
    let (run, _) = check("--offline ", &nightly("30s"), |_| {});
    run.says("max_wait is 30s, so start_by makes no difference")
        .says("max_wait: 1d");
    let (run, _) = check("--offline ", &nightly("1d"), |_| {});
    run.says("Warnings: 0.");
}

#[test]
fn each_guard_is_described_by_what_it_does_with_long_jobs() {
    for (keys, consequence) in [
        (
            "service_time: 10m",
            "the guard stops no task while a job runs",
        ),
        (
            "service_time: 10m, scale_in_guard: protected",
            "the guard stops no task while a job runs",
        ),
        (
            "service_time: 15s",
            "as fast as its budget of interrupted jobs allows",
        ),
        (
            "service_time: 15s, max_interrupted: 0",
            "the guard stops no task while a job runs",
        ),
        (
            "service_time: 10m, scale_in_guard: none",
            "a scale-in can cut them off",
        ),
    ] {
        let config = CONFIG.replace("30s,", &format!("30s, {keys},"));
        finds(
            "warning",
            ["outlast the stop timeout of 30s", consequence],
            &config,
            |state| state.metrics.steady.clear(),
        );
    }
}

#[test]
fn a_fleet_is_read_in_batches_and_no_call_is_made_twice() {
    let account = Account::new();
    let mut config = String::from("services:\n");
    for number in 0..60 {
        let name = format!("s{number}");
        account.add_worker(&name, 2, 0);
        let mut state = account.state();
        state.metrics.steady_traffic(&name, 3600, 2.0, 3.0);
        state.services.get_mut(&name).unwrap().scaling_policy = Some("on-cpu");
        state.tasks.push(Task {
            service: Some(name.clone()),
            startup_time: 100.0,
            ends_at: f64::MAX,
            ..Task::default()
        });
        config += &format!(
            "- {{cluster: prod, service: {name}, queue: {name}, min_tasks: 0, max_tasks: 9}}\n"
        );
    }
    let run = with_file(&account, "check --config", config);
    for finding in [
        "policy on-cpu",
        "outlast the stop timeout",
        "a task takes 1m 40s to start",
    ] {
        assert_eq!(run.out.matches(finding).count(), 60, "{finding}: {run:#?}");
    }
    assert_eq!(account.inputs("ecs:DescribeServices").len(), 6);
    assert_eq!(
        account
            .inputs("application-autoscaling:DescribeScalingPolicies")
            .len(),
        2
    );
    let calls = account.state().calls.clone();
    for (index, call) in calls.iter().enumerate() {
        assert!(!calls[..index].contains(call), "{call:?} was made twice");
    }
}

#[test]
fn long_jobs_are_found_in_tasks_that_run_twenty_at_once() {
    finds(
        "warning",
        ["jobs take 1m on average", "outlast the stop timeout"],
        CONFIG,
        |state| state.metrics.steady_traffic("orders", 3600, 40.0, 40.0),
    );
}
