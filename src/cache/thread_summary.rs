//! The facts about a thread that a scan and the queue need, so that an idle scan reads no body.

use serde::{Deserialize, Serialize};

use crate::domain::{Comment, CommentId, Hash, Issue, RepoName, RepositoryConfig, Thread, Time};

/// The prompt key of a thread, and its newest comments by role.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ThreadSummary {
    /// The first 64 bits of the hash of the issue's prompt, without any answers.
    pub prompt_key: u64,
    /// When a maintainer first commented.
    pub first_response: Option<Time>,
    pub last_by_maintainer: Option<CommentRef>,
    pub last_by_author: Option<CommentRef>,
    /// The newest comment that neither a bot nor the gate wrote.
    pub last_by_person: Option<CommentRef>,
}

/// A comment's id and creation time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CommentRef {
    pub id: CommentId,
    pub time: Time,
}

impl ThreadSummary {
    /// Summarizes `thread`. The prompt names the repository by `first_name`.
    pub(super) fn new(issue: &Issue, thread: &Thread, config: &RepositoryConfig, first_name: &RepoName) -> Self {
        let find_last = |predicate: &dyn Fn(&Comment) -> bool| {
            thread
                .comments
                .iter()
                .rfind(|comment| predicate(comment))
                .map(|comment| CommentRef { id: comment.id, time: comment.created })
        };
        let is_by_maintainer = |comment: &Comment| config.is_maintainer(&comment.author);
        Self {
            prompt_key: Hash::digest(config.build_prompt(first_name, issue, &thread.body, &[])).to_key(),
            first_response: thread
                .comments
                .iter()
                .find(|comment| is_by_maintainer(comment))
                .map(|comment| comment.created),
            last_by_maintainer: find_last(&is_by_maintainer),
            last_by_author: find_last(&|comment| comment.author.is_same_user(&issue.author) && !comment.has_marker()),
            last_by_person: find_last(&|comment| {
                let is_from_gate = comment.has_marker() && is_by_maintainer(comment);
                !comment.author.is_bot && !is_from_gate
            }),
        }
    }
}
