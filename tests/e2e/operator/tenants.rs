//! A resource reaches only what its namespace may reach.

use serde_json::{Value, json};

use super::{
    BACKLOG_PER_POD, Site, WORKER, add_backlog, assert_contains, backlog_spec, scale_out,
    wait_for_problem,
};
use crate::support::account::ID;
use crate::support::kubernetes::broker::Broker;
use crate::support::kubernetes::namespace::{DEPLOYMENT, EVENT, Namespace, SCALER, SECRET};
use crate::support::kubernetes::operator::Release;
use crate::support::kubernetes::throughout;

const PASSWORD: &str = "open-sesame";

pub fn a_secret_serves_only_its_namespace(site: &Site, namespace: &Namespace) {
    let broker = Broker::with_password(PASSWORD);
    let secret = json!({ "stringData": { "password": PASSWORD } });
    namespace.add(SECRET, "login", secret);
    let add_scaler = |namespace: &Namespace, name: &str, reference: Value| {
        let mut spec = add_backlog(namespace, &broker, name, 3);
        spec["broker"]["secretKeyRef"] = reference;
        namespace.add_scaler(name, spec);
    };
    let login = json!({ "name": "login", "key": "password" });
    add_scaler(namespace, WORKER, login.clone());
    namespace.wait_for_replicas(WORKER, 3);

    // By now the operator has read the Secret, and has a connection that is logged in.
    let neighbour = Namespace::create(&site.cluster.api, "neighbour");
    let path = format!("../../{}/secrets/login", namespace.name);
    let references = [
        ("same-name", login),
        ("no-secret", Value::Null),
        ("path", json!({ "name": path, "key": "password" })),
        (
            "namespace",
            json!({ "name": "login", "key": "password", "namespace": namespace.name }),
        ),
    ];
    for (name, reference) in &references {
        add_scaler(&neighbour, name, reference.clone());
    }
    for (name, _) in references {
        neighbour.wait_for_condition(name, "Ready", "False");
        assert_eq!(neighbour.replicas(name), 0, "{name}");
    }
    let message = wait_for_problem(&neighbour, "same-name", "SourceUnreadable");
    assert_contains(&message, "login");

    let objects = [namespace, &neighbour].map(|place| [place.list(SCALER), place.list(EVENT)]);
    for shown in [json!(objects).to_string(), site.operator.read_log()] {
        assert!(!shown.contains(PASSWORD));
    }
    neighbour.delete_scalers();
}

pub fn only_allowed_queues_are_read(site: &Site, namespace: &Namespace) {
    let other_account = "arn:aws:sqs:us-east-1:999999999999:shop-payroll";
    let own_account = format!("arn:aws:sqs:us-east-1:{ID}:shop-mail");
    let add_scaler = |namespace: &Namespace, name: &str, queue: &str| {
        let queue_name = queue.rsplit(':').next().unwrap();
        site.account
            .add_worker(queue_name, 0, 3 * BACKLOG_PER_POD as u64);
        namespace.add_workload(DEPLOYMENT, name, 0);
        namespace.add_scaler(name, backlog_spec(Value::Null, queue));
    };
    let stranger = Namespace::create(&site.cluster.api, "stranger");
    let refused = [
        (namespace, "other-name", "payroll"),
        (namespace, "other-account", other_account),
        (&stranger, "other-namespace", "shop-payroll"),
    ];
    for (namespace, name, queue) in refused {
        add_scaler(namespace, name, queue);
    }
    add_scaler(namespace, "by-name", "shop-orders");
    add_scaler(namespace, "by-arn", &own_account);
    for name in ["by-name", "by-arn"] {
        namespace.wait_for_replicas(name, 3);
        namespace.wait_for_condition(name, "Ready", "True");
    }
    for (namespace, name, _) in refused {
        let message = wait_for_problem(namespace, name, "QueueNotAllowed");
        assert_contains(&message, "payroll");
        assert_eq!(namespace.replicas(name), 0);
    }
    let calls = json!(site.account.state().calls).to_string();
    assert!(!calls.contains("payroll"), "{calls}");
    assert_eq!(site.account.writes(), [""; 0]);
}

pub fn a_confined_chart_keeps_to_its_namespace(site: &mut Site, namespace: &Namespace) {
    assert!(site.operator.terminate().success());
    let broker = Broker::start();
    let outside = Namespace::create(&site.cluster.api, "outside");
    outside.add_scaler(WORKER, add_backlog(&outside, &broker, WORKER, 0));

    let values = json!({ "namespaces": [namespace.name] });
    let release = Release::install(&site.cluster, "team-headroom", &values);
    site.operator = site.start_operator(&release);
    scale_out(namespace, &broker, WORKER, 3);
    namespace.wait_for_condition(WORKER, "Ready", "True");
    namespace.wait_for_event(WORKER, "Scaled", "from 0 to 3");
    site.operator.get("/readyz").unwrap();
    throughout(1, || {
        assert_eq!(outside.replicas(WORKER), 0);
        assert_eq!(outside.status(WORKER), Value::Null);
    });
    let log = site.operator.read_log();
    assert!(!log.contains("forbidden"), "{log}");

    // By default the chart lets the operator read no Secret.
    let login = json!({ "secretKeyRef": { "name": "login", "key": "password" } });
    namespace.patch(SCALER, WORKER, json!({ "spec": { "broker": login } }));
    let message = wait_for_problem(namespace, WORKER, "SourceUnreadable");
    assert_contains(&message, "may not read the Secret login");

    outside.delete_scalers();
    site.operator = site.start_operator(&site.release);
}
