//! `verify`, checkpoints, corruption, redaction and the stored format.

use std::fs;

use triage_ledger::ledger::{self, LedgerDirectory};

use crate::support::*;

fn scan_crash_reports(issue_count: u64) -> (FakeGitHub, TestApp) {
    let github = FakeGitHub::with_crash_reports(issue_count);
    let app = TestApp::with_github(&github);
    app.run_scan();
    (github, app)
}

/// Recomputes `seq` and `prev` of each receipt, and returns a ledger whose chain is valid.
pub fn build_chain(receipts: Vec<Value>) -> String {
    let mut prev = "0".repeat(64);
    let mut ledger = String::new();
    for (mut receipt, seq) in receipts.into_iter().zip(1_u32..) {
        receipt["seq"] = json!(seq);
        receipt["prev"] = json!(prev);
        let line = format!("{receipt}\n");
        prev = compute_sha256(&line);
        ledger.push_str(&line);
    }
    ledger
}

#[test]
fn hashes_match_the_documented_format() {
    let (_github, app) = scan_crash_reports(2);
    let ledger = app.read_ledger();
    let second_decision = &app.read_receipts("decision")[1];
    let lines: Vec<&str> = ledger.split_inclusive('\n').collect();
    assert_eq!(second_decision["prev"], json!(compute_sha256(lines[0])));
    assert_eq!(
        second_decision["prompt_hash"],
        json!(compute_sha256(app.run_expecting_success("show acme/widget#1 --prompt")))
    );
    assert_eq!(
        second_decision["exchange_hash"],
        json!(compute_sha256(app.run_expecting_success(&format!(
            "show {} --exchange",
            &second_decision["prompt_hash"].as_str().unwrap()[..12]
        ))))
    );
    assert_eq!(app.run_expecting_success("checkpoint"), format!("2 {}\n", compute_sha256(lines[1])));
    assert_eq!(app.read_file("ledger/.gitignore").lines().take(2).collect::<Vec<_>>(), ["/token", "/cache/"]);
    assert_contains(&app.read_file("ledger/.gitattributes"), "/ledger.jsonl -text");
}

#[test]
fn any_changed_byte_is_detected_with_a_checkpoint() {
    let app = TestApp::new();
    let mut rng = fastrand::Rng::with_seed(9);
    let original_ledger = fs::read_to_string(resolve_repo_path("tests/data/v1/ledger.jsonl"))
        .unwrap()
        .split_inclusive('\n')
        .take(4)
        .collect::<String>();
    let directory = LedgerDirectory(app.resolve_path(""));
    app.write_file("ledger.jsonl", &original_ledger);
    let checkpoint = [ledger::read_checkpoint(&directory).unwrap()];
    assert_eq!(ledger::verify_ledger(&directory, &checkpoint).unwrap().corruption, None);
    for offset in 0..original_ledger.len() {
        let mut bytes = original_ledger.clone().into_bytes();
        bytes[offset] ^= rng.u8(1..);
        app.write_file("ledger.jsonl", bytes);
        let corruption = ledger::verify_ledger(&directory, &checkpoint).unwrap().corruption;
        let line = original_ledger.as_bytes()[..offset].split(|byte| *byte == b'\n').count() as u32;
        assert!(
            corruption.as_ref().is_some_and(|corruption| (line..=line + 1).contains(&corruption.line.0)),
            "byte {offset}: {corruption:?}"
        );
    }
}

#[test]
fn corruption_is_reported_at_its_line_in_a_long_ledger() {
    let app = TestApp::new();
    let mut rng = fastrand::Rng::with_seed(4);
    let note = json!({ "v": 1, "ts": "2027-01-02T00:00:00Z", "kind": "note", "message": "x".repeat(60_000) });
    let original_ledger = build_chain(vec![note; 20]);
    for line in 0..19 {
        let mut lines: Vec<&str> = original_ledger.split_inclusive('\n').collect();
        if rng.bool() {
            lines.swap(line, line + 1);
        } else {
            lines.remove(line);
        }
        app.write_file("ledger.jsonl", lines.concat());
        assert_eq!(
            ledger::verify_ledger(&LedgerDirectory(app.resolve_path("")), &[]).unwrap().corruption.unwrap().line.0,
            line as u32 + 1
        );
    }
}

