//! Sends the writes of one review, exactly once.
//!
//! Each write is claimed before it is sent. After a crash or a lost response, a write counts as applied by the gate
//! only if it was claimed, the forge now shows it, and the forge attributes it to no other account.

use std::{fs, time::Duration};

use anyhow::{Result, bail, ensure};

use super::{
    ReviewError,
    claims::ClaimLog,
    forge_state::{LiveIssue, LiveRepo},
    job::DeliveryJob,
    remaining_writes::RemainingWritesInput,
    retry::RetryState,
    undo,
};
use crate::{
    app::App,
    domain::{Comment, IssueEvent, IssueNumber, LabelConventions, Seq},
    forge::{Forge, ForgeErrorKind, ForgeWrite, RetryPolicy},
    ledger::{Action, ActionEvent, ClaimResult, LockKind, Receipt, ReceiptSubject, ReviewDetail},
};

/// A file's modification time can lag the clock by one kernel tick.
const FILE_TIME_TOLERANCE: Duration = Duration::from_millis(20);
const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// GitHub times a request out after ten seconds, so a write that has not appeared after twice that time was not
/// posted. The waiting process measures it on its own clock, so clock skew does not matter.
const WRITE_CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(20);

/// The result of an attempt that did not fail.
pub enum DeliveryProgress {
    /// The review is no longer pending. There is no action if another process recorded it, or if it was undone in
    /// time.
    Recorded(Option<Box<Receipt>>),
    /// Another attempt or instance may still be sending the review.
    InProgress,
}

enum AttemptResult {
    Finished,
    Postponed,
}

/// Makes one attempt to send review `seq`, and appends its action. A stale issue or a permanent rejection is recorded
/// in the action; only a transient failure is an error.
pub fn deliver_review(app: &App, seq: Seq, retry_state: &mut RetryState) -> Result<DeliveryProgress> {
    let Some(job) = DeliveryJob::load(&*app.ledger.read_index()?, seq)? else {
        return Ok(DeliveryProgress::Recorded(None));
    };
    let mut sender = Sender {
        app,
        forge: app.forges.find_forge(&job.repo)?,
        job: &job,
        claims: ClaimLog::load(&app.ledger, &job.receipt)?,
        action: Action { decision: job.review.decision, review: seq, by: job.review.by.clone(), ..Action::default() },
        remarks: Vec::new(),
    };
    match sender.attempt_delivery(retry_state) {
        Ok(AttemptResult::Finished) => {}
        Ok(AttemptResult::Postponed) => return Ok(DeliveryProgress::InProgress),
        Err(error) => {
            sender.action.event = match (error.downcast_ref::<ReviewError>(), ForgeErrorKind::from_error(&error)) {
                (Some(ReviewError { is_stale: true, .. }), _) => ActionEvent::Stale,
                (Some(_), _)
                | (_, Some(ForgeErrorKind::Forbidden | ForgeErrorKind::NotFound | ForgeErrorKind::Moved)) => {
                    ActionEvent::Failed
                }
                _ => return Err(error),
            };
            sender.remarks.insert(0, error.to_string());
        }
    }
    sender.store_action().map(|action| DeliveryProgress::Recorded(action.map(Box::new)))
}

struct Sender<'a> {
    app: &'a App,
    forge: &'a dyn Forge,
    job: &'a DeliveryJob,
    claims: ClaimLog<'a>,
    /// The writes that have been applied so far.
    action: Action,
    remarks: Vec<String>,
}

