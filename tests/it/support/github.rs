//! A fake GitHub with one repository. It supports pagination, ETags, comments and events, and accepts unknown labels.
//!
//! The token `reporter` authenticates a user without write access. Any other token is the maintainer's.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use time::{Duration, UtcDateTime};

use super::{FakeServer, Reply, Request, compute_sha256, format_timestamp};

pub const REPO: &str = "acme/widget";
pub const MAINTAINER: &str = "maintainer";
pub const REPORTER: &str = "reporter";
const ISSUE_ID_OFFSET: u64 = 70_000;
const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct GitHubState {
    pub id: u64,
    pub name: String,
    pub is_private: bool,
    pub is_read_only: bool,
    pub issues: BTreeMap<u64, Value>,
    pub labels: Vec<String>,
    pub types: Vec<String>,
    pub comments: Vec<Value>,
    pub events: Vec<Value>,
    /// Unix time in seconds. Each change advances it by 1.
    pub clock: i64,
    last_id: u64,
}

pub type FakeGitHub = FakeServer<GitHubState>;

/// Returns an open, unlabelled issue by `REPORTER`, as the API represents it.
pub fn build_issue(number: u64, title: &str, body: &str) -> Value {
    json!({ "number": number, "id": ISSUE_ID_OFFSET + number, "title": title, "body": body, "state": "open", "labels": [],
        "user": { "login": REPORTER }, "html_url": format!("https://github.com/{REPO}/issues/{number}") })
}

impl FakeGitHub {
    pub fn with_issues(issues: impl IntoIterator<Item = Value>) -> Self {
        let labels = ["Bug", "enhancement", "question", "duplicate", "needs-info", "storage", "ui", "wontfix"]
            .map(String::from)
            .into();
        let clock = (UtcDateTime::now() - Duration::HOUR).unix_timestamp();
        let github = Self::start(
            GitHubState { id: 4242, name: REPO.into(), labels, clock, ..GitHubState::default() },
            handle_request,
        );
        for issue in issues {
            github.edit_issue(issue["number"].as_u64().unwrap(), issue);
        }
        github
    }

    /// Starts with `issue_count` open issues that each report a different crash.
    pub fn with_crash_reports(issue_count: u64) -> Self {
        Self::with_issues((1..=issue_count).map(|number| {
            build_issue(number, &format!("Crash on save in case{number}"), &format!("It panics at step{number}."))
        }))
    }

    pub fn edit_issue(&self, number: u64, fields: Value) {
        self.lock_state().edit_issue(number, fields);
    }

    pub fn add_comment(&self, number: u64, login: &str, body: &str) {
        self.lock_state().add_comment(number, login, body);
    }

    /// Adds the label `name` if `is_set`, and otherwise removes it.
    pub fn set_label(&self, number: u64, login: &str, name: &str, is_set: bool) {
        self.lock_state().set_label(number, login, name, is_set);
    }

    pub fn get_field(&self, number: u64, name: &str) -> Value {
        self.lock_state().issues[&number][name].clone()
    }

    pub fn get_labels(&self, number: u64) -> Value {
        self.get_field(number, "labels")
    }

    /// Counts the requests other than `GET` since the start, whatever their responses.
    pub fn count_writes(&self) -> usize {
        self.requests().iter().filter(|request| request.method != "GET").count()
    }
}

impl GitHubState {
    fn edit_issue(&mut self, number: u64, mut fields: Value) {
        self.clock += 1;
        fields["updated_at"] = json!(format_timestamp(self.clock));
        fields["comments"] = json!(self.comments.iter().filter(|comment| comment["issue"] == number).count());
        let issue = self.issues.entry(number).or_insert(json!({ "created_at": format_timestamp(self.clock) }));
        issue.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
    }

