//! What is wrong with one resource is said in its conditions, and costs no other resource anything.

use std::net::TcpListener;

use jiff::Timestamp;
use serde_json::json;

use super::{
    BACKLOG_PER_POD, Site, WORKER, add_backlog, assert_contains, backlog_spec, scale_out,
    wait_for_problem,
};
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::namespace::{
    DEPLOYMENT, HPA, Namespace, QUOTA, SCALED_OBJECT, SCALER, STATEFUL_SET,
};
use crate::support::kubernetes::{TICK, text, throughout, wait_for};

pub fn a_bad_field_is_named(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    // Each row has a resource's name, a field, its value and a part of the message.
    let mistakes = [
        ("value", "scaleInCooldown", json!("soon"), "scaleInCooldown"),
        ("typo", "maxReplica", json!(3), "maxReplicas"),
        ("bounds", "minReplicas", json!(11), "minReplicas"),
        ("guard", "scaleInGuard", json!("agent"), "scaleInGuard"),
    ];
    for (name, field, value, _) in &mistakes {
        let mut spec = add_backlog(namespace, &broker, name, 3);
        spec[field] = value.clone();
        namespace.add_scaler(name, spec);
    }
    namespace.add_scaler("absent", backlog_spec(broker.spec(), "absent"));
    scale_out(namespace, &broker, "sound", 3);

    for (name, _, _, part) in mistakes {
        let message = wait_for_problem(namespace, name, "InvalidSpec");
        assert_contains(&message, part);
        assert!(!message.contains("_tasks"), "{message}");
        namespace.wait_for_event(name, "InvalidSpec", part);
        assert_eq!(namespace.replicas(name), 0);
    }
    let message = wait_for_problem(namespace, "absent", "TargetUnreadable");
    assert_contains(&message, "absent");

    let mended = json!({ "spec": { "scaleInCooldown": "1m" } });
    namespace.patch(SCALER, "value", mended);
    namespace.wait_for_replicas("value", 3);
    namespace.wait_for_condition("value", "Ready", "True");
}

pub fn a_failed_broker_lowers_no_count(site: &Site, namespace: &Namespace) {
    let dying_broker = Broker::start();
    scale_out(namespace, &dying_broker, "dead", 3);
    drop(dying_broker);

    // The kernel accepts its connections, and nothing reads from them.
    let silent_broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", silent_broker.local_addr().unwrap());
    namespace.add_workload(DEPLOYMENT, "silent", 3);
    let spec = backlog_spec(json!({ "kind": "sidekiq", "url": url }), "silent");
    namespace.add_scaler("silent", spec);

    // This workload shows when an empty queue would have lowered the others' counts.
    let broker = Broker::start();
    broker.send("empty", 0);
    namespace.add_workload(DEPLOYMENT, "empty", 3);
    namespace.add_scaler("empty", backlog_spec(broker.spec(), "empty"));

    for (name, cause) in [
        ("dead", "Connection refused"),
        ("silent", "NetworkPolicies"),
    ] {
        assert_contains(
            &wait_for_problem(namespace, name, "SourceUnreadable"),
            cause,
        );
    }
    namespace.wait_for_condition("empty", "Ready", "True");
    let last_tick = "headroom_last_tick_timestamp_seconds";
    throughout(6, || {
        let now = Timestamp::now().as_second() as f64;
        let age = now - site.operator.metric(last_tick, namespace, "empty").unwrap();
        assert!(age <= 2.0 * TICK.as_secs_f64(), "no tick for {age} s");
    });
    wait_for(|| namespace.replicas("empty"), |&count| count < 3);
    throughout(3, || {
        assert_eq!(namespace.replicas("dead"), 3);
        assert_eq!(namespace.replicas("silent"), 3);
    });
}

pub fn an_hpa_is_reported_and_not_fought(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    scale_out(namespace, &broker, WORKER, 3);
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": WORKER });
    let hpa = json!({ "spec": { "scaleTargetRef": target, "maxReplicas": 1 } });
    namespace.add(HPA, "by-cpu", hpa);
    assert_contains(&wait_for_problem(namespace, WORKER, "Conflict"), "by-cpu");

    // The test plays the HPA's controller.
    namespace.patch(DEPLOYMENT, WORKER, json!({ "spec": { "replicas": 1 } }));
    throughout(3, || assert_eq!(namespace.replicas(WORKER), 1));
    namespace.delete(HPA, "by-cpu");
    namespace.wait_for_replicas(WORKER, 3);
    namespace.wait_for_condition(WORKER, "Ready", "True");
}

