//! What a team sees when all goes well.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    BACKLOG_PER_POD, Site, WORKER, add_backlog, assert_contains, backlog_spec, scale_out,
    wait_for_problem,
};
use crate::cli::with_file;
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::kubelet::{LOCAL_IMAGE, ready_status, working_folder};
use crate::support::kubernetes::namespace::{
    CONFIG_MAP, DEPLOYMENT, Namespace, POD, REPLICA_SET, SCALER, STATEFUL_SET,
};
use crate::support::kubernetes::{TICK, text, throughout, wait_for};
use crate::support::workers::Worker;

/// The file in which a pod's Sidekiq notes the `begin` and the `end` of each job.
const JOBS_FILE: &str = "jobs.log";

pub fn a_backlog_scales_out_from_zero(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add_workload(DEPLOYMENT, WORKER, 0);
    let spec = json!({
        "broker": broker.spec(), "queue": "jobs", "maxWait": "30s", "minReplicas": 0, "maxReplicas": 4,
    });
    namespace.add_scaler(WORKER, spec);
    let message = wait_for_problem(namespace, WORKER, "SourceUnreadable");
    assert_contains(&message, "never shown a sign of this queue");
    throughout(1, || assert_eq!(namespace.replicas(WORKER), 0));

    Worker::Sidekiq.send(&broker.server, 500, 1.0);
    namespace.wait_for_replicas(WORKER, 4);
    let status = wait_for(
        || namespace.status(WORKER),
        |status| status["readyReplicas"] == 4 && status["waiting"] == 500,
    );
    assert_eq!(status["replicas"], 4);
    assert_eq!(status["observedGeneration"], 1);
    namespace.wait_for_event(WORKER, "Scaled", "from 0 to ");

    let table = site.cluster.kubectl(&namespace.name, &["get", "qs"]);
    for cell in [WORKER, " 4 ", " 500 ", " of 30s", "The maximum is 4"] {
        assert_contains(&table, cell);
    }
    // No worker takes these messages, so they become late.
    namespace.wait_for_condition(WORKER, "OnTime", "False");
}

pub fn other_kinds_of_workload_are_scaled(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let workloads = [(STATEFUL_SET, "stateful"), (REPLICA_SET, "plain")];
    for (kind, name) in workloads {
        namespace.add_workload(kind, name, 0);
        broker.send(name, 3 * BACKLOG_PER_POD);
        let mut spec = backlog_spec(broker.spec(), name);
        spec["scaleTargetRef"] = json!({ "apiVersion": kind.api_version, "kind": kind.name });
        namespace.add_scaler(name, spec);
    }
    for (kind, name) in workloads {
        let replicas = || namespace.get(kind, name)["spec"]["replicas"].take();
        wait_for(
            || namespace.status(name),
            |status| status["readyReplicas"] == 3,
        );
        assert_eq!(replicas(), 3);
        namespace.patch(SCALER, name, json!({ "spec": { "maxReplicas": 1 } }));
        wait_for(replicas, |replicas| replicas == 1);
    }
}