#[test]
fn search_finds_lines_in_every_block_of_a_long_ledger() {
    let app = TestApp::new();
    let build_note = |word: &str, index: usize| {
        let message = format!("İ \"{word}\" №{index}.");
        json!({ "v": 1, "ts": "2027-01-02T00:00:00Z", "kind": "note", "message": message, "url": "x".repeat(90_000) })
    };
    for (word, receipt_count) in [("First", 200), ("Other", 210)] {
        app.write_file(
            "ledger/ledger.jsonl",
            build_chain((1..=receipt_count).map(|index| build_note(word, index)).collect()),
        );
        for index in [1, 199, receipt_count - 3, receipt_count] {
            let output = app.run_expecting_success(&format!("log --json --text {}\"~№{index}.", word.to_uppercase()));
            assert_eq!(extract_column(&parse_json_lines(&output), "seq"), json!([index]));
        }
        assert_eq!(app.run_expecting_success("log --json --text absent"), "");
        assert_eq!(app.run_json("stats --json")["receipts"], receipt_count);
    }
}

#[test]
fn checkpoint_detects_changes_that_keep_the_chain_valid() {
    let (github, app) = scan_crash_reports(3);
    app.write_file("checkpoint.txt", format!("\u{feff}{}\r\n", app.run_expecting_success("checkpoint").trim()));
    let original_ledger = app.read_ledger();
    for forged_ledger in [
        original_ledger.replace("case1", "case9"),
        build_chain(parse_json_lines(&original_ledger)[..2].into()),
        build_chain(parse_json_lines(&original_ledger.replace("case3", "case9"))),
    ] {
        app.write_file("ledger/ledger.jsonl", forged_ledger);
        assert_contains(&app.run_expecting_success("verify"), "Not proved");
        assert_contains(&app.run_expecting_status(1, "verify --checkpoint checkpoint.txt"), "line 3");
    }
    app.write_file("ledger/ledger.jsonl", original_ledger);
    github.edit_issue(4, build_issue(4, "New", ""));
    app.run_scan();
    assert_contains(&app.run_expecting_success("verify --checkpoint checkpoint.txt"), "receipts 1 to 3 are unchanged");
    assert_contains(
        &app.run_expecting_status(2, "verify --checkpoint ledger/ledger.jsonl"),
        "expected a line number and a SHA-256",
    );
    assert_contains(&app.run_expecting_status(2, "verify --ledger nowhere"), "no nowhere/ledger.jsonl");
}