/// KEDA's kind comes to the cluster only after the operator has started. Its definition here has no schema.
pub fn a_scaled_object_is_reported_and_a_dry_run_may_watch(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    scale_out(namespace, &broker, WORKER, 3);
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let definition = json!({
        "metadata": { "name": "scaledobjects.keda.sh" },
        "spec": {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": { "kind": SCALED_OBJECT.name, "plural": "scaledobjects" },
            "versions": [{ "name": "v1alpha1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
        },
    });
    let api = &site.cluster.api;
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    api.create(definitions, &definition).unwrap();
    let list = || api.get("/apis/keda.sh/v1alpha1/scaledobjects");
    wait_for(list, Result::is_ok).unwrap();

    let rival = json!({ "spec": { "scaleTargetRef": { "name": WORKER } } });
    namespace.add(SCALED_OBJECT, "by-length", rival);
    let message = wait_for_problem(namespace, WORKER, "Conflict");
    assert_contains(&message, "ScaledObject by-length");

    namespace.patch(DEPLOYMENT, WORKER, json!({ "spec": { "replicas": 1 } }));
    namespace.patch(SCALER, WORKER, json!({ "spec": { "dryRun": true } }));
    let status = || namespace.status(WORKER);
    wait_for(status, |status| status["proposedReplicas"] == 3);
    assert_eq!(namespace.replicas(WORKER), 1);
}

pub fn an_invalid_elder_keeps_its_target(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    scale_out(namespace, &broker, WORKER, 3);
    let mut rival = backlog_spec(broker.spec(), WORKER);
    rival["scaleTargetRef"] = json!({ "name": WORKER });
    rival["maxReplicas"] = 1.into();
    namespace.add(SCALER, "younger", json!({ "spec": rival }));
    wait_for_problem(namespace, "younger", "Conflict");

    namespace.patch(SCALER, WORKER, json!({ "spec": { "maxWiat": "5s" } }));
    wait_for_problem(namespace, WORKER, "InvalidSpec");
    throughout(3, || assert_eq!(namespace.replicas(WORKER), 3));
}

pub fn a_mistaken_annotation_is_named(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    // This name is also the scaler's word for pods.
    scale_out(namespace, &broker, "tasks", 3);
    let annotations = json!({ "headroom.internal/pause": "true" });
    namespace.patch(
        SCALER,
        "tasks",
        json!({ "metadata": { "annotations": annotations } }),
    );
    let message = wait_for_problem(namespace, "tasks", "InvalidAnnotation");
    assert_contains(
        &message,
        "the annotation headroom.internal/pause is ignored",
    );

    namespace.delete(DEPLOYMENT, "tasks");
    let condition = || namespace.wait_for_condition("tasks", "Ready", "False");
    wait_for(condition, |condition| {
        text(&condition["message"]).contains("no Deployment tasks")
    });
}

pub fn a_quota_is_quoted(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    namespace.add(
        QUOTA,
        "small",
        json!({ "spec": { "hard": { "pods": "1" } } }),
    );
    wait_for(
        || namespace.get(QUOTA, "small"),
        |quota| quota["status"]["used"]["pods"] == "0",
    );
    let workloads = [(DEPLOYMENT, WORKER), (STATEFUL_SET, "stateful")];
    for (kind, name) in workloads {
        namespace.add_workload(kind, name, 0);
        broker.send(name, 3 * BACKLOG_PER_POD);
        let mut spec = backlog_spec(broker.spec(), name);
        spec["scaleTargetRef"] = json!({ "kind": kind.name });
        namespace.add_scaler(name, spec);
    }
    for (_, name) in workloads {
        let condition = namespace.wait_for_condition(name, "PodsStarting", "False");
        assert_contains(text(&condition["message"]), "exceeded quota: small");
    }
}

pub fn a_memory_that_cannot_be_saved_stays_reported(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let quota = json!({ "spec": { "hard": { "configmaps": "0" } } });
    namespace.add(QUOTA, "none", quota);
    scale_out(namespace, &broker, WORKER, 2);
    broker.send(WORKER, 3 * BACKLOG_PER_POD);
    assert_contains(&wait_for_problem(namespace, WORKER, "Error"), "quota");
    throughout(3, || {
        assert_contains(text(&namespace.status(WORKER)["reason"]), "quota")
    });

    namespace.delete(QUOTA, "none");
    namespace.wait_for_condition(WORKER, "Ready", "True");
}

pub fn the_scheduler_is_quoted(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let spec = add_backlog(namespace, &broker, WORKER, 1);
    let pod = json!({ "nodeSelector": { "gpu": "yes" } });
    let patch = json!({ "spec": { "template": { "spec": pod } } });
    namespace.patch(DEPLOYMENT, WORKER, patch);
    namespace.add_scaler(WORKER, spec);
    let condition = namespace.wait_for_condition(WORKER, "PodsStarting", "False");
    assert_contains(text(&condition["message"]), "0/1 nodes are available");
}
