//! The queues that Celery has declared in a database, and how their lists are named.

use std::collections::BTreeSet;

use redis::cmd;

use crate::brokers::redis::{Link, Search};
use crate::failure::Answer;

pub const BINDING: &str = "_kombu.binding.";
/// Between a queue's name and a priority: the default, and the one that Celery's guide shows.
const SEPARATORS: [&str; 2] = ["\x06\x16", ":"];
/// Celery's own exchanges, for its events and its remote control.
const OWN_EXCHANGES: [&str; 3] = ["celeryev", "celery.pidbox", "reply.celery.pidbox"];
/// Seconds between searches for the database's queues.
const SEARCH_EVERY: i64 = 600;

pub struct Binding {
    pub prefix: String,
    pub routing_key: String,
    pub queue: String,
    separator: String,
}

impl Binding {
    /// A member of a binding's set is a routing key, a pattern and a queue, joined by the transport's separator. The
    /// pattern is nearly always empty, and the routing key the queue's name.
    fn read(prefix: &str, member: &str) -> Option<Self> {
        let ends = member
            .char_indices()
            .map(|(index, _)| index)
            .filter(|&end| end > 0 && 2 * end < member.len());
        let repeated = ends.rev().find_map(|end| {
            let between = member[end..].strip_suffix(&member[..end])?;
            let (first, second) = between.split_at_checked(between.len() / 2)?;
            (first == second).then_some(first)
        });
        let usual = || {
            SEPARATORS.into_iter().find(|own| {
                member.contains(&own.repeat(2)) || *own == SEPARATORS[0] && member.contains(own)
            })
        };
        let marks = member.matches(|mark: char| !mark.is_alphanumeric());
        let separator = repeated.or_else(usual).or_else(|| {
            marks
                .into_iter()
                .find(|mark| member.contains(&mark.repeat(2)))
        })?;
        let (routing_key, queue) = member.split_once(&separator.repeat(2)).or_else(|| {
            Some((
                member.split_once(separator)?.0,
                member.rsplit_once(separator)?.1,
            ))
        })?;
        Some(Self {
            prefix: prefix.into(),
            routing_key: routing_key.into(),
            queue: queue.into(),
            separator: separator.into(),
        })
    }
}

/// Those that these keys hold.
pub async fn read(redis: &Link, keys: &BTreeSet<String>) -> Answer<Vec<Binding>> {
    let mut bindings = Vec::new();
    for (key, (prefix, exchange)) in keys
        .iter()
        .filter_map(|key| Some((key, key.split_once(BINDING)?)))
    {
        if !OWN_EXCHANGES.contains(&exchange) {
            let members: Vec<String> = redis.get(cmd("SRANDMEMBER").arg(key).arg(1000)).await?;
            bindings.extend(
                members
                    .iter()
                    .filter_map(|member| Binding::read(prefix, member)),
            );
        }
    }
    Ok(bindings)
}

#[derive(Default)]
pub struct Declared {
    search: Search,
    /// When the last search ended, and the keys that it found.
    keys: Option<(i64, BTreeSet<String>)>,
    pub bindings: Vec<Binding>,
}

impl Declared {
    /// Among millions of keys a search takes several readings, and the last one's keys stand meanwhile. They are read
    /// anew each time, together with those of the `wanted` queues, so that a flushed database shows at once.
    pub async fn refresh(
        &mut self,
        redis: &Link,
        prefix: &str,
        wanted: &[&str],
        now: i64,
    ) -> Answer<()> {
        // Until a worker has declared its queue, there is nothing to remember.
        let is_current = self
            .keys
            .as_ref()
            .is_some_and(|(at, keys)| (0..SEARCH_EVERY).contains(&(now - at)) && !keys.is_empty());
        // A user who may not search still gets the waiting messages.
        if !is_current
            && self
                .search
                .go_on(redis, &format!("*{BINDING}*"))
                .await
                .unwrap_or(false)
        {
            self.keys = Some((now, std::mem::take(&mut self.search).found));
        }
        let mut keys = self
            .keys
            .as_ref()
            .map(|(_, keys)| keys.clone())
            .unwrap_or_default();
        keys.extend(
            wanted
                .iter()
                .map(|queue| format!("{prefix}{BINDING}{queue}")),
        );
        self.bindings = read(redis, &keys)
            .await?
            .into_iter()
            .filter(|binding| binding.prefix == prefix)
            .collect();
        Ok(())
    }

    pub fn has(&self, queue: &str) -> bool {
        self.bindings.iter().any(|binding| binding.queue == queue)
    }

    pub fn are_all_among(&self, queues: &[&str]) -> bool {
        self.keys.is_some()
            && !self.bindings.is_empty()
            && self
                .bindings
                .iter()
                .all(|own| queues.contains(&own.queue.as_str()))
    }

    /// A queue has a list for each priority from 0 to 9 that the application uses.
    pub fn lists(&self, queue: &str) -> Vec<String> {
        let known = self
            .bindings
            .iter()
            .filter(|binding| binding.queue == queue)
            .map(|binding| binding.separator.as_str());
        let separators = if self.has(queue) {
            BTreeSet::from_iter(known)
        } else {
            SEPARATORS.into()
        };
        let others = separators
            .into_iter()
            .flat_map(|separator| (1..=9).map(move |step| format!("{queue}{separator}{step}")));
        [queue.to_owned()]
            .into_iter()
            .chain(others.filter(|list| !self.has(list)))
            .collect()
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
        let binding = Binding::read("", member).unwrap();
        assert_eq!(
            (&binding.queue[..], &binding.separator[..]),
            (queue, separator)
        );
    }
}
