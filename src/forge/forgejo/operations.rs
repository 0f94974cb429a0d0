//! Implements [`Forge`] for Forgejo.

use reqwest::Method;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Forgejo,
    client::{ApiLabel, ListingEnd},
    sync,
};
use crate::{
    cache::RepositoryCache,
    domain::{
        Comment, IssueChange, IssueEvent, IssueNumber, IssueWithBody, Label, RepoOrigin, Repository, Time, labels,
    },
    forge::{
        Forge, ForgeErrorKind, ForgeProfile, ForgeWrite, Result, RetryPolicy, SyncMode,
        api_types::{self, ApiComment, ApiIssue, ApiNamedItem, ApiUser},
        connection::Connection,
    },
};

#[derive(Deserialize)]
struct ApiRepository {
    id: u64,
    full_name: String,
    has_issues: bool,
    open_issues_count: usize,
    open_pr_counter: usize,
    permissions: Option<ApiPermissions>,
}

#[derive(Deserialize)]
struct ApiPermissions {
    push: bool,
}

#[derive(Deserialize)]
struct ApiTimelineEntry {
    id: u64,
    r#type: String,
    /// `1` if a label entry is an addition.
    body: Option<String>,
    label: Option<ApiNamedItem>,
    user: Option<ApiUser>,
    created_at: Time,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum IssueState {
    Open,
    Closed,
}

impl ApiTimelineEntry {
    fn into_event(self) -> Option<IssueEvent> {
        let change = match self.r#type.as_str() {
            "label" if self.body.as_deref() == Some("1") => IssueChange::Labeled(self.label?.into_name()),
            "label" => IssueChange::Unlabeled(self.label?.into_name()),
            "close" => IssueChange::Closed,
            "reopen" => IssueChange::Reopened,
            _ => return None,
        };
        Some(IssueEvent { id: self.id, change, actor: api_types::build_author(self.user, None), time: self.created_at })
    }
}

impl Forgejo {
    fn send_json<T: DeserializeOwned>(&self, method: Method, repo: &Repository, path: &str, body: Value) -> Result<T> {
        self.connection.send_json(method, &self.build_url(repo, path), body)
    }

    /// Adds labels by id, since two labels can share a name, and the server silently ignores an unknown name.
    fn add_labels(&self, repo: &Repository, number: IssueNumber, names: &[String]) -> Result<()> {
        let repository_labels = self.fetch_api_labels(repo)?;
        let find_label_id = |name: &String| {
            repository_labels.iter().find(|label| label.name == *name && !label.is_archived).map(|label| label.id)
        };
        let ids: Option<Vec<u64>> = names.iter().map(find_label_id).collect();
        let ids = ids.ok_or_else(|| self.connection.build_forbidden_error("a label has just been deleted"))?;
        let updated: Vec<ApiLabel> =
            self.send_json(Method::POST, repo, &format!("issues/{number}/labels"), json!({ "labels": ids }))?;
        self.connection.ensure_applied(ids.iter().all(|id| updated.iter().any(|label| label.id == *id)))
    }

    fn remove_label(&self, repo: &Repository, number: IssueNumber, name: &str) -> Result<()> {
        let current_labels: Vec<ApiLabel> =
            self.connection.get_json(&self.build_url(repo, &format!("issues/{number}/labels")))?;
        for label in current_labels.iter().filter(|label| labels::is_same_label(&label.name, name)) {
            let url = self.build_url(repo, &format!("issues/{number}/labels/{}", label.id));
            self.connection.delete(&url, || Ok(!self.fetch_issue(repo, number)?.issue.has_label(name)))?;
        }
        Ok(())
    }

    fn set_state(&self, repo: &Repository, number: IssueNumber, state: IssueState) -> Result<()> {
        let fields = json!({ "state": state });
        let updated: ApiIssue = self.send_json(Method::PATCH, repo, &format!("issues/{number}"), fields)?;
        self.connection.ensure_applied(updated.into_issue().issue.open == (state == IssueState::Open))
    }

