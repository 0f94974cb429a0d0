//! The built-in model, which needs no API key. Cue phrases are its prior, and it is trained on the labels, reviews
//! and comments of the repository's maintainers. It has three stages, each keyed by issue number:
//!
//! | Stage | Modules | Depends on |
//! | --- | --- | --- |
//! | Retrieve similar issues | `duplicates` | `crate::similarity` |
//! | Train on `examples` | `training`, the three classifier modules, `replies` | `svm`, `calibrator`, `keywords` |
//! | Predict | `predict`, `priority`, `draft`, `evidence` | Both earlier stages |
//!
//! `model_cache` stores the similarity index and the trained model between scans.

mod binary_classifiers;
mod binary_predictions;
mod calibrator;
mod category_classifier;
mod draft;
mod duplicates;
mod evidence;
mod examples;
mod features;
mod keywords;
mod label_classifier;
mod model_cache;
mod model_key;
mod predict;
mod priority;
mod replies;
mod sample;
mod svm;
mod training;

pub use duplicates::resolve_duplicate_chain;
pub use examples::{Corpus, Example, ReviewedIssue};
pub use features::BuiltinRole;
pub use predict::BuiltinModel;
pub use replies::{SavedReply, list_saved_replies};
