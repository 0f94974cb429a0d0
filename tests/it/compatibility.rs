//! Data stored by earlier releases stays readable. Each fixture in `tests/data/` has a ledger directory, its
//! replica's objects, and the forge's state at that time in `forge.json`.
//!
//! Commit 19865c8 wrote `v1`. Commit c5cd37d wrote `v0.2.1`, whose issues have these reviews:
//!
//! | Issue | Review |
//! | --- | --- |
//! | 1 | Approved with a comment, and sent |
//! | 2 | Approved with a comment, sent, and undone |
//! | 3 | Snoozed until 2999 |
//! | 4 | Approved with `--ask` and a comment, and sent |
//! | 5 | `UNSENT_APPROVAL`, killed after the forge stored its label and its comment, so it has claims but no action |
//! | 6 | Rejected |
//! | 7, 8 | None |
//!
//! A process stores claims in only one location, so `v0.2.1/directory/claims/` is a copy of issue 5's claims in the
//! replica. The directory omits the lock files, and the `.gitignore` and `.gitattributes` that Git would apply here.

use std::{fs, path::Path, sync::Arc};

use object_store::{ObjectStoreExt, memory::InMemory};
use triage_ledger::{
    ledger::{Ledger, LedgerDirectory, Replica},
    system::clock::Clock,
};

use crate::{replica::block_on, support::*};

const V1_DIRECTORY: &str = "v1/directory";
const V0_2_1_DIRECTORY: &str = "v0.2.1/directory";
const UNSENT_APPROVAL: &str = "approve acme/widget#5 --verdict bug --labels bug --priority 1 --comment-file comment.md";

/// `directory` is relative to `tests/data`.
fn read_files(directory: &str) -> FileContents {
    let root = resolve_repo_path("tests/data").join(directory);
    let get_name = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
    list_files(&root).iter().map(|path| (get_name(path), fs::read(path).unwrap())).collect()
}

fn read_ledger(directory: &str) -> String {
    fs::read_to_string(resolve_repo_path(&format!("tests/data/{directory}/ledger.jsonl"))).unwrap()
}

fn read_forge_state(fixture: &str) -> Value {
    serde_json::from_slice(&fs::read(resolve_repo_path(&format!("tests/data/{fixture}/forge.json"))).unwrap()).unwrap()
}

fn copy_directory(app: &TestApp, directory: &str) {
    for (name, bytes) in read_files(directory) {
        app.write_file(&format!("ledger/{name}"), bytes);
    }
}

fn restore_replica(app: &TestApp, objects: &FileContents) {
    let bucket = Arc::new(InMemory::new());
    for (key, bytes) in objects {
        block_on(bucket.put(&format!("a/{key}").into(), bytes.clone().into()));
    }
    Ledger::new(
        LedgerDirectory(app.resolve_path("ledger")),
        Some(Replica::new(bucket, "a").unwrap()),
        Clock::default(),
    )
    .prepare_for_writes()
    .unwrap();
}

/// Runs `show` on the receipts from `first_shown_seq` on.
fn assert_ledger_opens(app: &TestApp, stored_ledger: &str, first_shown_seq: usize) {
    assert_eq!(app.run_expecting_success("log --json"), stored_ledger);
    assert!(!app.run_expecting_success("verify").contains("Not checked"));
    for receipt in parse_json_lines(stored_ledger).iter().skip(first_shown_seq - 1) {
        app.assert_shows_receipt(receipt);
    }
}

fn start_v1_forge() -> FakeGitHub {
    let github = FakeGitHub::with_issues([]);
    github.lock_state().labels = ["bug", "enhancement", "question"].map(String::from).into();
    github.lock_state().is_private = true;
    github.lock_state().id = parse_json_lines(&read_ledger(V1_DIRECTORY)).last().unwrap()["repo_id"].as_u64().unwrap();
    for item in read_forge_state("v1").as_array().unwrap() {
        let number = item["number"].as_u64().unwrap();
        github.edit_issue(number, build_issue(number, "", ""));
        github.edit_issue(number, item.clone());
        for body in item["comments"].as_array().unwrap() {
            github.add_comment(number, MAINTAINER, body.as_str().unwrap());
        }
    }
    github
}

