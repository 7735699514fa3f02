//! etcd, the API server, the controller manager and the scheduler, with one made-up node.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::super::Running;
use super::super::servers::{certificates, free_port};
use super::api::{ADMIN_TOKEN, Api};
use super::{output_of, program, wait_for};

/// The node controller is left out, so the made-up node stays healthy. So is the HPA's, so only the operator scales.
const CONTROLLERS: &str =
    "deployment,replicaset,statefulset,serviceaccount,garbagecollector,resourcequota";

pub struct Cluster {
    pub api: Api,
    api_port: u16,
    etcd_url: String,
    api_server: Option<Running>,
    other_processes: Vec<Running>,
    /// It holds the certificates, the kubeconfigs, the logs and etcd's data.
    folder: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let folder = certificates();
        let api_port = free_port();
        let ca = std::fs::read(folder.path().join("ca.pem")).unwrap();
        let mut cluster = Self {
            api: Api::new(api_port, &ca),
            api_port,
            etcd_url: format!("http://127.0.0.1:{}", free_port()),
            api_server: None,
            other_processes: Vec::new(),
            folder,
        };
        let users = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
        std::fs::write(cluster.file("users.csv"), users).unwrap();
        cluster.write_kubeconfig("admin", ADMIN_TOKEN, "default");
        cluster.start_etcd();
        cluster.start_api_server();
        cluster.add_node();
        cluster
    }

    /// The garbage collector looks for new kinds only twice a minute, so this is best called after the CRD is installed.
    pub fn start_controllers(&mut self) {
        let flags = "--kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false --kube-api-qps=200 --kube-api-burst=200";
        let controllers = self.spawn(
            "kube-controller-manager",
            &format!("{flags} --controllers={CONTROLLERS} --flex-volume-plugin-dir=plugins"),
        );
        let scheduler = self.spawn("kube-scheduler", flags);
        self.other_processes.extend([controllers, scheduler]);
    }

    pub fn start_api_server(&mut self) {
        let flags = format!(
            "--etcd-servers={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.2.0.0/24 \
             --tls-cert-file=server.pem --tls-private-key-file=server.key \
             --token-auth-file=users.csv --authorization-mode=RBAC \
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
             --service-account-issuer={} --service-account-key-file=server.pem \
             --service-account-signing-key-file=server.key",
            self.etcd_url, self.api_port, self.api.url
        );
        self.api_server = Some(self.spawn("kube-apiserver", &flags));
        wait_for(|| self.api.get_text("/readyz"), Result::is_ok).unwrap();
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Returns the path of a file that goes with the cluster.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a kubeconfig for the bearer of `token`, and returns its path.
    pub fn write_kubeconfig(&self, name: &str, token: &str, namespace: &str) -> PathBuf {
        let server =
            json!({ "server": *self.api.url, "certificate-authority": self.file("ca.pem") });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{ "name": name, "cluster": server }],
            "users": [{ "name": name, "user": { "token": token } }],
            "contexts": [{ "name": name, "context": { "cluster": name, "user": name, "namespace": namespace } }],
        });
        let path = self.file(format!("{name}.kubeconfig"));
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        path
    }

    /// Returns a command for `kubectl` or `helm` that acts as the administrator.
    pub fn client(&self, name: &str) -> Command {
        let mut command = program(name);
        command
            .env("KUBECONFIG", self.file("admin.kubeconfig"))
            .env("HOME", self.folder.path());
        command
    }

    /// Runs `kubectl`, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, namespace: &str, words: &[&str]) -> String {
        output_of(
            self.client("kubectl")
                .args(["--namespace", namespace])
                .args(words),
        )
    }

    fn start_etcd(&mut self) {
        let flags = format!(
            "--data-dir=etcd --listen-client-urls={0} --advertise-client-urls={0} --listen-peer-urls=http://127.0.0.1:{1}",
            self.etcd_url,
            free_port()
        );
        let etcd = self.spawn("etcd", &flags);
        self.other_processes.push(etcd);
    }

    fn add_node(&self) {
        let room = json!({ "cpu": "100", "memory": "1Ti", "pods": "10000" });
        let node = json!({
            "metadata": { "name": "node" },
            "status": { "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] },
        });
        self.api.create("/api/v1/nodes", &node).unwrap();
        // Admission taints each new node as not ready.
        let untainted = json!({ "spec": { "taints": null } });
        self.api.patch("/api/v1/nodes/node", &untainted).unwrap();
    }

    fn spawn(&self, name: &str, flags: &str) -> Running {
        let log = File::create(self.file(format!("{name}.log"))).unwrap();
        let process = program(name)
            .args(flags.split_whitespace())
            .current_dir(&self.folder)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        Running(process.unwrap_or_else(|error| panic!("{name}: {error}")))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The cluster's logs are in {}", self.folder.path().display());
        }
    }
}
