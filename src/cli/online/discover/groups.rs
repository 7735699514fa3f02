//! Pairs EC2 Auto Scaling groups with queues, by their scaling policies and their tags.

use std::collections::BTreeSet;

use super::evidence::mentions;
use super::pairing::{Evidence, Pairing, pair};
use crate::aws::inventory::{Definition, ListedGroup};
use crate::config::Queue;

/// ECS puts this tag on the group of a capacity provider, whose size follows its tasks.
const MANAGED_BY_ECS: &str = "AmazonECSManaged";

/// Returns true if a group holds the hosts of an ECS cluster, and so works off no queue itself.
pub fn holds_ecs_hosts(group: &ListedGroup) -> bool {
    group.tags.iter().any(|(key, _)| key == MANAGED_BY_ECS)
}

/// Returns a group's queues, or the reason why it has none. `watched` holds pairs of a group and a queue that one of its
/// alarms watches.
pub fn pair_group(
    group: &ListedGroup,
    by_user: Vec<String>,
    watched: &BTreeSet<(String, String)>,
    queues: &[Queue],
) -> Result<Pairing, String> {
    let by_policy = watched.iter().filter(|(name, _)| *name == group.name);
    let tags = Definition {
        variables: group.tags.clone(),
        ..Definition::default()
    };
    let mut evidence = Evidence {
        by_user,
        by_policy: by_policy.map(|(_, queue)| queue.clone()).collect(),
        mentions: mentions(&tags, queues),
        receivable: None,
        load_balanced: group.load_balanced,
    };
    for mention in &mut evidence.mentions {
        mention.place = mention.place.replacen("variable", "tag", 1);
    }
    if evidence.by_user.is_empty() && evidence.by_policy.is_empty() && evidence.mentions.is_empty()
    {
        return Err(
            "neither a tag nor a scaling policy names a queue; if it has one, pass --pair".into(),
        );
    }
    pair(evidence)
}
