//! The API of Forgejo and Gitea. It has no ETags, issue types, close reasons or author associations.

mod client;
mod operations;
mod sync;

pub use client::Forgejo;
