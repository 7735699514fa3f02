//! Documents into one configuration. Any document may use the pools and brokers of another, so those are read first.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::broker::{Server, SourceConfig, SourceKind};
use super::directory::{Definition, Origin, Scope};
use super::document::{Author, Document, Part};
use super::entry::items;
use super::names::last_part;
use super::pool::{InvalidMember, Pool};
use super::values::text;
use super::whole::{Config, List, Problem};
use super::{broker, group, pool, service};
use crate::redact;

impl Config {
    pub fn load(documents: &[Document]) -> Self {
        load(documents)
    }
}

fn load(documents: &[Document]) -> Config {
    let mut loader = Loader::default();
    let (mut parts, mut brokers): (Vec<(Origin, Part)>, Vec<Definition>) = Default::default();
    for document in documents {
        let origin = |part| Origin {
            document: document.name.clone(),
            part,
            author: document.author,
        };
        match document.parse() {
            Ok(own) => parts.extend(
                own.into_iter()
                    .enumerate()
                    .map(|(index, part)| (origin(index), part)),
            ),
            Err(message) => {
                brokers.push(Definition {
                    origin: origin(0),
                    names: document.may_define_brokers(),
                    broker: None,
                });
                let problem = Problem {
                    list: None,
                    place: document.name.clone(),
                    message,
                };
                loader.reject_member(problem, InvalidMember::of_document(document));
            }
        }
    }
    let mut servers = deployers_servers(&parts);
    let deployers = Vec::from_iter(servers.iter().map(|(_, server)| server.clone()));
    servers.retain(|(_, server)| {
        server.secret.is_some() && (server.url.is_some() || server.ca.is_some())
    });
    loader.config.pairings = servers;
    let (mut pools, mut places) = (Vec::new(), Vec::new());
    for (origin, part) in &parts {
        for (pool, place) in loader.pools(&origin.to_string(), part) {
            pools.push(pool);
            places.push(place);
        }
        brokers.extend(loader.brokers(origin, part, &deployers));
    }
    for (origin, part) in &parts {
        let context = service::Context::new(
            &part.defaults,
            &pools,
            Scope {
                definitions: &brokers,
                origin,
            },
        );
        loader.services(&origin.to_string(), part, &context);
        loader.groups(&origin.to_string(), part);
    }
    let declared = parts
        .iter()
        .flat_map(|(_, part)| part.pools.as_array().into_iter().flatten());
    let names = Vec::from_iter(
        declared
            .filter_map(|pool| pool["pool"].as_str())
            .chain(pools.iter().map(|pool| &pool.name[..])),
    );
    for (pool, place) in pools.iter().zip(places) {
        loader.finish_pool(pool, place, &names);
    }
    loader.link_drains();
    loader.config
}

/// Returns the servers of the sound brokers in the deployer's own documents, each with its document's name.
fn deployers_servers(parts: &[(Origin, Part)]) -> Vec<(String, Server)> {
    parts
        .iter()
        .filter(|(origin, _)| origin.author == Author::Deployer)
        .flat_map(|(origin, part)| std::iter::repeat(origin).zip(items(&part.brokers)))
        .filter_map(|(origin, value)| {
            Some((
                origin.document.clone(),
                broker::read(value).ok()?.server()?.clone(),
            ))
        })
        .collect()
}

fn place(document: &str, list: &str, index: usize, name: Option<&Value>) -> String {
    let name = name.and_then(Value::as_str).map(|name| {
        if name.starts_with("arn:aws") {
            last_part(name)
        } else {
            name
        }
    });
    let name = name
        .filter(|name| redact::is_word(name))
        .map_or(String::new(), |name| format!(" ({name})"));
    format!("{document}, {list}[{index}]{name}")
}

/// Without the key `broker`, the name may stand under a mistyped key, or be a key itself.
fn possible_names(faulty_broker: &Value) -> Vec<String> {
    if let Ok(name) = text(&faulty_broker["broker"]) {
        return vec![name];
    }
    let pairs = faulty_broker.as_object().into_iter().flatten();
    pairs
        .flat_map(|(key, value)| text(value).into_iter().chain([key.clone()]))
        .collect()
}

/// Something that only one entry may have.
struct Claim {
    what: String,
    source: Option<Arc<SourceConfig>>,
    /// A bare name may mean any account's queue, so it clashes with each of that name.
    account: Option<String>,
}

impl Claim {
    fn of(what: String) -> Self {
        Self {
            what,
            source: None,
            account: None,
        }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.source == other.source
            && (self.account.is_none() || other.account.is_none() || self.account == other.account)
    }
}

#[derive(Default)]
struct Loader {
    config: Config,
    /// What is already taken, with the place of the entry that has it.
    claims: HashMap<String, Vec<(Claim, String)>>,
    /// The entries and documents that cannot be read, each with the index of its problem.
    invalid_members: Vec<(InvalidMember, usize)>,
}

impl Loader {
    fn complain(&mut self, list: List, place: String, message: String) {
        self.config.problems.push(Problem {
            list: Some(list),
            place,
            message,
        });
    }

    /// Reports an entry or a document that cannot be read, and remembers which pools it names.
    fn reject_member(&mut self, problem: Problem, member: InvalidMember) {
        self.invalid_members
            .push((member, self.config.problems.len()));
        self.config.problems.push(problem);
    }

