//! The definition of the QueueScaler resource.

use serde_json::{Map, Value, json};

use super::words::{BROKER_KEYS, ENTRY_KEYS, GROUP, VERSION, field, with_pods};

/// The fields take their descriptions from the configuration's schema.
const CONFIG_SCHEMA: &str = include_str!("../../deploy/shared/config.schema.json");

pub fn definition() -> Value {
    let column = |name: &str, kind: &str, path: &str| json!({ "name": name, "type": kind, "jsonPath": path });
    let wide_column = |name, kind, path| {
        let mut column = column(name, kind, path);
        column["priority"] = 1.into();
        column
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("queuescalers.{GROUP}") },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": { "kind": "QueueScaler", "singular": "queuescaler", "plural": "queuescalers", "shortNames": ["qs"] },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "additionalPrinterColumns": [
                    column("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
                    column("Replicas", "integer", ".status.replicas"),
                    column("Waiting", "integer", ".status.waiting"),
                    column("Wait", "string", ".status.wait"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                    wide_column("Target", "string", ".spec.scaleTargetRef.name"),
                    wide_column("Max", "integer", ".spec.maxReplicas"),
                    // A sentence may be long, so it comes last.
                    column("Reason", "string", ".status.reason"),
                ],
                "schema": { "openAPIV3Schema": {
                    "type": "object",
                    "description": "Scales a workload so that its queue's messages start within a time.",
                    "required": ["spec"],
                    "properties": { "spec": spec(), "status": status() },
                } },
            }],
        },
    })
}

fn spec() -> Value {
    let mut broker = fields("broker", &BROKER_KEYS);
    let key_reference = |description| {
        object(
            description,
            json!({ "name": text("The Secret."), "key": text("Its key.") }),
        )
    };
    broker["secretKeyRef"] = key_reference(
        "The password, or the application's whole URL, in a Secret of this namespace.",
    );
    broker["caKeyRef"] =
        key_reference("The PEM certificate of a private authority, in a Secret of this namespace.");

    let mut properties = fields("service", &ENTRY_KEYS);
    properties["broker"] = object(
        "The broker that keeps the queue. Without one, the queue is in SQS.",
        broker,
    );
    properties["scaleTargetRef"] = object(
        "The workload to scale, in this namespace.",
        json!({
            "name": text("Its name."),
            "kind": text("Any kind with a scale subresource. By default it is Deployment."),
            "apiVersion": text("The kind's group and version. By default it is apps/v1."),
        }),
    );
    let mut spec = object("The workload, its queue and the promise.", properties);
    spec["required"] = json!(["scaleTargetRef", "queue", "maxReplicas"]);
    spec
}

/// Returns the fields for some keys of one of the configuration's definitions. The operator checks their values.
fn fields(definition: &str, keys: &[&str]) -> Value {
    let schema: Value = serde_json::from_str(CONFIG_SCHEMA).expect("the generated schema is JSON");
    let mut fields = Map::new();
    for key in keys {
        let known = &schema["definitions"][definition]["properties"][key];
        let description = with_pods(known["description"].as_str().unwrap_or_default());
        let mut property = json!({ "description": description });
        // A definition cannot allow several types, except by allowing any.
        match known["type"].as_str() {
            Some(kind @ ("integer" | "number" | "boolean" | "string")) => {
                property["type"] = kind.into()
            }
            _ => property["x-kubernetes-preserve-unknown-fields"] = true.into(),
        }
        fields.insert(field(key), property);
    }
    fields.into()
}

/// Returns an object that keeps unknown fields. The API server would otherwise drop a mistyped one with only a warning.
fn object(description: &str, properties: Value) -> Value {
    json!({ "type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": true, "properties": properties })
}

fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn status() -> Value {
    let count = |description: &str| json!({ "type": "integer", "description": description });
    json!({
        "type": "object",
        "properties": {
            "observedGeneration": count("The generation of the spec that this status is about."),
            "replicas": count("The workload's desired count."),
            "readyReplicas": count("The pods that are ready."),
            "proposedReplicas": count("The count that a dry run would set."),
            "waiting": count("The messages that no worker has begun."),
            "wait": text("The longest wait, and the promise."),
            "reason": text("Why the count is what it is."),
            "conditions": {
                "type": "array",
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["type"],
                "items": {
                    "type": "object",
                    "required": ["type", "status"],
                    "properties": {
                        "type": text("Ready, OnTime, PodsStarting or Overridden."),
                        "status": text("True, False or Unknown."),
                        "reason": text("The cause, in one word."),
                        "message": text("The cause, and what to do."),
                        "lastTransitionTime": { "type": "string", "format": "date-time" },
                    },
                },
            },
        },
    })
}

#[test]
fn the_generated_definition_in_the_chart_is_current() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/headroom/crds");
    let path = format!("{folder}/queuescalers.json");
    let text = format!("{:#}\n", definition());
    assert!(!text.contains(r#""description": """#));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "run UPDATE=1 cargo test generated"
    );
}
