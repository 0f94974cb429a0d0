//! One issue as the queue shows it: its decision, why it is there, and what approving would do.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::{ClientRole, IssueCatalog, extend_line};
use crate::{
    domain::{Changes, CloseReason, DUPLICATE, Issue, Seq, Time},
    ledger::{Decision, Receipt, ReceiptText, Review},
    triage::{self, IssueView, Lane, LaneReason, PlanInput, ReviewOverrides, WritePlan},
};

/// The fields that the queue adds to a decision.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Card {
    #[serde(skip)]
    pub receipt: Receipt,
    #[serde(skip)]
    pub decision: Decision,
    pub lane: Lane,
    /// One sentence that explains the lane.
    pub why: String,
    /// The model's one-line summary.
    pub short: Option<String>,
    /// The draft, as it would be posted. For an overdue issue it is the closing note.
    pub reply: Option<String>,
    /// The writes of an approval without overrides.
    pub plan: WritePlan,
    /// The changes of an approval that requests information.
    pub asking: Changes,
    /// The proposed close reason of a duplicate or an overdue issue.
    pub closes_as: Option<CloseReason>,
    /// The card's group in the `suggested` lane.
    pub group: Option<String>,
    /// The review that an undo would revert.
    pub review: Option<Seq>,
    /// The issue's last review, on this decision or an earlier one, could not be sent.
    pub was_unsent: bool,
    /// What a retry would send, if the last review is an approval that failed.
    pub retry: Option<FailedApproval>,
    /// `None` if the issue is not cached.
    pub issue: Option<IssueDetails>,
}

/// The writes of an approval that could not be sent.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FailedApproval {
    pub changes: Changes,
    pub comment: Option<String>,
    pub close: Option<CloseReason>,
}

impl FailedApproval {
    fn find_for_decision(
        catalog: &IssueCatalog,
        view: &IssueView,
        decision: Seq,
        role: ClientRole,
    ) -> Result<Option<Self>> {
        let last_review = view.state.find_last_review(decision);
        let Some(failed) = last_review.filter(|review| review.undo.is_none() && !review.is_effective()) else {
            return Ok(None);
        };
        let index = catalog.index;
        let text = if catalog.may_show_texts(failed.seq, role) {
            index.read_receipt_text(&index.read_receipt(failed.seq)?)?
        } else {
            None
        };
        let review: Review = index.read_record(failed.seq)?;
        Ok(review.as_approval().map(|approval| Self {
            changes: approval.changes.clone(),
            comment: text.and_then(|text| text.comment),
            close: approval.close,
        }))
    }
}

/// The issue's cached state.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct IssueDetails {
    pub author: String,
    pub pull_request: bool,
    pub labels: Vec<String>,
    #[serde(rename = "type")]
    pub issue_type: Option<String>,
    pub comments: u32,
    pub upvotes: u32,
    pub created: Option<Time>,
}

impl IssueDetails {
    fn from_issue(issue: &Issue) -> Self {
        Self {
            author: issue.author.login.clone(),
            pull_request: issue.pull_request,
            labels: issue.labels.clone(),
            issue_type: issue.issue_type.clone(),
            comments: issue.comments,
            upvotes: issue.upvotes,
            created: Some(issue.created).filter(|time| *time != Time::default()),
        }
    }
}

impl Card {
    /// Builds the card of decision `seq`. Texts that `role` may not see are omitted.
    pub fn new(catalog: &IssueCatalog, seq: Seq, role: ClientRole) -> Result<Self> {
        let view = catalog.build_receipt_view(seq);
        let receipt = catalog.index.read_receipt(seq)?;
        let decision: Decision = catalog.index.read_record(seq)?;
        let lane_reason = view.compute_lane_reason(catalog.now)?.unwrap_or(LaneReason::HasMaintainerActivity);
        let text = if catalog.may_show_texts(seq, role) {
            catalog.index.read_receipt_text(&receipt)?.unwrap_or_default()
        } else {
            ReceiptText::default()
        };
        let input = PlanInput::from_view(&view, seq, decision.duplicate_of);
        let plan = triage::plan_writes(&input, &ReviewOverrides::default()).unwrap_or_default();
        let asking = triage::plan_writes(&input, &ReviewOverrides { ask: true, ..ReviewOverrides::default() })
            .unwrap_or_default()
            .changes;
        let closes_as = match lane_reason {
            LaneReason::Overdue(_) => Some(CloseReason::NotPlanned),
            _ => plan.duplicate_of.map(|_| CloseReason::Duplicate),
        };
        Ok(Self {
            lane: lane_reason.to_lane(),
            why: lane_reason.describe_reason(&view, catalog.now)?,
            reply: triage::build_draft_reply(&view, lane_reason, text.reply.as_deref()),
            short: text.short,
            plan,
            asking,
            closes_as,
            review: view.state.find_last_review(seq).map(|review| review.seq),
            was_unsent: view.state.reviews.last().is_some_and(|review| review.delivery.get_failed_action().is_some()),
            group: (lane_reason.to_lane() == Lane::Suggested).then(|| get_suggestion_group(&view, seq)),
            retry: FailedApproval::find_for_decision(catalog, &view, seq, role)?,
            issue: view.get_visible_entry().map(|_| IssueDetails::from_issue(&view.issue)),
            receipt,
            decision,
        })
    }

    /// The decision's stored line, with the card's fields added.
    pub fn to_json(&self, catalog: &IssueCatalog) -> Result<Value> {
        extend_line(serde_json::from_slice(&catalog.index.read_line(self.receipt.seq)?)?, self)
    }
}

/// Names the first thing that an approval would add: a label, a type, or `duplicate`.
pub(super) fn get_suggestion_group(view: &IssueView, decision: Seq) -> String {
    let changes = triage::plan_default_changes(view, decision);
    let is_area = |label: &&String| view.conventions.classify_label(label).category.is_none();
    let label = changes.labels.iter().find(is_area).or(changes.labels.first()).cloned();
    label.or(changes.issue_type.map(|name| format!("type {name}"))).unwrap_or(DUPLICATE.into())
}
