//! Finds keys by a pattern. Redis looks at every key for that, so a search goes in short steps and can be continued.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::cmd;
use tokio::time::Instant;

use super::link::Link;
use crate::failure::Answer;

/// The keys that one command looks at, which takes the server about a millisecond.
const KEYS_PER_SCAN: usize = 1000;
const TIME_PER_POLL: Duration = Duration::from_millis(1500);
const MAX_FOUND: usize = 10_000;

/// A search that may go on over several polls. In a cluster it sees only one node's keys.
#[derive(Default)]
pub struct Search {
    cursor: u64,
    pub found: BTreeSet<String>,
}

impl Search {
    /// Continues the search for one poll's share of time. Returns true if it has got through all keys.
    pub async fn advance(&mut self, link: &Link, pattern: &str) -> Answer<bool> {
        let end = Instant::now() + TIME_PER_POLL;
        while Instant::now() < end {
            let (next, keys): (u64, Vec<Vec<u8>>) = link
                .get(
                    cmd("SCAN")
                        .arg(self.cursor)
                        .arg("MATCH")
                        .arg(pattern)
                        .arg("COUNT")
                        .arg(KEYS_PER_SCAN),
                )
                .await?;
            let room = MAX_FOUND.saturating_sub(self.found.len());
            self.found.extend(
                keys.iter()
                    .take(room)
                    .map(|key| String::from_utf8_lossy(key).into_owned()),
            );
            self.cursor = next;
            if next == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the keys that one poll's share of time finds. It finds none if the user may not run `SCAN`.
    pub async fn once(link: &Link, pattern: &str) -> BTreeSet<String> {
        let mut search = Self::default();
        let _ = search.advance(link, pattern).await;
        search.found
    }
}
