//! Text to validated settings. A bad entry becomes a [`Problem`] and leaves the others alone.

mod document;
mod entry;
mod group;
pub mod limits;
mod names;
mod pool;
mod rules;
mod schedule;
#[cfg(test)]
mod schema;
mod service;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{HashMap, HashSet};
use std::fmt;

pub use document::Document;
pub use group::{GroupConfig, HostCheck, OnDeadline, hook, path, process, signal};
pub use names::{Queue, ServiceId, last_part};
pub use pool::Pool;
pub use rules::guard;
pub use service::ServiceConfig;
pub use values::{count, duration, flag, number, parse_duration, parse_tick, share};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub services: Vec<ServiceConfig>,
    pub groups: Vec<GroupConfig>,
    /// Groups whose entries are at fault, but whose hooks must not time out.
    pub held_groups: Vec<GroupConfig>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Services,
    Groups,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// `None` when a whole document is at fault.
    pub list: Option<List>,
    /// The document, and the entry in it.
    pub place: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

impl Config {
    pub fn load(documents: &[Document]) -> Self {
        let mut loader = Loader::default();
        for document in documents {
            match document.parse() {
                Ok(parts) => parts.iter().for_each(|part| loader.add(&document.name, part)),
                Err(message) => {
                    loader.config.problems.push(Problem { list: None, place: document.name.clone(), message })
                }
            }
        }
        loader.join_pools();
        loader.config
    }

    /// While anything is wrong, a group that has gone missing may only be mistyped, so it is held too.
    pub fn succeed(&mut self, earlier: &Self) {
        let fault = self.problems_of(List::Groups).next().map(ToString::to_string);
        let known = earlier.groups.iter().chain(&earlier.held_groups);
        self.held_groups.extend(known.filter_map(|group| group.only_holding(fault.as_ref()?)));
        let mut hooks: HashSet<_> = self.groups.iter().map(|group| (group.group.clone(), group.hook.clone())).collect();
        self.held_groups.retain(|group| hooks.insert((group.group.clone(), group.hook.clone())));
    }

    /// Each function ignores the other's list.
    pub fn problems_of(&self, list: List) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |problem| problem.list.is_none_or(|own| own == list))
    }
}

#[derive(Default)]
struct Loader {
    config: Config,
    /// With their places.
    pools: Vec<(Pool, String)>,
    places: Vec<String>,
    /// What is already taken: in which account, where that is known, and by which entry.
    claims: HashMap<String, Vec<(Option<String>, String)>>,
}

impl Loader {
    fn add(&mut self, document: &str, part: &document::Part) {
        let defaults = service::Defaults::new(&part.defaults);
        for (index, value) in entry::items(&part.services).iter().enumerate() {
            let place = entry::place(document, "services", index, value.get("service").or(value.get("group")));
            let service = service::read(value, &defaults).and_then(|service| {
                let queues = service.queues.iter().map(|queue| (format!("queue {queue}"), queue.account.clone()));
                self.claim(
                    &place,
                    service.targets().map(|target| (format!("service {}", target.id), None)).chain(queues),
                )?;
                Ok(service)
            });
            match service {
                Ok(service) => {
                    self.config.services.push(service);
                    self.places.push(place);
                }
                Err(message) => self.config.problems.push(Problem { list: Some(List::Services), place, message }),
            }
        }
        for (index, value) in entry::items(&part.pools).iter().enumerate() {
            let place = entry::place(document, "pools", index, value.get("pool"));
            match pool::read(value)
                .and_then(|pool| self.claim(&place, [(format!("pool {}", pool.name), None)]).map(|()| pool))
            {
                Ok(pool) => self.pools.push((pool, place)),
                Err(message) => self.config.problems.push(Problem { list: Some(List::Services), place, message }),
            }
        }
        for (index, value) in entry::items(&part.groups).iter().enumerate() {
            let place = entry::place(document, "groups", index, value.get("group"));
            let group = group::read(value).and_then(|group| {
                self.claim(&place, [(format!("hook {} of group {}", group.hook, group.group), None)])?;
                Ok(group)
            });
            match group {
                Ok(group) => self.config.groups.push(group),
                Err(message) => {
                    self.config.held_groups.extend(group::salvage(value, &message));
                    self.config.problems.push(Problem { list: Some(List::Groups), place, message });
                }
            }
        }
    }

    /// Any document may join a pool, so this comes last.
    fn join_pools(&mut self) {
        let Config { services, problems, .. } = &mut self.config;
        let mut complain = |place: &String, message| {
            problems.push(Problem { list: Some(List::Services), place: place.clone(), message })
        };
        let mut places = self.places.iter();
        services.retain_mut(|service| {
            let (Some(place), Some(joined)) = (places.next(), &mut service.pool) else { return true };
            let pool = self.pools.iter().find(|(pool, _)| pool.name == joined.name);
            match pool {
                Some((pool, _)) => *joined = pool.clone(),
                None => complain(
                    place,
                    format!("pool: there is no pool {}; correct its name, or list it under pools", joined.name),
                ),
            }
            pool.is_some()
        });
        for (pool, place) in &self.pools {
            let members = services.iter().filter(|service| service.pool.as_ref() == Some(pool));
            let (names, minimums): (Vec<_>, Vec<_>) =
                members.map(|member| (member.id.to_string(), member.whole_bounds().min)).unzip();
            let least: u32 = minimums.iter().sum();
            if least > pool.max_tasks {
                complain(
                    place,
                    format!(
                        "the min_tasks of {} come to {least}, above max_tasks ({}); lower them, or raise it",
                        names.join(", "),
                        pool.max_tasks
                    ),
                );
            }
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
