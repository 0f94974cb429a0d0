//! The routes, access to them, the schedule and the static export.

use crate::support::*;

const READ_PATHS: [&str; 8] = [
    "/ledger.jsonl", "/api/receipts", "/api/stats", "/api/queue", "/api/status", "/api/history/1", "/checkpoint",
    "/anything",
];

fn start_app_and_server(github: &FakeGitHub, command_line: &str) -> (TestApp, ChildProcess) {
    let app = TestApp::with_github(github).with_env("LEDGER_TOKEN", ACCESS_TOKEN);
    let server = app.start_server(command_line);
    (app, server)
}

#[test]
fn demo_decides_its_sample_and_ignores_the_settings() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github)
        .with_provider(&provider, "ok")
        .with_env("LEDGER_TOKEN", ACCESS_TOKEN)
        .with_env("LEDGER_REPLICA", "s3://b")
        .with_env("TRIAGE_SOURCES", REPO);
    app.write_file("triage-ledger.toml", "nonsense");
    let demo_app = app.with_env("TMPDIR", env!("CARGO_TARGET_TMPDIR"));
    let server = demo_app.start_server("demo");
    let counts = server.get("/api/queue").parse_json()["counts"].clone();
    assert_eq!(counts.as_object().unwrap().values().filter(|count| **count != 0).count(), 8, "{counts}");
    assert_eq!(server.post("/api/scan", json!({ "repo": REPO })).status, 403);
    assert_eq!(
        server.post("/api/reviews", json!({ "reviews": [{ "decision": 2, "approve": true }] })).parse_json()["results"]
            [0]["send"],
        false
    );
    assert!(
        github.requests().is_empty() && provider.requests().is_empty() && !demo_app.resolve_path("ledger").exists()
    );
}

#[test]
fn routes_return_what_the_commands_print() {
    let github = FakeGitHub::with_crash_reports(3);
    let (app, server) = start_app_and_server(&github, "serve acme/widget");
    assert_eq!(server.get("/checkpoint").body, app.run_expecting_success("checkpoint"));
    assert_eq!(server.get("/api/stats?issue=2").parse_json(), app.run_json("stats --json --issue 2"));
    assert_eq!(server.get("/api/receipts?since=soon").status, 400);
    let page = server.get("/");
    assert!(app.read_file("log").contains("LEDGER_TOKEN") && !app.read_file("log").contains(ACCESS_TOKEN));
    assert_contains(&page.body, page.headers["content-security-policy"].trim_end_matches("; frame-ancestors 'none'"));

    let full_response = server.get("/ledger.jsonl");
    let ledger = app.read_ledger();
    let fetch_ledger = |headers: &[(&str, &str)]| {
        let reply = server.send_request("/ledger.jsonl", headers, None);
        (reply.status, reply.body)
    };
    assert_eq!(full_response.body, ledger);
    assert_eq!(fetch_ledger(&[("if-none-match", &full_response.headers["etag"])]).0, 304);
    assert_eq!(fetch_ledger(&[("range", "bytes=5-9")]), (206, ledger[5..10].into()));
    assert_eq!(fetch_ledger(&[("range", "bytes=-4")]), (206, ledger[ledger.len() - 4..].into()));
    assert_eq!(fetch_ledger(&[("range", &format!("bytes={}-", ledger.len()))]).0, 416);
    assert_eq!(fetch_ledger(&[("range", "bytes=5-"), ("if-range", "\"old\"")]).0, 200);
    app.write_file("ledger/ledger.jsonl", format!("{ledger}{{\"torn"));
    assert_eq!(server.get("/ledger.jsonl").body, ledger);
}

#[test]
fn every_write_requires_the_token_and_has_a_size_limit() {
    let github = FakeGitHub::with_crash_reports(1);
    let (app, server) = start_app_and_server(&github, "serve");
    for (path, headers) in ["/api/scan", "/api/reviews"]
        .into_iter()
        .flat_map(|path| [(path, &[][..]), (path, &[("authorization", "Bearer wrong")])])
    {
        assert_eq!(server.send_request(path, headers, Some(json!({}))).status, 401);
    }
    assert_eq!(server.post("/api/scan", json!({ "repo": "/etc/passwd" })).status, 422);
    assert_eq!(server.post("/api/scan", json!({ "repo": REPO })).status, 202);
    wait_until(|| app.read_receipts("decision").len() == 1);
    let post_review = |comment: String| {
        server
            .post("/api/reviews", json!({ "reviews": [{ "decision": 2, "approve": true, "comment": comment }] }))
            .status
    };
    assert_eq!([1 << 20, 65_001, 65_000, 1].map(|size| post_review("x".repeat(size))), [413, 409, 200, 409]);
    wait_until(|| app.read_receipts("action").len() == 1);
    assert_eq!(github.lock_state().comments.len(), 1);
}

#[test]
fn private_or_missing_repository_makes_every_read_require_the_token() {
    for token in ["a-token", ""] {
        let github = FakeGitHub::with_crash_reports(1);
        let app = TestApp::with_github(&github).with_env("GITHUB_TOKEN", token);
        app.run_scan();
        let server = app.start_server("serve");
        assert_eq!(server.get("/api/receipts").status, 200);
        github.lock_state().is_private = true;
        for _ in 0..2 {
            app.build_command("run acme/widget").output().unwrap();
        }
        assert_eq!(extract_column(&app.read_receipts("note"), "private"), json!([true]));

        let text_path = format!("/texts/{}", app.read_receipts("decision")[0]["prompt_hash"].as_str().unwrap());
        for path in READ_PATHS.into_iter().chain([text_path.as_str()]) {
            assert_eq!(server.get(path).status, 401, "{path}");
        }
        for path in ["/", "/app.js", "/healthz"] {
            let reply = server.get(path);
            assert!(reply.status == 200 && !reply.body.contains("acme"));
        }
        assert_eq!(
            server
                .send_request(
                    &text_path,
                    &[("authorization", &format!("Bearer {}", app.read_file("ledger/token").trim()))],
                    None
                )
                .status,
            200
        );
        assert_contains(&app.run_expecting_status(2, "export site"), "--public");
        app.run_expecting_success("export site --public");
    }
}

