//! Selects labelled issues, and requests each model's verdict on them as if they were newly opened.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};

use super::EvaluationRun;
use crate::{
    app::App,
    cache::RepositoryCache,
    domain::{Issue, IssueNumber, ModelUsage, Thread},
    ledger::{LockKind, Note, ReceiptSubject},
    model::{
        IssueContext, Model, ModelInput, Prediction,
        builtin::{BuiltinModel, Corpus, Example},
    },
    scan::{self, ProgressCallback, ScanSummary},
    source::Source,
    triage::list_reviewed,
};

/// How many of the newest labelled issues are replayed by default.
const DEFAULT_SAMPLE_SIZE: usize = 1000;
/// Replaces `DEFAULT_SAMPLE_SIZE` if any model uses a provider. The sample is spread evenly over the same issues.
const DEFAULT_PROVIDER_SAMPLE_SIZE: usize = 40;
/// The sample is split into blocks, and the built-in model is retrained before each.
const MIN_BLOCK_COUNT: usize = 8;
/// Divided by the repository's issue count, this gives a small repository more blocks than `MIN_BLOCK_COUNT`.
const TRAINING_ISSUE_BUDGET: usize = 20_000;

/// Which issues to replay.
pub enum SampleSelection {
    Newest { limit: Option<usize> },
    Fixed(BTreeSet<IssueNumber>),
}

/// An issue as it was when opened, with the prediction of `builtin` trained only on earlier issues.
struct ReplayedIssue<'a> {
    example: Example<'a>,
    issue: Issue,
    thread: Thread,
    context: IssueContext,
    prediction: Option<Prediction>,
}

/// Returns one run per model, in the order of `models`. Provider usage is recorded in a note. Fails if `source` has
/// no labelled issue, contains several repositories, or may not be sent to one of the models.
pub fn evaluate_models(
    app: &App,
    models: &[Model],
    source: &Source,
    sample: &SampleSelection,
    progress: ProgressCallback,
) -> Result<Vec<EvaluationRun>> {
    let mut listings = scan::read_listings(app, source)?;
    ensure!(listings.len() <= 1, "{source} contains issues from several repositories: evaluate one at a time");
    let has_provider = models.iter().any(|model| model.provider().is_some());
    let _scan_lock =
        if matches!(source, Source::Forge(_)) { Some(app.ledger.directory.lock(LockKind::Scan)?) } else { None };
    if has_provider {
        app.ledger.prepare_for_writes()?;
    }
    let format_no_examples_error = || {
        format!(
            "{source} has no issue that a maintainer has labelled with a category: label some issues, or check --categories"
        )
    };
    let cache = match source {
        Source::Forge(repo) => scan::fetch_repository(app, repo, None, &mut ScanSummary::default())?,
        _ => scan::cache_listing(app, listings.pop().with_context(format_no_examples_error)?)?,
    };
    let repository = &cache.repository;
    for model in models {
        scan::ensure_model_allowed(std::slice::from_ref(model), repository)?;
    }
    let index = app.ledger.read_index()?;
    let known_repo = index.repositories().find_by_identity(&repository.name(), repository.origin);
    let conventions =
        cache.build_conventions(app.configs.find_config(&scan::list_repository_names(repository, known_repo)));
    let reviewed = list_reviewed(&index, known_repo.map(|known_repo| known_repo.key));
    drop(index);

    let corpus = Corpus::new(&cache, &conventions, &reviewed, app.encoder.as_ref());
    let examples = select_examples(&corpus, sample, has_provider);
    ensure!(!examples.is_empty(), format_no_examples_error());
    let replayed = replay_issues(&corpus, &examples)?;
    models.iter().map(|model| evaluate_model(app, model, &corpus, &replayed, progress)).collect()
}

