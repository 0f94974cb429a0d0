//! Approving and rejecting. In these ledgers, decision 1 is about the newest issue.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::support::*;

/// Starts the fakes with `issue_count` issues, and scans once.
pub fn start_scanned_app(issue_count: u64) -> (FakeGitHub, FakeProvider, TestApp) {
    let github = FakeGitHub::with_crash_reports(issue_count);
    let provider = FakeProvider::new();
    provider.lock_state()["reply"] = json!("Thanks @everyone <!-- hidden --> ![x](http://t/p.png)");
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_scan();
    (github, provider, app)
}

fn is_post_to(request: &Request, path_suffix: &str) -> bool {
    request.method == "POST" && request.path.ends_with(path_suffix)
}

#[test]
fn approval_adds_labels_and_comments_only_on_request() {
    let (github, _provider, app) = start_scanned_app(2);
    github.edit_issue(2, json!({ "labels": ["ui"] }));
    let ledger = app.resolve_path("ledger/ledger.jsonl");
    github.intercept_requests(move |request, default_handler| {
        let is_reviewed = std::fs::read_to_string(&ledger).unwrap().contains("\"kind\":\"review\"");
        if request.method == "GET" || is_reviewed { default_handler() } else { Reply::new(422, "{}") }
    });
    app.run_expecting_success("approve 1");
    assert_eq!((github.get_labels(2), github.lock_state().comments.len()), (json!(["ui", "Bug", "storage"]), 0));
    app.run_expecting_success("approve 2 --verdict feature --comment");
    assert_eq!(github.get_labels(1), json!(["enhancement", "storage"]));
    let comment = github.lock_state().comments[0]["body"].as_str().unwrap().to_string();
    assert!(comment.starts_with("Thanks @\u{200b}everyone\n\n<!-- triage-ledger "), "{comment:?}");

    assert_contains(&app.run_scan(), "0 failed, 0 tokens\n");
    assert_eq!(extract_column(&app.read_receipts("action"), "event"), json!(["sent", "sent"]));
    let stats = app.run_json("stats --json");
    assert_eq!((&stats["agreement"], &stats["gate"]["sent"]), (&json!({ "agreed": 1, "judged": 2 }), &json!(2)));
    assert_eq!(app.run_expecting_success("pending --json"), "");
}

#[test]
fn edited_closed_or_deleted_issue_is_rejected_as_stale() {
    let (github, _provider, app) = start_scanned_app(3);
    github.edit_issue(3, json!({ "body": "other" }));
    github.edit_issue(2, json!({ "state": "closed" }));
    github.lock_state().issues.remove(&1);
    let output = app.run_expecting_status(1, "approve 1 2 3 99");
    for phrase in ["#3 was edited", "#2 was closed", "#1 was deleted", "no receipt 99"] {
        assert_contains(&output, phrase);
    }
    assert_eq!((app.read_ledger().lines().count(), github.count_writes()), (3, 0));
}

#[test]
fn approval_creates_no_label_and_restores_none_that_a_maintainer_removed() {
    let (github, _provider, app) = start_scanned_app(2);
    assert_contains(&app.run_expecting_status(1, "approve 1 --labels invented"), "not one of the repository's labels");
    github.lock_state().labels.retain(|label| label != "storage");
    github.set_label(2, MAINTAINER, "Bug", true);
    github.set_label(2, MAINTAINER, "Bug", false);
    assert_contains(
        &app.run_expecting_success("approve 1"),
        "Omitted, because a maintainer removed or rejected it: Bug. Omitted, because the label was deleted: storage",
    );
    assert_eq!(github.count_writes(), 0);
}

#[test]
fn rejected_or_removed_label_is_not_proposed_again() {
    let (github, _provider, app) = start_scanned_app(2);
    app.run_expecting_success("reject acme/widget#2");
    app.run_expecting_success("approve 2");
    github.edit_issue(1, json!({ "labels": ["Bug"], "body": "more" }));
    github.edit_issue(2, json!({ "body": "more" }));
    app.run_scan();
    assert_eq!(extract_column(&app.read_receipts("decision")[2..], "labels"), json!([["ui"], ["ui"]]));
}

