//! Calls to providers: rotation, cooldowns, budgets, tools and privacy.

use std::time::Duration;

use crate::support::*;

fn start_fixture(issue_count: u64, models: &str) -> (FakeGitHub, FakeProvider, TestApp) {
    let github = FakeGitHub::with_crash_reports(issue_count);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, models);
    (github, provider, app)
}

fn messages_contain(request: &Request, text: &str) -> bool {
    request.body["messages"].to_string().contains(text)
}

#[test]
fn every_recorded_reply_is_parsed_as_expected() {
    for case in FakeProvider::load_cases() {
        let name = case["name"].as_str().unwrap();
        let (_github, _provider, app) = start_fixture(1, &format!("{name},builtin"));
        app.run_scan();
        let decision = &app.read_receipts("decision")[0];
        match case["expect"].get("category") {
            Some(category) => assert_eq!((&decision["model"], &decision["verdict"]), (&case["name"], category)),
            None => assert_eq!(decision["attempts"][0], json!({ "model": name, "outcome": case["expect"]["fail"] })),
        }
        assert!(!app.read_ledger().contains("kill the child"));
    }
}

#[test]
fn omitted_fields_are_null_and_unreported_tokens_are_estimated() {
    let (_github, _provider, app) = start_fixture(1, "plain_text_label_and_score");
    app.run_scan();
    app.run_expecting_success("run acme/widget --redo --model usage_null");
    let [plain_decision, estimated_decision] = &app.read_receipts("decision")[..] else { panic!() };
    assert_eq!(
        ["priority", "confidence", "labels"].map(|field| &plain_decision[field]),
        [&json!(null), &json!(0.92), &json!([])]
    );
    assert_eq!(app.read_receipt_text(plain_decision), json!({ "short": null, "reply": null }));
    assert!(app.run_json("stats --json --model usage_null")["tokens"].as_u64().unwrap() > 100);
    assert_eq!(plain_decision["served_by"], "example/small-instruct:free");
    assert!(estimated_decision["tokens"].is_null() && estimated_decision["usage"][0]["tokens"].as_u64() > Some(100));
}

#[test]
fn failing_first_model_receives_at_most_five_requests() {
    for failing_model in ["down", "empty_content", "llamacpp_400_context_size", "temperature_refused"] {
        let (_github, provider, app) = start_fixture(100, &format!("{failing_model},ok"));
        assert_contains(&app.run_scan(), "100 decided");
        assert!((101..=105).contains(&provider.requests().len()), "{failing_model}");
    }
}

#[test]
fn outage_stops_the_scan_early_with_few_requests_and_receipts() {
    let (_github, provider, app) = start_fixture(20, "down");
    for _ in 0..5 {
        assert_contains(&app.run_expecting_status(1, "run acme/widget"), "20 issues left: down is unavailable");
    }
    assert!((1..=4).contains(&provider.requests().len()) && (1..=3).contains(&app.read_receipts("failure").len()));
    assert!(!app.read_ledger().contains("verdict") && !app.read_ledger().contains("prompt_hash"));
    assert_contains(&app.run_expecting_success("run acme/widget --model ok"), "20 decided");
}

#[test]
fn rejected_key_or_exhausted_quota_pauses_the_provider_until_the_key_changes() {
    for (rejecting_model, expected_message) in [
        ("openrouter_401_bad_key", "ok cannot be used: the provider rejected its API key"),
        ("openrouter_402_credits", "ok has used up its quota"),
    ] {
        let (_github, provider, app) = start_fixture(3, &format!("{rejecting_model},ok"));
        assert_contains(&app.run_expecting_status(1, "run acme/widget"), expected_message);
        assert_contains(&app.run_expecting_status(1, "run acme/widget --model ok"), expected_message);
        assert_eq!((provider.requests().len(), app.read_ledger().lines().count()), (1, 1));
        assert_contains(
            &app.with_env("MODEL_API_KEY", "another").run_expecting_success("run acme/widget --model ok"),
            "3 decided",
        );
    }
}

