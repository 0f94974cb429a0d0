//! Implements [`Forge`] for GitHub.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    GitHub,
    client::{collect_active_labels, parse_next_page_url},
    sync,
};
use crate::{
    cache::RepositoryCache,
    domain::{
        CloseReason, Comment, Issue, IssueChange, IssueEvent, IssueNumber, IssueWithBody, Label, RepoOrigin,
        Repository, Time, labels,
    },
    forge::{
        Forge, ForgeError, ForgeErrorKind, ForgeProfile, ForgeWrite, RecentEvents, Result, RetryPolicy, SyncMode,
        api_types::{self, ApiComment, ApiIssue, ApiNamedItem, ApiUser, LenientValue},
    },
};

#[derive(Serialize, Deserialize)]
struct ApiRepository {
    id: u64,
    full_name: String,
    private: bool,
    has_issues: Option<bool>,
    permissions: Option<ApiPermissions>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ApiPermissions {
    pull: bool,
    triage: bool,
    push: bool,
}

#[derive(Deserialize)]
struct ApiEvent {
    id: Option<u64>,
    event: String,
    /// A deleted label's name may be `null`.
    label: Option<LenientValue<ApiNamedItem>>,
    actor: Option<ApiUser>,
    created_at: Option<Time>,
    issue: Option<ApiIssueRef>,
}

#[derive(Deserialize)]
struct ApiIssueRef {
    number: IssueNumber,
}

impl ApiEvent {
    fn into_event(self) -> Option<IssueEvent> {
        let change = match self.event.as_str() {
            "labeled" => IssueChange::Labeled(self.label?.into_option()?.into_name()),
            "unlabeled" => IssueChange::Unlabeled(self.label?.into_option()?.into_name()),
            "closed" => IssueChange::Closed,
            "reopened" => IssueChange::Reopened,
            _ => return None,
        };
        Some(IssueEvent {
            id: self.id.unwrap_or_default(),
            change,
            actor: api_types::build_author(self.actor, None),
            time: self.created_at.unwrap_or_default(),
        })
    }
}

impl GitHub {
    fn send_json<T: DeserializeOwned>(&self, method: Method, repo: &Repository, path: &str, body: Value) -> Result<T> {
        self.connection.send_json(method, &self.build_url(repo, path), body)
    }

    /// Updates `fields` of an issue, and verifies the response with `is_applied`.
    fn patch_issue(
        &self,
        repo: &Repository,
        number: IssueNumber,
        fields: Value,
        is_applied: impl Fn(&Issue) -> bool,
    ) -> Result<()> {
        let updated: ApiIssue = self.send_json(Method::PATCH, repo, &format!("issues/{number}"), fields)?;
        self.connection.ensure_applied(is_applied(&updated.into_issue().issue))
    }

    fn close_issue(
        &self,
        repo: &Repository,
        number: IssueNumber,
        reason: CloseReason,
        original: Option<IssueNumber>,
    ) -> Result<()> {
        let mut fields = json!({ "state": "closed", "state_reason": reason });
        if reason == CloseReason::Duplicate
            && let Some(original) = original
        {
            // GitHub expects the original's id. An issue number would be read as the id of an unrelated issue.
            let original: ApiIssue = self.connection.get_json(&self.build_url(repo, &format!("issues/{original}")))?;
            fields["duplicate_issue_id"] = json!(original.id.and_then(LenientValue::into_option));
        }
        self.patch_issue(repo, number, fields, |issue| !issue.open)
    }
}

impl Forge for GitHub {
    fn profile(&self) -> &ForgeProfile {
        &self.connection.profile
    }

    fn fetch_repository(&self, path: &str, retry_policy: RetryPolicy) -> Result<Repository> {
        let item: ApiRepository =
            self.connection.get_json_cached(&self.connection.build_url(&format!("repos/{path}")), retry_policy)?;
        Ok(Repository {
            host: None,
            path: item.full_name,
            origin: RepoOrigin::Forge(item.id),
            private: item.private,
            has_issues: item.has_issues.unwrap_or(true),
            open_count: None,
        })
    }

    fn sync_repository(&self, cache: &mut RepositoryCache, mode: SyncMode) -> anyhow::Result<()> {
        sync::sync_repository(self, cache, mode)
    }

    fn fetch_labels(&self, repo: &Repository) -> Result<Vec<Label>> {
        self.fetch_all_pages(repo, "labels").map(collect_active_labels)
    }

    fn fetch_issue_types(&self, repo: &Repository) -> Result<Vec<String>> {
        match self.connection.get_json::<Vec<ApiNamedItem>>(&self.build_url(repo, "issue-types")) {
            // A personal repository has no issue types, nor has an older Enterprise Server.
            Err(error) if matches!(error.kind, ForgeErrorKind::NotFound | ForgeErrorKind::Forbidden) => Ok(Vec::new()),
            types => Ok(collect_active_labels(types?).into_iter().map(|item| item.name).collect()),
        }
    }

