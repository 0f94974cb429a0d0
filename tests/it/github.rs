//! Scanning a repository.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

fn list_outcome_events(app: &TestApp) -> Value {
    app.read_receipts("outcome").iter().map(|outcome| json!([outcome["issue_id"], outcome["event"]])).collect()
}

#[test]
fn each_open_item_is_decided_once_newest_first() {
    let github = FakeGitHub::with_crash_reports(5);
    let provider = FakeProvider::new();
    github.edit_issue(2, json!({ "body": null, "user": null }));
    github.edit_issue(3, json!({ "user": { "login": "helper[bot]", "type": "Bot" } }));
    github.edit_issue(4, json!({ "state": "closed" }));
    github.edit_issue(5, json!({ "pull_request": {} }));
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    assert_eq!(app.run_scan(), "3 decided, 1 skipped, 0 failed, 1500 tokens\n");
    let decisions = app.read_receipts("decision");
    assert_eq!(extract_column(&decisions, "issue_id"), json!([5, 2, 1]));
    assert_eq!(decisions[0]["labels"], json!(["Bug", "storage"]));
    assert_eq!(github.count_writes(), 0);
}

#[test]
fn unchanged_scan_gets_three_304s_and_appends_nothing() {
    let github = FakeGitHub::with_crash_reports(230);
    let provider = FakeProvider::new();
    github.lock_state().labels.extend((0..150).map(|index| format!("area{index}")));
    for number in 1..228 {
        github.edit_issue(number, json!({ "state": "closed" }));
    }
    *provider.lock_state() = json!({ "category": "bug", "labels": ["area149"] });
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_scan();
    assert_eq!(app.read_receipts("decision")[2]["labels"], json!(["area149"]));
    let previous_ledger = app.read_ledger();
    assert_eq!(github.record_statuses(|| app.run_scan()), [304; 3]);
    assert_eq!((app.read_ledger(), provider.requests().len()), (previous_ledger.clone(), 3));

    app.delete_cache();
    app.run_scan();
    assert_eq!(app.read_ledger(), previous_ledger);
}

#[test]
fn edited_issue_gets_one_new_decision_and_restored_text_gets_none() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github);
    app.run_scan();
    for body in ["It panics elsewhere.", "It panics at step1.", "It panics at step1."] {
        github.edit_issue(1, json!({ "body": body }));
        app.run_scan();
    }
    assert_eq!(extract_column(&app.read_receipts("decision"), "supersedes"), json!([null, 1]));
    assert_eq!(list_outcome_events(&app), json!([[1, "reverted"]]));
    assert_eq!(app.run_json("pending --json")["seq"], 1);
}

#[test]
fn rename_label_or_model_change_causes_no_new_decision() {
    let github = FakeGitHub::with_crash_reports(2);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github);
    app.run_scan();
    app.run_expecting_success("run https://github.com/ACME/Widget");
    github.lock_state().name = "acme/gadget".into();
    github.edit_issue(1, json!({ "labels": ["ui"] }));
    app.run_scan();
    let app = app.with_provider(&provider, "ok");
    assert_contains(&app.run_expecting_status(0, "run acme/gadget"), "`run --redo`");
    assert_eq!(extract_column(&parse_json_lines(&app.read_ledger()), "event"), json!([null, null, "renamed"]));

    app.run_expecting_success("reject 1");
    assert_contains(&app.run_expecting_success("run acme/gadget --redo"), "1 decided");
    assert_contains(&app.run_expecting_success("run acme/gadget --redo"), "0 decided");
    assert_contains(&app.run_expecting_success("run acme/gadget --redo --issue 2"), "1 decided");
    let decisions = app.read_receipts("decision");
    assert_eq!(decisions[1]["prompt_hash"], decisions[2]["prompt_hash"]);
    assert_contains(&app.run_expecting_success("show acme/gadget#1"), "same prompt");
}