#[test]
fn closed_pipe_does_not_hide_corruption() {
    let (_github, app) = scan_crash_reports(3);
    app.write_file("ledger/ledger.jsonl", app.read_ledger().replace("case2", "case9"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(app.build_command("verify").stdout(writer).status().unwrap().code(), Some(1));
}

#[test]
fn queue_json_escapes_terminal_control_characters() {
    let title = "a\u{9b}31m \u{202e} b";
    let github = FakeGitHub::with_issues([build_issue(1, title, "")]);
    let app = TestApp::with_github(&github);
    app.run_scan();
    assert!(!app.run_expecting_success("pending --json").contains(['\u{9b}', '\u{202e}']));
    assert_eq!(app.run_json("pending --json")["title"], title);
}

#[test]
fn truncated_last_line_is_quarantined_and_a_complete_one_is_preserved() {
    let (_github, app) = scan_crash_reports(3);
    let original_ledger = app.read_ledger();
    app.write_file("ledger/ledger.jsonl", original_ledger.trim_end());
    assert_eq!(app.run_expecting_success("log --json"), original_ledger);
    app.run_scan();
    assert_eq!(app.read_ledger(), original_ledger);

    app.write_file("ledger/ledger.jsonl", &original_ledger[..original_ledger.len() - 40]);
    assert_contains(&app.run_expecting_status(1, "verify"), "line 3");
    assert_eq!(app.run_expecting_success("log --json").lines().count(), 2);
    assert_contains(&app.run_scan(), "1 decided");
    let note = &app.read_receipts("note")[0];
    let quarantined_text =
        app.read_file(&format!("ledger/{}", note["message"].as_str().unwrap().rsplit(' ').next().unwrap()));
    assert!(original_ledger.lines().last().unwrap().starts_with(&quarantined_text) && quarantined_text.len() > 100);
    app.run_expecting_success("verify");
}

#[test]
fn corruption_or_a_newer_format_blocks_all_writes() {
    let (github, app) = scan_crash_reports(3);
    github.edit_issue(4, build_issue(4, "New", ""));
    let original_ledger = app.read_ledger();
    fs::remove_file(app.resolve_path("ledger/last-seen")).unwrap();
    for (ledger, status, expected_message) in [
        (original_ledger.replace("case3", "case9"), 1, "move that directory away: the ledger is corrupt at line 2"),
        (original_ledger.replace('\n', "\r\n"), 1, "converted the line endings"),
        (build_chain(parse_json_lines(&original_ledger.replace("\"v\":1", "\"v\":2"))), 2, "upgrade triage-ledger"),
    ] {
        app.write_file("ledger/ledger.jsonl", &ledger);
        assert_contains(&app.run_expecting_status(status, "run acme/widget"), expected_message);
        assert_contains(&app.run_expecting_status(status, "reject 1"), expected_message);
        assert_eq!(app.read_ledger(), ledger);
    }
}

#[test]
fn unknown_fields_and_kinds_are_preserved() {
    let (github, app) = scan_crash_reports(1);
    let mut receipts = parse_json_lines(&app.read_ledger());
    receipts[0]["mood"] = json!({ "a": [1] });
    receipts.push(json!({ "v": 1, "ts": "2027-01-02T00:00:00Z", "kind": "weather", "repo": REPO, "issue_id": 1, "tokens": { "odd": true } }));
    let ledger = build_chain(receipts);
    app.write_file("ledger/ledger.jsonl", &ledger);
    fs::remove_file(app.resolve_path("ledger/last-seen")).unwrap();
    assert_eq!(app.run_expecting_success("log --json"), ledger);
    assert_contains(&app.run_expecting_success("log --kind weather"), "weather");
    github.edit_issue(2, build_issue(2, "New", ""));
    assert_contains(&app.run_scan(), "1 decided, 1 skipped");
    assert!(app.read_ledger().starts_with(&ledger));
    let receipts = parse_json_lines(&app.read_ledger());
    app.assert_shows_receipt(&receipts[0]);
    assert_eq!(app.run_json("show 2"), receipts[1]);
    let stats = app.run_json("stats --json");
    assert_eq!([&stats["receipts"], &stats["decisions"], &stats["tokens"]], [3, 2, 0]);
    assert_contains(&app.run_expecting_success("stats"), "3 receipts: 2 decisions");
    assert_contains(&app.run_expecting_success("verify"), "Ledger verified: 3 receipts");
}

#[test]
fn redaction_deletes_every_text_of_an_issue_and_the_chain_still_verifies() {
    let github = FakeGitHub::with_crash_reports(2);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    for body in ["my passphrase is swordfish", "still swordfish"] {
        github.edit_issue(1, json!({ "body": body }));
        app.run_scan();
    }
    assert!(app.read_ledger_directory().contains("swordfish"));
    assert_contains(&app.run_expecting_success("redact acme/widget#1"), "revoke it");
    github.edit_issue(1, json!({ "title": "A new title" }));
    assert_contains(&app.run_scan(), "0 decided, 2 skipped");
    assert!(!app.read_ledger_directory().contains("swordfish"));
    assert_contains(&app.run_expecting_success("verify"), "and 4 were redacted");
    assert_contains(&app.run_expecting_status(1, "show 2 --prompt"), "it was redacted");
    app.run_expecting_success("redact 2");
    assert_eq!(app.read_receipts("note").len(), 1);

    let text_path = format!("ledger/texts/{}", app.read_receipts("decision")[0]["prompt_hash"].as_str().unwrap());
    app.write_file(&text_path, "forged");
    assert_contains(&app.run_expecting_status(1, "verify"), "was changed");
    fs::remove_file(app.resolve_path(&text_path)).unwrap();
    assert_contains(&app.run_expecting_success("verify"), "Not checked: 1 text that this directory does not have");
}

#[test]
fn emptied_ledger_blocks_scans_until_last_seen_is_deleted() {
    let (_github, app) = scan_crash_reports(2);
    app.write_file("ledger/ledger.jsonl", "");
    assert_contains(&app.run_expecting_status(2, "run acme/widget"), "but had 2 receipts");
    assert_eq!(app.read_ledger(), "");
    fs::remove_file(app.resolve_path("ledger/last-seen")).unwrap();
    assert_contains(&app.run_scan(), "2 decided");
}

#[test]
fn format_1_ledger_opens_and_accepts_new_receipts() {
    let app = TestApp::new();
    let stored_ledger = fs::read_to_string(resolve_repo_path("tests/data/v1/ledger.jsonl")).unwrap();
    app.write_file("ledger/ledger.jsonl", &stored_ledger);
    assert_contains(
        &app.run_expecting_success(&format!(
            "verify --checkpoint {}",
            resolve_repo_path("tests/data/v1/checkpoint").display()
        )),
        "no texts/",
    );
    assert_eq!(fs::read_dir(app.resolve_path("ledger")).unwrap().count(), 1);
    assert_eq!(app.run_expecting_success("log --json"), stored_ledger);
    for kind in ["decision", "failure", "review", "action", "outcome", "note"] {
        app.assert_shows_receipt(&app.read_receipts(kind)[0]);
    }
    let github = FakeGitHub::with_crash_reports(4);
    github.edit_issue(1, json!({ "state": "closed" }));
    let app = app.with_env("GITHUB_API_URL", &github.url);
    assert_eq!(app.run_scan(), "1 decided, 2 skipped, 0 failed, 0 tokens\n");
}
