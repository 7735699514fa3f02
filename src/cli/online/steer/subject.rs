//! Finds the service that a steering command is about, even if its entry has a mistake.

use serde_json::{Value, json};

use crate::cli::access::{choose, is_named, nameless_problem, stand_in};
use crate::config::{Address, Config, InvalidService, ServiceConfig};

/// A service to be steered.
pub struct Subject {
    /// The service's entry, or what could be made out of an invalid one.
    pub service: ServiceConfig,
    /// The mistake for which the scaler leaves the service alone.
    pub problem: Option<String>,
}

impl Subject {
    pub fn named(config: &Config, name: &str) -> anyhow::Result<Self> {
        let refusal = match choose(config, Some(name)) {
            Ok(service) => return Ok(Self::valid(service)),
            Err(refusal) => refusal,
        };
        let mut matching = Self::all(config);
        matching.retain(|subject| {
            let address = &subject.service.address;
            is_named(address.scope(), address.name(), name)
        });
        if matching.len() > 1 {
            let names = Vec::from_iter(
                matching
                    .iter()
                    .map(|subject| subject.service.address.to_string()),
            );
            anyhow::bail!("choose one service: {}", names.join(", "));
        }
        if let Some(subject) = matching.pop() {
            return Ok(subject);
        }
        let Some(problem) = nameless_problem(config) else {
            return Err(refusal);
        };
        Self::from_full_name(config, name, problem).ok_or_else(|| {
            anyhow::anyhow!("{refusal}; to steer a service that is listed there, name it as CLUSTER/NAME or ec2:groups/NAME")
        })
    }

    /// Returns every service whose name can be read, each once.
    pub fn all(config: &Config) -> Vec<Self> {
        let mut subjects = Vec::from_iter(config.services.iter().map(Self::valid));
        for entry in &config.invalid_services {
            if let Some(subject) = Self::invalid(config, entry)
                && !subjects
                    .iter()
                    .any(|other| other.service.address == subject.service.address)
            {
                subjects.push(subject);
            }
        }
        subjects
    }

    fn valid(service: &ServiceConfig) -> Self {
        Self {
            service: service.clone(),
            problem: None,
        }
    }

    fn invalid(config: &Config, entry: &InvalidService) -> Option<Self> {
        let mut service = stand_in(entry)?;
        service.pool = config
            .pools
            .iter()
            .find(|pool| Some(pool.name.as_str()) == entry.pool())
            .cloned();
        Some(Self {
            service,
            problem: Some(entry.problem.clone()),
        })
    }

    /// Takes the user's word for a service that may be listed where the configuration cannot be read.
    fn from_full_name(config: &Config, name: &str, problem: String) -> Option<Self> {
        let (scope, name) = name.split_once('/')?;
        let entry = if scope == Address::Group(name.into()).scope() {
            json!({ "group": name })
        } else {
            json!({ "cluster": scope, "service": name })
        };
        Self::invalid(config, &InvalidService::new(&entry, &Value::Null, problem))
    }

    /// Says that the scaler leaves the service alone, if it does.
    pub fn caveat(&self) -> Option<String> {
        let problem = self.problem.as_ref()?;
        Some(format!(
            "The scaler leaves {} alone until this is corrected: {problem}",
            self.service.address
        ))
    }
}
