//! An EC2 Auto Scaling group as the scaler's target, with the drainer on the same group.

use crate::cli::with_file;
use crate::support::account::{Account, Fault, Group, Host, Instance, Queue};
use crate::support::lambda::{DRAINER, Function, SCALER};

const CONFIG: &str = "
services: [{group: hosts, queue: renders, max_tasks: 80, policy: backlog, backlog_per_task: 10, scale_in_cooldown: 0}]
groups: [{group: hosts, hook: drain, process: render}]";

fn account() -> Account {
    let account = Account::new();
    let mut state = account.state();
    let instances = ["i-1", "i-2", "i-3"].map(|id| (id.into(), Instance::new("InService", 0.0)));
    state.groups.insert(
        "hosts".into(),
        Group::new("drain", 3600.0, instances.into()),
    );
    state.hosts.extend(
        [("i-1", "idle"), ("i-2", "busy a render"), ("i-3", "idle")]
            .map(|(id, says)| (id.into(), Host::Says(says, 0.0))),
    );
    state.queues.insert(
        "renders".into(),
        Queue {
            visible: 0,
            in_flight: 1,
        },
    );
    drop(state);
    account
}

#[test]
fn the_group_scales_in_while_the_drainer_holds_its_busy_instance_and_out_no_further_than_its_size()
{
    let account = account();
    let run = |binary| {
        account.pass(60.0);
        Function::start(binary, &account.url, &[("HEADROOM_CONFIG", CONFIG)]).scheduled()
    };
    assert!(
        [SCALER, SCALER, DRAINER]
            .into_iter()
            .all(|binary| run(binary).metric("Errors") == 0.0)
    );
    let gone = |id: &str| {
        account.state().groups["hosts"].instances[id]
            .result
            .is_some()
    };
    let desired = || account.state().groups["hosts"].desired;
    assert_eq!((desired(), gone("i-2"), gone("i-3")), (1, false, true));
    account.state().queues.get_mut("renders").unwrap().visible = 9000;
    assert_eq!(
        (
            run(SCALER).record("hosts")["situation"]["tasks"]["running"].as_u64(),
            desired()
        ),
        (Some(2), 50)
    );
}

#[test]
fn check_names_a_competing_policy_and_narrow_sizes() {
    let account = account();
    account.state().groups.get_mut("hosts").unwrap().policy = Some("on-cpu");
    let run = with_file(&account, "check --config", CONFIG);
    assert!(
        !run.says("policy on-cpu would fight")
            .says("0 to 50, are narrower")
            .says("ScaledGroupNames=hosts")
            .succeeded
    );
}

#[test]
fn where_refreshes_cannot_be_read_the_group_scales_out_and_never_in() {
    let account = account();
    account
        .state()
        .faults
        .push(("autoscaling:DescribeInstanceRefreshes", "", Fault::Denied));
    let tick = || {
        account.pass(60.0);
        let errors = Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG", CONFIG)])
            .scheduled()
            .metric("Errors");
        (errors, account.state().groups["hosts"].desired)
    };
    assert_eq!([tick(), tick(), tick()], [(1.0, 3); 3]);
    account.state().queues.get_mut("renders").unwrap().visible = 9000;
    assert_eq!(tick(), (1.0, 50));
}

/// The group's desired capacity after three ticks, with one job in flight.
fn desired_after_ticks(account: &Account, config: &str) -> usize {
    for _ in 0..3 {
        account.pass(60.0);
        Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG", config)]).scheduled();
    }
    account.state().groups["hosts"].desired
}

