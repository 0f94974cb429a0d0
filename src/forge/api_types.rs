//! The JSON types of issues and comments in the forges' APIs and in `gh` output. Secrets are masked on conversion.

use serde::{Deserialize, de::IgnoredAny};

use crate::domain::{Author, Comment, Issue, IssueNumber, IssueWithBody, Label, RepoRef, Time, secrets::mask_secrets};

/// Four times GitHub's limit.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_TITLE_CHARS: usize = 1024;

/// An issue or pull request, in any of the supported JSON formats.
#[derive(Deserialize)]
#[serde(expecting = "an issue")]
pub struct ApiIssue {
    pub number: IssueNumber,
    /// The forge's internal id. `gh` prints a string, which is ignored.
    pub id: Option<LenientValue<u64>>,
    title: String,
    body: Option<String>,
    state: Option<String>,
    #[serde(alias = "stateReason")]
    state_reason: Option<String>,
    url: Option<String>,
    html_url: Option<String>,
    #[serde(alias = "author")]
    user: Option<LenientValue<ApiUser>>,
    #[serde(alias = "authorAssociation")]
    author_association: Option<String>,
    labels: Option<Vec<ApiNamedItem>>,
    #[serde(rename = "type", alias = "issueType")]
    issue_type: Option<ApiNamedItem>,
    pull_request: Option<LenientValue<bool>>,
    assignees: Option<LenientValue<Vec<IgnoredAny>>>,
    milestone: Option<IgnoredAny>,
    reactions: Option<LenientValue<ApiReactions>>,
    comments: Option<ApiComments>,
    #[serde(alias = "createdAt")]
    created_at: Option<Time>,
    #[serde(alias = "updatedAt")]
    updated_at: Option<Time>,
}

/// A field whose JSON type differs between formats. An unexpected type is ignored.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum LenientValue<T> {
    Expected(T),
    Other(IgnoredAny),
}

