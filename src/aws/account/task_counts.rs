//! The metrics in which AWS itself counts a target's tasks.

use crate::config::Address;
use crate::metrics::{Metric, Query, Statistic};
use crate::series::Range;

/// Returns the metrics in which AWS itself counts a target's tasks, each with its name in words.
pub fn task_counts(address: &Address, range: Range) -> Vec<(&'static str, Query)> {
    let name = address.name().to_owned();
    let dimensions = match address {
        Address::Group(_) => vec![("AutoScalingGroupName", name)],
        _ => vec![
            ("ClusterName", address.scope().to_owned()),
            ("ServiceName", name),
        ],
    };
    let query = |namespace: &str, metric, statistic| Query {
        namespace: namespace.into(),
        metric: Metric::new(metric, dimensions.clone()),
        statistic,
        range,
        account: None,
    };
    if let Address::Group(_) = address {
        let instances = query("AWS/AutoScaling", "GroupTotalInstances", Statistic::Average);
        return vec![("the group's metrics", instances)];
    }
    // Each running task reports one sample a minute.
    let samples = query("AWS/ECS", "CPUUtilization", Statistic::SampleCount);
    let insights = query(
        "ECS/ContainerInsights",
        "RunningTaskCount",
        Statistic::Average,
    );
    vec![
        ("the samples of ECS's CPUUtilization", samples),
        ("Container Insights", insights),
    ]
}
