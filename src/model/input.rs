//! The input and output types that all models share.

use serde::Serialize;
use serde_json::Value;

use crate::domain::{Comment, Issue, IssueNumber, LabelConventions, Thread, Verdict, Visibility};

/// The length to which an issue's body is truncated for a model.
pub const MAX_BODY_BYTES: usize = 2000;

/// One issue, with all the context that a model receives.
#[derive(Clone, Copy)]
pub struct ModelInput<'a> {
    pub conventions: &'a LabelConventions,
    pub issue: &'a Issue,
    pub thread: &'a Thread,
    /// The author's comments since a maintainer's question.
    pub answers: &'a [&'a Comment],
    pub context: &'a IssueContext,
    /// Labels that maintainers have rejected for this issue.
    pub rejected_labels: &'a [String],
    pub visibility: Visibility,
    /// Saved replies whose style the model should follow. `Some` only when a maintainer requests a draft reply.
    pub example_replies: Option<&'a [String]>,
}

/// Context for an issue, derived from the repository's history.
#[derive(Default)]
pub struct IssueContext {
    /// The body without its template.
    pub author_text: String,
    /// Earlier issues, the most probable original first.
    pub similar: Vec<SimilarIssue>,
    /// The labels that may be proposed, the most probable first.
    pub likely_labels: Vec<String>,
}

/// An earlier issue that resembles the one being triaged.
#[derive(Serialize)]
pub struct SimilarIssue {
    pub number: IssueNumber,
    pub title: String,
    /// The category that maintainers assigned, if any.
    pub category: Option<String>,
    pub similarity: f64,
}

/// The built-in model's output for an issue.
pub struct Prediction {
    pub verdict: Verdict,
    /// Whether `verdict` may be used without calling the models later in the chain.
    pub is_confident: bool,
    pub evidence: Value,
}

/// A verdict, and the model that returned it.
pub struct ModelResponse {
    pub verdict: Verdict,
    pub model: String,
    /// The model name that the provider reported, if it differs from `model`.
    pub served_by: Option<String>,
    pub tool_calls: Vec<Value>,
}
