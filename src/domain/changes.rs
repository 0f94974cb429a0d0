//! The changes that an approval makes to an issue's labels and type.

use serde::{Deserialize, Serialize};

use super::text::UnknownName;

/// A review stores the planned changes, and its action stores those that were applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Changes {
    pub labels: Vec<String>,
    pub removed_labels: Vec<String>,
    #[serde(rename = "type")]
    pub issue_type: Option<String>,
    /// The type that is replaced, or that is cleared if `issue_type` is `None`.
    pub removed_type: Option<String>,
}

impl Changes {
    /// Whether it changes neither a label nor the type.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it sets, replaces or clears the type.
    pub fn changes_type(&self) -> bool {
        self.issue_type.is_some() || self.removed_type.is_some()
    }

    /// Removes every change that `allowed` does not also contain.
    pub fn restrict_to(&mut self, allowed: &Self) {
        self.labels.retain(|label| allowed.labels.contains(label));
        self.removed_labels.retain(|label| allowed.removed_labels.contains(label));
        if self.issue_type != allowed.issue_type || self.removed_type != allowed.removed_type {
            self.issue_type = None;
            self.removed_type = None;
        }
    }

    /// Returns a short description of each change, such as `+bug` or `type Bug`.
    pub fn describe_changes(&self) -> Vec<String> {
        let added = self.labels.iter().map(|label| format!("+{label}"));
        let removed = self.removed_labels.iter().map(|label| format!("-{label}"));
        let type_change = match (&self.issue_type, &self.removed_type) {
            (Some(new), Some(old)) => Some(format!("type {new} instead of {old}")),
            (Some(new), None) => Some(format!("type {new}")),
            (None, Some(old)) => Some(format!("type {old} removed")),
            (None, None) => None,
        };
        added.chain(removed).chain(type_change).collect()
    }
}

/// GitHub's `state_reason` for a closed issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = UnknownName, parse_err_fn = CloseReason::build_parse_error)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum CloseReason {
    Completed,
    #[serde(alias = "not-planned")]
    #[strum(to_string = "not planned", serialize = "not-planned", serialize = "not_planned")]
    NotPlanned,
    Duplicate,
}

impl CloseReason {
    fn build_parse_error(_: &str) -> UnknownName {
        UnknownName("expected duplicate, not-planned or completed")
    }
}
