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