    fn fetch_api_repository(connection: &Connection, path: &str, retry_policy: RetryPolicy) -> Result<ApiRepository> {
        connection.parse_json(&connection.get(&connection.build_url(&format!("repos/{path}")), None, retry_policy)?)
    }
}

impl Forge for Forgejo {
    fn profile(&self) -> &ForgeProfile {
        &self.connection.profile
    }

    /// A repository is public only if an anonymous client can read it. Its `private` field does not reflect a hidden
    /// organisation, or a server that requires sign-in.
    fn fetch_repository(&self, path: &str, retry_policy: RetryPolicy) -> Result<Repository> {
        let (item, private) = match Self::fetch_api_repository(&self.anonymous, path, retry_policy) {
            Err(error)
                if matches!(
                    error.kind,
                    ForgeErrorKind::NotFound | ForgeErrorKind::Forbidden | ForgeErrorKind::Unauthorized
                ) =>
            {
                (Self::fetch_api_repository(&self.connection, path, retry_policy)?, true)
            }
            item => (item?, false),
        };
        Ok(Repository {
            host: Some(self.host.clone()),
            path: item.full_name,
            origin: RepoOrigin::Forge(item.id),
            private,
            has_issues: item.has_issues,
            open_count: item.has_issues.then_some(item.open_issues_count + item.open_pr_counter),
        })
    }

    fn sync_repository(&self, cache: &mut RepositoryCache, mode: SyncMode) -> anyhow::Result<()> {
        sync::sync_repository(self, cache, mode)
    }

    fn fetch_labels(&self, repo: &Repository) -> Result<Vec<Label>> {
        self.fetch_active_labels(repo)
    }

    fn fetch_write_permission(&self, repo: &Repository) -> Result<Option<bool>> {
        Ok(Self::fetch_api_repository(&self.connection, &repo.path, RetryPolicy::Retry)?
            .permissions
            .map(|permissions| permissions.push))
    }

    fn fetch_login(&self) -> Result<Option<String>> {
        self.connection.fetch_login()
    }

    fn fetch_issue(&self, repo: &Repository, number: IssueNumber) -> Result<IssueWithBody> {
        Ok(self.connection.get_json::<ApiIssue>(&self.build_url(repo, &format!("issues/{number}")))?.into_issue())
    }

    fn fetch_comments(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<Comment>> {
        let items: Vec<ApiComment> =
            self.connection.get_json(&self.build_url(repo, &format!("issues/{number}/comments")))?;
        Ok(items.into_iter().map(ApiComment::into_comment).collect())
    }

    fn fetch_events(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<IssueEvent>> {
        // An entry is `null` if something that it refers to was deleted.
        let timeline: Vec<Option<ApiTimelineEntry>> =
            self.fetch_all_pages(&self.build_url(repo, &format!("issues/{number}/timeline")), ListingEnd::EmptyPage)?;
        Ok(timeline.into_iter().flatten().filter_map(ApiTimelineEntry::into_event).collect())
    }

    fn send_write(&self, repo: &Repository, number: IssueNumber, write: &ForgeWrite) -> Result<Option<String>> {
        match write {
            ForgeWrite::AddLabels(names) => self.add_labels(repo, number, names)?,
            ForgeWrite::RemoveLabel(name) => self.remove_label(repo, number, name)?,
            ForgeWrite::SetType(_) => {
                return Err(self.connection.build_forbidden_error("issue types are not supported"));
            }
            ForgeWrite::Comment(body) => {
                let path = format!("issues/{number}/comments");
                let posted: ApiComment = self.send_json(Method::POST, repo, &path, json!({ "body": body }))?;
                return Ok(Some(posted.into_comment().url.unwrap_or_default()));
            }
            ForgeWrite::DeleteComment(id) => {
                let is_deleted = || Ok(self.fetch_comments(repo, number)?.iter().all(|comment| comment.id != *id));
                self.connection.delete(&self.build_url(repo, &format!("issues/comments/{id}")), is_deleted)?;
            }
            ForgeWrite::Close { .. } => self.set_state(repo, number, IssueState::Closed)?,
            ForgeWrite::Reopen => self.set_state(repo, number, IssueState::Open)?,
        }
        Ok(None)
    }
}
