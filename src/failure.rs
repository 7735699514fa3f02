//! A call to AWS or to a broker that did not succeed, in words for the operator.

/// The result of a call.
pub type Answer<T> = Result<T, Failure>;

/// Returns the innermost source of an error, such as "connection refused".
#[cfg(feature = "aws")]
pub fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// Why a call failed. The code goes by the kind, and the operator reads the message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The queue, service, group or hook does not exist.
    Missing,
    /// The instance's lifecycle action has been completed already, or has timed out.
    NoActiveAction,
    /// The server understood the request and will not do it, so asking again will not help.
    Refused,
    /// SSM cannot reach the host, or the probe fails there.
    Unreachable,
    /// A rate limit left no room for the call in this run.
    Deferred,
    /// ECS will not protect the task, because its service has as many protected tasks as it wants.
    Blocked,
    /// ECS is already stopping the task.
    Stopping,
    /// Someone else changed the count after it was read.
    Superseded,
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Other, message)
    }

    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Missing, message)
    }

    /// Returns true if the server is working but rejects this request. For a batch, one item alone may be the cause.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FailureKind::Refused | FailureKind::Unreachable)
    }

    /// Adds the message to `errors`, unless it is there already.
    pub fn add_to(self, errors: &mut Vec<String>) {
        if !errors.contains(&self.message) {
            errors.push(self.message);
        }
    }
}

/// Returns the value of a successful answer. A failure is added to `errors` instead, unless it is there already.
pub fn noted<T>(errors: &mut Vec<String>, answer: Answer<T>) -> Option<T> {
    match answer {
        Ok(value) => Some(value),
        Err(failure) => {
            failure.add_to(errors);
            None
        }
    }
}
