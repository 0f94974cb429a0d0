//! GitHub's REST API.

mod client;
mod operations;
mod sync;

pub use client::GitHub;
