//! Compares a repository's cache with the ledger to find the pending issues. It has no side effects.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

use super::{ScanOptions, error::RepoError, identity::list_repository_names, outcomes};
use crate::{
    cache::{CachedIssue, RepositoryCache},
    domain::{CommentId, Hash, IssueNumber, LabelConventions, MINUTE, RepoName, RepositoryConfigs, Seq, Time},
    ledger::{
        Decision, Facets, Failure, Index, Outcome, Receipt, ReceiptKind, ReceiptSubject, RepoKey, parse_prompt_key,
    },
    model::{BUILTIN, builtin::ReviewedIssue},
    triage::{IssueView, list_reviewed},
};

/// An issue that no model could decide is retried without delay this many times. The delay then starts at one minute,
/// and is multiplied by `BACKOFF_FACTOR` after each failure.
const IMMEDIATE_RETRY_COUNT: u32 = 2;
const BACKOFF_FACTOR: u32 = 8;
/// For one issue, so that an author who keeps editing cannot use up the day's budget.
const MAX_PROVIDER_DECISIONS_PER_DAY: usize = 3;

/// The outcomes to record and the issues to decide for one repository.
pub struct ScanPlan<'a> {
    pub cache: &'a RepositoryCache,
    pub conventions: LabelConventions,
    pub repo: Option<RepoKey>,
    pub first_name: RepoName,
    /// The ledger's last receipt when the plan was built.
    pub planned_at: Seq,
    pub outcomes: Vec<Receipt>,
    pub pending: Vec<PendingIssue>,
    /// The current decision of each open issue that is not pending.
    pub decided: Vec<(IssueNumber, Seq)>,
    /// Open issues that need no decision.
    pub skipped_count: usize,
    /// Issues that need a decision, but are in backoff after repeated failures.
    pub postponed_count: usize,
    /// Decided by `builtin`, and not reviewed.
    pub upgradable_count: usize,
    /// The maintainers' reviews, which `builtin` trains on.
    pub reviewed: Vec<ReviewedIssue>,
}

/// An open issue that needs a decision.
pub struct PendingIssue {
    pub number: IssueNumber,
    pub supersedes: Option<Seq>,
    pub edited_before_question: bool,
    /// The replies to a request for information, which are part of the prompt.
    pub answers: Vec<CommentId>,
    pub rejected_labels: Vec<String>,
    /// The labels and type that the gate wrote. They do not count as a maintainer's category.
    pub applied_labels: Vec<String>,
    /// Hash of the prompt and the model list. A change to either resets the backoff.
    pub trial: String,
    failure_count: u32,
}

/// An issue's current prompt, and the decision on it if there is one.
struct CurrentPrompt {
    key: u64,
    answers: Vec<CommentId>,
    decided: Option<Seq>,
}

impl<'a> ScanPlan<'a> {
    /// Builds the plan. Fails if `options.issue` is not an open, unredacted issue.
    pub fn new(
        index: &Index,
        cache: &'a RepositoryCache,
        configs: &RepositoryConfigs,
        models: &[&str],
        options: &ScanOptions,
        now: Time,
    ) -> Result<Self> {
        let repository = &cache.repository;
        let recorded = index.repositories().find_by_identity(&repository.name(), repository.origin);
        let conventions = cache.build_conventions(configs.find_config(&list_repository_names(repository, recorded)));
        let mut plan = Self {
            cache,
            conventions: conventions.clone(),
            repo: recorded.map(|recorded| recorded.key),
            first_name: recorded.map_or(repository.name(), |recorded| recorded.first_name.clone()),
            planned_at: index.last_seq(),
            outcomes: Vec::new(),
            pending: Vec::new(),
            decided: Vec::new(),
            skipped_count: 0,
            postponed_count: 0,
            upgradable_count: 0,
            reviewed: Vec::new(),
        };
        if let Some(number) = options.issue {
            plan.ensure_triageable(number)?;
        }
        for (&number, &reason) in cache.removed_issues() {
            let outcome =
                outcomes::detect_removal_outcome(&index.find_history(plan.repo, number).compute_state(), reason);
            plan.add_outcomes(index, outcome.into_iter().collect(), now)?;
        }
        for entry in cache.iter_entries().filter(|entry| cache.is_visible(entry)) {
            let number = entry.issue.number;
            let view = IssueView::new(number, index.find_history(plan.repo, number), &conventions, Some(cache));
            let prompt = if view.issue.open && !entry.is_redacted {
                Some(plan.find_current_prompt(&view, entry)?)
            } else {
                None
            };
            let decided = prompt.as_ref().and_then(|prompt| prompt.decided);
            plan.add_outcomes(index, outcomes::detect_outcomes(&view, decided), now)?;
            if view.issue.open && options.issue.is_none_or(|requested| requested == number) {
                plan.classify_open_issue(&view, prompt, models, options, now)?;
            }
        }
        plan.pending.sort_by_key(|pending| (pending.failure_count, Reverse(pending.number)));
        if !plan.pending.is_empty() {
            plan.reviewed = list_reviewed(index, plan.repo);
        }
        Ok(plan)
    }

