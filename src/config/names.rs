//! Parses the names, URLs and ARNs of queues, clusters, services and groups.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::broker::{SourceConfig, SourceKind};
use super::key_types::{key_type, string_schema};
use super::values::name;

const MAX_DIMENSION_LENGTH: usize = 255;
const MAX_ECS_NAME_LENGTH: usize = 255;
const MAX_OWNER_LENGTH: usize = 64;
const MAX_QUEUE_NAME_LENGTH: usize = 80;
const MAX_REGION_LENGTH: usize = 32;
const ACCOUNT_DIGITS: usize = 12;

key_type!(
    ClusterName(String),
    |value| ecs_reference("cluster", name(value)?),
    string_schema()
);
key_type!(
    ServiceName(String),
    |value| ecs_reference("service", name(value)?),
    string_schema()
);
key_type!(
    GroupName(String),
    |value| dimension(name(value)?, "the Auto Scaling group's name").and_then(refuse_group_arn),
    string_schema()
);
key_type!(
    Owner(String),
    |value| owner(name(value)?),
    serde_json::json!({ "type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$" })
);

/// Accepts a name that can be a metric's dimension. CloudWatch takes only ASCII there, and one bad name would spoil a
/// whole batch.
fn dimension(name: String, what: &str) -> Result<String, String> {
    let is_valid = name.len() <= MAX_DIMENSION_LENGTH
        && name.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_valid {
        Ok(name)
    } else {
        Err(format!("write {what}, in ASCII"))
    }
}

/// Refuses a group's ARN, which differs from a name by its colons.
fn refuse_group_arn(name: String) -> Result<String, String> {
    if name.contains(':') {
        Err("write the Auto Scaling group's name, not its ARN".into())
    } else {
        Ok(name)
    }
}

/// Accepts a team's name. Its characters are limited because the name goes into an alarm's query.
fn owner(name: String) -> Result<String, String> {
    if is_identifier(&name, MAX_OWNER_LENGTH) {
        Ok(name)
    } else {
        Err("write the team's name, with up to 64 letters, digits, - and _".into())
    }
}

/// Returns the name at the end of an ECS ARN. A plain name is returned as it is.
pub fn last_part(name_or_arn: &str) -> &str {
    name_or_arn.rsplit('/').next().unwrap_or(name_or_arn)
}

/// Accepts a name or an ARN of this kind of ECS resource. One impossible name would make ECS and
/// CloudWatch refuse the batches that it shares with other services.
pub fn ecs_reference(kind: &str, text: String) -> Result<String, String> {
    let is_arn = matches!(text.split(':').collect::<Vec<_>>()[..], ["arn", _, "ecs", _, _, resource]
        if resource.split_once('/').is_some_and(|(resource_kind, _)| resource_kind == kind));
    if is_identifier(
        if is_arn { last_part(&text) } else { &text },
        MAX_ECS_NAME_LENGTH,
    ) {
        return Ok(text);
    }
    Err(format!(
        "write the {kind}'s name (letters, digits, - and _) or its ARN"
    ))
}

/// Returns true if the text has from 1 to `max_length` letters, digits, hyphens and underscores.
fn is_identifier(text: &str, max_length: usize) -> bool {
    (1..=max_length).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub name: String,
    /// The account, if the queue was given by its URL or ARN.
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

    /// Parses an SQS queue's name, URL or ARN.
    fn from_str(text: &str) -> Result<Self, String> {
        let trimmed = text.trim_end_matches('/');
        let arn_parts: Vec<&str> = trimmed.split(':').collect();
        let url_parts: Vec<&str> = trimmed.split('/').collect();
        let mut queue = Self {
            name: text.into(),
            account: None,
            region: None,
            url: None,
            source: SourceConfig::sqs(),
        };
        if let ["arn", _, "sqs", region, account, name] = arn_parts[..] {
            queue.name = name.into();
            queue.account = Some(account.into());
            queue.region = Some(region.into());
        } else if let ["https:" | "http:", "", host, account, name] = url_parts[..]
            && !host.contains('@')
        {
            queue.name = name.into();
            queue.account = Some(account.into());
            queue.region = region_of(host).map(String::from);
            queue.url = Some(trimmed.into());
        }
        if !is_valid_in_sqs(&queue) {
            return Err(
                "write a queue's name, its URL (https://HOST/ACCOUNT/NAME) or its ARN".into(),
            );
        }
        Ok(queue)
    }
}

/// Returns true if the queue's name, account and region have the forms that SQS allows.
fn is_valid_in_sqs(queue: &Queue) -> bool {
    let name = queue.name.strip_suffix(".fifo").unwrap_or(&queue.name);
    let is_account =
        |text: &str| text.len() == ACCOUNT_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_region = |text: &str| is_identifier(text, MAX_REGION_LENGTH);
    is_identifier(name, MAX_QUEUE_NAME_LENGTH)
        && queue.account.as_deref().is_none_or(is_account)
        && queue.region.as_deref().is_none_or(is_region)
}

/// Returns the region in the host name of an SQS endpoint, whether current, private or legacy.
fn region_of(host: &str) -> Option<&str> {
    let labels: Vec<&str> = host.split('.').collect();
    labels.windows(3).find_map(|labels| match *labels {
        ["sqs" | "sqs-fips", region, "amazonaws" | "api" | "vpce"]
        | [region, "queue", "amazonaws"] => Some(region),
        ["queue", "amazonaws", _] => Some("us-east-1"),
        _ => None,
    })
}
