//! Corrections, closing, reviewer attribution and undo.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use crate::{gate::start_scanned_app, support::*};

#[test]
fn dry_run_prints_the_writes_that_approval_makes_and_undo_reverts() {
    let (github, _provider, app) = start_scanned_app(2);
    github.lock_state().labels.extend(["P1", "P3"].map(String::from));
    github.lock_state().types = vec!["Bug".into(), "Feature".into()];
    github.edit_issue(1, json!({ "type": "Bug", "labels": ["Bug"] }));
    github.edit_issue(2, json!({ "type": "Bug", "labels": ["Bug", "P3"] }));
    app.delete_cache();
    app.run_scan();
    let flags = "approve 1 --verdict feature --priority 1 --close completed";
    let preview = app.run_expecting_success(&format!("{flags} --dry-run"));
    let expected_writes =
        ["+enhancement", "+P1", "+storage", "-Bug", "-P3", "type Feature instead of Bug", "close as completed"];
    assert_eq!(preview.lines().skip(1).map(str::trim).collect::<Vec<_>>(), expected_writes);
    assert_eq!((app.read_receipts("review").len(), github.count_writes()), (0, 0));

    app.run_expecting_success(&format!("{flags} --by ada --reason It~shipped"));
    let get_issue_fields = || ["labels", "type", "state"].map(|name| github.get_field(2, name));
    assert_eq!(get_issue_fields(), [json!(["enhancement", "P1", "storage"]), json!("Feature"), json!("closed")]);
    let action = &app.read_receipts("action")[0];
    assert_eq!(
        json!(["removed_labels", "type", "closed", "by"].map(|name| &action[name])),
        json!([["Bug", "P3"], "Feature", "completed", "ada"])
    );
    let review = app.run_json("log --json --by ada --kind review");
    assert_eq!(
        app.run_json(&format!("show {} --words", review["seq"])),
        json!({ "comment": null, "reason": "It shipped" })
    );
    assert_eq!(app.run_json("stats --json --by ada")["gate"]["sent"], 1);
    assert_eq!(app.run_json("stats --json --by bo")["gate"]["sent"], 0);

    app.run_expecting_success("undo 1");
    assert_eq!(get_issue_fields(), [json!(["Bug", "P3"]), json!("Bug"), json!("open")]);
    assert_eq!(extract_column(&app.read_receipts("review"), "by"), json!(["ada", MAINTAINER]));
    assert_eq!(app.run_json("stats --json")["gate"]["approved"], 0);
    assert_contains(&app.run_expecting_status(1, "undo 1"), "no review to undo");
}

#[test]
fn duplicate_is_labelled_and_closed_with_the_id_of_its_original() {
    let (github, _provider, app) = start_scanned_app(2);
    assert_contains(&app.run_expecting_status(1, "approve 1 --close duplicate"), "requires the number of the original");
    assert_contains(&app.run_expecting_status(1, "approve 1 --duplicate-of 2"), "of itself");
    app.run_expecting_success("approve 1 --duplicate-of #1 --close duplicate");
    assert_eq!(github.get_labels(2), json!(["duplicate", "storage"]));
    assert_eq!(
        [github.get_field(2, "state_reason"), github.get_field(2, "duplicate_issue_id")],
        [json!("duplicate"), github.get_field(1, "id")]
    );
    assert!(github.lock_state().comments.is_empty());
}

#[test]
fn undo_preserves_and_reports_later_changes_by_maintainers() {
    let (github, _provider, app) = start_scanned_app(1);
    app.run_expecting_success("approve 1 --comment");
    github.set_label(1, MAINTAINER, "storage", false);
    github.set_label(1, MAINTAINER, "storage", true);
    let posted_body = github.lock_state().comments[0]["body"].as_str().unwrap().to_string();
    github.lock_state().comments[0]["body"] = json!(format!("Sorry! {posted_body}"));
    let output = app.run_expecting_success("undo 1");
    for phrase in ["someone added storage again", "someone edited the comment"] {
        assert_contains(&output, phrase);
    }
    assert_eq!((github.get_labels(1), github.lock_state().comments.len()), (json!(["storage"]), 1));
}

#[test]
fn delete_that_returns_404_succeeds_only_if_the_target_is_absent() {
    let (github, _provider, app) = start_scanned_app(1);
    app.run_expecting_success("approve 1 --labels ui");
    github.intercept_requests(
        |request, default_handler| if request.method == "DELETE" { Reply::new(404, "{}") } else { default_handler() },
    );
    assert_contains(&app.run_expecting_status(1, "undo 1"), "the change was not applied");
    github.intercept_requests(|request, default_handler| {
        let reply = default_handler();
        if request.method == "DELETE" { Reply::new(404, "") } else { reply }
    });
    app.run_expecting_success("undo 1");
    assert_eq!(extract_column(&app.read_receipts("action"), "event"), json!(["sent", "failed", "sent"]));
}

