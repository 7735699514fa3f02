//! Telling a ReplicaSet which pods to remove first, by lowering their deletion cost just before a scale-in.
//!
//! Only the chosen pods are marked, so the marks go with them. A mark that is left over is taken back before the next tick, or
//! as the process ends.

use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::api::{Api, Write};
use super::pod::{CHOSEN, DELETION_COST, Pod};
use crate::failure::Answer;

/// How far below the other pods' costs a chosen one's is. Node scalers read costs too, so it stays small.
const BELOW_OTHERS: i32 = 100;

/// Makes `chosen` the cheapest of `all` the workload's pods.
pub async fn mark(api: &Api, namespace: &str, chosen: &[&Pod], all: &[Pod]) -> Answer<()> {
    let lowest = all
        .iter()
        .filter_map(|pod| pod.deletion_cost)
        .fold(0, i32::min);
    let cost = lowest.saturating_sub(BELOW_OTHERS).to_string();
    let writes = chosen.iter().map(|pod| {
        let earlier = pod
            .chosen
            .clone()
            .or(pod.deletion_cost.map(|cost| cost.to_string()));
        annotate(
            api,
            namespace,
            pod,
            json!({ DELETION_COST: cost, CHOSEN: earlier.unwrap_or_default() }),
        )
    });
    try_join_all(writes).await.map(drop)
}

/// Gives the pods that were chosen and have stayed their earlier cost back. A failure is met again on the next tick.
pub async fn unmark(api: &Api, namespace: &str, pods: &[Pod]) {
    let marked = pods
        .iter()
        .filter(|pod| pod.is_wanted() && pod.chosen.is_some());
    let writes = marked.map(|pod| {
        let earlier = pod
            .chosen
            .as_ref()
            .filter(|cost| cost.parse::<i32>().is_ok());
        annotate(
            api,
            namespace,
            pod,
            json!({ DELETION_COST: earlier, CHOSEN: null }),
        )
    });
    join_all(writes).await;
}

async fn annotate(api: &Api, namespace: &str, pod: &Pod, annotations: Value) -> Answer<()> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name);
    let patch = json!({ "metadata": { "annotations": annotations } });
    api.write(
        Write::Merge,
        &path,
        &patch,
        &format!("set the deletion cost of pod {}", pod.name),
    )
    .await
}
