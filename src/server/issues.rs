//! The routes for an open card: the issue's thread, the original of a duplicate, and the saved replies.

use anyhow::Result;
use axum::http::StatusCode;
use serde::Serialize;

use super::{
    markdown::Markdown,
    request_context::RequestContext,
    response::{ApiError, ApiResult},
};
use crate::{
    cache::{CachedIssue, RepositoryCache},
    domain::{Author, CommentId, IssueNumber, Seq, Time, format_duplicate_reply},
    ledger::Decision,
    model::builtin::list_saved_replies,
    queue::IssueCatalog,
    triage::IssueView,
};

/// Only this many of a thread's newest comments are returned.
const MAX_COMMENT_COUNT: usize = 100;

/// The body of `GET /api/issue/{seq}`.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Thread"))]
pub struct IssueResponse {
    categories: Vec<String>,
    labels: Vec<String>,
    /// The issue's body, and then its comments. Empty if the cache does not hold the issue.
    posts: Vec<Post>,
    /// The number of comments that are not in `posts`.
    left_out: usize,
    similar: Vec<IssueSummary>,
    original: Option<OriginalIssue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    last_comment: Option<CommentId>,
    /// The reason that an approval could not be sent. `None` for an anonymous client.
    warning: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct IssueSummary {
    number: IssueNumber,
    title: String,
    state: String,
    url: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Post {
    author: String,
    roles: Vec<&'static str>,
    time: Option<Time>,
    /// `None` if the text was redacted.
    #[cfg_attr(test, ts(type = "string | null"))]
    html: Option<Markdown>,
}

/// The issue that another one duplicates.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct OriginalIssue {
    #[serde(flatten)]
    heading: IssueSummary,
    /// `None` if no scan has read the issue.
    post: Option<Post>,
    /// The drafted reply that links to the original.
    draft: String,
}

/// The body of `GET /api/replies/{seq}`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RepliesResponse {
    replies: Vec<SavedReply>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SavedReply {
    name: String,
    text: String,
    uses: usize,
}

fn build_decision_view<'a>(catalog: &'a IssueCatalog, seq: Seq) -> Result<IssueView<'a>, ApiError> {
    let is_decision = catalog.index.contains(seq) && catalog.index.get_facets(seq).is_own_decision();
    if !is_decision {
        return Err(ApiError(StatusCode::NOT_FOUND, format!("there is no decision with receipt number {seq}")));
    }
    Ok(catalog.build_receipt_view(seq))
}

/// `GET /api/issue/{seq}`: responds with the thread of a decision's issue, or with 404 if `seq` is not a decision.
/// Needs a token.
pub async fn get_issue(request: RequestContext) -> ApiResult {
    let seq = request.parse_path_parameter("seq")?;
    request.ensure_authenticated("reading an issue's thread")?;
    request
        .load_and_send_json(move |request, catalog| {
            let view = build_decision_view(catalog, seq)?;
            let mut issue = build_issue_response(&view, seq)?;
            // A redaction from another clone reaches the cache only with the next scan.
            if view.state.redaction.is_some_and(|note| note > request.service.app.cache.read_applied_redaction()) {
                for post in &mut issue.posts {
                    post.html = None;
                }
            }
            if request.find_maintainer().is_some() {
                issue.warning = catalog.find_write_warning(catalog.index.get_repo(seq), &request.service.app.forges);
            }
            Ok(issue)
        })
        .await
}

