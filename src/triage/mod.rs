//! What an issue needs, and what an approval would write. These are functions of the ledger, the cache and a
//! given time: nothing here writes, reads the clock or makes a request.

mod approved_examples;
mod draft;
mod information_request;
mod lanes;
mod plan;
mod proposal;
mod sanitize;
#[cfg(test)]
mod tests;
mod view;

pub use approved_examples::list_reviewed;
pub use draft::{build_draft_reply, get_closing_reply};
pub use information_request::InformationRequest;
pub use lanes::{Lane, LaneReason};
pub use plan::{OmissionReason, PlanError, PlanInput, ReviewOverrides, WritePlan, plan_writes};
pub use proposal::{has_suggestion, plan_default_changes};
pub use sanitize::sanitize_markdown;
pub use view::IssueView;
