//! The configuration that `discover --write` gives. Names are written as JSON, which is YAML and has no line break.

use serde_json::json;

use super::assess::{Found, MAX_SCALE_IN};
use super::survey::{OtherWorker, Survey};
use crate::units::Seconds;

fn remark(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

pub fn configuration(found: &[Found], survey: &Survey, max_wait: Seconds) -> String {
    let mut text = format!(
        "# Give each service its own max_wait.\n\
         defaults:\n  dry_run: true\n  max_wait: {}s\n  max_scale_in: {}%\nservices:\n",
        max_wait.0,
        MAX_SCALE_IN * 100.0
    );
    for one @ Found {
        pairing,
        min_tasks,
        max_tasks,
        ..
    } in found
    {
        let queue = if pairing.queues.len() == 1 {
            json!(pairing.queue)
        } else {
            json!(pairing.queues)
        };
        let (cluster, service) = (json!(one.cluster), json!(one.service));
        let entry = format!(
            "- {{cluster: {cluster}, service: {service}, queue: {queue}, min_tasks: {min_tasks}, max_tasks: {max_tasks}}}"
        );
        text += &match &pairing.doubt {
            Some(doubt) => format!(
                "  # Not safe to take live, since {}.\n  # {entry}\n",
                remark(doubt)
            ),
            None if one.note.is_empty() => format!("  {entry}\n"),
            None => format!("  {entry}  # {}\n", remark(&one.note)),
        };
    }
    let mut brokers: Vec<(String, _)> = Vec::new();
    for OtherWorker {
        cluster,
        service,
        kind,
        queues,
        concurrency,
        url,
    } in &survey.other_workers
    {
        let url = url.as_deref().unwrap_or("rediss://HOST:6379/0");
        let place = brokers
            .iter()
            .position(|(_, own)| *own == (kind, url))
            .unwrap_or_else(|| {
                let alike = brokers.iter().filter(|(_, (own, _))| *own == kind).count();
                brokers.push((
                    if alike == 0 {
                        kind.to_string()
                    } else {
                        format!("{kind}-{}", alike + 1)
                    },
                    (kind, url),
                ));
                brokers.len() - 1
            });
        let queues = if queues.is_empty() {
            "NAMES".into()
        } else {
            remark(&json!(queues).to_string())
        };
        let concurrency =
            concurrency.map_or(String::new(), |jobs| format!(" concurrency: {jobs},"));
        let (cluster, service, broker) = (json!(cluster), json!(service), &brokers[place].0);
        text +=
            &format!("  # It runs {kind}. Complete what is in capitals, here and in its broker.\n");
        text += &format!(
            "  # - {{cluster: {cluster}, service: {service}, broker: {broker}, queue: {queues},{concurrency} max_tasks: N}}\n"
        );
    }
    text.extend((!brokers.is_empty()).then_some("# brokers:\n"));
    text.extend(brokers.iter().map(|(name, (kind, url))| {
        format!(
            "#   - {{broker: {name}, kind: {kind}, url: {}, secret: /PATH/OF/PASSWORD}}\n",
            json!(url)
        )
    }));
    text
}
