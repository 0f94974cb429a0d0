//! The decision against which a request is checked.

use anyhow::Result;

use super::Reviewer;
use crate::{
    app::App,
    domain::{RepoName, Seq, text},
    forge::ForgeProfile,
    ledger::{ReceiptSubject, Review, ReviewDetail},
    queue::IssueCatalog,
    triage::{IssueView, LaneReason, WritePlan},
};

const MAX_REVIEWER_NAME_CHARS: usize = 100;

/// A review that has passed validation, and is not stored yet.
pub struct PreparedReview {
    pub subject: ReceiptSubject,
    pub review: Review,
    pub comment: Option<String>,
    /// What an approval would write.
    pub plan: Option<WritePlan>,
}

/// One decision and its issue, against which a request is validated.
pub struct ReviewContext<'a> {
    pub app: &'a App,
    pub seq: Seq,
    pub view: IssueView<'a>,
    pub lane_reason: Option<LaneReason>,
    pub subject: ReceiptSubject,
    pub reviewer: &'a Reviewer,
}

impl<'a> ReviewContext<'a> {
    /// Loads decision `seq` and the current lane of its issue.
    pub fn new(app: &'a App, catalog: &'a IssueCatalog, seq: Seq, reviewer: &'a Reviewer) -> Result<Self> {
        let view = catalog.build_receipt_view(seq);
        let title = catalog.index.read_receipt(seq)?.subject.title;
        let subject = catalog.index.get_repo(seq).to_subject().with_issue(view.issue.number, title);
        Ok(Self { app, seq, lane_reason: view.compute_lane_reason(catalog.now)?, view, subject, reviewer })
    }

    /// Builds a review with `detail`, and with the fields that all reviews share.
    pub fn build_review(&self, detail: ReviewDetail) -> Result<Review> {
        Ok(Review {
            decision: self.seq,
            by: Some(text::to_single_line(&self.reviewer.name, MAX_REVIEWER_NAME_CHARS)),
            via: Some(self.reviewer.via),
            issue_version: self.view.compute_issue_version(&self.view.read_thread()?.unwrap_or_default()),
            words_hash: None,
            comment: None,
            detail,
        })
    }

    /// The profile of the issue's forge. Nothing is sent for an issue from a file, so its host need not be configured.
    pub fn find_forge_profile(&self) -> Result<&'a ForgeProfile> {
        let repo = self.view.index().get_repo(self.seq);
        let name = if repo.origin.is_file() { &RepoName::from_github_path(&repo.name().path) } else { repo.name() };
        Ok(self.app.forges.find_forge(name)?.profile())
    }

    /// Reads the comment text of `review`; `None` if it has none, or if it was redacted.
    pub fn read_review_comment(&self, review: Seq) -> Result<Option<String>> {
        let index = self.view.index();
        Ok(index.read_receipt_text(&index.read_receipt(review)?)?.and_then(|text| text.comment))
    }
}
