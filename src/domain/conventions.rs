//! What one repository's labels and issue types mean, and which of them its maintainers currently use.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashMap;

use super::{
    CloseReason, DUPLICATE, Issue, Label, Priority, RepositoryConfig,
    labels::{self, CategoryFamily},
};

const MAX_PROPOSED_LABELS: usize = 2;
/// Current usage is measured on this many of the newest issues.
const RECENT_ISSUE_COUNT: usize = 300;
/// Those issues are selected from this many of the newest issues and pull requests.
const MAX_RECENT_ITEMS: usize = 900;
/// A label is common on pull requests if at least one in this many has it.
const PULL_LABEL_RARITY_LIMIT: usize = 20;
/// A label or a type is in use if at least one in this many of its category's issues has it.
const CATEGORY_LABEL_RARITY_LIMIT: usize = 4;
/// With fewer examples than this, every label and type counts as in use.
const MIN_EXAMPLES: usize = 10;

/// The classification of a label or an issue type. An area label, the most common kind, has only `may_suggest` set.
#[derive(Clone, Copy, Default)]
pub struct LabelClassification {
    /// An index into [`RepositoryConfig::categories`].
    pub category: Option<usize>,
    pub priority: Option<Priority>,
    pub is_waiting: bool,
    pub is_untriaged: bool,
    pub is_urgent: bool,
    /// Whether a model may propose it.
    pub may_suggest: bool,
}

/// The label and the issue type that currently represent a category.
#[derive(Clone)]
struct CategoryNames {
    label: Option<String>,
    issue_type: Option<String>,
}

/// One repository's settings and labels, with each label classified.
#[derive(Clone)]
pub struct LabelConventions {
    pub config: RepositoryConfig,
    pub labels: Vec<Label>,
    is_zero_based: bool,
    /// Computed once for each name, since classifying a name is slow.
    meanings: HashMap<String, LabelClassification>,
    families: Vec<Option<CategoryFamily>>,
    /// Indexed by category.
    category_names: Vec<CategoryNames>,
    waiting_label: Option<String>,
    /// Maps a name to its index in `labels`.
    label_indexes: HashMap<String, usize>,
    /// The labels that maintainers add to pull requests; `None` if there are too few examples.
    pull_labels: Option<Vec<String>>,
}

