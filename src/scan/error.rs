//! Errors whose message names the repository, so that a summary does not repeat it.

use crate::domain::{IssueNumber, RepoName};

/// Why a scan cannot continue with one repository.
#[derive(Debug, thiserror::Error)]
pub enum RepoError {
    #[error("{0} has no open issue #{1}")]
    NoOpenIssue(RepoName, IssueNumber),
    #[error("{0}#{1} was redacted, and is not triaged again until its body is edited")]
    Redacted(RepoName, IssueNumber),
    #[error("{0} is private, and its text is not sent to a provider unless you allow it: {1}")]
    NoModelAllowed(RepoName, String),
}

/// A private source was rejected, because it would make a public ledger private.
#[derive(Debug, thiserror::Error)]
pub enum PrivateSourceError {
    #[error(
        "{0} is private, and would make this public ledger private: pass another --ledger, or --private to continue"
    )]
    Forge(RepoName),
    #[error(
        "{0} counts as private, and would make this public ledger private: pass --public if it is public, another --ledger, or --private to continue"
    )]
    File(RepoName),
}