    fn add_comment(&mut self, number: u64, login: &str, body: &str) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        let timestamp = format_timestamp(self.clock + 1);
        let comment = json!({ "id": id, "issue": number, "body": body, "user": { "login": login }, "created_at": timestamp, "updated_at": timestamp,
            "author_association": if login == MAINTAINER { "MEMBER" } else { "NONE" },
            "issue_url": format!("https://api.github.com/repos/{REPO}/issues/{number}"),
            "html_url": format!("https://github.com/{REPO}/issues/{number}#issuecomment-{id}") });
        self.comments.push(comment.clone());
        self.edit_issue(number, json!({}));
        comment
    }

    fn record_event(&mut self, number: u64, login: &str, event: &str, label: Option<&str>) {
        self.last_id += 1;
        let label = label.map(|name| json!({ "name": name }));
        self.events.push(json!({ "id": self.last_id, "issue": { "number": number }, "event": event, "label": label,
            "actor": { "login": login }, "created_at": format_timestamp(self.clock) }));
    }

    fn set_label(&mut self, number: u64, login: &str, name: &str, is_set: bool) {
        let mut labels = self.issues[&number]["labels"].as_array().unwrap().clone();
        if labels.contains(&json!(name)) != is_set {
            labels.retain(|label| label != name);
            if is_set {
                labels.push(json!(name));
            }
            self.edit_issue(number, json!({ "labels": labels }));
            self.record_event(number, login, if is_set { "labeled" } else { "unlabeled" }, Some(name));
        }
    }

    fn patch_issue(&mut self, number: u64, login: &str, fields: &Value) {
        let state = fields["state"].as_str().filter(|state| self.issues[&number]["state"] != *state);
        self.edit_issue(number, fields.clone());
        if let Some(state) = state {
            self.record_event(number, login, if state == "open" { "reopened" } else { "closed" }, None);
        }
    }
}

fn handle_request(repo: &mut GitHubState, request: &Request) -> Reply {
    let reply = route_request(repo, request).unwrap_or(Reply::new(404, json!({ "message": "Not Found" })));
    let etag = format!("\"{}\"", &compute_sha256(&reply.body)[..16]);
    match request.headers.get("if-none-match") {
        Some(cached_etag) if *cached_etag == etag && reply.status == 200 => Reply::new(304, ""),
        _ => reply.with_header("etag", etag),
    }
}

fn route_request(repo: &mut GitHubState, request: &Request) -> Option<Reply> {
    let token = request.headers.get("authorization");
    let login = if token.is_some_and(|token| token.ends_with(REPORTER)) { REPORTER } else { MAINTAINER };
    if request.path == "/user" {
        return Some(Reply::new(200, json!({ "login": login })));
    }
    let strip_path_prefix = |name: &str| {
        request.path.to_lowercase().strip_prefix(name).map(|rest| &request.path[request.path.len() - rest.len()..])
    };
    let Some(subpath) = strip_path_prefix("/repositories/4242").or(strip_path_prefix(&format!("/repos/{}", repo.name)))
    else {
        let rest = strip_path_prefix(&format!("/repos/{REPO}"))?;
        return Some(
            Reply::new(301, "{}")
                .with_header("location", format!("http://{}/repositories/4242{rest}", request.headers["host"])),
        );
    };
    let segments: Vec<&str> = subpath.split('/').skip(1).collect();
    match request.method.as_str() {
        _ if repo.is_private && token.is_none() => None,
        "GET" => handle_read(repo, request, &segments),
        _ if repo.is_read_only => Some(Reply::new(403, json!({ "message": "Resource not accessible" }))),
        method => handle_write(repo, method, &segments, login, &request.body),
    }
}

fn paginate(request: &Request, rows: Vec<Value>) -> Reply {
    let page = request.query.get("page").map_or(0, |page| page.parse().unwrap());
    let mut query = request.query.clone();
    query.insert("page".into(), (page + 1).to_string());
    let next_url =
        reqwest::Url::parse_with_params(&format!("http://{}{}", request.headers["host"], request.path), query).unwrap();
    let reply = Reply::new(200, rows.iter().skip(PAGE_SIZE * page).take(PAGE_SIZE).cloned().collect::<Value>());
    if rows.len() > PAGE_SIZE * (page + 1) {
        reply.with_header("link", format!("<{next_url}>; rel=\"next\""))
    } else {
        reply
    }
}

