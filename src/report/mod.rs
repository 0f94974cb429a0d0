//! Read-only reports on the ledger: statistics, audit findings, decision diffs and receipt lookup.

mod counts;
mod detection;
mod diff;
mod findings;
mod reference;
mod response_times;
mod reviews;
mod stats;

pub use counts::{DecisionCounts, find_confidence_bucket};
pub use detection::{DetectionCounts, DetectionReport, is_urgent_by_labels};
pub use diff::{DecisionDiff, diff_decisions};
pub use findings::Finding;
pub use reference::{describe_unknown_repo, resolve_receipt_ref};
pub use stats::{Stats, list_finding_receipts};