#[test]
fn providers_in_the_settings_file_have_their_own_keys_and_budgets() {
    let github = FakeGitHub::with_crash_reports(5);
    let first_provider = FakeProvider::new();
    let second_provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_env("ONE", "first-key").with_env("TWO", "second-key");
    let format_provider_table = |name: &str, url: &str| {
        format!(
            "[[providers]]\nname = '{name}'\nbase_url = '{url}'\nkey_variable = '{name}'\nmodels = ['ok']\nrequests_per_day = 2\n"
        )
    };
    app.write_file(
        "triage-ledger.toml",
        format_provider_table("ONE", &first_provider.url) + &format_provider_table("TWO", &second_provider.url),
    );
    for _ in 0..2 {
        assert_contains(
            &app.run_expecting_status(0, "run acme/widget"),
            "1 issue left: today's budget is reached, and triage resumes at",
        );
    }
    for (provider, key) in [(first_provider, "Bearer first-key"), (second_provider, "Bearer second-key")] {
        assert_eq!(
            provider.requests().iter().map(|request| &request.headers["authorization"]).collect::<Vec<_>>(),
            [key; 2]
        );
    }
}

#[test]
fn token_budget_is_enforced_and_builtin_is_the_fallback_when_listed() {
    let (_github, _provider, app) = start_fixture(4, "ok,builtin");
    let app = app.with_env("MODEL_TOKENS_PER_DAY", "1100");
    app.run_scan();
    assert_eq!(extract_column(&app.read_receipts("decision"), "model"), json!(["ok", "ok", "builtin", "builtin"]));
}

#[test]
fn rejected_parameter_is_dropped_permanently_and_a_long_request_is_truncated_once() {
    let (github, provider, app) = start_fixture(2, "ok");
    github.edit_issue(1, json!({ "body": "A long story. ".repeat(500) }));
    provider.intercept_requests(|request, default_handler| match request.body.get("temperature") {
        Some(_) => Reply::new(400, json!({ "error": { "param": "temperature", "code": "unsupported_value" } })),
        None if request.body.to_string().len() > 2500 => Reply::new(413, "{}"),
        None => default_handler(),
    });
    app.run_expecting_success("run acme/widget --limit 1");
    app.run_scan();
    let outcomes: Vec<Value> = app
        .read_receipts("decision")
        .iter()
        .map(|decision| extract_column(decision["attempts"].as_array().unwrap(), "outcome"))
        .collect();
    assert_eq!(outcomes, [json!(["unsupported_parameter"]), json!(["too_long"])]);
}

#[test]
fn issue_that_fails_on_every_model_is_deferred_and_blocks_no_other() {
    let (_github, provider, app) = start_fixture(3, "ok");
    provider.intercept_requests(|request, default_handler| {
        if messages_contain(request, "Issue #3") {
            build_completion(json!({ "content": "no idea" }))
        } else {
            default_handler()
        }
    });
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "2 decided, 0 skipped, 1 failed");
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "0 decided, 2 skipped, 1 failed");
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "0 decided, 2 skipped, 1 failed");
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "1 issue postponed");
    assert_eq!(app.read_receipts("failure").len(), 3);
    provider.clear_interceptor();
    assert_contains(&app.run_expecting_success("run acme/widget --issue 3"), "1 decided");
}

#[test]
fn call_has_a_timeout_and_a_response_size_limit() {
    let (_github, provider, app) = start_fixture(1, "slow,huge,builtin");
    provider.intercept_requests(|request, _| {
        std::thread::sleep(Duration::from_secs(if request.body["model"] == "slow" { 30 } else { 0 }));
        build_completion(json!({ "content": build_verdict().to_string(), "padding": " ".repeat(1 << 20) }))
    });
    let app = app.with_env("MODEL_TIMEOUT", "1");
    app.run_scan();
    assert_eq!(
        extract_column(app.read_receipts("decision")[0]["attempts"].as_array().unwrap(), "outcome"),
        json!(["unavailable", "unavailable"])
    );
}

