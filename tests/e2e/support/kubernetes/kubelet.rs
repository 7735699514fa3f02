//! A stand-in for the kubelet, since a real one needs a container runtime.
//!
//! It reports every scheduled pod as ready. If a pod's image is [`LOCAL_IMAGE`], it also runs the pod's command, under
//! the pod's host name and in a folder of its own. Deleting that pod sends `TERM`, and `KILL` after the grace period.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::Running;
use super::api::Api;
use super::cluster::Cluster;
use super::{POLL, items, program, send_term, text};

pub const LOCAL_IMAGE: &str = "local";
const PODS_FOLDER: &str = "pods";

/// Dropping it ends its thread and the pods' processes.
pub struct Kubelet {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    pub fn start(cluster: &Cluster) -> Self {
        let (stop, stopped) = channel();
        let mut node = Node {
            api: cluster.api.clone(),
            folder: cluster.file(PODS_FOLDER),
            containers: HashMap::new(),
        };
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                // The API server may be away, or a pod may have gone meanwhile. The next round makes up for either.
                let _ = node.sync_pods();
            }
        });
        Self {
            stop,
            thread: Some(thread),
        }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Returns the folder in which a pod's command runs. It outlasts the pod.
pub fn working_folder(cluster: &Cluster, pod: &Value) -> PathBuf {
    cluster.file(PODS_FOLDER).join(uid(pod))
}

struct Node {
    api: Api,
    folder: PathBuf,
    /// The key is the pod's UID.
    containers: HashMap<String, Container>,
}

struct Container {
    process: Running,
    has_had_term: bool,
}

impl Node {
    fn sync_pods(&mut self) -> Result<()> {
        let pods = self
            .api
            .get("/api/v1/pods?fieldSelector=spec.nodeName=node")?;
        for pod in items(&pods["items"]) {
            if let Some(deadline) = pod["metadata"]["deletionTimestamp"].as_str() {
                self.stop(pod, deadline.parse()?)?;
            } else if pod["status"]["phase"] == "Pending" {
                self.start(pod)?;
            }
        }
        Ok(())
    }

    fn start(&mut self, pod: &Value) -> Result<()> {
        let is_local = pod["spec"]["containers"][0]["image"] == LOCAL_IMAGE;
        if is_local && !self.containers.contains_key(uid(pod)) {
            let container = Container::run(pod, &self.folder.join(uid(pod)));
            self.containers.insert(uid(pod).into(), container);
        }
        let status = json!({ "status": ready_status(pod, Timestamp::now()) });
        self.api.patch(&format!("{}/status", path(pod)), &status)
    }

    fn stop(&mut self, pod: &Value, deadline: Timestamp) -> Result<()> {
        if let Some(container) = self.containers.get_mut(uid(pod))
            && container.process.0.try_wait()?.is_none()
            && Timestamp::now() < deadline
        {
            if !container.has_had_term {
                send_term(&container.process.0);
                container.has_had_term = true;
            }
            return Ok(());
        }
        self.containers.remove(uid(pod));
        self.api
            .delete(&format!("{}?gracePeriodSeconds=0", path(pod)))
    }
}

impl Container {
    fn run(pod: &Value, folder: &Path) -> Self {
        let container = &pod["spec"]["containers"][0];
        std::fs::create_dir_all(folder).unwrap();
        let log = File::create(folder.join("container.log")).unwrap();
        let mut command = program("unshare");
        command
            .args(["--map-root-user", "--uts", "sh", "-c"])
            .arg(r#"hostname "$0" && exec "$@""#)
            .arg(text(&pod["metadata"]["name"]))
            .args(items(&container["command"]).iter().map(text))
            .current_dir(folder)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        for variable in items(&container["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        Self {
            process: Running(command.spawn().unwrap()),
            has_had_term: false,
        }
    }
}

/// Returns the status of a pod that has been ready since `time`.
pub fn ready_status(pod: &Value, time: Timestamp) -> Value {
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({ "type": kind, "status": "True", "lastTransitionTime": time }));
    let container_status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": true, "started": true, "restartCount": 0, "state": { "running": { "startedAt": time } },
        })
    };
    let containers = items(&pod["spec"]["containers"]);
    json!({
        "phase": "Running",
        "startTime": time,
        "conditions": conditions,
        "containerStatuses": Vec::from_iter(containers.iter().map(container_status)),
    })
}

fn uid(pod: &Value) -> &str {
    text(&pod["metadata"]["uid"])
}

fn path(pod: &Value) -> String {
    let metadata = &pod["metadata"];
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        text(&metadata["namespace"]),
        text(&metadata["name"])
    )
}
