//! Documents into one configuration. Any document may use the pools and brokers of another, so those are read first.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::document::{Document, Part};
use super::entry::{items, place};
use super::values::count;
use super::{Config, List, Problem, broker, group, limits, pool, service};
use crate::control::Pool;

pub fn load(documents: &[Document]) -> Config {
    let mut loader = Loader::default();
    let mut parts: Vec<(&str, Part)> = Vec::new();
    for document in documents {
        match document.parse() {
            Ok(own) => parts.extend(own.into_iter().map(|part| (document.name.as_str(), part))),
            Err(message) => loader.config.problems.push(Problem { list: None, place: document.name.clone(), message }),
        }
    }
    let (mut pools, mut places, mut brokers) = (Vec::new(), Vec::new(), Vec::new());
    for (document, part) in &parts {
        for (pool, place) in loader.named(document, "pool", &part.pools, pool::read, |pool| &pool.name) {
            pools.push(pool);
            places.push(place);
        }
        let own = loader.named(document, "broker", &part.brokers, broker::read, |broker| &broker.name);
        brokers.extend(own.into_iter().map(|(broker, _)| Arc::new(broker)));
    }
    let mut unaccounted = vec![0_u32; pools.len()];
    // An unreadable document may hold members of any pool that it names.
    for document in documents.iter().filter(|document| parts.iter().all(|(name, _)| *name != document.name)) {
        pools
            .iter()
            .zip(&mut unaccounted)
            .filter(|(pool, _)| document.text.contains(&pool.name))
            .for_each(|(pool, tasks)| *tasks = pool.max_tasks);
    }
    for (document, part) in &parts {
        for faulty in loader.services(document, part, &service::Context::new(&part.defaults, &pools, &brokers)) {
            for (pool, tasks) in pools.iter().zip(&mut unaccounted) {
                *tasks = tasks.saturating_add(may_hold(faulty, &part.defaults, pool, &pools));
            }
        }
        loader.groups(document, part);
    }
    for ((pool, place), unaccounted) in pools.iter().zip(places).zip(unaccounted) {
        loader.finish_pool(pool, place, unaccounted);
    }
    loader.config
}

/// The tasks of a pool that the service of a faulty entry may be running. Any of its keys may be the mistyped one.
fn may_hold(entry: &Value, defaults: &Value, pool: &Pool, pools: &[Pool]) -> u32 {
    let key = |name: &str| entry.get(name).unwrap_or(&defaults[name]);
    let values = [entry, defaults].into_iter().filter_map(Value::as_object).flat_map(|keys| keys.values());
    let is_member = match key("pool") {
        Value::Null => values.into_iter().any(|value| *value == pool.name),
        named => *named == pool.name || pools.iter().all(|other| *named != other.name),
    };
    let most = |value: &Value| count(limits::TASKS)(value).unwrap_or(pool.max_tasks);
    let second =
        Some(key("overflow_to")).filter(|second| !second.is_null()).map_or(0, |second| most(&second["max_tasks"]));
    // A default's maximum says nothing of an entry whose own may be mistyped.
    let own = if entry
        .as_object()
        .is_some_and(|keys| keys.keys().any(|key| strsim::damerau_levenshtein(key, "max_tasks") == 1))
    {
        pool.max_tasks
    } else {
        most(key("max_tasks"))
    };
    if is_member { own + second } else { 0 }
}

#[derive(Default)]
struct Loader {
    config: Config,
    /// What is already taken: in which account, where that is known, and by which entry.
    claims: HashMap<String, Vec<(Option<String>, String)>>,
}

impl Loader {
    fn complain(&mut self, list: List, place: String, message: String) {
        self.config.problems.push(Problem { list: Some(list), place, message });
    }

    /// The sound entries of a list of pools or brokers, each with its place.
    fn named<T>(
        &mut self,
        document: &str,
        kind: &str,
        list: &Value,
        read: fn(&Value) -> Result<T, String>,
        name: fn(&T) -> &String,
    ) -> Vec<(T, String)> {
        let mut sound = Vec::new();
        for (index, value) in items(list).iter().enumerate() {
            let place = place(document, &format!("{kind}s"), index, value.get(kind));
            match read(value)
                .and_then(|own| self.claim(&place, [(format!("{kind} {}", name(&own)), None)]).map(|()| own))
            {
                Ok(own) => sound.push((own, place)),
                Err(message) => self.complain(List::Services, place, message),
            }
        }
        sound
    }

    /// Returns the entries that cannot be read.
    fn services<'a>(&mut self, document: &str, part: &'a Part, context: &service::Context) -> Vec<&'a Value> {
        let mut faulty = Vec::new();
        for (index, value) in items(&part.services).iter().enumerate() {
            let place = place(document, "services", index, value.get("service").or(value.get("group")));
            let service = service::read(value, context).and_then(|service| {
                let of_broker = service.broker().map_or(String::new(), |broker| format!(" of broker {}", broker.name));
                let queues =
                    service.queues.iter().map(|queue| (format!("queue {queue}{of_broker}"), queue.account.clone()));
                self.claim(
                    &place,
                    service.targets().map(|target| (format!("service {}", target.id), None)).chain(queues),
                )?;
                Ok(service)
            });
            match service {
                Ok(service) => self.config.services.push(service),
                Err(message) => {
                    faulty.push(value);
                    self.complain(List::Services, place, message);
                }
            }
        }
        faulty
    }

    fn groups(&mut self, document: &str, part: &Part) {
        for (index, value) in items(&part.groups).iter().enumerate() {
            let place = place(document, "groups", index, value.get("group"));
            let group = group::read(value).and_then(|group| {
                self.claim(&place, [(format!("hook {} of group {}", group.hook, group.group), None)])?;
                Ok(group)
            });
            match group {
                Ok(group) => self.config.groups.push(group),
                Err(message) => {
                    self.config.held_groups.extend(group::salvage(value, &message));
                    self.complain(List::Groups, place, message);
                }
            }
        }
    }

    fn finish_pool(&mut self, pool: &Pool, place: String, unaccounted: u32) {
        let (mut names, mut least) = (Vec::new(), 0);
        for member in self.config.services.iter_mut().filter(|service| service.pool.as_ref() == Some(pool)) {
            member.pool = Some(Pool { unaccounted, ..pool.clone() });
            names.push(member.id.to_string());
            least += member.whole_bounds().min;
        }
        if least > pool.max_tasks {
            let (names, limit) = (names.join(", "), pool.max_tasks);
            let message =
                format!("the min_tasks of {names} come to {least}, above max_tasks ({limit}); lower them, or raise it");
            self.complain(List::Services, place, message);
        }
    }

    /// The first entry keeps its claim, so that a new document cannot switch off a running service.
    fn claim(&mut self, place: &str, things: impl IntoIterator<Item = (String, Option<String>)>) -> Result<(), String> {
        for (thing, account) in things {
            let owners = self.claims.entry(thing.clone()).or_default();
            // A bare name may mean any account's queue, so it clashes with each of that name.
            if let Some((_, owner)) =
                owners.iter().find(|(other, _)| other.is_none() || account.is_none() || *other == account)
            {
                let message = format!("{thing} is listed twice, first in {owner}; remove one of the two");
                self.claims.values_mut().for_each(|owners| owners.retain(|(_, owner)| owner != place));
                return Err(message);
            }
            owners.push((account, place.to_owned()));
        }
        Ok(())
    }
}
