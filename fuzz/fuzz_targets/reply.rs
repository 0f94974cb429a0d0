//! For any model reply, `parse_verdict` neither panics nor returns a value that is out of range.
#![no_main]

use triage_ledger::{
    domain::{DEFAULT_CATEGORIES, RepositoryConfig},
    model::chat::parse_verdict,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let config = RepositoryConfig::with_categories(DEFAULT_CATEGORIES);
    if let Some(verdict) = parse_verdict(text, &config) {
        assert!(config.categories.iter().any(|category| category.name == verdict.category));
        assert!(verdict.priority.is_none_or(|priority| (1..=5).contains(&priority.get())));
        assert!(verdict.confidence.is_none_or(|confidence| (0.0..=1.0).contains(&confidence)));
    }
});
