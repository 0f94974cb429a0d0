//! Applies fetched issues, comments and events to a repository's cache.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{CachedIssue, RepositoryCache, ThreadSummary};
use crate::domain::{
    Author, Comment, Hash, IssueEvent, IssueNumber, IssueWithBody, RepoName, RepositoryConfig, Thread, hash_issue_text,
    labels,
};

/// Which of an issue's comments were fetched.
#[derive(Clone, Copy, PartialEq)]
enum CommentSet {
    /// The new and edited ones. Other cached comments stay.
    Changed,
    /// All of them. Any other cached comment was deleted.
    Complete,
}

impl RepositoryCache {
    /// Inserts or updates an issue. A body that a redaction covers is stored empty.
    pub fn upsert_issue(&mut self, IssueWithBody { mut issue, body }: IssueWithBody) -> Result<()> {
        let number = issue.number;
        self.mark_member(&mut issue.author);
        self.mark_confirmed(number);
        self.removed_issues.remove(&number);
        let text_hash = hash_issue_text(&issue.title, &body);
        let old = self.get_entry(number);
        if old.is_some_and(|old| old.issue == issue && old.text_hash == text_hash) {
            return Ok(());
        }
        let is_redacted = self.redactions.get(&number).is_some_and(|redaction| redaction.covers_body(&issue, &body));
        let thread_location = match old {
            Some(old) if old.text_hash == text_hash => old.thread_location,
            _ => {
                let comments = old.map(|old| self.read_thread(old)).transpose()?.unwrap_or_default().comments;
                let thread = Thread { body: if is_redacted { String::new() } else { body }, comments };
                self.threads.write_thread(&self.directory, old.map(|old| old.thread_location), &thread)?
            }
        };
        let old = self.entries.remove(&number);
        let mut was_edited_alone = old.as_ref().is_some_and(|old| old.was_edited_alone);
        if let Some(old) = old.as_ref().filter(|old| old.text_hash != text_hash) {
            self.threads.contains_deleted_text = true;
            was_edited_alone =
                issue.comments <= old.issue.comments && issue.labels.iter().all(|label| old.issue.has_label(label));
        }
        // Old events cannot explain a label that was added since.
        let events = old
            .as_ref()
            .filter(|old| issue.labels.iter().all(|label| old.issue.has_label(label)))
            .and_then(|old| old.events.clone());
        let previous_labels = old.iter().flat_map(|old| old.removed_labels.iter().chain(&old.issue.labels));
        let entry = CachedIssue {
            is_redacted: old
                .as_ref()
                .filter(|old| old.text_hash == text_hash)
                .map_or(is_redacted, |old| old.is_redacted),
            text_hash,
            is_listed: true,
            removed_labels: previous_labels
                .filter(|label| labels::find_label(label, &issue.labels).is_none())
                .cloned()
                .collect(),
            events,
            are_events_outdated: true,
            was_edited_alone,
            cached_comment_count: old.as_ref().map_or(0, |old| old.cached_comment_count),
            is_thread_checked: false,
            has_lost_comments: old
                .as_ref()
                .is_some_and(|old| old.has_lost_comments || issue.comments < old.issue.comments),
            thread_location,
            thread_summary: None,
            issue,
        };
        self.entries.insert(number, entry.into());
        self.mark_changed();
        Ok(())
    }

    /// Applies new and edited comments. Comments on issues that are not cached are ignored.
    pub fn upsert_comments(&mut self, comments: Vec<(IssueNumber, Comment)>) -> Result<()> {
        let mut by_issue: BTreeMap<IssueNumber, Vec<Comment>> = BTreeMap::new();
        for (number, comment) in comments {
            by_issue.entry(number).or_default().push(comment);
        }
        for (number, comments) in by_issue {
            self.merge_comments(number, comments, CommentSet::Changed)?;
        }
        Ok(())
    }