impl LabelConventions {
    /// Derives the conventions from `issues`, which must be ordered newest first.
    pub fn new<'a>(
        config: &RepositoryConfig,
        labels: &[Label],
        types: &[String],
        issues: impl Iterator<Item = &'a Issue>,
    ) -> Self {
        let (pulls, mut recent): (Vec<&Issue>, Vec<&Issue>) =
            issues.take(MAX_RECENT_ITEMS).partition(|issue| issue.pull_request);
        recent.truncate(RECENT_ISSUE_COUNT);
        // A file and an older GitHub Enterprise Server list no issue types.
        let observed_types: BTreeSet<&String> = recent.iter().flat_map(|issue| &issue.issue_type).collect();
        let types = &if types.is_empty() { observed_types.into_iter().cloned().collect() } else { types.to_vec() };
        let mut conventions = Self {
            config: config.clone(),
            labels: labels.into(),
            is_zero_based: labels::has_zero_based_priorities(labels),
            meanings: HashMap::default(),
            families: config.categories.iter().map(|category| category.detect_family()).collect(),
            category_names: Vec::new(),
            waiting_label: None,
            label_indexes: labels.iter().enumerate().map(|(index, label)| (label.name.clone(), index)).collect(),
            pull_labels: None,
        };
        for label in types.iter().map(Label::from_name).chain(labels.iter().cloned()) {
            let meaning = conventions.compute_meaning(&label);
            conventions.meanings.insert(label.name, meaning);
        }
        conventions.category_names = (0..config.categories.len())
            .map(|category| conventions.find_category_names(category, types, &recent))
            .collect();
        conventions.waiting_label = conventions.select_waiting_label(&recent);
        conventions.pull_labels = conventions.collect_pull_labels(&pulls);
        conventions
    }

    /// Derives the conventions from the label names alone.
    pub fn without_history(config: &RepositoryConfig, labels: &[Label]) -> Self {
        Self::new(config, labels, &[], [].iter())
    }

    /// Returns the labels that are common on pull requests, including every area label if area labels are common.
    fn collect_pull_labels(&self, pulls: &[&Issue]) -> Option<Vec<String>> {
        let closed_by_humans: Vec<&&Issue> = pulls.iter().filter(|pull| !pull.author.is_bot && !pull.open).collect();
        let is_area =
            |name: &str| self.classify_label(name).category.is_none() && self.classify_label(name).may_suggest;
        let is_common = |predicate: &dyn Fn(&str) -> bool| {
            PULL_LABEL_RARITY_LIMIT
                * closed_by_humans.iter().filter(|pull| pull.labels.iter().any(|label| predicate(label))).count()
                >= closed_by_humans.len()
        };
        let have_areas = is_common(&is_area);
        let is_used = |name: &&String| (have_areas && is_area(name)) || is_common(&|label| label == *name);
        let names = self.labels.iter().map(|label| &label.name);
        (closed_by_humans.len() >= MIN_EXAMPLES).then(|| names.filter(is_used).cloned().collect())
    }

    /// Whether maintainers use the label `name` on items of the same kind as `issue`.
    pub fn is_applicable(&self, name: &String, issue: &Issue) -> bool {
        !issue.pull_request || self.pull_labels.as_ref().is_none_or(|used| used.contains(name))
    }

    fn compute_meaning(&self, label: &Label) -> LabelClassification {
        let name = &label.name;
        let is_waiting = labels::is_waiting(name)
            || self.config.waiting_label.as_ref().is_some_and(|configured| labels::is_same_label(configured, name));
        let is_excluded = labels::find_label(name, &self.config.never_suggest).is_some();
        LabelClassification {
            category: self.config.match_category(name),
            priority: labels::parse_priority(name, self.is_zero_based),
            is_waiting,
            is_untriaged: labels::is_untriaged(name),
            is_urgent: labels::is_urgent(name),
            may_suggest: !is_excluded && !is_waiting && !labels::is_workflow(label),
        }
    }

    /// A project that has moved to issue types has no label for a category, and most projects have no type.
    fn find_category_names(&self, category: usize, types: &[String], recent: &[&Issue]) -> CategoryNames {
        let examples: Vec<&&Issue> =
            recent.iter().filter(|issue| self.find_assigned_category(issue) == Some(category)).collect();
        let count_uses = |name: &str| {
            examples.iter().filter(|issue| issue.iter_labels_and_type().any(|assigned| assigned == name)).count()
        };
        let is_in_use = |name: &&String| {
            examples.len() < MIN_EXAMPLES || CATEGORY_LABEL_RARITY_LIMIT * count_uses(name) >= examples.len()
        };
        let matches_category = |name: &&String| self.classify_label(name).category == Some(category);
        let issue_type = types.iter().filter(matches_category).find(is_in_use);
        let names = self.labels.iter().map(|label| &label.name);
        let generic = names.filter(matches_category).filter(|name| labels::is_generic(name));
        let label = generic.max_by_key(|name| (count_uses(name), Reverse(name.len())));
        CategoryNames {
            label: label.filter(|name| issue_type.is_none() || is_in_use(name)).cloned(),
            issue_type: issue_type.cloned(),
        }
    }

    fn select_waiting_label(&self, recent: &[&Issue]) -> Option<String> {
        if let Some(name) = &self.config.waiting_label {
            return self.find_label(name).map(|label| label.name.clone());
        }
        let count_uses = |name: &str| recent.iter().filter(|issue| issue.has_label(name)).count();
        let waiting = self.labels.iter().map(|label| &label.name).filter(|name| self.classify_label(name).is_waiting);
        // Prefer a general label, since not every request is for reproduction steps.
        waiting.max_by_key(|name| (!name.to_lowercase().contains("repro"), count_uses(name))).cloned()
    }

    /// Classifies a label or an issue type, which need not exist in the repository.
    pub fn classify_label(&self, name: &str) -> LabelClassification {
        self.meanings.get(name).copied().unwrap_or_else(|| self.compute_meaning(&Label::from_name(name)))
    }

    /// Returns the repository's label called `name`, ignoring letter case.
    pub fn find_label(&self, name: &str) -> Option<&Label> {
        let exact = self.label_indexes.get(name).map(|index| &self.labels[*index]);
        exact.or_else(|| self.labels.iter().find(|label| labels::is_same_label(&label.name, name.trim())))
    }

    /// Returns the label that currently represents `category`, if any.
    pub fn get_category_label(&self, category: usize) -> Option<&String> {
        self.category_names[category].label.as_ref()
    }

    /// Returns the issue type that currently represents `category`, if any.
    pub fn get_category_type(&self, category: usize) -> Option<&String> {
        self.category_names[category].issue_type.as_ref()
    }

    /// Whether a reviewer's priority replaces the label `name`. A severity label counts only if the repository has no
    /// priority labels.
    pub fn is_on_priority_scale(&self, name: &str) -> bool {
        let is_priority = |name: &str| self.classify_label(name).priority.is_some() && !labels::is_severity(name);
        self.classify_label(name).priority.is_some()
            && (is_priority(name) || !self.labels.iter().any(|label| is_priority(&label.name)))
    }

    /// Returns the label for `level`, or else the label for an adjacent level.
    pub fn find_priority_label(&self, level: Priority) -> Option<&String> {
        let on_scale = self.labels.iter().map(|label| &label.name).filter(|name| self.is_on_priority_scale(name));
        let distances =
            on_scale.filter_map(|name| Some((self.classify_label(name).priority?.get().abs_diff(level.get()), name)));
        distances.filter(|(distance, _)| *distance <= 1).min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
    }

    /// The label that a request for information adds, if the repository has one.
    pub fn waiting_label(&self) -> Option<&String> {
        self.waiting_label.as_ref()
    }

    /// Whether `category` is the index of `duplicate`.
    pub fn is_duplicate(&self, category: usize) -> bool {
        self.config.get_category_name(category) == DUPLICATE
    }

    /// Returns the category of a label or a type. `duplicate` gives `None`, because a duplicate is also a bug or a
    /// feature.
    pub fn find_primary_category(&self, name: &str) -> Option<usize> {
        self.classify_label(name).category.filter(|category| !self.is_duplicate(*category))
    }

    /// Returns the category that the issue's labels and type indicate; `None` if there is none, or two of equal
    /// weight.
    pub fn find_assigned_category(&self, issue: &Issue) -> Option<usize> {
        // Templates add `bug` or `feature` to every issue, so any other category has a higher weight.
        let get_weight = |category: &usize| match self.families[*category] {
            Some(CategoryFamily::Bug | CategoryFamily::Feature) => 0,
            Some(CategoryFamily::Question) => 2,
            _ => 1,
        };
        let iter_categories = || issue.iter_labels_and_type().filter_map(|name| self.find_primary_category(name));
        let first = iter_categories().max_by_key(get_weight)?;
        iter_categories().all(|other| other == first || get_weight(&other) < get_weight(&first)).then_some(first)
    }

    /// Whether the issue was closed or labelled as a duplicate.
    pub fn is_marked_duplicate(&self, issue: &Issue) -> bool {
        let is_duplicate_label =
            |name: &String| self.classify_label(name).category.is_some_and(|category| self.is_duplicate(category));
        issue.close_reason == Some(CloseReason::Duplicate) || issue.labels.iter().any(is_duplicate_label)
    }

    /// Returns the assigned category to compare `verdict` with. For a duplicate that also has another category, that
    /// is `duplicate` only if `verdict` is.
    pub fn find_reference_category(&self, issue: &Issue, verdict: &str) -> Option<&str> {
        let is_duplicate = self.is_marked_duplicate(issue) && self.config.find_category_index(DUPLICATE).is_some();
        match self.find_assigned_category(issue) {
            Some(category) if !(is_duplicate && verdict == DUPLICATE) => Some(self.config.get_category_name(category)),
            _ => is_duplicate.then_some(DUPLICATE),
        }
    }

    /// Whether the label or type `name` conflicts with the `current` ones in category, priority or exclusive group.
    pub fn contradicts<'a>(&self, name: &str, current: impl Iterator<Item = &'a String> + Clone) -> bool {
        let mut kinds = current.clone().filter_map(|other| self.find_primary_category(other)).peekable();
        let is_other_kind =
            self.find_primary_category(name).is_some_and(|own| kinds.peek().is_some() && kinds.all(|kind| kind != own));
        let has_priority = |name: &str| self.classify_label(name).priority.is_some();
        let is_on_same_scale = |other: &str| {
            has_priority(name) && has_priority(other) && labels::is_severity(name) == labels::is_severity(other)
        };
        let is_conflicting = |other: &String| is_on_same_scale(other) || self.displaces(name, other);
        is_other_kind || current.filter(|other| *other != name).any(is_conflicting)
    }

    /// Whether the forge removes the label `other` when `name` is added.
    pub fn displaces(&self, name: &str, other: &str) -> bool {
        let get_group = |name| self.find_label(name)?.exclusive_group.as_ref();
        // An exclusive label's name has its group before a slash.
        name != other && name.contains('/') && get_group(name).is_some_and(|own| get_group(other) == Some(own))
    }

    /// Returns up to two of the `requested` labels that may be proposed, in the repository's spelling. Labels in
    /// `rejected`, which a maintainer has declined, are omitted.
    pub fn filter_proposed_labels(
        &self,
        requested: &[String],
        verdict: &str,
        issue: &Issue,
        rejected: &[String],
    ) -> Vec<String> {
        let verdict = self.config.find_category_index(verdict);
        let current: Vec<&String> = issue.iter_labels_and_type().collect();
        let mut accepted: Vec<String> = Vec::new();
        for Label { name, .. } in requested.iter().filter_map(|name| self.find_label(name)) {
            let is_redundant =
                accepted.contains(name) || issue.has_label(name) || labels::find_label(name, rejected).is_some();
            let contradicts_verdict = self.find_primary_category(name).is_some_and(|kind| Some(kind) != verdict);
            if accepted.len() < MAX_PROPOSED_LABELS
                && self.classify_label(name).may_suggest
                && self.is_applicable(name, issue)
                && !is_redundant
                && !contradicts_verdict
                && !self.contradicts(name, current.iter().copied().chain(&accepted))
            {
                accepted.push(name.clone());
            }
        }
        accepted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::DEFAULT_CATEGORIES;

    fn to_strings(list: &[&str]) -> Vec<String> {
        list.iter().map(|name| name.to_string()).collect()
    }

    #[test]
    fn only_proposable_labels_are_accepted() {
        let all = ["Bug", "enhancement", "UI", "api", "cli", "core", "wontfix", "tests"].map(Label::from_name);
        let conventions =
            LabelConventions::without_history(&RepositoryConfig::with_categories(DEFAULT_CATEGORIES), &all);
        let issue = Issue { labels: to_strings(&["enhancement", "core"]), ..Issue::default() };
        let requested = to_strings(&["invented", "bug", "wontfix", "core", "tests", "ui", "ui", "API", "cli"]);
        assert_eq!(
            conventions.filter_proposed_labels(&requested, "bug", &issue, &to_strings(&["tests"])),
            ["UI", "api"]
        );
    }
}
