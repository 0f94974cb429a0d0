//! Predicts the verdict for one issue, and builds the context that other models receive.

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    BuiltinRole, Example, draft, duplicates, evidence,
    features::{FeatureExtractor, Features},
    label_classifier,
    model_key::VERSION,
    training::TrainedModel,
};
use crate::{
    domain::{DUPLICATE, Issue, IssueNumber, Thread, Verdict, format_duplicate_reply, text},
    model::{IssueContext, Prediction, SimilarIssue, input::MAX_BODY_BYTES},
    similarity::{
        document::Document,
        index::{Neighbours, Searcher},
    },
};

/// The minimum confidence at which the verdict is used without calling the next model in the chain.
const HIGH_CONFIDENCE: f64 = 0.9;
/// The minimum probability at which a priority label sets the priority, even if it is not proposed.
const PRIORITY_LABEL_THRESHOLD: f32 = 0.3;
const MAX_SIMILAR_ISSUES: usize = 5;
const MAX_LABELLED_NEIGHBOURS: usize = 3;
const MIN_DISPLAYED_SIMILARITY: f32 = 0.06;
const MAX_LIKELY_LABELS: usize = 16;
const MAX_EVIDENCE_LABELS: usize = 4;
const MAX_CONFIDENCE: f32 = 0.99;
/// The minimum probability at which a category's label is proposed.
const CATEGORY_LABEL_THRESHOLD: f32 = 0.5;
/// Closing keywords are searched for in this much of a pull request's body.
const MAX_SEARCHED_BODY_BYTES: usize = 4000;
/// The keywords that precede the number of an issue that a pull request closes.
const CLOSING_WORDS: [&str; 9] =
    ["fix", "fixes", "fixed", "close", "closes", "closed", "resolve", "resolves", "resolved"];

/// A trained model, and the name that identifies it in an exchange.
#[derive(Serialize, Deserialize)]
pub(super) struct NamedModel {
    pub name: String,
    pub trained: TrainedModel,
}

/// The trained models and the similarity searcher for one set of issues.
pub struct BuiltinModel<'a> {
    pub(super) extractor: FeatureExtractor<'a>,
    pub(super) searcher: Searcher,
    /// Indexed by `ItemKind`. The issue number, modulo the length, selects one model.
    pub(super) models: [Vec<NamedModel>; 2],
}

/// The features and the classifier outputs for one issue.
struct Inference<'a> {
    issue: &'a Issue,
    model: &'a NamedModel,
    author_text: String,
    features: Features,
    neighbours: Neighbours,
    /// Categories and labels with their probabilities, in descending order of probability.
    categories: Vec<(usize, f32)>,
    labels: Vec<(&'a String, f32)>,
    /// The issue that a pull request fixes.
    fixed_issue: Option<Example<'a>>,
}

impl Inference<'_> {
    fn select_category(&self) -> (usize, f32) {
        let inherited = self.fixed_issue.as_ref().and_then(|fixed_issue| fixed_issue.category);
        inherited.map_or(self.categories[0], |category| (category, HIGH_CONFIDENCE as f32))
    }
}