/// Returns the sample, sorted by issue number.
fn select_examples<'a>(corpus: &Corpus<'a>, sample: &SampleSelection, has_provider: bool) -> Vec<Example<'a>> {
    let is_labelled = |example: &Example| {
        example.category.is_some() && corpus.conventions.config.includes_issue(&example.entry.issue)
    };
    let labelled = corpus.iter_examples().filter(is_labelled);
    match sample {
        SampleSelection::Fixed(numbers) => labelled.filter(|example| numbers.contains(&example.number())).collect(),
        SampleSelection::Newest { limit } => {
            let labelled: Vec<Example> = labelled.collect();
            let sample_size = limit
                .unwrap_or(if has_provider { DEFAULT_PROVIDER_SAMPLE_SIZE } else { DEFAULT_SAMPLE_SIZE })
                .min(labelled.len());
            let newest = &labelled[labelled.len().saturating_sub(sample_size.max(DEFAULT_SAMPLE_SIZE))..];
            (1..=sample_size).map(|position| newest[position * newest.len() / sample_size - 1].clone()).collect()
        }
    }
}

fn replay_issues<'a>(corpus: &'a Corpus<'a>, examples: &[Example<'a>]) -> Result<Vec<ReplayedIssue<'a>>> {
    let block_count = MIN_BLOCK_COUNT.max(TRAINING_ISSUE_BUDGET / corpus.cache.iter_entries().count());
    let mut replayed = Vec::new();
    for block in examples.chunks(examples.len().div_ceil(block_count)) {
        let builtin =
            BuiltinModel::train_on_earlier_issues(corpus, &block.iter().map(Example::number).collect::<Vec<_>>())?;
        for example in block {
            let issue = to_newly_opened(&example.entry.issue);
            let thread = Thread { body: corpus.cache.read_thread(example.entry)?.body, comments: Vec::new() };
            let (context, prediction) = builtin.predict(&issue, &thread)?;
            replayed.push(ReplayedIssue { example: example.clone(), issue, thread, context, prediction });
        }
    }
    Ok(replayed)
}

fn to_newly_opened(issue: &Issue) -> Issue {
    let Issue { number, title, url, pull_request, author, created, .. } = issue.clone();
    Issue { number, title, url, pull_request, author, created, updated: created, open: true, ..Issue::default() }
}

fn evaluate_model(
    app: &App,
    model: &Model,
    corpus: &Corpus,
    replayed: &[ReplayedIssue],
    progress: ProgressCallback,
) -> Result<EvaluationRun> {
    let conventions = corpus.conventions;
    let mut chain = app.build_model_chain(std::slice::from_ref(model))?;
    let mut spending = ModelUsage::default();
    let mut run = EvaluationRun { model: model.name().into(), ..EvaluationRun::default() };
    for (done_count, ReplayedIssue { example, issue, thread, context, prediction }) in (1..).zip(replayed) {
        if app.shutdown.is_requested() || run.suspension.is_some() {
            break;
        }
        let visibility = corpus.cache.repository.visibility();
        let input = ModelInput {
            conventions,
            issue,
            thread,
            answers: &[],
            context,
            rejected_labels: &[],
            visibility,
            example_replies: None,
        };
        let result = chain.request_verdict(input, prediction.as_ref())?;
        match result.response {
            Some(response) => run.add_verdict(conventions, example, response.verdict, response.tool_calls),
            None => run.failed_count += usize::from(!result.spending.attempts.is_empty()),
        }
        run.suspension = result.suspension;
        for usage in &result.spending.usage {
            spending.add_usage(usage);
        }
        spending.cooldowns.extend(result.spending.cooldowns);
        progress(done_count, replayed.len());
    }
    run.tokens = spending.usage.iter().map(|usage| usage.tokens).sum();
    run.cost = spending.cost;
    if !spending.usage.is_empty() {
        let message = format!("Evaluated {} on {} labelled issues", run.model, run.entries.len() + run.failed_count);
        let note = Note::from_spending(ModelUsage { tokens: Some(run.tokens), ..spending }, message);
        app.ledger.append_note(build_note_subject(corpus.cache), note)?;
        app.reconcile_budgets(&mut chain)?;
    }
    Ok(run)
}

/// Omits the name of a private repository, so that an evaluation never makes a public ledger require an access token.
fn build_note_subject(cache: &RepositoryCache) -> ReceiptSubject {
    let repository = &cache.repository;
    if repository.private { ReceiptSubject::default() } else { ReceiptSubject::from(repository) }
}
