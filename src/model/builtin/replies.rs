//! Saved replies: those in the settings, and those mined from comments that maintainers post repeatedly.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::duplicates::parse_issue_references;
use crate::{
    cache::{CachedIssue, RepositoryCache},
    domain::{Comment, MARKER_START, RepositoryConfig, text},
};

/// Only comments whose first words, up to this many, are equal are compared.
const PREFIX_WORD_COUNT: usize = 4;
const MAX_PREFIX_BYTES: usize = 60;
/// Two comments are the same reply if their word sets have at least this Jaccard similarity.
const MIN_JACCARD_SIMILARITY: f32 = 0.5;
/// A reply is mined only if maintainers posted it on at least this many issues.
pub const MIN_USES: usize = 4;
/// A shorter comment is faster to type than to select.
const MIN_WORDS: usize = 6;
const MAX_BYTES: usize = 2000;
/// Of the comments with one prefix, this many of the newest are candidates for the reply's text.
const MAX_CANDIDATES: usize = 30;
const MAX_REPLIES: usize = 30;
/// The number of threads that are read into memory at once.
const ISSUES_PER_CHUNK: usize = 512;

/// A reusable reply, either configured or mined from comments.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedReply {
    pub name: String,
    pub text: String,
    /// The number of issues on which maintainers posted it.
    #[serde(rename = "uses")]
    pub use_count: usize,
}

impl SavedReply {
    /// Whether `comment` has this reply's prefix and a similar word set.
    pub fn is_used_in(&self, comment: &str) -> bool {
        let comment = strip_comment(comment);
        extract_prefix(comment) == extract_prefix(&self.text)
            && is_similar(&collect_word_set(comment), &collect_word_set(&self.text))
    }
}

/// Removes leading quotations and mentions, and the gate's trailing marker.
fn strip_comment(comment: &str) -> &str {
    let mut rest = comment.split(MARKER_START).next().unwrap_or_default().trim();
    while rest.starts_with(['>', '@']) {
        let end = if rest.starts_with('>') { '\n' } else { ' ' };
        rest = rest.split_once(end).map_or("", |(_, after)| after.trim_start());
    }
    rest
}

fn extract_prefix(comment: &str) -> Vec<String> {
    text::split_words(text::truncate_end(comment, MAX_PREFIX_BYTES)).into_iter().take(PREFIX_WORD_COUNT).collect()
}

fn collect_word_set(comment: &str) -> Vec<String> {
    let mut words = text::split_words(comment);
    words.sort_unstable();
    words.dedup();
    words
}

fn is_similar(first: &[String], second: &[String]) -> bool {
    let shared_count = first.iter().filter(|word| second.binary_search(word).is_ok()).count();
    shared_count as f32 >= MIN_JACCARD_SIMILARITY * (first.len() + second.len() - shared_count) as f32
}

/// Returns the configured replies, followed by the other replies that are mined from `cache`. Fails if a thread
/// cannot be read.
pub fn list_saved_replies(config: &RepositoryConfig, cache: Option<&RepositoryCache>) -> Result<Vec<SavedReply>> {
    let mined = match cache {
        Some(cache) => mine_replies(config, cache, cache.iter_entries())?,
        None => Vec::new(),
    };
    let build_configured_reply = |(name, text): (&String, &String)| {
        let uses = mined.iter().filter(|reply| reply.is_used_in(text)).map(|reply| reply.use_count).sum();
        SavedReply { name: name.clone(), text: text.trim().into(), use_count: uses }
    };
    let mut all: Vec<SavedReply> = config.replies.iter().map(build_configured_reply).collect();
    let is_new =
        |reply: &&SavedReply| config.replies.iter().all(|(name, text)| *name != reply.name && !reply.is_used_in(text));
    all.extend(mined.iter().filter(is_new).cloned());
    Ok(all)
}

/// Returns the replies that maintainers posted repeatedly on `entries`, the most used first.
pub fn mine_replies<'a>(
    config: &RepositoryConfig,
    cache: &RepositoryCache,
    entries: impl Iterator<Item = &'a CachedIssue>,
) -> Result<Vec<SavedReply>> {
    let answered: Vec<&CachedIssue> = entries.filter(|entry| entry.thread_summary().first_response.is_some()).collect();
    let mut by_prefix: BTreeMap<Vec<String>, Vec<String>> = BTreeMap::new();
    for chunk in answered.chunks(ISSUES_PER_CHUNK) {
        let threads = chunk.par_iter().map(|entry| list_responses(config, cache, entry)).collect::<Result<Vec<_>>>()?;
        for (prefix, text) in threads.into_iter().flatten() {
            by_prefix.entry(prefix).or_default().push(text);
        }
    }
    let frequent = by_prefix.into_iter().filter(|(_, comments)| comments.len() >= MIN_USES);
    let mut replies: Vec<SavedReply> =
        frequent.filter_map(|(prefix, comments)| select_representative(prefix.join("-"), &comments)).collect();
    replies.sort_by_key(|reply| Reverse(reply.use_count));
    replies.truncate(MAX_REPLIES);
    Ok(replies)
}

/// Returns the prefix and text of the maintainers' comments on `entry`, one per prefix.
fn list_responses(
    config: &RepositoryConfig,
    cache: &RepositoryCache,
    entry: &CachedIssue,
) -> Result<Vec<(Vec<String>, String)>> {
    let thread = cache.read_thread(entry)?;
    let is_response =
        |comment: &&Comment| config.is_maintainer(&comment.author) && !comment.author.is_same_user(&entry.issue.author);
    let texts = thread.comments.iter().filter(is_response).map(|comment| strip_comment(&comment.body));
    // A comment that opens with code is a suggested change.
    let is_prose = |text: &&str| text.len() <= MAX_BYTES && !text.starts_with("```");
    let mut responses: Vec<_> = texts.filter(is_prose).map(|text| (extract_prefix(text), text.to_string())).collect();
    responses.sort_by(|a, b| a.0.cmp(&b.0));
    responses.dedup_by(|a, b| a.0 == b.0);
    Ok(responses)
}

/// Returns the comment that is similar to the most others, among those that are not specific to one issue.
fn select_representative(name: String, comments: &[String]) -> Option<SavedReply> {
    let sets: Vec<Vec<String>> = comments.iter().map(|comment| collect_word_set(comment)).collect();
    let is_common = |part: &str| 2 * comments.iter().filter(|comment| comment.contains(part)).count() > comments.len();
    // A link, mention or issue number is part of the reply only if most of `comments` contain it.
    let is_general = |comment: &str| {
        let mut links = comment.split_whitespace().filter(|piece| piece.contains("://") || piece.starts_with('@'));
        links.all(is_common) && parse_issue_references(comment).all(|number| is_common(&number.to_string()))
    };
    let candidates = comments
        .iter()
        .zip(&sets)
        .rev()
        .take(MAX_CANDIDATES)
        .filter(|(comment, word_set)| word_set.len() >= MIN_WORDS && is_general(comment));
    let scored = candidates.map(|(comment, word_set)| {
        let uses = sets.iter().filter(|other| is_similar(word_set, other)).count();
        (uses, comments.iter().filter(|other| *other == comment).count(), comment)
    });
    let (uses, _, text) = scored.max().filter(|(uses, ..)| *uses >= MIN_USES)?;
    Some(SavedReply { name, text: text.replace("\r\n", "\n"), use_count: uses })
}
