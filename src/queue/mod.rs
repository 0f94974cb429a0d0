//! The queue: each open issue with a decision, in the lane that says what it needs.

mod card;
mod card_actions;
mod catalog;
mod computed_fields;
mod filters;
mod listing;
mod query;

pub use card::Card;
pub use card_actions::{CardAction, list_allowed_actions};
pub use catalog::{ClientRole, IssueCatalog, RepoView};
pub use computed_fields::extend_line;
pub use filters::{QueueFilterArgs, ReceiptFilterArgs};
pub use listing::Queue;
pub use query::{QueueQuery, SortOrder};