fn handle_read(repo: &GitHubState, request: &Request, segments: &[&str]) -> Option<Reply> {
    let build_named_rows = |names: &[String]| names.iter().map(|name| json!({ "name": name })).collect();
    let sort_newest_first = |mut rows: Vec<Value>| {
        rows.sort_by_key(|row| std::cmp::Reverse(row["updated_at"].to_string()));
        rows
    };
    let number = segments.get(1).and_then(|number| number.parse::<u64>().ok());
    let issue = match number {
        Some(number) => repo.issues.get(&number)?,
        None => &Value::Null,
    };
    let rows = match segments {
        [] => {
            let permissions = json!({ "pull": true, "push": !repo.is_read_only });
            return Some(Reply::new(
                200,
                json!({ "id": repo.id, "full_name": repo.name, "private": repo.is_private, "permissions": permissions }),
            ));
        }
        ["labels"] => build_named_rows(&repo.labels),
        ["issue-types"] => build_named_rows(&repo.types),
        ["issues"] => {
            let state = request.query["state"].as_str();
            let issues =
                repo.issues.values().rev().filter(|issue| state == "all" || issue["state"] == state).cloned().collect();
            if request.query.contains_key("sort") { sort_newest_first(issues) } else { issues }
        }
        ["issues", "comments"] => {
            let since = request.query.get("since").map(String::as_str);
            sort_newest_first(
                repo.comments.iter().filter(|comment| comment["updated_at"].as_str() >= since).cloned().collect(),
            )
        }
        ["issues", "events"] => repo.events.iter().rev().cloned().collect(),
        ["issues", _] => return Some(Reply::new(200, issue)),
        ["issues", _, "comments"] => {
            repo.comments.iter().filter(|comment| comment["issue"] == json!(number)).cloned().collect()
        }
        ["issues", _, "events"] => {
            repo.events.iter().filter(|event| event["issue"]["number"] == json!(number)).cloned().collect()
        }
        _ => return None,
    };
    Some(paginate(request, rows))
}

fn handle_write(repo: &mut GitHubState, method: &str, segments: &[&str], login: &str, body: &Value) -> Option<Reply> {
    let parse_issue_number = || segments[1].parse().ok().filter(|number| repo.issues.contains_key(number));
    let response_body = match (method, segments) {
        ("PATCH", []) => {
            repo.is_private = body["private"].as_bool().unwrap_or(repo.is_private);
            repo.name = body["name"].as_str().map_or(repo.name.clone(), |name| format!("acme/{name}"));
            json!({})
        }
        ("POST", ["issues"]) => {
            let number = repo.issues.len() as u64 + 1;
            repo.edit_issue(number, build_issue(number, body["title"].as_str()?, body["body"].as_str()?));
            repo.issues[&number].clone()
        }
        ("PATCH", ["issues", _]) => {
            let number = parse_issue_number()?;
            repo.patch_issue(number, login, body);
            repo.issues[&number].clone()
        }
        ("POST", ["issues", _, "comments"]) => repo.add_comment(parse_issue_number()?, login, body["body"].as_str()?),
        ("DELETE", ["issues", "comments", id]) => {
            let deleted = repo
                .comments
                .remove(repo.comments.iter().position(|comment| comment["id"].as_u64() == id.parse().ok())?);
            repo.edit_issue(deleted["issue"].as_u64()?, json!({}));
            json!({})
        }
        ("POST", ["issues", _, "labels"]) => {
            let number = parse_issue_number()?;
            for name in body["labels"].as_array()? {
                repo.set_label(number, login, name.as_str().unwrap(), true);
            }
            repo.issues[&number]["labels"].clone()
        }
        ("DELETE", ["issues", _, "labels", name]) => {
            let number = parse_issue_number()?;
            repo.set_label(number, login, &name.replace("%2D", "-"), false);
            repo.issues[&number]["labels"].clone()
        }
        _ => return None,
    };
    Some(Reply::new(200, response_body))
}
