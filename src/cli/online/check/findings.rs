//! What a check has found.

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
    /// With its remedy.
    pub message: String,
}

/// What was found about one entry.
#[derive(Default)]
pub struct Findings {
    pub subject: String,
    pub found: Vec<Finding>,
    /// (a list parameter of the template, an item that it needs)
    pub lists: Vec<(&'static str, String)>,
}

impl Findings {
    pub fn about(subject: String) -> Self {
        Self {
            subject,
            ..Self::default()
        }
    }

    pub fn add(&mut self, level: Level, message: String) {
        self.found.push(Finding {
            level,
            subject: self.subject.clone(),
            message,
        });
    }

    /// What could not be looked at is an error: it has not been found sound.
    pub fn answered<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let remedy = |refused| {
            if refused {
                "; see the read-only policy in the manual"
            } else {
                ""
            }
        };
        answer
            .map_err(|failure| {
                self.add(
                    Level::Error,
                    format!("{failure}{}", remedy(failure.is_refusal())),
                )
            })
            .ok()
    }
}
