//! Detects near-duplicate issues, and finds their originals.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;

use super::Corpus;
use crate::{
    cache::{CachedIssue, RepositoryCache},
    domain::{CloseReason, DAY, Issue, IssueNumber, LabelConventions, Thread},
    similarity::{
        document::{self, StemHash},
        index::Neighbours,
        template::{LineRole, Template},
    },
};

/// A neighbour is compared word by word only if its similarity is at least this.
const MIN_CANDIDATE_SIMILARITY: f32 = 0.7;
/// The word sets of two duplicates have at least this Jaccard similarity, and share at least `MIN_WORDS`.
const MIN_JACCARD_SIMILARITY: f32 = 0.8;
const MIN_WORDS: usize = 8;
/// The time that a fix takes to reach users. A later report describes a new bug.
const FIX_RELEASE_DELAY: Duration = DAY.saturating_mul(30);
const MAX_CHAIN_LENGTH: usize = 5;

/// The words and URLs that the author wrote. Stack frames are excluded, since different bugs share them.
struct ReportTerms {
    words: BTreeSet<StemHash>,
    urls: BTreeSet<String>,
}

impl ReportTerms {
    fn from_text(title: &str, body: &str, template: &Template) -> Self {
        let mut words = BTreeSet::from_iter(document::stem_phrase(title));
        let mut urls = BTreeSet::new();
        let mut boilerplate = BTreeSet::new();
        template.visit_lines(body, |role, line| match role {
            LineRole::Prose | LineRole::Code if !is_stack_frame(line) => {
                words.extend(document::stem_phrase(line));
                urls.extend(line.split_whitespace().filter(|piece| document::is_url(piece)).map(String::from));
            }
            LineRole::Boilerplate => boilerplate.extend(document::stem_phrase(line)),
            _ => {}
        });
        // Text that many authors report verbatim is classified as boilerplate, so it is restored here.
        if words.len() < MIN_WORDS && !body.contains('#') && !body.contains("<!--") {
            words.extend(boilerplate);
        }
        Self { words, urls }
    }

    fn is_copy_of(&self, other: &Self) -> bool {
        let shared_count = self.words.intersection(&other.words).count();
        let union_count = self.words.len() + other.words.len() - shared_count;
        let has_compatible_urls = self.urls.is_subset(&other.urls) || other.urls.is_subset(&self.urls);
        shared_count >= MIN_WORDS
            && shared_count as f32 >= MIN_JACCARD_SIMILARITY * union_count as f32
            && has_compatible_urls
    }
}

fn is_stack_frame(line: &str) -> bool {
    let is_numbered = line
        .trim_start_matches(['#', ' '])
        .split_once([' ', ':'])
        .is_some_and(|(first, rest)| first.parse::<u32>().is_ok() && (rest.contains("0x") || rest.contains("::")));
    is_numbered
        || ["at ", "File \"", "from /", "frame #"].iter().any(|start| line.starts_with(start))
        || line.contains(": in function")
}

/// Returns the original of `issue`, and the similarity of the neighbour that led to it. Returns `None` if `issue`
/// duplicates no unresolved earlier issue.
pub fn find_original(
    corpus: &Corpus,
    template: &Template,
    issue: &Issue,
    thread: &Thread,
    neighbours: &Neighbours,
) -> Result<Option<(IssueNumber, f32)>> {
    let mut content = None;
    for &(other, similarity) in neighbours.iter().filter(|(_, similarity)| *similarity >= MIN_CANDIDATE_SIMILARITY) {
        let Some(entry) = corpus.cache.get_entry(other).filter(|entry| !entry.issue.pull_request) else { continue };
        let content = content.get_or_insert_with(|| ReportTerms::from_text(&issue.title, &thread.body, template));
        if content.is_copy_of(&ReportTerms::from_text(
            &entry.issue.title,
            &corpus.cache.read_thread(entry)?.body,
            template,
        )) && let Some(end) = resolve_duplicate_chain(corpus.cache, corpus.conventions, entry)?
            .filter(|end| end.number < issue.number && is_unresolved(end, issue))
        {
            return Ok(Some((end.number, similarity)));
        }
    }
    Ok(None)
}

/// Follows the references in the comments of closed duplicates, starting at `entry`, to the first issue that is not
/// one. Returns `None` if a reference is missing or the chain exceeds `MAX_CHAIN_LENGTH`.
pub fn resolve_duplicate_chain<'a>(
    cache: &'a RepositoryCache,
    conventions: &LabelConventions,
    mut entry: &'a CachedIssue,
) -> Result<Option<&'a Issue>> {
    for _ in 0..MAX_CHAIN_LENGTH {
        if entry.issue.open || !conventions.is_marked_duplicate(&entry.issue) {
            return Ok(Some(&entry.issue));
        }
        let thread = cache.read_thread(entry)?;
        let mentions_duplicate = |body: &&str| body.to_lowercase().contains("dup");
        let iter_bodies = || thread.comments.iter().rev().map(|comment| comment.body.as_str());
        let referenced = iter_bodies()
            .filter(mentions_duplicate)
            .chain(iter_bodies())
            .flat_map(parse_issue_references)
            .find(|number| *number != entry.issue.number);
        match referenced.and_then(|number| cache.get_entry(number)) {
            Some(next) if !next.issue.pull_request => entry = next,
            _ => break,
        }
    }
    Ok(None)
}

/// Yields the issue numbers that follow `#`, and then those that follow `/issues/`.
pub fn parse_issue_references(text: &str) -> impl Iterator<Item = IssueNumber> {
    let starts = text.match_indices('#').chain(text.match_indices("/issues/"));
    starts.filter_map(|(offset, prefix)| {
        text[offset + prefix.len()..].split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

/// Whether `earlier` can be the original of `later`. It cannot if it was closed as not planned, or fixed long before.
fn is_unresolved(earlier: &Issue, later: &Issue) -> bool {
    earlier.open
        || (earlier.close_reason != Some(CloseReason::NotPlanned)
            && earlier.updated + FIX_RELEASE_DELAY > later.created)
}
