//! A Forgejo server with the same organisation, repository, labels and users as [`super::GiteaServer`].
//!
//! It reproduces responses observed on Gitea 1.25. Each user's token is their login.

use std::{collections::BTreeMap, thread};

use serde_json::{Value, json};
use time::{Duration, OffsetDateTime, format_description::well_known::Rfc3339, macros::offset};

use super::{
    FakeServer, MAINTAINER, REPO, REPORTER, Reply, Request, build_client,
    gitea::{ORGANIZATION_LABEL, REPOSITORY_LABELS},
    sign_payload,
};

const DEFAULT_PAGE_SIZE: usize = 30;
const MAX_PAGE_SIZE: usize = 50;

pub type FakeForgejo = FakeServer<ForgejoState>;

pub struct ForgejoState {
    full_name: String,
    is_private: bool,
    is_organization_public: bool,
    repository_labels: Vec<Value>,
    organization_labels: Vec<Value>,
    issues: BTreeMap<u64, Issue>,
    /// Oldest first, each with its issue's number.
    comments: Vec<(u64, Value)>,
    webhook_configs: Vec<Value>,
    /// Has the server's UTC offset. Each write advances it by one second.
    clock: OffsetDateTime,
    last_id: u64,
}

struct Issue {
    /// The API's representation, without `labels` and `comments`.
    fields: Value,
    labels: Vec<Value>,
    timeline: Vec<Value>,
}

impl FakeForgejo {
    pub fn with_empty_repository() -> Self {
        let now = OffsetDateTime::now_utc().truncate_to_second().to_offset(offset!(+1));
        let mut state = ForgejoState {
            full_name: REPO.into(),
            is_private: false,
            is_organization_public: true,
            repository_labels: Vec::new(),
            organization_labels: Vec::new(),
            issues: BTreeMap::new(),
            comments: Vec::new(),
            webhook_configs: Vec::new(),
            clock: now - Duration::HOUR,
            last_id: 0,
        };
        state.organization_labels = vec![state.create_label(ORGANIZATION_LABEL, false)];
        state.repository_labels = REPOSITORY_LABELS.map(|name| state.create_label(name, name.contains('/'))).into();
        Self::start(state, |state, request| {
            state.route_request(request).unwrap_or_else(|| build_error(404, "The target couldn't be found."))
        })
    }
}

impl ForgejoState {
    /// Returns `None` for a 404.
    fn route_request(&mut self, request: &Request) -> Option<Reply> {
        let login = request.headers.get("authorization").and_then(|value| value.rsplit(' ').next());
        if login.is_some_and(|login| ![MAINTAINER, REPORTER].contains(&login)) {
            return Some(build_error(401, "user does not exist"));
        }
        let segments: Vec<&str> = request.path.strip_prefix("/api/v1/")?.split('/').collect();
        match (request.method.as_str(), &segments[..], login) {
            ("GET", ["user"], Some(login)) => Some(Reply::new(200, json!({ "login": login }))),
            // The repository still reports `private: false`.
            (_, _, None) if !self.is_organization_public => None,
            ("GET", ["orgs", "acme", "labels"], _) => Some(paginate_if_requested(request, &self.organization_labels)),
            ("PATCH", ["orgs", "acme"], Some(MAINTAINER)) => {
                self.is_organization_public = request.body["visibility"] == "public";
                Some(Reply::new(200, json!({})))
            }
            (method, ["repos", owner, name, rest @ ..], _) => {
                let full_name = format!("{owner}/{name}");
                if full_name != self.full_name {
                    return (full_name == REPO).then(|| self.redirect_to_new_name(request));
                }
                match (method, login) {
                    _ if self.is_private && login != Some(MAINTAINER) => None,
                    ("GET", _) => self.handle_read(request, rest, login),
                    (_, Some(login)) => self.handle_write(request, rest, login),
                    (_, None) => Some(build_error(401, "token is required")),
                }
            }
            _ => None,
        }
    }

