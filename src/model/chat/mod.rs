//! The client for OpenAI-compatible endpoints: builds requests, sends them, and parses the responses.

mod connection;
mod conversation;
mod json_extraction;
mod request;
mod response;
mod verdict_parser;

pub(super) use connection::{BYTES_PER_TOKEN, Connection};
pub(super) use conversation::{Conversation, NextAction};
pub(super) use response::{ErrorScope, ProviderError};
pub use verdict_parser::parse_verdict;
