//! The outputs of the binary classifiers for one issue.

use super::SavedReply;

/// A field is `None` if its classifier had too few training examples.
pub struct BinaryPredictions<'a> {
    pub is_urgent: Option<bool>,
    /// Whether a maintainer would request more information.
    pub needs_information: Option<bool>,
    /// The best saved reply that reaches its threshold, if any.
    pub saved_reply: Option<&'a SavedReply>,
}
