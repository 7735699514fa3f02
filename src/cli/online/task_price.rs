//! Finds what one task or instance costs for an hour, in dollars.

use crate::aws::Aws;
use crate::aws::account::TaskSize;
use crate::config::ServiceConfig;
use crate::scaler::TargetState;

/// Returns the price of a task-hour of `target`, or `None` if it is unknown. The flag `--task-price` comes first, then
/// the entry's `task_price`, then Fargate's list price for a service that runs on Fargate with a known size.
///
/// A fallback is a target with a price of its own. `state` is `None` where only the queues are known.
pub async fn find(
    aws: &Aws,
    target: &ServiceConfig,
    state: Option<&TargetState>,
    flag: Option<f64>,
) -> anyhow::Result<Option<f64>> {
    if let Some(stated) = flag.or(target.task_price) {
        return Ok(Some(stated));
    }
    let on_fargate = state.filter(|state| state.fargate);
    let Some(definition) = on_fargate.and_then(|state| state.revision.as_ref()) else {
        return Ok(None);
    };
    Ok(aws.task_size(definition).await?.as_ref().map(fargate_hour))
}

/// Returns the sentence that tells what [`find`] found where no price was stated.
pub fn assumption(price: Option<f64>) -> String {
    match price {
        Some(price) => format!("A task costs ${price:.4} an hour, at Fargate's list price in us-east-1; --task-price replaces it."),
        None => "The price of a task is unknown, so no dollars are shown. Pass --task-price, or state task_price in the entry.".into(),
    }
}

/// Returns Fargate's list price for Linux in us-east-1.
fn fargate_hour(size: &TaskSize) -> f64 {
    if size.arm {
        size.vcpu * 0.03238 + size.gigabytes * 0.00356
    } else {
        size.vcpu * 0.04048 + size.gigabytes * 0.004445
    }
}
