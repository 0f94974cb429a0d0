//! A change to an issue's labels or state, as its forge records it.

use serde::{Deserialize, Serialize};

use super::{Author, Time, labels};

/// One entry of an issue's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssueEvent {
    /// Increases with time.
    pub id: u64,
    pub change: IssueChange,
    pub actor: Author,
    pub time: Time,
}

/// What an [`IssueEvent`] changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "CachedChange", into = "CachedChange")]
pub enum IssueChange {
    Labeled(String),
    Unlabeled(String),
    Closed,
    Reopened,
}

/// An [`IssueChange`] in the cache's layout: the label, and whether it was added or the issue was closed.
type CachedChange = (Option<String>, bool);

impl From<CachedChange> for IssueChange {
    fn from(cached: CachedChange) -> Self {
        match cached {
            (Some(label), true) => Self::Labeled(label),
            (Some(label), false) => Self::Unlabeled(label),
            (None, true) => Self::Closed,
            (None, false) => Self::Reopened,
        }
    }
}

impl From<IssueChange> for CachedChange {
    fn from(change: IssueChange) -> Self {
        match change {
            IssueChange::Labeled(label) => (Some(label), true),
            IssueChange::Unlabeled(label) => (Some(label), false),
            IssueChange::Closed => (None, true),
            IssueChange::Reopened => (None, false),
        }
    }
}

impl IssueEvent {
    /// The label that it added or removed.
    pub fn label(&self) -> Option<&String> {
        match &self.change {
            IssueChange::Labeled(label) | IssueChange::Unlabeled(label) => Some(label),
            IssueChange::Closed | IssueChange::Reopened => None,
        }
    }

    /// Whether it added or removed `label`.
    pub fn is_about(&self, label: &str) -> bool {
        self.label().is_some_and(|own| labels::is_same_label(own, label))
    }

    /// Whether it closed or reopened the issue.
    pub fn is_about_state(&self) -> bool {
        match self.change {
            IssueChange::Closed | IssueChange::Reopened => true,
            IssueChange::Labeled(_) | IssueChange::Unlabeled(_) => false,
        }
    }
}