    /// The sound ones, each with its place.
    fn pools(&mut self, document: &str, part: &Part) -> Vec<(Pool, String)> {
        let mut sound = Vec::new();
        for (index, value) in items(&part.pools).iter().enumerate() {
            let place = place(document, "pools", index, value.get("pool"));
            let pool = pool::read(value).and_then(|pool| {
                self.claim(&place, [Claim::of(format!("pool {}", pool.name))])?;
                Ok(pool)
            });
            match pool {
                Ok(pool) => sound.push((pool, place)),
                Err(message) => self.complain(List::Services, place, message),
            }
        }
        sound
    }

    fn brokers(&mut self, origin: &Origin, part: &Part, deployers: &[Server]) -> Vec<Definition> {
        let mut definitions = Vec::new();
        for (index, value) in items(&part.brokers).iter().enumerate() {
            let (names, broker) = match broker::read(value) {
                Ok(mut broker) => {
                    if origin.author == Author::Team {
                        broker.attribute_to_team(deployers);
                    }
                    (vec![broker.name.clone()], Some(Arc::new(broker)))
                }
                Err(message) => {
                    self.complain(
                        List::Services,
                        place(&origin.to_string(), "brokers", index, value.get("broker")),
                        message,
                    );
                    (possible_names(value), None)
                }
            };
            definitions.push(Definition {
                origin: origin.clone(),
                names,
                broker,
            });
        }
        definitions
    }

    fn services(&mut self, document: &str, part: &Part, context: &service::Context) {
        for (index, value) in items(&part.services).iter().enumerate() {
            let place = place(
                document,
                "services",
                index,
                value.get("service").or(value.get("group")),
            );
            let service = service::read(value, context).and_then(|service| {
                let of_broker = match service.source().kind {
                    SourceKind::Sqs => String::new(),
                    _ => format!(" of broker {}", service.source().name),
                };
                let queues = service.queues.iter().map(|queue| Claim {
                    what: format!("queue {queue}{of_broker}"),
                    source: Some(queue.source.clone()),
                    account: queue.account.clone(),
                });
                self.claim(
                    &place,
                    service
                        .targets()
                        .map(|target| Claim::of(format!("service {}", target.address)))
                        .chain(queues),
                )?;
                Ok(service)
            });
            match service {
                Ok(service) => self.config.services.push(service),
                Err(message) => {
                    let problem = Problem {
                        list: Some(List::Services),
                        place,
                        message,
                    };
                    self.reject_member(problem, InvalidMember::of_entry(value, &part.defaults));
                }
            }
        }
    }

    fn groups(&mut self, document: &str, part: &Part) {
        for (index, value) in items(&part.groups).iter().enumerate() {
            let place = place(document, "groups", index, value.get("group"));
            let group = group::read(value).and_then(|group| {
                self.claim(
                    &place,
                    [Claim::of(format!(
                        "hook {} of group {}",
                        group.hook, group.group
                    ))],
                )?;
                Ok(group)
            });
            match group {
                Ok(group) => self.config.groups.push(group),
                Err(message) => {
                    self.config
                        .held_groups
                        .extend(group::salvage(value, &message));
                    self.complain(List::Groups, place, message);
                }
            }
        }
    }

    /// Gives each scaled group the entries that drain it, which may stand in any document.
    fn link_drains(&mut self) {
        for service in &mut self.config.services {
            let drains = self.config.groups.iter();
            service.drains = drains
                .filter(|group| group.group == service.address.name() && group.waits_for_work())
                .cloned()
                .collect();
        }
    }

    /// Stops the pool's growth if it has an invalid member, and checks that its members' minimums fit into it.
    fn finish_pool(&mut self, pool: &Pool, place: String, all_pools: &[&str]) {
        let mut invalid_member = None;
        for (member, problem) in &self.invalid_members {
            if member.may_join(&pool.name, all_pools) {
                let problem = &mut self.config.problems[*problem];
                problem.message += &format!("; pool {} does not grow until then", pool.name);
                invalid_member = Some(problem.place.clone());
            }
        }
        let (mut names, mut least) = (Vec::new(), 0);
        for member in self
            .config
            .services
            .iter_mut()
            .filter(|service| service.pool.as_ref() == Some(pool))
        {
            member.pool = Some(Pool {
                invalid_member: invalid_member.clone(),
                ..pool.clone()
            });
            names.push(member.address.to_string());
            least += member.whole_bounds().min;
        }
        if least > pool.max_tasks {
            let (names, limit) = (names.join(", "), pool.max_tasks);
            let message = format!(
                "the min_tasks of {names} come to {least}, above max_tasks ({limit}); lower them, or raise it"
            );
            self.complain(List::Services, place, message);
        }
    }

    /// The first entry keeps its claim, so that a new document cannot switch off a running service.
    fn claim(
        &mut self,
        place: &str,
        claims: impl IntoIterator<Item = Claim>,
    ) -> Result<(), String> {
        let mut granted: Vec<String> = Vec::new();
        for claim in claims {
            let owners = self.claims.entry(claim.what.clone()).or_default();
            if let Some((_, owner)) = owners.iter().find(|(other, _)| claim.clashes_with(other)) {
                let message = format!(
                    "{} is listed twice, first in {owner}; remove one of the two",
                    claim.what
                );
                // Two entries can have the same place, so only what this call has added is taken back.
                for what in granted {
                    self.claims.entry(what).or_default().pop();
                }
                return Err(message);
            }
            granted.push(claim.what.clone());
            owners.push((claim, place.to_owned()));
        }
        Ok(())
    }
}
