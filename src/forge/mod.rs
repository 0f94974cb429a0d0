//! The clients for GitHub and Forgejo. Their paths, status codes and error texts do not leave this module.

mod api;
pub mod api_types;
mod connection;
mod error;
mod forgejo;
mod github;
mod registry;

pub use api::{Forge, ForgeProfile, ForgeWrite, RecentEvents, RetryPolicy, SyncMode};
pub use connection::ForgeEndpoint;
pub use error::{ForgeError, ForgeErrorKind, Result};
pub use registry::ForgeRegistry;