#[test]
fn rate_limit_headers_are_obeyed_and_a_cost_prints_a_warning() {
    let (_github, provider, app) = start_fixture(2, "ok");
    let last_request_time = std::sync::Mutex::new(None::<std::time::Instant>);
    provider.intercept_requests(move |_, default_handler| {
        let previous_time = last_request_time.lock().unwrap().replace(std::time::Instant::now());
        if previous_time.is_some_and(|time| time.elapsed() < Duration::from_millis(500)) {
            return Reply::new(429, "{}");
        }
        let body_with_cost = default_handler().body.replace("\"total_tokens\"", "\"cost\":0.01,\"total_tokens\"");
        Reply::new(200, body_with_cost)
            .with_header("x-ratelimit-remaining-requests", 0)
            .with_header("x-ratelimit-reset-requests", "0.5s")
    });
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "NOT FREE");
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn duplicate_is_accepted_only_for_an_earlier_issue_in_the_prompt() {
    for (original, model) in [(1, "ok"), (2, "builtin"), (77, "builtin")] {
        let (_github, provider, app) = start_fixture(2, "ok,builtin");
        *provider.lock_state() = json!({ "category": "duplicate", "duplicate_of": original });
        app.run_expecting_success("run acme/widget --issue 2");
        assert_eq!(app.read_receipts("decision")[0]["model"], model);
    }
}

fn build_tool_calls(tool_calls: &[(&str, Value)]) -> Reply {
    let build_call =
        |(name, arguments): &(&str, Value)| json!({ "id": "", "function": { "name": name, "arguments": arguments } });
    build_completion(json!({ "role": "assistant", "tool_calls": tool_calls.iter().map(build_call).collect::<Value>() }))
}

#[test]
fn tool_loop_ends_when_the_verdict_is_complete() {
    let (github, provider, app) = start_fixture(3, "ok");
    provider.intercept_requests(|request, _| {
        let classify = ("classify_issue", json!({ "category": "bug" }));
        let label = ("add_label", json!({ "label": "UI" }));
        let comment = ("comment_on_issue", json!({ "body": "Hello" }));
        match request.body["messages"].as_array().unwrap().len() {
            _ if messages_contain(request, "Issue #3") => build_tool_calls(&[
                classify,
                ("suggest_labels", json!({ "labels": [] })),
                ("draft_reply", json!({ "reply": "Hi" })),
            ]),
            _ if messages_contain(request, "Issue #1") => build_tool_calls(&[classify]),
            2 => build_tool_calls(&[label, comment]),
            _ => build_tool_calls(&[classify]),
        }
    });
    app.run_expecting_success("run acme/widget --protocol tools");
    let decisions = app.read_receipts("decision");
    assert_eq!(decisions.iter().map(|decision| &decision["usage"][0]["requests"]).collect::<Vec<_>>(), [1, 2, 5]);
    assert_eq!(
        (&decisions[1]["labels"], &app.read_receipt_text(&decisions[1])["reply"], github.count_writes()),
        (&json!(["ui"]), &json!("Hello"), 0)
    );
    let second_round = &app.run_json("show 2 --exchange")["calls"][1]["request"]["messages"];
    assert_contains(&second_round[3].to_string(), "needs_confirmation");
    assert_eq!(second_round[3]["tool_call_id"].as_str().unwrap().len(), 9);
}