#[test]
fn scheduled_scans_continue_after_a_failure_and_idle_scans_log_nothing() {
    let github = FakeGitHub::with_crash_reports(1);
    let (app, server) = start_app_and_server(&github, "serve acme/missing acme/widget --schedule *~*~*~*~*~*");
    github.edit_issue(2, build_issue(2, "New", ""));
    wait_until(|| {
        app.read_receipts("decision").len() == 2
            && server.get("/healthz").parse_json()["failed_scans"].as_u64() > Some(4)
    });
    let health = server.get("/healthz");
    assert_eq!((health.status, &health.parse_json()["status"]), (200, &json!("degraded")));
    assert_eq!(app.read_file("log").matches("decided").count(), 2);
    let status = server.get("/api/status");
    assert!(status.status == 200 && !status.body.contains("missing"), "{status:?}");
}

#[test]
fn health_reports_paused_models_and_an_unwritable_ledger() {
    let github = FakeGitHub::with_crash_reports(2);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "openrouter_401_bad_key");
    let server = app.start_server("serve acme/widget");
    let health = server.get("/healthz").parse_json();
    assert_eq!(
        (&health["status"], &health["due"], &health["resting"][0]["outcome"]),
        (&json!("degraded"), &json!(2), &json!("auth"))
    );
    let original_ledger = app.read_ledger();
    for (ledger, status) in
        [(String::new(), 503), (original_ledger.clone(), 200), (original_ledger.replace("case", "CASE"), 503)]
    {
        app.write_file("ledger/ledger.jsonl", ledger);
        assert_eq!(server.get("/healthz").status, status);
    }
}

#[test]
fn export_omits_secrets_and_stored_texts_and_overwrites_no_other_directory() {
    let github = FakeGitHub::with_crash_reports(2);
    let app = TestApp::with_github(&github);
    drop(app.start_server("serve acme/widget"));
    assert!(app.resolve_path("ledger/token").exists() && app.resolve_path("ledger/cache").exists());
    app.run_expecting_success("export site");
    app.write_file("site/texts/from-an-earlier-release", "step2");
    app.run_expecting_success("export site");
    assert_contains(
        &app.run_expecting_success("verify --ledger site --checkpoint site/checkpoint"),
        "The checkpoint matches",
    );
    assert!(!app.read_directory("site").contains("step2") && app.read_directory("site").contains("case2"));
    assert!(
        app.resolve_path("site/index.html").exists()
            && !app.resolve_path("site/token").exists()
            && !app.resolve_path("site/cache").exists()
    );
    assert_contains(&app.run_expecting_status(2, "export ledger"), "choose an empty directory");
}

#[test]
fn repository_added_through_the_api_persists_until_removed_and_an_unknown_one_is_rejected() {
    let github = FakeGitHub::with_crash_reports(1);
    let (app, server) = start_app_and_server(&github, "serve");
    assert_eq!(server.post("/api/scan", json!({ "repo": "acme/typo" })).status, 422);
    assert_eq!(server.post("/api/scan", json!({ "repo": "www.github.com/acme/widget" })).status, 202);
    wait_until(|| app.read_receipts("decision").len() == 1);
    drop(server);
    github.edit_issue(2, build_issue(2, "New", ""));
    let server = app.start_server("serve");
    assert_eq!(app.read_receipts("decision").len(), 2);
    assert_eq!(server.post("/api/unwatch", json!({ "source": REPO })).status, 200);
    drop(server);
    github.edit_issue(3, build_issue(3, "Newer", ""));
    assert_eq!(app.start_server("serve").get("/api/status").parse_json()["service"]["sources"], json!([]));
    assert_eq!(app.read_receipts("decision").len(), 2);
}

#[test]
fn modified_last_line_is_detected_and_an_older_copy_is_accepted_with_a_note() {
    let github = FakeGitHub::with_crash_reports(3);
    let (app, server) = start_app_and_server(&github, "serve acme/widget");
    drop(server);
    let original_ledger = app.read_ledger();
    for (title_word, expected_message) in [("case1", "at line 3"), ("case2", "line 2 no longer")] {
        app.write_file("ledger/ledger.jsonl", original_ledger.replace(title_word, "CASE"));
        assert_contains(
            app.start_server("serve acme/widget").get("/api/status").parse_json()["damage"].as_str().unwrap(),
            expected_message,
        );
    }
    app.write_file("ledger/ledger.jsonl", original_ledger.split_inclusive('\n').next().unwrap());
    assert_eq!(app.start_server("serve acme/widget").get("/healthz").status, 200);
    assert_contains(app.read_receipts("note")[0]["message"].as_str().unwrap(), "an older copy was restored");
}

#[test]
fn long_list_is_streamed_completely() {
    let github = FakeGitHub::with_crash_reports(250);
    let (app, server) = start_app_and_server(&github, "serve acme/widget");
    let expected: Value = parse_json_lines(&app.read_ledger()).into_iter().rev().collect();
    assert_eq!(server.get("/api/receipts?limit=10000").parse_json()["receipts"], expected);
}
