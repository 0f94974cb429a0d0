//! The routes that store reviews and draft replies. `access` has already checked the access token.

use anyhow::{Context, Result, bail, ensure};
use axum::{Json, body::Bytes, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};

use super::{
    parameters::parse_json_body,
    request_context::RequestContext,
    response::{ApiError, ApiResult, run_blocking},
};
use crate::{
    commands::draft,
    domain::{Changes, CloseReason, CommentId, IssueNumber, Priority, Seq, Time},
    gate::{self, ApprovalRequest, PreparedReview, ReviewAction, ReviewError, ReviewRequest, Reviewer},
    ledger::{Receipt, Review, ReviewInterface},
    triage::{ReviewOverrides, WritePlan},
};

const MAX_BATCH_REVIEWS: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReviewBatch {
    reviews: Vec<ReviewFields>,
    /// Return each approval's plan, and store nothing.
    #[serde(default)]
    dry_run: bool,
}

/// One review in the body of `POST /api/reviews`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Review", optional_fields))]
pub struct ReviewFields {
    decision: Seq,
    /// `false` rejects the decision.
    approve: Option<bool>,
    dismiss: Option<bool>,
    snooze: Option<bool>,
    until: Option<String>,
    undo: Option<bool>,
    /// The review that `undo` is meant to revert.
    review: Option<Seq>,
    retry: Option<bool>,
    reason: Option<String>,
    #[serde(alias = "verdict")]
    category: Option<String>,
    labels: Option<Vec<String>>,
    priority: Option<Priority>,
    duplicate_of: Option<IssueNumber>,
    comment: Option<CommentField>,
    /// A saved reply's name.
    reply: Option<String>,
    #[serde(default)]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    ask: bool,
    close: Option<CloseReason>,
    shown: Option<Changes>,
    last_comment: Option<CommentId>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a string, or true to post the drafted reply")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum CommentField {
    Text(String),
    Draft(bool),
}

/// The response to `POST /api/reviews`: one result for each review, in order.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReviewsResponse {
    results: Vec<ReviewResult>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ReviewResultVariants"))]
struct ReviewResult {
    #[serde(flatten)]
    outcome: ReviewOutcome,
    decision: Seq,
}

/// `send` is whether the review writes anything to the repository.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
enum ReviewOutcome {
    Planned { plan: Option<WritePlan>, comment: Option<String>, send: bool },
    Stored { review: Seq, send: bool, message: Option<String> },
    Failed { error: String },
}

/// The response to `POST /api/draft/{seq}`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DraftResponse {
    reply: String,
}

impl ReviewFields {
    fn into_request(self, now: Time) -> Result<ReviewRequest> {
        let mut actions = Vec::new();
        if self.snooze == Some(true) || self.until.is_some() {
            let until = self.until.as_ref().context("a snooze needs `until`")?;
            let Ok(until) = Time::parse_future(until, now) else {
                bail!("`until` must be a future date, or a duration such as 7d, got {until:?}")
            };
            actions.push(ReviewAction::Snooze { until });
        }
        let flags = [
            (self.dismiss, ReviewAction::Dismiss),
            (self.undo, ReviewAction::Undo { review: self.review }),
            (self.retry, ReviewAction::Retry),
        ];
        for (flag, action) in flags {
            if flag == Some(true) {
                actions.push(action);
            }
        }
        let decision = self.decision;
        let reason = self.reason.clone();
        match self.approve {
            Some(true) => actions.push(ReviewAction::Approve(self.into_approval().into())),
            Some(false) if actions.is_empty() => actions.push(ReviewAction::Reject),
            _ => {}
        }
        ensure!(
            actions.len() == 1,
            "the review of receipt {decision} needs exactly one of `approve`, `dismiss`, `until`, `undo` and `retry`"
        );
        Ok(ReviewRequest { decision, action: actions.remove(0), reason })
    }

    fn into_approval(self) -> ApprovalRequest {
        let Self { category, labels, priority, duplicate_of, ask, close, shown, last_comment, .. } = self;
        let reply = match self.comment {
            Some(CommentField::Text(text)) => Some(gate::ReplySource::Text(text)),
            Some(CommentField::Draft(true)) => Some(gate::ReplySource::Draft),
            _ => self.reply.map(gate::ReplySource::Saved),
        };
        ApprovalRequest {
            overrides: ReviewOverrides { category, labels, priority, duplicate_of, ask, close },
            reply,
            previewed_changes: shown,
            last_comment,
        }
    }
}

/// `POST /api/reviews`: stores or previews a batch. The status is 200 unless every review fails.
pub async fn submit_reviews(request: RequestContext, body: Bytes) -> ApiResult {
    let ReviewBatch { reviews, dry_run } = parse_json_body(&body)?;
    if reviews.len() > MAX_BATCH_REVIEWS {
        return Err(ApiError(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("`reviews` must have at most {MAX_BATCH_REVIEWS} items, got {}", reviews.len()),
        ));
    }
    let now = request.service.app.now();
    let requests: Result<Vec<ReviewRequest>> = reviews.into_iter().map(|fields| fields.into_request(now)).collect();
    let requests = requests.map_err(ApiError::with_status(StatusCode::UNPROCESSABLE_ENTITY))?;
    run_blocking(move || {
        let service = &request.service;
        let reviewer =
            Reviewer { name: request.find_maintainer().unwrap_or_default().into(), via: ReviewInterface::Api };
        if dry_run {
            return build_reviews_response(
                &requests,
                gate::preview_reviews(&service.app, &requests, &reviewer)?,
                describe_preview,
            );
        }
        let stored = gate::store_reviews(&service.app, &requests, &reviewer);
        service.wake_sender();
        build_reviews_response(&requests, stored?, describe_stored_review)
    })
    .await
}

fn describe_preview(PreparedReview { plan, comment, review, .. }: PreparedReview) -> ReviewOutcome {
    ReviewOutcome::Planned { plan, comment, send: review.has_writes() }
}

fn describe_stored_review(receipt: Receipt) -> ReviewOutcome {
    let review = Review::try_from(receipt.record).expect("gate::store_reviews returns only receipts of kind `review`");
    ReviewOutcome::Stored { review: receipt.seq, send: review.has_writes(), message: review.message().map(Into::into) }
}

fn build_reviews_response<T>(
    requests: &[ReviewRequest],
    results: Vec<Result<T>>,
    describe_outcome: fn(T) -> ReviewOutcome,
) -> ApiResult {
    let status = match results.iter().find_map(|result| result.as_ref().err()) {
        Some(error) if results.iter().all(Result::is_err) => {
            if error.is::<ReviewError>() {
                StatusCode::CONFLICT
            } else {
                StatusCode::BAD_GATEWAY
            }
        }
        _ => StatusCode::OK,
    };
    let review_results = requests.iter().zip(results).map(|(request, result)| {
        let outcome =
            result.map_or_else(|error| ReviewOutcome::Failed { error: format!("{error:#}") }, describe_outcome);
        ReviewResult { outcome, decision: request.decision }
    });
    Ok((status, Json(ReviewsResponse { results: review_results.collect() })).into_response())
}

/// `POST /api/draft/{seq}`: asks a provider's model to draft a reply, and responds with 409 on failure.
pub async fn create_draft(request: RequestContext) -> ApiResult {
    let seq = request.parse_path_parameter("seq")?;
    run_blocking(move || {
        let service = &request.service;
        let reply = draft::request_draft_reply(&service.app, &service.config.models, seq)
            .map_err(ApiError::with_status(StatusCode::CONFLICT))?;
        Ok(Json(DraftResponse { reply }).into_response())
    })
    .await
}