#[test]
fn each_outcome_is_recorded_once() {
    let github = FakeGitHub::with_crash_reports(4);
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.edit_issue(1, json!({ "state": "closed" }));
    github.edit_issue(2, json!({ "labels": ["enhancement"] }));
    github.lock_state().issues.retain(|number, _| *number < 3);
    github.intercept_requests(|request, default_handler| match request.path.as_str() {
        "/repos/acme/widget/issues/4" => Reply::new(301, "{}").with_header("location", ""),
        _ => default_handler(),
    });
    app.run_scan();
    github.edit_issue(1, json!({ "state": "open" }));
    app.run_scan();
    app.delete_cache();
    app.run_scan();
    assert_eq!(
        list_outcome_events(&app),
        json!([[3, "deleted"], [4, "moved"], [1, "closed"], [2, "categorised"], [1, "reopened"]])
    );
    assert_eq!(app.run_json("stats --json")["agreement"], json!({ "agreed": 0, "judged": 1 }));
}

#[test]
fn changes_beyond_the_first_page_and_silent_deletions_are_found() {
    let github = FakeGitHub::with_crash_reports(250);
    let app = TestApp::with_github(&github);
    app.run_scan();
    for number in 100..=250 {
        github.edit_issue(number, json!({ "state": "closed" }));
    }
    github.lock_state().issues.remove(&1);
    assert_contains(&app.run_scan(), "151 outcomes");
    app.delete_cache();
    assert_contains(&app.run_scan(), "1 outcome");
}

#[test]
fn decisions_wait_for_a_complete_fetch_which_resumes_after_a_rate_limit() {
    static REMAINING_REQUEST_COUNT: AtomicUsize = AtomicUsize::new(0);
    let github = FakeGitHub::with_crash_reports(450);
    for number in 3..=450 {
        github.edit_issue(number, json!({ "state": "closed" }));
    }
    github.intercept_requests(|_, default_handler| {
        match REMAINING_REQUEST_COUNT.try_update(SeqCst, SeqCst, |count| count.checked_sub(1)) {
            Ok(_) => default_handler(),
            Err(_) => Reply::new(403, "{}")
                .with_header("x-ratelimit-remaining", 0)
                .with_header("x-ratelimit-reset", 4_000_000_000_u64),
        }
    });
    let app = TestApp::with_github(&github).with_env("GITHUB_TOKEN", "");
    REMAINING_REQUEST_COUNT.store(6, SeqCst);
    assert_contains(&app.run_expecting_status(1, "run acme/widget"), "GITHUB_TOKEN would raise the limit");
    assert_eq!(app.read_ledger(), "");
    let requests = github.record_requests(|| {
        assert_contains(&app.run_expecting_status(1, "run acme/widget"), "rate limit is reached until")
    });
    assert!(requests.is_empty());
    REMAINING_REQUEST_COUNT.store(6, SeqCst);
    let rate_limit_file =
        list_files(&app.resolve_path("ledger/cache")).into_iter().find(|file| file.ends_with("limit"));
    std::fs::remove_file(rate_limit_file.unwrap()).unwrap();
    assert_contains(&app.run_scan(), "2 decided");
}

#[test]
fn server_error_and_short_rate_limit_are_retried() {
    static REQUEST_COUNT: AtomicUsize = AtomicUsize::new(0);
    let github = FakeGitHub::with_crash_reports(1);
    github.intercept_requests(|_, default_handler| match REQUEST_COUNT.fetch_add(1, SeqCst) {
        0 => Reply::new(502, "<html>"),
        2 => Reply::new(429, "{}").with_header("retry-after", 1),
        _ => default_handler(),
    });
    let statuses = github.record_statuses(|| assert_contains(&TestApp::with_github(&github).run_scan(), "1 decided"));
    assert_eq!(statuses[..4], [502, 200, 429, 200]);
}

#[test]
fn rejected_request_names_the_next_step_and_blocks_no_other_repository() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github);
    assert_contains(
        &app.run_expecting_status(2, "run acme/missing acme/widget"),
        "acme/missing: GitHub has no such repository (404): check the name",
    );
    assert_eq!(app.read_receipts("decision").len(), 1);
    github.intercept_requests(|_, _| Reply::new(401, json!({ "message": "Bad credentials" })));
    assert_contains(&app.run_expecting_status(2, "run acme/widget"), "set GITHUB_TOKEN to a valid token");
}

