//! Loads documents into one configuration. Any document may use the pools and brokers of another, so those are read first.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::broker::{Server, SourceConfig, SourceKind};
use super::broker_scope::{BrokerScope, Definition, Origin};
use super::configuration::{Config, List, Problem};
use super::document::{Author, Document, Part};
use super::entry::items;
use super::invalid_service::InvalidService;
use super::names::last_part;
use super::pool::{InvalidMember, Pool};
use super::service::ServiceConfig;
use super::values::text;
use super::{broker, group, pool, service};
use crate::redact;

impl Config {
    /// Loads all valid entries of the documents. What cannot be read is listed in `problems`.
    pub fn load(documents: &[Document]) -> Self {
        let mut loader = Loader::default();
        let mut brokers = Vec::new();
        let parts = loader.parse_documents(documents, &mut brokers);
        let deployer_servers = loader.read_deployer_servers(&parts);

        let mut pools = Vec::new();
        let mut pool_places = Vec::new();
        for (origin, part) in &parts {
            for (pool, place) in loader.read_pools(&origin.to_string(), part) {
                pools.push(pool);
                pool_places.push(place);
            }
            brokers.extend(loader.read_brokers(origin, part, &deployer_servers));
        }

        for (origin, part) in &parts {
            let scope = BrokerScope {
                definitions: &brokers,
                origin,
            };
            let context = service::Context::new(&part.defaults, &pools, scope);
            loader.read_services(&origin.to_string(), part, &context);
            loader.read_groups(&origin.to_string(), part);
        }

        let pool_names = pool_names(&parts, &pools);
        for (pool, place) in pools.iter().zip(pool_places) {
            loader.finish_pool(pool, place, &pool_names);
        }
        loader.link_drains();
        loader.config.pools = pools;
        loader.config
    }
}

/// Returns the names of all pools, including those whose entries are invalid.
fn pool_names<'a>(parts: &'a [(Origin, Part)], valid_pools: &'a [Pool]) -> Vec<&'a str> {
    parts
        .iter()
        .flat_map(|(_, part)| part.pools.as_array().into_iter().flatten())
        .filter_map(|pool| pool["pool"].as_str())
        .chain(valid_pools.iter().map(|pool| pool.name.as_str()))
        .collect()
}

/// Returns where an entry stands, for messages: its document, its list, its index and, if that may be shown, its name.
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

/// Returns each word that may be an invalid broker's name. Without the key `broker`, the name may stand under a
/// mistyped key, or be a key itself.
fn possible_names(invalid_broker: &Value) -> Vec<String> {
    if let Ok(name) = text(&invalid_broker["broker"]) {
        return vec![name];
    }
    let pairs = invalid_broker.as_object().into_iter().flatten();
    pairs
        .flat_map(|(key, value)| text(value).into_iter().chain([key.clone()]))
        .collect()
}

/// Something that only one entry may have, such as a target or a queue.
struct Claim {
    /// The claimed thing, as messages name it.
    what: String,
    /// The source, if a queue is claimed.
    source: Option<Arc<SourceConfig>>,
    /// The account of a claimed queue. A bare name may mean any account's queue, so it clashes with each of that name.
    account: Option<String>,
}

impl Claim {
    fn new(what: String) -> Self {
        Self {
            what,
            source: None,
            account: None,
        }
    }

    /// Returns true if two claims with the same `what` may be to the same thing.
    fn clashes_with(&self, other: &Self) -> bool {
        self.source == other.source
            && (self.account.is_none() || other.account.is_none() || self.account == other.account)
    }
}

/// Returns a service's claims to its targets and its queues.
fn service_claims(service: &ServiceConfig) -> Vec<Claim> {
    let broker_suffix = match service.source().kind {
        SourceKind::Sqs => String::new(),
        _ => format!(" of broker {}", service.source().name),
    };
    let targets = service
        .targets()
        .map(|target| Claim::new(format!("service {}", target.address)));
    let queues = service.queues.iter().map(|queue| Claim {
        what: format!("queue {queue}{broker_suffix}"),
        source: Some(queue.source.clone()),
        account: queue.account.clone(),
    });
    targets.chain(queues).collect()
}

/// A configuration that is being loaded.
#[derive(Default)]
struct Loader {
    config: Config,
    /// What is already taken, with the place of the entry that has it.
    claims: HashMap<String, Vec<(Claim, String)>>,
    /// The entries and documents that cannot be read, each with the index of its problem.
    invalid_members: Vec<(InvalidMember, usize)>,
}

