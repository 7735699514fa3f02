use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ID, Outcome, State, page, text};

pub struct Group {
    pub hook: &'static str,
    pub heartbeat_timeout: f64,
    pub instances: BTreeMap<String, Instance>,
    pub desired: usize,
    pub policy: Option<&'static str>,
    /// The queue that its policy's alarm watches.
    pub alarm_on: Option<&'static str>,
    /// Of the instance types in its mixed instances policy.
    pub weights: Vec<&'static str>,
}

#[derive(Clone)]
pub struct Instance {
    pub state: &'static str,
    /// The description of its unfinished activity, up to the instance's id.
    pub activity: Option<&'static str>,
    pub since: f64,
    pub heartbeat_at: f64,
    /// `CONTINUE`, `ABANDON` or `timed out`.
    pub result: Option<String>,
    /// Another hook keeps it waiting once ours is done.
    pub held_by_another: bool,
    pub healthy: bool,
}

impl Instance {
    pub fn new(state: &'static str, now: f64) -> Self {
        let activity = state
            .ends_with(":Wait")
            .then_some("Terminating EC2 instance");
        Self {
            state,
            activity,
            since: now,
            heartbeat_at: now,
            result: None,
            held_by_another: false,
            healthy: true,
        }
    }

    fn waits_for_us(&self) -> bool {
        self.state.ends_with(":Wait") && self.result.is_none()
    }
}

impl Group {
    pub fn new(
        hook: &'static str,
        heartbeat_timeout: f64,
        instances: BTreeMap<String, Instance>,
    ) -> Self {
        Self {
            hook,
            heartbeat_timeout,
            desired: instances.len(),
            instances,
            policy: None,
            alarm_on: None,
            weights: Vec::new(),
        }
    }

    fn listed(&self, warm: bool) -> impl Iterator<Item = Value> {
        let present = self
            .instances
            .iter()
            .filter(|(_, instance)| instance.result.is_none() || instance.held_by_another);
        present.filter(move |(_, instance)| instance.state.starts_with("Warmed:") == warm).map(
            |(id, instance)| json!({ "InstanceId": id, "LifecycleState": instance.state, "HealthStatus": if instance.healthy { "Healthy" } else { "Unhealthy" } }),
        )
    }
}

impl State {
    pub(super) fn time_out_hooks(&mut self) {
        let now = self.now();
        for group in self.groups.values_mut() {
            for instance in group
                .instances
                .values_mut()
                .filter(|instance| instance.waits_for_us())
            {
                let timeout = group.heartbeat_timeout;
                if now >= (instance.heartbeat_at + timeout).min(instance.since + 100.0 * timeout) {
                    instance.result = Some("timed out".into());
                }
            }
        }
    }

