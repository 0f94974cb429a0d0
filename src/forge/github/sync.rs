//! Updates a repository's cache from GitHub.
//!
//! Three URLs are constant, so that each can return 304: the repository, its first page of labels, and its most
//! recently updated issues. Any change to an issue, including a new comment, changes the last of these.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    GitHub,
    client::{collect_active_labels, parse_next_page_url},
};
use crate::{
    cache::RepositoryCache,
    domain::{IssueWithBody, Time},
    forge::{
        ForgeErrorKind, RetryPolicy, SyncMode,
        api_types::{ApiIssue, pair_comments_with_issues},
    },
    system::http::HttpResponse,
};

/// The `per_page` value of every listing.
const PAGE_SIZE: usize = 100;
const OPEN_PAGE_LIMIT: PageLimit = PageLimit { with_token: usize::MAX, without_token: usize::MAX };
const CLOSED_PAGE_LIMIT: PageLimit = PageLimit { with_token: 100, without_token: 20 };
const COMMENT_PAGE_LIMIT: PageLimit = PageLimit { with_token: 240, without_token: 20 };

/// The maximum number of pages to read from a listing.
struct PageLimit {
    with_token: usize,
    without_token: usize,
}

/// The progress of each listing, so that a sync resumes after a rate limit.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    labels_etag: Option<String>,
    changes_etag: Option<String>,
    /// Every change before this time is cached, or is in a pending listing.
    watermark: Option<Time>,
    /// For each pending listing of changes: the URL of its next page, and the time at which it may stop.
    changes: Vec<(String, Time)>,
    open: Option<Listing>,
    closed: Option<Listing>,
    /// Every comment that was updated before this time is cached, or is beyond the page limit.
    comment_watermark: Option<Time>,
    comments: Option<Listing>,
    /// The newest update time on the first page of `comments`.
    newest_comment: Option<Time>,
    are_comments_due: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Listing {
    url: String,
    pages_left: usize,
}

impl Listing {
    /// Returns the listing at `next`, or `None` at the last page or the page limit.
    fn advance_cursor(self, next: Option<String>) -> Option<Self> {
        Some(Self { url: next?, pages_left: self.pages_left - 1 }).filter(|listing| listing.pages_left > 0)
    }
}

/// Implements [`crate::forge::Forge::sync_repository`]. The cursor is updated even if the sync fails.
pub fn sync_repository(github: &GitHub, cache: &mut RepositoryCache, mode: SyncMode) -> Result<()> {
    let cursor = cache.parse_cursor();
    let mut sync = RepositorySync { github, cache, cursor, mode };
    let result = sync.sync_all();
    // GitHub may reject a saved page URL. The next scan then restarts every listing.
    let is_rejected = result.as_ref().is_err_and(|error| {
        matches!(ForgeErrorKind::from_error(error), Some(ForgeErrorKind::Forbidden | ForgeErrorKind::NotFound))
    });
    sync.cache.set_cursor(&if is_rejected { Cursor::default() } else { sync.cursor });
    result
}

struct RepositorySync<'a> {
    github: &'a GitHub,
    cache: &'a mut RepositoryCache,
    cursor: Cursor,
    mode: SyncMode,
}

