//! Stores an override as a tag, with a note of who set it.

use anyhow::anyhow;
use jiff::Timestamp;

use crate::aws::Aws;
use crate::config::ServiceConfig;
use crate::failure::Answer;
use crate::formats::tags::{NOTE, note_text};
use crate::units::Seconds;

pub const TERRAFORM: &str = "This is stored as a tag, which `terraform apply` removes unless the AWS provider lists it under ignore_tags.";

/// Returns the time that lies `length` from now.
pub fn after(length: Seconds) -> anyhow::Result<Timestamp> {
    Ok(Timestamp::from_second(
        Timestamp::now().as_second() + length.0 as i64,
    )?)
}

/// Returns a tag's value that says who is asking, and why.
pub async fn note(aws: &Aws, reason: Option<&str>) -> anyhow::Result<String> {
    let who = aws
        .caller()
        .await
        .ok()
        .or(std::env::var("USER").ok())
        .filter(|name| !name.is_empty());
    let parts: Vec<String> = reason
        .map(String::from)
        .into_iter()
        .chain(who.map(|who| format!("by {who}")))
        .collect();
    note_text(&parts.join(" - ")).map_err(|remedy| anyhow!("--reason: {remedy}"))
}

/// Stores an override and its note. Returns a sentence if only the note could not be stored.
pub async fn store(
    aws: &Aws,
    service: &ServiceConfig,
    key: &str,
    value: &str,
    note: &str,
) -> Answer<Option<String>> {
    aws.tag(service, key, Some(value)).await?;
    let noted = aws.tag(service, &format!("{key}{NOTE}"), Some(note)).await;
    Ok(noted
        .err()
        .map(|failure| format!("Your name and reason were not stored: {failure}.")))
}
