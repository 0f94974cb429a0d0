//! The gate: the only code that asks a forge to change anything.
//!
//! [`review`] validates and stores reviews. [`send`] then sends every stored review that
//! has no `action` yet, so an interrupted batch resumes.
//!
//! | To | See |
//! | --- | --- |
//! | review | `request`, `review`, `lookups`, `context`, `validation`, `approval`, `comment` |
//! | send | `send`, `send_delay`, `retry`, `job`, `delivery`, `claims`, `remaining_writes`, `undo` |

mod approval;
mod claims;
mod comment;
mod context;
mod delivery;
mod forge_state;
mod job;
mod lookups;
mod remaining_writes;
mod request;
mod retry;
mod review;
mod send;
mod send_delay;
mod undo;
mod validation;

pub use context::PreparedReview;
pub use request::{
    ApprovalComparison, ApprovalRequest, ReplySource, ReviewAction, ReviewError, ReviewRequest, Reviewer,
};
pub use review::{preview_reviews, store_reviews};
pub use send::send_reviews;