#[test]
fn only_a_hook_that_waits_for_the_work_lifts_the_guard() {
    let service = CONFIG.split("\ngroups").next().unwrap();
    for (entry, heartbeat_timeout, desired) in [
        ("", 30.0, 3),
        ("", 7200.0, 3),
        ("{group: others, hook: drain, process: a}", 3600.0, 3),
        ("{group: hosts, hook: absent, process: a}", 3600.0, 3),
        (
            "{group: hosts, hook: drain, process: a, dry_run: true}",
            3600.0,
            3,
        ),
        ("{group: hosts, hook: drain, grace: 1m}", 3600.0, 3),
        (
            "{group: hosts, hook: drain, process: a, deadline: 2m}",
            3600.0,
            3,
        ),
        ("{group: hosts, hook: drain, process: a}", 30.0, 3),
        (
            "{group: hosts, hook: drain, process: a, deadline: 6h}",
            3600.0,
            1,
        ),
        ("{group: hosts, hook: drain, systemd_unit: a}", 300.0, 1),
    ] {
        let account = account();
        account
            .state()
            .groups
            .get_mut("hosts")
            .unwrap()
            .heartbeat_timeout = heartbeat_timeout;
        let config = format!("{service}\ngroups: [{entry}]");
        assert_eq!(
            desired_after_ticks(&account, &config),
            desired,
            "{entry} with {heartbeat_timeout} s"
        );
    }
    let by_agent = service.replace("policy:", "scale_in_guard: agent, policy:");
    assert_eq!(desired_after_ticks(&account(), &by_agent), 1);
}

#[test]
fn a_hook_does_not_lift_the_guard_for_a_worker_that_gives_up_after_its_signal() {
    let service = CONFIG
        .split("\ngroups")
        .next()
        .unwrap()
        .replace("policy:", "shutdown_timeout: 25s, policy:");
    for (keys, desired) in [
        ("process: a, signal: TERM", 3),
        ("systemd_unit: a", 3),
        ("systemd_unit: a, job_file: /run/job", 1),
        ("process: a, signal: USR1", 1),
    ] {
        let config = format!("{service}\ngroups: [{{group: hosts, hook: drain, {keys}}}]");
        assert_eq!(desired_after_ticks(&account(), &config), desired, "{keys}");
    }
}

#[test]
fn a_group_at_zero_is_refused_unless_all_its_weights_are_one() {
    for (weights, is_scaled) in [(["1", "4"], false), (["2", "2"], false), (["1", "1"], true)] {
        let account = account();
        let group = Group {
            weights: weights.into(),
            ..Group::new("drain", 3600.0, [].into())
        };
        account.state().groups.insert("hosts".into(), group);
        account.state().queues.get_mut("renders").unwrap().visible = 90;
        let tick =
            Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG", CONFIG)]).scheduled();
        assert_eq!(account.state().groups["hosts"].desired > 0, is_scaled);
        assert_eq!(tick.logged("ERROR", "counts weights"), !is_scaled);
    }
}

#[test]
fn check_says_that_a_daemon_without_a_signal_never_becomes_idle() {
    for command in ["check --config", "check --offline --config"] {
        for (keys, warns) in [
            ("pid_file: /run/a.pid", true),
            ("process: a", true),
            ("pid_file: /run/a.pid, signal: TERM", false),
            ("pid_file: /run/a.pid, systemd_unit: a", false),
            ("job_process: a", false),
        ] {
            let config = format!("groups: [{{group: hosts, hook: drain, {keys}}}]");
            let run = with_file(&account(), command, &config);
            assert_eq!(run.out.contains("can never become idle"), warns, "{run:?}");
        }
    }
}

#[test]
fn check_probes_unasked_changes_nothing_and_only_warns_where_it_may_not() {
    let config = "groups: [{group: hosts, hook: drain, pid_file: /run/a.pid, signal: TERM, systemd_unit: a}]";
    let account = account();
    let run = with_file(&account, "check --config", config);
    assert!(!run.says("matches no live process on i-1").succeeded);
    let probes = account.inputs("ssm:SendCommand");
    assert_eq!(probes.len(), 2);
    for probe in probes {
        assert_eq!(probe["Parameters"]["Signal"][0], "none");
        assert_eq!(probe["Parameters"]["Live"][0], "no");
    }
    account
        .state()
        .faults
        .push(("ssm:SendCommand", "", Fault::Denied));
    let run = with_file(&account, "check --config", config);
    assert!(
        run.says("i-1 was not probed")
            .says("allow ssm:SendCommand")
            .succeeded
    );
    assert!(!with_file(&account, "check --probe --config", config).succeeded);
}