#[test]
fn links_and_redirects_to_another_origin_are_not_followed() {
    let github = FakeGitHub::with_crash_reports(1);
    let other_server = FakeGitHub::with_crash_reports(1);
    let url = other_server.url.clone();
    github.intercept_requests(move |_, default_handler| {
        default_handler().with_header("link", format!("<{url}/repositories/4242/labels>; rel=\"next\""))
    });
    assert_contains(&TestApp::with_github(&github).run_expecting_status(2, "run acme/widget"), "not followed");
    let url = other_server.url.clone();
    github.intercept_requests(move |_, _| {
        Reply::new(301, "{}").with_header("location", format!("{url}/repositories/4242"))
    });
    assert_contains(&TestApp::with_github(&github).run_expecting_status(2, "run acme/widget"), "not followed");
    assert!(other_server.requests().is_empty());
}

#[test]
fn dry_run_lists_issues_and_limit_leaves_the_rest_pending() {
    let github = FakeGitHub::with_crash_reports(3);
    let app = TestApp::with_github(&github);
    assert_eq!(
        app.run_expecting_success("run acme/widget --dry-run --issue 2"),
        "acme/widget#2\tCrash on save in case2\n"
    );
    assert!(!app.resolve_path("ledger/ledger.jsonl").exists());
    assert_contains(&app.run_expecting_status(0, "run acme/widget --limit 1"), "2 issues left");
    assert_contains(&app.run_expecting_status(2, "run acme/widget --issue 9"), "no open issue #9");
}

#[test]
fn unreadable_issue_or_rejected_cursor_does_not_block_the_repository() {
    let github = FakeGitHub::with_crash_reports(150);
    let app = TestApp::with_github(&github);
    github.intercept_requests(|request, default_handler| {
        if request.query.contains_key("page") { Reply::new(422, "{}") } else { default_handler() }
    });
    assert_contains(&app.run_expecting_status(2, "run acme/widget"), "returned status 422");
    github.intercept_requests(
        |request, default_handler| {
            if request.path.ends_with("/150") { Reply::new(403, "{}") } else { default_handler() }
        },
    );
    let requests = github.record_requests(|| assert_contains(&app.run_scan(), "150 decided"));
    let first_listing = requests.iter().find(|request| request.path.ends_with("/issues")).unwrap();
    assert!(!first_listing.query.contains_key("page"));
    github.lock_state().issues.remove(&150);
    github.edit_issue(151, build_issue(151, "New", ""));
    assert!(github.record_statuses(|| assert_contains(&app.run_scan(), "1 decided")).contains(&403));
}

#[test]
fn server_error_for_one_issue_leaves_only_that_issue_in_the_unknown_lane() {
    let github = FakeGitHub::with_crash_reports(2);
    for number in [1, 2] {
        github.set_label(number, REPORTER, "Bug", true);
    }
    github.intercept_requests(|request, default_handler| {
        if request.path.ends_with("/1/events") { Reply::new(502, "{}") } else { default_handler() }
    });
    let app = TestApp::with_github(&github);
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "not fetched yet");
    assert_contains(&app.run_expecting_status(0, "pending"), "1 issue needs you. Also: 1 unknown");
    github.clear_interceptor();
    app.run_scan();
    assert_contains(&app.run_expecting_status(0, "pending"), "2 issues need you.");
}

#[test]
fn only_a_maintainers_label_counts_as_agreement() {
    let github = FakeGitHub::with_crash_reports(3);
    github.set_label(1, REPORTER, "Bug", true);
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.set_label(2, "labeler[bot]", "Bug", true);
    github.set_label(3, MAINTAINER, "Bug", true);
    app.run_scan();
    let stats = app.run_json("stats --json");
    assert_eq!([&stats["agreement"]["judged"], &stats["agreement_in_reviews"]["judged"]], [1, 0]);
}
