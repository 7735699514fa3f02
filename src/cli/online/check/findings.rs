//! What a check has found.

use std::fmt;

use serde::Serialize;

use crate::failure::Answer;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: String,
    /// The message says what is so, and then what to do.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        };
        write!(f, "{level}: {}: {}", self.subject, self.message)
    }
}

/// A resource that the functions' roles must be allowed to use.
pub struct Grant {
    /// The template's parameter that lists such resources.
    pub list: &'static str,
    pub resource: String,
}

/// What was found about one entry, and the grants that the entry needs.
#[derive(Default)]
pub struct Findings {
    subject: String,
    pub found: Vec<Finding>,
    pub grants: Vec<Grant>,
}

impl Findings {
    pub fn about(subject: String) -> Self {
        Self {
            subject,
            ..Self::default()
        }
    }

    pub fn add(&mut self, level: Level, message: impl Into<String>) {
        self.found.push(Finding {
            level,
            subject: self.subject.clone(),
            message: message.into(),
        });
    }

    pub fn add_all(&mut self, level: Level, messages: impl IntoIterator<Item = impl Into<String>>) {
        for message in messages {
            self.add(level, message);
        }
    }

    pub fn grant(&mut self, list: &'static str, resource: String) {
        self.grants.push(Grant { list, resource });
    }

    /// Returns the answer's value, or adds its failure as an error, since what could not be read has not been found sound.
    pub fn answered<T>(&mut self, answer: Answer<T>) -> Option<T> {
        match answer {
            Ok(value) => return Some(value),
            Err(failure) if failure.is_refusal() => self.add(
                Level::Error,
                format!("{failure}; see the read-only policy in the manual"),
            ),
            Err(failure) => self.add(Level::Error, failure.message),
        }
        None
    }
}
