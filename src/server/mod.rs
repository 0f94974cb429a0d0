//! The HTTP server for the page and its API, and the static export of both.

mod access;
mod assets;
mod cards;
mod connections;
mod download;
mod export;
mod health;
mod history;
mod issues;
mod markdown;
mod notices;
mod parameters;
mod receipts;
mod request_context;
mod response;
mod reviews;
mod router;
mod sources;
mod state;
mod status;
#[cfg(test)]
mod typescript;
mod webhook;

pub use export::export_site;
pub use router::serve_http;
pub use state::Credentials;
