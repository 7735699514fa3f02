//! The configuration that `discover --write` gives. Names are written as JSON, which is YAML and has no line break.

use serde_json::json;

use super::assess::{Found, MAX_SCALE_IN};
use super::survey::Survey;
use crate::units::Seconds;

fn remark(text: &str) -> String {
    text.replace(|character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}'), " ")
}

pub fn configuration(found: &[Found], survey: &Survey, max_wait: Seconds) -> String {
    let mut text = format!(
        "# Give each service its own max_wait, and its concurrency if a task works on several messages at once.\n\
         defaults:\n  dry_run: true\n  max_wait: {}s\n  max_scale_in: {}%\nservices:\n",
        max_wait.0,
        MAX_SCALE_IN * 100.0
    );
    for one @ Found { pairing, min_tasks, max_tasks, .. } in found {
        let queue = if pairing.queues.len() == 1 { json!(pairing.queue) } else { json!(pairing.queues) };
        let (cluster, service) = (json!(one.cluster), json!(one.service));
        let entry = format!(
            "- {{cluster: {cluster}, service: {service}, queue: {queue}, min_tasks: {min_tasks}, max_tasks: {max_tasks}}}"
        );
        text += &match &pairing.doubt {
            Some(doubt) => format!("  # Not safe to take live, since {}.\n  # {entry}\n", remark(doubt)),
            None if one.note.is_empty() => format!("  {entry}\n"),
            None => format!("  {entry}  # {}\n", remark(&one.note)),
        };
    }
    let mut kinds = std::collections::BTreeSet::new();
    for worker in &survey.other_workers {
        let (cluster, service, queues) =
            (json!(worker.cluster), json!(worker.service), remark(&json!(worker.queues).to_string()));
        text += &format!("  # Its command runs {}. Complete this entry and its broker.\n", worker.kind);
        text += &format!(
            "  # - {{cluster: {cluster}, service: {service}, broker: {}, queue: {queues}, concurrency: N, max_tasks: N}}\n",
            worker.kind
        );
        kinds.insert(worker.kind);
    }
    text.extend((!kinds.is_empty()).then_some("# brokers:\n"));
    text.extend(kinds.iter().map(|kind| {
        format!("#   - {{broker: {kind}, kind: {kind}, url: \"rediss://HOST:6379/0\", secret: /PATH/OF/PASSWORD}}\n")
    }));
    text
}