impl Loader {
    /// Returns the parts of the documents that can be parsed. Each other document is reported, and adds to `brokers`
    /// the names that it may define, so that no service takes a more distant broker in their place.
    fn parse_documents(
        &mut self,
        documents: &[Document],
        brokers: &mut Vec<Definition>,
    ) -> Vec<(Origin, Part)> {
        let mut all_parts = Vec::new();
        for document in documents {
            let origin = |part| Origin {
                document: document.name.clone(),
                part,
                author: document.author,
            };
            match document.parse() {
                Ok(parts) => all_parts.extend((0..).map(origin).zip(parts)),
                Err(message) => {
                    brokers.push(Definition {
                        origin: origin(0),
                        names: document.possible_broker_names(),
                        broker: None,
                    });
                    let problem = Problem {
                        list: None,
                        place: document.name.clone(),
                        message,
                    };
                    self.reject_member(problem, InvalidMember::from_document(document));
                }
            }
        }
        all_parts
    }

    /// Returns the servers of the valid brokers in the deployer's documents. Those that pair a secret with a URL or
    /// an authority are also added to the configuration's `pairings`.
    fn read_deployer_servers(&mut self, parts: &[(Origin, Part)]) -> Vec<Server> {
        let mut servers = Vec::new();
        for (origin, part) in parts {
            if origin.author != Author::Deployer {
                continue;
            }
            for broker in items(&part.brokers).iter().flat_map(broker::read) {
                let Some(server) = broker.server() else {
                    continue;
                };
                if server.secret.is_some() && (server.url.is_some() || server.ca.is_some()) {
                    self.config
                        .pairings
                        .push((origin.document.clone(), server.clone()));
                }
                servers.push(server.clone());
            }
        }
        servers
    }

    fn report(&mut self, list: List, place: String, message: String) {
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

    /// Returns the part's valid pools, each with its place, and reports the others.
    fn read_pools(&mut self, document: &str, part: &Part) -> Vec<(Pool, String)> {
        let mut valid = Vec::new();
        for (index, value) in items(&part.pools).iter().enumerate() {
            let place = place(document, "pools", index, value.get("pool"));
            let pool = pool::read(value).and_then(|pool| {
                self.claim(&place, [Claim::new(format!("pool {}", pool.name))])?;
                Ok(pool)
            });
            match pool {
                Ok(pool) => valid.push((pool, place)),
                Err(message) => self.report(List::Services, place, message),
            }
        }
        valid
    }

    /// Returns a definition for each of the part's brokers, and reports the invalid ones.
    fn read_brokers(
        &mut self,
        origin: &Origin,
        part: &Part,
        deployer_servers: &[Server],
    ) -> Vec<Definition> {
        let mut definitions = Vec::new();
        for (index, value) in items(&part.brokers).iter().enumerate() {
            let (names, broker) = match broker::read(value) {
                Ok(mut broker) => {
                    if origin.author == Author::Team {
                        broker.attribute_to_team(deployer_servers);
                    }
                    (vec![broker.name.clone()], Some(Arc::new(broker)))
                }
                Err(message) => {
                    self.report(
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

    /// Adds the part's valid services to the configuration, and reports the others.
    fn read_services(&mut self, document: &str, part: &Part, context: &service::Context) {
        for (index, value) in items(&part.services).iter().enumerate() {
            let place = place(
                document,
                "services",
                index,
                value.get("service").or(value.get("group")),
            );
            let service = service::read(value, context).and_then(|service| {
                self.claim(&place, service_claims(&service))?;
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
                    let invalid = InvalidService::new(value, &part.defaults, problem.to_string());
                    self.config.invalid_services.push(invalid);
                    self.reject_member(problem, InvalidMember::from_entry(value, &part.defaults));
                }
            }
        }
    }

    /// Adds the part's valid groups to the configuration. The others are reported, and held where possible.
    fn read_groups(&mut self, document: &str, part: &Part) {
        for (index, value) in items(&part.groups).iter().enumerate() {
            let place = place(document, "groups", index, value.get("group"));
            let group = group::read(value).and_then(|group| {
                self.claim(
                    &place,
                    [Claim::new(format!(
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
                    self.report(List::Groups, place, message);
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
                problem.message += &format!(" (pool {} does not grow until then)", pool.name);
                invalid_member = Some(problem.place.clone());
            }
        }
        let mut names = Vec::new();
        let mut min_tasks = 0;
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
            min_tasks += member.whole_bounds().min;
        }
        if min_tasks > pool.max_tasks {
            let names = names.join(", ");
            let limit = pool.max_tasks;
            let message = format!(
                "the min_tasks of {names} come to {min_tasks}, above max_tasks ({limit}); lower them, or raise it"
            );
            self.report(List::Services, place, message);
        }
    }

    /// Grants an entry all of its claims, or none if one is taken. The first entry keeps its claim, so that a new
    /// document cannot switch off a running service.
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
