//! The built drainer, through the real SDK, against a group whose hooks really time out.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::support::account::{Account, Fault, Group, Host, Instance, Task};
use crate::support::lambda::{DRAINER, Function, Invocation, event};
use crate::support::{Running, project_file};

/// The group and the instance that the sample events name.
const GROUP: &str = "render-hosts";
const HOST: &str = "i-0123456789abcdef0";
const ECS: &str = "ecs_cluster: prod";

/// A group with a ten-minute hook, from which `HOST` has just begun to leave.
struct Drain {
    account: Account,
    function: Function,
}

impl Drain {
    fn new(keys: &str) -> Self {
        Self::with_config(&format!(
            "groups: [{{group: {GROUP}, hook: headroom-drain, {keys}}}]"
        ))
    }

    fn with_config(config: &str) -> Self {
        let account = Account::new();
        let group = Group::new("headroom-drain", 600.0, [].into());
        account.state().groups.insert(GROUP.into(), group);
        let drain = Self {
            function: Function::start(DRAINER, &account.url, &[("HEADROOM_CONFIG", config)]),
            account,
        };
        drain.add(HOST, "Terminating:Wait");
        drain
    }

    /// Adds an instance to the group and to the ECS cluster.
    fn add(&self, id: &str, lifecycle_state: &'static str) {
        let mut state = self.account.state();
        let instance = Instance::new(lifecycle_state, state.now());
        state
            .groups
            .get_mut(GROUP)
            .unwrap()
            .instances
            .insert(id.into(), instance);
        state.container_instances.insert(id.into(), false);
    }

    fn edit(&self, id: &str, edit: impl FnOnce(&mut Instance)) {
        edit(
            self.account
                .state()
                .groups
                .get_mut(GROUP)
                .unwrap()
                .instances
                .get_mut(id)
                .unwrap(),
        );
    }

    /// Runs a task on the instance, which stops half a minute before the sweep that comes after so many minutes.
    fn run_task(&self, id: &str, family: &'static str, service: Option<&str>, minutes: f64) {
        let mut state = self.account.state();
        let ends_at = state.now() + minutes * 60.0 - 30.0;
        state.tasks.push(Task {
            family,
            service: service.map(Into::into),
            instance: id.into(),
            ends_at,
            ..Task::default()
        });
    }

    /// Sets how the instance answers the probe.
    fn set_host(&self, id: &str, host: Host) {
        self.account.state().hosts.insert(id.into(), host);
    }

    /// Invokes the drainer with the sample event of this name.
    fn deliver(&mut self, name: &str) -> Invocation {
        self.function.invoke(&event(name))
    }

    fn sweep_after(&mut self, minutes: f64) -> Invocation {
        self.account.pass(minutes * 60.0);
        self.function.scheduled()
    }

    /// Returns the result with which the instance's lifecycle action has ended, if it has.
    fn result(&self, id: &str) -> Option<String> {
        self.account.state().groups[GROUP].instances[id]
            .result
            .clone()
    }

    /// Sweeps each minute until `HOST` has a result, and returns the minute and the result.
    fn until_gone(&mut self) -> (u32, String) {
        for minute in 1..=90 {
            self.sweep_after(1.0);
            if let Some(result) = self.result(HOST) {
                return (minute, result);
            }
        }
        panic!("the instance never went");
    }
}

#[test]
fn a_fifty_minute_job_outlives_a_ten_minute_hook() {
    let mut drain = Drain::new(ECS);
    drain.run_task(HOST, "render", None, 50.0);
    assert!(
        drain
            .deliver("terminate")
            .logged("INFO", "busy; ECS tasks: render 0 (RUNNING); 16h")
    );
    assert!(
        drain.account.state().container_instances[HOST],
        "it is set DRAINING"
    );
    assert_eq!(drain.until_gone(), (50, "CONTINUE".into()));
}

