//! The first step of a pass: reads a group's hook, and finds the instances that wait on a hook.

use futures::future::join;

use super::fleet::{Fleet, Hook, Instance};
use super::report::GroupReport;
use super::warnings::warnings;
use crate::config::GroupConfig;
use crate::failure::FailureKind;

#[derive(Default)]
pub struct Waiting {
    /// The entry's hook, or Auto Scaling's default if it could not be read.
    pub hook: Hook,
    /// The instances that wait to be terminated or to enter the warm pool, in the order of their ids.
    pub instances: Vec<Instance>,
}

/// Finds the group's waiting instances, and adds the failures and the hook's warnings to the report. A group that
/// lacks the entry's hook has no instance that the drainer may touch.
pub async fn find(fleet: &impl Fleet, group: &GroupConfig, report: &mut GroupReport) -> Waiting {
    let (hook, listing) = join(fleet.hook(group), fleet.group_instances(&group.group)).await;
    let hook = match hook {
        Ok(hook) => {
            report.warnings.extend(warnings(group, hook));
            Some(hook)
        }
        Err(failure) => {
            // If the call merely failed, the pass goes on: a heartbeat that is accepted also proves that the hook exists.
            let may_exist = failure.kind != FailureKind::Missing;
            report.add_error(failure);
            may_exist.then(Hook::default)
        }
    };
    let listing = match listing {
        Ok(listing) => listing,
        Err(failure) => {
            report.incomplete = failure.kind != FailureKind::Missing;
            report.add_error(failure);
            return Waiting::default();
        }
    };
    report.incomplete = listing.warm_pool_failure.is_some();
    let Some(hook) = hook else {
        return Waiting::default();
    };
    if let Some(failure) = listing.warm_pool_failure {
        report.add_error(failure);
    }
    let mut instances = listing.instances;
    instances.retain(|instance| instance.is_terminating() || instance.is_entering_pool());
    instances.sort_by(|a, b| a.id.cmp(&b.id));
    // The group and its warm pool may both list an instance that is moving between them.
    instances.dedup_by(|a, b| a.id == b.id);
    Waiting { hook, instances }
}
