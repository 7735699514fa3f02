//! One ECS service on loopback, whose tasks are real processes. Its scheduler stops any unprotected task that
//! is surplus or being replaced, kills it at the stop timeout, and replaces those that are missing.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::AGENT;
use crate::support::account::wire;
use crate::support::http::{Request, Response, serve};
use crate::support::{sealed, wait_until};

/// Shorter than any job here.
const STOP_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Cluster(Arc<Mutex<Service>>);

pub struct Service {
    pub desired: usize,
    pub deployment: u32,
    /// Tasks are placed on host 0, and once that drains on host 1.
    pub draining: bool,
    /// The start of the actions that are denied.
    pub denied: &'static str,
    pub tasks: Vec<Task>,
    arguments: Vec<String>,
    url: String,
    folder: TempDir,
}

pub struct Task {
    process: Child,
    deployment: u32,
    host: u32,
    pub protected: bool,
    stopped_at: Option<Instant>,
    pub ended: bool,
}

impl Cluster {
    /// Once every task has begun a job. A worker notes `begin` and `end` in the file `$JOBS`.
    pub fn start(desired: usize, flags: &[&str], worker: &str) -> Self {
        let arguments = [&["run", "--poll", "1s"], flags, &["--", "sh", "-c", worker]]
            .concat()
            .into_iter()
            .map(String::from)
            .collect();
        let (url, folder, tasks) = (String::new(), TempDir::new().unwrap(), Vec::new());
        let service = Arc::new(Mutex::new(Service {
            desired,
            deployment: 1,
            draining: false,
            denied: "none",
            tasks,
            arguments,
            url,
            folder,
        }));
        let (served, scheduled) = (Arc::downgrade(&service), Arc::downgrade(&service));
        service.lock().unwrap().url =
            format!("http://{}", serve(move |request| Some(served.upgrade()?.lock().unwrap().answer(&request))));
        std::thread::spawn(move || {
            while scheduled.upgrade().map(|service| service.lock().unwrap().schedule()).is_some() {
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let cluster = Self(service);
        wait_until(|| (0..desired).all(|task| !cluster.service().jobs(task).is_empty()));
        cluster
    }

    pub fn service(&self) -> MutexGuard<'_, Service> {
        self.0.lock().unwrap()
    }

    /// Waits for the count to come right and stay so. Returns the tasks ever launched, and the jobs cut off.
    pub fn settle(&self) -> (usize, usize) {
        let is_right = |service: &Service| {
            service.live().count() == service.desired && service.live().all(|(_, task)| service.is_wanted(task))
        };
        wait_until(|| {
            is_right(&self.service()) && (std::thread::sleep(Duration::from_millis(2500)), is_right(&self.service())).1
        });
        let service = self.service();
        let cut =
            (0..service.tasks.len()).filter(|&id| service.tasks[id].ended && service.jobs(id).ends_with("begin\n"));
        (service.tasks.len(), cut.count())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.tasks.iter_mut().filter(|task| !task.ended).for_each(Task::kill);
    }
}

impl Task {
    fn kill(&mut self) {
        let _ = (kill_process_group(Pid::from_child(&self.process), Signal::KILL), self.process.wait());
        self.ended = true;
    }
}

impl Service {
    pub fn jobs(&self, task: usize) -> String {
        std::fs::read_to_string(self.folder.path().join(task.to_string())).unwrap_or_default()
    }

    pub fn live(&self) -> impl Iterator<Item = (usize, &Task)> {
        self.tasks.iter().enumerate().filter(|(_, task)| !task.ended && task.stopped_at.is_none())
    }

    fn is_wanted(&self, task: &Task) -> bool {
        task.deployment == self.deployment && !(self.draining && task.host == 0)
    }

    fn schedule(&mut self) {
        for task in self.tasks.iter_mut().filter(|task| !task.ended) {
            if task.process.try_wait().unwrap().is_some()
                || task.stopped_at.is_some_and(|at| at.elapsed() > STOP_TIMEOUT)
            {
                task.kill();
            }
        }
        let wanted = self.live().filter(|(_, task)| self.is_wanted(task)).count();
        let may_go =
            |task: &Task| if self.is_wanted(task) { wanted > self.desired } else { self.live().count() > self.desired };
        let victim = self.live().find(|(_, task)| !task.protected && may_go(task)).map(|(id, _)| id);
        if let Some(task) = victim.map(|id| &mut self.tasks[id]) {
            task.stopped_at = Some(Instant::now());
            kill_process(Pid::from_child(&task.process), Signal::TERM).unwrap();
        } else if wanted < self.desired {
            let (own, mut command) = (format!("{}/{}", self.url, self.tasks.len()), sealed(AGENT, &self.url));
            command
                .envs([("ECS_AGENT_URI", &own), ("ECS_CONTAINER_METADATA_URI_V4", &own)])
                .env("PATH", "/usr/bin:/bin");
            command.env("JOBS", self.folder.path().join(self.tasks.len().to_string())).args(&self.arguments);
            let process = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
            let (deployment, host) = (self.deployment, u32::from(self.draining));
            self.tasks.push(Task { process, deployment, host, protected: false, stopped_at: None, ended: false });
        }
    }

    fn answer(&mut self, request: &Request) -> Response {
        let body = match request.path[1..].split_once('/').map(|(id, item)| (id.parse::<usize>().unwrap(), item)) {
            Some((id, "task")) => json!({ "Cluster": "prod", "TaskARN": arn(id) }),
            Some((id, _)) => self.protect(id, &serde_json::from_slice(&request.body).unwrap()),
            None => {
                let (action, input) = wire::decode(request);
                let denied = action.starts_with(self.denied).then(|| ("AccessDeniedException", String::new()));
                return wire::encode(&action, denied.map_or_else(|| Ok(self.api(&action, &input)), Err));
            }
        };
        Response { status: 200, headers: Vec::new(), body: body.to_string().into() }
    }

    fn protect(&mut self, id: usize, asked: &Value) -> Value {
        let others = self.live().filter(|&(other, task)| other != id && task.protected).count();
        if asked["ProtectionEnabled"] == true && others >= self.desired {
            return json!({ "failure": { "Reason": "DEPLOYMENT_BLOCKED" } });
        }
        self.tasks[id].protected = asked["ProtectionEnabled"] == true;
        json!({ "protection": { "ProtectionEnabled": self.tasks[id].protected } })
    }

    fn api(&self, action: &str, input: &Value) -> Value {
        let each = |field: &str| input[field].as_array().unwrap().iter().map(|item| item.as_str().unwrap());
        match action {
            "ecs:DescribeServices" => {
                let running = |number| self.live().filter(|(_, task)| task.deployment == number).count();
                let deployments = (1..=self.deployment).filter(|&number| number == self.deployment || running(number) > 0).map(|number| {
                    json!({ "id": format!("ecs-svc/{number}"), "status": if number == self.deployment { "PRIMARY" } else { "ACTIVE" }, "runningCount": running(number) })
                });
                json!({ "services": [{
                    "desiredCount": self.desired,
                    "runningCount": self.live().count(),
                    "deployments": deployments.collect::<Vec<_>>(),
                    "deploymentConfiguration": { "minimumHealthyPercent": 100 },
                }] })
            }
            "ecs:ListTasks" => json!({ "taskArns": self.live().map(|(id, _)| arn(id)).collect::<Vec<_>>() }),
            "ecs:DescribeTasks" => {
                let tasks = self.live().filter(|&(id, _)| each("tasks").any(|asked| asked == arn(id))).map(|(id, task)| {
                    let (started_by, host) = (format!("ecs-svc/{}", task.deployment), task.host.to_string());
                    json!({ "taskArn": arn(id), "group": "service:work", "lastStatus": "RUNNING", "startedBy": started_by, "containerInstanceArn": host })
                });
                json!({ "tasks": tasks.collect::<Vec<_>>() })
            }
            "ecs:DescribeContainerInstances" => {
                let host = |arn| json!({ "containerInstanceArn": arn, "status": if self.draining && arn == "0" { "DRAINING" } else { "ACTIVE" } });
                json!({ "containerInstances": each("containerInstances").map(host).collect::<Vec<_>>() })
            }
            _ => panic!("{action} is not modelled"),
        }
    }
}

/// In no order of age.
fn arn(id: usize) -> String {
    format!("arn:aws:ecs:us-east-1:123456789012:task/prod/{:04x}", (id * 40_503 + 7) % 65_536)
}
