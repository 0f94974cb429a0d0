//! The texts that are hashed into a trained model's cache key and name.
//!
//! The name is stored in each exchange, so these texts must not follow a rename in Rust. Every field name is
//! therefore a literal, and `{:?}` is applied to standard library types only.

use std::collections::BTreeMap;

use super::ReviewedIssue;
use crate::domain::{Category, IssueNumber, Label, RepositoryConfig};

/// Stored in each exchange. Increment it whenever the same input would produce a different verdict.
pub const VERSION: u32 = 2;

/// The settings that affect training.
pub fn format_settings(config: &RepositoryConfig) -> String {
    let categories = format_list(&config.categories, |Category { name, description, labels }| {
        format!("Category {{ name: {name:?}, description: {description:?}, labels: {labels:?} }}")
    });
    format!("({categories}, {:?}, {:?}, {:?})", config.never_suggest, config.maintainers, config.waiting_label)
}

/// The repository's labels.
pub fn format_labels(labels: &[Label]) -> String {
    format_list(labels, |Label { name, description, exclusive_group }| {
        format!("Label {{ name: {name:?}, description: {description:?}, exclusive_group: {exclusive_group:?} }}")
    })
}

/// The approvals that corrected a decision.
pub fn format_corrections(corrections: &[&ReviewedIssue]) -> String {
    format_list(corrections, |ReviewedIssue { number, category, unsent_labels, priority, is_correction }| {
        let priority = priority.map_or("None".into(), |priority| format!("Some({priority})"));
        format!(
            "Reviewed {{ number: {number}, category: {category:?}, unsent_labels: {unsent_labels:?}, \
             priority: {priority}, is_correction: {is_correction} }}"
        )
    })
}

/// The fingerprint of each training example, by issue number.
pub fn format_fingerprints(fingerprints: &BTreeMap<IssueNumber, u32>) -> String {
    let pairs: Vec<String> = fingerprints.iter().map(|(number, hash)| format!("{number}: {hash}")).collect();
    format!("{{{}}}", pairs.join(", "))
}

fn format_list<T>(items: &[T], format_item: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(format_item).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Priority;

    #[test]
    fn key_texts_match_released_format() {
        let config = RepositoryConfig { maintainers: vec!["ada".into()], ..RepositoryConfig::with_categories("bug") };
        assert_eq!(
            format_settings(&config),
            r#"([Category { name: "bug", description: "", labels: [] }], [], ["ada"], None)"#
        );
        assert_eq!(
            format_labels(&[Label::from_name("ui")]),
            r#"[Label { name: "ui", description: "", exclusive_group: None }]"#
        );
        let correction = ReviewedIssue {
            number: IssueNumber(4),
            category: "bug".into(),
            unsent_labels: vec!["ui".into()],
            priority: Some(Priority::HIGH),
            is_correction: true,
        };
        assert_eq!(
            format_corrections(&[&correction]),
            r#"[Reviewed { number: 4, category: "bug", unsent_labels: ["ui"], priority: Some(2), is_correction: true }]"#
        );
        assert_eq!(format_fingerprints(&[(IssueNumber(1), 10), (IssueNumber(2), 20)].into()), "{1: 10, 2: 20}");
    }
}
