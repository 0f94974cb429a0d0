//! Trains the category, label and binary classifiers on a set of examples.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    BuiltinRole, Corpus, Example,
    binary_classifiers::BinaryClassifiers,
    category_classifier::CategoryClassifier,
    features::FeatureExtractor,
    label_classifier::LabelClassifier,
    replies::{self, SavedReply},
    sample::{BinaryTargets, Sample},
};
use crate::{
    domain::{IssueNumber, ItemKind},
    similarity::{document::Document, index::Searcher, vectors::Vocabulary},
    system::memory,
};

/// Older examples increase training time without improving accuracy.
const MAX_EXAMPLES: usize = 6000;
/// Nearest neighbours are computed for this many of the newest examples, to calibrate the neighbours' vote on labels.
const MAX_RECENT_EXAMPLES: usize = 900;

/// The vocabulary and the classifiers. Issues and pull requests have one model each.
#[derive(Serialize, Deserialize)]
pub struct TrainedModel {
    pub vocabulary: Vocabulary,
    pub categories: CategoryClassifier,
    pub labels: LabelClassifier,
    pub binary: BinaryClassifiers,
}

/// The features of one item kind's examples. They are extracted once, and can train several models.
pub struct TrainingSet<'a> {
    corpus: &'a Corpus<'a>,
    role: BuiltinRole,
    samples: Vec<Sample<'a>>,
    vocabulary: Vocabulary,
    replies: Vec<SavedReply>,
}

/// Returns the newest triaged items of `kind` with a number below `before`, oldest first. Items by bots are excluded.
/// So are open items with no label or response, which may be untriaged.
pub fn select_examples<'a>(corpus: &Corpus<'a>, kind: ItemKind, before: IssueNumber) -> Vec<Example<'a>> {
    let is_informative = |example: &Example| {
        let issue = &example.entry.issue;
        let is_triaged = example.is_labelled()
            || example.entry.thread_summary().first_response.is_some()
            || (issue.pull_request && !issue.open);
        issue.kind() == kind && issue.number < before && !issue.author.is_bot && is_triaged
    };
    let mut examples: Vec<Example> = corpus.iter_examples().rev().filter(is_informative).take(MAX_EXAMPLES).collect();
    examples.reverse();
    examples
}

/// Yields the numbers of the examples whose nearest neighbours training needs.
pub fn iter_recent_numbers(examples: &[Example]) -> impl Iterator<Item = IssueNumber> {
    examples.iter().rev().take(MAX_RECENT_EXAMPLES).map(Example::number)
}

impl<'a> TrainingSet<'a> {
    /// Extracts the features and builds the vocabulary. Fails if a thread or the index cannot be read.
    pub fn new(extractor: &FeatureExtractor<'a>, examples: Vec<Example<'a>>, searcher: &Searcher) -> Result<Self> {
        let corpus = extractor.corpus;
        let replies = replies::mine_replies(
            &corpus.conventions.config,
            corpus.cache,
            examples.iter().map(|example| example.entry),
        )?;
        let first_recent = examples.len().saturating_sub(MAX_RECENT_EXAMPLES);
        let build_sample = |(index, example): (usize, Example<'a>)| {
            let issue = &example.entry.issue;
            let thread = corpus.cache.read_thread(example.entry)?;
            let document = Document::new(&issue.title, &thread.body, &extractor.template);
            let (features, terms) = extractor.extract_features(
                issue,
                &thread,
                &document,
                &extractor.template.extract_author_text(&thread.body),
            );
            let neighbours =
                if index >= first_recent { Some(corpus.find_similar_issues(searcher, issue)?) } else { None };
            let targets = BinaryTargets::from_example(&example, &thread, corpus.conventions, &replies);
            Ok((Sample { example, features, targets, neighbours }, terms))
        };
        let (mut samples, terms): (Vec<Sample>, Vec<_>) =
            examples.into_par_iter().enumerate().map(build_sample).collect::<Result<_>>()?;
        let get_embedding =
            |sample: &Sample| if corpus.is_embedded() { corpus.get_embedding(sample.example.number()) } else { None };
        let vocabulary = Vocabulary::new(&terms, &samples.iter().filter_map(get_embedding).collect::<Vec<_>>());
        samples.par_iter_mut().zip(terms).for_each(|(sample, terms)| {
            sample.features.vector = vocabulary.vectorize_terms(&terms, get_embedding(sample))
        });
        memory::release_free_pages();
        Ok(Self { corpus, role: extractor.role, samples, vocabulary, replies })
    }

    /// Trains on the samples for which `is_held_out` is false. Calibration dominates the training time, so that of
    /// `calibrated` is reused if given.
    pub fn train(&self, is_held_out: impl Fn(IssueNumber) -> bool, calibrated: Option<&TrainedModel>) -> TrainedModel {
        let conventions = self.corpus.conventions;
        let vocabulary = &self.vocabulary;
        let samples: Vec<&Sample> =
            self.samples.iter().filter(|sample| !is_held_out(sample.example.number())).collect();
        let train_labels =
            || LabelClassifier::train(conventions, vocabulary, &samples, calibrated.map(|other| &other.labels));
        let train_others = || {
            let samples = if self.role == BuiltinRole::Decide { &samples[..] } else { &[] };
            let categories = calibrated.map(|other| &other.categories);
            let categories = CategoryClassifier::train(conventions, vocabulary, samples, categories);
            let binary = calibrated.map(|other| &other.binary);
            (categories, BinaryClassifiers::train(vocabulary, samples, &self.replies, binary))
        };
        let (labels, (categories, binary)) = rayon::join(train_labels, train_others);
        TrainedModel { vocabulary: vocabulary.clone(), categories, labels, binary }
    }
}
