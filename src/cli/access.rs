//! The flags that say where the configuration is, and which account to ask.

use std::path::{Path, PathBuf};

use anyhow::bail;
use serde_json::json;

use super::files::read_text;
#[cfg(feature = "cli")]
use crate::aws::Aws;
use crate::config::{
    Address, Author, Config, Document, InvalidService, List, ServiceConfig, last_part,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Configuration and account")]
pub struct Access {
    /// Configuration files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub config: Vec<PathBuf>,
    /// An SSM path with a configuration document in each parameter [default: $HEADROOM_CONFIG_PATH, if there is no --config]
    #[arg(long, value_name = "PATH")]
    pub config_path: Option<String>,
    #[command(flatten)]
    account: Account,
}

#[derive(clap::Args)]
pub struct Account {
    /// The AWS profile
    #[arg(long)]
    profile: Option<String>,
    /// The AWS region
    #[arg(long)]
    region: Option<String>,
}

#[cfg(feature = "cli")]
impl Account {
    pub async fn connect(&self) -> anyhow::Result<Aws> {
        Aws::connect(self.profile.as_deref(), self.region.as_deref()).await
    }
}

impl Access {
    #[cfg(feature = "cli")]
    pub async fn connect(&self) -> anyhow::Result<Aws> {
        self.account.connect().await
    }

    /// Returns the profile that the credentials come from, if one was named.
    #[cfg(feature = "cli")]
    pub fn profile(&self) -> Option<String> {
        // Keys in the environment win over AWS_PROFILE, though not over --profile.
        let from_variable =
            variable("AWS_PROFILE").filter(|_| variable("AWS_ACCESS_KEY_ID").is_none());
        self.account.profile.clone().or(from_variable)
    }

    /// Returns the SSM path at which the deployment keeps its configuration, if one was named.
    #[cfg(feature = "cli")]
    pub fn stored_path(&self) -> Option<String> {
        self.config_path
            .clone()
            .or_else(|| variable("HEADROOM_CONFIG_PATH"))
    }

    /// Returns the words of the flags that were given, so that a suggested command can repeat them.
    #[cfg(feature = "cli")]
    pub fn flags(&self) -> Vec<String> {
        let mut words = Vec::new();
        for file in &self.config {
            words.extend(["--config".into(), file.display().to_string()]);
        }
        for (flag, value) in [
            ("--config-path", &self.config_path),
            ("--profile", &self.account.profile),
            ("--region", &self.account.region),
        ] {
            if let Some(value) = value {
                words.extend([flag.into(), value.clone()]);
            }
        }
        words
    }

    pub fn has_config(&self) -> bool {
        !self.config.is_empty() || self.config_path.is_some()
    }

    /// Refuses to write over the configuration, or over any of `also`.
    pub fn guard_inputs(&self, output: Option<&Path>, also: &[PathBuf]) -> anyhow::Result<()> {
        let Some(output) = output.and_then(|path| path.canonicalize().ok()) else {
            return Ok(());
        };
        match self
            .config
            .iter()
            .chain(also)
            .find(|input| input.canonicalize().is_ok_and(|input| input == output))
        {
            Some(input) => bail!(
                "{} is an input, and would be overwritten; write to another file",
                input.display()
            ),
            None => Ok(()),
        }
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let from_variable = variable("HEADROOM_CONFIG_PATH").filter(|_| !self.has_config());
        if !self.has_config() && from_variable.is_none() {
            bail!(
                "there is no configuration; pass --config FILE or --config-path PATH, or set HEADROOM_CONFIG_PATH"
            );
        }
        let mut documents = Vec::new();
        for path in &self.config {
            documents.push(Document {
                author: Author::Deployer,
                name: path.display().to_string(),
                text: read_text(path, Document::READ_LIMIT)?,
            });
        }
        if let Some(path) = self.config_path.as_ref().or(from_variable.as_ref()) {
            #[cfg(not(feature = "cli"))]
            bail!(
                "the demo is built without AWS, so it cannot read {path}; use `cargo run -- simulate`"
            );
            #[cfg(feature = "cli")]
            documents.extend(self.connect().await?.documents(path).await?);
        }
        Ok(Config::load(&documents))
    }

    /// With only one team's services, and the drainer's entries for their groups.
    #[cfg(feature = "cli")]
    pub async fn config_of(&self, owner: Option<&str>) -> anyhow::Result<Config> {
        let mut config = self.config().await?;
        let Some(owner) = owner else {
            return Ok(config);
        };
        let owners: std::collections::BTreeSet<String> = config
            .services
            .iter()
            .filter_map(|service| service.owner.clone())
            .collect();
        if !owners.contains(owner) {
            let known = if owners.is_empty() {
                "no entry has the key owner".into()
            } else {
                format!("there are {}", Vec::from_iter(owners).join(", "))
            };
            bail!("no service has the owner {owner}; {known}");
        }
        config
            .services
            .retain(|service| service.owner.as_deref() == Some(owner));
        config.groups.retain(|group| {
            config
                .services
                .iter()
                .any(|service| service.address == Address::Group(group.group.clone()))
        });
        Ok(config)
    }

    /// The service of that name, or the only one.
    pub async fn service(&self, name: Option<&str>) -> anyhow::Result<ServiceConfig> {
        let config = self.config().await?;
        choose(&config, name).cloned()
    }
}

/// An empty variable counts as one that is not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns a valid entry for the service of an invalid one, if its name can be read.
pub fn stand_in(invalid: &InvalidService) -> Option<ServiceConfig> {
    invalid.stand_in(|entry| {
        let document = Document {
            name: String::new(),
            text: json!({ "services": [entry] }).to_string(),
            author: Author::Team,
        };
        Config::load(&[document]).services.pop()
    })
}

/// Returns a problem of a document or an entry in which not even the services' names can be read.
pub fn nameless_problem(config: &Config) -> Option<String> {
    let document = config
        .problems_of(List::Services)
        .find(|problem| problem.list.is_none());
    let entry = config
        .invalid_services
        .iter()
        .find(|entry| stand_in(entry).is_none());
    document
        .map(ToString::to_string)
        .or(entry.map(|entry| entry.problem.clone()))
}

/// Refuses a name that no entry has, whether valid or not, and offers the nearest name if there is any.
fn refuse_unlisted(config: &Config, name: &str) -> anyhow::Result<()> {
    let stand_ins = Vec::from_iter(config.invalid_services.iter().filter_map(stand_in));
    let listed = config.services.iter().chain(&stand_ins);
    let addresses = Vec::from_iter(listed.map(|service| &service.address));
    if addresses
        .iter()
        .any(|address| is_named(address.scope(), address.name(), name))
    {
        return Ok(());
    }
    let likeness = |address: &Address| strsim::jaro_winkler(last_part(name), address.name());
    let Some(nearest) = addresses
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    else {
        return Ok(());
    };
    let refusal = format!("the configuration has no service {name}; did you mean {nearest}?");
    match nameless_problem(config) {
        Some(problem) => {
            bail!("{refusal} It may also be listed in a part that cannot be read: {problem}")
        }
        None => bail!(refusal),
    }
}

/// Returns the valid service of that name, or the only one if no name is given.
pub fn choose<'a>(config: &'a Config, name: Option<&str>) -> anyhow::Result<&'a ServiceConfig> {
    if let Some(name) = name {
        refuse_unlisted(config, name)?;
    }
    let is_meant = |service: &&ServiceConfig| {
        name.is_none_or(|name| is_named(service.address.scope(), service.address.name(), name))
    };
    let chosen: Vec<&ServiceConfig> = config.services.iter().filter(is_meant).collect();
    let problems: Vec<String> = config
        .problems_of(List::Services)
        .map(ToString::to_string)
        .collect();
    match chosen[..] {
        [service] if name.is_some() || problems.is_empty() => Ok(service),
        [] | [_] if !problems.is_empty() => bail!("{}", problems.join("\n")),
        [] => bail!("the configuration lists no service; add one under `services:`"),
        _ => {
            let names: Vec<String> = chosen
                .iter()
                .map(|service| service.address.to_string())
                .collect();
            bail!(
                "choose one service{}: {}",
                if name.is_none() {
                    " with --service"
                } else {
                    ""
                },
                names.join(", ")
            )
        }
    }
}

/// `name` is a service's name, `CLUSTER/NAME` or an ARN. A group's name may itself hold a slash.
pub fn is_named(cluster: &str, service: &str, name: &str) -> bool {
    let Some(before) = name.strip_suffix(service) else {
        return false;
    };
    let Some(before) = before.strip_suffix('/') else {
        return before.is_empty();
    };
    last_part(before) == cluster || before.ends_with(":service")
}
