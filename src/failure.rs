//! A call to AWS that did not succeed, in words for the operator.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The queue, service, group or hook is not there.
    Missing,
    /// The lifecycle action is over: completed, or timed out.
    NoActiveAction,
    /// AWS understood the request and will not do it, so asking again will not help.
    Refused,
    /// The fault is the host's: SSM cannot reach it, or the probe fails there.
    Unreachable,
    /// A rate limit left no room for the call in this run.
    Deferred,
    /// ECS protects no more tasks of a service than it wants.
    Blocked,
    /// ECS is already stopping the task.
    Stopping,
    /// The count was changed by someone else after it was read.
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

    /// Whether the fault may lie with one item of a batch, and not with the service that was called.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FailureKind::Refused | FailureKind::Unreachable)
    }
}

pub type Answer<T> = Result<T, Failure>;

/// Adds a failure to `errors`, unless it is there already.
pub fn noted<T>(errors: &mut Vec<String>, answer: Answer<T>) -> Option<T> {
    if let Err(Failure { message, .. }) = &answer
        && !errors.contains(message)
    {
        errors.push(message.clone());
    }
    answer.ok()
}
