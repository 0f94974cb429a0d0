//! One issue: its state in the ledger, and its cached state on the forge.

use std::borrow::Cow;

use anyhow::Result;

use crate::{
    cache::{CachedIssue, RepositoryCache, ThreadSummary},
    domain::{Author, Issue, IssueChange, IssueEvent, IssueNumber, LabelConventions, Seq, Thread, labels},
    ledger::{Action, Index, IssueHistory, IssueState, IssueVersion, ReceiptKind, ReviewEvent},
};

/// The inputs from which an issue's lane and write plan are computed.
pub struct IssueView<'a> {
    pub state: IssueState<'a>,
    pub conventions: &'a LabelConventions,
    pub cache: Option<&'a RepositoryCache>,
    pub entry: Option<&'a CachedIssue>,
    /// The cached issue, with the gate's later actions applied. Without an `entry`, only its number is known.
    pub issue: Cow<'a, Issue>,
}

impl<'a> IssueView<'a> {
    /// Builds the view, and applies the actions that `cache` does not reflect yet.
    pub fn new(
        number: IssueNumber,
        history: IssueHistory<'a>,
        conventions: &'a LabelConventions,
        cache: Option<&'a RepositoryCache>,
    ) -> Self {
        let entry = cache.and_then(|cache| cache.get_entry(number));
        let build_placeholder = || Cow::Owned(Issue { number, open: true, ..Issue::default() });
        let mut issue = entry.map_or_else(build_placeholder, |entry| Cow::Borrowed(&entry.issue));
        let last_synced = cache.map_or(Seq::NONE, |cache| cache.last_synced_action);
        for action in history.iter_seqs_of_kind(ReceiptKind::Action).filter(|action| *action > last_synced) {
            let facets = history.index.get_facets(action);
            let issue = issue.to_mut();
            issue.apply_changes(&facets.changes);
            issue.open = facets.reopens || (issue.open && !facets.closes);
        }
        Self { state: history.compute_state(), conventions, cache, entry, issue }
    }

