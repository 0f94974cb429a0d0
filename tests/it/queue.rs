//! Lanes, conversations and replies.

use time::Duration;

use crate::support::*;

#[test]
fn only_issues_without_maintainer_activity_are_new() {
    let github = FakeGitHub::with_crash_reports(8);
    github.set_label(2, REPORTER, "ui", true);
    github.set_label(3, "helper[bot]", "ui", true);
    github.add_comment(3, "bystander", "Same here.");
    github.set_label(4, MAINTAINER, "ui", true);
    github.add_comment(5, MAINTAINER, "Looking.");
    github.edit_issue(6, json!({ "assignees": [{ "login": MAINTAINER }], "labels": ["Bug", "ui"] }));
    github.edit_issue(7, json!({ "author_association": "OWNER" }));
    github.add_comment(8, "Volunteer", "Confirmed.");
    let app = TestApp::with_github(&github);
    app.write_file("triage-ledger.toml", "maintainers = ['@volunteer']");
    app.run_scan();
    assert_eq!(app.list_lanes(), "1 new, 2 new, 3 new, 4 suggested, 5 suggested, 6 settled, 7 suggested, 8 suggested");
    assert_eq!(
        extract_column(&parse_json_lines(&app.run_expecting_success("pending --json")), "issue_id"),
        json!([3, 2, 1])
    );
    let stats = app.run_json("stats --json");
    assert_eq!([&stats["gate"]["unreviewed"], &stats["backlog"]["new"], &stats["backlog"]["suggested"]], [3, 3, 4]);

    assert_eq!(github.record_statuses(|| app.run_scan()), [304; 3]);
}

#[test]
fn unanswered_question_becomes_overdue_and_is_closed_with_a_comment() {
    let github = FakeGitHub::with_issues([]);
    for (number, days_ago) in [(1, 15), (2, 13)] {
        let now = github.lock_state().clock;
        github.lock_state().clock = now - Duration::days(days_ago).whole_seconds();
        github.edit_issue(number, build_issue(number, "Crash", "It dies."));
        github.add_comment(number, MAINTAINER, "Which version?");
        github.set_label(number, MAINTAINER, "needs-info", true);
        github.add_comment(number, "bystander", "Me too.");
        github.lock_state().clock = now;
    }
    let app = TestApp::with_github(&github);
    app.run_scan();
    assert_eq!(app.list_lanes(), "1 overdue, 2 waiting");
    app.write_file(
        "triage-ledger.toml",
        "[repos.'acme/widget']\nwaiting_days = 10\nreplies.overdue = 'Closing for now.'",
    );
    assert_eq!(app.list_lanes(), "1 overdue, 2 overdue");
    assert_contains(&app.run_expecting_status(1, "approve acme/widget#1 --comment"), "add --close not-planned");
    app.write_file("nudge.txt", "Any news?");
    app.run_expecting_success("approve acme/widget#2 --comment-file nudge.txt");
    assert_contains(&app.run_expecting_status(1, "approve acme/widget#2 --comment-file nudge.txt"), "already approved");
    app.run_expecting_success("approve acme/widget#1 --comment --close not-planned");
    assert_eq!([github.get_field(1, "state"), github.get_field(1, "state_reason")], ["closed", "not_planned"]);
    assert_contains(github.lock_state().comments.last().unwrap()["body"].as_str().unwrap(), "Closing for now.");
    assert_eq!(app.list_lanes(), "2 overdue");
}

#[test]
fn only_an_edit_after_the_question_answers_it() {
    let github = FakeGitHub::with_crash_reports(2);
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.edit_issue(1, json!({ "body": "Before." }));
    for number in [1, 2] {
        github.set_label(number, MAINTAINER, "needs-info", true);
    }
    github.edit_issue(2, json!({ "body": "After." }));
    app.run_expecting_success("run acme/widget --dry-run");
    app.run_scan();
    app.delete_cache();
    app.run_scan();
    assert_eq!(app.list_lanes(), "1 waiting, 2 answered");
    assert_eq!(app.read_receipts("decision")[3]["edited_before_question"], true);
}

