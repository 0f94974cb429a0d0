//! `check`: tests each part of the configuration once.

use anyhow::{Context as _, Result, ensure};

use crate::{
    app::App,
    domain::{Issue, IssueNumber, LabelConventions, RepoName, Thread, Visibility, text::pluralize},
    forge::RetryPolicy,
    ledger::ReceiptSubject,
    model::{IssueContext, Model, ModelInput},
    source::Source,
};

const SAMPLE_TITLE: &str = "The editor crashes when I save an empty file";
const SAMPLE_BODY: &str = "Open a new file and press Save. It exits with a segmentation fault.";

/// The name of the checked item, and either a description of it or the error to fix.
pub type CheckResult = (String, Result<String>);

/// Checks that `source` can be read. For a repository, also checks the token's write access.
pub fn check_source(app: &App, source: &Source) -> Vec<CheckResult> {
    let Source::Forge(repo) = source else {
        let count_issues =
            |listings: Vec<crate::source::IssueListing>| listings.iter().map(|listing| listing.issues.len()).sum();
        return vec![(
            source.to_string(),
            source.read_listings().map(|listings| format!("contains {}", pluralize(count_issues(listings), "issue"))),
        )];
    };
    check_repository(app, repo).unwrap_or_else(|error| vec![(repo.to_string(), Err(error))])
}

fn check_repository(app: &App, repo: &RepoName) -> Result<Vec<CheckResult>> {
    let forge = app.forges.find_forge(repo)?;
    let profile = forge.profile();
    let repository = forge.fetch_repository(&repo.path, RetryPolicy::NoRetry)?;
    let labels = forge.fetch_labels(&repository)?;
    let visibility = if repository.private { "private" } else { "public" };
    let issues_note = if repository.has_issues { "" } else { "; Issues are disabled" };
    let description =
        format!("is {visibility} on {}, with {}{issues_note}", profile.display_name, pluralize(labels.len(), "label"));
    let check_permissions = || {
        if !profile.has_token {
            return Ok("is not set, so approvals are stored but not sent".into());
        }
        let may_write = forge.fetch_write_permission(&repository)?;
        ensure!(
            may_write != Some(false),
            "cannot label or close issues in {repo}: grant the token write access to issues and pull requests"
        );
        Ok(match may_write {
            Some(_) => format!("can label and close issues in {repo}"),
            None => format!("is accepted; {} does not report whether it can write to {repo}", profile.display_name),
        })
    };
    Ok(vec![(repo.to_string(), Ok(description)), (profile.token_variable.into(), check_permissions())])
}

/// Requests a verdict on a sample issue, which counts against the budget. For the built-in model, runs its encoder if
/// it has one.
pub fn check_model(app: &App, model: &Model) -> CheckResult {
    let Some(provider) = model.provider() else { return (model.name().into(), check_encoder(app)) };
    let issue = Issue { number: IssueNumber(1), title: SAMPLE_TITLE.into(), open: true, ..Issue::default() };
    let input = ModelInput {
        conventions: &LabelConventions::without_history(&app.configs.default, &[]),
        issue: &issue,
        thread: &Thread { body: SAMPLE_BODY.into(), comments: Vec::new() },
        answers: &[],
        context: &IssueContext { author_text: SAMPLE_BODY.into(), ..IssueContext::default() },
        rejected_labels: &[],
        visibility: Visibility::Public,
        example_replies: None,
    };
    let purpose = format!("Checked {} on a sample issue", model.name());
    let response = app.request_single_verdict(std::slice::from_ref(model), input, ReceiptSubject::default(), &purpose);
    let result =
        response.map(|response| format!("classifies a sample crash report as {:?}", response.verdict.category));
    (format!("{} at {}", model.name(), provider.name), result)
}

fn check_encoder(app: &App) -> Result<String> {
    let Some(encoder) = &app.encoder else { return Ok("needs no API key".into()) };
    encoder.embed_texts(&[SAMPLE_TITLE.into()]).context("cannot run the encoder")?;
    Ok("needs no API key, and its encoder runs".into())
}

/// Checks that the replica supports create-only writes and matches the local ledger. `None` if no replica is
/// configured.
pub fn check_replica(app: &App) -> Option<CheckResult> {
    let result = app.ledger.replica()?.check_create_only().and_then(|()| app.ledger.prepare_for_writes());
    Some(("LEDGER_REPLICA".into(), result.map(|()| "supports create-only writes, and matches the local ledger".into())))
}
