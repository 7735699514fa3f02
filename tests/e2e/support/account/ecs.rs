use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ID, Outcome, State, name, page, text};

/// Its task definition has the same name.
#[derive(Default)]
pub struct Service {
    pub desired: u64,
    pub daemon: bool,
    /// Its launch type is EC2, and not Fargate.
    pub on_ec2: bool,
    pub tags: BTreeMap<String, String>,
    pub variables: Vec<(&'static str, String)>,
    pub load_balanced: bool,
    /// The queue that its policy's alarm watches.
    pub alarm_on: Option<String>,
    pub rolling_out: bool,
    pub stop_timeout: Option<u64>,
    pub scaling_policy: Option<&'static str>,
    pub scheduled_action: Option<&'static str>,
    pub entry_point: Vec<&'static str>,
    pub command: Vec<String>,
    /// The queues that its role may receive from, if it has a role.
    pub may_receive: Option<Vec<String>>,
    /// The minimum and maximum of its scalable target.
    pub bounds: Option<(u32, u32)>,
    /// With this, no task runs.
    pub complaint: Option<&'static str>,
    /// A sidecar that is essential, and has no stop timeout.
    pub sidecar: Option<&'static str>,
}

#[derive(Clone, Default)]
pub struct Task {
    pub family: &'static str,
    pub service: Option<String>,
    pub instance: String,
    pub startup_time: f64,
    pub protected: bool,
    /// It is told to stop as soon as its instance drains, if it belongs to a service.
    pub ends_at: f64,
}

fn arn(kind: &str, name: impl std::fmt::Display) -> String {
    format!("arn:aws:ecs:us-east-1:{ID}:{kind}/{name}")
}

impl State {
    pub(super) fn ecs(&mut self, operation: &str, input: &Value) -> Outcome {
        if input["cluster"].is_string() && !name(&input["cluster"]).starts_with("prod") {
            return Err(("ClusterNotFoundException", "Cluster not found.".into()));
        }
        let number = |arn: &Value| name(arn).parse::<usize>().unwrap();
        Ok(match operation {
            "DescribeServices" => {
                // ECS promises no order.
                let found = self
                    .batch(&input["services"], 10)
                    .iter()
                    .rev()
                    .filter_map(|asked| self.service(name(asked), input));
                json!({ "services": found.collect::<Vec<_>>() })
            }
            "UpdateService" => {
                self.services
                    .get_mut(name(&input["service"]))
                    .unwrap()
                    .desired = input["desiredCount"].as_u64().unwrap();
                json!({})
            }
            "DescribeTaskDefinition" => {
                let family = name(&input["taskDefinition"]).trim_end_matches(":1");
                let service = &self.services[family];
                let variables: Vec<_> = service
                    .variables
                    .iter()
                    .map(|(name, value)| json!({ "name": name, "value": value }))
                    .collect();
                let worker = json!({
                    "name": "worker",
                    "stopTimeout": service.stop_timeout,
                    "entryPoint": service.entry_point,
                    "command": service.command,
                    "environment": variables,
                });
                let containers = Vec::from_iter(
                    [worker]
                        .into_iter()
                        .chain(service.sidecar.map(|name| json!({ "name": name }))),
                );
                let role = service
                    .may_receive
                    .as_ref()
                    .map(|_| format!("arn:aws:iam::{ID}:role/{family}"));
                json!({ "taskDefinition": { "cpu": "1024", "memory": "2048", "taskRoleArn": role, "containerDefinitions": containers } })
            }
            "ListClusters" => json!({ "clusterArns": [arn("cluster", "prod")] }),
            "ListServices" => page(
                self.services.keys().map(|name| arn("service/prod", name)),
                "serviceArns",
                100,
                "nextToken",
                input,
            ),
            "TagResource" | "UntagResource" => {
                let (tags, tag) = (
                    &mut self
                        .services
                        .get_mut(name(&input["resourceArn"]))
                        .unwrap()
                        .tags,
                    &input["tags"][0],
                );
                tags.remove(text(&input["tagKeys"][0]));
                tags.extend(
                    tag["key"]
                        .as_str()
                        .map(|key| (key.into(), text(&tag["value"]).into())),
                );
                json!({})
            }
            "ListTasks" => {
                let listed = self
                    .tasks
                    .iter()
                    .enumerate()
                    .filter(|(_, task)| self.is_listed(task, input));
                page(
                    listed.map(|(id, _)| arn("task/prod", id)),
                    "taskArns",
                    100,
                    "nextToken",
                    input,
                )
            }
            "DescribeTasks" => {
                let tasks = self
                    .batch(&input["tasks"], 100)
                    .iter()
                    .map(|arn| self.task(arn, &self.tasks[number(arn)]));
                json!({ "tasks": tasks.collect::<Vec<_>>() })
            }
            "GetTaskProtection" => {
                let tasks = self
                    .batch(&input["tasks"], 10)
                    .iter()
                    .map(|arn| json!({ "protectionEnabled": self.tasks[number(arn)].protected }));
                json!({ "protectedTasks": tasks.collect::<Vec<_>>() })
            }
            "ListContainerInstances" => {
                let found = self
                    .container_instances
                    .keys()
                    .filter(|id| text(&input["filter"]).contains(&format!("'{id}'")));
                page(
                    found.map(|id| arn("container-instance/prod", id)),
                    "containerInstanceArns",
                    100,
                    "nextToken",
                    input,
                )
            }
            "DescribeContainerInstances" => {
                let described = self.batch(&input["containerInstances"], 100).iter().map(|arn| {
                    let status = if self.container_instances[name(arn)] { "DRAINING" } else { "ACTIVE" };
                    let connected = !self.disconnected.contains(name(arn));
                    json!({ "containerInstanceArn": arn, "ec2InstanceId": name(arn), "status": status, "agentConnected": connected })
                });
                json!({ "containerInstances": described.collect::<Vec<_>>() })
            }
            "UpdateContainerInstancesState" => {
                for arn in self.batch(&input["containerInstances"], 10) {
                    self.container_instances
                        .insert(name(arn).into(), input["status"] == "DRAINING");
                }
                json!({})
            }
            _ => panic!("{operation} is not modelled"),
        })
    }

