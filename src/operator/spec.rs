//! A QueueScaler's spec as an entry of the configuration, which goes through the same validation as any other.

use serde_json::{Map, Value, json};
use url::{Host, Url};

use super::words::{BROKER_KEYS, ENTRY_KEYS, QUEUE_KEYS, SCHEDULE_KEYS, field, with_fields};
use crate::config::{Address, Author, Config, Document, ServiceConfig, Workload, unknown_key};

const LONGEST_NAME: usize = 253;
/// The guards that work on pods. The others need a task to be protected from a scale-in, and no pod can be.
const GUARDS: [&str; 4] = ["auto", "in_flight", "idle", "none"];

/// Returns the service that the spec of the resource `name` describes, or an error that names the field.
pub fn read(namespace: &str, name: &str, spec: &Value) -> Result<ServiceConfig, String> {
    let mut entry = to_keys(spec, "spec", &ENTRY_KEYS, &["scaleTargetRef", "broker"])?;
    let workload = workload(namespace, name, &spec["scaleTargetRef"])?;
    let guard = &spec["scaleInGuard"];
    let given = guard.as_str().unwrap_or_default();
    if !guard.is_null() && !GUARDS.iter().any(|name| name.eq_ignore_ascii_case(given)) {
        let names = GUARDS.join(", ");
        return Err(format!("spec.scaleInGuard: write one of {names}"));
    }
    for (key, inner_keys) in [
        ("schedules", &SCHEDULE_KEYS[..]),
        ("queue", &QUEUE_KEYS[..]),
    ] {
        let items = match entry.get_mut(key) {
            Some(Value::Array(items)) => &mut items[..],
            Some(single) => std::slice::from_mut(single),
            None => continue,
        };
        for (index, item) in items.iter_mut().enumerate() {
            if item.is_object() {
                *item = to_keys(item, &format!("spec.{key}[{index}]"), inner_keys, &[])?.into();
            }
        }
    }
    let mut brokers = Vec::new();
    if !spec["broker"].is_null() {
        let broker = broker(namespace, &spec["broker"])?;
        entry.insert("broker".into(), broker["broker"].clone());
        brokers.push(broker);
    }
    // An entry must name a target, and this one is replaced below.
    entry.insert("cluster".into(), "cluster".into());
    entry.insert("service".into(), "service".into());

    let mut config = Config::load(&[Document {
        author: Author::Deployer,
        name: "spec".into(),
        text: json!({ "brokers": brokers, "services": [entry] }).to_string(),
    }]);
    if let Some(problem) = config.problems.first() {
        let parent = if problem.place.contains("brokers[") {
            "spec.broker"
        } else {
            "spec"
        };
        return Err(format!("{parent}.{}", with_fields(&problem.message)));
    }
    let mut service = config.services.remove(0);
    service.address = Address::Workload(workload);
    Ok(service)
}

/// Returns the workload whose count a spec claims, even if the rest of that spec is invalid. A dry run claims none.
pub fn claim(namespace: &str, name: &str, spec: &Value) -> Option<Workload> {
    let workload = workload(namespace, name, &spec["scaleTargetRef"]).ok();
    workload.filter(|_| spec["dryRun"] != true)
}

/// Returns an object's fields under an entry's `keys`. Its `other_fields` are left out, and any further one is an error.
fn to_keys(
    object: &Value,
    path: &str,
    keys: &[&str],
    other_fields: &[&str],
) -> Result<Map<String, Value>, String> {
    let object = object
        .as_object()
        .ok_or(format!("{path}: write a map of fields"))?;
    let fields = Vec::from_iter(keys.iter().map(|key| field(key)));
    let mut renamed = Map::new();
    for (name, value) in object {
        if let Some(index) = fields.iter().position(|field| field == name) {
            renamed.insert(keys[index].into(), value.clone());
        } else if name == "namespace" {
            return Err(format!(
                "{path}.namespace: a QueueScaler reaches only its own namespace; remove this field"
            ));
        } else if !other_fields.contains(&name.as_str()) {
            let known = Vec::from_iter(
                fields
                    .iter()
                    .map(String::as_str)
                    .chain(other_fields.iter().copied()),
            );
            return Err(format!("{path}.{}", unknown_key(name, value, &known)));
        }
    }
    Ok(renamed)
}

