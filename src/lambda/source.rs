//! Where a function's configuration comes from: `HEADROOM_CONFIG`, `HEADROOM_CONFIG_PATH`, or both.

use super::variable;
use crate::aws::Aws;
use crate::config::{Config, Document, List};

/// Seconds for which parameters are not read again.
const REFRESH: i64 = 170;

pub struct Source {
    inline: Option<Document>,
    path: Option<String>,
    read_at: Option<i64>,
    pub config: Config,
}

impl Source {
    pub fn from_env() -> Self {
        let inline = variable("HEADROOM_CONFIG").map(|text| Document { name: "HEADROOM_CONFIG".into(), text });
        Self { config: Config::load(inline.as_slice()), inline, path: variable("HEADROOM_CONFIG_PATH"), read_at: None }
    }

    /// Brings the configuration up to date, and returns what is wrong with it or with reading it.
    pub async fn refresh(&mut self, aws: &Aws, list: List, now: i64) -> Vec<String> {
        let mut errors = Vec::new();
        match &self.path {
            None if self.inline.is_none() => {
                errors.push("there is no configuration; set HEADROOM_CONFIG or HEADROOM_CONFIG_PATH".into())
            }
            Some(path) if self.read_at.is_none_or(|at| !(0..REFRESH).contains(&(now - at))) => {
                match aws.documents(path).await {
                    Ok(documents) => {
                        self.config = Config::load(&[self.inline.as_slice(), &documents].concat());
                        self.read_at = Some(now);
                    }
                    Err(failure) if self.read_at.is_some() => {
                        errors.push(format!("{failure}; the last good configuration stays in use"))
                    }
                    Err(failure) => errors.push(failure.message),
                }
            }
            _ => {}
        }
        errors.extend(self.config.problems_of(list).map(ToString::to_string));
        errors
    }
}
