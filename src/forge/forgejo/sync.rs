//! Updates a repository's cache from Forgejo.
//!
//! An idle sync fetches two small listings: the issues and the comments that were updated since the watermarks. A
//! deletion appears in neither, so it is detected from the count of open issues.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Forgejo, client::PAGE_SIZE};
use crate::{
    cache::RepositoryCache,
    domain::Time,
    forge::{
        ForgeErrorKind, SyncMode,
        api_types::{ApiComment, ApiIssue, ApiUser, pair_comments_with_issues},
    },
};

const MAX_CLOSED_ISSUES: usize = 10_000;
const MAX_COMMENTS: usize = 24_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    /// Every change before these times is cached.
    watermark: Option<Time>,
    comment_watermark: Option<Time>,
    /// The forge's count of open issues minus the cached count, after the last complete listing.
    #[serde(rename = "unlisted")]
    unlisted_count: i64,
}

/// Implements [`crate::forge::Forge::sync_repository`].
pub fn sync_repository(forgejo: &Forgejo, cache: &mut RepositoryCache, mode: SyncMode) -> Result<()> {
    let mut cursor: Cursor = cache.parse_cursor();
    let mut sync = RepositorySync { forgejo, cache, newest: cursor.watermark.unwrap_or_default() };
    let is_full_sync = mode == SyncMode::Full || cursor.watermark.is_none();
    if is_full_sync {
        sync.sync_members()?;
    }
    let started_at = forgejo.connection.clock.now();
    let initial_revision = sync.cache.revision();
    if let Some(watermark) = cursor.watermark {
        sync.sync_issues(&format!("state=all&since={watermark}"), usize::MAX)?;
    }
    if is_full_sync || sync.count_unlisted() != cursor.unlisted_count {
        sync.cache.mark_unconfirmed(|issue| issue.open || is_full_sync);
        let previous_newest = sync.newest;
        sync.sync_issues("state=open", usize::MAX)?;
        if is_full_sync {
            sync.sync_issues("state=closed", MAX_CLOSED_ISSUES)?;
        }
        // An issue on an early page may change while a later page is fetched, so the watermark must not pass `started_at`.
        sync.newest = previous_newest.max(sync.newest.min(started_at));
        cursor.unlisted_count = sync.count_unlisted();
    }
    if is_full_sync || sync.cache.revision() != initial_revision {
        let labels = forgejo.fetch_active_labels(&sync.cache.repository)?;
        sync.cache.set_labels(labels);
    }
    cursor.watermark = Some(sync.newest);
    cursor.comment_watermark = sync.sync_comments(cursor.comment_watermark)?;
    sync.cache.set_cursor(&cursor);
    if is_full_sync {
        sync.cache.set_field(|cache| &mut cache.last_full_sync, started_at);
    }
    Ok(())
}

struct RepositorySync<'a> {
    forgejo: &'a Forgejo,
    cache: &'a mut RepositoryCache,
    newest: Time,
}

impl RepositorySync<'_> {
    fn count_unlisted(&self) -> i64 {
        let listed = self
            .cache
            .iter_issues()
            .filter(|issue| issue.open && !self.cache.unconfirmed_issues().contains(&issue.number));
        self.cache.repository.open_count.map_or(0, |count| count as i64 - listed.count() as i64)
    }

    /// Caches the assignable users, who are those with write permission. An anonymous client cannot list them, and
    /// knows only the owner.
    fn sync_members(&mut self) -> Result<()> {
        let repo = &self.cache.repository;
        let assignees: Vec<ApiUser> = match self.forgejo.connection.get_json(&self.forgejo.build_url(repo, "assignees"))
        {
            Err(error)
                if matches!(
                    error.kind,
                    ForgeErrorKind::Forbidden | ForgeErrorKind::Unauthorized | ForgeErrorKind::NotFound
                ) =>
            {
                Vec::new()
            }
            assignees => assignees?,
        };
        let owner = repo.path.split('/').next().map(String::from);
        self.cache.set_members(assignees.into_iter().map(|user| user.login).chain(owner).collect());
        Ok(())
    }

    fn fetch_page<T: DeserializeOwned>(&self, path: &str, page: usize) -> Result<(Vec<T>, Option<usize>)> {
        ensure!(
            !self.forgejo.connection.shutdown.is_requested(),
            "interrupted while fetching issues; the next scan resumes"
        );
        Ok(self.forgejo.fetch_page(&self.forgejo.build_url(&self.cache.repository, path), page)?)
    }

    fn sync_issues(&mut self, query: &str, max_count: usize) -> Result<()> {
        let mut count = 0;
        for page in 1.. {
            let (items, total) = self.fetch_page::<ApiIssue>(&format!("issues?{query}"), page)?;
            count += items.len();
            let is_last = items.is_empty() || count >= max_count || total.is_some_and(|total| count >= total);
            for fetched in items.into_iter().map(ApiIssue::into_issue) {
                self.newest = self.newest.max(fetched.issue.updated);
                self.cache.upsert_issue(fetched)?;
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Caches the comments that were updated since `watermark`, and returns the new watermark.
    fn sync_comments(&mut self, watermark: Option<Time>) -> Result<Option<Time>> {
        let listing = watermark.map_or("issues/comments".into(), |time| format!("issues/comments?since={time}"));
        let mut newest = watermark;
        let mut page = 1;
        let mut page_size = PAGE_SIZE;
        while self.cache.has_comments() {
            let (items, total) = self.fetch_page::<ApiComment>(&listing, page)?;
            page_size = if page == 1 { items.len().max(1) } else { page_size };
            let is_last = items.is_empty() || total.is_some_and(|total| page * page_size >= total);
            let comments = pair_comments_with_issues(items);
            newest = comments.iter().map(|(_, comment)| comment.updated).max().max(newest);
            self.cache.upsert_comments(comments)?;
            if is_last {
                break;
            }
            // The listing is oldest first, so skip to the last `MAX_COMMENTS` comments.
            let skipped = total.unwrap_or_default().saturating_sub(MAX_COMMENTS);
            page = (page + 1).max(skipped / page_size);
        }
        Ok(newest)
    }
}
