//! EC2 Auto Scaling groups as a [`Target`]. A task is an instance.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_autoscaling::types::{
    AutoScalingGroup, InstanceRefreshStatus as Refresh, LifecycleHook, ScalingActivityStatusCode,
};
use futures::future::join_all;

use super::call::{Cause, all_pages, in_batches};
use super::pacing::{Limit, Stage};
use super::tags::headroom_tags;
use super::{Aws, account_of};
use crate::config::{Address, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Bounds, Guard, Hold, StopFacts, Tasks};
use crate::drainer::{Hook, longest_wait};
use crate::failure::{Answer, Failure};
use crate::scaler::{Stopping, Target, TargetState};
use crate::units::Seconds;

const GROUPS_A_CALL: usize = 50;
/// A drain that may last this long lifts the guard. A shorter drain is weighed against the jobs, as a stop timeout is.
const TRUSTED_WAIT: Seconds = Seconds(6.0 * 3600.0);
/// The lifecycle transition of a terminate hook.
pub(super) const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

/// An account's EC2 Auto Scaling groups.
pub(super) struct Groups<'a>(pub &'a Aws);

/// Returns how long a hook holds an instance after each heartbeat.
pub(super) fn timing(hook: &LifecycleHook) -> Hook {
    hook.heartbeat_timeout
        .map_or(Hook::default(), |seconds| Hook {
            heartbeat_timeout: Seconds(seconds.into()),
        })
}

impl Aws {
    pub(super) async fn group(&self, name: &str, stage: Stage) -> Answer<AutoScalingGroup> {
        let read = async { self.groups(&[name], stage).await?.remove(0) };
        self.memo.once(&format!("group {name}"), read).await
    }

    /// Describes groups, and returns an answer for each name.
    async fn groups(&self, names: &[&str], stage: Stage) -> Answer<Vec<Answer<AutoScalingGroup>>> {
        let others = if names.len() > 1 { " and others" } else { "" };
        let what = &format!("describe group {}{others}", names[0]);
        let distinct_names: BTreeSet<String> = names.iter().map(ToString::to_string).collect();
        let groups = all_pages(async |token| {
            let request = self
                .autoscaling
                .describe_auto_scaling_groups()
                .set_auto_scaling_group_names(Some(distinct_names.iter().cloned().collect()))
                .set_next_token(token);
            let page = self
                .call(Limit::Groups, stage, what, || request.send())
                .await?;
            Ok((
                page.auto_scaling_groups.unwrap_or_default(),
                page.next_token,
            ))
        })
        .await?;
        let find = |name: &&str| {
            let group = groups
                .iter()
                .find(|group| group.auto_scaling_group_name() == Some(name))
                .cloned();
            group.ok_or_else(|| {
                Failure::missing(format!("group {name} does not exist; correct its name"))
            })
        };
        Ok(names.iter().map(find).collect())
    }
}