fn workload(namespace: &str, resource: &str, reference: &Value) -> Result<Workload, String> {
    const PATH: &str = "spec.scaleTargetRef";
    to_keys(reference, PATH, &["name", "kind", "api_version"], &[])?;
    let text = |field: &str, default| reference[field].as_str().unwrap_or(default);
    let name = object_name(text("name", "")).map_err(|remedy| format!("{PATH}.name: {remedy}"))?;
    let kind = text("kind", "Deployment");
    if kind.is_empty()
        || kind.len() > LONGEST_NAME
        || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric())
    {
        return Err(format!("{PATH}.kind: write a kind, such as StatefulSet"));
    }
    let api_version = text("apiVersion", "apps/v1");
    if api_version
        .splitn(2, '/')
        .any(|part| object_name(part).is_err())
    {
        return Err(format!(
            "{PATH}.apiVersion: write a group and a version, such as apps/v1"
        ));
    }
    Ok(Workload {
        namespace: namespace.into(),
        resource: resource.into(),
        api_version: api_version.into(),
        kind: kind.into(),
        name,
    })
}

/// Accepts the name of an object. It becomes part of a path, so it must not be able to lead to another namespace.
pub fn object_name(name: &str) -> Result<String, String> {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_valid = name.len() <= LONGEST_NAME
        && name.starts_with(is_plain)
        && name
            .chars()
            .all(|character| is_plain(character) || "-.".contains(character));
    if is_valid {
        Ok(name.into())
    } else {
        Err("write a name of lower-case letters, digits, - and dots".into())
    }
}

/// Returns `spec.broker` as an entry of `brokers`.
fn broker(namespace: &str, spec: &Value) -> Result<Value, String> {
    let mut entry = to_keys(
        spec,
        "spec.broker",
        &BROKER_KEYS,
        &["secretKeyRef", "caKeyRef"],
    )?;
    let kind = spec["kind"]
        .as_str()
        .filter(|kind| object_name(kind).is_ok());
    entry.insert("broker".into(), kind.unwrap_or("broker").into());
    for (field, key) in [("secretKeyRef", "secret"), ("caKeyRef", "ca")] {
        if !spec[field].is_null() {
            entry.insert(
                key.into(),
                secret_name(&spec[field], &format!("spec.broker.{field}"))?.into(),
            );
        }
    }
    if let Some(url) = spec["url"].as_str() {
        entry.insert("url".into(), as_seen_from(namespace, url).into());
    }
    Ok(entry.into())
}

/// Returns a Secret's name and key as `/NAME/KEY`, which is how the entry knows it.
fn secret_name(reference: &Value, path: &str) -> Result<String, String> {
    to_keys(reference, path, &["name", "key"], &[])?;
    let name = object_name(reference["name"].as_str().unwrap_or_default());
    let name = name.map_err(|remedy| format!("{path}.name: {remedy}"))?;
    match reference["key"]
        .as_str()
        .filter(|key| crate::redact::is_word(key))
    {
        Some(key) => Ok(format!("/{name}/{key}")),
        None => Err(format!("{path}.key: write one of the Secret's keys")),
    }
}

/// Completes a short host name such as `redis` in a URL, which would otherwise be looked up in the operator's namespace.
///
/// Any other text is returned as it is, and so is everything while the operator runs outside a cluster.
pub fn as_seen_from(namespace: &str, text: &str) -> String {
    let is_in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let completed = is_in_cluster.then(|| with_namespace(namespace, text));
    completed.flatten().unwrap_or_else(|| text.into())
}

