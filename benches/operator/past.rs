//! The ConfigMaps of a resource that has had work for weeks, in format 1 of the operator's memory.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzEncoder;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::kubernetes::namespace::{CONFIG_MAP, Namespace, SCALER};
use crate::support::kubernetes::text;

/// Stores a whole hour of memory and three weeks of history for a resource, whose queue has its name.
pub fn store(namespace: &Namespace, name: &str) {
    let resource = namespace.get(SCALER, name);
    let uid = text(&resource["metadata"]["uid"]);
    let owner =
        json!({ "apiVersion": SCALER.api_version, "kind": SCALER.name, "name": name, "uid": uid });
    let now = Timestamp::now().as_second();
    for (kind, tier) in [("memory", memory(now)), ("history", history(now))] {
        let stored = json!({ "format": 1, "queues": [name], "dry_run": false, "tiers": [tier] });
        let mut packed = Vec::new();
        GzEncoder::new(stored.to_string().as_bytes(), Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();
        let map = json!({
            "metadata": { "ownerReferences": [owner] },
            "binaryData": { "json.gz": BASE64_STANDARD.encode(packed) },
        });
        namespace.add(CONFIG_MAP, &format!("headroom-{kind}-{uid}"), map);
    }
}

fn memory(now: i64) -> Value {
    let point = |at: i64| {
        json!({
            "at": at, "in_flight": 0.5, "busy": 0.5, "concurrency": 1.0,
            "running": 1, "desired": 1, "needed": 1, "service_time": 1.0,
        })
    };
    let minute = |start: i64| json!({ "start": start, "sent": count(start), "done": count(start) });
    json!({
        "points": Vec::from_iter(starts(now, 60, 60).map(point)),
        "minutes": Vec::from_iter(starts(now, 60, 60).map(minute)),
    })
}

fn history(now: i64) -> Value {
    let bins = |step, bins| Vec::from_iter(starts(now, step, bins).map(|at| (at, count(at))));
    json!({ "coarse": bins(300, 21 * 288), "fine": bins(60, 13 * 60) })
}

/// Returns the starts of the last whole bins of `step` seconds.
fn starts(now: i64, step: i64, bins: i64) -> impl Iterator<Item = i64> {
    (-bins..0).map(move |bin| (now / step + bin) * step)
}

/// Returns a count that varies from bin to bin, so that a history packs no better than a real one.
fn count(start: i64) -> f64 {
    30.0 + (2000.0 * (start as f64).sin()).round() / 100.0
}
