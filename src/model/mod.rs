//! Produces a verdict for an issue. Callers supply the examples and the usage so far; models never read the ledger.

mod budgets;
pub mod builtin;
mod chain;
pub mod chat;
mod cooldowns;
mod input;
mod provider;

pub use budgets::Budgets;
pub use chain::{ChainResult, ModelChain, Suspension};
pub use cooldowns::Cooldowns;
pub use input::{IssueContext, ModelInput, ModelResponse, Prediction, SimilarIssue};
pub use provider::{BUILTIN, Model, Protocol, Provider, collect_budgets};
