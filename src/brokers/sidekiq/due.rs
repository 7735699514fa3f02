//! Finds the scheduled jobs and retries that are due. Only a running Sidekiq moves them to their queues.

use std::cell::Cell;
use std::collections::HashMap;

use futures::future::try_join;
use redis::cmd;

use super::keys::{Job, Keys};
use crate::failure::Answer;
use crate::rotation;

/// The most due jobs that one poll reads from each of the sets `schedule` and `retry`.
const JOBS_PER_POLL: u64 = 200;
const JOBS_PER_COMMAND: u64 = 4;

/// Counts the due jobs. Where there are many, each poll reads another stretch, so that every queue's are found in the end.
#[derive(Default)]
pub struct DueJobs {
    schedule_cursor: Cursor,
    retry_cursor: Cursor,
}

/// The position in a set at which the next poll goes on.
type Cursor = Cell<Option<u64>>;

impl DueJobs {
    pub async fn count_by_queue(&self, keys: &Keys<'_>) -> Answer<HashMap<String, u64>> {
        let (scheduled, retries) = try_join(
            read_due(keys, "schedule", &self.schedule_cursor),
            read_due(keys, "retry", &self.retry_cursor),
        )
        .await?;
        let mut counts = HashMap::new();
        for job in scheduled.into_iter().chain(retries) {
            *counts.entry(job.queue).or_default() += 1;
        }
        Ok(counts)
    }
}

/// Reads a stretch of the due jobs in a sorted set, and moves the cursor past it.
async fn read_due(keys: &Keys<'_>, set: &str, cursor: &Cursor) -> Answer<Vec<Job>> {
    let key = keys.key(set);
    let due: u64 = keys
        .redis
        .get(cmd("ZCOUNT").arg(&key).arg("-inf").arg(keys.now))
        .await?;
    if due == 0 {
        return Ok(Vec::new());
    }
    let first = cursor
        .get()
        .unwrap_or_else(|| rotation::place(due as usize, keys.now) as u64)
        % due;
    let mut jobs = Vec::new();
    let mut read = 0;
    while read < due.min(JOBS_PER_POLL) {
        let start = (first + read) % due;
        let count = JOBS_PER_COMMAND.min(due - start).min(due - read);
        let range = cmd("ZRANGE")
            .arg(&key)
            .arg(start)
            .arg(start + count - 1)
            .clone();
        // Even of the largest jobs a few are read, since only that can start the first task.
        let batch = if read == 0 {
            Some(keys.payloads.read::<Job>(&key, &range).await?)
        } else {
            keys.payloads
                .read_if_light(&key, &range, count as u32)
                .await?
        };
        let Some(batch) = batch else { break };
        jobs.extend(batch);
        read += count;
    }
    cursor.set(Some(first + read));
    Ok(jobs)
}
