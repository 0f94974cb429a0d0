//! The append-only file of receipts, and the stored texts beside it.
//!
//! Each line holds the SHA-256 of the line before. The file is the source of truth: the [`Index`] is
//! rebuilt from it, and catches up with other processes whenever it is read.
//!
//! Each submodule imports only from those listed before it.

mod format;

mod storage;

mod index;

mod query;

mod reader;
mod verify;

mod local;

mod replica;

mod writer;

#[cfg(test)]
pub mod test_ledger;
#[cfg(test)]
mod tests;

pub use format::{
    chain::{Checkpoint, Corruption},
    issue_version::IssueVersion,
    note::{Note, NoteDetail, NoteEvent, RedactionDetail},
    receipt::{FORMAT_VERSION, PendingReceipt, Receipt, ReceiptSubject},
    receipt_text::ReceiptText,
    record::{Action, ActionEvent, Decision, Failure, Outcome, OutcomeEvent, ReceiptEvent, ReceiptKind, Record},
    review::{ApprovalDetail, Review, ReviewDetail, ReviewEvent, ReviewInterface, UndoDetail},
};
pub use index::{
    facets::Facets,
    history::IssueHistory,
    repositories::{RecordedRepo, RepoKey, Repositories},
    state::{DeliveryState, IssueState, ReviewState},
    table::{Index, parse_prompt_key},
};
pub use query::filter::ReceiptFilter;
pub use reader::ReadOnlyLedger;
pub use replica::bucket::{ClaimResult, Replica, ReplicaError};
pub use storage::{
    directory::{LedgerDirectory, LockKind},
    disk::{Disk, RealDisk},
    snapshot::{ScanOrder, Snapshot},
};
pub use verify::{VerificationReport, read_checkpoint, verify_ledger};
pub use writer::{failure::report_error, handle::Ledger, usage_journal::UsageJournal};
