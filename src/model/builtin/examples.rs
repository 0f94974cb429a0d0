//! The training data: the repository's labels, and the maintainers' reviews.

use std::{collections::BTreeMap, sync::OnceLock};

use anyhow::Result;

use crate::{
    cache::{CachedIssue, Embeddings, RepositoryCache},
    domain::{Issue, IssueNumber, LabelConventions, Priority},
    similarity::{
        encoder::Encoder,
        index::{Neighbours, Searcher},
    },
};

/// The share of issues that must be embedded before embeddings are used.
const MIN_EMBEDDED_PERCENT: usize = 90;

/// An approval that has not been undone.
#[derive(Clone, Debug, Hash)]
pub struct ReviewedIssue {
    pub number: IssueNumber,
    pub category: String,
    /// Approved labels that were not written to the repository. Written labels are read from the issue, since they
    /// may have been removed.
    pub unsent_labels: Vec<String>,
    pub priority: Option<Priority>,
    /// The reviewer changed the category or the priority, or added a label.
    pub is_correction: bool,
}

/// An issue and its ground truth.
#[derive(Clone)]
pub struct Example<'a> {
    pub entry: &'a CachedIssue,
    /// An index into the configured categories.
    pub category: Option<usize>,
    pub labels: Vec<&'a String>,
    /// `None` if the issue has no category, label or priority.
    pub is_urgent: Option<bool>,
}

impl Example<'_> {
    /// Returns the issue's number.
    pub fn number(&self) -> IssueNumber {
        self.entry.issue.number
    }

    /// Whether the example has a category or any label.
    pub fn is_labelled(&self) -> bool {
        self.category.is_some() || !self.labels.is_empty()
    }
}

/// One repository's issues, label conventions, reviews and embeddings.
pub struct Corpus<'a> {
    pub cache: &'a RepositoryCache,
    pub conventions: &'a LabelConventions,
    pub(super) reviewed: BTreeMap<IssueNumber, &'a ReviewedIssue>,
    pub(super) encoder: Option<&'a Encoder>,
    pub(super) embeddings: OnceLock<Embeddings>,
}

impl<'a> Corpus<'a> {
    /// Creates a corpus whose embeddings are not loaded yet.
    pub fn new(
        cache: &'a RepositoryCache,
        conventions: &'a LabelConventions,
        reviewed: &'a [ReviewedIssue],
        encoder: Option<&'a Encoder>,
    ) -> Self {
        let reviewed = reviewed.iter().map(|reviewed| (reviewed.number, reviewed)).collect();
        Self { cache, conventions, reviewed, encoder, embeddings: OnceLock::new() }
    }

    /// Returns the ground truth for `entry`. A review takes precedence over the issue's labels.
    pub fn build_example(&self, entry: &'a CachedIssue) -> Example<'a> {
        let conventions = self.conventions;
        let reviewed = self.reviewed.get(&entry.issue.number);
        let corrected = reviewed.and_then(|reviewed| conventions.config.find_category_index(&reviewed.category));
        let category = corrected
            .filter(|index| !conventions.is_duplicate(*index))
            .or_else(|| conventions.find_assigned_category(&entry.issue));
        let labels: Vec<&String> =
            entry.issue.labels.iter().chain(reviewed.iter().flat_map(|reviewed| &reviewed.unsent_labels)).collect();
        let priority = reviewed
            .and_then(|reviewed| reviewed.priority)
            .or_else(|| labels.iter().find_map(|label| conventions.classify_label(label).priority));
        let is_urgent_by_label = (category.is_some() || !labels.is_empty())
            .then(|| labels.iter().any(|label| conventions.classify_label(label).is_urgent));
        Example { entry, category, is_urgent: priority.map(Priority::is_urgent).or(is_urgent_by_label), labels }
    }

    /// Yields the examples in order of issue number. Redacted issues have no text, and are skipped.
    pub fn iter_examples(&self) -> impl DoubleEndedIterator<Item = Example<'a>> {
        self.cache.iter_entries().filter(|entry| !entry.is_redacted).map(|entry| self.build_example(entry))
    }

    /// Returns `None` if the embeddings are not loaded, or the issue has none.
    pub(super) fn get_embedding(&self, number: IssueNumber) -> Option<&[i8]> {
        self.embeddings.get()?.get(number)
    }

    /// Whether enough issues are embedded to use embeddings in training and search.
    pub(super) fn is_embedded(&self) -> bool {
        self.embeddings.get().is_some_and(|embeddings| {
            100 * embeddings.issue_count() >= MIN_EMBEDDED_PERCENT * self.cache.iter_entries().count()
        })
    }

    /// The earlier issues that are most similar to `issue`.
    pub(super) fn find_similar_issues(&self, searcher: &Searcher, issue: &Issue) -> Result<Neighbours> {
        let embeddings = if self.is_embedded() { self.embeddings.get() } else { None };
        searcher.find_neighbours(self.cache, embeddings, issue)
    }

    /// Embeds the `pending` issues, and all others unless the encoder defers the history. Does nothing without an
    /// encoder, or if the embeddings are already loaded.
    pub(super) fn ensure_embeddings(&self, pending: &[IssueNumber]) -> Result<()> {
        let Some(encoder) = self.encoder else { return Ok(()) };
        if self.embeddings.get().is_some() {
            return Ok(());
        }
        let mut embeddings = encoder.embed_missing_issues(self.cache, pending.iter().copied())?;
        if !encoder.defers_history {
            embeddings =
                encoder.embed_missing_issues(self.cache, self.cache.iter_issues().map(|issue| issue.number))?;
        }
        self.embeddings.get_or_init(|| embeddings);
        Ok(())
    }
}