impl Groups<'_> {
    /// Reads a group's desired capacity afresh, just before it is changed.
    async fn live_count(&self, name: &str) -> Answer<u32> {
        let group = self.0.group(name, Stage::Apply).await?;
        Ok(group.desired_capacity.unwrap_or(0) as u32)
    }

    /// Returns a group's state as a target, or fails if headroom cannot scale the group.
    async fn target_state(&self, group: AutoScalingGroup, now: i64) -> Answer<TargetState> {
        let name = group.auto_scaling_group_name().unwrap_or_default();
        if counts_weights(&group) {
            return Err(Failure::other(format!(
                "group {name} counts weights and not instances, which headroom cannot scale; remove the weights, or set each to 1"
            )));
        }
        let refresh = self.refresh_start(name).await;
        // If the refreshes cannot be read, assume that one has just begun.
        let rollout_start = refresh.clone().unwrap_or(Some(now));
        let count = |number: Option<i32>| number.unwrap_or(0).max(0) as u32;
        let desired = count(group.desired_capacity);
        let running = count_instances(&group, |state| {
            matches!(state, "InService" | "Terminating:Wait")
        });
        // An instance that is terminating no longer counts towards the desired capacity, so the group launches another beside it.
        let leaving = count_instances(&group, |state| state.starts_with("Terminating"));
        let staying = count_instances(&group, |state| {
            state == "InService" || state.starts_with("Pending")
        });
        let tasks = Tasks {
            oldest: None,
            surplus: leaving + staying.saturating_sub(desired),
            desired,
            running,
            rollout_age: rollout_start.map(|start| Seconds::between(start.min(now), now)),
            paused_by_tag: false,
        };
        Ok(TargetState {
            tasks,
            sizes: Some(Bounds {
                min: count(group.min_size),
                max: count(group.max_size).max(count(group.min_size)),
            }),
            tags: headroom_tags(group.tags().iter().map(|tag| (tag.key(), tag.value()))),
            account: group
                .auto_scaling_group_arn()
                .and_then(account_of)
                .map(str::to_owned),
            doubt: refresh.err().map(|failure| {
                format!("{failure}; one may be under way, so the group is not scaled in")
            }),
            ..TargetState::default()
        })
    }

    /// Returns the start of the instance refresh that is under way, if any.
    /// A pending refresh has no start yet, and gives `i64::MAX`.
    async fn refresh_start(&self, name: &str) -> Answer<Option<i64>> {
        let what = format!("describe the refreshes of group {name}");
        // Only the newest refresh can be under way.
        let request = self
            .0
            .autoscaling
            .describe_instance_refreshes()
            .auto_scaling_group_name(name)
            .max_records(1);
        let answer = self
            .0
            .call(Limit::Groups, Stage::Observe, &what, || request.send())
            .await?;
        let under_way = answer.instance_refreshes().iter().find(|refresh| {
            matches!(
                refresh.status(),
                Some(
                    Refresh::Pending
                        | Refresh::InProgress
                        | Refresh::Cancelling
                        | Refresh::RollbackInProgress
                        | Refresh::Baking
                )
            )
        });
        Ok(under_way.map(|refresh| refresh.start_time.map_or(i64::MAX, |start| start.secs())))
    }

    async fn terminate_hooks(&self, name: &str) -> Answer<Vec<LifecycleHook>> {
        let what = format!("describe the hooks of group {name}");
        let request = self
            .0
            .autoscaling
            .describe_lifecycle_hooks()
            .auto_scaling_group_name(name);
        let read = self
            .0
            .call(Limit::Groups, Stage::LookUp, &what, || request.send());
        let answer = self.0.memo.once(&what, read).await?;
        let mut hooks = answer.lifecycle_hooks.unwrap_or_default();
        hooks.retain(|hook| hook.lifecycle_transition() == Some(TERMINATING));
        Ok(hooks)
    }
}

/// Returns true if a group's capacity is in some unit other than instances.
fn counts_weights(group: &AutoScalingGroup) -> bool {
    // A group at zero has no instance to show a weight, so its instance types are read as well.
    let instance_types = group
        .mixed_instances_policy()
        .and_then(|policy| policy.launch_template())
        .map(|template| template.overrides())
        .unwrap_or_default();
    let type_weights = instance_types
        .iter()
        .filter_map(|kind| kind.weighted_capacity());
    let instance_weights = group
        .instances()
        .iter()
        .filter_map(|instance| instance.weighted_capacity());
    type_weights
        .chain(instance_weights)
        .any(|weight| weight != "1")
        || group
            .desired_capacity_type()
            .is_some_and(|unit| unit != "units")
}

/// Counts the instances whose lifecycle state passes a test.
fn count_instances(group: &AutoScalingGroup, has_state: fn(&str) -> bool) -> u32 {
    let states = group
        .instances()
        .iter()
        .filter_map(|instance| instance.lifecycle_state());
    states.filter(|state| has_state(state.as_str())).count() as u32
}

