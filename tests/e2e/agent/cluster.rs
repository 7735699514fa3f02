//! One ECS service on loopback, whose tasks are real processes. Its scheduler stops any unprotected task that
//! is surplus or being replaced, kills it at the stop timeout, and replaces those that are missing.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::container::{Container, Image};
use crate::support::account::wire;
use crate::support::http::{Request, Response, serve};
use crate::support::wait_until;

/// The access key of the tasks' role.
pub const ROLE_KEY: &str = "ROLE";
/// The ages at which a task passes its health check, dies if its release does, and is no longer pending.
const HEALTH_CHECK: Duration = Duration::from_millis(700);
const TIME_TO_DIE: Duration = Duration::from_secs(2);
const PENDING: Duration = Duration::from_millis(1500);

/// How this ECS behaves where AWS's documentation leaves it open. The manual has the questions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unknowns {
    /// Protection is blocked once the other protected tasks equal the desired count, and not only above it.
    pub blocks_at_the_count: bool,
    pub blocks_across_deployments: bool,
    pub blocks_renewals: bool,
    pub replaces_a_task_that_exits: bool,
    pub refuses_pending_tasks: bool,
    pub draining_ignores_protection: bool,
}

impl Unknowns {
    /// Gives every question the same answer, except that a draining host always honours protection.
    pub fn all(answer: bool) -> Self {
        Self {
            blocks_at_the_count: answer,
            blocks_across_deployments: answer,
            blocks_renewals: answer,
            replaces_a_task_that_exits: answer,
            refuses_pending_tasks: answer,
            draining_ignores_protection: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    Good,
    NeverHealthy,
    /// The release's tasks have no health check, and die soon after their start.
    Dies,
}

pub struct Cluster(Arc<Mutex<Service>>);

/// What has happened by the time that a service has settled.
#[derive(Debug, PartialEq)]
pub struct Totals {
    pub launched: usize,
    pub jobs_cut_off: usize,
}

impl Totals {
    /// Returns the totals of a service that has launched this many tasks, and cut no job off.
    pub fn clean(launched: usize) -> Self {
        Self {
            launched,
            jobs_cut_off: 0,
        }
    }
}

pub struct Service {
    pub desired: usize,
    /// The index of the primary deployment in `releases`.
    pub primary: usize,
    /// Tasks are placed on host 0, and once that drains on host 1.
    pub draining: bool,
    /// Every action that begins with this is denied.
    pub denied: &'static str,
    pub stop_timeout: Duration,
    pub tasks: Vec<Task>,
    /// The access keys that calls were signed with.
    pub keys: BTreeSet<String>,
    pub url: String,
    tags: Value,
    releases: Vec<Release>,
    unknowns: Unknowns,
    image: Image,
    folder: TempDir,
}

pub struct Task {
    container: Container,
    pub deployment: usize,
    host: u32,
    started_at: jiff::Timestamp,
    pub protected: bool,
    stopped_at: Option<Instant>,
    pub ended: bool,
}

impl Task {
    fn age(&self) -> Duration {
        jiff::Timestamp::now()
            .duration_since(self.started_at)
            .unsigned_abs()
    }
}

impl Cluster {
    pub fn new(desired: usize, image: Image, unknowns: Unknowns) -> Self {
        let service = Arc::new(Mutex::new(Service {
            desired,
            primary: 0,
            draining: false,
            denied: "none",
            // Shorter than any job here.
            stop_timeout: Duration::from_millis(200),
            tasks: Vec::new(),
            keys: BTreeSet::new(),
            url: String::new(),
            tags: json!([]),
            releases: vec![Release::Good],
            unknowns,
            image,
            folder: TempDir::new().unwrap(),
        }));
        let served = Arc::downgrade(&service);
        let scheduled = Arc::downgrade(&service);
        let address =
            serve(move |request| Some(served.upgrade()?.lock().unwrap().answer(&request)));
        service.lock().unwrap().url = format!("http://{address}");
        std::thread::spawn(move || {
            while let Some(service) = scheduled.upgrade() {
                service.lock().unwrap().schedule();
                // The test's thread must be the one that drops the service, and with it the containers.
                drop(service);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        Self(service)
    }

    /// Returns a service in which every task has begun a job.
    pub fn busy(desired: usize, image: Image) -> Self {
        Self::new(desired, image, Unknowns::all(true)).once_busy()
    }

    /// Waits until every task has begun a job.
    pub fn once_busy(self) -> Self {
        let desired = self.service().desired;
        wait_until(|| (0..desired).all(|task| !self.service().jobs(task).is_empty()));
        self
    }

    pub fn service(&self) -> MutexGuard<'_, Service> {
        self.0
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Waits until the service has only the tasks that it wants, and stays so for a while.
    pub fn settle(&self) -> Totals {
        let mut wrong_at = Instant::now();
        wait_until(|| {
            let service = self.service();
            let mut present = service.tasks.iter().filter(|task| !task.ended);
            if present.clone().count() != service.desired
                || !present.all(|task| service.is_wanted(task))
            {
                wrong_at = Instant::now();
            }
            wrong_at.elapsed() > Duration::from_millis(2500)
        });
        let service = self.service();
        let unfinished = |jobs: String| jobs.matches("begin").count() - jobs.matches("end").count();
        let ended = (0..service.tasks.len()).filter(|&id| service.tasks[id].ended);
        Totals {
            launched: service.tasks.len(),
            jobs_cut_off: ended.map(|id| unfinished(service.jobs(id))).sum(),
        }
    }
}

impl Service {
    /// Returns the task's file `$JOBS`, in which its worker notes the `begin` and the `end` of each job.
    pub fn jobs(&self, task: usize) -> String {
        std::fs::read_to_string(self.folder.path().join(task.to_string())).unwrap_or_default()
    }

    /// Returns the tasks that run and have not been told to stop, with their indices.
    pub fn live(&self) -> impl Iterator<Item = (usize, &Task)> {
        self.tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| !task.ended && task.stopped_at.is_none())
    }

    /// Counts the tasks that ended without being told to stop. ECS's circuit breaker may count them as failures.
    pub fn exited_unasked(&self) -> usize {
        self.tasks
            .iter()
            .filter(|task| task.ended && task.stopped_at.is_none())
            .count()
    }

    pub fn deploy(&mut self, release: Release) {
        self.primary = self.releases.len();
        self.releases.push(release);
    }

    /// Tells the task to stop whatever its protection, as `StopTask` or a Spot interruption does.
    pub fn stop(&mut self, task: usize) {
        self.tasks[task].stopped_at = Some(Instant::now());
        self.tasks[task].container.signal(self.image.stop_signal);
    }

    fn is_wanted(&self, task: &Task) -> bool {
        task.deployment == self.primary && !(self.draining && task.host == 0)
    }

    fn health(&self, task: &Task) -> &'static str {
        match self.releases[task.deployment] {
            Release::Good if task.age() > HEALTH_CHECK => "HEALTHY",
            _ => "UNKNOWN",
        }
    }

    /// Ends the tasks that have exited or run out of time, and then stops or launches at most one.
    fn schedule(&mut self) {
        for id in 0..self.tasks.len() {
            let task = &mut self.tasks[id];
            let dies = self.releases[task.deployment] == Release::Dies && task.age() > TIME_TO_DIE;
            let overdue = task
                .stopped_at
                .is_some_and(|at| at.elapsed() > self.stop_timeout);
            if !task.ended && (task.container.has_exited() || overdue || dies) {
                task.container.kill();
                task.ended = true;
                let deployment = task.deployment;
                let unasked = task.stopped_at.is_none() && !dies;
                if unasked && self.unknowns.replaces_a_task_that_exits {
                    self.launch(deployment);
                }
            }
        }
        let wanted = self.live().filter(|(_, task)| self.is_wanted(task)).count();
        let may_go = |id: usize, task: &Task| {
            if self.is_wanted(task) {
                return wanted > self.desired;
            }
            let healthy_others = self
                .live()
                .filter(|&(other, task)| other != id && self.health(task) == "HEALTHY");
            healthy_others.count() >= self.desired
        };
        let is_held = |task: &Task| {
            let is_drained =
                self.draining && task.host == 0 && self.unknowns.draining_ignores_protection;
            task.protected && !is_drained
        };
        let victim = self
            .live()
            .find(|&(id, task)| !is_held(task) && may_go(id, task))
            .map(|(id, _)| id);
        match victim {
            Some(id) => self.stop(id),
            None if wanted < self.desired => self.launch(self.primary),
            None => {}
        }
    }

    fn launch(&mut self, deployment: usize) {
        let id = self.tasks.len();
        let task_url = format!("{}/{id}", self.url);
        let variables = [
            ("ECS_AGENT_URI", task_url.clone()),
            ("ECS_CONTAINER_METADATA_URI_V4", task_url.clone()),
            (
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                format!("{task_url}/role"),
            ),
            ("AWS_ENDPOINT_URL_ECS", self.url.clone()),
            (
                "JOBS",
                self.folder
                    .path()
                    .join(id.to_string())
                    .display()
                    .to_string(),
            ),
        ];
        let container = match self.releases[deployment] {
            Release::Good => self.image.start(&variables),
            _ => Image::shell(&[], "sleep 600").start(&variables),
        };

        self.tasks.push(Task {
            container,
            deployment,
            host: u32::from(self.draining),
            started_at: jiff::Timestamp::now(),
            protected: false,
            stopped_at: None,
            ended: false,
        });
    }

    /// Answers a request to a task's local endpoints, whose paths begin with the task's index, or to ECS's API.
    fn answer(&mut self, request: &Request) -> Response {
        let body = match request.path[1..]
            .split_once('/')
            .map(|(id, item)| (id.parse::<usize>().unwrap(), item))
        {
            Some((id, "task")) => json!({ "Cluster": "prod", "TaskARN": arn(id) }),
            Some((_, "role")) => json!({
                "AccessKeyId": ROLE_KEY, "SecretAccessKey": "test", "Token": "test", "Expiration": "2999-01-01T00:00:00Z",
            }),
            Some((id, _)) => self.protect(id, &serde_json::from_slice(&request.body).unwrap()),
            None => {
                let (action, input) = wire::decode(request);
                self.keys.extend(
                    request.headers["authorization"]
                        .split(['=', '/'])
                        .nth(1)
                        .map(String::from),
                );
                let result = if action.starts_with(self.denied) {
                    Err(("AccessDeniedException", String::new()))
                } else {
                    Ok(self.api(&action, &input))
                };
                return wire::encode(&action, result);
            }
        };
        Response {
            status: 200,
            headers: Vec::new(),
            body: body.to_string().into(),
        }
    }

    fn protect(&mut self, id: usize, asked: &Value) -> Value {
        let asking = &self.tasks[id];
        let unknowns = self.unknowns;
        let wanted = asked["ProtectionEnabled"] == true;
        let competes = |task: &Task| {
            unknowns.blocks_across_deployments || task.deployment == asking.deployment
        };
        let others = self
            .live()
            .filter(|&(other, task)| other != id && task.protected && competes(task))
            .count();
        let is_full = others + usize::from(unknowns.blocks_at_the_count) > self.desired;
        let refusals = [
            (asking.stopped_at.is_some(), "TASK_STOPPING_OR_STOPPED"),
            (
                unknowns.refuses_pending_tasks && asking.age() < PENDING,
                "TASK_NOT_VALID",
            ),
            (
                wanted && is_full && (unknowns.blocks_renewals || !asking.protected),
                "DEPLOYMENT_BLOCKED",
            ),
        ];
        if let Some((_, reason)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return json!({ "failure": { "Reason": reason } });
        }
        self.tasks[id].protected = wanted;
        json!({ "protection": { "ProtectionEnabled": wanted } })
    }

    fn api(&mut self, action: &str, input: &Value) -> Value {
        let list = |field: &str| {
            input[field]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item.as_str().unwrap())
        };
        let is_asked = |id| list("tasks").any(|asked| asked == arn(id));
        match action {
            "ecs:DescribeServices" => json!({ "services": [self.description()] }),
            "ecs:UpdateService" => {
                self.desired = input["desiredCount"].as_u64().unwrap() as usize;
                json!({ "service": self.description() })
            }
            "ecs:ListTasks" => {
                json!({ "taskArns": self.live().map(|(id, _)| arn(id)).collect::<Vec<_>>() })
            }
            "ecs:DescribeTasks" => {
                let tasks = self.live().filter(|&(id, _)| is_asked(id)).map(|(id, task)| {
                    json!({
                        "taskArn": arn(id), "group": "service:work", "lastStatus": "RUNNING",
                        "startedBy": format!("ecs-svc/{}", task.deployment), "taskDefinitionArn": task.deployment.to_string(),
                        "createdAt": task.started_at.as_second() - 1, "startedAt": task.started_at.as_second(),
                        "healthStatus": self.health(task), "containerInstanceArn": task.host.to_string(),
                    })
                });
                json!({ "tasks": tasks.collect::<Vec<_>>() })
            }
            "ecs:GetTaskProtection" => {
                let tasks = self.live().filter(|&(id, _)| is_asked(id));
                let tasks = tasks.map(
                    |(id, task)| json!({ "taskArn": arn(id), "protectionEnabled": task.protected }),
                );
                json!({ "protectedTasks": tasks.collect::<Vec<_>>() })
            }
            "ecs:DescribeTaskDefinition" => {
                let release = self.releases[input["taskDefinition"]
                    .as_str()
                    .unwrap()
                    .parse::<usize>()
                    .unwrap()];
                let check =
                    (release != Release::Dies).then(|| json!({ "command": ["CMD", "true"] }));
                let worker = json!({ "name": "worker", "entryPoint": self.image.command, "healthCheck": check, "stopTimeout": self.stop_timeout.as_secs() });
                json!({ "taskDefinition": { "containerDefinitions": [worker] } })
            }
            "ecs:DescribeContainerInstances" => {
                let status = |arn| {
                    if self.draining && arn == "0" {
                        "DRAINING"
                    } else {
                        "ACTIVE"
                    }
                };
                let hosts = list("containerInstances")
                    .map(|arn| json!({ "containerInstanceArn": arn, "status": status(arn) }));
                json!({ "containerInstances": hosts.collect::<Vec<_>>() })
            }
            "ecs:TagResource" => {
                self.tags = input["tags"].clone();
                json!({})
            }
            "ecs:ListTaskDefinitions" => json!({ "taskDefinitionArns": [] }),
            _ => panic!("{action} is not modelled"),
        }
    }

    fn description(&self) -> Value {
        let running = |number| {
            self.live()
                .filter(|(_, task)| task.deployment == number)
                .count()
        };
        let present = (0..self.releases.len())
            .filter(|&number| number == self.primary || running(number) > 0);
        let deployments = present.map(|number| {
            json!({
                "id": format!("ecs-svc/{number}"), "status": if number == self.primary { "PRIMARY" } else { "ACTIVE" },
                "runningCount": running(number), "createdAt": jiff::Timestamp::now().as_second(),
            })
        });
        json!({
            "serviceName": "work", "serviceArn": "arn:aws:ecs:us-east-1:123456789012:service/prod/work", "status": "ACTIVE", "tags": self.tags,
            "desiredCount": self.desired, "runningCount": self.live().count(), "taskDefinition": self.primary.to_string(),
            "deployments": deployments.collect::<Vec<_>>(), "deploymentConfiguration": { "minimumHealthyPercent": 100 },
        })
    }
}

/// Returns a task's ARN. As in ECS, the ARNs do not sort by age.
fn arn(id: usize) -> String {
    format!(
        "arn:aws:ecs:us-east-1:123456789012:task/prod/{:04x}",
        (id * 40_503 + 7) % 65_536
    )
}