#[test]
fn a_dry_run_changes_nothing_so_the_hook_times_out() {
    let mut drain = Drain::new(&format!("{ECS}, dry_run: true"));
    assert_eq!(drain.deliver("terminate").record(HOST)["verdict"], "idle");
    assert_eq!(drain.until_gone(), (10, "timed out".into()));
    assert_eq!(drain.account.writes(), [""; 0]);
}

#[test]
fn a_lost_event_is_swept_up() {
    let mut drain = Drain::new(ECS);
    drain.run_task(HOST, "render", None, 12.0);
    let sweep = drain.sweep_after(9.0);
    assert!(
        sweep.metric("InstancesWaiting") == 1.0
            && (540.0..570.0).contains(&sweep.metric("LongestWait"))
    );
    assert_eq!(drain.until_gone(), (3, "CONTINUE".into()));
}

#[test]
fn a_task_that_is_still_stopping_holds_the_instance_also_on_a_second_delivery() {
    let mut drain = Drain::new(ECS);
    drain.run_task(HOST, "web", Some("web"), 2.0);
    for _ in 0..2 {
        assert!(
            drain.deliver("terminate").logged("INFO", "(STOPPING)") && drain.result(HOST).is_none()
        );
    }
    assert_eq!(drain.until_gone(), (2, "CONTINUE".into()));
}

#[test]
fn ignored_tasks_are_not_work_and_an_instance_outside_the_cluster_is_idle() {
    let mut drain = Drain::new(&format!("{ECS}, ignore_tasks: [log-agent, metrics]"));
    drain.run_task(HOST, "log-agent", None, 1e6);
    drain.run_task(HOST, "collector", Some("metrics"), 1e6);
    drain.add("i-outside", "Terminating:Wait");
    drain
        .account
        .state()
        .container_instances
        .remove("i-outside");
    assert_eq!(drain.until_gone(), (1, "CONTINUE".into()));
    assert_eq!(drain.result("i-outside"), Some("CONTINUE".into()));
}

#[test]
fn an_ecs_outage_completes_nothing_and_the_heartbeats_go_on() {
    for operation in [
        "ListContainerInstances",
        "DescribeContainerInstances",
        "UpdateContainerInstancesState",
        "ListTasks",
        "DescribeTasks",
    ] {
        let mut drain = Drain::new(ECS);
        drain.run_task(HOST, "render", None, 0.0);
        drain.account.state().faults.push((
            format!("ecs:{operation}").leak(),
            "",
            Fault::ServerError,
        ));
        for _ in 0..2 {
            let sweep = drain.sweep_after(8.0);
            assert_eq!(sweep.record(HOST)["verdict"], "unknown");
            assert_eq!(sweep.metric("Errors"), 1.0);
            assert_eq!(drain.result(HOST), None);
        }
        drain.account.state().faults.clear();
        assert_eq!(drain.until_gone(), (1, "CONTINUE".into()));
    }
}

#[test]
fn heartbeats_go_first_when_every_check_hangs() {
    let mut drain = Drain::new(&format!("{ECS}, process: app"));
    drain.account.state().faults = ["ecs", "ssm", "autoscaling:DescribeScalingActivities"]
        .map(|action| (action, "", Fault::Hang))
        .into();
    drain.function.timeout = Duration::from_secs(6);
    assert_eq!(drain.sweep_after(9.0).record(HOST)["step"], "held");
    drain.account.pass(540.0);
    assert_eq!(drain.result(HOST), None);
}

#[test]
fn a_hundred_and_thirty_instances_leave_at_once_within_the_limits() {
    let mut drain = Drain::new(&format!("{ECS}, process: app, grace: 1m"));
    let ids: Vec<String> = (1..130)
        .map(|number| format!("i-{number:017}"))
        .chain([HOST.into()])
        .collect();
    for (number, id) in ids.iter().enumerate() {
        drain.add(
            id,
            if number < 60 {
                "Warmed:Terminating:Wait"
            } else {
                "Terminating:Wait"
            },
        );
        drain.set_host(id, Host::Says("idle", 0.0));
    }
    // The one task that is busy is on the second page.
    for number in 0..120 {
        let minutes = if number == 119 { 60.0 } else { -5.0 };
        drain.run_task(HOST, "render", None, minutes);
    }
    let sweep = drain.sweep_after(1.0);
    assert_eq!(
        sweep.result,
        Ok(json!({ "instances": 130, "waiting": 1, "errors": 0 }))
    );
    assert!(
        ids.iter()
            .all(|id| drain.result(id) == (id != HOST).then(|| "CONTINUE".into()))
    );
}

