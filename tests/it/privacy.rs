//! What an anonymous client can read, and what makes a ledger private.

use crate::support::*;

/// Returns every route's response to an anonymous client, and the contents of an export.
fn read_anonymous_content(app: &TestApp, server: &ChildProcess) -> String {
    let mut routes = ["/ledger.jsonl", "/api/receipts", "/api/queue?all=true", "/api/stats", "/api/status"]
        .map(String::from)
        .to_vec();
    for receipt in parse_json_lines(&app.read_ledger()) {
        routes.extend(["history", "issue", "replies"].map(|route| format!("/api/{route}/{}", receipt["seq"])));
        routes.extend(
            ["prompt_hash", "exchange_hash", "words_hash"]
                .iter()
                .filter_map(|name| Some(format!("/texts/{}", receipt[name].as_str()?))),
        );
    }
    app.run_expecting_success("export site");
    routes.iter().map(|route| server.get(route).body).collect::<String>() + &app.read_directory("site")
}

#[test]
fn stored_texts_and_threads_need_a_token_and_the_read_token_cannot_write() {
    let github = FakeGitHub::with_crash_reports(1);
    github.edit_issue(1, json!({ "body": "I live at Elm Street." }));
    github.add_comment(1, REPORTER, "I work at Oak Lane.");
    let app =
        TestApp::with_github(&github).with_env("LEDGER_TOKEN", ACCESS_TOKEN).with_env("LEDGER_READ_TOKEN", "read-only");
    app.run_scan();
    app.write_file("reply.txt", "Write to Ash Road.");
    app.run_expecting_success("approve 1 --comment-file reply.txt --reason Maple");
    let server = app.start_server("serve acme/widget");

    let anonymous_content = read_anonymous_content(&app, &server);
    assert_contains(&anonymous_content, "Crash on save in case1");
    let read_header = [("authorization", "Bearer read-only")];
    let authenticated_content =
        ["/api/issue/1", "/api/history/1"].map(|path| server.send_request(path, &read_header, None).body).concat();
    for phrase in ["Elm Street", "Oak Lane", "Ash Road", "Maple"] {
        assert!(!anonymous_content.contains(phrase), "{phrase}");
        assert_contains(&authenticated_content, phrase);
    }
    assert_eq!(server.send_request("/api/scan", &read_header, Some(json!({}))).status, 401);
}

#[test]
fn status_lists_deleted_issues() {
    let github = FakeGitHub::with_crash_reports(2);
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.lock_state().issues.remove(&2);
    github.edit_issue(1, json!({}));
    let status: Value = serde_json::from_str(&app.start_server("serve acme/widget").get("/api/status").body).unwrap();
    assert_eq!(status["deleted_issues"], json!(["acme/widget#2"]));
}

#[test]
fn redaction_survives_cache_deletion_and_a_rename_and_covers_comments() {
    let github = FakeGitHub::with_crash_reports(1);
    github.edit_issue(1, json!({ "body": "The door code is swordfish." }));
    github.add_comment(1, REPORTER, "And the safe's is marlin.");
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.lock_state().name = "acme/gadget".into();
    app.run_scan();
    assert!(["swordfish", "marlin"].iter().all(|secret| app.read_ledger_directory().contains(secret)));
    app.run_expecting_success("redact acme/gadget#1");
    for _ in 0..2 {
        assert!(["swordfish", "marlin"].iter().all(|secret| !app.read_ledger_directory().contains(secret)));
        app.delete_cache();
        assert_contains(&app.run_scan(), "0 decided");
    }
}

#[test]
fn public_ledger_becomes_private_only_on_request() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github).with_env("LEDGER_TOKEN", ACCESS_TOKEN);
    app.write_file(
        "public.json",
        json!({ "number": 1, "title": "Open", "url": "https://github.com/a/b/issues/1" }).to_string(),
    );
    app.write_file("old.jsonl", include_str!("../data/plain-ledger.jsonl"));
    app.run_expecting_success("run public.json --public");
    github.lock_state().is_private = true;
    let previous_ledger = app.read_ledger();
    for command_line in
        ["run acme/widget", "serve acme/widget --listen 127.0.0.1:0", "run public.json", "import old.jsonl"]
    {
        assert_contains(&app.run_expecting_status(2, command_line), "--private to continue");
    }
    let server = app.start_server("serve");
    assert_eq!(server.post("/api/scan", json!({ "repo": REPO })).status, 409);
    assert_eq!((app.read_ledger(), server.get("/api/receipts").status), (previous_ledger, 200));
    assert_eq!(server.post("/api/scan", json!({ "repo": REPO, "private": true })).status, 202);
    assert_eq!(server.get("/api/receipts").status, 401);

    github.lock_state().is_private = false;
    assert_eq!(server.post("/api/scan", json!({})).status, 202);
    wait_until(|| server.get("/api/receipts").status == 200);
}

#[test]
fn url_of_an_unconfigured_host_is_rejected_without_a_request() {
    let github = FakeGitHub::with_crash_reports(1);
    let other_server = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github).with_env("LEDGER_TOKEN", ACCESS_TOKEN);
    let url = format!("{}/acme/widget", other_server.url);
    assert_contains(
        &app.run_expecting_status(2, &format!("run {url}")),
        other_server.url.trim_start_matches("http://"),
    );
    assert_eq!(app.start_server("serve").post("/api/scan", json!({ "repo": url })).status, 422);
    assert!(github.requests().is_empty() && other_server.requests().is_empty());
}