impl RepositorySync<'_> {
    fn sync_all(&mut self) -> Result<()> {
        self.sync_newest_changes()?;
        self.sync_labels()?;
        while let Some((url, watermark)) = self.cursor.changes.last().cloned() {
            let (oldest, next) = self.sync_issue_page(&url)?;
            self.cursor.changes.pop();
            if oldest >= watermark
                && let Some(next) = next
            {
                self.cursor.changes.push((next, watermark));
            }
        }
        while let Some(listing) = self.cursor.open.clone() {
            let (_, next) = self.sync_issue_page(&listing.url)?;
            self.cursor.open = listing.advance_cursor(next);
        }
        while let Some(listing) = self.cursor.closed.clone() {
            let (_, next) = self.sync_issue_page(&listing.url)?;
            self.cursor.closed = listing.advance_cursor(next);
        }
        self.sync_comments()
    }

    fn start_listing(&self, path: &str, limit: PageLimit) -> Listing {
        let pages_left = if self.github.connection.profile.has_token { limit.with_token } else { limit.without_token };
        Listing { url: self.github.build_url(&self.cache.repository, path), pages_left }
    }

    fn fetch_conditionally(&self, path: &str, etag: Option<&String>) -> Result<HttpResponse> {
        let url = self.github.build_url(&self.cache.repository, path);
        Ok(self.github.connection.get(&url, etag.map(String::as_str), RetryPolicy::Retry)?)
    }

    /// Fetches the first page of changes, and plans the other listings.
    fn sync_newest_changes(&mut self) -> Result<()> {
        let etag = match self.mode {
            SyncMode::Incremental => self.cursor.changes_etag.as_ref(),
            SyncMode::Full => None,
        };
        let response = self.fetch_conditionally("issues?per_page=100&state=all&sort=updated&direction=desc", etag)?;
        if response.status == 304 {
            return Ok(());
        }
        let fetched_issues: Vec<_> = self
            .github
            .connection
            .parse_json::<Vec<ApiIssue>>(&response)?
            .into_iter()
            .map(ApiIssue::into_issue)
            .collect();
        self.plan_listings(&fetched_issues, parse_next_page_url(&response));
        self.cursor.changes_etag = response.get_header("etag").map(Into::into);
        for fetched in fetched_issues {
            self.cache.upsert_issue(fetched)?;
        }
        // A 304 on the first page of labels says nothing of the others, so those are read whenever issues change.
        if self.cache.labels.len() >= PAGE_SIZE {
            self.cursor.labels_etag = None;
        }
        Ok(())
    }

    /// `newest` is the first page of changes, and `next` is the URL of the second.
    fn plan_listings(&mut self, newest: &[IssueWithBody], next: Option<String>) {
        let iter_update_times = || newest.iter().map(|fetched| fetched.issue.updated);
        let oldest = iter_update_times().min().unwrap_or_default();
        let is_full_sync = self.mode == SyncMode::Full || self.cursor.watermark.is_none();
        self.cache.mark_unconfirmed(|issue| is_full_sync || next.is_none() || issue.updated > oldest);
        if is_full_sync && next.is_some() {
            self.cursor.open = Some(self.start_listing("issues?per_page=100&state=open", OPEN_PAGE_LIMIT));
            self.cursor.closed = Some(self.start_listing("issues?per_page=100&state=closed", CLOSED_PAGE_LIMIT));
        }
        if is_full_sync {
            self.cache.set_field(|cache| &mut cache.last_full_sync, self.github.connection.clock.now());
        }
        if let Some(next) = next
            && let Some(watermark) = self.cursor.watermark
            && oldest >= watermark
        {
            self.cursor.changes.push((next, watermark));
        }
        self.cursor.watermark = Some(iter_update_times().max().unwrap_or_default());
        self.cursor.are_comments_due = true;
    }

    fn sync_labels(&mut self) -> Result<()> {
        let response = self.fetch_conditionally("labels?per_page=100", self.cursor.labels_etag.as_ref())?;
        if response.status == 200 {
            let etag = response.get_header("etag").map(Into::into);
            self.cache.set_labels(collect_active_labels(self.github.fetch_remaining_pages(response)?));
            self.cursor.labels_etag = etag;
        }
        Ok(())
    }

    /// Returns the items at `url`, and the URL of the next page.
    fn fetch_page<T: DeserializeOwned>(&self, url: &str) -> Result<(Vec<T>, Option<String>)> {
        let connection = &self.github.connection;
        ensure!(!connection.shutdown.is_requested(), "interrupted while fetching issues; the next scan resumes");
        let response = connection.get(url, None, RetryPolicy::Retry)?;
        let items: Vec<T> = connection.parse_json(&response)?;
        let next = parse_next_page_url(&response).filter(|next| !items.is_empty() && next != url);
        Ok((items, next))
    }

    /// Caches one page of issues. Returns its oldest update time, and the URL of the next page.
    fn sync_issue_page(&mut self, url: &str) -> Result<(Time, Option<String>)> {
        let (items, next) = self.fetch_page::<ApiIssue>(url)?;
        let mut oldest = Time(i64::MAX);
        for fetched in items.into_iter().map(ApiIssue::into_issue) {
            oldest = oldest.min(fetched.issue.updated);
            self.cache.upsert_issue(fetched)?;
        }
        Ok((oldest, next))
    }

    /// Caches the repository-wide comment listing, newest first.
    fn sync_comments(&mut self) -> Result<()> {
        loop {
            while let Some(listing) = self.cursor.comments.clone() {
                let (items, next) = self.fetch_page(&listing.url)?;
                let comments = pair_comments_with_issues(items);
                let newest = comments.iter().map(|(_, comment)| comment.updated).max();
                self.cursor.newest_comment = self.cursor.newest_comment.or(newest);
                self.cache.upsert_comments(comments)?;
                self.cursor.comments = listing.advance_cursor(next);
            }
            self.cursor.comment_watermark = self.cursor.newest_comment.take().or(self.cursor.comment_watermark);
            if !std::mem::take(&mut self.cursor.are_comments_due) || !self.cache.has_comments() {
                return Ok(());
            }
            let since = self.cursor.comment_watermark.map(|time| format!("&since={time}")).unwrap_or_default();
            let path = format!("issues/comments?per_page=100&sort=updated&direction=desc{since}");
            self.cursor.comments = Some(self.start_listing(&path, COMMENT_PAGE_LIMIT));
        }
    }
}