impl Sender<'_> {
    fn attempt_delivery(&mut self, retry_state: &mut RetryState) -> Result<AttemptResult> {
        let job = self.job;
        // Another instance may still be sending an approval that this one has undone.
        let is_contested = self.app.ledger.replica().is_some() && !self.claims.is_empty() && self.is_undone()?;
        if is_contested && self.claims.finalize_claims()? == ClaimResult::Taken {
            return Ok(AttemptResult::Postponed);
        }
        self.wait_for_write_interval();
        let repo = LiveRepo::fetch(self.forge, &job.repo, job.origin, RetryPolicy::NoRetry)?;
        let number = job.receipt.subject.issue_id.unwrap_or_default();
        let live = LiveIssue::fetch(self.forge, &repo.repository, number, job.needs_comments())?;
        let own_comment = self.find_own_comment(&live)?;
        self.action.last_event = self.claims.find_last_event().or(Some(live.events.last().map_or(0, |event| event.id)));
        let last_unconfirmed = self.record_earlier_writes(&live, own_comment);
        let unconfirmed_comment = if own_comment.is_none() { self.claims.find_comment_attempt() } else { None };
        let unconfirmed = if is_contested { last_unconfirmed.or(unconfirmed_comment) } else { unconfirmed_comment };
        if let Some(claim_index) = unconfirmed
            && retry_state.measure_unconfirmed_age(claim_index) < WRITE_CONFIRMATION_TIMEOUT
        {
            return Ok(AttemptResult::Postponed);
        }
        if self.claims.is_empty()
            && let Some(original) = job.review.as_approval().and_then(|approval| approval.duplicate_of)
        {
            self.ensure_original_exists(&repo, original)?;
        }
        let mut first_rejection = None;
        for write in self.list_remaining_writes(&repo, &live, own_comment)? {
            self.wait_for_write_interval();
            if self.claim_write(&write)? == ClaimResult::Taken {
                return Ok(AttemptResult::Postponed);
            }
            let result = self.forge.send_write(&repo.repository, number, &write);
            let _ = fs::write(self.app.ledger.directory.last_write_path(), "\n");
            if result.as_ref().is_err_and(|error| error.kind != ForgeErrorKind::Unavailable) {
                self.claims.mark_last_as_rejected()?;
            }
            // An undo reverts as much as it can, and nothing depends on the type, which needs more permission than a label.
            let is_independent = job.is_undo() || matches!(write, ForgeWrite::SetType(_));
            match result {
                Err(error) if is_independent && error.kind == ForgeErrorKind::Forbidden => {
                    first_rejection.get_or_insert(error);
                }
                result => self.record_write(&write, result?),
            }
        }
        match first_rejection {
            Some(error) => Err(error.into()),
            None => Ok(AttemptResult::Finished),
        }
    }

    fn ensure_original_exists(&self, repo: &LiveRepo, original: IssueNumber) -> Result<()> {
        match self.forge.fetch_issue(&repo.repository, original) {
            Ok(_) => Ok(()),
            Err(error) if matches!(error.kind, ForgeErrorKind::NotFound | ForgeErrorKind::Moved) => {
                bail!(ReviewError::new(format!("the original, #{original}, does not exist in {}", self.job.repo)))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn list_remaining_writes(
        &mut self,
        repo: &LiveRepo,
        live: &LiveIssue,
        comment: Option<&Comment>,
    ) -> Result<Vec<ForgeWrite>> {
        let Self { app, job, action: completed, remarks, .. } = self;
        let index = app.ledger.read_index()?;
        let config = app.configs.find_config(&index.get_repo(job.receipt.seq).names);
        let conventions = &LabelConventions::without_history(config, &repo.labels);
        match &job.review.detail {
            ReviewDetail::Approved(approval) => {
                let removed_labels = app
                    .build_catalog(&index)
                    .build_receipt_view(job.receipt.seq)
                    .list_manually_removed_labels(&live.events);
                RemainingWritesInput { job, approval, live, conventions, completed, removed_labels }
                    .list_writes(remarks)
            }
            ReviewDetail::Undone(_) => Ok(undo::list_undo_writes(job, live, comment, conventions, completed, remarks)),
            ReviewDetail::Rejected | ReviewDetail::Dismissed | ReviewDetail::Snoozed { .. } | ReviewDetail::Unknown => {
                bail!(ReviewError::new(format!("this release cannot send a review with event {}", job.review.event())))
            }
        }
    }

    fn store_action(self) -> Result<Option<Receipt>> {
        let Self { app, job, claims, action, remarks, .. } = self;
        let index = app.ledger.read_index()?;
        if claims.is_empty() && !index.list_unsent_reviews().contains(&job.receipt.seq) {
            return Ok(None);
        }
        let private = index.get_repo(job.receipt.seq).to_subject().private;
        drop(index);
        let subject = ReceiptSubject { private, ..job.receipt.subject.clone() };
        let action = Action { message: Some(remarks.join(". ")).filter(|message| !message.is_empty()), ..action };
        let stored = app.ledger.append(vec![Receipt::new(app.now(), subject, action).into()], job.planned_at)?.pop();
        app.ledger.delete_claims(&job.receipt);
        Ok(stored)
    }

    /// Finds the comment with this review's marker. Anyone can copy a marker, so its author must be an account that
    /// the gate used.
    fn find_own_comment<'a>(&self, live: &'a LiveIssue) -> Result<Option<&'a Comment>> {
        if let Some(undone) = &self.job.undone_action {
            return Ok(live.comments.iter().find(|comment| undone.url.is_some() && comment.url == undone.url));
        }
        let mut marked = live.comments.iter().filter(|comment| comment.body.contains(&self.job.marker)).peekable();
        if marked.peek().is_none() {
            return Ok(None);
        }
        let current_login = self.forge.fetch_login()?;
        // If the login is unknown, accept a bot's comment, or any comment once one has been claimed.
        let is_authored_by = |comment: &Comment, login: Option<&String>| match login {
            Some(login) => comment.author.login.eq_ignore_ascii_case(login),
            None => comment.author.is_bot || self.claims.find_comment_attempt().is_some(),
        };
        Ok(marked.find(|comment| {
            self.claims.iter_logins().chain([current_login.as_ref()]).any(|login| is_authored_by(comment, login))
        }))
    }

    /// Adds the claimed writes that the forge shows to the action. Returns the last claim's index if its write is not
    /// among them.
    fn record_earlier_writes(&mut self, live: &LiveIssue, own_comment: Option<&Comment>) -> Option<usize> {
        let issue = &live.issue;
        let attempted: Vec<_> =
            self.claims.iter_attempted_writes().map(|(index, write)| (index, write.clone())).collect();
        let mut last_unconfirmed = None;
        let by_others = self.list_first_changes_by_others(live);
        let is_own_label_change = |name: &str| !by_others.iter().any(|event| event.is_about(name));
        let is_own_state_change = !by_others.iter().any(|event| event.is_about_state());
        let has_state_changed =
            live.events.iter().any(|event| event.is_about_state() && Some(event.id) > self.action.last_event);
        for (claim_index, mut write) in attempted {
            let was_applied = match &mut write {
                ForgeWrite::AddLabels(names) => {
                    names.retain(|name| issue.has_label(name) && is_own_label_change(name));
                    !names.is_empty()
                }
                ForgeWrite::RemoveLabel(name) => !issue.has_label(name) && is_own_label_change(name),
                ForgeWrite::SetType(name) => issue.issue_type == *name,
                ForgeWrite::Comment(_) => own_comment.is_some(),
                ForgeWrite::DeleteComment(_) => own_comment.is_none(),
                // Someone may have reopened the issue since.
                ForgeWrite::Close { .. } => (!issue.open || has_state_changed) && is_own_state_change,
                ForgeWrite::Reopen => issue.open && is_own_state_change,
            };
            last_unconfirmed = if was_applied { None } else { Some(claim_index) };
            if was_applied {
                self.record_write(&write, None);
            }
        }
        if !self.job.is_undo()
            && let Some(comment) = own_comment
        {
            self.action.url = Some(comment.url.clone().unwrap_or_default());
        }
        last_unconfirmed
    }

    /// Takes the first change to each label and to the state since the first attempt, and returns those by another
    /// account.
    fn list_first_changes_by_others<'a>(&self, live: &'a LiveIssue) -> Vec<&'a IssueEvent> {
        let mut first_events: Vec<&IssueEvent> = Vec::new();
        for event in live.events.iter().filter(|event| Some(event.id) > self.action.last_event) {
            if first_events.iter().all(|first| first.label() != event.label()) {
                first_events.push(event);
            }
        }
        let may_be_own_write = |event: &IssueEvent| {
            self.claims
                .iter_logins()
                .any(|login| login.is_none_or(|login| event.actor.login.eq_ignore_ascii_case(login)))
        };
        first_events.retain(|event| !may_be_own_write(event));
        first_events
    }

    fn record_write(&mut self, write: &ForgeWrite, url: Option<String>) {
        let action = &mut self.action;
        let push_unique = |list: &mut Vec<String>, name: &String| {
            if !list.contains(name) {
                list.push(name.clone());
            }
        };
        match write {
            ForgeWrite::AddLabels(names) => {
                for name in names {
                    push_unique(&mut action.changes.labels, name);
                }
            }
            ForgeWrite::RemoveLabel(name) => push_unique(&mut action.changes.removed_labels, name),
            ForgeWrite::SetType(name) => {
                action.changes.issue_type = name.clone();
                action.changes.removed_type = match &self.job.undone_action {
                    Some(undone) => undone.changes.issue_type.clone(),
                    None => self.job.review.as_approval().and_then(|approval| approval.changes.removed_type.clone()),
                };
            }
            ForgeWrite::Comment(_) => action.url = url,
            ForgeWrite::DeleteComment(_) => {
                action.url = self.job.undone_action.as_ref().and_then(|undone| undone.url.clone())
            }
            ForgeWrite::Close { reason, .. } => action.closed = Some(*reason),
            ForgeWrite::Reopen => action.reopened = true,
        }
    }

    /// Claims `write`. Fails if the review has been undone.
    fn claim_write(&mut self, write: &ForgeWrite) -> Result<ClaimResult> {
        let login = self.forge.fetch_login()?;
        // An undo is stored under the same lock, so either it sees this claim, or this check sees the undo.
        let _lock = self.app.ledger.directory.lock(LockKind::Review)?;
        ensure!(!self.is_undone()?, ReviewError::new("the review was undone before it was completely sent"));
        self.claims.claim_write(write, self.action.last_event.unwrap_or_default(), login)
    }

    fn is_undone(&self) -> Result<bool> {
        let index = self.app.ledger.read_index()?;
        let seq = self.job.receipt.seq;
        let state = index.find_receipt_history(seq).compute_state();
        Ok(state.reviews.iter().any(|review| review.seq == seq && review.undo.is_some()))
    }

    /// Sleeps until [`MIN_WRITE_INTERVAL`] after the last write. That time is a file's modification time, so that all
    /// processes share it.
    fn wait_for_write_interval(&self) {
        let modified = fs::metadata(self.app.ledger.directory.last_write_path()).and_then(|file| file.modified());
        let elapsed = modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or(Duration::MAX);
        std::thread::sleep((MIN_WRITE_INTERVAL + FILE_TIME_TOLERANCE).saturating_sub(elapsed));
    }
}
