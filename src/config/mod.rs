//! Settings. A flag overrides the environment, which overrides `.env`, which overrides `triage-ledger.toml`.
//!
//! Each part is resolved when a command first needs it, so a wrong key does not stop `verify`.

mod file;
mod models;
mod repositories;
mod settings;
mod tokens;
mod variables;

pub use settings::{OWNER, Settings};
pub use tokens::AccessTokens;
pub use variables::Variables;