#[test]
fn answer_is_sent_to_the_model_despite_later_comments_and_survives_a_rejected_read() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    github.set_label(1, MAINTAINER, "needs-info", true);
    github.add_comment(1, REPORTER, "It happens on ZFS.");
    for _ in 0..4 {
        github.add_comment(1, "bystander", "Me too.");
    }
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_scan();
    assert_contains(&provider.requests()[0].body.to_string(), "ZFS");

    github.lock_state().comments.pop();
    github.edit_issue(1, json!({}));
    github.intercept_requests(|request, default_handler| {
        if request.path.ends_with("/1/comments") { Reply::new(403, "{}") } else { default_handler() }
    });
    assert!(github.record_statuses(|| app.run_scan()).contains(&403));
    assert_eq!(app.list_lanes(), "1 answered");
}

#[test]
fn reviewed_issue_stays_settled_and_retains_its_correction() {
    let github = FakeGitHub::with_crash_reports(3);
    let app = TestApp::with_github(&github);
    app.run_scan();
    app.run_expecting_success("approve acme/widget#1 --verdict feature");
    app.run_expecting_success("dismiss acme/widget#2");
    app.run_expecting_success("snooze acme/widget#3 --until 7d");
    assert_eq!(app.list_lanes(), "1 settled, 2 settled, 3 snoozed");
    assert_eq!(app.run_json("stats --json")["agreement"], json!({ "agreed": 0, "judged": 1 }));

    assert_contains(&app.run_expecting_success("run acme/widget --categories bug,feature,security"), "3 decided");
    assert_eq!(app.list_lanes(), "1 settled, 2 settled, 3 snoozed");
    github.edit_issue(1, json!({ "body": "It panics at step1!" }));
    github.add_comment(3, REPORTER, "Any news?");
    app.run_scan();
    assert_eq!(app.list_lanes(), "1 settled, 2 settled, 3 new");
    assert_eq!(app.run_json("pending --all --json --issue 1")["plan"]["category"], "feature");
}

#[test]
fn waiting_label_without_a_timestamp_causes_no_decision() {
    let github = FakeGitHub::with_crash_reports(1);
    github.add_comment(1, REPORTER, "Any news?");
    let app = TestApp::with_github(&github);
    app.run_scan();
    github.set_label(1, MAINTAINER, "needs-info", true);
    github.intercept_requests(|request, default_handler| {
        if request.path.ends_with("/events") {
            Reply::new(429, json!({ "message": "rate limit" })).with_header("retry-after", "600")
        } else {
            default_handler()
        }
    });
    assert!(github.record_statuses(|| assert_contains(&app.run_scan(), "0 decided")).contains(&429));
}

#[test]
fn reply_is_stale_after_a_new_comment() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github);
    app.write_file("reply.txt", "Which version?");
    app.run_scan();
    github.add_comment(1, REPORTER, "It is version 2.");
    assert_contains(&app.run_expecting_status(1, "approve 1 --comment-file reply.txt"), "stale");
    assert_eq!(github.count_writes(), 0);
    assert_contains(&app.run_scan(), "0 decided");
    app.run_expecting_success("approve 1 --comment-file reply.txt");
    assert_eq!(github.lock_state().comments.len(), 2);
}

#[test]
fn flags_and_query_parameters_filter_and_sort_the_queue_identically() {
    let github = FakeGitHub::with_crash_reports(3);
    github.edit_issue(1, json!({ "reactions": { "+1": 9 }, "created_at": "2020-01-01T00:00:00Z" }));
    github.edit_issue(2, json!({ "pull_request": {}, "user": { "login": "Other" }, "reactions": { "+1": 12 } }));
    let app = TestApp::with_github(&github);
    let server = app.start_server("serve acme/widget");
    for (name, value, expected) in [
        ("sort", "upvotes", json!([2, 1, 3])),
        ("sort", "age", json!([1, 2, 3])),
        ("is", "pr", json!([2])),
        ("author", "other", json!([2])),
        ("older", "30d", json!([1])),
        ("lane", "waiting", json!([])),
    ] {
        assert_eq!(
            extract_column(
                &parse_json_lines(&app.run_expecting_success(&format!("pending --json --{name} {value}"))),
                "issue_id"
            ),
            expected,
            "{name}"
        );
        assert_eq!(
            extract_column(
                server.get(&format!("/api/queue?{name}={value}")).parse_json()["receipts"].as_array().unwrap(),
                "issue_id"
            ),
            expected
        );
    }
    for search in
        ["3", "%233", "acme/widget%233", "https://github.com/acme/widget/issues/3%23issuecomment-9", "CASE3+crash"]
    {
        assert_eq!(
            extract_column(
                server.get(&format!("/api/receipts?search={search}")).parse_json()["receipts"].as_array().unwrap(),
                "issue_id"
            ),
            json!([3])
        );
    }
}

