//! Executes a plan: appends its outcomes, requests a verdict for each pending issue, and appends a receipt for each.

use std::{ops::ControlFlow, sync::mpsc::sync_channel, thread};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde_json::json;

use super::{
    ProgressCallback, ScanOptions, ScanSummary, ensure_model_allowed, outcomes,
    plan::{PendingIssue, ScanPlan},
    writer::BatchWriter,
};
use crate::{
    app::App,
    cache::CachedIssue,
    domain::{Comment, FailureReason, Hash, IssueNumber, Thread, Time},
    ledger::{Decision, Failure, IssueVersion, PendingReceipt, Receipt, ReceiptText},
    model::{
        self, ChainResult, Model, ModelChain, ModelInput, Prediction,
        builtin::{BuiltinModel, BuiltinRole, Corpus},
    },
    source::Source,
};

/// The number of issues that are read and predicted in one parallel batch.
const CHUNK_SIZE: usize = 64;

/// The state of one pass over the sources.
pub struct Scan<'a> {
    pub app: &'a App,
    pub models: &'a [Model],
    pub options: &'a ScanOptions,
    pub progress: ProgressCallback<'a>,
    /// Created when the first pending issue is found.
    pub chain: Option<ModelChain>,
    pub summary: ScanSummary,
    pub current_source: Option<&'a Source>,
}

/// A pending issue with its thread, context and built-in prediction.
struct PreparedIssue<'a> {
    pending: &'a PendingIssue,
    entry: &'a CachedIssue,
    thread: Thread,
    context: model::IssueContext,
    prediction: Option<Prediction>,
}