#[async_trait(?Send)]
impl Target for Groups<'_> {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        let describe_batch = async |batch: Vec<&&Address>| {
            let names: Vec<&str> = batch.iter().map(|address| address.name()).collect();
            let groups = self.0.groups(&names, Stage::Observe).await?;
            for (name, group) in names.iter().zip(&groups) {
                self.0.memo.keep(&format!("group {name}"), group);
            }
            let states = groups
                .into_iter()
                .map(async |group| self.target_state(group?, now).await);
            Ok(join_all(states).await)
        };
        in_batches(addresses, GROUPS_A_CALL, |_| (), describe_batch).await
    }

    /// Reads the launches from the first page of the group's activities, which is sample enough.
    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        let name = config.address.name();
        let what = format!("describe the activities of group {name}");
        let request = self
            .0
            .autoscaling
            .describe_scaling_activities()
            .auto_scaling_group_name(name);
        let page = self
            .0
            .call(Limit::Groups, Stage::LookUp, &what, || request.send())
            .await?;
        let launches = page.activities().iter().filter(|activity| {
            activity
                .description()
                .is_some_and(|text| text.starts_with("Launching"))
                && !matches!(
                    activity.status_code(),
                    Some(ScalingActivityStatusCode::Failed | ScalingActivityStatusCode::Cancelled)
                )
        });
        Ok(launches
            .filter_map(|launch| {
                let ended = launch.end_time.map(|time| time.as_secs_f64());
                Some((launch.start_time?.as_secs_f64(), ended))
            })
            .collect())
    }

    /// Finds how long a job may go on when its instance is scaled in.
    ///
    /// A system that shuts down gives its programs about as long as ECS does. Only a hook that the drainer answers
    /// is known to wait for the work: any other hook may be completed at once, whatever its timeout.
    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let terminate_hooks = self.terminate_hooks(config.address.name()).await?;
        let waits = config.drains.iter().filter_map(|drain| {
            let hook = terminate_hooks
                .iter()
                .find(|hook| hook.lifecycle_hook_name() == Some(&drain.hook))?;
            Some((drain, longest_wait(drain, timing(hook))))
        });
        let longest = waits
            .filter(|&(_, wait)| wait > StopFacts::DEFAULT_TIMEOUT)
            .max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0));
        let wait = longest.map_or(StopFacts::DEFAULT_TIMEOUT, |(_, wait)| wait);
        let lacks_hook = config.rules.guard == Guard::Agent && terminate_hooks.is_empty();
        let doubt = lacks_hook.then(|| {
            format!(
                "scale_in_guard is agent, but group {} has no terminate hook, so a scale-in cuts jobs off; add the hook",
                config.address.name()
            )
        });
        let mut facts = StopFacts {
            timeout: Some(wait),
            hold: Hold::ByHook,
            ..StopFacts::default()
        };
        if longest.is_none_or(|(drain, _)| drain.terminates_busy_workers()) {
            facts = crate::shutdown::limit(facts, config, &[]);
        }
        facts.agent = facts.timeout >= Some(TRUSTED_WAIT);
        Ok(Stopping { facts, doubt })
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        let group = self.0.group(config.address.name(), Stage::LookUp).await?;
        Ok(group
            .instances()
            .iter()
            .filter(|instance| instance.protected_from_scale_in == Some(true))
            .count() as u32)
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        let name = config.address.name();
        let send = || async {
            self.0
                .confirm_count(from, to, self.live_count(name))
                .await?;
            let request = self
                .0
                .autoscaling
                .set_desired_capacity()
                .auto_scaling_group_name(name);
            request.desired_capacity(to as i32).send().await?;
            Ok::<(), Cause>(())
        };
        let what = format!("set the desired capacity of group {name}");
        self.0.call(Limit::Other, Stage::Apply, &what, send).await
    }
}