#[test]
fn an_instance_that_is_in_service_or_launching_is_never_touched_whatever_an_event_says() {
    for state in [
        "InService",
        "Pending:Wait",
        "Warmed:Pending:Wait",
        "Standby",
        "SomethingNew",
    ] {
        let mut drain = Drain::new(&format!("{ECS}, pid_file: /run/a.pid, signal: TERM"));
        drain.add(HOST, state);
        drain.edit(HOST, |instance| {
            instance.activity = instance.activity.and(Some("Launching a new EC2 instance"))
        });
        assert!(drain.deliver("terminate").result.is_ok() && drain.sweep_after(1.0).result.is_ok());
        assert_eq!(drain.account.writes(), [""; 0], "{state}");
    }
}

#[test]
fn each_sample_event_completes_an_idle_instance_or_is_logged_and_harmless() {
    let acting = [
        "schedule-rule",
        "schedule-scheduler",
        "terminate",
        "terminate-through-sns",
        "terminate-through-sns-and-sqs",
        "terminate-to-warm-pool",
    ];
    let ignored = ["launch", "terminate-other-hook", "test-notification"];
    assert_eq!(
        std::fs::read_dir(project_file("events")).unwrap().count(),
        acting.len() + ignored.len()
    );
    for name in acting {
        let mut drain = Drain::new(ECS);
        if name == "terminate-to-warm-pool" {
            drain.add(HOST, "Warmed:Pending:Wait");
        }
        assert_eq!(drain.deliver(name).metric("Errors"), 0.0, "{name}");
        assert_eq!(drain.result(HOST), Some("CONTINUE".into()), "{name}");
    }
    for name in ignored {
        let mut drain = Drain::new(ECS);
        let invocation = drain.deliver(name);
        assert!(
            invocation.result.is_ok()
                && invocation.logged("INFO", "event ignored")
                && drain.account.actions().is_empty()
        );
    }
    let mut drain = Drain::with_config("groups: [{group: other, hook: headroom-drain, grace: 0}]");
    assert!(
        drain
            .deliver("terminate")
            .logged("INFO", "not in the configuration")
            && drain.account.actions().is_empty()
    );
}

#[test]
fn a_malformed_event_gives_a_clear_error() {
    let mut drain = Drain::new(ECS);
    let nameless = event("terminate").replace("EC2InstanceId", "Instance");
    for (event, cause) in [
        ("{}", "no detail-type"),
        ("[1]", "no detail-type"),
        (&nameless, "has no EC2InstanceId"),
    ] {
        assert!(
            drain
                .function
                .invoke(event)
                .result
                .unwrap_err()
                .contains(cause)
        );
    }
    assert!(drain.account.actions().is_empty());
}

#[test]
fn once_the_drainers_hook_is_done_an_instance_that_another_hook_holds_is_left_alone() {
    let mut drain = Drain::new(ECS);
    drain.edit(HOST, |instance| instance.held_by_another = true);
    drain.deliver("terminate");
    let again = drain.deliver("terminate");
    assert_eq!(again.record(HOST)["step"], "already_done");
    assert_eq!(again.metric("Errors"), 0.0);
    assert_eq!(
        drain
            .account
            .inputs("autoscaling:CompleteLifecycleAction")
            .len(),
        1
    );
}

#[test]
fn grace_counts_from_the_activity_and_never_ends_without_one() {
    let mut drain = Drain::new("grace: 15m");
    drain.add("i-unexplained", "Terminating:Wait");
    drain.edit("i-unexplained", |instance| instance.activity = None);
    assert_eq!(drain.until_gone(), (15, "CONTINUE".into()));
    assert_eq!(drain.result("i-unexplained"), None);
}

