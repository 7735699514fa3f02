//! Finding keys by a pattern. Redis looks at every key for that, so a search goes in short steps and can be continued.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::cmd;
use tokio::time::Instant;

use super::link::Link;
use crate::failure::Answer;

/// The keys that one command looks at, which takes the server about a millisecond.
const STEP: usize = 1000;
/// How long a reading searches.
const TIME: Duration = Duration::from_millis(1500);
const MOST_FOUND: usize = 10_000;

/// In a cluster it sees only one node's keys.
#[derive(Default)]
pub struct Search {
    cursor: u64,
    pub found: BTreeSet<String>,
}

impl Search {
    /// Returns whether it has got through all keys.
    pub async fn go_on(&mut self, link: &Link, pattern: &str) -> Answer<bool> {
        let end = Instant::now() + TIME;
        while Instant::now() < end {
            let (next, keys): (u64, Vec<Vec<u8>>) = link
                .get(
                    cmd("SCAN")
                        .arg(self.cursor)
                        .arg("MATCH")
                        .arg(pattern)
                        .arg("COUNT")
                        .arg(STEP),
                )
                .await?;
            let room = MOST_FOUND.saturating_sub(self.found.len());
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

    /// What one reading's search finds. A user who may not search finds nothing.
    pub async fn once(link: &Link, pattern: &str) -> BTreeSet<String> {
        let mut search = Self::default();
        let _ = search.go_on(link, pattern).await;
        search.found
    }
}
