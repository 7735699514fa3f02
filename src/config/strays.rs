//! Members of a pool whose entries cannot be read. Their tasks still count, so this finds out where to look for them.

use serde_json::Value;

use super::document::Document;
use super::limits;
use super::names::{Address, ecs_reference};
use super::values::{count, text};
use crate::shown;

/// With more, they are not looked for.
const MOST_ADDRESSES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    /// For each target that it names, the places where that may be.
    pub targets: Vec<Vec<Address>>,
    /// What it may run, for when they cannot be found. `None` is any number.
    pub max_tasks: Option<u32>,
}

/// What can still be made out of a faulty entry or document: each key with the word that follows it.
pub struct Gist {
    pairs: Vec<(String, String)>,
    is_one_entry: bool,
}

impl Gist {
    pub fn of_document(document: &Document) -> Self {
        Self {
            pairs: document
                .words()
                .windows(2)
                .map(|pair| (pair[0].into(), pair[1].into()))
                .collect(),
            is_one_entry: false,
        }
    }

    pub fn of_entry(entry: &Value, defaults: &Value) -> Self {
        let mut pairs = Vec::new();
        let overrides = |key: &str| {
            entry
                .as_object()
                .is_some_and(|own| own.keys().any(|own| resembles(own, key)))
        };
        let unstated = defaults
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !overrides(key));
        // A schedule's maximum is not the entry's.
        for (key, value) in entry
            .as_object()
            .into_iter()
            .flatten()
            .chain(unstated)
            .filter(|(key, _)| !resembles(key, "schedules"))
        {
            gather(key, value, &mut pairs);
        }
        Self {
            pairs,
            is_one_entry: true,
        }
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.pairs
            .iter()
            .filter(move |(own, _)| resembles(own, key))
            .map(|(_, value)| value.as_str())
    }

    /// A pool that does not exist may be any pool, mistyped. But a document may have defined it itself.
    pub fn may_join(&self, pool: &str, all_pools: &[&str]) -> bool {
        self.values("pool")
            .any(|named| named == pool || (self.is_one_entry && !all_pools.contains(&named)))
    }

    pub fn stray(&self) -> Stray {
        let sound = |kind| {
            self.values(kind)
                .filter_map(move |name| ecs_reference(kind, name.into()).ok())
        };
        let mut clusters = Vec::from_iter(sound("cluster"));
        clusters.sort();
        clusters.dedup();
        let in_clusters = |name: String| {
            Vec::from_iter(
                clusters
                    .iter()
                    .map(|cluster| Address::of_service(cluster.clone(), name.clone())),
            )
        };
        let groups = self
            .values("group")
            .filter(|name| shown::is_name(name))
            .map(|name| vec![Address::of_group(name.into())]);
        let mut targets = Vec::from_iter(sound("service").map(in_clusters).chain(groups));
        if targets.iter().map(Vec::len).sum::<usize>() > MOST_ADDRESSES {
            targets.clear();
        }
        let maximums: Option<Vec<u32>> = self
            .values("max_tasks")
            .map(|tasks| count(limits::TASKS)(&tasks.into()).ok())
            .collect();
        let is_whole =
            |maximums: &Vec<u32>| self.is_one_entry && maximums.len() >= targets.len().max(1);
        Stray {
            max_tasks: maximums
                .filter(is_whole)
                .map(|maximums| maximums.iter().sum()),
            targets,
        }
    }
}

/// Within one entry, a plural is a slip too, and a bare word after `overflow_to` can only be a service.
fn gather(key: &str, value: &Value, pairs: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| gather(key, value, pairs)),
        Value::Array(items) => items.iter().for_each(|item| gather(key, item, pairs)),
        _ => {
            let key = match key {
                "pools" => "pool",
                _ if resembles(key, "overflow_to") => "service",
                _ => key,
            };
            pairs.extend(text(value).map(|text| (key.to_owned(), text)));
        }
    }
}

/// With one slip at most, as in `maxTasks` and `sevrice`. A list's name is not its entries' key.
fn resembles(written: &str, key: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    written.strip_suffix('s') != Some(key)
        && plain(written) != "mintasks"
        && strsim::damerau_levenshtein(&plain(written), &plain(key)) <= 1
}
