//! The pure types that all other modules share. Nothing here reads a file, a socket or the clock.

mod changes;
mod conventions;
mod hash;
mod ids;
mod issue;
mod issue_event;
pub mod labels;
mod priority;
mod repo;
mod repo_ref;
mod repository_config;
pub mod secrets;
mod serde_text;
pub mod text;
mod time;
mod usage;
mod verdict;

pub use changes::{Changes, CloseReason};
pub use conventions::{LabelClassification, LabelConventions};
pub use hash::Hash;
pub use ids::{IssueNumber, Seq};
pub use issue::{Author, Comment, CommentId, Issue, IssueWithBody, ItemKind, MARKER_START, Thread, hash_issue_text};
pub use issue_event::{IssueChange, IssueEvent};
pub use labels::Label;
pub use priority::Priority;
pub use repo::{RepoName, RepoOrigin, Repository, Visibility};
pub use repo_ref::{RepoRef, parse_issue_ref, strip_host_prefix};
pub use repository_config::{Category, DEFAULT_CATEGORIES, DUPLICATE, RepositoryConfig, RepositoryConfigs};
pub use time::{DAY, HOUR, MINUTE, SECOND, Time, WEEK};
pub use usage::{Budget, Cooldown, FailedAttempt, FailureReason, ModelUsage, Usage};
pub use verdict::{Verdict, format_duplicate_reply};
