//! Converts an approval request to a review that specifies exactly what to write.

use anyhow::{Context, Result, ensure};

use super::{
    ApprovalRequest, PreparedReview, ReplySource, ReviewError,
    context::ReviewContext,
    forge_state::{self, LiveIssue},
    lookups::ForgeLookups,
};
use crate::{
    domain::{CommentId, IssueNumber, LabelConventions, Seq},
    forge::ForgeProfile,
    ledger::{Action, ApprovalDetail, Decision, RecordedRepo, Review, ReviewDetail, ReviewInterface},
    model::builtin::resolve_duplicate_chain,
    triage::{IssueView, PlanInput, ReviewOverrides, WritePlan, get_closing_reply, plan_writes},
};

/// Validates `approval` against the issue's current state, and plans its writes.
pub fn prepare_approval(
    context: &ReviewContext,
    approval: &ApprovalRequest,
    lookups: &ForgeLookups,
) -> Result<PreparedReview> {
    let choices_hash = approval.compute_hash();
    let approval = &follow_duplicate_chain(&context.view, approval)?;
    let ReviewContext { view, seq, .. } = context;
    let repo = view.index().get_repo(*seq);
    let decision: Decision = view.index().read_record(*seq)?;
    let live = lookups.issues.get(seq);
    let mut version = view.compute_issue_version(&view.read_thread()?.unwrap_or_default());
    let last_comment = approval.last_comment.or(version.last_comment).or(decision.issue_version.last_comment);
    ensure_not_stale(context, approval, &decision, live, last_comment)?;
    if last_comment != version.last_comment {
        version.thread_hash =
            view.read_thread()?.zip(last_comment).and_then(|(thread, last)| thread.hash_comments_up_to(last));
        version.last_comment = last_comment;
    }

    let mut plan = plan_approval(context, approval, &decision, lookups)?;
    ensure_issue_exists(context, approval.overrides.duplicate_of)?;
    let mut comment =
        approval.reply.as_ref().map(|reply| context.resolve_comment(reply, &approval.overrides)).transpose()?;
    ensure_comment_matches_action(context, &approval.overrides, comment.as_deref())?;
    if let Some(text) = &comment
        && was_already_posted(context, text)?
    {
        comment = None;
    }
    let profile = context.find_forge_profile()?;
    plan.remarks.extend(list_delivery_remarks(&plan, repo, profile));
    let has_writes = comment.is_some() || plan.close.is_some() || !plan.changes.is_empty();
    let detail = ApprovalDetail {
        category: Some(plan.category.clone()),
        priority: plan.priority,
        duplicate_of: plan.duplicate_of,
        changes: plan.changes.clone(),
        close: plan.close,
        ask: plan.ask,
        chosen: approval.overrides.is_correction(),
        chosen_labels: approval.overrides.labels.is_some(),
        choices_hash: Some(choices_hash),
        had_labels: live.map_or(&*view.issue, |live| &live.issue).iter_labels_and_type().cloned().collect(),
        send: has_writes && !repo.origin.is_file() && profile.has_token,
        message: Some(plan.remarks.join(". ")).filter(|message| !message.is_empty()),
    };
    let review = Review { issue_version: version, ..context.build_review(ReviewDetail::Approved(detail.into()))? };
    Ok(PreparedReview { subject: context.subject.clone(), review, comment, plan: Some(plan) })
}

/// Replaces an original that was itself closed as a duplicate by the issue that it duplicates.
fn follow_duplicate_chain(view: &IssueView, approval: &ApprovalRequest) -> Result<ApprovalRequest> {
    let mut approval = approval.clone();
    if let Some(cache) = view.cache
        && let Some(entry) = approval.overrides.duplicate_of.and_then(|number| cache.get_entry(number))
        && let Some(original) = resolve_duplicate_chain(cache, view.conventions, entry)?
    {
        approval.overrides.duplicate_of = Some(original.number);
    }
    Ok(approval)
}

/// Plans on the live data in `lookups` where it was fetched, and otherwise on the cache.
fn plan_approval(
    context: &ReviewContext,
    approval: &ApprovalRequest,
    decision: &Decision,
    lookups: &ForgeLookups,
) -> Result<WritePlan> {
    let ReviewContext { view, seq, .. } = context;
    let config = &view.conventions.config;
    let conventions = lookups.repos.get(&view.index().get_repo(*seq).key).map(|live| match view.cache {
        Some(cache) => LabelConventions::new(config, &live.labels, &cache.issue_types, cache.iter_issues().rev()),
        None => LabelConventions::without_history(config, &live.labels),
    });
    let mut input = PlanInput::from_view(view, *seq, decision.duplicate_of);
    if let Some(conventions) = &conventions {
        input.conventions = conventions;
        input.knows_all_labels = true;
    }
    if let Some(live) = lookups.issues.get(seq) {
        input.issue = &live.issue;
        input.rejected_labels = view.list_rejected_labels(&live.events);
    }
    let mut plan = plan_writes(&input, &approval.overrides).map_err(|error| ReviewError::new(error.to_string()))?;
    if let Some(previewed) = &approval.previewed_changes {
        plan.changes.restrict_to(previewed);
    }
    Ok(plan)
}