#[test]
fn review_without_a_token_is_stored_and_never_sent() {
    let (github, _provider, app) = start_scanned_app(2);
    let app = app.with_env("GITHUB_TOKEN", "");
    assert_contains(&app.run_expecting_success("approve 1 --comment"), "Recorded only, and never sent");
    let app = app.with_env("GITHUB_TOKEN", "now-there-is-one").with_env("LEDGER_TOKEN", ACCESS_TOKEN);
    assert_eq!(app.run_expecting_success("approve"), "");
    assert_contains(&app.run_expecting_status(1, "approve 1"), "already approved");

    // Reviews are sent oldest first, so the action for a later review shows that the sender skipped this one.
    let server = app.start_server("serve acme/widget");
    assert_eq!(server.post("/api/reviews", json!({ "reviews": [{ "decision": 2, "approve": true }] })).status, 200);
    wait_until(|| !app.read_receipts("action").is_empty());
    assert_eq!(extract_column(&app.read_receipts("review"), "send"), json!([false, true]));
    assert_eq!(extract_column(&app.read_receipts("action"), "decision"), json!([2]));
    assert_eq!((github.get_labels(2), github.count_writes()), (json!([]), 1));
}

#[test]
fn comment_is_posted_once_despite_concurrent_approvals_and_a_500() {
    let (github, _provider, app) = start_scanned_app(1);
    github.intercept_requests(|request, default_handler| {
        let reply = default_handler();
        if is_post_to(request, "comments") { Reply::new(500, "") } else { reply }
    });
    app.write_file("reply.txt", "\u{feff}Thanks, @friend\r\n");
    for mut process in [(); 3].map(|()| app.spawn_command("approve 1 --comment-file reply.txt")) {
        process.child.wait().unwrap();
    }
    assert_eq!(
        (github.lock_state().comments.len(), app.read_receipts("review").len(), app.read_receipts("action").len()),
        (1, 1, 1)
    );
    assert_eq!(app.read_receipt_text(&app.read_receipts("review")[0])["comment"], "Thanks, @friend");
}

#[test]
fn marker_copied_by_another_user_is_ignored() {
    let (github, _provider, app) = start_scanned_app(1);
    let marker = format!("<!-- triage-ledger 2 {} -->", &app.run_expecting_success("checkpoint")[2..18]);
    github.add_comment(1, "stranger", &marker);
    app.run_scan();
    app.run_expecting_success("approve 1 --comment");
    assert_contains(github.lock_state().comments[1]["body"].as_str().unwrap(), &marker);
}

#[test]
fn killed_batch_is_revalidated_and_resumed_by_approve_but_not_by_a_scan() {
    let (github, _provider, app) = start_scanned_app(3);
    let is_posted = Arc::new(AtomicBool::new(false));
    let handler_is_posted = is_posted.clone();
    github.intercept_requests(move |request, default_handler| {
        let reply = default_handler();
        if is_post_to(request, "comments") && !handler_is_posted.swap(true, SeqCst) {
            std::thread::sleep(std::time::Duration::from_secs(60));
        }
        reply
    });
    let process = app.spawn_command("approve 1 2 3 --comment --labels=");
    wait_until(|| is_posted.load(SeqCst));
    drop(process);
    github.edit_issue(2, json!({ "state": "closed" }));
    app.run_scan();
    assert_eq!(github.lock_state().comments.len(), 1);
    assert_contains(&app.run_expecting_status(1, "approve"), "#2 was closed");
    assert_eq!(extract_column(&app.read_receipts("action"), "event"), json!(["sent", "stale", "sent"]));
    assert_eq!(extract_column(&github.lock_state().comments, "issue"), json!([3, 1]));
}

#[test]
fn write_rejected_by_github_is_recorded_and_can_be_approved_again() {
    let (github, _provider, app) = start_scanned_app(1);
    github.intercept_requests(|request, default_handler| {
        if request.method == "POST" {
            Reply::new(403, json!({ "message": "Resource not accessible" }))
        } else {
            default_handler()
        }
    });
    assert_contains(&app.run_expecting_status(1, "approve 1"), "may read and write issues");
    assert_eq!(app.list_lanes(), "1 failed");
    github.clear_interceptor();
    app.run_expecting_success("approve 1");
    assert_eq!(extract_column(&app.read_receipts("action"), "event"), json!(["failed", "sent"]));
    assert_eq!(app.list_lanes(), "1 settled");
}

#[test]
fn failing_approval_blocks_no_other_approval() {
    let (github, _provider, app) = start_scanned_app(2);
    github.intercept_requests(
        |request, default_handler| {
            if is_post_to(request, "/2/labels") { Reply::new(500, "") } else { default_handler() }
        },
    );
    assert_contains(&app.run_expecting_status(2, "approve 1 2"), "1 review stored but not sent yet");
    assert_eq!(extract_column(&app.read_receipts("action"), "decision"), json!([2]));
    github.clear_interceptor();
    app.run_expecting_success("approve 1");
    assert_eq!(extract_column(&app.read_receipts("action"), "decision"), json!([2, 1]));
}

