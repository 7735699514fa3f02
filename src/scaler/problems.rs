//! What goes wrong for one service during a tick.

use crate::failure::{Answer, FailureKind, noted};

#[derive(Clone, Default)]
pub struct Problems {
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl Problems {
    /// Returns the answer's value, or notes its failure as an error.
    pub fn note<T>(&mut self, answer: Answer<T>) -> Option<T> {
        noted(&mut self.errors, answer)
    }

    /// Does the same for a look-up, which can wait. So finding no room in a rate limit is only a warning.
    pub fn note_look_up<T>(&mut self, answer: Answer<T>) -> Option<T> {
        match &answer {
            Err(failure) if failure.kind == FailureKind::Deferred => {
                noted(&mut self.warnings, answer)
            }
            _ => self.note(answer),
        }
    }
}
