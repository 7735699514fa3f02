//! An entry's keys and the scaler's sentences, in Kubernetes's spelling.

use crate::formats::tags;

/// The keys of an entry that a spec has too. The others need ECS, or several entries.
pub const ENTRY_KEYS: [&str; 27] = [
    "queue",
    "dead_letter_queue",
    "max_tasks",
    "min_tasks",
    "concurrency",
    "policy",
    "max_wait",
    "start_by",
    "time_zone",
    "percentile",
    "service_time",
    "startup_time",
    "forecast",
    "backlog_per_task",
    "scale_out_above",
    "scale_in_below",
    "step",
    "scale_out_cooldown",
    "scale_in_cooldown",
    "max_scale_in",
    "scale_in_guard",
    "max_interrupted",
    "container",
    "shutdown_timeout",
    "schedules",
    "paused",
    "dry_run",
];
/// The keys of a broker's entry that `spec.broker` has too, beside its references to Secrets.
pub const BROKER_KEYS: [&str; 11] = [
    "kind",
    "url",
    "prefix",
    "query",
    "namespace",
    "waiting",
    "busy",
    "oldest_age",
    "sent",
    "done",
    "dimensions",
];
pub const SCHEDULE_KEYS: [&str; 6] = [
    "cron",
    "from",
    "duration",
    "time_zone",
    "min_tasks",
    "max_tasks",
];
pub const QUEUE_KEYS: [&str; 3] = ["name", "max_wait", "percentile"];

/// Returns the field of a spec that stands for an entry's key.
pub fn field(key: &str) -> String {
    let key = key.replace("_tasks", "_replicas");
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |field, word| {
        field + &word[..1].to_uppercase() + &word[1..]
    })
}

/// Rewrites one of the scaler's sentences: keys become fields, tasks become pods, and tags become annotations.
pub fn in_cluster_words(text: &str) -> String {
    let text = text
        .replace(tags::PREFIX, "headroom.internal/")
        .replace("the tag ", "the annotation ")
        .replace("such tags", "such annotations")
        .replace("use headroom pin --force", "end it with the word forced")
        .replace("the security groups", "the NetworkPolicies")
        .replace("with secret", "with secretKeyRef")
        .replace("check secret", "check secretKeyRef");
    let is_in_word = |character: char| character.is_alphanumeric() || "_-/".contains(character);
    let mut rewritten = String::new();
    for piece in text.split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        match word {
            "task" => rewritten += "pod",
            "tasks" => rewritten += "pods",
            _ if ENTRY_KEYS.contains(&word) || BROKER_KEYS.contains(&word) => {
                rewritten += &field(word)
            }
            _ => rewritten += word,
        }
        rewritten += &piece[word.len()..];
    }
    rewritten
}

#[test]
fn keys_become_fields_and_tasks_become_pods() {
    assert_eq!(
        in_cluster_words(
            "min_tasks: lower it to max_tasks (3). 1 task reads my-tasks; set max_wait."
        ),
        "minReplicas: lower it to maxReplicas (3). 1 pod reads my-tasks; set maxWait."
    );
}
