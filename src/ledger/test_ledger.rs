//! A ledger about one issue, in a temporary directory, for unit tests.

use tempfile::TempDir;

use super::{
    Action, ActionEvent, ApprovalDetail, Decision, IssueVersion, Ledger, LedgerDirectory, Receipt, ReceiptSubject,
    Record, Review, ReviewDetail, UndoDetail,
};
use crate::{
    domain::{IssueNumber, RepoName, RepoOrigin, Seq, Time},
    system::clock::Clock,
};

pub const ISSUE: IssueNumber = IssueNumber(7);

pub struct TestLedger {
    pub ledger: Ledger,
    _directory: TempDir,
}

impl TestLedger {
    /// Returns the ledger, and its first receipt: a decision.
    pub fn with_decision(decision: Decision) -> (Self, Seq) {
        let directory = tempfile::tempdir().unwrap();
        let ledger =
            Ledger::new(LedgerDirectory(directory.path().into()), None, Clock::from_fixed_time(Time(1_800_000_000)));
        ledger.prepare_for_writes().unwrap();
        let this = Self { ledger, _directory: directory };
        let seq = this.append(decision);
        (this, seq)
    }

    pub fn append(&self, record: impl Into<Record>) -> Seq {
        let subject = ReceiptSubject::from_repo(&RepoName::from_github_path("acme/widget"), RepoOrigin::Forge(1));
        let receipt = Receipt::new(self.ledger.clock.now(), subject.with_issue(ISSUE, None), record);
        self.ledger.append(vec![receipt.into()], Seq::MAX).unwrap()[0].seq
    }

    /// The reviewer has seen no comment.
    pub fn append_review(&self, decision: Seq, detail: ReviewDetail) -> Seq {
        let seen = IssueVersion { last_comment: Some(0), ..IssueVersion::default() };
        self.append(Review {
            decision,
            by: None,
            via: None,
            words_hash: None,
            comment: None,
            issue_version: seen,
            detail,
        })
    }

    /// An approval that has something to send.
    pub fn append_approval(&self, decision: Seq) -> Seq {
        let approval = ApprovalDetail { send: true, ..ApprovalDetail::default() };
        self.append_review(decision, ReviewDetail::Approved(approval.into()))
    }

    /// An undo that has something to send.
    pub fn append_undo(&self, decision: Seq, review: Seq) -> Seq {
        self.append_review(decision, ReviewDetail::Undone(UndoDetail { review, send: true, message: None }))
    }

    pub fn append_action(&self, decision: Seq, review: Seq, event: ActionEvent) -> Seq {
        self.append(Action { decision, review, event, ..Action::default() })
    }
}
