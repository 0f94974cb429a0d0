//! Errors whose kind and hint stay separate from their message, so that no caller has to parse text.

use std::{error::Error, fmt, io};

/// A failure, with advice that helps only at a terminal because it names a flag or a command.
#[derive(Debug, thiserror::Error)]
#[error("{message} ({hint})")]
pub struct HintedError {
    message: String,
    hint: &'static str,
    source: Box<dyn Error + Send + Sync>,
}

/// Like `anyhow::Context`, with a hint.
pub trait HintContext<T> {
    /// Wraps the error in a [`HintedError`].
    fn with_hint(self, message: impl FnOnce() -> String, hint: &'static str) -> anyhow::Result<T>;
}

impl<T, E: Into<Box<dyn Error + Send + Sync>>> HintContext<T> for Result<T, E> {
    fn with_hint(self, message: impl FnOnce() -> String, hint: &'static str) -> anyhow::Result<T> {
        self.map_err(|source| HintedError { message: message(), hint, source: source.into() }.into())
    }
}

/// The categories of failure that callers handle differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// The ledger does not verify.
    Corruption,
    /// The bucket failed or refused, which says nothing about the local directory.
    Replica,
    Other,
}

/// An error in a form that can be stored, compared and displayed later.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct ErrorReport {
    pub kind: FailureKind,
    /// The error and its causes, without the hint.
    pub message: String,
    /// Advice for a terminal, which the page omits.
    pub hint: Option<&'static str>,
}

impl ErrorReport {
    /// A report of kind [`FailureKind::Other`].
    pub fn new(message: String, hint: Option<&'static str>) -> Self {
        Self { kind: FailureKind::Other, message, hint }
    }

    /// Joins the messages of `error` and its causes, and takes the outermost hint.
    pub fn from_error(kind: FailureKind, error: &anyhow::Error) -> Self {
        let mut messages = Vec::new();
        let mut hint = None;
        for cause in error.chain() {
            match cause.downcast_ref::<HintedError>() {
                Some(hinted) => {
                    messages.push(hinted.message.clone());
                    hint = hint.or(Some(hinted.hint));
                }
                None => messages.push(format_without_os_code(cause)),
            }
        }
        Self { kind, message: messages.join(": "), hint }
    }
}

impl fmt::Display for ErrorReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.hint {
            Some(hint) => write!(f, "{} ({hint})", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The error's own message, without the number that `io::Error` appends for an OS error.
pub fn format_without_os_code(error: &(dyn Error + 'static)) -> String {
    let message = error.to_string();
    match error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error) {
        Some(code) => message.trim_end_matches(&format!(" (os error {code})")).into(),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn report_separates_the_hint_and_drops_the_os_code() {
        let result = Err::<(), _>(io::Error::from_raw_os_error(13));
        let error = result.with_hint(|| "cannot write".into(), "give --ledger").context("scan").unwrap_err();
        assert_eq!(format!("{error:#}"), "scan: cannot write (give --ledger): Permission denied (os error 13)");
        let report = ErrorReport::from_error(FailureKind::Other, &error);
        assert_eq!(report, ErrorReport::new("scan: cannot write: Permission denied".into(), Some("give --ledger")));
    }
}
