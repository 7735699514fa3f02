//! EC2 Auto Scaling groups as a [`Target`]. A task is an instance.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_autoscaling::types::{
    AutoScalingGroup, InstanceRefreshStatus as Refresh, LifecycleHook, LifecycleState,
    ScalingActivityStatusCode,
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
/// A drain that may last this long lifts the guard. A shorter one is weighed against the jobs, as a stop timeout is.
const TRUSTED_WAIT: Seconds = Seconds(6.0 * 3600.0);
pub(super) const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

pub(super) struct Groups<'a>(pub &'a Aws);

pub(super) fn timing(hook: &LifecycleHook) -> Hook {
    hook.heartbeat_timeout
        .map_or(Hook::default(), |seconds| Hook {
            heartbeat_timeout: Seconds(seconds.into()),
        })
}

impl Aws {
    pub(super) async fn group(&self, name: &str, stage: Stage) -> Answer<AutoScalingGroup> {
        self.groups(&[name], stage).await?.remove(0)
    }

    async fn groups(&self, names: &[&str], stage: Stage) -> Answer<Vec<Answer<AutoScalingGroup>>> {
        let what = &format!(
            "describe group {}{}",
            names[0],
            if names.len() > 1 { " and others" } else { "" }
        );
        let groups = all_pages(async |token| {
            let names = BTreeSet::from_iter(names)
                .into_iter()
                .map(ToString::to_string)
                .collect();
            let request = self
                .autoscaling
                .describe_auto_scaling_groups()
                .set_auto_scaling_group_names(Some(names));
            let page = self
                .call(Limit::Groups, stage, what, || {
                    request.set_next_token(token).send()
                })
                .await?;
            Ok((
                page.auto_scaling_groups.unwrap_or_default(),
                page.next_token,
            ))
        });
        let groups = groups.await?;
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
    async fn live_count(&self, name: &str) -> Answer<u32> {
        let group = self.0.group(name, Stage::Apply).await?;
        Ok(group.desired_capacity.unwrap_or(0) as u32)
    }

    async fn summarise(&self, group: AutoScalingGroup, now: i64) -> Answer<TargetState> {
        let name = group.auto_scaling_group_name().unwrap_or_default();
        // A group at zero has no instance to show a weight, so its instance types are read as well.
        let overrides = group
            .mixed_instances_policy()
            .and_then(|policy| policy.launch_template())
            .map(|template| template.overrides())
            .unwrap_or_default();
        let of_types = overrides.iter().filter_map(|kind| kind.weighted_capacity());
        let of_instances = group
            .instances()
            .iter()
            .filter_map(|instance| instance.weighted_capacity());
        let weighted = of_types.chain(of_instances).any(|weight| weight != "1");
        if weighted
            || group
                .desired_capacity_type()
                .is_some_and(|unit| unit != "units")
        {
            return Err(Failure::other(format!(
                "group {name} counts weights and not instances, which headroom cannot scale; remove the weights, or set each to 1"
            )));
        }
        let works = |state: Option<&LifecycleState>| {
            matches!(
                state,
                Some(LifecycleState::InService | LifecycleState::TerminatingWait)
            )
        };
        let count = |number: Option<i32>| number.unwrap_or(0).max(0) as u32;
        let refresh = self.refresh_start(name).await;
        // An instance that is terminating no longer counts towards the desired capacity, so the group launches another beside it.
        let states = group
            .instances()
            .iter()
            .filter_map(|instance| Some(instance.lifecycle_state()?.as_str()));
        let leaving = states
            .clone()
            .filter(|state| state.starts_with("Terminating"))
            .count() as u32;
        let staying = states
            .filter(|state| *state == "InService" || state.starts_with("Pending"))
            .count() as u32;
        let tasks = Tasks {
            oldest: None,
            surplus: leaving + staying.saturating_sub(count(group.desired_capacity)),
            desired: count(group.desired_capacity),
            running: group
                .instances()
                .iter()
                .filter(|instance| works(instance.lifecycle_state()))
                .count() as u32,
            rollout_age: refresh
                .clone()
                .unwrap_or(Some(now))
                .map(|start| Seconds::between(start.min(now), now)),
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

    /// Only the newest refresh can be under way. One that is pending has no start yet.
    async fn refresh_start(&self, name: &str) -> Answer<Option<i64>> {
        let send = || {
            self.0
                .autoscaling
                .describe_instance_refreshes()
                .auto_scaling_group_name(name)
                .max_records(1)
                .send()
        };
        let answer = self
            .0
            .call(
                Limit::Groups,
                Stage::Observe,
                &format!("describe the refreshes of group {name}"),
                send,
            )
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
}

#[async_trait(?Send)]
impl Target for Groups<'_> {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        let batch = async |batch: Vec<&&Address>| {
            let groups = self
                .0
                .groups(
                    &batch
                        .iter()
                        .map(|address| address.name())
                        .collect::<Vec<_>>(),
                    Stage::Observe,
                )
                .await?;
            Ok(join_all(
                groups
                    .into_iter()
                    .map(async |group| self.summarise(group?, now).await),
            )
            .await)
        };
        in_batches(addresses, GROUPS_A_CALL, |_| (), batch).await
    }

    /// One page of activities is sample enough.
    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        let send = || {
            self.0
                .autoscaling
                .describe_scaling_activities()
                .auto_scaling_group_name(config.address.name())
                .send()
        };
        let page = self
            .0
            .call(
                Limit::Groups,
                Stage::LookUp,
                &format!("describe the activities of group {}", config.address.name()),
                send,
            )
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

    /// A system that shuts down gives its programs about as long as ECS does. Only a hook that the drainer answers
    /// is known to wait for the work: any other may be completed at once, whatever its timeout.
    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let send = || {
            self.0
                .autoscaling
                .describe_lifecycle_hooks()
                .auto_scaling_group_name(config.address.name())
                .send()
        };
        let hooks = self
            .0
            .call(
                Limit::Groups,
                Stage::LookUp,
                &format!("describe the hooks of group {}", config.address.name()),
                send,
            )
            .await?;
        let terminate_hooks: Vec<_> = hooks
            .lifecycle_hooks()
            .iter()
            .filter(|hook| hook.lifecycle_transition() == Some(TERMINATING))
            .collect();
        let waits = config.drains.iter().filter_map(|drain| {
            let hook = terminate_hooks
                .iter()
                .find(|hook| hook.lifecycle_hook_name() == Some(&drain.hook))?;
            Some((drain, longest_wait(drain, timing(hook))))
        });
        let longest = waits
            .filter(|&(_, wait)| wait > StopFacts::DEFAULT_TIMEOUT)
            .max_by(|a, b| a.1.0.total_cmp(&b.1.0));
        let wait = longest.map_or(StopFacts::DEFAULT_TIMEOUT, |(_, wait)| wait);
        let lacks_hook = config.rules.guard == Guard::Agent && terminate_hooks.is_empty();
        let doubt = lacks_hook.then(|| {
            format!(
                "scale_in_guard is agent, but group {} has no terminate hook, so a scale-in cuts jobs off; add the hook",
                config.address.name()
            )
        });
        let facts = StopFacts {
            timeout: Some(wait),
            hold: Hold::ByHook,
            ..StopFacts::default()
        };
        let mut facts = match longest.is_none_or(|(drain, _)| drain.terminates_busy_workers()) {
            true => super::shutdown::limit(facts, config, &[]),
            false => facts,
        };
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
