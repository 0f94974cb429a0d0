//! One suite over the fake GitHub, the fake Forgejo and a real Gitea. Users act through each server's own API.

use crate::support::*;

struct ForgeFixture {
    /// The part of an API URL that precedes `/repos`.
    api_url: String,
    maintainer_token: String,
    reporter_token: String,
    /// The part of a source that precedes `owner/name`.
    source_prefix: String,
    repo_name: &'static str,
    app: TestApp,
    _provider: FakeProvider,
}

impl ForgeFixture {
    fn new(api_url: String, tokens: [&str; 2], source_prefix: String, app: TestApp) -> Self {
        let provider = FakeProvider::new();
        let app = app
            .with_provider(&provider, "ok")
            .with_env("MODEL_ALLOW_PRIVATE", "1")
            .with_env("LEDGER_TOKEN", ACCESS_TOKEN);
        Self {
            api_url,
            maintainer_token: tokens[0].into(),
            reporter_token: tokens[1].into(),
            source_prefix,
            repo_name: REPO,
            app,
            _provider: provider,
        }
    }

    fn call_repository_api(&self, token: &str, method: &str, path: &str, fields: Value) -> Value {
        call_api(method, &format!("{}/repos/{}{path}", self.api_url, self.repo_name), token, fields)
    }

    fn get_json(&self, path: &str) -> Value {
        self.call_repository_api(&self.maintainer_token, "GET", path, Value::Null)
    }

    fn create_issues(&self, issue_count: u64) {
        for index in 1..=issue_count {
            self.call_repository_api(
                &self.reporter_token,
                "POST",
                "/issues",
                json!({ "title": format!("Crash on save in case{index}"), "body": format!("At step{index}.") }),
            );
        }
    }

    /// Returns the issue's state, its sorted label names and its comment count.
    fn fetch_issue_state(&self, number: u64) -> (String, Vec<String>, usize) {
        let issue = self.get_json(&format!("/issues/{number}"));
        let get_name = |label: &Value| label["name"].as_str().or(label.as_str()).unwrap().to_string();
        let mut labels: Vec<String> = issue["labels"].as_array().unwrap().iter().map(get_name).collect();
        labels.sort();
        (
            issue["state"].as_str().unwrap().into(),
            labels,
            self.get_json(&format!("/issues/{number}/comments")).as_array().unwrap().len(),
        )
    }

    #[track_caller]
    fn assert_issue_state(&self, number: u64, state: &str, labels: &[&str], comment_count: usize) {
        assert_eq!(
            self.fetch_issue_state(number),
            (state.into(), labels.iter().map(ToString::to_string).collect(), comment_count)
        );
    }

    fn run_scan(&self) -> String {
        self.app.run_expecting_success(&format!("run {}{REPO}", self.source_prefix))
    }
}

fn assert_triage_lifecycle(forge: &mut ForgeFixture) {
    forge.create_issues(6);
    assert_contains(&forge.run_scan(), "6 decided");
    assert_eq!(forge.app.list_lanes(), "1 new, 2 new, 3 new, 4 new, 5 new, 6 new");
    assert_information_request_is_answered(forge);
    assert_correction_and_close_are_undone(forge);
    assert_killed_batch_resumes(forge);

    forge.call_repository_api(&forge.maintainer_token, "PATCH", "", json!({ "name": "gadget" }));
    forge.repo_name = "acme/gadget";
    assert_contains(&forge.run_scan(), "0 decided");
    assert_eq!(forge.app.run_expecting_success("log --json --repo acme/gadget"), forge.app.read_ledger());

    let server = forge.app.start_server("serve");
    assert_eq!(server.get("/api/receipts").status, 200);
    forge.call_repository_api(&forge.maintainer_token, "PATCH", "", json!({ "private": true }));
    forge.run_scan();
    assert_eq!(server.get("/api/receipts").status, 401);
    forge.app.run_expecting_success("verify");
}

fn assert_information_request_is_answered(forge: &ForgeFixture) {
    let app = &forge.app;
    app.run_expecting_success("approve acme/widget#1 --comment --ask");
    forge.assert_issue_state(1, "open", &["Bug", "needs-info", "storage"], 1);
    assert_contains(&forge.run_scan(), "0 decided");
    assert_contains(&app.list_lanes(), "1 waiting");
    forge.call_repository_api(
        &forge.reporter_token,
        "POST",
        "/issues/1/comments",
        json!({ "body": "It is version 2." }),
    );
    assert_contains(&forge.run_scan(), "1 decided");
    assert_contains(&app.list_lanes(), "1 answered");
    assert_contains(&app.run_expecting_success("show acme/widget#1 --prompt"), "It is version 2.");
    app.run_expecting_success("approve acme/widget#1 --labels=");
    forge.assert_issue_state(1, "open", &["Bug", "storage"], 2);
    assert_contains(&forge.run_scan(), "0 decided");
    assert_contains(&app.list_lanes(), "1 settled");
}