impl<T> LenientValue<T> {
    /// The value, or `None` if it had an unexpected type.
    pub fn into_option(self) -> Option<T> {
        if let Self::Expected(value) = self { Some(value) } else { None }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ApiComments {
    Count(u32),
    Listed(Vec<ApiComment>),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct ApiReactions {
    #[serde(rename = "+1")]
    upvotes: u32,
}

/// A user or bot account.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiUser {
    pub login: String,
    r#type: String,
    is_bot: bool,
}

/// Converts `user` and its GitHub `association`. A missing or deleted account has an empty login.
pub fn build_author(user: Option<ApiUser>, association: Option<&str>) -> Author {
    let ApiUser { login, r#type, is_bot } = user.unwrap_or_default();
    // `gh` shows a deleted account as a bot named `app/`.
    let is_deleted = login == "app/" || login == "ghost";
    let association = association.unwrap_or_default().to_uppercase();
    Author {
        is_member: ["OWNER", "MEMBER", "COLLABORATOR"].contains(&association.as_str()),
        is_contributor: association == "CONTRIBUTOR",
        is_bot: !is_deleted && (is_bot || r#type == "Bot" || login.ends_with("[bot]")),
        login: if is_deleted { String::new() } else { login },
    }
}

/// A label or an issue type, as an object or as a plain name.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a label or a type must be a name, or an object with a `name`")]
pub enum ApiNamedItem {
    Object { name: String, description: Option<String>, archived_at: Option<String>, is_enabled: Option<bool> },
    Plain(String),
}

impl ApiNamedItem {
    /// The item's name.
    pub fn into_name(self) -> String {
        self.into_label().name
    }

    /// Converts the item to a label with its description.
    pub fn into_label(self) -> Label {
        match self {
            Self::Object { name, description, .. } => {
                Label { description: description.unwrap_or_default(), ..Label::from_name(name) }
            }
            Self::Plain(name) => Label::from_name(name),
        }
    }

    /// Whether the label is archived, or the issue type is disabled.
    pub fn is_archived(&self) -> bool {
        matches!(self, Self::Object { archived_at: Some(_), .. } | Self::Object { is_enabled: Some(false), .. })
    }
}

fn filter_http_url(url: Option<&String>) -> Option<&String> {
    url.filter(|url| url.starts_with("https://") || url.starts_with("http://"))
}

impl ApiIssue {
    fn find_page_url(&self) -> Option<&String> {
        filter_http_url(self.html_url.as_ref().or(self.url.as_ref()))
    }

    /// The repository in the issue's URL, if it has one.
    pub fn parse_repo(&self) -> Option<RepoRef> {
        self.find_page_url()?.parse().ok()
    }

    /// Checks the number, the state and the size limits of an issue from a file.
    pub fn validate_fields(&self) -> Result<(), String> {
        let state = self.state.as_deref().unwrap_or("open").to_lowercase();
        match self.number {
            IssueNumber::NONE => Err("an issue's number is 0".into()),
            number if !["open", "closed", "merged"].contains(&state.as_str()) => {
                Err(format!("#{number} is neither open nor closed"))
            }
            number if self.body.as_ref().is_some_and(|body| body.len() > MAX_BODY_BYTES) => {
                Err(format!("the body of #{number} exceeds the limit of 1 MiB"))
            }
            number if self.title.chars().count() > MAX_TITLE_CHARS => {
                Err(format!("the title of #{number} exceeds the limit of 1,024 characters"))
            }
            _ => Ok(()),
        }
    }

    /// Removes and returns the inline comments of a file's issue. They have no increasing ids, so they are numbered
    /// from 1.
    pub fn take_comments(&mut self) -> Vec<Comment> {
        let Some(ApiComments::Listed(listed)) = &mut self.comments else { return Vec::new() };
        let numbered = std::mem::take(listed).into_iter().zip(1..);
        let comments: Vec<Comment> = numbered.map(|(comment, id)| Comment { id, ..comment.into_comment() }).collect();
        self.comments = Some(ApiComments::Count(comments.len() as u32));
        comments
    }

    /// Converts to the domain type, and masks secrets in the title, body and URL.
    pub fn into_issue(self) -> IssueWithBody {
        let url = self.find_page_url().map(|url| mask_secrets(url));
        let has_pull_request_url = url.as_ref().is_some_and(|url| url.ends_with(&format!("/pull/{}", self.number)));
        let open = self.state.is_none_or(|state| state.eq_ignore_ascii_case("open"));
        let has_assignee =
            self.assignees.and_then(LenientValue::into_option).is_some_and(|assignees| !assignees.is_empty());
        let issue = Issue {
            number: self.number,
            title: mask_secrets(&self.title),
            url,
            open,
            close_reason: if open { None } else { self.state_reason.and_then(|reason| reason.parse().ok()) },
            pull_request: has_pull_request_url
                || self.pull_request.is_some_and(|flag| flag.into_option() != Some(false)),
            author: build_author(self.user.and_then(LenientValue::into_option), self.author_association.as_deref()),
            labels: self.labels.into_iter().flatten().map(ApiNamedItem::into_name).collect(),
            issue_type: self.issue_type.map(ApiNamedItem::into_name),
            is_planned: has_assignee || self.milestone.is_some(),
            upvotes: self.reactions.and_then(LenientValue::into_option).map_or(0, |reactions| reactions.upvotes),
            comments: if let Some(ApiComments::Count(count)) = self.comments { count } else { 0 },
            created: self.created_at.unwrap_or_default(),
            updated: self.updated_at.unwrap_or_default(),
        };
        IssueWithBody { issue, body: mask_secrets(&self.body.unwrap_or_default()) }
    }
}

/// A comment, in any of the supported JSON formats.
#[derive(Deserialize)]
pub struct ApiComment {
    id: Option<LenientValue<u64>>,
    body: Option<String>,
    #[serde(alias = "author")]
    user: Option<LenientValue<ApiUser>>,
    #[serde(alias = "authorAssociation")]
    author_association: Option<String>,
    url: Option<String>,
    html_url: Option<String>,
    issue_url: Option<String>,
    pull_request_url: Option<String>,
    #[serde(alias = "createdAt")]
    created_at: Option<Time>,
    #[serde(alias = "updatedAt")]
    updated_at: Option<Time>,
}

impl ApiComment {
    /// Parses the issue number from the comment's `issue_url` or `pull_request_url`.
    pub fn parse_issue_number(&self) -> Option<IssueNumber> {
        let urls = [&self.issue_url, &self.pull_request_url].into_iter().flatten();
        urls.filter_map(|url| url.rsplit('/').next()?.parse().ok()).next()
    }

    /// Converts to the domain type, and masks secrets in the body.
    pub fn into_comment(self) -> Comment {
        Comment {
            id: self.id.and_then(LenientValue::into_option).unwrap_or_default(),
            author: build_author(self.user.and_then(LenientValue::into_option), self.author_association.as_deref()),
            body: mask_secrets(&self.body.unwrap_or_default()),
            is_redacted: false,
            url: filter_http_url(self.html_url.as_ref().or(self.url.as_ref())).cloned(),
            created: self.created_at.unwrap_or_default(),
            updated: self.updated_at.or(self.created_at).unwrap_or_default(),
        }
    }
}

/// Pairs each comment of a repository-wide listing with its issue number.
pub fn pair_comments_with_issues(comments: Vec<ApiComment>) -> Vec<(IssueNumber, Comment)> {
    comments.into_iter().filter_map(|comment| Some((comment.parse_issue_number()?, comment.into_comment()))).collect()
}
