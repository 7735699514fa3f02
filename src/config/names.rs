//! Queues and services, by name, URL or ARN.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::broker::{SourceConfig, SourceKind};
use super::kinds::{kind, text};
use super::values::name;

kind!(
    ClusterName(String),
    |value| ecs_reference("cluster", name(value)?),
    text()
);
kind!(
    ServiceName(String),
    |value| ecs_reference("service", name(value)?),
    text()
);
kind!(
    GroupName(String),
    |value| dimension(name(value)?, "the Auto Scaling group's name").and_then(without_colon),
    text()
);
kind!(
    Owner(String),
    |value| owner(name(value)?),
    serde_json::json!({ "type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$" })
);

/// CloudWatch takes only ASCII in a dimension, and one bad name would spoil a whole batch.
fn dimension(name: String, what: &str) -> Result<String, String> {
    let is_fit = name.len() <= 255 && name.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_fit {
        Ok(name)
    } else {
        Err(format!("write {what}, in ASCII"))
    }
}

fn without_colon(name: String) -> Result<String, String> {
    if name.contains(':') {
        Err("write the Auto Scaling group's name, not its ARN".into())
    } else {
        Ok(name)
    }
}

/// It goes into an alarm's query.
fn owner(name: String) -> Result<String, String> {
    if is_name(&name, 64) {
        Ok(name)
    } else {
        Err("write the team's name, with up to 64 letters, digits, - and _".into())
    }
}

/// The name at the end of an ECS ARN; a plain name is its own last part.
pub fn last_part(name_or_arn: &str) -> &str {
    name_or_arn.rsplit('/').next().unwrap_or(name_or_arn)
}

/// Accepts a name or an ARN of this kind of ECS resource. One impossible name would make ECS and
/// CloudWatch refuse the batches that it shares with other services.
pub fn ecs_reference(kind: &str, text: String) -> Result<String, String> {
    let is_arn = matches!(text.split(':').collect::<Vec<_>>()[..], ["arn", _, "ecs", _, _, resource]
        if resource.split_once('/').is_some_and(|(own_kind, _)| own_kind == kind));
    if is_name(if is_arn { last_part(&text) } else { &text }, 255) {
        return Ok(text);
    }
    Err(format!(
        "write the {kind}'s name (letters, digits, - and _) or its ARN"
    ))
}

fn is_name(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub name: String,
    /// Known from a URL or an ARN.
    pub account: Option<String>,
    pub region: Option<String>,
    pub url: Option<String>,
    pub source: Arc<SourceConfig>,
}

impl Queue {
    /// Reads the name of one of the source's queues, or for SQS also its URL or ARN.
    pub fn of(source: &Arc<SourceConfig>, name: String) -> Result<Self, String> {
        if source.kind == SourceKind::Sqs {
            return name.parse();
        }
        let name = dimension(super::values::name(&name.into())?, "the queue's name")?;
        Ok(Self {
            name,
            account: None,
            region: None,
            url: None,
            source: source.clone(),
        })
    }

    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl FromStr for Queue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let by = |separator| {
            text.trim_end_matches('/')
                .split(separator)
                .collect::<Vec<_>>()
        };
        let (name, account, region, url) = match (&by(':')[..], &by('/')[..]) {
            (&["arn", _, "sqs", region, account, name], _) => {
                (name, Some(account), Some(region), None)
            }
            (_, &["https:" | "http:", "", host, account, name]) if !host.contains('@') => (
                name,
                Some(account),
                region_of(host),
                Some(text.trim_end_matches('/')),
            ),
            _ => (text, None, None, None),
        };
        let is_account =
            |text: &str| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_region = region.is_none_or(|region| is_name(region, 32));
        if !is_region
            || !is_name(name.strip_suffix(".fifo").unwrap_or(name), 80)
            || !account.is_none_or(is_account)
        {
            return Err(
                "write a queue's name, its URL (https://HOST/ACCOUNT/NAME) or its ARN".into(),
            );
        }
        let owned = |part: Option<&str>| part.map(str::to_owned);
        Ok(Self {
            name: name.into(),
            account: owned(account),
            region: owned(region),
            url: owned(url),
            source: SourceConfig::sqs(),
        })
    }
}

fn region_of(host: &str) -> Option<&str> {
    let labels: Vec<&str> = host.split('.').collect();
    labels.windows(3).find_map(|labels| match *labels {
        ["sqs" | "sqs-fips", region, "amazonaws" | "api" | "vpce"]
        | [region, "queue", "amazonaws"] => Some(region),
        ["queue", "amazonaws", _] => Some("us-east-1"),
        _ => None,
    })
}