#[test]
fn at_the_deadline_the_stated_result_applies_after_a_warning() {
    let mut drain = Drain::new(&format!("{ECS}, deadline: 16m, on_deadline: abandon"));
    drain.run_task(HOST, "render", None, 60.0);
    assert_eq!(drain.sweep_after(9.0).metric("DrainsNearDeadline"), 1.0);
    assert_eq!(drain.sweep_after(7.0).metric("DeadlinesReached"), 1.0);
    assert_eq!(drain.result(HOST), Some("ABANDON".into()));
}

#[test]
fn a_hook_that_is_too_short_is_warned_of_and_one_that_is_missing_is_an_error() {
    let mut drain = Drain::new("grace: 1m, deadline: 3h");
    drain
        .account
        .state()
        .groups
        .get_mut(GROUP)
        .unwrap()
        .heartbeat_timeout = 90.0;
    let sweep = drain.sweep_after(0.0);
    assert!(sweep.logged("WARN", "too short") && sweep.logged("WARN", "at most 2h 30m"));
    drain.account.state().groups.get_mut(GROUP).unwrap().hook = "renamed";
    assert!(
        drain
            .sweep_after(1.0)
            .logged("ERROR", "no terminate hook named headroom-drain")
    );
}

#[test]
fn a_failing_group_an_unreachable_host_and_a_slow_one_delay_no_other() {
    let entry = |group| format!("{{group: {group}, hook: headroom-drain, process: app}}");
    let mut drain = Drain::with_config(&format!("groups: [{}, {}]", entry("absent"), entry(GROUP)));
    drain.add("i-unreachable", "Terminating:Wait");
    drain.add("i-slow", "Terminating:Wait");
    drain.set_host(HOST, Host::Says("idle", 0.0));
    drain.set_host("i-slow", Host::Says("idle", 45.0));
    let sweep = drain.sweep_after(1.0);
    assert!(
        sweep.logged("ERROR", "group absent does not exist")
            && sweep.logged("ERROR", "InvalidInstanceId")
    );
    assert_eq!(
        [HOST, "i-slow", "i-unreachable"].map(|id| drain.result(id).is_some()),
        [true, false, false]
    );

    drain.sweep_after(1.0);
    assert_eq!(
        ["i-slow", "i-unreachable"].map(|id| drain.result(id).is_some()),
        [true, false],
        "the late answer is read"
    );
}

#[test]
fn a_host_that_can_never_answer_goes_within_the_hour_and_a_busy_one_beside_it_stays() {
    let mut drain = Drain::new(ECS);
    drain.add("i-stopped", "Warmed:Terminating:Wait");
    drain.add("i-busy", "Warmed:Terminating:Wait");
    drain.edit(HOST, |instance| instance.healthy = false);
    for id in [HOST, "i-stopped", "i-busy"] {
        drain.run_task(id, "render", None, 1e6);
    }
    drain
        .account
        .state()
        .disconnected
        .extend([HOST.into(), "i-stopped".into()]);
    assert_eq!(drain.until_gone(), (30, "CONTINUE".into()));
    assert!(drain.result("i-stopped").is_some());
    assert_eq!(drain.result("i-busy"), None);
    drain.account.state().disconnected.insert("i-busy".into());
    drain.sweep_after(1.0);
    assert_eq!(
        drain.result("i-busy"),
        None,
        "a moment's silence is not the end"
    );
}

#[test]
fn the_unknown_deadline_ends_a_host_without_ssm_but_not_one_that_was_busy_just_now() {
    let config = format!(
        "groups: [{{group: {GROUP}, hook: headroom-drain, process: app, unknown_deadline: 5m}}]"
    );
    let mut drain = Drain::with_config(&config);
    drain.add("i-busy", "Terminating:Wait");
    drain.set_host("i-busy", Host::Says("busy process 7", 0.0));
    assert_eq!(drain.until_gone(), (5, "CONTINUE".into()));
    drain.account.state().hosts.clear();
    drain.function = Function::start(DRAINER, &drain.account.url, &[("HEADROOM_CONFIG", &config)]);
    drain.sweep_after(4.0);
    assert_eq!(drain.result("i-busy"), None);
    drain.sweep_after(1.1);
    assert!(drain.result("i-busy").is_some());
}