fn assert_v1_resumes(github: &FakeGitHub, app: &TestApp) {
    let stored_ledger = read_ledger(V1_DIRECTORY);
    assert_ledger_opens(app, &stored_ledger, 500);
    let decision = &parse_json_lines(&app.run_expecting_success("log --json --issue 2 --kind decision"))[0];
    assert_eq!(app.run_json("show acme/widget#2 --words")["reply"], decision["reply"].as_str().unwrap());
    assert_contains(&app.run_expecting_status(1, "show acme/widget#11 --words"), "it was redacted");

    assert_contains(&app.run_scan(), "0 decided");
    assert_contains(github.get_field(11, "body").as_str().unwrap(), "swordfish");
    assert!(!app.read_ledger_directory().contains("swordfish"));
    app.run_expecting_success("approve");
    app.run_expecting_success("approve");
    assert_eq!(extract_column(&github.lock_state().comments, "issue"), json!([1, 10, 12]));
    assert!(app.read_ledger().starts_with(&stored_ledger));
    app.run_expecting_success("verify");
}

#[test]
fn format_1_directory_repeats_no_decision_and_no_write() {
    let github = start_v1_forge();
    let app = TestApp::with_github(&github);
    copy_directory(&app, V1_DIRECTORY);
    assert_v1_resumes(&github, &app);
}

#[test]
fn format_1_replica_repeats_no_decision_and_no_write() {
    let github = start_v1_forge();
    let app = TestApp::with_github(&github);
    restore_replica(&app, &read_files("v1/replica"));
    assert_v1_resumes(&github, &app);
}

/// Keeps the recorded ids and timestamps, which the receipts, the claims and the cache refer to.
fn start_v0_2_1_forge() -> FakeGitHub {
    let recorded = read_forge_state("v0.2.1");
    let get_rows = |name: &str| recorded[name].as_array().unwrap().clone();
    let github = FakeGitHub::with_issues([]);
    let mut state = github.lock_state();
    state.labels = serde_json::from_value(recorded["labels"].clone()).unwrap();
    state.issues = get_rows("issues").into_iter().map(|issue| (issue["number"].as_u64().unwrap(), issue)).collect();
    state.comments = get_rows("comments");
    state.events = get_rows("events");
    drop(state);
    github
}

fn assert_v0_2_1_resumes(github: &FakeGitHub, app: &TestApp) {
    const EXPECTED_LANES: &str = "1 settled, 2 new, 3 snoozed, 4 waiting, 5 settled, 6 settled, 7 new, 8 new";
    // Issue 4 must not become overdue as the fixture ages.
    app.write_file("triage-ledger.toml", "waiting_days = 100000");
    let stored_ledger = read_ledger(V0_2_1_DIRECTORY);
    let stored_receipts = parse_json_lines(&stored_ledger);
    let unsent_review = stored_receipts.last().unwrap();
    assert_ledger_opens(app, &stored_ledger, 1);
    assert_eq!(app.read_receipt_text(unsent_review)["comment"], "Confirmed, thank you.");

    app.run_scan();
    assert_eq!(app.read_ledger(), stored_ledger, "the scan must append no receipt");
    assert_eq!(app.list_lanes(), EXPECTED_LANES);

    // Only the command with the stored `choices_hash` resumes the approval.
    app.write_file("comment.md", "Confirmed, thank you.\n");
    assert_contains(
        &app.run_expecting_status(1, &UNSENT_APPROVAL.replace("--priority 1", "--priority 2")),
        "already approved",
    );
    assert_eq!(app.read_ledger(), stored_ledger, "a different approval must append no receipt");
    app.run_expecting_success(UNSENT_APPROVAL);
    app.run_expecting_success("approve");
    app.run_scan();

    let comments = github.lock_state().comments.clone();
    assert_eq!(github.count_writes(), 0);
    assert_eq!(extract_column(&comments, "issue"), json!([5, 1, 4, 5]));
    let appended_receipts = parse_json_lines(app.read_ledger().strip_prefix(&stored_ledger).unwrap());
    assert_eq!(extract_column(&appended_receipts, "kind"), json!(["action"]));
    let action = app.read_receipts("action").pop().unwrap();
    assert_eq!((&action["event"], &action["review"]), (&json!("sent"), &unsent_review["seq"]));
    assert_eq!(action["url"], comments[3]["html_url"]);
    // These two come from the claims. Without them, `bug` counts as a user's label, and `undo` would not remove it.
    assert_eq!((&action["labels"], &action["last_event"]), (&json!(["bug"]), &json!(1)));
    assert_eq!(app.list_lanes(), EXPECTED_LANES);
    app.run_expecting_success("verify");
}