impl Scan<'_> {
    /// Appends the outcomes of `plan`, and decides its pending issues.
    pub(super) fn execute_plan(&mut self, mut plan: ScanPlan) -> Result<()> {
        let app = self.app;
        let outcomes = std::mem::take(&mut plan.outcomes).into_iter().map(Into::into).collect();
        self.summary.outcome_count += app.ledger.append(outcomes, plan.planned_at)?.len();
        restore_prompts(app, &plan)?;
        if plan.pending.is_empty() {
            return Ok(());
        }
        let mut chain = match self.chain.take() {
            Some(chain) => chain,
            None => self.build_chain()?,
        };
        let decided = self.decide_pending_issues(&plan, &mut chain);
        self.chain = Some(chain);
        decided
    }

    fn build_chain(&self) -> Result<ModelChain> {
        // Another instance may have used part of the budget while the issues were fetched.
        self.app.ledger.prepare_for_writes()?;
        let mut chain = self.app.build_model_chain(self.models)?;
        if self.options.ignore_cooldowns {
            chain.cooldowns.expire_cooldowns();
        }
        Ok(chain)
    }

    fn decide_pending_issues(&mut self, plan: &ScanPlan, chain: &mut ModelChain) -> Result<()> {
        let app = self.app;
        let repository = &plan.cache.repository;
        ensure_model_allowed(self.models, repository)?;
        if let Some(suspension) = chain.find_suspension(plan.cache.repository.visibility()) {
            self.summary.suspension = Some(suspension);
            return Ok(());
        }
        self.summary.notices.extend(chain.describe_cooldowns());
        (self.progress)(0, plan.pending.len());
        let corpus = Corpus::new(plan.cache, &plan.conventions, &plan.reviewed, app.encoder.as_ref());
        let numbers: Vec<IssueNumber> = plan.pending.iter().map(|pending| pending.number).collect();
        let role = if chain.has_builtin() { BuiltinRole::Decide } else { BuiltinRole::AssistProvider };
        let builtin = BuiltinModel::load_or_train(&corpus, &numbers, role)?;
        thread::scope(|scope| {
            // The next chunk is predicted while the provider handles the current one.
            let (sender, chunks) = sync_channel(0);
            let builtin = &builtin;
            scope.spawn(move || {
                for chunk in plan.pending.chunks(CHUNK_SIZE) {
                    let batch: Vec<_> = chunk.par_iter().map(|pending| prepare_issue(plan, builtin, pending)).collect();
                    if sender.send(batch).is_err() {
                        break;
                    }
                }
            });
            let prepared_issues = chunks.into_iter().flatten();
            BatchWriter::run_scoped(&app.ledger, plan.planned_at, |writer| {
                self.decide_prepared_issues(plan, prepared_issues, chain, writer)
            })
        })?;
        app.reconcile_budgets(chain)
    }

    fn decide_prepared_issues<'a>(
        &mut self,
        plan: &ScanPlan,
        prepared_issues: impl Iterator<Item = Result<PreparedIssue<'a>>>,
        chain: &mut ModelChain,
        writer: &mut BatchWriter,
    ) -> Result<()> {
        let app = self.app;
        for (done_count, prepared) in (1..).zip(prepared_issues) {
            // The usage of other instances on the same replica becomes visible only through a commit.
            let has_unrecorded_usage = chain.budgets.has_unrecorded();
            if writer.needs_flush() || (has_unrecorded_usage && app.ledger.replica().is_some()) {
                writer.flush()?;
                if has_unrecorded_usage {
                    app.reconcile_budgets(chain)?;
                }
            }
            let is_removed = self.current_source.is_some_and(|source| self.options.is_removed(source));
            if app.shutdown.is_requested()
                || is_removed
                || self.decide_issue(plan, &prepared?, chain, writer)?.is_break()
            {
                break;
            }
            (self.progress)(done_count, plan.pending.len());
        }
        Ok(())
    }

    /// Decides one issue. Returns `Break` if every model is suspended.
    fn decide_issue(
        &mut self,
        plan: &ScanPlan,
        prepared: &PreparedIssue,
        chain: &mut ModelChain,
        writer: &mut BatchWriter,
    ) -> Result<ControlFlow<()>> {
        let PreparedIssue { pending, entry, thread, context, prediction } = prepared;
        let answers: Vec<&Comment> =
            thread.comments.iter().filter(|comment| pending.answers.contains(&comment.id)).collect();
        let prompt = plan.conventions.config.build_prompt(&plan.first_name, &entry.issue, &thread.body, &answers);
        if writer.was_decided_elsewhere(&prompt) {
            self.summary.remaining_count -= 1;
            return Ok(ControlFlow::Continue(()));
        }
        let input = ModelInput {
            conventions: &plan.conventions,
            issue: &entry.issue,
            thread,
            answers: &answers,
            context,
            rejected_labels: &pending.rejected_labels,
            visibility: plan.cache.repository.visibility(),
            example_replies: None,
        };
        let result = chain.request_verdict(input, prediction.as_ref())?;
        let is_suspended = result.suspension.is_some() && !chain.has_builtin();
        if result.response.is_none() {
            self.summary.suspension = result.suspension.clone();
        }
        if let Some(pending_receipt) = build_receipt(plan, prepared, prompt, result, self.app.now()) {
            self.summary.count_receipt(&pending_receipt.receipt);
            writer.enqueue_receipt(pending_receipt);
        }
        Ok(if is_suspended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

fn prepare_issue<'a>(
    plan: &ScanPlan<'a>,
    builtin: &BuiltinModel,
    pending: &'a PendingIssue,
) -> Result<PreparedIssue<'a>> {
    let entry = plan.cache.get_entry(pending.number).context("a pending issue is missing from the cache")?;
    let thread = plan.cache.read_thread(entry)?;
    let (context, prediction) = builtin.predict(&entry.issue, &thread)?;
    Ok(PreparedIssue { pending, entry, thread, context, prediction })
}

