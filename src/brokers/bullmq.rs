//! BullMQ 4 to 6, and Bull 4.
//!
//! It counts the jobs that were added, so those that are done are that count less those that are still there.

use async_trait::async_trait;
use futures::future::{join_all, try_join, try_join_all, try_join3};
use redis::cmd;
use serde_json::Value;

use super::redis::{Link, Search, described};
use super::source::{Samples, Source, Visit};
use crate::config::Server;
use crate::control::{Counts, Depth};
use crate::failure::Answer;
use crate::scaler::Sample;
use crate::units::Seconds;

/// A delayed job is scored by its due time in milliseconds, times this.
const SCORE: i64 = 4096;
/// Seconds before a delayed job is due, from which it counts as on its way.
const SOON: i64 = 120;

pub struct BullMq(pub Server);

impl BullMq {
    fn prefix(&self) -> &str {
        self.0.prefix.as_deref().unwrap_or("bull")
    }
}

#[async_trait(?Send)]
impl Source for BullMq {
    async fn read(&mut self, visit: &Visit<'_>, services: &[Vec<&str>]) -> Samples {
        let redis = &Link::to(&self.0, visit).await?;
        let samples = services.iter().map(async |queues| {
            let depths = queues.iter().map(|queue| depth(redis, format!("{}:{queue}", self.prefix()), visit.now));
            Ok(Sample { depths: try_join_all(depths).await?, ..Sample::default() })
        });
        Ok(join_all(samples).await)
    }

    /// Bull 4 has no key `meta`, and BullMQ has no key `id` before its first job.
    async fn known_queues(&mut self, visit: &Visit<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.0, visit).await?;
        let (with_meta, with_id) = futures::join!(Search::once(redis, "*:meta"), Search::once(redis, "*:id"));
        let queues = with_meta.iter().chain(&with_id).filter_map(|key| {
            let queue = key.rsplit_once(':')?.0;
            // In Bull 4 a queue's name may have colons.
            let own = queue.strip_prefix(self.prefix()).and_then(|rest| rest.strip_prefix(':'));
            let (prefix, name) = own.map(|name| (self.prefix(), name)).or(queue.rsplit_once(':'))?;
            described(name, prefix, self.prefix())
        });
        Ok(queues.chain(redis.other_databases().await).collect())
    }
}

async fn depth(redis: &Link, queue: String, now: i64) -> Answer<Depth> {
    let key = |name: &str| format!("{queue}:{name}");
    let size = async |(command, name): (&str, &str)| redis.count(command, &key(name)).await;
    let sizes = [
        ("LLEN", "wait"),
        ("LLEN", "paused"),
        ("ZCARD", "prioritized"),
        ("LLEN", "active"),
        ("ZCARD", "delayed"),
        ("EXISTS", "meta"),
    ];
    let due_by = async |time: i64| {
        redis.get::<u64>(cmd("ZCOUNT").arg(key("delayed")).arg("-inf").arg((time * 1000 + 1) * SCORE)).await
    };
    let (added, is_paused) = (cmd("GET").arg(key("id")).clone(), cmd("HEXISTS").arg(key("meta")).arg("paused").clone());
    let (sizes, (due, soon), (added, is_paused)) = try_join3(
        try_join_all(sizes.map(size)),
        try_join(due_by(now), due_by(now + SOON)),
        try_join(redis.get::<Option<f64>>(&added), redis.get::<bool>(&is_paused)),
    )
    .await?;
    let [wait, paused, prioritized, active, delayed, meta] = sizes[..] else { unreachable!("each size has an answer") };

    let since = |milliseconds: f64| Seconds((now as f64 - milliseconds / 1000.0).max(0.0));
    let (waiting, running) = try_join(oldest(redis, &queue, "wait"), oldest(redis, &queue, "active")).await?;
    // No worker takes from a paused queue, so more of them would not help.
    let visible = if is_paused { 0 } else { wait + prioritized + due };
    let counts = Counts {
        at: now,
        running: Some(active),
        // Jobs with a priority are not in the order of their age.
        oldest_age: if visible == 0 {
            Some(Seconds::ZERO)
        } else {
            waiting.due.filter(|_| prioritized + due == 0).map(since)
        },
        longest_job: if active == 0 { Some(Seconds::ZERO) } else { running.began.map(since) },
        done: Some(added.unwrap_or(0.0) - (wait + paused + prioritized + active + delayed) as f64),
        found: meta > 0 || added.is_some(),
        ..Counts::default()
    };
    Ok(Depth { visible, in_flight: active, delayed: soon - due.min(soon), broker: Some(counts), ..Depth::default() })
}

/// In milliseconds.
#[derive(Default)]
struct Times {
    /// A retry's is not kept.
    due: Option<f64>,
    began: Option<f64>,
}

/// Of the job that has been in a list for longest. Its data is never read.
async fn oldest(redis: &Link, queue: &str, list: &str) -> Answer<Times> {
    let id: Option<String> = redis.get(cmd("LINDEX").arg(format!("{queue}:{list}")).arg(-1)).await?;
    let Some(id) = id else { return Ok(Times::default()) };
    let fields = ["timestamp", "processedOn", "opts"];
    let (created, began, options): (Option<f64>, Option<f64>, Option<String>) =
        redis.get(cmd("HMGET").arg(format!("{queue}:{id}")).arg(&fields)).await?;
    let options: Value = serde_json::from_str(&options.unwrap_or_default()).unwrap_or_default();
    Ok(Times {
        due: created.filter(|_| began.is_none()).map(|created| created + options["delay"].as_f64().unwrap_or(0.0)),
        began,
    })
}
