//! One pass over the sources. Each source is fetched and compared with the ledger to build a plan. Executing the plan
//! records the outcomes of decided issues, and decides the pending issues.

mod error;
mod execute;
mod fetch;
pub mod identity;
mod listings;
mod options;
mod outcomes;
mod plan;
mod privacy;
mod redactions;
mod run;
mod summary;
mod writer;

pub use fetch::{cache_listing, fetch_repository};
pub use identity::list_repository_names;
pub use listings::read_listings;
pub use options::{ProgressCallback, ScanOptions};
pub use privacy::ensure_model_allowed;
pub use redactions::purge_cache;
pub use run::{read_source, scan_sources};
pub use summary::{ScanSummary, SourceReport};