#[test]
fn repeated_maintainer_reply_is_saved_and_can_be_posted_by_name() {
    let saved_reply = "Please try the development version, where much of this was rewritten.";
    let github = FakeGitHub::with_crash_reports(7);
    for number in 1..=5 {
        github.add_comment(number, MAINTAINER, &format!("@{REPORTER} {saved_reply}"));
        github.add_comment(number, REPORTER, "Thank you very much, I will try that this evening.");
    }
    let app = TestApp::with_github(&github);
    app.write_file("triage-ledger.toml", "[repos.'acme/widget'.replies]\nforum = 'Please ask in the forum.'");
    app.run_scan();
    let replies = parse_json_lines(&app.run_expecting_success("replies --json"));
    assert_eq!(
        [extract_column(&replies, "text"), extract_column(&replies, "uses")],
        [json!(["Please ask in the forum.", saved_reply]), json!([0, 5])]
    );
    app.run_expecting_success(&format!(
        "approve acme/widget#7 --labels= --reply {}",
        replies[1]["name"].as_str().unwrap()
    ));
    assert!(github.lock_state().comments[10]["body"].as_str().unwrap().starts_with(saved_reply));
    assert_contains(&app.run_expecting_status(1, "approve acme/widget#6 --reply nonsense"), "`replies` lists them");
    let weeks = app.run_json("stats --json")["first_response"].clone();
    assert_eq!(weeks.as_array().unwrap().iter().map(|week| week["answered"].as_u64().unwrap()).sum::<u64>(), 5);
}

#[test]
fn saved_reply_is_drafted_only_for_similar_issues() {
    let saved_reply = "Themes are kept in their own repository, so please report it there.";
    let github = FakeGitHub::with_crash_reports(20);
    for (number, colour) in (21..).zip(["red", "green", "blue", "grey", "pink", "teal"]) {
        github.edit_issue(
            number,
            build_issue(number, &format!("The {colour} theme is unreadable"), "Its contrast is too low."),
        );
    }
    for number in 1..=19 {
        github.add_comment(number, MAINTAINER, "Fixed.");
    }
    for number in 21..=25 {
        github.add_comment(number, MAINTAINER, saved_reply);
    }
    for number in (1..=25).filter(|number| *number != 20) {
        github.edit_issue(number, json!({ "state": "closed" }));
    }
    let app = TestApp::with_github(&github);
    app.run_scan();
    let get_draft = |number: u32| app.run_json(&format!("pending --json --issue {number}"))["reply"].clone();
    assert_eq!(get_draft(26), saved_reply);
    assert_ne!(get_draft(20), saved_reply);
}

#[test]
fn model_drafts_on_request_with_the_thread_and_within_its_budget() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    github.add_comment(1, "bystander", "It happens on ZFS alone.");
    let app = TestApp::with_github(&github);
    app.run_scan();
    let app = app
        .with_provider(&provider, "builtin,ok")
        .with_env("LEDGER_TOKEN", ACCESS_TOKEN)
        .with_env("MODEL_REQUESTS_PER_DAY", "1");
    let server = app.start_server("serve acme/widget");
    assert_eq!(server.post("/api/draft/1", json!({})).parse_json()["reply"], "Thanks. Which version?");
    assert_contains(&server.post("/api/draft/1", json!({})).body, "budget is reached");
    let [request] = &provider.requests()[..] else { panic!() };
    assert_contains(&request.body.to_string(), "ZFS");
    assert_eq!(extract_column(&app.read_receipts("note"), "tokens"), json!([500]));
}
