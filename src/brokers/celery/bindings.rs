//! The queues that Celery has declared in a database, and how their lists are named.

use std::collections::BTreeSet;

use redis::cmd;

use crate::brokers::redis::{Link, Search};
use crate::failure::Answer;

/// What stands between the prefix and the exchange's name in the key of a set of bindings.
const BINDING_MARKER: &str = "_kombu.binding.";
/// What stands by default between a queue's name and a priority, and between the parts of a binding.
const DEFAULT_SEPARATOR: &str = "\x06\x16";
/// The default separator, and the one that Celery's guide shows.
const COMMON_SEPARATORS: [&str; 2] = [DEFAULT_SEPARATOR, ":"];
const MAX_PRIORITY: u32 = 9;
const MAX_BINDINGS_PER_EXCHANGE: usize = 1000;
/// Celery's own exchanges, for its events and its remote control.
const INTERNAL_EXCHANGES: [&str; 3] = ["celeryev", "celery.pidbox", "reply.celery.pidbox"];
/// The seconds between searches for the database's queues.
const SEARCH_INTERVAL: i64 = 600;

/// A rule that sends the messages with a routing key to a queue.
pub struct Binding {
    pub prefix: String,
    routing_key: String,
    pub queue: String,
    separator: String,
}

impl Binding {
    /// Parses a member of a set of bindings: a routing key, a pattern and a queue, joined by the transport's separator.
    /// The pattern is nearly always empty, and the routing key is usually the queue's name.
    fn parse(prefix: &str, member: &str) -> Option<Self> {
        let separator = separator_between_equal_names(member)
            .or_else(|| common_separator(member))
            .or_else(|| doubled_punctuation(member))?;
        let (routing_key, queue) = member.split_once(&separator.repeat(2)).or_else(|| {
            let (routing_key, _) = member.split_once(separator)?;
            let (_, queue) = member.rsplit_once(separator)?;
            Some((routing_key, queue))
        })?;
        Some(Self {
            prefix: prefix.into(),
            routing_key: routing_key.into(),
            queue: queue.into(),
            separator: separator.into(),
        })
    }
}

/// Finds the separator in a member of the form name, separator, separator, name.
fn separator_between_equal_names(member: &str) -> Option<&str> {
    let name_lengths = member
        .char_indices()
        .map(|(index, _)| index)
        .filter(|&length| length > 0 && 2 * length < member.len());
    name_lengths.rev().find_map(|length| {
        let (name, rest) = member.split_at(length);
        let between = rest.strip_suffix(name)?;
        let (first, second) = between.split_at_checked(between.len() / 2)?;
        (first == second).then_some(first)
    })
}

/// Finds a common separator in a member. A colon may be part of a name, so it counts only where it is doubled.
fn common_separator(member: &str) -> Option<&str> {
    if member.contains(DEFAULT_SEPARATOR) {
        return Some(DEFAULT_SEPARATOR);
    }
    COMMON_SEPARATORS
        .into_iter()
        .find(|separator| member.contains(&separator.repeat(2)))
}

/// Finds a character that is no letter or digit, and that stands twice in a row.
fn doubled_punctuation(member: &str) -> Option<&str> {
    member
        .matches(|character: char| !character.is_alphanumeric())
        .find(|mark| member.contains(&mark.repeat(2)))
}

/// Returns the bindings, under any prefix, that one poll's search finds.
pub async fn search(redis: &Link) -> Answer<Vec<Binding>> {
    let keys = Search::once(redis, &key_pattern()).await;
    read(redis, &keys).await
}

fn key_pattern() -> String {
    format!("*{BINDING_MARKER}*")
}

/// Reads the bindings that these keys hold, apart from those of Celery's internal exchanges.
async fn read(redis: &Link, keys: &BTreeSet<String>) -> Answer<Vec<Binding>> {
    let mut bindings = Vec::new();
    for key in keys {
        if let Some((prefix, exchange)) = key.split_once(BINDING_MARKER)
            && !INTERNAL_EXCHANGES.contains(&exchange)
        {
            let members: Vec<String> = redis
                .get(cmd("SRANDMEMBER").arg(key).arg(MAX_BINDINGS_PER_EXCHANGE))
                .await?;
            bindings.extend(
                members
                    .iter()
                    .filter_map(|member| Binding::parse(prefix, member)),
            );
        }
    }
    Ok(bindings)
}

