//! The errors of forge requests.

use crate::domain::Time;

/// The result of a forge request.
pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// The class of a failure, which determines whether it is retried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeErrorKind {
    /// Deleted, blocked, or hidden from this token.
    NotFound,
    /// An issue was transferred to another repository.
    Moved,
    Unauthorized,
    /// A rejection that a retry does not change.
    Forbidden,
    RateLimited {
        until: Time,
    },
    /// A network error, an invalid response or a server error.
    Unavailable,
}

/// A failed request. The message names the forge, the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ForgeError {
    pub kind: ForgeErrorKind,
    message: String,
}

impl ForgeError {
    /// Creates an error of `kind` with a user-facing `message`.
    pub fn new(kind: ForgeErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl ForgeErrorKind {
    /// The kind of the [`ForgeError`] in `error`, if it contains one.
    pub fn from_error(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<ForgeError>().map(|error| error.kind)
    }
}
