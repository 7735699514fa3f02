//! Finds the broker that a service means, where several documents use one name.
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
    /// The broker's name, or for an entry with a mistake, each word that may be its name.
    pub names: Vec<String>,
    /// The broker, or `None` if the entry or its document cannot be read.
    pub broker: Option<Arc<SourceConfig>>,
}

/// Where an entry was written, and by whom.
#[derive(Clone, PartialEq)]
pub struct Origin {
    pub document: String,
    /// The index of the document's part, where `---` lines divide the parts.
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

/// All definitions of brokers, with the origin of the services that look them up.
pub struct BrokerScope<'a> {
    pub definitions: &'a [Definition],
    pub origin: &'a Origin,
}

/// How far a broker's definition is from a service. The variants run from the nearest to the furthest.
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
        let service_deployment = self
            .document
            .rsplit_once("/services/")
            .map(|(path, _)| path);
        let broker_deployment = broker
            .document
            .rsplit_once("/brokers/")
            .map(|(path, _)| path);
        if self == broker {
            Distance::SamePart
        } else if self.document == broker.document {
            Distance::SameDocument
        } else if service_deployment.is_some() && service_deployment == broker_deployment {
            Distance::SameDeployment
        } else {
            Distance::Elsewhere
        }
    }
}

impl<'a> BrokerScope<'a> {
    /// Returns the nearest broker of this name. Fails if there is none, if it has a mistake, or if two that are equally
    /// near differ.
    pub fn find(&self, name: &str) -> Result<&'a Arc<SourceConfig>, String> {
        let named = self.definitions.iter().filter(|definition| {
            definition
                .names
                .iter()
                .any(|defined| defined.eq_ignore_ascii_case(name))
        });
        let distance = |definition: &Definition| self.origin.distance_to_broker(&definition.origin);
        let least_distance = named.clone().map(distance).min();
        // A name that differs only in its capitals was probably meant, so it hides the definitions further away.
        let nearest: Vec<&Definition> = named
            .filter(|definition| Some(distance(definition)) == least_distance)
            .filter(|definition| definition.names.iter().any(|defined| defined == name))
            .collect();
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