    /// The status is 301 for every method, and the location is relative.
    fn redirect_to_new_name(&self, request: &Request) -> Reply {
        let url = format!("http://fake{}", request.path.replacen(REPO, &self.full_name, 1));
        let url = reqwest::Url::parse_with_params(&url, &request.query).unwrap();
        Reply::new(301, "")
            .with_header("location", url.as_str().trim_start_matches("http://fake").trim_end_matches('?'))
    }

    fn handle_read(&self, request: &Request, segments: &[&str], login: Option<&str>) -> Option<Reply> {
        let Ok(since) = request.query.get("since").map(|since| OffsetDateTime::parse(since, &Rfc3339)).transpose()
        else {
            return Some(build_error(422, "since is not in RFC 3339"));
        };
        let is_recent =
            |row: &Value| Some(OffsetDateTime::parse(row["updated_at"].as_str().unwrap(), &Rfc3339).unwrap()) >= since;
        Some(match segments {
            [] => Reply::new(200, self.render_repository(login)),
            ["assignees"] if login.is_none() => build_error(401, "token is required"),
            ["assignees"] => Reply::new(200, json!([{ "login": MAINTAINER }])),
            ["labels"] => paginate_if_requested(request, &self.repository_labels),
            ["issues"] => {
                let state = request.query.get("state").map_or("open", String::as_str);
                let issues = self.issues.keys().rev().map(|number| self.render_issue(*number));
                let issues = issues.filter(|issue| state == "all" || issue["state"] == state).filter(is_recent);
                paginate(request, &issues.collect::<Vec<_>>())
            }
            ["issues", "comments"] => {
                let comments = self.comments.iter().map(|(_, comment)| comment.clone()).filter(is_recent);
                paginate_if_requested(request, &comments.collect::<Vec<_>>())
            }
            ["issues", number, rest @ ..] => {
                let number = self.parse_issue_number(number)?;
                match rest {
                    [] => Reply::new(200, self.render_issue(number)),
                    ["labels"] => Reply::new(200, json!(self.issues[&number].labels)),
                    ["comments"] => Reply::new(200, json!(self.list_comments(number))),
                    ["timeline"] => {
                        // An empty page is null, and the total counts only the page.
                        let page = select_page(request, &self.issues[&number].timeline);
                        let body = if page.is_empty() { Value::Null } else { json!(page) };
                        Reply::new(200, body).with_header("x-total-count", page.len())
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn handle_write(&mut self, request: &Request, segments: &[&str], login: &str) -> Option<Reply> {
        let body = &request.body;
        self.clock += Duration::SECOND;
        Some(match (request.method.as_str(), segments) {
            ("POST", ["issues"]) => Reply::new(201, self.create_issue(request, login)),
            ("POST", ["issues", number, "comments"]) => {
                Reply::new(201, self.create_comment(self.parse_issue_number(number)?, login, &body["body"]))
            }
            _ if login != MAINTAINER => build_error(403, "user should have write permission"),
            ("PATCH", []) => {
                self.is_private = body["private"].as_bool().unwrap_or(self.is_private);
                if let Some(name) = body["name"].as_str() {
                    self.full_name = format!("acme/{name}");
                }
                Reply::new(200, self.render_repository(Some(login)))
            }
            ("POST", ["hooks"]) => {
                self.webhook_configs.push(body["config"].clone());
                Reply::new(201, body)
            }
            ("POST", ["labels"]) => {
                let label = self.create_label(body["name"].as_str()?, body["exclusive"] == true);
                self.repository_labels.push(label.clone());
                Reply::new(201, label)
            }
            // Deleting a comment does not change its issue's `updated_at`.
            ("DELETE", ["issues", "comments", id]) => {
                let id: u64 = id.parse().ok()?;
                self.comments.remove(self.comments.iter().position(|(_, comment)| comment["id"] == id)?);
                Reply::new(204, "")
            }
            (method, ["issues", number, rest @ ..]) => {
                self.update_issue(self.parse_issue_number(number)?, method, rest, body)?
            }
            _ => return None,
        })
    }

    /// Handles the maintainer's request below `/issues/{number}`.
    fn update_issue(&mut self, number: u64, method: &str, segments: &[&str], body: &Value) -> Option<Reply> {
        Some(match (method, segments) {
            // Ignores `state_reason`, `duplicate_issue_id`, `type` and `labels`.
            ("PATCH", []) => {
                let state = body["state"].as_str()?;
                let fields = &mut self.issues.get_mut(&number)?.fields;
                if fields["state"] != state {
                    fields["state"] = json!(state);
                    self.record_event(
                        number,
                        MAINTAINER,
                        json!({ "type": if state == "open" { "reopen" } else { "close" } }),
                    );
                }
                Reply::new(201, self.render_issue(number))
            }
            ("DELETE", []) => {
                self.issues.remove(&number);
                self.comments.retain(|(issue_number, _)| *issue_number != number);
                Reply::new(204, "")
            }
            ("POST", ["labels"]) => self.add_labels(number, body["labels"].as_array()?),
            ("DELETE", ["labels", id]) => match id.parse::<u64>() {
                Ok(id) => {
                    self.remove_labels(number, |label| label["id"] == id);
                    Reply::new(204, "")
                }
                Err(_) => build_error(422, "label does not exist"),
            },
            _ => return None,
        })
    }

    fn create_label(&mut self, name: &str, is_exclusive: bool) -> Value {
        json!({ "id": self.allocate_id(), "name": name, "description": "", "exclusive": is_exclusive, "is_archived": false })
    }

    fn create_issue(&mut self, request: &Request, login: &str) -> Value {
        let number = self.issues.keys().last().map_or(1, |number| number + 1);
        let url = format!("http://{}/{}/issues/{number}", request.headers["host"], self.full_name);
        let fields = json!({ "id": self.allocate_id(), "number": number, "html_url": url, "state": "open",
            "title": request.body["title"], "body": request.body["body"].as_str().unwrap_or_default(),
            "user": { "login": login }, "pull_request": null, "assignees": null, "milestone": null,
            "created_at": self.format_clock(), "updated_at": self.format_clock() });
        self.issues.insert(number, Issue { fields, labels: Vec::new(), timeline: Vec::new() });
        let issue = self.render_issue(number);
        self.deliver_webhooks(
            &json!({ "action": "opened", "issue": issue, "repository": self.render_repository(None) }),
        );
        issue
    }

    fn create_comment(&mut self, number: u64, login: &str, body: &Value) -> Value {
        let id = self.record_event(number, login, json!({ "type": "comment", "body": body }));
        let issue_url = self.issues[&number].fields["html_url"].as_str().unwrap();
        let comment = json!({ "id": id, "body": body, "user": { "login": login },
            "html_url": format!("{issue_url}#issuecomment-{id}"), "issue_url": issue_url, "pull_request_url": "",
            "created_at": self.format_clock(), "updated_at": self.format_clock() });
        self.comments.push((number, comment.clone()));
        comment
    }

    /// `keys` are all ids or all names. An unknown key is ignored. An exclusive label replaces those of its scope.
    fn add_labels(&mut self, number: u64, keys: &[Value]) -> Reply {
        if keys.iter().any(Value::is_string) && keys.iter().any(Value::is_number) {
            return build_error(400, "labels should be an array of strings or integers");
        }
        for label in [self.repository_labels.clone(), self.organization_labels.clone()].concat() {
            let is_requested = keys.contains(&label["id"]) || keys.contains(&label["name"]);
            if !is_requested || self.issues[&number].labels.contains(&label) {
                continue;
            }
            if let Some(scope) = get_exclusive_scope(&label) {
                self.remove_labels(number, |other| get_exclusive_scope(other) == Some(scope));
            }
            self.record_event(number, MAINTAINER, json!({ "type": "label", "body": "1", "label": label }));
            self.issues.get_mut(&number).unwrap().labels.push(label);
        }
        Reply::new(200, json!(self.issues[&number].labels))
    }

    fn remove_labels(&mut self, number: u64, predicate: impl Fn(&Value) -> bool) {
        let labels = &mut self.issues.get_mut(&number).unwrap().labels;
        let removed_labels: Vec<Value> = labels.extract_if(.., |label| predicate(label)).collect();
        for label in removed_labels {
            self.record_event(number, MAINTAINER, json!({ "type": "label", "body": "", "label": label }));
        }
    }

    /// Appends `event` to the issue's timeline and sets the issue's `updated_at`. Returns the event's id.
    fn record_event(&mut self, number: u64, login: &str, mut event: Value) -> u64 {
        let id = self.allocate_id();
        let timestamp = self.format_clock();
        event["id"] = json!(id);
        event["user"] = json!({ "login": login });
        event["created_at"] = json!(timestamp);
        let issue = self.issues.get_mut(&number).unwrap();
        issue.fields["updated_at"] = json!(timestamp);
        issue.timeline.push(event);
        id
    }

    /// Posts from other threads, because the receiver may call this server before it responds.
    fn deliver_webhooks(&self, payload: &Value) {
        for config in &self.webhook_configs {
            let request = build_client()
                .post(config["url"].as_str().unwrap())
                .header("x-forgejo-event", "issues")
                .header("x-forgejo-signature", sign_payload(config["secret"].as_str().unwrap(), payload))
                .json(payload);
            thread::spawn(move || request.send());
        }
    }

    fn render_repository(&self, login: Option<&str>) -> Value {
        let open_count = self.issues.values().filter(|issue| issue.fields["state"] == "open").count();
        let is_maintainer = login == Some(MAINTAINER);
        json!({ "id": 1, "full_name": self.full_name, "private": self.is_private, "has_issues": true,
            "open_issues_count": open_count, "open_pr_counter": 0,
            "permissions": { "admin": is_maintainer, "push": is_maintainer, "pull": true } })
    }

    fn render_issue(&self, number: u64) -> Value {
        let issue = &self.issues[&number];
        let mut fields = issue.fields.clone();
        fields["labels"] = json!(issue.labels);
        fields["comments"] = json!(self.list_comments(number).len());
        fields
    }

    fn list_comments(&self, number: u64) -> Vec<&Value> {
        self.comments.iter().filter(|(issue_number, _)| *issue_number == number).map(|(_, comment)| comment).collect()
    }

    /// Returns `None` unless `segment` is the number of an existing issue.
    fn parse_issue_number(&self, segment: &str) -> Option<u64> {
        segment.parse().ok().filter(|number| self.issues.contains_key(number))
    }

    fn allocate_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn format_clock(&self) -> String {
        self.clock.format(&Rfc3339).unwrap()
    }
}

fn get_exclusive_scope(label: &Value) -> Option<&str> {
    let (scope, _) = label["name"].as_str()?.rsplit_once('/')?;
    (label["exclusive"] == true).then_some(scope)
}

fn build_error(status: u16, message: &str) -> Reply {
    Reply::new(status, json!({ "message": message }))
}

/// `page` starts at 1, `limit` is capped at `MAX_PAGE_SIZE`, and `per_page` is ignored.
fn select_page<'a>(request: &Request, rows: &'a [Value]) -> &'a [Value] {
    let get_parameter = |name: &str, default| request.query.get(name).map_or(default, |value| value.parse().unwrap());
    let page_size = get_parameter("limit", DEFAULT_PAGE_SIZE).min(MAX_PAGE_SIZE);
    rows.chunks(page_size).nth(get_parameter("page", 1) - 1).unwrap_or_default()
}

fn paginate(request: &Request, rows: &[Value]) -> Reply {
    Reply::new(200, json!(select_page(request, rows))).with_header("x-total-count", rows.len())
}

/// Responds with all `rows` if `request` has no `page` parameter.
fn paginate_if_requested(request: &Request, rows: &[Value]) -> Reply {
    if request.query.contains_key("page") {
        paginate(request, rows)
    } else {
        Reply::new(200, json!(rows)).with_header("x-total-count", rows.len())
    }
}