fn with_namespace(namespace: &str, text: &str) -> Option<String> {
    let mut url = Url::parse(text.trim()).ok()?;
    let Some(Host::Domain(host)) = url.host() else {
        return None;
    };
    if host.contains('.') || host == "localhost" {
        return None;
    }
    url.set_host(Some(&format!("{host}.{namespace}.svc")))
        .ok()?;
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_with(fields: Value) -> Result<ServiceConfig, String> {
        let mut spec =
            json!({ "scaleTargetRef": { "name": "rails" }, "queue": "jobs", "maxReplicas": 20 });
        spec.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        read("shop", "orders", &spec)
    }

    #[test]
    fn a_spec_is_an_entry_in_another_spelling() {
        let service = read_with(json!({
            "broker": { "kind": "sidekiq", "url": "redis://redis:6379/0", "secretKeyRef": { "name": "redis", "key": "password" } },
            "queue": [{ "name": "critical", "maxWait": "5s" }, "default"],
            "minReplicas": 0,
            "schedules": [{ "cron": "0 9 * * *", "duration": "1h", "minReplicas": 4 }],
        }));
        let service = service.unwrap();
        assert_eq!(service.address.to_string(), "shop/orders");
        assert_eq!(
            (
                service.bounds.min,
                service.bounds.max,
                service.schedules.len()
            ),
            (0, 20, 1)
        );
        assert_eq!(service.earlier_promises[0].max_wait.0, 5.0);
        assert_eq!(
            service
                .source()
                .server()
                .unwrap()
                .secret
                .as_ref()
                .unwrap()
                .name,
            "/redis/password"
        );
    }

    #[test]
    fn an_error_names_the_field_and_no_name_leads_to_another_namespace() {
        let with_secret = |reference: Value| json!({ "broker": { "kind": "sidekiq", "secretKeyRef": reference } });
        for (fields, expected) in [
            (
                json!({ "maxWiat": "5s" }),
                "spec.maxWiat: unknown key; did you mean maxWait?",
            ),
            (json!({ "maxWait": "soon" }), "spec.maxWait"),
            (
                json!({ "minReplicas": 30 }),
                "spec.minReplicas: 30: lower it to maxReplicas",
            ),
            (json!({ "pool": "db" }), "spec.pool"),
            (json!({ "scaleInGuard": "agent" }), "spec.scaleInGuard"),
            (
                json!({ "broker": { "kind": "sidekiq", "url": "redis://:hunter2@redis" } }),
                "spec.broker.url",
            ),
            (
                json!({ "broker": { "kind": "sidekiq", "secret": "/headroom/redis" } }),
                "spec.broker.secret",
            ),
            (
                json!({ "scaleTargetRef": { "name": "../../bank/deployments/a" } }),
                "spec.scaleTargetRef.name",
            ),
            (
                json!({ "scaleTargetRef": { "name": "a", "namespace": "bank" } }),
                "spec.scaleTargetRef.namespace",
            ),
            (
                json!({ "scaleTargetRef": { "name": "a", "apiVersion": "apps/v1/namespaces/bank" } }),
                "spec.scaleTargetRef.apiVersion",
            ),
            (
                with_secret(json!({ "name": "..", "key": "a" })),
                "spec.broker.secretKeyRef.name",
            ),
            (
                with_secret(json!({ "name": "a", "key": "a", "namespace": "bank" })),
                "spec.broker.secretKeyRef.namespace",
            ),
        ] {
            let error = read_with(fields).unwrap_err();
            assert!(
                error.starts_with(expected) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn only_a_short_host_name_gets_the_namespace() {
        assert_eq!(
            with_namespace("shop", "redis://:a@redis:6379/0").unwrap(),
            "redis://:a@redis.shop.svc:6379/0"
        );
        for text in [
            "redis://redis.bank",
            "redis://127.0.0.1",
            "redis://[::1]",
            "hunter2",
        ] {
            assert_eq!(with_namespace("shop", text), None);
        }
    }

    #[test]
    fn a_guard_is_read_in_any_case_as_in_an_entry() {
        let spec = json!({
            "scaleTargetRef": { "name": "worker" }, "queue": "jobs", "maxReplicas": 5, "scaleInGuard": "None",
        });
        let service = read("shop", "worker", &spec).unwrap();
        assert_eq!(service.rules.guard, crate::control::Guard::None);
    }
}
