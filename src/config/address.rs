//! The addresses of the targets that entries scale.

use std::fmt;

use super::names::last_part;

/// The target that an entry scales.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    EcsService(EcsService),
    /// An EC2 Auto Scaling group, by its name.
    Group(String),
    Workload(Workload),
}

/// Something in Kubernetes with a scale subresource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub namespace: String,
    /// The name of its QueueScaler, by which records and metrics know it.
    pub resource: String,
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// An ECS service. An ARN goes to ECS whole, so that one of another account or region finds nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EcsService {
    /// The cluster's name or ARN.
    pub cluster: String,
    /// The service's name or ARN.
    pub service: String,
}

impl EcsService {
    pub fn cluster_name(&self) -> &str {
        last_part(&self.cluster)
    }

    pub fn name(&self) -> &str {
        last_part(&self.service)
    }
}

impl Address {
    /// Returns the target's plain name, which metrics and records store as its service.
    pub fn name(&self) -> &str {
        match self {
            Self::EcsService(service) => service.name(),
            Self::Group(name) => name,
            Self::Workload(workload) => &workload.resource,
        }
    }

    /// Returns what the name is unique within, which metrics and records store as its cluster.
    pub fn scope(&self) -> &str {
        match self {
            Self::EcsService(service) => service.cluster_name(),
            // No ECS cluster can have this name.
            Self::Group(_) => "ec2:groups",
            Self::Workload(workload) => &workload.namespace,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.scope(), self.name())
    }
}

impl fmt::Display for EcsService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster_name(), self.name())
    }
}