/// Builds a decision or a failure receipt; `None` if no request was sent.
fn build_receipt(
    plan: &ScanPlan,
    prepared: &PreparedIssue,
    prompt: String,
    result: ChainResult,
    now: Time,
) -> Option<PendingReceipt> {
    let PreparedIssue { pending, entry, thread, context, .. } = prepared;
    let ChainResult { response, spending, exchange, .. } = result;
    let issue = &entry.issue;
    let subject = plan.to_subject().with_issue(issue.number, Some(issue.title.clone()));
    let about = ("about".to_string(), json!(format!("{}#{}", plan.first_name, issue.number).to_lowercase()));
    let exchange = format!("{}\n", serde_json::Value::from_iter([about].into_iter().chain(exchange)));
    let exchange_hash = Some(Hash::digest(&exchange));
    let last_comment = plan.cache.get_last_comment_id(entry);
    let issue_version = IssueVersion {
        text_hash: Some(entry.text_hash.clone()),
        last_comment: Some(last_comment),
        thread_hash: thread.hash_comments_up_to(last_comment),
    };
    let Some(model::ModelResponse { verdict, model, served_by, .. }) = response else {
        let is_provider_failure =
            |reason| matches!(reason, FailureReason::Quota | FailureReason::Auth | FailureReason::RateLimited);
        let may_depend_on_issue = spending.attempts.iter().any(|attempt| !is_provider_failure(attempt.outcome));
        let was_requested = !spending.usage.is_empty();
        let failure = Failure {
            url: issue.url.clone(),
            trial: may_depend_on_issue.then(|| pending.trial.clone()),
            exchange_hash,
            issue_version,
            spending,
        };
        return was_requested
            .then(|| PendingReceipt { receipt: Receipt::new(now, subject, failure), texts: vec![exchange] });
    };
    let decision_text = ReceiptText::serialize_decision_text(verdict.summary.as_deref(), verdict.reply.as_deref());
    let decision = Decision {
        category: outcomes::find_assigned_category(
            &plan.conventions, issue, &pending.applied_labels, &verdict.category,
        )
        .map(Into::into),
        verdict: verdict.category,
        duplicate_of: verdict.duplicate_of,
        priority: verdict.priority,
        confidence: verdict.confidence,
        model,
        served_by,
        labels: verdict.labels,
        had_labels: issue.labels.clone(),
        similar: context.similar.iter().map(|similar| similar.number).collect(),
        url: issue.url.clone(),
        supersedes: pending.supersedes,
        edited_before_question: pending.edited_before_question,
        prompt_hash: Hash::digest(&prompt).to_string(),
        question_hash: (!pending.answers.is_empty()).then(|| format!("{:016x}", entry.thread_summary().prompt_key)),
        exchange_hash,
        words_hash: Some(Hash::digest(&decision_text)),
        issue_version,
        spending,
        ..Decision::default()
    };
    Some(PendingReceipt { receipt: Receipt::new(now, subject, decision), texts: vec![prompt, exchange, decision_text] })
}

/// Rebuilds the missing prompt files of a directory that was restored from `ledger.jsonl` alone. Only prompts whose
/// issue text is unchanged can be rebuilt.
fn restore_prompts(app: &App, plan: &ScanPlan) -> Result<()> {
    let directory = &app.ledger.directory;
    if directory.texts_path().exists() && !directory.partial_marker_path().exists() {
        return Ok(());
    }
    for chunk in plan.decided.chunks(CHUNK_SIZE) {
        let mut prompts = Vec::new();
        for (number, seq) in chunk {
            let missing = app
                .ledger
                .read_index()?
                .read_receipt(*seq)?
                .prompt_hash()
                .filter(|hash| !directory.text_path(*hash).exists());
            let Some((hash, entry)) = missing.zip(plan.cache.get_entry(*number)) else { continue };
            let prompt = plan.conventions.config.build_prompt(
                &plan.first_name,
                &entry.issue,
                &plan.cache.read_thread(entry)?.body,
                &[],
            );
            if Hash::digest(&prompt) == hash {
                prompts.push(prompt);
            }
        }
        app.ledger.restore_texts(&prompts.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    Ok(())
}
