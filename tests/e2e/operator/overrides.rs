//! The annotations that pin, cap and pause.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Site, WORKER, add_backlog, assert_contains, scale_out};
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::namespace::{Namespace, SCALER};
use crate::support::kubernetes::{text, wait_for};

pub fn a_pin_holds_until_it_expires(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let mut spec = add_backlog(namespace, &broker, WORKER, 0);
    spec["minReplicas"] = 2.into();
    namespace.add_scaler(WORKER, spec);
    namespace.wait_for_replicas(WORKER, 2);
    // In its first minute a resource would not scale in anyway.
    let expiry = seconds_from_now(80);
    annotate(site, namespace, &format!("pin=6 until {expiry}"));
    namespace.wait_for_replicas(WORKER, 6);
    let condition = namespace.wait_for_condition(WORKER, "Overridden", "True");
    assert_contains(text(&condition["message"]), "6");
    assert_holds_until(namespace, 6, expiry);
    namespace.wait_for_replicas(WORKER, 2);
}

pub fn a_cap_holds_until_it_expires(site: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    scale_out(namespace, &broker, WORKER, 5);
    let expiry = seconds_from_now(40);
    annotate(site, namespace, &format!("cap=2 until {expiry}"));
    namespace.wait_for_replicas(WORKER, 2);
    namespace.wait_for_condition(WORKER, "Overridden", "True");
    assert_holds_until(namespace, 2, expiry);
    namespace.wait_for_replicas(WORKER, 5);
}

pub fn a_pause_holds_until_it_expires(_: &Site, namespace: &Namespace) {
    let broker = Broker::start();
    let mut spec = add_backlog(namespace, &broker, WORKER, 3);
    spec["scaleTargetRef"] = json!({ "name": WORKER });
    let expiry = seconds_from_now(40);
    let metadata = json!({ "annotations": { "headroom.internal/paused": expiry } });
    namespace.add(
        SCALER,
        WORKER,
        json!({ "metadata": metadata, "spec": spec }),
    );
    namespace.wait_for_condition(WORKER, "Overridden", "True");
    assert_holds_until(namespace, 0, expiry);
    namespace.wait_for_replicas(WORKER, 3);
}

fn seconds_from_now(seconds: i64) -> Timestamp {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    now + SignedDuration::from_secs(seconds)
}

fn annotate(site: &Site, namespace: &Namespace, annotation: &str) {
    let annotation = format!("headroom.internal/{annotation}");
    site.cluster
        .kubectl(&namespace.name, &["annotate", "qs", WORKER, &annotation]);
}

/// Asserts that the count stays at `replicas` until the expiry, and that the override ends afterwards.
#[track_caller]
fn assert_holds_until(namespace: &Namespace, replicas: u64, expiry: Timestamp) {
    wait_for(|| namespace.replicas(WORKER), |&count| count != replicas);
    assert!(Timestamp::now() >= expiry, "it moved before {expiry}");
    namespace.wait_for_condition(WORKER, "Overridden", "False");
}