    pub(super) fn autoscaling(&mut self, operation: &str, input: &Value) -> Outcome {
        let (now, skipped) = (self.now(), self.skipped);
        if operation == "DescribeAutoScalingInstances" {
            let owners = self.groups.iter().filter(|(_, group)| {
                group
                    .instances
                    .contains_key(text(&input["InstanceIds.member.1"]))
            });
            return Ok(
                json!({ "AutoScalingInstances": owners.map(|(name, _)| json!({ "AutoScalingGroupName": name })).collect::<Vec<_>>() }),
            );
        }
        let name = text(
            input
                .get("AutoScalingGroupName")
                .unwrap_or(&input["AutoScalingGroupNames.member.1"]),
        );
        if name.is_empty() && operation == "DescribeAutoScalingGroups" {
            let groups = self
                .groups
                .keys()
                .map(|name| json!({ "AutoScalingGroupName": name }));
            return Ok(page(groups, "AutoScalingGroups", 50, "NextToken", input));
        }
        if name.is_empty() && operation == "DescribePolicies" {
            let policies = self.groups.iter().filter_map(|(name, group)| {
                let alarms = Vec::from_iter(group.alarm_on.map(|queue| json!({ "AlarmName": queue })));
                Some(json!({ "PolicyName": group.policy?, "AutoScalingGroupName": name, "Alarms": alarms }))
            });
            return Ok(page(policies, "ScalingPolicies", 50, "NextToken", input));
        }
        let group = match self.groups.get_mut(name) {
            Some(group) => group,
            None if operation == "DescribeAutoScalingGroups" => {
                return Ok(json!({ "AutoScalingGroups": [] }));
            }
            None => return Err(("ValidationError", format!("Group {name} not found"))),
        };
        Ok(match operation {
            "DescribeAutoScalingGroups" => json!({ "AutoScalingGroups": [{
                "AutoScalingGroupName": name,
                "AutoScalingGroupARN": format!("arn:aws:autoscaling:us-east-1:{ID}:autoScalingGroup:1:autoScalingGroupName/{name}"),
                "DesiredCapacity": group.desired,
                "MixedInstancesPolicy": (!group.weights.is_empty()).then(|| json!({ "LaunchTemplate": {
                    "Overrides": Vec::from_iter(group.weights.iter().map(|weight| json!({ "WeightedCapacity": weight }))),
                } })),
                "MinSize": 0,
                "MaxSize": 50,
                "Instances": group.listed(false).collect::<Vec<_>>(),
                "WarmPoolConfiguration": group.listed(true).next().map(|_| json!({ "MinSize": 0 })),
            }] }),
            "SetDesiredCapacity" => {
                group.desired = text(&input["DesiredCapacity"]).parse().unwrap();
                let in_service = group
                    .instances
                    .values_mut()
                    .filter(|instance| instance.state == "InService");
                in_service
                    .skip(group.desired)
                    .for_each(|instance| *instance = Instance::new("Terminating:Wait", now));
                json!({})
            }
            "DescribeInstanceRefreshes" | "DescribeScheduledActions" => json!({}),
            "DescribePolicies" => {
                json!({ "ScalingPolicies": Vec::from_iter(group.policy.map(|name| json!({ "PolicyName": name }))) })
            }
            "DescribeWarmPool" => page(group.listed(true), "Instances", 50, "NextToken", input),
            "DescribeLifecycleHooks" => json!({ "LifecycleHooks": [{
                "LifecycleHookName": group.hook,
                "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
                "HeartbeatTimeout": group.heartbeat_timeout as u64,
            }] }),
            "DescribeScalingActivities" => {
                let time = |at: f64| {
                    jiff::Timestamp::from_second((at - skipped) as i64)
                        .unwrap()
                        .to_string()
                };
                let unfinished = group.instances.iter().filter_map(|(id, instance)| {
                    Some(json!({ "Description": format!("{}: {id}", instance.activity?), "StartTime": time(instance.since) }))
                });
                let launches = |at: f64| {
                    let launch = move |id| json!({ "Description": format!("Launching a new EC2 instance: {id}"), "StartTime": time(at), "EndTime": time(at + 45.0) });
                    group.instances.keys().map(launch)
                };
                // Each instance that leaves has been replaced already.
                page(
                    launches(now - 45.0)
                        .chain(unfinished)
                        .chain(launches(now - 9e5)),
                    "Activities",
                    100,
                    "NextToken",
                    input,
                )
            }
            "RecordLifecycleActionHeartbeat" | "CompleteLifecycleAction" => {
                let id = text(&input["InstanceId"]);
                let ours = input["LifecycleHookName"] == group.hook;
                let instance = group
                    .instances
                    .get_mut(id)
                    .filter(|instance| ours && instance.waits_for_us());
                let instance = instance.ok_or((
                    "ValidationError",
                    format!("No active Lifecycle Action found with instance ID {id}"),
                ))?;
                (instance.heartbeat_at, instance.result) =
                    (now, input["LifecycleActionResult"].as_str().map(Into::into));
                json!({})
            }
            _ => panic!("{operation} is not modelled"),
        })
    }
}