impl BuiltinModel<'_> {
    /// Returns the context and the prediction for `issue`, which must be one of the issues that the model was loaded
    /// for. The prediction is `None` in the role [`BuiltinRole::AssistProvider`].
    pub fn predict(&self, issue: &Issue, thread: &Thread) -> Result<(IssueContext, Option<Prediction>)> {
        let inference = self.run_inference(issue, thread)?;
        let context = IssueContext {
            author_text: text::truncate_middle(&inference.author_text, MAX_BODY_BYTES),
            similar: self.list_probable_originals(issue, &inference.neighbours)?,
            likely_labels: self.list_likely_labels(&inference),
        };
        if self.extractor.role == BuiltinRole::AssistProvider {
            return Ok((context, None));
        }
        let verdict = self.build_verdict(&inference, thread)?;
        let is_confident =
            inference.model.trained.categories.is_calibrated() && verdict.confidence >= Some(HIGH_CONFIDENCE);
        let evidence = self.build_evidence(&inference, &context.similar);
        Ok((context, Some(Prediction { verdict, is_confident, evidence })))
    }

    fn run_inference<'a>(&'a self, issue: &'a Issue, thread: &Thread) -> Result<Inference<'a>> {
        let FeatureExtractor { corpus, template, .. } = &self.extractor;
        let models = &self.models[issue.kind() as usize];
        let model = models
            .get(issue.number.0 as usize % models.len().max(1))
            .with_context(|| format!("no built-in model was trained for #{}", issue.number))?;
        let author_text = template.extract_author_text(&thread.body);
        let document = Document::new(&issue.title, &thread.body, template);
        let (mut features, terms) = self.extractor.extract_features(issue, thread, &document, &author_text);
        features.vector = model.trained.vocabulary.vectorize_terms(&terms, corpus.get_embedding(issue.number));
        let neighbours = corpus.find_similar_issues(&self.searcher, issue)?;
        Ok(Inference {
            categories: model.trained.categories.predict_probabilities(corpus.conventions, &features),
            labels: model.trained.labels.rank_labels(&features, &neighbours),
            fixed_issue: self.find_fixed_issue(issue, &thread.body),
            issue,
            model,
            author_text,
            features,
            neighbours,
        })
    }

    fn build_verdict(&self, inference: &Inference, thread: &Thread) -> Result<Verdict> {
        let FeatureExtractor { corpus, template, .. } = &self.extractor;
        let Inference { issue, model, author_text, features, neighbours, .. } = inference;
        let conventions = corpus.conventions;
        let config = &conventions.config;
        let may_be_duplicate = !issue.pull_request && config.find_category_index(DUPLICATE).is_some();
        let original = if may_be_duplicate {
            duplicates::find_original(corpus, template, issue, thread, neighbours)?
        } else {
            None
        };
        let (category, probability) = inference.select_category();
        let family = config.categories[category].detect_family();
        let predictions = model.trained.binary.predict_outputs(features);
        let likely = inference
            .labels
            .iter()
            .filter(|(_, probability)| *probability >= PRIORITY_LABEL_THRESHOLD)
            .map(|(label, _)| *label);
        let labelled_priority =
            issue.labels.iter().chain(likely).find_map(|label| conventions.classify_label(label).priority);
        let is_marked_urgent = issue.labels.iter().any(|label| conventions.classify_label(label).is_urgent);
        let is_urgent = if is_marked_urgent { Some(true) } else { predictions.is_urgent };
        Ok(Verdict {
            category: original.map_or(config.get_category_name(category), |_| DUPLICATE).into(),
            priority: labelled_priority.or(Some(features.urgency.compute_priority(family, is_urgent))),
            confidence: Some(round_probability(
                original.map_or(probability, |(_, similarity)| similarity).min(MAX_CONFIDENCE),
            )),
            summary: draft::draft_summary(author_text),
            reply: match original {
                Some((number, _)) => Some(format_duplicate_reply(number)),
                None => draft::draft_reply(config, family, issue, thread, &features.missing_details, &predictions),
            },
            labels: self.propose_labels(inference),
            duplicate_of: original.map(|(number, _)| number),
        })
    }

    fn propose_labels(&self, inference: &Inference) -> Vec<String> {
        let conventions = self.extractor.corpus.conventions;
        let Inference { issue, model, fixed_issue, labels, .. } = inference;
        let (category, probability) = inference.select_category();
        // A pull request gets a category label only if it fixes an issue, or if other pull requests have that
        // category.
        let has_precedent =
            !issue.pull_request || fixed_issue.is_some() || model.trained.categories.example_counts[category] > 0;
        let category_label = if probability >= CATEGORY_LABEL_THRESHOLD && has_precedent {
            conventions.get_category_label(category)
        } else {
            None
        };
        let inherited = fixed_issue.iter().flat_map(|fixed_issue| &fixed_issue.labels).copied();
        let inherited = inherited.filter(|label| conventions.classify_label(label).category.is_none());
        category_label
            .into_iter()
            .chain(inherited)
            .chain(label_classifier::filter_confident_labels(labels))
            .cloned()
            .collect()
    }

    /// Returns the labels that a provider may choose from.
    fn list_likely_labels(&self, inference: &Inference) -> Vec<String> {
        let conventions = self.extractor.corpus.conventions;
        let category_labels =
            (0..conventions.config.categories.len()).filter_map(|category| conventions.get_category_label(category));
        let ranked = inference.labels.iter().map(|(label, _)| *label);
        let mut likely: Vec<String> = Vec::new();
        for label in category_labels.chain(ranked).chain(inference.model.trained.labels.iter_labels()) {
            if likely.len() < MAX_LIKELY_LABELS
                && !likely.contains(label)
                && conventions.classify_label(label).may_suggest
            {
                likely.push(label.clone());
            }
        }
        likely
    }

    fn build_evidence(&self, inference: &Inference, similar: &[SimilarIssue]) -> Value {
        let config = &self.extractor.corpus.conventions.config;
        let Inference {
            issue,
            model: NamedModel { name, trained },
            author_text,
            features,
            neighbours,
            categories,
            labels,
            fixed_issue,
        } = inference;
        let (category, _) = inference.select_category();
        let runner_up = categories.iter().map(|(other, _)| *other).find(|other| *other != category).unwrap_or(category);
        let example_counts =
            config.categories.iter().zip(&trained.categories.example_counts).filter(|(_, count)| **count > 0);
        let neighbours =
            neighbours.iter().filter_map(|&(number, similarity)| self.build_similar_issue(number, similarity));
        let labelled = neighbours.filter(|similar| similar.category.is_some());
        json!({
            "version": VERSION,
            "model": name,
            "learnt_from": example_counts.map(|(category, count)| (&category.name, *count)).collect::<Value>(),
            "categories": categories.iter().map(|&(category, probability)| (config.get_category_name(category), round_probability(probability))).collect::<Value>(),
            "phrases": evidence::select_phrases(&self.extractor, trained, issue, author_text, features, (category, runner_up)),
            "labels": labels.iter().take(MAX_EVIDENCE_LABELS).map(|(label, probability)| (*label, round_probability(*probability))).collect::<Value>(),
            "labelled_like_it": labelled.take(MAX_LABELLED_NEIGHBOURS).collect::<Vec<_>>(),
            "fixes": fixed_issue.as_ref().map(Example::number),
            "similar": similar,
        })
    }

    fn build_similar_issue(&self, number: IssueNumber, similarity: f32) -> Option<SimilarIssue> {
        let corpus = self.extractor.corpus;
        let example = corpus.build_example(corpus.cache.get_entry(number)?);
        let category = example.category.map(|category| corpus.conventions.config.get_category_name(category).into());
        Some(SimilarIssue {
            number,
            title: example.entry.issue.title.clone(),
            category,
            similarity: round_probability(similarity),
        })
    }

    /// Returns the most similar earlier issues. A neighbour that was closed as a duplicate is replaced by its
    /// original.
    fn list_probable_originals(&self, issue: &Issue, neighbours: &Neighbours) -> Result<Vec<SimilarIssue>> {
        let corpus = self.extractor.corpus;
        let mut originals: Vec<SimilarIssue> = Vec::new();
        for &(number, similarity) in neighbours.iter().filter(|(_, similarity)| *similarity >= MIN_DISPLAYED_SIMILARITY)
        {
            let Some(entry) = corpus.cache.get_entry(number).filter(|entry| !entry.issue.pull_request) else {
                continue;
            };
            let end = duplicates::resolve_duplicate_chain(corpus.cache, corpus.conventions, entry)?
                .map(|end| end.number)
                .filter(|end| *end < issue.number);
            let number = end.unwrap_or(number);
            if originals.iter().all(|other| other.number != number) {
                originals.extend(self.build_similar_issue(number, similarity));
            }
            if originals.len() == MAX_SIMILAR_ISSUES {
                break;
            }
        }
        Ok(originals)
    }

    /// Returns the first issue that `pull_request` references with a closing keyword.
    fn find_fixed_issue(&self, pull_request: &Issue, body: &str) -> Option<Example<'_>> {
        let corpus = self.extractor.corpus;
        if !pull_request.pull_request {
            return None;
        }
        let text =
            format!("{}\n{}", pull_request.title, text::truncate_end(body, MAX_SEARCHED_BODY_BYTES)).to_lowercase();
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_closing_reference = |pair: &&[&str]| {
            CLOSING_WORDS.contains(&pair[0].trim_matches(|c: char| !c.is_alphabetic())) && pair[1].starts_with('#')
        };
        let numbers =
            words.windows(2).filter(is_closing_reference).flat_map(|pair| duplicates::parse_issue_references(pair[1]));
        let mut issues =
            numbers.filter_map(|number| corpus.cache.get_entry(number)).filter(|entry| !entry.issue.pull_request);
        issues.next().map(|entry| corpus.build_example(entry))
    }
}

fn round_probability(probability: f32) -> f64 {
    (f64::from(probability) * 100.0).round() / 100.0
}