    /// Replaces all comments of issue `number`, and marks its thread as checked.
    pub fn replace_comments(&mut self, number: IssueNumber, comments: Vec<Comment>) -> Result<()> {
        self.merge_comments(number, comments, CommentSet::Complete)?;
        if let Some(entry) = self.entries.get_mut(&number).filter(|entry| !entry.is_thread_checked) {
            entry.is_thread_checked = true;
            entry.has_lost_comments = false;
            self.is_changed = true;
        }
        Ok(())
    }

    fn merge_comments(&mut self, number: IssueNumber, mut comments: Vec<Comment>, set: CommentSet) -> Result<()> {
        let Some(entry) = self.get_entry(number).filter(|entry| entry.cached_comment_count > 0 || !comments.is_empty())
        else {
            return Ok(());
        };
        let mut thread = self.read_thread(entry)?;
        for comment in &mut comments {
            self.mark_member(&mut comment.author);
            if let Some(redaction) = self.redactions.get(&number) {
                redaction.apply_to(comment);
            }
        }
        if set == CommentSet::Changed {
            comments.extend(thread.comments.iter().cloned());
        }
        // The sort is stable, so the fetched comment precedes the cached one with the same id, and is retained.
        comments.sort_by_key(|comment| comment.id);
        comments.dedup_by_key(|comment| comment.id);
        if comments == thread.comments {
            return Ok(());
        }
        let is_unchanged = |old: &Comment| {
            comments.binary_search_by_key(&old.id, |new| new.id).is_ok_and(|index| comments[index].body == old.body)
        };
        self.threads.contains_deleted_text |= !thread.comments.iter().all(is_unchanged);
        thread.comments = comments;
        self.replace_thread(number, &thread)
    }

    /// Stores `thread` for issue `number`, and invalidates its summary.
    pub(super) fn replace_thread(&mut self, number: IssueNumber, thread: &Thread) -> Result<()> {
        let Some(entry) = self.entries.get_mut(&number) else { return Ok(()) };
        entry.thread_location = self.threads.write_thread(&self.directory, Some(entry.thread_location), thread)?;
        entry.cached_comment_count = thread.comments.len() as u32;
        entry.thread_summary = None;
        self.last_comment = self.last_comment.max(thread.comments.last().map_or(0, |comment| comment.id));
        self.mark_changed();
        Ok(())
    }

    /// Replaces the events of issue `number`. Only label events are stored.
    pub fn replace_events(&mut self, number: IssueNumber, mut events: Vec<IssueEvent>) {
        if let Some(entry) = self.entries.get_mut(&number) {
            events.retain(|event| event.label().is_some());
            events.sort_by_key(|event| event.id);
            entry.events = Some(events);
            entry.are_events_outdated = false;
            self.is_changed = true;
        }
    }

    fn mark_member(&self, author: &mut Author) {
        author.is_member |= self.members.iter().any(|login| login.eq_ignore_ascii_case(&author.login));
    }

    /// Recomputes the summaries of the changed threads, or of all threads if the settings have changed.
    pub fn refresh_thread_summaries(&mut self, config: &RepositoryConfig, first_name: &RepoName) -> Result<()> {
        let settings_hash =
            Hash::digest(format!("{} {first_name} {:?}", config.build_preamble(), config.maintainers)).to_short_hex();
        let is_outdated = settings_hash != self.summary_settings_hash;
        let outdated = self.iter_entries().filter(|entry| is_outdated || entry.thread_summary.is_none());
        let outdated: Vec<_> = outdated.map(|entry| entry.issue.number).collect();
        for number in outdated {
            let entry = &self.entries[&number];
            let summary = ThreadSummary::new(&entry.issue, &self.read_thread(entry)?, config, first_name);
            self.entries.entry(number).and_modify(|entry| entry.thread_summary = Some(summary));
            self.is_changed = true;
        }
        self.set_field(|cache| &mut cache.summary_settings_hash, settings_hash);
        Ok(())
    }
}
