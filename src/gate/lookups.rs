//! The live forge data for a batch of reviews. It is fetched before any lock is taken, so that a slow forge blocks no
//! other process.

use std::collections::hash_map::Entry;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{
    ApprovalRequest, ReviewAction, ReviewError, ReviewRequest, Reviewer,
    forge_state::{LiveIssue, LiveRepo},
};
use crate::{
    app::App,
    domain::{IssueNumber, RepoName, RepoOrigin, Seq},
    forge::{Forge, RetryPolicy},
    ledger::{RepoKey, ReviewInterface},
};

/// The fetched repositories, issues and errors.
#[derive(Default)]
pub struct ForgeLookups {
    pub repos: HashMap<RepoKey, LiveRepo>,
    /// `issues` and `errors` are keyed by the decision's seq.
    pub issues: HashMap<Seq, LiveIssue>,
    pub errors: HashMap<Seq, anyhow::Error>,
}

/// What to fetch for one approval.
struct IssueLookup {
    decision: Seq,
    repo: RepoKey,
    name: RepoName,
    origin: RepoOrigin,
    number: IssueNumber,
    needs_issue: bool,
    needs_comments: bool,
}

impl ForgeLookups {
    /// Fetches what the approvals among `requests` need. An error for one issue is stored in `errors`.
    pub fn new(app: &App, requests: &[ReviewRequest], reviewer: &Reviewer) -> Result<Self> {
        let mut lookups = Self::default();
        for lookup in plan_lookups(app, requests, reviewer)? {
            ensure!(!app.shutdown.is_requested(), "interrupted before any review was stored");
            let forge = app.forges.find_forge(&lookup.name)?;
            let retry_policy =
                if reviewer.via == ReviewInterface::Cli { RetryPolicy::Retry } else { RetryPolicy::NoRetry };
            // Without a token nothing is sent, so the anonymous rate limit must not block a review.
            if let Err(error) = lookups.fetch_lookup(forge, &lookup, retry_policy)
                && (forge.profile().has_token || error.is::<ReviewError>())
            {
                lookups.errors.insert(lookup.decision, error);
            }
        }
        Ok(lookups)
    }

    fn fetch_lookup(&mut self, forge: &dyn Forge, lookup: &IssueLookup, retry_policy: RetryPolicy) -> Result<()> {
        let repo = match self.repos.entry(lookup.repo) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(LiveRepo::fetch(forge, &lookup.name, lookup.origin, retry_policy)?),
        };
        if lookup.needs_issue {
            let issue = LiveIssue::fetch(forge, &repo.repository, lookup.number, lookup.needs_comments)?;
            self.issues.insert(lookup.decision, issue);
        }
        Ok(())
    }
}

fn plan_lookups(app: &App, requests: &[ReviewRequest], reviewer: &Reviewer) -> Result<Vec<IssueLookup>> {
    let index = app.ledger.read_index()?;
    let catalog = app.build_catalog(&index);
    let plan_lookup = |request: &ReviewRequest| {
        let ReviewAction::Approve(approval) = &request.action else { return None };
        let ApprovalRequest { overrides, reply, .. } = approval.as_ref();
        let seq =
            Some(request.decision).filter(|seq| index.contains(*seq) && index.get_facets(*seq).is_own_decision())?;
        let repo = Some(index.get_repo(seq)).filter(|repo| !repo.origin.is_file())?;
        let view = catalog.build_receipt_view(seq);
        let is_scanned = view.entry.is_some() && view.cache.is_some_and(|cache| !cache.repository.origin.is_file());
        let needs_issue = reviewer.via == ReviewInterface::Cli || !is_scanned;
        // A label may have been created since the last scan.
        let is_unknown = |name: &String| !name.trim().is_empty() && view.conventions.find_label(name).is_none();
        (needs_issue || overrides.labels.iter().flatten().any(is_unknown)).then(|| IssueLookup {
            decision: seq,
            repo: repo.key,
            name: repo.name().clone(),
            origin: repo.origin,
            number: view.issue.number,
            needs_issue,
            needs_comments: reply.is_some() || overrides.close.is_some(),
        })
    };
    Ok(requests.iter().filter_map(plan_lookup).collect())
}
