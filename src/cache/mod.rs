//! The last fetched state of each repository. Deleting the cache loses no data; the next scan fetches it again.

mod embeddings;
mod entry;
mod files;
mod persistence;
mod purge;
mod redaction;
mod repository;
mod store;
mod thread_file;
mod thread_summary;
mod update;

pub use embeddings::{EMBEDDING_LENGTH, Embeddings};
pub use entry::{CachedIssue, RemovalReason};
pub use redaction::Redaction;
pub use repository::RepositoryCache;
pub use store::CacheStore;
pub use thread_summary::{CommentRef, ThreadSummary};