#[test]
fn approval_that_differs_from_the_pending_one_is_rejected_and_sends_nothing() {
    let (github, _provider, app) = start_scanned_app(2);
    app.write_file("a.txt", "Wrong text");
    app.write_file("b.txt", "Right text");
    github.intercept_requests(
        |request, default_handler| if request.method == "GET" { default_handler() } else { Reply::new(401, "{}") },
    );
    let stored_approval = "approve 1 --comment-file a.txt --labels ui --verdict feature --close completed";
    assert_contains(&app.run_expecting_status(2, stored_approval), "rejected the token (401)");
    github.clear_interceptor();
    let write_count = github.count_writes();
    for (old, new) in [
        ("a.txt", "b.txt"),
        (" ui", " ui,storage"),
        (" ui", " wontfix"),
        ("feature", "bug"),
        (" --verdict feature", ""),
        (" --labels ui", ""),
        ("completed", "not-planned"),
        ("--close completed", "--ask"),
        ("--close", "--priority 2 --close"),
        ("--close", "--dry-run --close"),
    ] {
        assert_contains(&app.run_expecting_status(1, &stored_approval.replace(old, new)), "already approved");
    }
    assert_eq!(github.count_writes(), write_count);
    app.run_expecting_success(stored_approval);
    assert_eq!((github.get_field(2, "state"), app.read_receipts("review").len()), (json!("closed"), 1));
}

#[test]
fn maintainer_change_during_a_failing_write_is_not_recorded_in_the_action() {
    let (github, _provider, app) = start_scanned_app(1);
    github.intercept_requests(
        |request, default_handler| if request.method == "GET" { default_handler() } else { Reply::new(503, "") },
    );
    assert_contains(&app.run_expecting_status(2, "approve 1 --labels ui,storage"), "status 503");
    github.clear_interceptor();
    github.set_label(1, "colleague", "ui", true);
    app.run_expecting_success("approve");
    assert_eq!(app.read_receipts("action")[0]["labels"], json!(["storage"]));
    app.run_expecting_success("undo 1");
    assert_eq!(github.get_labels(1), json!(["ui"]));
}

#[test]
fn write_applied_with_one_token_is_not_repeated_with_another() {
    let (github, _provider, app) = start_scanned_app(1);
    github.intercept_requests(|request, default_handler| {
        let reply = default_handler();
        if is_post_to(request, "comments") { Reply::new(503, "") } else { reply }
    });
    let process = app.spawn_command("approve 1 --labels ui --comment");
    wait_until(|| github.lock_state().comments.len() == 1);
    drop(process);
    github.clear_interceptor();
    let app = app.with_env("GITHUB_TOKEN", REPORTER);
    app.run_expecting_success("approve");
    assert_eq!((github.lock_state().comments.len(), &app.read_receipts("action")[0]["labels"]), (1, &json!(["ui"])));
}

#[test]
fn priority_adds_no_distant_label_and_preserves_a_severity_label() {
    let (github, _provider, app) = start_scanned_app(1);
    github.lock_state().labels.extend(["urgent", "severity: major"].map(String::from));
    github.edit_issue(1, json!({ "labels": ["severity: major"] }));
    let preview_priority =
        |priority: u8| app.run_expecting_success(&format!("approve 1 --labels= --dry-run --priority {priority}"));
    assert_eq!(preview_priority(1).lines().skip(1).map(str::trim).collect::<Vec<_>>(), ["+urgent"]);
    assert_contains(&preview_priority(5), "nothing to write\n    The repository has no label for priority 5");
}

#[test]
fn decisions_from_a_file_are_sent_only_after_a_github_scan() {
    let github = FakeGitHub::with_crash_reports(2);
    let app = TestApp::with_github(&github);
    app.write_file("issues.json", json!(github.lock_state().issues.values().collect::<Vec<_>>()).to_string());
    app.run_expecting_success("run issues.json --public");
    assert_contains(&app.run_expecting_success("approve 1 --labels ui"), "came from a file");
    app.run_scan();
    github.lock_state().name = "acme/gadget".into();
    assert_contains(&app.run_expecting_success("run acme/gadget"), "0 decided");
    app.run_expecting_success("approve 2 --labels ui");
    assert_eq!([github.get_labels(1), github.get_labels(2)], [json!(["ui"]), json!([])]);
}
