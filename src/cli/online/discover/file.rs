//! The configuration that `discover --write` gives. Names are written as JSON, which is YAML and has no line break.

use serde_json::json;

use super::assess::{Found, MAX_SCALE_IN};
use super::survey::{OtherWorker, Survey};
use crate::config::Address;
use crate::units::{MINUTE, Seconds};

/// Returns a text without line breaks, so that it stays within a YAML comment.
fn remark(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

/// Returns the file's text. `max_wait` is the default, which an entry replaces where it has another promise.
pub fn configuration(found: &[Found], survey: &Survey, max_wait: Seconds) -> String {
    let mut text = format!(
        "# Give each service its own max_wait.\n\
         defaults:\n  dry_run: true\n  max_wait: {}s\n  max_scale_in: {}%\nservices:\n",
        max_wait.0,
        MAX_SCALE_IN * 100.0
    );
    for pair in found {
        let entry = entry(pair, max_wait);
        text += &match &pair.pairing.doubt {
            Some(doubt) => format!(
                "  # Not safe to take live, since {}.\n  # {entry}\n",
                remark(doubt)
            ),
            None if pair.note.is_empty() => format!("  {entry}\n"),
            None => format!("  {entry}  # {}\n", remark(&pair.note)),
        };
    }
    let mut brokers = Vec::new();
    for worker in &survey.other_workers {
        text += &entry_to_complete(worker, &broker_name(&mut brokers, worker));
    }
    if !brokers.is_empty() {
        text += "# brokers:\n";
    }
    for Broker { name, kind, url } in brokers {
        text += &format!(
            "#   - {{broker: {name}, kind: {kind}, url: {}, secret: /PATH/OF/PASSWORD}}\n",
            json!(url)
        );
    }
    text
}

fn entry(found: &Found, default_wait: Seconds) -> String {
    let target = match &found.address {
        Address::Group(name) => format!("group: {}", json!(name)),
        _ => format!(
            "cluster: {}, service: {}",
            json!(found.cluster),
            json!(found.service)
        ),
    };
    let queue = match &found.pairing.queues[..] {
        [queue] => json!(queue),
        queues => json!(queues),
    };
    let promise = if found.max_wait == default_wait {
        String::new()
    } else {
        format!(" max_wait: {}m,", found.max_wait / MINUTE)
    };
    format!(
        "- {{{target}, queue: {queue},{promise} min_tasks: {}, max_tasks: {}}}",
        found.min_tasks, found.max_tasks
    )
}

struct Broker<'a> {
    name: String,
    kind: &'static str,
    url: &'a str,
}

/// Returns the name of a worker's broker, and adds the broker to `brokers` if it is new.
fn broker_name<'a>(brokers: &mut Vec<Broker<'a>>, worker: &'a OtherWorker) -> String {
    let kind = worker.kind;
    let url = worker.url.as_deref().unwrap_or("rediss://HOST:6379/0");
    let same_kind = brokers.iter().filter(|broker| broker.kind == kind);
    if let Some(known) = same_kind.clone().find(|broker| broker.url == url) {
        return known.name.clone();
    }
    let name = match same_kind.count() {
        0 => kind.to_string(),
        earlier => format!("{kind}-{}", earlier + 1),
    };
    brokers.push(Broker {
        name: name.clone(),
        kind,
        url,
    });
    name
}

/// Returns a broker's worker as an entry that is commented out, with capitals for what was not seen.
fn entry_to_complete(worker: &OtherWorker, broker: &str) -> String {
    let queues = if worker.queues.is_empty() {
        "NAMES".into()
    } else {
        remark(&json!(worker.queues).to_string())
    };
    let concurrency = worker
        .concurrency
        .map_or(String::new(), |jobs| format!(" concurrency: {jobs},"));
    let cluster = json!(worker.cluster);
    let service = json!(worker.service);
    format!(
        "  # It runs {}. Complete what is in capitals, here and in its broker.\n  \
         # - {{cluster: {cluster}, service: {service}, broker: {broker}, queue: {queues},{concurrency} max_tasks: N}}\n",
        worker.kind
    )
}