    /// The receipt subject for this repository, without an issue.
    pub fn to_subject(&self) -> ReceiptSubject {
        ReceiptSubject::from(&self.cache.repository)
    }

    fn ensure_triageable(&self, number: IssueNumber) -> Result<()> {
        let name = self.cache.repository.name();
        let entry = self.cache.get_entry(number).filter(|entry| entry.issue.open && self.cache.is_visible(entry));
        let entry = entry.ok_or_else(|| RepoError::NoOpenIssue(name.clone(), number))?;
        ensure!(!entry.is_redacted, RepoError::Redacted(name, number));
        Ok(())
    }

    fn add_outcomes(&mut self, index: &Index, outcomes: Vec<Outcome>, now: Time) -> Result<()> {
        for outcome in outcomes {
            let decided = index.read_receipt(outcome.decision)?.subject;
            let subject = ReceiptSubject { issue_id: decided.issue_id, title: decided.title, ..self.to_subject() };
            self.outcomes.push(Receipt::new(now, subject, outcome));
        }
        Ok(())
    }

    fn find_current_prompt(&self, view: &IssueView, entry: &CachedIssue) -> Result<CurrentPrompt> {
        let index = view.index();
        let iter_decisions = || view.state.history.iter_seqs_of_kind(ReceiptKind::Decision).rev();
        // Until a waiting label's event is fetched, a comment from before it could be mistaken for an answer.
        let lacks_events = entry.lacks_events() && !self.cache.repository.origin.is_file();
        let has_request_time = !lacks_events || view.iter_waiting_labels().next().is_none();
        if let Some(request) =
            view.find_information_request()?.filter(|request| request.answer.is_some() && has_request_time)
        {
            let thread = self.cache.read_thread(entry)?;
            let answers = request.list_answers(view, &thread);
            if !answers.is_empty() {
                let key = Hash::digest(
                    self.conventions.config.build_prompt(&self.first_name, &entry.issue, &thread.body, &answers),
                )
                .to_key();
                // Only the first answer causes a decision. Further comments do not.
                let has_seen_answer = |seq: Seq| {
                    read_decision_on_answer(index, seq, entry)
                        .is_some_and(|decision| decision.issue_version.last_comment >= Some(answers[0].id))
                };
                let decided = iter_decisions().find(|seq| index.get_entry(*seq).key == key || has_seen_answer(*seq));
                return Ok(CurrentPrompt { key, answers: answers.iter().map(|answer| answer.id).collect(), decided });
            }
        }
        // A decision on an answer stays current after the request for information ends.
        let key = entry.thread_summary().prompt_key;
        let is_decision_on_answer = |seq: Seq| read_decision_on_answer(index, seq, entry).is_some();
        let decided = iter_decisions().find(|seq| index.get_entry(*seq).key == key || is_decision_on_answer(*seq));
        Ok(CurrentPrompt { key, answers: Vec::new(), decided })
    }