#[test]
fn undo_by_issue_name_finds_the_review_of_a_superseded_decision() {
    let (github, _provider, app) = start_scanned_app(1);
    app.run_expecting_success("approve 1 --labels= --comment --ask");
    github.add_comment(1, REPORTER, "It is version 2.");
    assert_contains(&app.run_scan(), "1 decided");
    app.run_expecting_success("undo acme/widget#1");
    assert_eq!(github.get_labels(1), json!([]));
}

#[test]
fn retry_retains_the_original_and_its_undo_reports_the_earlier_partial_write() {
    let (github, _provider, app) = start_scanned_app(2);
    github.intercept_requests(
        |request, default_handler| if request.method == "PATCH" { Reply::new(403, "{}") } else { default_handler() },
    );
    assert_contains(
        &app.run_expecting_status(1, "approve 1 --verdict bug --duplicate-of 1 --close duplicate"),
        "GitHub rejected the request (403",
    );
    github.clear_interceptor();
    let app = app.with_env("LEDGER_TOKEN", ACCESS_TOKEN);
    let server = app.start_server("serve acme/widget");
    assert_eq!(server.post("/api/reviews", json!({ "reviews": [{ "decision": 1, "retry": true }] })).status, 200);
    wait_until(|| app.read_receipts("action").len() == 2);
    assert_eq!(github.get_field(2, "duplicate_issue_id"), github.get_field(1, "id"));
    drop(server);
    assert_contains(&app.run_expecting_success("undo 1"), "undo again");
    app.run_expecting_success("undo 1");
    assert_eq!([github.get_labels(2), github.get_field(2, "state")], [json!([]), json!("open")]);
}

#[test]
fn label_restored_by_undo_counts_as_neither_a_question_nor_maintainer_activity() {
    let github = FakeGitHub::with_crash_reports(2);
    github.set_label(1, REPORTER, "Bug", true);
    github.set_label(2, MAINTAINER, "needs-info", true);
    github.add_comment(2, REPORTER, "It is version 2.");
    let app = TestApp::with_github(&github);
    app.run_scan();
    assert_eq!(app.list_lanes(), "1 new, 2 answered");
    app.run_expecting_success("approve acme/widget#1 --verdict feature");
    app.run_expecting_success("approve acme/widget#2");
    app.run_expecting_success("undo acme/widget#1 acme/widget#2");
    app.run_scan();
    assert_eq!([github.get_labels(1), github.get_labels(2)], [json!(["Bug"]), json!(["needs-info"])]);
    assert_eq!(app.list_lanes(), "1 new, 2 answered");
}

#[test]
fn api_records_the_reviewer_and_an_immediate_undo_sends_nothing() {
    let (github, _provider, app) = start_scanned_app(3);
    let app = app.with_env("LEDGER_TOKENS", &format!("ada:other, bo:{ACCESS_TOKEN}"));
    let server = app.start_server("serve acme/widget");
    let post_reviews = |fields: Value| server.post("/api/reviews", json!({ "reviews": fields }));
    post_reviews(
        json!([{ "decision": 1, "approve": true }, { "decision": 2, "approve": true, "shown": { "labels": ["storage"] } }]),
    );
    post_reviews(json!([{ "decision": 1, "undo": true }, { "decision": 3, "until": "7d" }]));
    assert_eq!(post_reviews(json!([{ "decision": 3, "approve": true, "dismiss": true }])).status, 422);
    wait_until(|| app.read_receipts("action").len() == 1);
    assert_eq!((github.get_labels(3), github.get_labels(2), github.count_writes()), (json!([]), json!(["storage"]), 1));
    let reviews = app.read_receipts("review");
    assert_eq!(extract_column(&reviews, "event"), json!(["approved", "approved", "undone", "snoozed"]));
    assert!(reviews.iter().all(|review| review["by"] == "bo" && review["via"] == "api"));
    assert_eq!(app.list_lanes(), "1 snoozed, 2 settled, 3 new");
}

/// The issue's expected state on the forge, computed only from users' edits and the receipts.
#[derive(Default)]
struct ExpectedIssue {
    labels: BTreeSet<String>,
    comment_count: usize,
    is_closed: bool,
    /// The labels whose latest change by the maintainer was an addition, and those where it was a removal.
    added_by_maintainer: BTreeSet<String>,
    removed_by_maintainer: BTreeSet<String>,
    applied_action_count: usize,
}

