//! Finds the scaling policies and scheduled actions that would compete with headroom for a target's count.

use std::collections::HashMap;

use aws_sdk_applicationautoscaling::types::{ScheduledAction, ServiceNamespace};

use crate::aws::Aws;
use crate::aws::call::all_pages;
use crate::aws::pacing::{Limit, Stage};
use crate::config::Address;
use crate::failure::Answer;

/// The names of whatever else sets a group's capacity, or keeps the group from following it.
#[derive(Default)]
pub struct GroupRivals {
    pub policies: Vec<String>,
    pub scheduled_actions: Vec<String>,
    pub suspended_processes: Vec<String>,
}

/// Names that belong to ECS services, by Application Auto Scaling's id of the service.
#[derive(Default)]
pub struct NamesByService(HashMap<String, Vec<String>>);

impl NamesByService {
    fn new(ids_and_names: Vec<(String, String)>) -> Self {
        let mut names: HashMap<String, Vec<String>> = HashMap::new();
        for (id, name) in ids_and_names {
            names.entry(id).or_default().push(name);
        }
        Self(names)
    }

    pub fn get(&self, service: &Address) -> &[String] {
        self.0
            .get(&format!("service/{service}"))
            .map_or(&[], Vec::as_slice)
    }
}

impl Aws {
    /// Returns the names of all ECS services' scaling policies.
    pub async fn scaling_policies(&self) -> Answer<NamesByService> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        let what = "list the scaling policies of ECS services";
        all_pages(async |token| {
            let request = scaling
                .describe_scaling_policies()
                .service_namespace(ServiceNamespace::Ecs)
                .set_next_token(token);
            let page = self
                .call(Limit::Other, Stage::LookUp, what, || request.send())
                .await?;
            let names = page
                .scaling_policies()
                .iter()
                .map(|policy| (policy.resource_id.clone(), policy.policy_name.clone()));
            Ok((names.collect(), page.next_token))
        })
        .await
        .map(NamesByService::new)
    }

    /// Returns a description of each scheduled action of any ECS service.
    pub async fn scheduled_actions(&self) -> Answer<NamesByService> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        let what = "list the scheduled actions of ECS services";
        all_pages(async |token| {
            let request = scaling
                .describe_scheduled_actions()
                .service_namespace(ServiceNamespace::Ecs)
                .set_next_token(token);
            let page = self
                .call(Limit::Other, Stage::LookUp, what, || request.send())
                .await?;
            let actions = page
                .scheduled_actions()
                .iter()
                .map(|action| (action.resource_id.clone(), describe_action(action)));
            Ok((actions.collect(), page.next_token))
        })
        .await
        .map(NamesByService::new)
    }

    pub async fn group_rivals(&self, name: &str) -> Answer<GroupRivals> {
        let group = self.group(name, Stage::LookUp).await?;
        let suspended = group.suspended_processes.into_iter().flatten();
        Ok(GroupRivals {
            policies: self.enabled_group_policies(name).await?,
            scheduled_actions: self.group_scheduled_actions(name).await?,
            suspended_processes: suspended
                .filter_map(|process| process.process_name)
                .collect(),
        })
    }

    async fn enabled_group_policies(&self, name: &str) -> Answer<Vec<String>> {
        let what = &format!("list the policies of group {name}");
        all_pages(async |token| {
            let request = self
                .autoscaling
                .describe_policies()
                .auto_scaling_group_name(name)
                .set_next_token(token);
            let page = self
                .call(Limit::Groups, Stage::LookUp, what, || request.send())
                .await?;
            let names = page
                .scaling_policies()
                .iter()
                .filter(|policy| policy.enabled != Some(false))
                .filter_map(|policy| policy.policy_name.clone());
            Ok((names.collect(), page.next_token))
        })
        .await
    }

    async fn group_scheduled_actions(&self, name: &str) -> Answer<Vec<String>> {
        let what = &format!("list the scheduled actions of group {name}");
        all_pages(async |token| {
            let request = self
                .autoscaling
                .describe_scheduled_actions()
                .auto_scaling_group_name(name)
                .set_next_token(token);
            let page = self
                .call(Limit::Groups, Stage::LookUp, what, || request.send())
                .await?;
            let names = page
                .scheduled_update_group_actions()
                .iter()
                .filter_map(|action| action.scheduled_action_name.clone());
            Ok((names.collect(), page.next_token))
        })
        .await
    }
}

/// Returns a scheduled action's name, times and bounds in words.
fn describe_action(action: &ScheduledAction) -> String {
    let in_words = |bound: Option<i32>| bound.map_or("unchanged".into(), |tasks| tasks.to_string());
    let bounds = action.scalable_target_action();
    let min = in_words(bounds.and_then(|bounds| bounds.min_capacity));
    let max = in_words(bounds.and_then(|bounds| bounds.max_capacity));
    let name = action.scheduled_action_name();
    let schedule = action.schedule();
    let zone = action.timezone().unwrap_or("UTC");
    format!("{name} at {schedule} {zone}, minimum {min}, maximum {max}")
}
