//! Tests that need `../shared`: recordings, real repositories, and the fake servers that the browser tests use.

use std::{fs, process::Command};

use crate::{external::start_service, support::*};

/// `TRIAGE_LEDGER` may name an optimised build.
fn assert_command_succeeds(command: &mut Command) {
    let binary = std::env::var("TRIAGE_LEDGER").unwrap_or(env!("CARGO_BIN_EXE_triage-ledger").into());
    assert!(command.current_dir(resolve_repo_path("")).env("TRIAGE_LEDGER", binary).status().unwrap().success());
}

fn load_recording(name: &str) -> Vec<Value> {
    serde_json::from_slice(&fs::read(resolve_repo_path(&format!("../shared/fixtures/github/{name}.json"))).unwrap())
        .unwrap()
}

fn replay_response(exchange: &Value, origin: &str) -> Reply {
    let response = &exchange["response"];
    let headers =
        serde_json::from_str(&response["headers"].to_string().replace("https://api.github.com", origin)).unwrap();
    let reply = Reply { headers, ..Reply::new(response["status"].as_u64().unwrap() as u16, &response["body"]) };
    Reply { headers: reply.headers.into_iter().filter(|(name, _)| name != "content-length").collect(), ..reply }
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_listings_are_read_from_github_and_from_files() {
    for name in [
        "issues-paginated-small", "issues-paginated-with-prs", "issues-mixed-null-body", "issues-closed-ghost-user",
        "issues-with-labels", "issues-empty",
    ] {
        let github = FakeGitHub::with_issues([]);
        let pages = load_recording(name);
        let items: Vec<Value> =
            pages.iter().flat_map(|page| page["response"]["body"].as_array().unwrap().clone()).collect();
        let open_count = items.iter().filter(|item| item["state"] == "open" && item["user"]["type"] != "Bot").count();
        let origin = github.url.clone();
        let labels = load_recording("labels-list-2024");
        github.intercept_requests(move |request, default_handler| {
            match request.query.get("page").map_or(0, |page| page.parse::<usize>().unwrap() - 1) {
                _ if request.path.ends_with("/labels") => replay_response(&labels[0], &origin),
                page if request.path.ends_with("/issues") && pages.len() > 1 => replay_response(&pages[page], &origin),
                _ if request.path.ends_with("/issues") => Reply::new(200, &pages[0]["response"]["body"]),
                _ => default_handler(),
            }
        });
        let app = TestApp::with_github(&github);
        assert_contains(&app.run_scan(), &format!("{open_count} decided"));
        app.write_file("issues.json", json!(items).to_string());
        assert_contains(&app.run_expecting_success("run issues.json --ledger other"), &format!("{open_count} decided"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_errors_get_distinct_messages() {
    for (name, expected_message) in [
        ("error-401-bad-credentials", "rejected the token"),
        ("error-403-permission", "GitHub rejected the request (403"),
        ("error-404-repo", "no such repository"),
        ("handmade/error-503-html", "returned a server error"),
    ] {
        let github = FakeGitHub::with_issues([]);
        let exchange = load_recording(name).remove(0);
        github.intercept_requests(move |_, _| replay_response(&exchange, ""));
        assert_contains(
            &TestApp::with_github(&github)
                .run_expecting_status(if name.contains("503") { 1 } else { 2 }, "run acme/widget"),
            expected_message,
        );
    }
    for name in ["primary-403", "secondary-403", "secondary-429"] {
        let github = FakeGitHub::with_issues([]);
        let exchange = load_recording(&format!("handmade/ratelimit-{name}")).remove(0);
        github.intercept_requests(move |_, _| replay_response(&exchange, ""));
        let app = TestApp::with_github(&github);
        let _process = app.spawn_command("run acme/widget");
        wait_until(|| app.read_file("log").contains("rate limit to end"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_repositories_are_decided_once_through_the_fake_servers() {
    assert_command_succeeds(Command::new("python3").arg("tests/real_repositories.py"));
}

#[test]
#[ignore = "needs Chromium, Node.js and ../shared"]
fn page_works_in_a_browser() {
    assert_command_succeeds(Command::new("node").args(["--test", "--test-concurrency=2", "tests/browser"]));
}

#[test]
#[ignore = "needs llama-server, and a model at $GGUF"]
fn llama_server_accepts_both_protocols() {
    let port = find_free_port();
    let model = std::env::var("GGUF").expect("GGUF names the model's file");
    let llama = start_service(
        "llama-server",
        &format!("-m {model} --host 127.0.0.1 --port {port} --jinja -c 4096 -n 100"),
        port,
    );
    wait_until(|| llama.get("/health").status == 200);
    for protocol in ["json", "tools"] {
        let github = FakeGitHub::with_crash_reports(1);
        let app = TestApp::with_github(&github)
            .with_env("MODEL_BASE_URL", &format!("{}/v1", llama.url))
            .with_env("MODEL_TIMEOUT", "300");
        app.run_expecting_success(&format!("run acme/widget --model small,builtin --protocol {protocol}"));
        // The model is too small to be accurate, so only the protocol is checked.
        let decision = &app.read_receipts("decision")[0];
        let calls = app.run_json("show 1 --exchange")["calls"].clone();
        assert!(calls.as_array().unwrap().iter().all(|call| call["status"] == 200), "{calls}");
        assert!(
            decision["tokens"].as_u64() > Some(100)
                && (decision["model"] == "small" || decision["attempts"][0]["outcome"] == "unusable_reply"),
            "{decision}"
        );
        assert_eq!(calls[0]["request"]["tools"].is_array(), protocol == "tools");
    }
}