fn assert_correction_and_close_are_undone(forge: &ForgeFixture) {
    let app = &forge.app;
    forge.call_repository_api(&forge.maintainer_token, "POST", "/issues/2/labels", json!({ "labels": ["Bug"] }));
    app.run_expecting_success("approve acme/widget#2 --verdict feature --labels ui");
    forge.assert_issue_state(2, "open", &["enhancement", "ui"], 0);
    forge.call_repository_api(&forge.maintainer_token, "POST", "/issues/2/labels", json!({ "labels": ["storage"] }));
    app.run_expecting_success("undo acme/widget#2");
    forge.assert_issue_state(2, "open", &["Bug", "storage"], 0);

    app.run_expecting_success("approve acme/widget#3 --duplicate-of 1 --comment --close duplicate");
    forge.assert_issue_state(3, "closed", &["duplicate", "storage"], 1);
    forge.run_scan();
    app.run_expecting_success("undo acme/widget#3");
    forge.assert_issue_state(3, "open", &[], 0);
    forge.run_scan();
    assert_contains(&app.list_lanes(), "3 new");
}

fn assert_killed_batch_resumes(forge: &ForgeFixture) {
    let process = forge.app.spawn_command("approve acme/widget#4 acme/widget#5 acme/widget#6 --comment");
    wait_until(|| forge.fetch_issue_state(4).2 == 1);
    drop(process);
    assert_eq!(forge.fetch_issue_state(6).2, 0, "the batch finished before the kill");
    forge.app.run_expecting_success("approve");
    for number in 4..=6 {
        forge.assert_issue_state(number, "open", &["Bug", "storage"], 1);
    }
}

#[test]
fn triage_lifecycle_succeeds_on_github() {
    let github = FakeGitHub::with_issues([]);
    assert_triage_lifecycle(&mut ForgeFixture::new(
        github.url.clone(),
        [MAINTAINER, REPORTER],
        String::new(),
        TestApp::with_github(&github),
    ));
}

/// `tokens` are the maintainer's and the reporter's.
fn connect_to_forgejo(url: &str, tokens: [&str; 2], app: TestApp) -> ForgeFixture {
    let app = app.with_env("FORGEJO_URL", url).with_env("FORGEJO_TOKEN", tokens[0]);
    ForgeFixture::new(format!("{url}/api/v1"), tokens, format!("{url}/"), app)
}

fn connect_to_gitea(gitea: &GiteaServer, app: TestApp) -> ForgeFixture {
    connect_to_forgejo(&gitea.server.url, [&gitea.maintainer_token, &gitea.reporter_token], app)
}

fn connect_to_fake(forgejo: &FakeForgejo, app: TestApp) -> ForgeFixture {
    connect_to_forgejo(&forgejo.url, [MAINTAINER, REPORTER], app)
}

#[test]
fn triage_lifecycle_succeeds_on_forgejo() {
    assert_triage_lifecycle(&mut connect_to_fake(&FakeForgejo::with_empty_repository(), TestApp::new()));
}

#[test]
#[ignore = "needs Gitea"]
fn triage_lifecycle_succeeds_on_gitea() {
    assert_triage_lifecycle(&mut connect_to_gitea(&GiteaServer::start(), TestApp::new()));
}

