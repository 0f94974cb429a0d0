//! Scores the categories of an issue by cue phrases and by semantic similarity, without training.

use anyhow::Result;
use foldhash::HashMap;

use super::Corpus;
use crate::{
    domain::{Category, labels::CategoryFamily},
    similarity::{
        document::{self, Document, StemHash},
        encoder,
    },
};

/// A cue at this word position has half its weight.
const HALF_WEIGHT_POSITION: f32 = 400.0;
const OVERLAP_DECAY: f32 = 0.8;
/// Lines of `family | title, prose and template weights | phrases`.
const CUE_TABLE: &str = include_str!("keywords.txt");
/// Converts a difference of cosines to the scale of the cue scores.
const SEMANTIC_SCALE: f32 = 6.0;
/// With this many embedded issues, the semantic score has half its weight.
const SHRINKAGE_COUNT: f32 = 30.0;
/// A cue in code has this share of its weight in prose.
const CODE_WEIGHT: f32 = 0.3;
/// The weights of a custom category's name and labels.
const NAME_WEIGHTS: KeywordWeights = KeywordWeights { title: 4.0, prose: 1.5, heading: 1.5 };
/// The weights of each word in a custom category's description.
const DESCRIPTION_WEIGHTS: KeywordWeights = KeywordWeights { title: 2.0, prose: 0.7, heading: 0.0 };
const MIN_DESCRIPTION_WORD_BYTES: usize = 5;

// The score of a category when no cue matches, by family.
const BUG_BIAS: f32 = 0.3;
const FEATURE_BIAS: f32 = 0.5;
const QUESTION_BIAS: f32 = 0.0;
const OTHER_BIAS: f32 = -1.0;

/// The field in which a cue occurs, as an index into [`Keyword::weights`].
const IN_TITLE: usize = 0;
const IN_PROSE: usize = 1;
const IN_HEADING: usize = 2;

struct KeywordWeights {
    title: f32,
    prose: f32,
    heading: f32,
}

struct Keyword {
    words: Vec<StemHash>,
    category: usize,
    weights: [f32; 3],
}

/// The cue phrases and prototypes of the configured categories.
pub struct KeywordMatcher {
    cues: Vec<Keyword>,
    by_first_word: HashMap<StemHash, Vec<usize>>,
    /// Each category's score when no cue matches.
    biases: Vec<f32>,
    /// One per category. Empty without an encoder.
    prototypes: Vec<Prototype>,
}

/// The embedding of a category's description.
struct Prototype {
    embedding: Vec<i8>,
    /// The mean cosine with the repository's issues. It is subtracted, since the project's topic alone can be close
    /// to one category.
    mean_cosine: f32,
    shrinkage: f32,
}

impl Prototype {
    fn new(embedding: Vec<i8>, corpus: &Corpus) -> Self {
        let issues = corpus.cache.iter_issues().filter_map(|issue| corpus.get_embedding(issue.number));
        let cosines: Vec<f32> = issues.map(|issue| encoder::compute_cosine(&embedding, issue)).collect();
        let count = cosines.len() as f32;
        Self {
            embedding,
            mean_cosine: cosines.iter().sum::<f32>() / count.max(1.0),
            shrinkage: count / (count + SHRINKAGE_COUNT),
        }
    }
}

impl KeywordMatcher {
    /// Builds the cues for the configured categories. Fails if the encoder fails.
    pub fn new(corpus: &Corpus) -> Result<Self> {
        let config = &corpus.conventions.config;
        let mut cues = Vec::new();
        let mut add_cue = |text: &str, category, KeywordWeights { title, prose, heading }| {
            cues.push(Keyword { words: document::stem_phrase(text), category, weights: [title, prose, heading] });
        };
        for line in CUE_TABLE.lines().filter(|line| !line.starts_with('#')) {
            let [family, weights, phrases] = line.split('|').collect::<Vec<_>>()[..] else { continue };
            let Some(category) = config.match_category(family.trim()) else { continue };
            let mut weights = weights.split_whitespace().flat_map(str::parse);
            let title = weights.next().unwrap_or_default();
            let prose = weights.next().unwrap_or_default();
            let heading = weights.next().unwrap_or_default();
            for phrase in phrases.split(',') {
                add_cue(phrase.trim(), category, KeywordWeights { title, prose, heading });
            }
        }
        // A custom category takes its cues from its name, labels and description.
        for (index, category) in
            config.categories.iter().enumerate().filter(|(_, category)| category.detect_family().is_none())
        {
            for name in category.labels.iter().chain([&category.name]) {
                add_cue(name, index, NAME_WEIGHTS);
            }
            let words = category.description.split(|c: char| !c.is_alphanumeric());
            for word in words.filter(|word| word.len() >= MIN_DESCRIPTION_WORD_BYTES) {
                add_cue(word, index, DESCRIPTION_WEIGHTS);
            }
        }
        cues.retain(|cue| !cue.words.is_empty());
        let mut by_first_word: HashMap<StemHash, Vec<usize>> = HashMap::default();
        for (index, cue) in cues.iter().enumerate() {
            by_first_word.entry(cue.words[0]).or_default().push(index);
        }
        let get_bias = |category: &Category| match category.detect_family() {
            Some(CategoryFamily::Bug) => BUG_BIAS,
            Some(CategoryFamily::Feature) => FEATURE_BIAS,
            Some(CategoryFamily::Question) => QUESTION_BIAS,
            _ => OTHER_BIAS,
        };
        let descriptions: Vec<String> = config.categories.iter().map(describe_category).collect();
        let embeddings =
            corpus.encoder.map(|encoder| encoder.embed_texts(&descriptions)).transpose()?.unwrap_or_default();
        let prototypes = embeddings.into_iter().map(|embedding| Prototype::new(embedding, corpus)).collect();
        Ok(Self { biases: config.categories.iter().map(get_bias).collect(), cues, by_first_word, prototypes })
    }