pub fn a_scale_in_takes_an_idle_pod(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add_workload_of(DEPLOYMENT, WORKER, 5, sidekiq_pod(&broker));
    let spec = json!({
        "broker": broker.spec(), "queue": "jobs", "minReplicas": 5, "maxReplicas": 5,
        "policy": "backlog", "backlogPerTask": BACKLOG_PER_POD, "scaleInCooldown": "0s",
    });
    namespace.add_scaler(WORKER, spec);
    // These jobs outlast the test, so any stop of their pods would cut them off.
    Worker::Sidekiq.send(&broker.server, 2, 3600.0);
    let pods = wait_for(|| namespace.list(POD), |pods| pods.len() == 5);
    let has_begun_a_job =
        |pod: &&Value| working_folder(&site.cluster, pod).join(JOBS_FILE).exists();
    let busy_pods = wait_for(
        || Vec::from_iter(pods.iter().filter(has_begun_a_job)),
        |busy_pods| busy_pods.len() == 2,
    );
    // Left to itself, a ReplicaSet stops the pods that became ready last. This makes those the busy ones.
    let long_ago = Timestamp::now() - SignedDuration::from_hours(1);
    for pod in pods.iter().filter(|pod| !busy_pods.contains(pod)) {
        let status = json!({ "conditions": ready_status(pod, long_ago)["conditions"] });
        let path = format!("{}/status", name_of(pod));
        namespace.patch(POD, &path, json!({ "status": status }));
    }

    // The guard's budget is a share of the jobs, so short ones keep coming.
    namespace.patch(SCALER, WORKER, json!({ "spec": { "minReplicas": 0 } }));
    let send_and_count_pods = || {
        broker.send("jobs", 1);
        std::thread::sleep(TICK);
        (namespace.list(POD).len(), namespace.status(WORKER))
    };
    wait_for(send_and_count_pods, |(pods, _)| *pods < 5);
    throughout(3, || {
        for pod in &busy_pods {
            let metadata = &namespace.get(POD, name_of(pod))["metadata"];
            assert_eq!(metadata["deletionTimestamp"], Value::Null);
        }
    });
    let is_unmarked = |pod: &Value| pod["metadata"]["annotations"].is_null();
    wait_for(|| namespace.list(POD), |pods| pods.iter().all(is_unmarked));
}

/// No worker runs in these pods, so no heartbeat can show one idle.
pub fn a_crashed_pod_goes_without_a_heartbeat(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    broker.send(WORKER, 0);
    namespace.add_workload(DEPLOYMENT, WORKER, 3);
    let spec = json!({
        "broker": broker.spec(), "queue": WORKER, "maxReplicas": 3,
        "policy": "backlog", "backlogPerTask": BACKLOG_PER_POD, "scaleInCooldown": "0s",
    });
    namespace.add_scaler(WORKER, spec);
    let reason = || namespace.status(WORKER)["reason"].to_string();
    wait_for(reason, |reason| reason.contains("only an idle pod"));
    assert_eq!(namespace.replicas(WORKER), 3);

    let crashed = namespace.list(POD).remove(0);
    let mut status = ready_status(&crashed, Timestamp::now());
    status["conditions"] = json!([{ "type": "Ready", "status": "False" }]);
    status["containerStatuses"][0]["state"] =
        json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "back-off 5m0s" } });
    let path = format!("{}/status", name_of(&crashed));
    namespace.patch(POD, &path, json!({ "status": status }));
    let pods = wait_for(|| namespace.list(POD), |pods| pods.len() == 2);
    assert!(pods.iter().all(|pod| name_of(pod) != name_of(&crashed)));
}