#[test]
fn a_typo_in_an_entry_lets_no_instance_go_or_time_out() {
    let mut drain = Drain::new("ecs_clutser: prod");
    for _ in 0..3 {
        let sweep = drain.sweep_after(9.0);
        assert!(sweep.logged("ERROR", "did you mean ecs_cluster"));
    }
    assert_eq!(drain.result(HOST), None);
    assert_eq!(
        drain.account.writes(),
        ["autoscaling:RecordLifecycleActionHeartbeat"]
    );
}

#[test]
fn a_sweep_that_cannot_list_the_group_does_not_say_that_nobody_waits() {
    let mut drain = Drain::new(ECS);
    drain.account.state().faults.push((
        "autoscaling:DescribeAutoScalingGroups",
        "",
        Fault::ServerError,
    ));
    let sweep = drain.sweep_after(1.0);
    assert!(
        sweep.metric("Errors") == 1.0
            && sweep
                .log
                .iter()
                .all(|line| line["InstancesWaiting"].is_null())
    );
}

#[test]
fn a_throttled_page_of_activities_costs_only_the_start_times_behind_it() {
    let mut drain = Drain::new("grace: 1m");
    for number in 0..69 {
        drain.add(&format!("i-z{number:02}"), "Terminating:Wait");
    }
    drain.account.state().faults.push((
        "autoscaling:DescribeScalingActivities",
        "NextToken",
        Fault::Throttle,
    ));
    drain.function.timeout = Duration::from_secs(8);
    assert_eq!(
        drain.sweep_after(2.0).result,
        Ok(json!({ "instances": 70, "waiting": 40, "errors": 1 }))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_whole_way_from_the_event_through_the_documents_script_and_a_live_process_to_continue() {
    let folder = tempfile::tempdir().unwrap();
    let pid_file = folder.path().join("it's $(touch ran) \"odd\"\n.pid");
    // The worker notes each signal, and works on until its input ends.
    let script = "trap 'echo >>signals; again=1' USR1; echo $$ >\"$0\"; echo; again=1; while [ $again ]; do again=; read -r _; done";
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .arg(&pid_file)
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut worker = Running(command.spawn().unwrap());
    std::io::Read::read_exact(worker.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();

    let mut drain = Drain::new(&format!("pid_file: {}, signal: USR1", json!(pid_file)));
    drain.set_host(HOST, Host::Real(folder.path().into()));
    assert!(
        drain
            .deliver("terminate")
            .logged("INFO", &format!("busy; process {}", worker.0.id()))
    );
    for _ in 0..3 {
        drain.sweep_after(8.0);
    }
    assert_eq!(drain.result(HOST), None);
    // Waiting for the worker closes its input.
    worker.0.wait().unwrap();
    assert_eq!(drain.until_gone(), (1, "CONTINUE".into()));
    assert_eq!(
        std::fs::read_to_string(folder.path().join("signals")).unwrap(),
        "\n"
    );
    assert!(!folder.path().join("ran").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_log_warns_of_a_daemon_that_died_on_our_signal() {
    let folder = tempfile::tempdir().unwrap();
    let daemon = Running(Command::new("sleep").arg("600").spawn().unwrap());
    let pid_file = folder.path().join("app.pid");
    std::fs::write(&pid_file, daemon.0.id().to_string()).unwrap();
    let mut drain = Drain::new(&format!("pid_file: {}, signal: TERM", json!(pid_file)));
    drain.set_host(HOST, Host::Real(folder.path().into()));
    let pass = drain.deliver("terminate");
    assert!(pass.logged("WARN", "ended on our signal without handling it"));
    assert_eq!(pass.record(HOST)["findings"][0]["state"], "idle");
    assert_eq!(drain.result(HOST), Some("CONTINUE".into()));
}
