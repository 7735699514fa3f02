//! What the kinds of queue in Redis share.

mod link;
mod payloads;
mod search;

use redis::cmd;

use super::login::Login;
use super::reader::Poll;
use crate::config::Server;
use crate::failure::Answer;
use crate::redact;
pub use link::Link;
pub use payloads::{HeavyKeys, Payloads};
pub use search::Search;

impl Link {
    pub async fn to(server: &Server, poll: &Poll<'_>) -> Answer<Self> {
        Self::open(&Login::to(server, poll.secrets).await?).await
    }

    /// For a command that takes only a key and counts something.
    pub async fn count(&self, command: &str, key: &str) -> Answer<u64> {
        self.get(cmd(command).arg(key)).await
    }

    /// The other databases that hold keys, in words. A user who may not ask learns nothing.
    pub async fn other_databases(&self) -> Vec<String> {
        let info: String = self
            .get(cmd("INFO").arg("keyspace"))
            .await
            .unwrap_or_default();
        let numbers = info.lines().filter_map(|line| {
            line.strip_prefix("db")?
                .split_once(':')?
                .0
                .parse::<i64>()
                .ok()
        });
        numbers
            .filter(|&number| number != self.database())
            .map(|number| format!("other keys in database {number}"))
            .collect()
    }
}

/// A queue's name, with its prefix where that is not the one in use. A key that only resembles a queue's may hold anything.
pub fn described(queue: &str, prefix: &str, in_use: &str) -> Option<String> {
    let described = match prefix {
        _ if prefix == in_use => queue.into(),
        "" => format!("{queue} (with no prefix)"),
        _ => format!("{queue} (with prefix {prefix})"),
    };
    Some(described).filter(|text| redact::is_name(text))
}
