//! An entry's keys and the scaler's sentences, in Kubernetes's spelling.

use crate::control::Reason;
use crate::formats::{Record, tags};

/// The domain `internal` is reserved, so this group claims nobody's.
pub const GROUP: &str = "headroom.internal";
pub const VERSION: &str = "v1alpha1";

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

/// Rewrites a sentence of the scaler that may quote names: only the keys of an entry become fields.
///
/// The word `tasks` stays, since it may well be the name of a queue or a Deployment.
pub fn with_fields(text: &str) -> String {
    let text = text
        .replace("the security groups", "the NetworkPolicies")
        .replace("with secret", "with secretKeyRef")
        .replace("check secret", "check secretKeyRef");
    replace_words(&text, |word| {
        (ENTRY_KEYS.contains(&word) || BROKER_KEYS.contains(&word)).then(|| field(word))
    })
}

/// Rewrites a sentence that quotes no name: keys become fields, and tasks become pods.
pub fn with_pods(text: &str) -> String {
    replace_words(&with_fields(text), |word| match word {
        "task" => Some("pod".into()),
        "tasks" => Some("pods".into()),
        _ => None,
    })
}

/// Returns the reason that settled the count of a record.
pub fn why(record: &Record) -> String {
    match record.reasons().last() {
        None | Some(Reason::Queue { .. }) => with_fields(&record.why()),
        Some(reason) => with_pods(&reason.to_string()),
    }
}

/// Rewrites the fault of a tag as that of an annotation.
pub fn as_annotation(fault: &str) -> String {
    with_fields(fault)
        .replace(tags::PREFIX, &format!("{GROUP}/"))
        .replace("the tag ", "the annotation ")
        .replace("use headroom pin --force", "end it with the word forced")
}

/// Replaces each whole word for which `replacement` returns one.
fn replace_words(text: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let is_in_word = |character: char| character.is_alphanumeric() || "_-/".contains(character);
    let mut rewritten = String::new();
    for piece in text.split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        rewritten += replacement(word).as_deref().unwrap_or(word);
        rewritten += &piece[word.len()..];
    }
    rewritten
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_become_fields_and_tasks_become_pods() {
        assert_eq!(
            with_pods("min_tasks: lower it to max_tasks (3). 1 task reads my-tasks; set max_wait."),
            "minReplicas: lower it to maxReplicas (3). 1 pod reads my-tasks; set maxWait."
        );
    }

    #[test]
    fn the_names_in_an_error_stay_as_they_are() {
        let error = r#"cannot read the Secret tasks: User "system:serviceaccount:headroom:headroom" cannot get it"#;
        assert_eq!(with_fields(error), error);
    }
}