/// Returns the cached thread, and the categories and labels for correcting the decision.
fn build_issue_response(view: &IssueView, seq: Seq) -> Result<IssueResponse> {
    let decision: Decision = view.index().read_record(seq)?;
    let conventions = view.conventions;
    let categories = conventions.config.categories.iter().map(|category| category.name.clone()).collect();
    let labels = conventions.labels.iter().map(|label| label.name.clone()).collect();
    let mut issue = IssueResponse { categories, labels, ..IssueResponse::default() };
    let Some((cache, entry)) = view.get_visible_entry() else { return Ok(issue) };
    let similar =
        decision.similar.iter().filter_map(|number| cache.get_entry(*number)).filter(|entry| cache.is_visible(entry));
    issue.similar = similar.map(build_heading).collect();
    issue.original = decision.duplicate_of.map(|number| build_original(view, cache, number)).transpose()?.flatten();
    issue.last_comment = Some(cache.get_last_comment_id(entry));

    let thread = cache.read_thread(entry)?;

    let skipped_count = thread.comments.len().saturating_sub(MAX_COMMENT_COUNT);
    let comments = thread.comments.iter().skip(skipped_count);
    let comments = comments.map(|comment| {
        build_post(view, entry, &comment.author, comment.created, (!comment.is_redacted).then_some(&comment.body))
    });
    issue.posts = [build_opening_post(view, entry, &thread.body)].into_iter().chain(comments).collect();
    issue.left_out = (entry.issue.comments as usize).saturating_sub(thread.comments.len() - skipped_count);
    Ok(issue)
}

fn build_heading(entry: &CachedIssue) -> IssueSummary {
    let issue = &entry.issue;
    let state = match issue.close_reason {
        _ if issue.open => "open".into(),
        Some(reason) => format!("closed as {reason}"),
        None => "closed".into(),
    };
    IssueSummary { number: issue.number, title: issue.title.clone(), state, url: issue.url.clone() }
}

fn build_opening_post(view: &IssueView, entry: &CachedIssue, body: &String) -> Post {
    build_post(view, entry, &entry.issue.author, entry.issue.created, (!entry.is_redacted).then_some(body))
}

/// `body` is `None` if the text was redacted.
fn build_post(view: &IssueView, entry: &CachedIssue, author: &Author, time: Time, body: Option<&String>) -> Post {
    let roles = [
        (author.is_same_user(&entry.issue.author), "author"),
        (view.conventions.config.is_maintainer(author), "maintainer"),
        (author.is_bot, "bot"),
    ];
    let roles: Vec<&str> = roles.into_iter().filter(|(has_role, _)| *has_role).map(|(_, role)| role).collect();
    let html = body.map(|body| Markdown { text: body.clone(), issue_url: entry.issue.url.clone() });
    Post { author: author.login.clone(), roles, time: (time != Time::default()).then_some(time), html }
}

fn build_original(view: &IssueView, cache: &RepositoryCache, number: IssueNumber) -> Result<Option<OriginalIssue>> {
    let Some(entry) = cache.get_entry(number).filter(|entry| cache.is_visible(entry)) else { return Ok(None) };
    let post = build_opening_post(view, entry, &cache.read_thread(entry)?.body);
    Ok(Some(OriginalIssue { heading: build_heading(entry), post: Some(post), draft: format_duplicate_reply(number) }))
}

/// `GET /api/original/{seq}/{number}`: responds with issue `number` of the same repository, as a candidate original
/// of a duplicate. Needs an access token.
pub async fn get_original(request: RequestContext) -> ApiResult {
    let seq = request.parse_path_parameter("seq")?;
    let number = request.parse_path_parameter("number")?;
    request.ensure_authenticated("reading an original issue")?;
    request
        .load_and_send_json(move |_, catalog| {
            let view = build_decision_view(catalog, seq)?;
            let original = view.cache.map(|cache| build_original(&view, cache, number)).transpose()?.flatten();
            let build_placeholder = || OriginalIssue {
                heading: IssueSummary { number, title: String::new(), state: "not scanned".into(), url: None },
                post: None,
                draft: format_duplicate_reply(number),
            };
            Ok(original.unwrap_or_else(build_placeholder))
        })
        .await
}

/// `GET /api/replies/{seq}`: responds with the saved replies of the decision's repository. Needs an access token.
pub async fn list_replies(request: RequestContext) -> ApiResult {
    let seq = request.parse_path_parameter("seq")?;
    request.ensure_authenticated("listing the saved replies")?;
    request
        .run_with_catalog(move |request, catalog| {
            let view = build_decision_view(catalog, seq)?;
            let saved = list_saved_replies(&view.conventions.config, view.cache)?.into_iter();
            let replies =
                saved.map(|reply| SavedReply { name: reply.name, text: reply.text, uses: reply.use_count }).collect();
            request.send_json(&RepliesResponse { replies })
        })
        .await
}
