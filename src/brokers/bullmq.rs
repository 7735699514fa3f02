//! BullMQ 5 and 6.
//!
//! It counts the jobs that were added, so those that are done are that count less those that are still there.

use futures::future::{join_all, try_join, try_join_all, try_join3};
use redis::cmd;
use serde_json::Value;

use super::redis::{Redis, described};
use super::{Login, Notes, Samples, Source};
use crate::failure::Answer;
use crate::source::{Counts, Depth, Sample};
use crate::units::Seconds;

/// A delayed job is scored by its due time in milliseconds, times this.
const SCORE: i64 = 4096;
/// Seconds before a delayed job is due, from which it counts as on its way.
const SOON: i64 = 120;

pub struct BullMq<'a>(pub Login<'a>);

impl BullMq<'_> {
    fn prefix(&self) -> &str {
        self.0.server.prefix.as_deref().unwrap_or("bull")
    }
}

impl Source for BullMq<'_> {
    async fn read(&self, services: &[Vec<&str>], notes: &mut Notes, now: i64) -> Samples {
        let read = async |redis: &Redis| {
            // A wrong password shows here, and so fails the reading as a whole.
            redis.count("EXISTS", &format!("{}:{}:meta", self.prefix(), services[0][0])).await?;
            let samples = services.iter().map(async |queues| {
                let depths = queues.iter().map(|queue| depth(redis, format!("{}:{queue}", self.prefix()), now));
                Ok(Sample { depths: try_join_all(depths).await?, ..Sample::default() })
            });
            Ok(join_all(samples).await)
        };
        super::redis::with(&self.0, &mut notes.redis, now, read).await
    }

    async fn known_queues(&self, notes: &mut Notes) -> Answer<Vec<String>> {
        let list = async |redis: &Redis| {
            let keys = redis.scan("*:meta").await.unwrap_or_default().0;
            let names = keys.iter().filter_map(|key| key.strip_suffix(":meta")?.rsplit_once(':'));
            let names = names.map(|(prefix, queue)| described(queue, prefix, self.prefix()));
            Ok(names.chain(redis.other_databases().await).map(Ok).collect())
        };
        super::redis::with(&self.0, &mut notes.redis, 0, list).await?.into_iter().collect()
    }
}

async fn depth(redis: &Redis<'_>, queue: String, now: i64) -> Answer<Depth> {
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
async fn oldest(redis: &Redis<'_>, queue: &str, list: &str) -> Answer<Times> {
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
