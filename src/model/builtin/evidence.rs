//! Explains a prediction with the issue's phrases that contributed most to its category.

use super::{
    features::{FeatureExtractor, Features},
    training::TrainedModel,
};
use crate::{
    domain::{Issue, text},
    similarity::{
        document::Document,
        template::Template,
        vectors::{self, Field},
    },
};

const MAX_PHRASES: usize = 3;
const MAX_CLAUSES: usize = 12;
const MAX_PHRASE_CHARS: usize = 100;

/// Returns up to `MAX_PHRASES` clauses that contribute most to the margin of category `first` over `second`.
pub fn select_phrases(
    extractor: &FeatureExtractor,
    model: &TrainedModel,
    issue: &Issue,
    author_text: &str,
    features: &Features,
    (first, second): (usize, usize),
) -> Vec<String> {
    let no_template = Template::default();
    let compute_cue_margin = |document: &Document| {
        let scores = extractor.cues.compute_scores(document);
        scores[first] - scores[second]
    };
    let baseline_margin = compute_cue_margin(&Document::default());
    let compute_margin = |document: &Document| {
        let terms = vectors::extract_training_terms(document, issue).into_iter().map(|(term, _)| term);
        let text_terms = terms.filter(|term| vectors::get_field_index(*term) != Field::Metadata as usize);
        let compute_contribution = |term_id: u32| {
            let index = features.vector.binary_search_by_key(&term_id, |(term_id, _)| *term_id).ok()?;
            Some(features.vector[index].1 * model.categories.compute_term_margin(term_id, first, second))
        };
        let svm_margin: f32 =
            text_terms.filter_map(|term| compute_contribution(model.vocabulary.find_term_id(term)?)).sum();
        svm_margin + model.categories.get_cue_weight() * (compute_cue_margin(document) - baseline_margin)
    };
    let clauses = author_text.lines().flat_map(|line| line.split_inclusive(". ")).map(str::trim).take(MAX_CLAUSES);
    let in_body = clauses.map(|clause| (clause.trim_start_matches("## "), Document::new("", clause, &no_template)));
    let all = [(issue.title.as_str(), Document::new(&issue.title, "", &no_template))].into_iter().chain(in_body);
    let mut margins: Vec<(&str, f32)> =
        all.map(|(clause, document)| (clause, compute_margin(&document))).filter(|(_, margin)| *margin > 0.0).collect();
    margins.sort_by(|a, b| b.1.total_cmp(&a.1));
    margins.into_iter().take(MAX_PHRASES).map(|(clause, _)| text::to_single_line(clause, MAX_PHRASE_CHARS)).collect()
}