#[test]
fn no_secret_is_sent_or_stored() {
    let (github, provider, app) = start_fixture(1, "echo,moved,ok");
    let secret = format!("ghp_{}", "a1B2".repeat(9));
    let other_server = FakeProvider::new();
    github.edit_issue(1, json!({ "title": format!("Crash with {secret}"), "body": format!("token {secret}") }));
    let url = other_server.url.clone();
    provider.intercept_requests(move |request, default_handler| match request.body["model"].as_str().unwrap() {
        "echo" => Reply::new(500, json!({ "error": request.headers["authorization"] })),
        "moved" => Reply::new(307, "").with_header("location", &url),
        _ => default_handler(),
    });
    let output = app.run_expecting_status(0, "run acme/widget") + &app.read_ledger_directory();
    assert!([&secret, "model-key-for-tests", "github-token-for-tests"].iter().all(|secret| !output.contains(secret)));
    assert_eq!(extract_column(&app.read_receipts("decision"), "model"), json!(["ok"]));
    assert!(provider.requests().iter().any(|request| request.status == 307));
    assert!(
        provider.requests().iter().all(|request| !messages_contain(request, &secret))
            && other_server.requests().is_empty()
    );
}

#[test]
fn private_text_is_sent_only_to_allowed_providers() {
    let (github, provider, app) = start_fixture(2, "ok");
    github.lock_state().is_private = true;
    assert_contains(&app.run_expecting_status(2, "run acme/widget"), "MODEL_ALLOW_PRIVATE");
    app.run_expecting_success("run acme/widget --model builtin,ok --limit 1");
    assert!(provider.requests().is_empty());
    let app = app.with_env("MODEL_ALLOW_PRIVATE", "1");
    app.run_scan();
    assert_eq!(
        ["model", "private"].map(|field| extract_column(&app.read_receipts("decision"), field)),
        [json!(["builtin", "ok"]), json!([true, true])]
    );
}

#[test]
fn short_cooldown_is_reported_and_only_one_issue_falls_back_to_builtin() {
    let (_github, provider, app) = start_fixture(20, "ok,builtin");
    provider.intercept_requests(|request, default_handler| {
        if messages_contain(request, "Issue #18") {
            Reply::new(429, "{}").with_header("retry-after", 2)
        } else {
            default_handler()
        }
    });
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "ok is rate-limited");
    assert_eq!(app.run_json("stats --json")["by_model"]["builtin"]["decisions"], 1);
}

#[test]
fn dollar_budget_is_enforced_and_stats_totals_the_cost() {
    let (_github, provider, app) = start_fixture(5, "ok");
    provider.intercept_requests(|_, default_handler| {
        Reply::new(200, default_handler().body.replace("\"total_tokens\"", "\"cost\":0.02,\"total_tokens\""))
    });
    let app = app.with_env("MODEL_DOLLARS_PER_DAY", "0.05");
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "2 issues left: today's budget is reached");
    let stats = app.run_json("stats --json");
    assert_eq!([&stats["cost"], &stats["budgets"][0]["binds"]], [&json!(0.06), &json!(["dollars", 1.0])]);
}

#[test]
fn check_reports_each_result_and_its_success_ends_a_cooldown() {
    let (github, provider, app) = start_fixture(1, "ok");
    provider.intercept_requests(|_, _| Reply::new(402, json!({ "error": { "message": "Insufficient credits" } })));
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "1 failed");
    github.lock_state().is_read_only = true;
    let output = app.run_expecting_status(1, "check acme/widget acme/missing");
    let results: Vec<_> =
        output.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(results, ["ok acme/widget", "FAILED GITHUB_TOKEN:", "FAILED acme/missing:", "FAILED ok"]);
    provider.clear_interceptor();
    github.lock_state().is_read_only = false;
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "ok has used up its quota");
    app.run_expecting_success("check acme/widget");
    assert_contains(&app.run_scan(), "1 decided");
}

#[test]
fn serve_retries_when_a_cooldown_ends() {
    let (_github, provider, app) = start_fixture(1, "ok");
    provider.intercept_requests(|_, _| Reply::new(503, "{}").with_header("retry-after", 4));
    let _server = app.start_server("serve acme/widget --schedule 0~0~29~2~*");
    assert!(app.read_receipts("decision").is_empty());
    provider.clear_interceptor();
    wait_until(|| app.read_receipts("decision").len() == 1);
    assert_eq!(app.run_expecting_success("log --json --failed-calls").lines().count(), 1);
}
