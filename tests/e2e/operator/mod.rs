//! The operator on a real control plane, with the rights and the arguments that its chart gives it.
//!
//! A control plane is costly, so one test runs all the cases. Most run side by side, each in a namespace of its own,
//! and those that kill something come last. `OPERATOR_CASES=pin,quota` runs only the cases of those names.

mod overrides;
mod problems;
mod restarts;
mod scaling;
mod tenants;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::account::{self, Account};
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::cluster::Cluster;
use crate::support::kubernetes::kubelet::Kubelet;
use crate::support::kubernetes::namespace::{DEPLOYMENT, Namespace};
use crate::support::kubernetes::operator::{Operator, Release};
use crate::support::kubernetes::wait_for;

/// Each case has a name, which is also that of its namespace.
type ParallelCase = (&'static str, fn(&Site, &Namespace));
type SerialCase = (&'static str, fn(&mut Site, &Namespace));

const PARALLEL_CASES: &[ParallelCase] = &[
    ("zero", scaling::a_backlog_scales_out_from_zero),
    ("kinds", scaling::other_kinds_of_workload_are_scaled),
    ("idle", scaling::a_scale_in_takes_an_idle_pod),
    ("crashed", scaling::a_crashed_pod_goes_without_a_heartbeat),
    ("marks", scaling::only_a_live_resource_takes_a_mark_back),
    ("dry-run", scaling::a_dry_run_only_proposes),
    ("explain", scaling::explain_replays_the_log),
    ("metrics", scaling::metrics_show_the_count_and_the_wait),
    ("delete", scaling::deleting_leaves_only_the_count),
    ("pin", overrides::a_pin_holds_until_it_expires),
    ("cap", overrides::a_cap_holds_until_it_expires),
    ("pause", overrides::a_pause_holds_until_it_expires),
    ("fields", problems::a_bad_field_is_named),
    ("brokers", problems::a_failed_broker_lowers_no_count),
    ("hpa", problems::an_hpa_is_reported_and_not_fought),
    (
        "keda",
        problems::a_scaled_object_is_reported_and_a_dry_run_may_watch,
    ),
    ("elder", problems::an_invalid_elder_keeps_its_target),
    ("annotation", problems::a_mistaken_annotation_is_named),
    ("quota", problems::a_quota_is_quoted),
    (
        "unsaved",
        problems::a_memory_that_cannot_be_saved_stays_reported,
    ),
    ("scheduler", problems::the_scheduler_is_quoted),
    ("secret", tenants::a_secret_serves_only_its_namespace),
    ("sqs", tenants::only_allowed_queues_are_read),
];

/// The outage comes last, since the controllers take up to a minute to return from it.
const SERIAL_CASES: &[SerialCase] = &[
    ("kill", restarts::a_kill_loses_neither_count_nor_memory),
    ("overlap", restarts::only_one_of_two_operators_acts),
    ("frozen", restarts::a_leader_that_was_frozen_stands_by),
    ("confined", tenants::a_confined_chart_keeps_to_its_namespace),
    ("outage", restarts::an_outage_of_the_api_moves_no_count),
];

/// The name of a case's workload, QueueScaler and queue, unless it has several.
const WORKER: &str = "worker";
/// Under `backlog_spec`, so many messages take one pod.
const BACKLOG_PER_POD: usize = 10;

#[test]
#[ignore = "needs a Kubernetes control plane, Helm, Redis and Sidekiq"]
fn the_operator_scales_workloads_on_a_real_control_plane() {
    let mut site = Site::start();
    let mut failed = Vec::new();
    thread::scope(|scope| {
        let site = &site;
        let mut threads = Vec::new();
        for &(name, case) in PARALLEL_CASES.iter().filter(|case| is_chosen(case.0)) {
            let run = move || {
                let namespace = Namespace::create(&site.cluster.api, name);
                passes(&namespace, || case(site, &namespace))
            };
            let builder = thread::Builder::new().name(name.into());
            threads.push((name, builder.spawn_scoped(scope, run).unwrap()));
        }
        for (name, thread) in threads {
            if !thread.join().unwrap() {
                failed.push(name);
            }
        }
    });
    for &(name, case) in SERIAL_CASES.iter().filter(|case| is_chosen(case.0)) {
        let namespace = Namespace::create(&site.cluster.api, name);
        if !passes(&namespace, || case(&mut site, &namespace)) {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}

fn is_chosen(name: &str) -> bool {
    match std::env::var("OPERATOR_CASES") {
        Ok(names) => names.split(',').any(|chosen| chosen == name),
        Err(_) => true,
    }
}

/// Runs a case. Its QueueScalers are then deleted, since the ports of their brokers are free again.
fn passes(namespace: &Namespace, case: impl FnOnce()) -> bool {
    let start = Instant::now();
    let has_passed = catch_unwind(AssertUnwindSafe(case)).is_ok();
    let verdict = if has_passed { "ok" } else { "FAILED" };
    let seconds = start.elapsed().as_secs();
    println!("{}: {verdict} after {seconds} s", namespace.name);
    namespace.delete_scalers();
    has_passed
}

/// What the cases share. The fields are dropped in this order.
struct Site {
    operator: Operator,
    release: Release,
    _kubelet: Kubelet,
    account: Account,
    cluster: Cluster,
}

impl Site {
    fn start() -> Self {
        let mut cluster = Cluster::start();
        let values = json!({
            "secrets": "all",
            "allowQueues": { "sqs": ["shop-*"] },
            "aws": { "account": account::ID },
            "otherTargets": [{ "group": "apps", "resources": ["replicasets"] }],
        });
        let release = Release::install(&cluster, "headroom", &values);
        cluster.start_controllers();
        let account = Account::new();
        let operator = release.run(&cluster, program(), &account.url);
        wait_for(|| operator.is_leader(), |&is_leader| is_leader);
        Self {
            operator,
            release,
            _kubelet: Kubelet::start(&cluster),
            account,
            cluster,
        }
    }

    fn start_operator(&self, release: &Release) -> Operator {
        release.run(&self.cluster, program(), &self.account.url)
    }
}

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_headroom-operator"))
}

/// Returns a spec whose count follows from the backlog alone, with no cooldown and no guard to hide a wrong move.
fn backlog_spec(broker: Value, queue: &str) -> Value {
    json!({
        "broker": broker, "queue": queue, "minReplicas": 0, "maxReplicas": 10,
        "policy": "backlog", "backlogPerTask": BACKLOG_PER_POD,
        "scaleOutCooldown": "0s", "scaleInCooldown": "0s", "scaleInGuard": "none",
    })
}

/// Adds a Deployment at zero and a backlog for so many pods. Returns the spec of a QueueScaler for the two.
fn add_backlog(namespace: &Namespace, broker: &Broker, name: &str, pods: usize) -> Value {
    namespace.add_workload(DEPLOYMENT, name, 0);
    broker.send(name, pods * BACKLOG_PER_POD);
    backlog_spec(broker.spec(), name)
}

/// Adds a Deployment at zero, a backlog for so many pods and a QueueScaler, and waits for the scale-out.
#[track_caller]
fn scale_out(namespace: &Namespace, broker: &Broker, name: &str, pods: usize) {
    namespace.add_scaler(name, add_backlog(namespace, broker, name, pods));
    namespace.wait_for_replicas(name, pods as u64);
}

/// Waits until a QueueScaler is not ready for this reason, and returns the condition's message.
#[track_caller]
fn wait_for_problem(namespace: &Namespace, name: &str, reason: &str) -> String {
    let condition = namespace.wait_for_condition(name, "Ready", "False");
    assert_eq!(condition["reason"], reason, "{name}: {condition}");
    condition["message"].as_str().unwrap().into()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in\n{text}");
}