fn assert_forgejo_features(connect: impl FnOnce(TestApp) -> ForgeFixture) {
    let github = FakeGitHub::with_crash_reports(1);
    let forge = connect(TestApp::with_github(&github).with_env("WEBHOOK_SECRET", "hook"));
    let app = &forge.app;
    forge.create_issues(1);
    forge.call_repository_api(
        &forge.maintainer_token,
        "POST",
        "/issues/1/labels",
        json!({ "labels": ["priority/low"] }),
    );
    let server = app.start_server(&format!("serve {}{REPO} {REPO}", forge.source_prefix));
    assert_eq!(
        extract_column(&app.read_receipts("decision"), "host"),
        json!([forge.source_prefix.strip_circumfix("http://", "/").unwrap(), null])
    );
    let github_requests = github.requests();
    assert!(!github_requests.is_empty());
    assert!(github_requests.iter().all(|request| request.headers["authorization"] == "Bearer github-token-for-tests"));

    let preview = app.run_expecting_success("approve 1 --labels priority/high --close not-planned --dry-run");
    for phrase in ["+priority/high", "-priority/low", "does not store a close reason"] {
        assert_contains(&preview, phrase);
    }
    app.run_expecting_success("approve 1 --labels priority/high");
    forge.assert_issue_state(1, "open", &["priority/high"], 0);
    app.run_expecting_success("undo 1");
    forge.assert_issue_state(1, "open", &["priority/low"], 0);

    let config = json!({ "url": format!("{}/api/webhook", server.url), "content_type": "json", "secret": "hook" });
    forge.call_repository_api(
        &forge.maintainer_token,
        "POST",
        "/hooks",
        json!({ "type": "gitea", "active": true, "events": ["issues"], "config": config }),
    );
    forge.create_issues(1);
    wait_until(|| app.read_receipts("decision").len() == 3);
    assert_eq!(github.requests().len(), github_requests.len());

    assert_eq!(server.get("/api/receipts").status, 200);
    call_api(
        "PATCH",
        &format!("{}/orgs/acme", forge.api_url),
        &forge.maintainer_token,
        json!({ "visibility": "limited" }),
    );
    assert_eq!(forge.get_json("")["private"], false);
    assert_eq!(server.post("/api/scan", json!({})).status, 202);
    wait_until(|| server.get("/api/receipts").status == 401);
}

#[test]
fn forgejo_shares_a_ledger_with_github_previews_exclusive_labels_and_delivers_webhooks() {
    let forgejo = FakeForgejo::with_empty_repository();
    assert_forgejo_features(|app| connect_to_fake(&forgejo, app));
}

#[test]
#[ignore = "needs Gitea"]
fn gitea_shares_a_ledger_with_github_previews_exclusive_labels_and_delivers_webhooks() {
    let gitea = GiteaServer::start();
    assert_forgejo_features(|app| connect_to_gitea(&gitea, app));
}

/// A page has at most 50 rows. Each expected result depends on a row of a second page.
fn assert_forgejo_pagination(forge: &ForgeFixture) {
    let app = &forge.app;
    forge.create_issues(52);
    for index in 0..50 {
        forge.call_repository_api(
            &forge.maintainer_token,
            "POST",
            "/labels",
            json!({ "name": format!("zone{index:02}"), "color": "#888888" }),
        );
        forge.call_repository_api(&forge.reporter_token, "POST", "/issues/1/comments", json!({ "body": "Any news?" }));
    }
    let labels =
        forge.call_repository_api(&forge.maintainer_token, "POST", "/issues/1/labels", json!({ "labels": ["Bug"] }));
    forge.call_repository_api(
        &forge.maintainer_token,
        "DELETE",
        &format!("/issues/1/labels/{}", labels[0]["id"]),
        Value::Null,
    );
    forge.call_repository_api(&forge.maintainer_token, "POST", "/issues/2/comments", json!({ "body": "Confirmed." }));
    assert_contains(&forge.run_scan(), "52 decided");
    assert_contains(&app.list_lanes(), "2 suggested, 3 new");
    // The timeline records the removal of `Bug`, so the approval omits it.
    app.run_expecting_success("approve acme/widget#1");
    forge.assert_issue_state(1, "open", &["storage"], 50);
    app.run_expecting_success("approve acme/widget#3 --labels zone49");
    forge.assert_issue_state(3, "open", &["zone49"], 0);

    // Only the count of open issues reveals a deletion.
    forge.call_repository_api(&forge.maintainer_token, "DELETE", "/issues/4", Value::Null);
    forge.run_scan();
    let mut outcomes = app.read_receipts("outcome");
    outcomes.retain(|outcome| outcome["event"] == "deleted");
    assert_eq!(extract_column(&outcomes, "issue_id"), json!([4]));
}

#[test]
fn every_page_of_a_listing_is_read_on_forgejo() {
    assert_forgejo_pagination(&connect_to_fake(&FakeForgejo::with_empty_repository(), TestApp::new()));
}

#[test]
#[ignore = "needs Gitea"]
fn every_page_of_a_listing_is_read_on_gitea() {
    assert_forgejo_pagination(&connect_to_gitea(&GiteaServer::start(), TestApp::new()));
}
