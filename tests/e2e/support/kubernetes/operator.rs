//! The operator, installed from its chart and run as a local process in place of the chart's pod.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use serde_json::Value;

use super::super::servers::free_port;
use super::super::{Running, project_file, sealed};
use super::api::{Api, metric_values};
use super::cluster::Cluster;
use super::namespace::{DEPLOYMENT, Namespace};
use super::{items, output_of, send_term, text, wait_for};

/// An installation of the chart.
pub struct Release {
    /// The arguments of the chart's container, without `--listen`.
    arguments: Vec<String>,
    /// It holds a token of the chart's service account.
    kubeconfig: PathBuf,
}

impl Release {
    /// Installs the chart in a new namespace, which has the release's name.
    pub fn install(cluster: &Cluster, name: &str, values: &Value) -> Self {
        let values_file = cluster.file(format!("{name}.values.json"));
        std::fs::write(&values_file, values.to_string()).unwrap();
        output_of(
            cluster
                .client("helm")
                .args(["install", name])
                .arg(project_file("deploy/helm/headroom"))
                .arg("--set=image.repository=headroom-operator")
                .args(["--create-namespace", "--namespace", name, "--values"])
                .arg(values_file),
        );
        let deployments = Namespace::existing(&cluster.api, name).list(DEPLOYMENT);
        let pod = &deployments[0]["spec"]["template"]["spec"];
        let account = text(&pod["serviceAccountName"]);
        let token = cluster.kubectl(name, &["create", "token", account, "--duration=2h"]);
        let arguments = items(&pod["containers"][0]["args"])
            .iter()
            .map(|argument| text(argument).to_owned())
            .filter(|argument| !argument.starts_with("--listen="));
        Self {
            arguments: arguments.collect(),
            kubeconfig: cluster.write_kubeconfig(name, token.trim(), name),
        }
    }

    /// Starts the operator at `program`, for which AWS is at `aws_endpoint`.
    pub fn run(&self, cluster: &Cluster, program: &Path, aws_endpoint: &str) -> Operator {
        let port = free_port();
        let log = cluster.file(format!("operator-{port}.log"));
        let output = File::create(&log).unwrap();
        let process = sealed(program, aws_endpoint)
            .args(&self.arguments)
            .arg(format!("--listen=127.0.0.1:{port}"))
            .env("KUBECONFIG", &self.kubeconfig)
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn();
        let operator = Operator {
            process: Running(process.unwrap()),
            log,
            port,
            api: cluster.api.clone(),
        };
        wait_for(|| operator.get("/healthz"), Result::is_ok).unwrap();
        operator
    }
}

/// A running operator. Dropping it sends `KILL`.
pub struct Operator {
    pub process: Running,
    /// This file gets both stdout and stderr, as a pod's log does.
    pub log: PathBuf,
    port: u16,
    api: Api,
}

impl Operator {
    pub fn get(&self, path: &str) -> anyhow::Result<String> {
        self.api.get_page(self.port, path)
    }

    pub fn is_leader(&self) -> bool {
        metric_values(&self.get("/metrics").unwrap(), "headroom_leader", &[]) == [1.0]
    }

    /// Returns a resource's value of a metric, if the operator has one.
    pub fn metric(&self, metric: &str, namespace: &Namespace, name: &str) -> Option<f64> {
        let labels = [
            format!("namespace=\"{}\"", namespace.name),
            format!("name=\"{name}\""),
        ];
        let page = self.get("/metrics").unwrap();
        metric_values(&page, metric, &labels.each_ref().map(String::as_str)).pop()
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// Returns the decision records that the operator has logged for a resource.
    pub fn records(&self, namespace: &Namespace, name: &str) -> Vec<Value> {
        self.read_log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|record| record["cluster"] == namespace.name && record["service"] == name)
            .collect()
    }

    /// Sends `TERM`, and waits for the process to end.
    pub fn terminate(&mut self) -> ExitStatus {
        send_term(&self.process.0);
        wait_for(|| self.process.0.try_wait().unwrap(), Option::is_some).unwrap()
    }
}