    /// Adds an open issue to `pending`, or counts it as skipped or postponed. `prompt` is `None` if it is redacted.
    fn classify_open_issue(
        &mut self,
        view: &IssueView,
        prompt: Option<CurrentPrompt>,
        models: &[&str],
        options: &ScanOptions,
        now: Time,
    ) -> Result<()> {
        let Some(CurrentPrompt { key, answers, decided }) = prompt else {
            self.skipped_count += 1;
            return Ok(());
        };
        let number = view.issue.number;
        let is_requested = options.issue.is_some();
        let unreviewed_model =
            decided.filter(|seq| !view.state.is_judged(*seq)).map(|seq| view.index().get_facets(seq).model.as_str());
        let is_outdated = unreviewed_model.is_some_and(|model| !models.contains(&model));
        let needs_decision = decided.is_none() || (options.redo && (is_requested || is_outdated));
        if !needs_decision || !(is_requested || self.conventions.config.includes_issue(&view.issue)) {
            self.skipped_count += 1;
            self.upgradable_count += usize::from(unreviewed_model == Some(BUILTIN));
            self.decided.extend(decided.filter(|seq| !view.state.is_redacted(*seq)).map(|seq| (number, seq)));
            return Ok(());
        }
        let trial = hash_trial(key, models);
        let (failure_count, retry_at) = compute_backoff(view, &trial, now)?;
        if (retry_at > now || count_provider_decisions_today(view, now) >= MAX_PROVIDER_DECISIONS_PER_DAY)
            && !is_requested
        {
            self.postponed_count += 1;
            return Ok(());
        }
        let edited_before_question = view.state.current_decision.is_some()
            && view.entry.is_some_and(|entry| !entry.was_edited_alone)
            && view.find_information_request()?.is_some_and(|request| request.requested_on_forge >= view.issue.updated);
        self.pending.push(PendingIssue {
            edited_before_question,
            number,
            supersedes: decided.or(view.state.current_decision),
            answers,
            rejected_labels: view.list_rejected_labels(view.events()),
            applied_labels: view.state.list_applied_labels(),
            trial,
            failure_count,
        });
        Ok(())
    }
}

/// Returns decision `seq` if its prompt was the current text of `entry` followed by the author's answers.
fn read_decision_on_answer(index: &Index, seq: Seq, entry: &CachedIssue) -> Option<Decision> {
    if !index.get_facets(seq).is_on_answer {
        return None;
    }
    let decision: Decision = index.read_record(seq).ok()?;
    (parse_prompt_key(decision.question_hash.as_ref()?) == entry.thread_summary().prompt_key).then_some(decision)
}

/// Whether `facets` are those of a decision that a provider made for this ledger.
pub(super) fn is_provider_decision(facets: &Facets) -> bool {
    facets.is_own_decision() && facets.model != BUILTIN
}

fn count_provider_decisions_today(view: &IssueView, now: Time) -> usize {
    let index = view.index();
    let is_counted = |seq: &Seq| {
        is_provider_decision(index.get_facets(*seq))
            && index.get_entry(*seq).ts().truncate_to_day() == now.truncate_to_day()
    };
    view.state.history.iter_seqs().filter(is_counted).count()
}

/// Returns how often `trial` has failed, and the earliest time of the next attempt.
fn compute_backoff(view: &IssueView, trial: &str, now: Time) -> Result<(u32, Time)> {
    let mut failure_count = 0_u32;
    let mut last_failure_at = Time::default();
    for seq in view.state.history.iter_seqs_of_kind(ReceiptKind::Failure) {
        if view.index().read_record::<Failure>(seq)?.trial.as_deref() == Some(trial) {
            failure_count += 1;
            last_failure_at = view.index().get_entry(seq).ts();
        }
    }
    // A failure in the future was recorded before the clock was set back.
    if failure_count <= IMMEDIATE_RETRY_COUNT || last_failure_at > now {
        return Ok((failure_count, Time::default()));
    }
    let delay = MINUTE.saturating_mul(BACKOFF_FACTOR.saturating_pow(failure_count - IMMEDIATE_RETRY_COUNT - 1));
    Ok((failure_count, last_failure_at + delay))
}

/// A failure's `trial` field. Released ledgers count retries by it, so the hashed text must never change.
fn hash_trial(prompt_key: u64, model_names: &[&str]) -> String {
    let quoted_names: Vec<String> = model_names.iter().map(|name| serde_json::json!(name).to_string()).collect();
    Hash::digest(format!("{prompt_key:016x} [{}]", quoted_names.join(", "))).to_short_hex()
}

#[cfg(test)]
mod tests {
    use super::hash_trial;

    #[test]
    fn trial_keeps_its_released_value() {
        assert_eq!(hash_trial(0xabc, &["builtin", "acme/small:free"]), "42216e7520a58616");
    }
}