    fn fetch_write_permission(&self, repo: &Repository) -> Result<Option<bool>> {
        let url = self.connection.build_url(&format!("repos/{}", repo.path));
        let item: ApiRepository = self.connection.get_json_cached(&url, RetryPolicy::Retry)?;
        // For an app token, GitHub reports all permissions as false, including `pull`.
        Ok(item
            .permissions
            .filter(|permissions| permissions.pull)
            .map(|permissions| permissions.triage || permissions.push))
    }

    fn fetch_login(&self) -> Result<Option<String>> {
        self.connection.fetch_login()
    }

    fn fetch_issue(&self, repo: &Repository, number: IssueNumber) -> Result<IssueWithBody> {
        let url = self.build_url(repo, &format!("issues/{number}"));
        let response = self.connection.get(&url, None, RetryPolicy::Retry)?;
        // `repo.path` is the current name, so only a transferred issue redirects.
        if response.url.as_str() != url {
            return Err(ForgeError::new(ForgeErrorKind::Moved, "the issue was moved to another repository"));
        }
        Ok(self.connection.parse_json::<ApiIssue>(&response)?.into_issue())
    }

    fn fetch_comments(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<Comment>> {
        Ok(self
            .fetch_all_pages(repo, &format!("issues/{number}/comments"))?
            .into_iter()
            .map(ApiComment::into_comment)
            .collect())
    }

    fn fetch_events(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<IssueEvent>> {
        Ok(self
            .fetch_all_pages(repo, &format!("issues/{number}/events"))?
            .into_iter()
            .filter_map(ApiEvent::into_event)
            .collect())
    }

    fn fetch_recent_events(&self, repo: &Repository, max_pages: usize) -> Result<Option<RecentEvents>> {
        let mut recent = RecentEvents { events: Vec::new(), complete_after: Time(i64::MAX) };
        let mut url = self.build_url(repo, "issues/events?per_page=100");
        for _ in 0..max_pages {
            let response = self.connection.get(&url, None, RetryPolicy::Retry)?;
            for item in self.connection.parse_json::<Vec<ApiEvent>>(&response)? {
                recent.complete_after = recent.complete_after.min(item.created_at.unwrap_or(Time(i64::MAX)));
                let number = item.issue.as_ref().map(|issue| issue.number);
                recent.events.extend(number.zip(item.into_event()));
            }
            match parse_next_page_url(&response) {
                Some(next) => url = next,
                None => return Ok(Some(RecentEvents { complete_after: Time(i64::MIN), ..recent })),
            }
        }
        Ok(Some(recent))
    }

    fn send_write(&self, repo: &Repository, number: IssueNumber, write: &ForgeWrite) -> Result<Option<String>> {
        let issue = format!("issues/{number}");
        match write {
            ForgeWrite::AddLabels(names) => {
                let updated: Vec<ApiNamedItem> =
                    self.send_json(Method::POST, repo, &format!("{issue}/labels"), json!({ "labels": names }))?;
                let updated: Vec<String> = updated.into_iter().map(ApiNamedItem::into_name).collect();
                self.connection
                    .ensure_applied(names.iter().all(|name| labels::find_label(name, &updated).is_some()))?;
            }
            ForgeWrite::RemoveLabel(name) => {
                let url =
                    self.build_url(repo, &format!("{issue}/labels/{}", utf8_percent_encode(name, NON_ALPHANUMERIC)));
                self.connection.delete(&url, || Ok(!self.fetch_issue(repo, number)?.issue.has_label(name)))?;
            }
            ForgeWrite::SetType(name) => {
                self.patch_issue(repo, number, json!({ "type": name }), |updated| updated.issue_type == *name)?
            }
            ForgeWrite::Comment(body) => {
                let posted: ApiComment =
                    self.send_json(Method::POST, repo, &format!("{issue}/comments"), json!({ "body": body }))?;
                return Ok(Some(posted.into_comment().url.unwrap_or_default()));
            }
            ForgeWrite::DeleteComment(id) => {
                let is_deleted = || Ok(self.fetch_comments(repo, number)?.iter().all(|comment| comment.id != *id));
                self.connection.delete(&self.build_url(repo, &format!("issues/comments/{id}")), is_deleted)?;
            }
            ForgeWrite::Close { reason, original } => self.close_issue(repo, number, *reason, *original)?,
            ForgeWrite::Reopen => self.patch_issue(repo, number, json!({ "state": "open" }), |updated| updated.open)?,
        }
        Ok(None)
    }
}