    /// The ledger's index.
    pub fn index(&self) -> &'a Index {
        self.state.history.index
    }

    /// The cached thread summary; empty if the issue is not cached.
    pub fn thread_summary(&self) -> ThreadSummary {
        self.entry.map(CachedIssue::thread_summary).unwrap_or_default()
    }

    /// The cached issue, if its source still shows it.
    pub fn get_visible_entry(&self) -> Option<(&'a RepositoryCache, &'a CachedIssue)> {
        self.cache.zip(self.entry).filter(|(cache, entry)| cache.is_visible(entry) && !self.state.is_removed)
    }

    /// Reads the body and comments; `None` if the issue is not cached.
    pub fn read_thread(&self) -> Result<Option<Thread>> {
        self.cache.zip(self.entry).map(|(cache, entry)| cache.read_thread(entry)).transpose()
    }

    /// Identifies the text and comments that a receipt written now can quote.
    pub fn compute_issue_version(&self, thread: &Thread) -> IssueVersion {
        let Some((cache, entry)) = self.cache.zip(self.entry) else { return IssueVersion::default() };
        let last = cache.get_last_comment_id(entry);
        IssueVersion {
            text_hash: Some(entry.text_hash.clone()),
            last_comment: Some(last),
            thread_hash: thread.hash_comments_up_to(last),
        }
    }

    /// The cached events, if they were fetched.
    pub fn events(&self) -> &'a [IssueEvent] {
        self.entry.and_then(|entry| entry.events.as_deref()).unwrap_or_default()
    }

    /// Whether a maintainer opened, commented on or reviewed the issue, or it has an assignee or a milestone.
    pub fn has_non_label_maintainer_activity(&self) -> bool {
        self.issue.is_planned
            || self.thread_summary().last_by_maintainer.is_some()
            || self.conventions.config.is_maintainer(&self.issue.author)
            || self.state.iter_effective_reviews().any(|review| review.event != ReviewEvent::Snoozed)
    }

    /// Like [`Self::has_non_label_maintainer_activity`], but a maintainer's label also counts.
    pub fn has_maintainer_activity(&self) -> bool {
        if self.entry.is_none() && self.state.get_forge_category().is_some() {
            return true;
        }
        self.has_non_label_maintainer_activity() || self.issue.labels.iter().any(|label| self.is_from_maintainer(label))
    }

    /// Lists the labels that a bot added, or a template in the name of an author who is not a maintainer.
    pub fn list_automatic_labels(&self) -> Vec<String> {
        let is_outside_author = |actor: &Author| {
            actor.is_same_user(&self.issue.author) && !self.conventions.config.is_maintainer(&self.issue.author)
        };
        let is_automatic = |label: &&String| {
            self.find_last_labeled_event(label)
                .is_some_and(|event| event.actor.is_bot || is_outside_author(&event.actor))
        };
        self.issue.labels.iter().filter(is_automatic).cloned().collect()
    }

    /// Whether a maintainer added one of the issue's category labels.
    pub fn has_category_label_from_maintainer(&self) -> bool {
        self.issue
            .labels
            .iter()
            .any(|label| self.conventions.classify_label(label).category.is_some() && self.is_from_maintainer(label))
    }

    /// Finds the last event that added `label`, ignoring an undo that only restored it.
    pub fn find_last_labeled_event(&self, label: &str) -> Option<&'a IssueEvent> {
        let index = self.index();
        let iter_additions = || {
            self.events()
                .iter()
                .filter(|event| matches!(event.change, IssueChange::Labeled(_)) && event.is_about(label))
        };
        let undos = self.state.reviews.iter().filter_map(|review| review.undo?.delivery.get_action());
        let restoring_undos =
            undos.filter(|undo| labels::find_label(label, &index.get_facets(*undo).changes.labels).is_some());
        let find_restored_event = |undo| {
            let before = index.read_record::<Action>(undo).ok()?.last_event?;
            iter_additions().map(|event| event.id).find(|id| *id > before)
        };
        let restored_event_ids: Vec<u64> = restoring_undos.filter_map(find_restored_event).collect();
        iter_additions().rfind(|event| !restored_event_ids.contains(&event.id))
    }

    /// Whether a maintainer added `label`. An issue template's labels are attributed to the author; anyone else who
    /// can label has triage permission.
    fn is_from_maintainer(&self, label: &str) -> bool {
        let by_maintainer = match self.find_last_labeled_event(label) {
            Some(event) => !event.actor.is_bot && !event.actor.is_same_user(&self.issue.author),
            None => {
                let role = self.conventions.classify_label(label);
                role.category.is_none() && !role.is_untriaged
            }
        };
        by_maintainer && labels::find_label(label, &self.state.list_applied_labels()).is_none()
    }

    /// Lists the labels that a maintainer rejected in a review, or removed from the issue.
    pub fn list_rejected_labels(&self, events: &[IssueEvent]) -> Vec<String> {
        let index = self.index();
        let mut rejected = Vec::new();
        for review in self.state.iter_effective_reviews().filter(|review| review.event.is_judgement()) {
            let approved = &index.get_facets(review.seq).changes.labels;
            let proposed = &index.get_facets(review.decision).changes.labels;
            rejected.extend(proposed.iter().filter(|label| labels::find_label(label, approved).is_none()).cloned());
        }
        if self.entry.is_some() {
            rejected.extend(self.state.list_applied_labels().into_iter().filter(|label| !self.issue.has_label(label)));
        }
        let observed_removals = self.entry.iter().flat_map(|entry| &entry.removed_labels);
        rejected.extend(observed_removals.filter(|label| self.state.count_label_removals(label) == 0).cloned());
        rejected.extend(self.list_manually_removed_labels(events));
        rejected
    }

    /// Lists the labels that were removed more often than the gate removed them.
    pub fn list_manually_removed_labels(&self, events: &[IssueEvent]) -> Vec<String> {
        let iter_removals = || events.iter().filter(|event| matches!(event.change, IssueChange::Unlabeled(_)));
        let is_manual = |label: &String| {
            iter_removals().filter(|event| event.is_about(label)).count() > self.state.count_label_removals(label)
        };
        iter_removals().filter_map(|event| event.label().cloned()).filter(is_manual).collect()
    }
}