    fn service(&self, name: &str, input: &Value) -> Option<Value> {
        let service = self.services.get(name)?;
        let tags = service
            .tags
            .iter()
            .filter(|_| input["include"][0] == "TAGS")
            .map(|(key, value)| json!({ "key": key, "value": value }));
        Some(json!({
            "serviceName": name,
            "serviceArn": arn("service/prod", name),
            "clusterArn": arn("cluster", "prod"),
            "taskDefinition": arn("task-definition", format!("{name}:1")),
            "status": "ACTIVE",
            "launchType": if service.on_ec2 { "EC2" } else { "FARGATE" },
            "schedulingStrategy": if service.daemon { "DAEMON" } else { "REPLICA" },
            "desiredCount": service.desired,
            "runningCount": if service.complaint.is_some() { 0 } else { service.desired },
            "events": Vec::from_iter(service.complaint.map(|text| json!({ "createdAt": self.shown(self.now()), "message": text }))),
            "tags": tags.collect::<Vec<_>>(),
            "loadBalancers": service.load_balanced.then(|| json!([{ "containerName": "web" }])),
            "deployments": [{
                "status": "PRIMARY",
                "createdAt": self.shown(self.now() - 600.0),
                "rolloutState": if service.rolling_out { "IN_PROGRESS" } else { "COMPLETED" },
            }],
        }))
    }

    fn should_stop(&self, task: &Task) -> bool {
        let draining = self.container_instances.get(&task.instance) == Some(&true);
        self.now() >= task.ends_at || (draining && task.service.is_some())
    }

    /// By the status that a task should have, as ECS does it, and not by the one that it has.
    fn is_listed(&self, task: &Task, input: &Value) -> bool {
        let owned = match input["serviceName"].as_str() {
            Some(service) => task.service.as_deref() == Some(service),
            None if input["containerInstance"].is_null() => true,
            None => task.instance == name(&input["containerInstance"]),
        };
        owned && self.should_stop(task) == (input["desiredStatus"] == "STOPPED")
    }

    fn task(&self, task_arn: &Value, task: &Task) -> Value {
        let status = if self.now() >= task.ends_at {
            "STOPPED"
        } else if self.should_stop(task) {
            "STOPPING"
        } else {
            "RUNNING"
        };
        json!({
            "taskArn": task_arn,
            "taskDefinitionArn": arn("task-definition", format!("{}:7", task.family)),
            "group": task.service.as_ref().map_or(format!("family:{}", task.family), |service| format!("service:{service}")),
            "lastStatus": status,
            "attachments": [{ "details": Vec::from_iter(self.task_host.iter().map(|host| json!({ "name": "privateDnsName", "value": host }))) }],
            "containers": Vec::from_iter(self.runtime_id.iter().map(|id| json!({ "runtimeId": id }))),
            "createdAt": 1e9,
            "startedAt": 1e9 + task.startup_time,
        })
    }

    pub(super) fn scheduled_actions(&self, input: &Value) -> Value {
        let actions = self.services.iter().filter_map(|(name, service)| {
            Some(json!({
                "ScheduledActionName": "morning",
                "ResourceId": format!("service/prod/{name}"),
                "Schedule": service.scheduled_action?,
                "ScalableTargetAction": { "MinCapacity": 8 },
            }))
        });
        page(actions, "ScheduledActions", 50, "NextToken", input)
    }

    pub(super) fn scalable_targets(&self, input: &Value) -> Value {
        let targets = self.services.iter().filter_map(|(own, service)| {
            let (min, max) = service.bounds?;
            Some(json!({ "ResourceId": format!("service/prod/{own}"), "MinCapacity": min, "MaxCapacity": max }))
        });
        page(targets, "ScalableTargets", 50, "NextToken", input)
    }

    pub(super) fn scaling_policies(&self, input: &Value) -> Value {
        let asked = self
            .services
            .iter()
            .filter(|(own, _)| input["ResourceId"].is_null() || *own == name(&input["ResourceId"]));
        let policies = asked.filter_map(|(own, service)| {
            let alarms = Vec::from_iter(service.alarm_on.as_ref().map(|queue| json!({ "AlarmName": queue })));
            Some(json!({ "PolicyName": service.scaling_policy?, "ResourceId": format!("service/prod/{own}"), "Alarms": alarms }))
        });
        page(policies, "ScalingPolicies", 50, "NextToken", input)
    }
}
