//! Which broker a service means, where several documents use one name.
//!
//! Reading the wrong broker scales a service by somebody else's queue, and cuts its jobs off. So the nearest
//! definition counts, even if it has a mistake, and where the nearest ones differ the service gets none.

use std::fmt;
use std::sync::Arc;

use super::broker::SourceConfig;
use super::document::Author;
use crate::redact;

/// An entry of `brokers`.
pub struct Definition {
    pub origin: Origin,
    /// Of an entry with a mistake, each word that may be its name.
    pub names: Vec<String>,
    /// `None` if the entry, or its document, cannot be read.
    pub broker: Option<Arc<SourceConfig>>,
}

#[derive(Clone, PartialEq)]
pub struct Origin {
    pub document: String,
    /// Counts what stands between `---` lines.
    pub part: usize,
    pub author: Author,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            0 => write!(f, "{}", self.document),
            part => write!(f, "{}, part {}", self.document, part + 1),
        }
    }
}

/// All brokers, as the services of one place see them.
pub struct Scope<'a> {
    pub definitions: &'a [Definition],
    pub origin: &'a Origin,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    SamePart,
    SameDocument,
    /// Terraform and CDK store a team's entries as `PATH/services/NAME` and `PATH/brokers/NAME`.
    SameDeployment,
    Elsewhere,
}

impl Origin {
    fn distance_to_broker(&self, broker: &Self) -> Distance {
        let own_path = self
            .document
            .rsplit_once("/services/")
            .map(|(path, _)| path);
        let brokers_path = broker
            .document
            .rsplit_once("/brokers/")
            .map(|(path, _)| path);
        match (self == broker, self.document == broker.document) {
            (true, _) => Distance::SamePart,
            (_, true) => Distance::SameDocument,
            _ if own_path.is_some() && own_path == brokers_path => Distance::SameDeployment,
            _ => Distance::Elsewhere,
        }
    }
}

impl<'a> Scope<'a> {
    pub fn find(&self, name: &str) -> Result<&'a Arc<SourceConfig>, String> {
        let named = self.definitions.iter().filter(|definition| {
            definition
                .names
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        });
        let distance = |definition: &Definition| self.origin.distance_to_broker(&definition.origin);
        let least = named.clone().map(distance).min();
        let nearest: Vec<&Definition> = named
            .filter(|definition| Some(distance(definition)) == least)
            .collect();
        let is_exact = |definition: &&Definition| definition.names.iter().any(|own| own == name);
        // One that differs only in its capitals was probably meant, so it hides those further away.
        let nearest: Vec<&Definition> = nearest.into_iter().filter(is_exact).collect();
        let name = redact::name(name);
        let Some(first) = nearest.first() else {
            return Err(format!(
                "there is no broker {name}; correct its name, or list it under brokers"
            ));
        };
        if let Some(other) = nearest.iter().find(|other| other.broker != first.broker) {
            return Err(format!(
                "{} and {} each have a broker {name}, and they differ; rename one, or list yours in this document",
                first.origin.document, other.origin.document
            ));
        }
        first.broker.as_ref().ok_or_else(|| {
            format!(
                "broker {name} in {} has a mistake; correct that",
                first.origin.document
            )
        })
    }
}
