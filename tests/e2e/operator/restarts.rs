//! No count jumps when the operator or the API server is killed, or when two operators overlap.

use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{BACKLOG_PER_POD, Site, WORKER, add_backlog, assert_contains, scale_out};
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::namespace::{CONFIG_MAP, DEPLOYMENT, Namespace, SCALER};
use crate::support::kubernetes::{TICK, throughout, wait_for};

pub fn a_kill_loses_neither_count_nor_memory(site: &mut Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add_workload(DEPLOYMENT, WORKER, 0);
    broker.send(WORKER, 500);
    let spec =
        json!({ "broker": broker.spec(), "queue": WORKER, "minReplicas": 3, "maxReplicas": 3 });
    namespace.add_scaler(WORKER, spec);
    // The tick that sees the pods ready learns how long they took.
    wait_for(
        || namespace.status(WORKER),
        |status| status["readyReplicas"] == 3,
    );
    // A change of the count saves the memory, which spares this case the wait for the minute's save.
    let saved = namespace.list(CONFIG_MAP);
    let bounds = json!({ "spec": { "minReplicas": 0, "maxReplicas": 4 } });
    namespace.patch(SCALER, WORKER, bounds);
    namespace.wait_for_replicas(WORKER, 4);
    wait_for(|| namespace.list(CONFIG_MAP), |maps| *maps != saved);
    let generation_before = generation(namespace);

    site.operator.process.0.kill().unwrap();
    site.operator = site.start_operator(&site.release);
    let records = wait_for(
        || site.operator.records(namespace, WORKER),
        |records| !records.is_empty(),
    );
    let situation = &records[0]["situation"];
    let recent = &situation["recent"];
    assert!(recent["watched_for"].as_f64() >= Some(10.0), "{recent}");
    let readings = &situation["readings"];
    assert!(readings["learnt"]["startup_time"].is_number(), "{readings}");
    assert!(readings["scaled_out"].is_number(), "{readings}");
    scale_out(namespace, &broker, "later", 2);
    assert_eq!(generation(namespace), generation_before);
}

pub fn only_one_of_two_operators_acts(site: &mut Site, namespace: &Namespace) {
    let broker = Broker::start();
    let standby = site.start_operator(&site.release);
    scale_out(namespace, &broker, WORKER, 3);
    // This service has no work, and waits to scale in.
    broker.send("idle", 0);
    namespace.add_workload(DEPLOYMENT, "idle", 3);
    let spec = json!({ "broker": broker.spec(), "queue": "idle", "maxReplicas": 3 });
    namespace.add_scaler("idle", spec);
    namespace.wait_for_condition("idle", "Ready", "True");
    let generation_before = generation(namespace);
    throughout(2, || {
        assert!(site.operator.is_leader() && !standby.is_leader());
    });
    assert_eq!(standby.records(namespace, WORKER), [Value::Null; 0]);
    // A rolling update goes on only once the new pod is ready.
    standby.get("/readyz").unwrap();

    let start = Instant::now();
    assert!(site.operator.terminate().success());
    site.operator = standby;
    wait_for(|| site.operator.is_leader(), |&is_leader| is_leader);
    assert!(start.elapsed() < 2 * TICK, "the lease was not given up");
    // The memories were saved on `TERM`.
    for name in [WORKER, "idle"] {
        let records = wait_for(
            || site.operator.records(namespace, name),
            |records| !records.is_empty(),
        );
        let recent = &records[0]["situation"]["recent"];
        assert!(
            recent["watched_for"].as_f64() >= Some(10.0),
            "{name}: {recent}"
        );
    }
    scale_out(namespace, &broker, "later", 2);
    assert_eq!(generation(namespace), generation_before);
}

pub fn a_leader_that_was_frozen_stands_by(site: &mut Site, _: &Namespace) {
    let standby = site.start_operator(&site.release);
    let frozen = Pid::from_child(&site.operator.process.0);
    kill_process(frozen, Signal::STOP).unwrap();
    wait_for(|| standby.is_leader(), |&is_leader| is_leader);

    kill_process(frozen, Signal::CONT).unwrap();
    let start = Instant::now();
    wait_for(|| site.operator.is_leader(), |&is_leader| !is_leader);
    assert!(start.elapsed() < TICK, "two operators have acted");
    site.operator = standby;
}

pub fn an_outage_of_the_api_moves_no_count(site: &mut Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add_scaler("asleep", add_backlog(namespace, &broker, "asleep", 0));
    scale_out(namespace, &broker, WORKER, 3);
    let generation_before = generation(namespace);

    site.cluster.kill_api_server();
    broker.send("asleep", BACKLOG_PER_POD);
    // This outlasts the lease. A failed liveness probe would have the operator killed.
    throughout(6, || drop(site.operator.get("/healthz").unwrap()));
    site.cluster.start_api_server();

    namespace.wait_for_replicas("asleep", 1);
    let log = site.operator.read_log();
    assert_contains(&log, "cannot read the lease: Connection refused");
    assert!(
        log.lines().count() < 60,
        "the outage floods the log:\n{log}"
    );
    scale_out(namespace, &broker, "later", 2);
    namespace.wait_for_condition(WORKER, "Ready", "True");
    assert_eq!(generation(namespace), generation_before);
}

/// Returns a number that rises with each change of the count, however brief.
fn generation(namespace: &Namespace) -> Value {
    namespace.get(DEPLOYMENT, WORKER)["metadata"]["generation"].take()
}
