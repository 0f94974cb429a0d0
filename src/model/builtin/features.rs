//! Feature extraction from one issue's text, shared by training and prediction.

use super::{Corpus, draft::MissingDetails, keywords::KeywordMatcher, priority::UrgencySignals};
use crate::{
    domain::{Issue, Thread, text},
    similarity::{
        document::{Document, StemHash},
        template::Template,
        vectors::{self, Terms, Vector},
    },
};

/// The features of one issue. None of them depends on a label.
pub struct Features {
    pub vector: Vector,
    pub title: Vec<StemHash>,
    pub title_words: Vec<String>,
    /// The cue score of each category.
    pub cues: Vec<f32>,
    /// The semantic similarity to each category. All zeros without an encoder.
    pub semantic_scores: Vec<f32>,
    pub urgency: UrgencySignals,
    pub missing_details: MissingDetails,
}

/// What the built-in model is trained for.
#[derive(Clone, Copy, PartialEq)]
pub enum BuiltinRole {
    /// The built-in model produces the verdicts.
    Decide,
    /// A provider produces the verdicts, so only the label classifier is trained.
    AssistProvider,
}

/// Computes [`Features`], identically for training and prediction.
pub struct FeatureExtractor<'a> {
    pub corpus: &'a Corpus<'a>,
    pub template: Template,
    pub cues: KeywordMatcher,
    pub role: BuiltinRole,
}

impl FeatureExtractor<'_> {
    /// Returns the features with an empty `vector`, and the terms from which a vocabulary computes that vector.
    pub fn extract_features(
        &self,
        issue: &Issue,
        thread: &Thread,
        document: &Document,
        author_text: &str,
    ) -> (Features, Terms) {
        let features = Features {
            vector: Vector::new(),
            title: document.title.clone(),
            title_words: text::split_words(&issue.title),
            cues: self.cues.compute_scores(document),
            semantic_scores: self.cues.compute_semantic_scores(self.corpus.get_embedding(issue.number)),
            urgency: if self.role == BuiltinRole::Decide {
                UrgencySignals::from_text(&issue.title, author_text)
            } else {
                UrgencySignals::default()
            },
            missing_details: if self.role == BuiltinRole::Decide {
                MissingDetails::from_issue(issue, &thread.body, author_text, &self.template)
            } else {
                MissingDetails::default()
            },
        };
        (features, vectors::extract_training_terms(document, issue))
    }
}