#[test]
fn release_0_2_1_directory_repeats_no_decision_and_no_write() {
    let github = start_v0_2_1_forge();
    let app = TestApp::with_github(&github);
    copy_directory(&app, V0_2_1_DIRECTORY);
    assert_v0_2_1_resumes(&github, &app);
}

#[test]
fn release_0_2_1_replica_repeats_no_decision_and_no_write() {
    let github = start_v0_2_1_forge();
    let objects = read_files("v0.2.1/replica");
    // A restore copies no claims: the binary reads them from the bucket.
    let s3 = FakeS3::start(objects.clone());
    let app = s3.configure_replica(TestApp::with_github(&github));
    restore_replica(&app, &objects);
    assert_v0_2_1_resumes(&github, &app);
}

#[test]
fn documented_commands_of_release_0_1_0_succeed() {
    let github = FakeGitHub::with_crash_reports(9);
    for number in 1..=3 {
        github.edit_issue(number, json!({ "state": "closed", "labels": ["Bug"] }));
    }
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.write_file("issues.json", r#"[{"number":1,"title":"From a file"}]"#);
    app.write_file("old.jsonl", include_str!("../data/plain-ledger.jsonl"));
    app.run_scan();
    app.write_file("checkpoint.txt", app.run_expecting_success("checkpoint"));
    for command_line in [
        "run acme/widget --dry-run",
        "approve",
        "log --verdict bug --priority 1 --since 7d",
        "log --kind failure --last 20 --json",
    ] {
        assert_eq!(app.run_expecting_success(command_line), "", "{command_line}");
    }
    for (command_line, expected) in [
        ("run issues.json --repo owner/name --public", "1 decided"),
        ("run acme/widget --redo", "0 decided, 6 skipped"),
        ("run acme/widget --redo --issue 4", "1 decided"),
        ("pending", "acme/widget#9"),
        ("approve 1 2", "acme/widget#8: labelled"),
        ("approve 3 --verdict feature --labels ui,storage", "acme/widget#7: approved as feature"),
        ("approve 4 --comment", "issues/6#issuecomment"),
        ("reject 5", "acme/widget#5: rejected"),
        ("log --verdict bug --priority 2 --since 7d", "acme/widget#9"),
        ("show 1", "decision: bug"),
        ("show acme/widget#9 --exchange", "Crash on save in case9"),
        ("stats --model builtin", "0 proposed"),
        ("eval acme/widget --limit 30 --snapshot before.jsonl", "7 issues"),
        ("eval acme/widget --baseline before.jsonl", "7 issues"),
        ("redact acme/widget#9", "the cached text of acme/widget#9"),
        // With the step that CHANGELOG.md gives.
        ("import old.jsonl --repo owner/name --public", "30 imported"),
        ("export site", "50 receipts"),
        ("completions bash", "--checkpoint"),
        ("verify --checkpoint checkpoint.txt", "receipts 1 to 6 are unchanged"),
    ] {
        assert_contains(&app.run_expecting_success(command_line), expected);
    }
    assert_eq!((github.get_labels(7), github.lock_state().comments.len()), (json!(["ui", "storage"]), 1));
}