impl ExpectedIssue {
    fn apply_new_actions(&mut self, app: &TestApp, trace: &str) {
        let receipts = parse_json_lines(&app.read_ledger());
        for action in app.read_receipts("action").into_iter().skip(self.applied_action_count) {
            self.applied_action_count += 1;
            let review = &receipts[action["review"].as_u64().unwrap() as usize - 1];
            let is_undo = review["event"] == "undone";
            let is_chosen_by_reviewer = review["chosen"] == true;
            let get_label_names =
                |field: &str| serde_json::from_value::<Vec<String>>(action[field].clone()).unwrap_or_default();
            for label in get_label_names("labels") {
                assert!(
                    !self.removed_by_maintainer.remove(&label) || is_chosen_by_reviewer,
                    "{label} was added again: {trace}"
                );
                assert!(self.labels.insert(label), "{trace}");
            }
            for label in get_label_names("removed_labels") {
                assert!(
                    !self.added_by_maintainer.remove(&label) || is_chosen_by_reviewer,
                    "{label} was removed: {trace}"
                );
                assert!(self.labels.remove(&label), "{trace}");
            }
            if action["url"].is_string() {
                self.comment_count = if is_undo { self.comment_count - 1 } else { self.comment_count + 1 };
            }
            self.is_closed = action["closed"].is_string() || (self.is_closed && action["reopened"] != true);
        }
    }
}

fn run_random_scenario(seed: u64) -> usize {
    let (github, _provider, app) = start_scanned_app(1);
    let mut rng = fastrand::Rng::with_seed(seed);
    let fault = Arc::new(Mutex::new(None));
    let next_fault = fault.clone();
    github.intercept_requests(move |request, default_handler| {
        if request.method == "GET" {
            return default_handler();
        }
        match next_fault.lock().unwrap().take() {
            Some("rejected") => Reply::new(403, "{}"),
            Some("response lost") => {
                default_handler();
                Reply::new(502, "")
            }
            _ => default_handler(),
        }
    });
    let mut expected = ExpectedIssue::default();
    let mut trace = format!("seed {seed}");
    for step in 0..12 {
        let label = rng.choice(["Bug", "enhancement", "storage", "ui"]).unwrap();
        match rng.u8(..6) {
            0 | 1 => {
                let is_set = !expected.labels.remove(label);
                github.set_label(1, MAINTAINER, label, is_set);
                if is_set {
                    expected.labels.insert(label.into());
                }
                let (inserted_into, removed_from) = if is_set {
                    (&mut expected.added_by_maintainer, &mut expected.removed_by_maintainer)
                } else {
                    (&mut expected.removed_by_maintainer, &mut expected.added_by_maintainer)
                };
                inserted_into.insert(label.into());
                removed_from.remove(label);
                trace += &format!("; the maintainer sets {label} to {is_set}");
            }
            2 => {
                github.add_comment(1, "bystander", "Me too.");
                expected.comment_count += 1;
                app.run_scan();
            }
            _ => {
                *fault.lock().unwrap() = rng.choice([None, None, Some("rejected"), Some("response lost")]).unwrap();
                app.write_file("reply.txt", format!("Reply {step}"));
                let flags =
                    rng.choice(["", " --verdict feature", " --comment-file reply.txt", " --close completed"]).unwrap();
                let is_approved = app.run_expecting_success("pending --lane settled --json").contains("approved")
                    || expected.is_closed;
                let command_line = if is_approved { "undo 1".into() } else { format!("approve 1{flags}") };
                trace += &format!("; `{command_line}` with {:?}", fault.lock().unwrap());
                let output = app.build_command(&command_line).output().unwrap();
                assert!(matches!(output.status.code(), Some(0..=2)), "{trace}: {output:?}");
                expected.apply_new_actions(&app, &trace);
            }
        }
        let labels: BTreeSet<String> = serde_json::from_value(github.get_labels(1)).unwrap();
        let comment_count = github.lock_state().comments.len();
        assert_eq!(
            (&labels, comment_count, github.get_field(1, "state") == "closed"),
            (&expected.labels, expected.comment_count, expected.is_closed),
            "{trace}"
        );
    }
    expected.applied_action_count
}

#[test]
fn forge_state_matches_the_receipts_after_random_approvals_edits_faults_and_undos() {
    // The gate rate-limits its writes, so the scenarios run concurrently.
    let threads: Vec<_> = (0..16).map(|seed| std::thread::spawn(move || run_random_scenario(seed))).collect();
    assert!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>() > 50);
}

#[test]
fn original_that_is_a_closed_duplicate_is_replaced_by_its_own_original() {
    let github = FakeGitHub::with_crash_reports(3);
    github.add_comment(2, MAINTAINER, "Duplicate of #1");
    github.edit_issue(2, json!({ "state": "closed", "state_reason": "duplicate" }));
    let app = TestApp::with_github(&github);
    app.run_scan();
    app.run_expecting_success("approve acme/widget#3 --duplicate-of 2 --close duplicate");
    assert_eq!(app.read_receipts("review")[0]["duplicate_of"], 1);
}
