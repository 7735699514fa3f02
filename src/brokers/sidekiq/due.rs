//! Jobs that are due, but are not in their queues yet.

use std::cell::RefCell;
use std::collections::HashMap;

use futures::future::try_join;
use redis::cmd;

use super::keys::{Job, Keys};
use crate::failure::Answer;
use crate::rotation;

/// Of the jobs that are due in `schedule` and in `retry`, so many are looked at in a tick.
const DUE_SAMPLE: u64 = 200;
const DUE_STEP: u64 = 4;

#[derive(Default)]
pub struct Due {
    /// Where the next reading goes on in `schedule` and in `retry`.
    next: RefCell<HashMap<String, u64>>,
}

impl Due {
    /// The scheduled jobs and retries that are due, by queue. Only a running Sidekiq moves them to their queues. Where
    /// there are many, each tick looks at another stretch, so that those of every queue are found in the end.
    pub async fn by_queue(&self, keys: &Keys<'_>) -> Answer<HashMap<String, u64>> {
        let of_set = async |name: &str| {
            let key = keys.key(name);
            let due: u64 = keys
                .redis
                .get(cmd("ZCOUNT").arg(&key).arg("-inf").arg(keys.now))
                .await?;
            if due == 0 {
                return Ok(Vec::new());
            }
            let range =
                |first: u64, end: u64| cmd("ZRANGE").arg(&key).arg(first).arg(end - 1).clone();
            let first = self
                .next
                .borrow()
                .get(name)
                .copied()
                .unwrap_or_else(|| rotation::place(due as usize, keys.now) as u64)
                % due;
            let (mut jobs, mut read): (Vec<Job>, u64) = (Vec::new(), 0);
            while read < due.min(DUE_SAMPLE) {
                let start = (first + read) % due;
                let count = DUE_STEP.min(due - start).min(due - read);
                // Even of the largest jobs a few are read, since only that can start the first task.
                let step = match read {
                    0 => Some(
                        keys.payloads
                            .read(&key, &range(start, start + count))
                            .await?,
                    ),
                    _ => {
                        keys.payloads
                            .unless_spared(&key, &range(start, start + count), count as u32)
                            .await?
                    }
                };
                let Some(step) = step else { break };
                jobs.extend(step);
                read += count;
            }
            self.next.borrow_mut().insert(name.into(), first + read);
            Ok::<_, crate::failure::Failure>(jobs)
        };
        let (scheduled, retries) = try_join(of_set("schedule"), of_set("retry")).await?;
        let mut due = HashMap::new();
        for job in scheduled.into_iter().chain(retries) {
            *due.entry(job.queue).or_default() += 1;
        }
        Ok(due)
    }
}