fn list_delivery_remarks(plan: &WritePlan, repo: &RecordedRepo, profile: &ForgeProfile) -> Vec<String> {
    let mut remarks = Vec::new();
    if !profile.has_close_reasons
        && let Some(reason) = plan.close
    {
        remarks.push(format!(
            "{} does not store a close reason, so only the ledger records \"{reason}\"",
            profile.display_name
        ));
    }
    if repo.origin.is_file() {
        remarks.push("Recorded only, and never sent: the issue came from a file".into());
    } else if !profile.has_token {
        remarks.push(format!("Recorded only, and never sent: {} is not set", profile.token_variable));
    }
    remarks
}

/// Fails if the issue was edited or closed. For a reply or a close, also fails if there is a comment after
/// `last_seen`.
fn ensure_not_stale(
    context: &ReviewContext,
    approval: &ApprovalRequest,
    decision: &Decision,
    live: Option<&LiveIssue>,
    last_seen: Option<CommentId>,
) -> Result<()> {
    let view = &context.view;
    let issue = context.subject.format_reference();
    let text_hash = live.map(|live| &live.text_hash).or(view.entry.map(|entry| &entry.text_hash));
    ensure!(live.map_or(view.issue.open, |live| live.issue.open), forge_state::build_stale_error(&issue, "closed"));
    ensure!(
        text_hash.is_none() || text_hash == decision.issue_version.text_hash.as_ref(),
        forge_state::build_stale_error(&issue, "edited")
    );
    if approval.reply.is_none() && approval.overrides.close.is_none() {
        return Ok(());
    }
    let Some(last_seen) = last_seen else { return Ok(()) };
    let has_new_comment = match live {
        Some(live) => live.has_comments_after(last_seen, None),
        None => view.thread_summary().last_by_person.is_some_and(|comment| comment.id > last_seen),
    };
    ensure!(!has_new_comment, forge_state::build_new_comment_error(&issue));
    Ok(())
}

/// Fails only if `original` was removed or is above the newest cached number, since old issues may not be cached.
fn ensure_issue_exists(context: &ReviewContext, original: Option<IssueNumber>) -> Result<()> {
    let Some((original, cache)) = original.zip(context.view.cache) else { return Ok(()) };
    let newest = cache.iter_issues().next_back().map_or(IssueNumber::NONE, |issue| issue.number);
    let may_exist = (IssueNumber(1)..=newest).contains(&original) && !cache.removed_issues().contains_key(&original);
    ensure!(may_exist, ReviewError::new(format!("the last scan found no issue #{original}")));
    Ok(())
}

/// Fails if the closing note would be posted on an issue that stays open, or if the page would start a wait without a
/// question.
fn ensure_comment_matches_action(
    context: &ReviewContext,
    overrides: &ReviewOverrides,
    comment: Option<&str>,
) -> Result<()> {
    let Some(comment) = comment else {
        // On the command line, `--ask` alone records a question that was asked on the forge.
        let lacks_question = overrides.ask && context.reviewer.via == ReviewInterface::Api;
        ensure!(!lacks_question, ReviewError::new("a request for information needs a comment with the question"));
        return Ok(());
    };
    let is_closing_note = comment == get_closing_reply(&context.view.conventions.config).trim();
    ensure!(
        !is_closing_note || overrides.close.is_some(),
        ReviewError::new(
            "this comment says that the issue is being closed: close the issue too, or change the comment"
        )
    );
    Ok(())
}

/// Whether a failed review has already posted `comment`.
fn was_already_posted(context: &ReviewContext, comment: &str) -> Result<bool> {
    for review in context.view.state.reviews.iter().filter(|review| !review.is_undone()) {
        let Some(action) = review.delivery.get_failed_action() else { continue };
        if context.view.index().read_record::<Action>(action)?.url.is_some()
            && context.read_review_comment(review.seq)?.as_deref() == Some(comment)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Rebuilds the request from which review `seq` was stored.
pub fn reconstruct_approval(context: &ReviewContext, seq: Seq) -> Result<ApprovalRequest> {
    let index = context.view.index();
    let review: Review = index.read_record(seq)?;
    let text = index.read_receipt_text(&index.read_receipt(seq)?)?;
    let text = text.context(ReviewError::new(
        "the review's text was redacted or is missing from the ledger directory: approve the decision again",
    ))?;
    let stored = review.as_approval().with_context(|| format!("review {seq} is not an approval"))?;
    let mut overrides = ReviewOverrides {
        priority: stored.priority,
        ask: stored.ask,
        close: stored.close,
        ..ReviewOverrides::default()
    };
    if stored.chosen {
        overrides.category = stored.category.clone();

        overrides.duplicate_of = stored.duplicate_of;
    }
    if stored.chosen_labels {
        overrides.labels = Some(stored.changes.labels.clone());
    }
    let reply = text.comment.map(ReplySource::Text);
    Ok(ApprovalRequest {
        overrides,
        reply,
        previewed_changes: Some(stored.changes.clone()),
        last_comment: review.issue_version.last_comment,
    })
}
