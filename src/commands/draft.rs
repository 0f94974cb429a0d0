//! "Draft with the model": requests a reply from a provider on a maintainer's demand.

use anyhow::{Context as _, Result, ensure};

use crate::{
    app::App,
    domain::{Repository, Seq},
    ledger::Decision,
    model::{IssueContext, Model, ModelInput, SimilarIssue, builtin::list_saved_replies},
    scan,
    triage::sanitize_markdown,
};

/// The most frequently used saved replies are enough to show the maintainers' style.
const MAX_EXAMPLE_REPLIES: usize = 6;

/// Returns a sanitized reply for the issue of decision `seq`. Fails if no provider may receive the issue, its text is
/// not cached, or the model returns no reply.
pub fn request_draft_reply(app: &App, models: &[Model], seq: Seq) -> Result<String> {
    let chat_models: Vec<Model> = models.iter().filter(|model| model.provider().is_some()).cloned().collect();
    ensure!(
        !chat_models.is_empty(),
        "cannot draft a reply: no provider is configured; add a provider's model to MODEL_NAME"
    );
    let index = app.ledger.read_index()?;
    let decision: Decision = index.read_record(seq)?;
    let number = index.get_entry(seq).issue;
    let repo = index.get_repo(seq);
    let subject = repo.to_subject().with_issue(number, index.read_receipt(seq)?.subject.title);
    let cache = app
        .cache
        .find_repository(&repo.names, repo.origin)
        .context("cannot draft a reply: the repository is not cached on this instance; run a scan first")?;
    let conventions = cache.build_conventions(app.configs.find_config(&repo.names));
    drop(index);

    let entry = cache
        .get_entry(number)
        .filter(|entry| !entry.is_redacted)
        .with_context(|| format!("cannot draft a reply: the text of #{number} is not cached, or was redacted"))?;
    let thread = cache.read_thread(entry)?;
    let similar = decision.similar.iter().filter_map(|number| cache.get_entry(*number)).map(|earlier| SimilarIssue {
        number: earlier.issue.number,
        title: earlier.issue.title.clone(),
        category: None,
        similarity: 0.0,
    });
    let saved_replies = list_saved_replies(&conventions.config, Some(&cache))?;
    let saved_replies: Vec<String> =
        saved_replies.into_iter().take(MAX_EXAMPLE_REPLIES).map(|reply| reply.text).collect();
    let repository = Repository { private: subject.private || cache.repository.private, ..cache.repository.clone() };
    let input = ModelInput {
        conventions: &conventions,
        issue: &entry.issue,
        thread: &thread,
        answers: &[],
        context: &IssueContext {
            author_text: thread.body.clone(),
            similar: similar.collect(),
            likely_labels: decision.labels,
        },
        rejected_labels: &[],
        visibility: repository.visibility(),
        example_replies: Some(&saved_replies),
    };
    scan::ensure_model_allowed(&chat_models, &repository)?;
    let response = app.request_single_verdict(&chat_models, input, subject, "Requested a draft reply from a model")?;
    response
        .verdict
        .reply
        .as_deref()
        .map(sanitize_markdown)
        .with_context(|| format!("model {} returned no reply", response.model))
}