/// The queues that have been declared under the entry's prefix.
#[derive(Default)]
pub struct DeclaredQueues {
    /// The search for keys of bindings that is under way.
    search: Search,
    /// When the last search ended.
    searched_at: Option<i64>,
    /// The keys that the last search found.
    keys: BTreeSet<String>,
    bindings: Vec<Binding>,
}

impl DeclaredQueues {
    /// Reads the bindings anew, so that a flushed database shows at once. It reads the keys of the `wanted` queues and
    /// those that the last search found. Among millions of keys, a search takes several polls.
    pub async fn refresh(
        &mut self,
        redis: &Link,
        prefix: &str,
        wanted: &[&str],
        now: i64,
    ) -> Answer<()> {
        // Until a worker has declared its queue, there is nothing to remember.
        let is_current = !self.keys.is_empty()
            && self
                .searched_at
                .is_some_and(|at| (0..SEARCH_INTERVAL).contains(&(now - at)));
        if !is_current {
            // A user who may not search still gets the waiting messages.
            let has_ended = self
                .search
                .advance(redis, &key_pattern())
                .await
                .unwrap_or(false);
            if has_ended {
                self.searched_at = Some(now);
                self.keys = std::mem::take(&mut self.search).found;
            }
        }
        let mut keys = self.keys.clone();
        keys.extend(
            wanted
                .iter()
                .map(|queue| format!("{prefix}{BINDING_MARKER}{queue}")),
        );
        self.bindings = read(redis, &keys).await?;
        self.bindings.retain(|binding| binding.prefix == prefix);
        Ok(())
    }

    fn bindings_of(&self, queue: &str) -> impl Iterator<Item = &Binding> {
        self.bindings
            .iter()
            .filter(move |binding| binding.queue == queue)
    }

    pub fn contains(&self, queue: &str) -> bool {
        self.bindings_of(queue).next().is_some()
    }

    /// Returns true if the whole database has been searched, and has no queues but these.
    pub fn are_all_among(&self, queues: &[&str]) -> bool {
        self.searched_at.is_some()
            && !self.bindings.is_empty()
            && self
                .bindings
                .iter()
                .all(|binding| queues.contains(&binding.queue.as_str()))
    }

    /// Returns true if a message with this routing key belongs to `queue`. A key that is a queue's name means only that queue.
    pub fn routes_to(&self, routing_key: &str, queue: &str) -> bool {
        routing_key == queue
            || (!self.contains(routing_key)
                && self
                    .bindings_of(queue)
                    .any(|binding| binding.routing_key == routing_key))
    }

    /// Returns the names of the lists that may hold a queue's messages. There is a list for each priority.
    pub fn list_names(&self, queue: &str) -> Vec<String> {
        let mut separators: BTreeSet<&str> = self
            .bindings_of(queue)
            .map(|binding| binding.separator.as_str())
            .collect();
        if separators.is_empty() {
            separators.extend(COMMON_SEPARATORS);
        }
        let mut lists = vec![queue.to_owned()];
        for separator in separators {
            let names = (1..=MAX_PRIORITY).map(|priority| format!("{queue}{separator}{priority}"));
            // A name such as `mail:1` may be that of another queue.
            lists.extend(names.filter(|name| !self.contains(name)));
        }
        lists
    }
}

#[test]
fn a_binding_gives_its_queue_and_the_separator() {
    for (member, queue, separator) in [
        ("celery\x06\x16\x06\x16celery", "celery", "\x06\x16"),
        ("mail::mail", "mail", ":"),
        ("app:mail::app:mail", "app:mail", ":"),
        ("a||a", "a", "|"),
        ("tasks.q||q", "q", "|"),
        ("feed.#\x06\x16^feed\x06\x16feeds", "feeds", "\x06\x16"),
        ("celery::reports", "reports", ":"),
    ] {
        let binding = Binding::parse("", member).unwrap();
        assert_eq!(
            (&binding.queue[..], &binding.separator[..]),
            (queue, separator)
        );
    }
}