    /// Returns each cue that occurs in `document`, and its weight.
    fn find_cues(&self, document: &Document) -> Vec<(&Keyword, f32)> {
        let Document { title, prose, headings, code, .. } = document;
        let mut matches = Vec::new();
        for (field, words, field_weight) in
            [(IN_TITLE, title, 1.0), (IN_PROSE, prose, 1.0), (IN_PROSE, code, CODE_WEIGHT), (IN_HEADING, headings, 1.0)]
        {
            let mut covered_until = 0;
            for (position, word) in words.iter().enumerate() {
                let Some(candidates) = self.by_first_word.get(word) else { continue };
                let is_match = |index: &&usize| {
                    self.cues[**index].weights[field] > 0.0 && words[position..].starts_with(&self.cues[**index].words)
                };
                let count_words = |index: &usize| self.cues[*index].words.len();
                // "would be nice" must not count again as "be nice" and as "nice".
                let Some(longest) = candidates
                    .iter()
                    .filter(is_match)
                    .map(count_words)
                    .max()
                    .filter(|length| position + length > covered_until)
                else {
                    continue;
                };
                let field_weight = field_weight / (1.0 + position as f32 / HALF_WEIGHT_POSITION);
                let longest_matches = candidates.iter().filter(is_match).filter(|index| count_words(index) == longest);
                matches.extend(
                    longest_matches.map(|&index| (index, field, field_weight * self.cues[index].weights[field])),
                );
                covered_until = position + longest;
            }
        }
        // A cue counts once per field, however often it occurs.
        matches.sort_by_key(|&(index, field, _)| (index, field));
        matches.dedup_by_key(|&mut (index, field, _)| (index, field));
        matches.into_iter().map(|(index, _, weight)| (&self.cues[index], weight)).collect()
    }

    /// Returns the score of each category. Cues of one category are correlated, so each weaker one is discounted.
    pub fn compute_scores(&self, document: &Document) -> Vec<f32> {
        let mut matches = self.find_cues(document);
        matches.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut scores = vec![0.0; self.biases.len()];
        for (cue, weight) in matches {
            scores[cue.category] = weight + OVERLAP_DECAY * scores[cue.category];
        }
        scores.iter().zip(&self.biases).map(|(score, bias)| score + bias).collect()
    }

    /// Returns, for each category, how much closer `embedding` is to it than the repository's mean. All zeros without
    /// an embedding or an encoder.
    pub fn compute_semantic_scores(&self, embedding: Option<&[i8]>) -> Vec<f32> {
        let embedding = match embedding {
            Some(embedding) if !self.prototypes.is_empty() => embedding,
            _ => return vec![0.0; self.biases.len()],
        };
        let compute_centred_cosine =
            |prototype: &Prototype| encoder::compute_cosine(&prototype.embedding, embedding) - prototype.mean_cosine;
        self.prototypes
            .iter()
            .map(|prototype| SEMANTIC_SCALE * prototype.shrinkage * compute_centred_cosine(prototype))
            .collect()
    }
}

/// Returns the text that is embedded as the prototype of `category`.
fn describe_category(category: &Category) -> String {
    let family = if category.description.is_empty() { category.detect_family() } else { None };
    match family {
        Some(CategoryFamily::Bug) => {
            "Bug report: it fails, crashes or gives a wrong result. Steps to reproduce, expected and actual behavior."
                .into()
        }
        Some(CategoryFamily::Feature) => {
            "Feature request: please add support for a new option. It would be nice to improve this.".into()
        }
        Some(CategoryFamily::Question) => {
            "Question: how do I use this? I am trying to set it up and need help. What am I doing wrong?".into()
        }
        Some(CategoryFamily::Docs) => {
            "The documentation is wrong, unclear or missing. There is a typo in the docs.".into()
        }
        Some(CategoryFamily::Duplicate) | None => format!("{}: {}", category.name, category.description),
    }
}