pub fn only_a_live_resource_takes_a_mark_back(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    broker.send(WORKER, BACKLOG_PER_POD);
    namespace.add_workload(DEPLOYMENT, WORKER, 1);
    let pod = wait_for(|| namespace.list(POD), |pods| pods.len() == 1).remove(0);
    let mark = json!({ "controller.kubernetes.io/pod-deletion-cost": "-100", "headroom.internal/chosen": "" });
    namespace.patch(
        POD,
        name_of(&pod),
        json!({ "metadata": { "annotations": mark } }),
    );
    let annotations = || namespace.get(POD, name_of(&pod))["metadata"]["annotations"].take();

    let mut spec = backlog_spec(broker.spec(), WORKER);
    spec["dryRun"] = true.into();
    namespace.add_scaler(WORKER, spec);
    namespace.wait_for_condition(WORKER, "Ready", "True");
    throughout(2, || assert_eq!(annotations(), mark));
    namespace.patch(SCALER, WORKER, json!({ "spec": { "dryRun": false } }));
    wait_for(annotations, Value::is_null);
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Returns the spec of a pod whose Sidekiq runs one job at a time, and is killed soon after `TERM`.
fn sidekiq_pod(broker: &Broker) -> Value {
    let application = Worker::Sidekiq.folder().join("jobs.rb");
    let container = json!({
        "name": WORKER,
        "image": LOCAL_IMAGE,
        "command": ["sidekiq", "-r", application, "-c", "1", "-q", "jobs"],
        "env": [{ "name": "BROKER_URL", "value": broker.server.url }, { "name": "JOBS", "value": JOBS_FILE }],
    });
    json!({ "terminationGracePeriodSeconds": 5, "containers": [container] })
}

pub fn a_dry_run_only_proposes(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let mut spec = add_backlog(namespace, &broker, WORKER, 3);
    spec["dryRun"] = true.into();
    namespace.add_scaler(WORKER, spec);
    wait_for(
        || namespace.status(WORKER),
        |status| status["proposedReplicas"] == 3,
    );
    throughout(2, || assert_eq!(namespace.replicas(WORKER), 0));

    namespace.patch(SCALER, WORKER, json!({ "spec": { "dryRun": false } }));
    namespace.wait_for_replicas(WORKER, 3);
    wait_for(
        || namespace.status(WORKER),
        |status| status["proposedReplicas"].is_null(),
    );
}

pub fn explain_replays_the_log(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let name = "explained";
    scale_out(namespace, &broker, name, 3);
    wait_for(
        || site.operator.records(namespace, name),
        |records| records.iter().any(|record| record["action"] == "changed"),
    );
    let words = format!("explain --service {name}");
    with_file(&site.account, &words, site.operator.read_log())
        .says("changed from 0 to 3")
        .says("30 visible messages")
        .says("Replayed: the same count");
}

pub fn metrics_show_the_count_and_the_wait(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add_workload(DEPLOYMENT, WORKER, 0);
    broker.send(WORKER, 70);
    let spec = json!({
        "broker": broker.spec(), "queue": WORKER, "maxWait": "10s", "percentile": 90, "minReplicas": 2, "maxReplicas": 2,
    });
    namespace.add_scaler(WORKER, spec);
    let read = |name: &str| site.operator.metric(name, namespace, WORKER);
    for (name, value) in [
        ("headroom_ready_replicas", 2.0),
        ("headroom_desired_replicas", 2.0),
        ("headroom_waiting_messages", 70.0),
        ("headroom_max_wait_seconds", 10.0),
        ("headroom_promised_ratio", 0.9),
        ("headroom_busy_workers", 0.0),
        ("headroom_done_messages_total", 0.0),
        ("headroom_ready", 1.0),
    ] {
        wait_for(|| (name, read(name)), |(_, found)| *found == Some(value));
    }
    wait_for(
        || read("headroom_longest_wait_seconds"),
        |wait| *wait > Some(30.0),
    );
    // Each message is counted once, however long it stays late. A pod that turns ready is taken to begin one more.
    let late = read("headroom_late_messages_total").unwrap().round();
    assert!((70.0..=72.0).contains(&late), "{late}");
    site.operator.get("/readyz").unwrap();
}

pub fn deleting_leaves_only_the_count(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    scale_out(namespace, &broker, WORKER, 3);
    wait_for(|| namespace.list(CONFIG_MAP), |maps| !maps.is_empty());

    namespace.delete(SCALER, WORKER);
    assert_eq!(namespace.list(SCALER), [Value::Null; 0]);
    wait_for(|| namespace.list(CONFIG_MAP), Vec::is_empty);
    let metric = || site.operator.metric("headroom_ready", namespace, WORKER);
    wait_for(metric, Option::is_none);
    broker.send(WORKER, 5 * BACKLOG_PER_POD);
    throughout(3, || {
        assert_eq!(namespace.replicas(WORKER), 3);
        assert_eq!(namespace.list(CONFIG_MAP), [Value::Null; 0]);
    });
}
