//! `log`, `show`, `stats` and `import`.

use crate::{audit::build_chain, support::*};

fn create_synthetic_ledger(receipt_count: usize, mut edit_receipt: impl FnMut(usize, &mut Value)) -> TestApp {
    let build_decision = |index: usize| {
        let mut decision = json!({ "v": 1, "seq": 0, "ts": "2027-01-02T10:00:00Z", "kind": "decision", "repo": REPO, "issue_id": index + 1,
            "verdict": "bug", "priority": 3, "confidence": 0.7, "model": "m", "tokens": 10, "title": "x", "prompt_hash": format!("{index:016x}") });
        edit_receipt(index, &mut decision);
        decision
    };
    let app = TestApp::new();
    app.write_file("ledger/ledger.jsonl", build_chain((0..receipt_count).map(build_decision).collect()));
    app
}

#[test]
fn log_routes_and_stats_match_a_reference_implementation_of_every_filter() {
    let mut rng = fastrand::Rng::with_seed(8);
    let field_values = [
        ("repo", [json!("acme/widget"), json!("Other/Repo")]),
        ("issue_id", [json!(1), json!(12)]),
        ("verdict", [json!("bug"), json!("good idea")]),
        ("priority", [json!(1), json!(4)]),
        ("model", [json!("m"), json!("some/m:free")]),
        ("ts", [json!("2027-01-01T23:59:59Z"), json!("2027-01-02T00:00:00Z")]),
        ("title", [json!("\"verdict\":\"bug\" and more"), json!("Café \"Größe\"")]),
    ];
    let app = create_synthetic_ledger(2500, |_, decision| {
        for (field, values) in &field_values {
            decision[*field] = values[rng.usize(..2)].clone();
        }
    });
    let filters = [
        ("repo", "other/repo", 0, 1),
        ("issue", "1", 1, 0),
        ("verdict", "BUG", 2, 0),
        ("priority", "4", 3, 1),
        ("model", "m", 4, 0),
        ("since", "2027-01-02", 5, 1),
        ("until", "2027-01-01", 5, 0),
        ("text", "CAFÉ \"grö", 6, 1),
    ];
    let all_receipts = parse_json_lines(&app.read_ledger());
    let server = app.start_server("serve");
    for round in 0..20 {
        let selected_filters: Vec<_> = filters
            .iter()
            .enumerate()
            .filter(|(index, _)| *index == round || (round >= 8 && rng.u8(..3) == 0))
            .map(|(_, filter)| filter)
            .collect();
        let mut expected = all_receipts.clone();
        expected.retain(|receipt| {
            selected_filters.iter().all(|(.., field_index, value)| {
                receipt[field_values[*field_index].0] == field_values[*field_index].1[*value]
            })
        });
        let flags: String =
            selected_filters.iter().map(|(name, value, ..)| format!(" --{name} {}", value.replace(' ', "~"))).collect();
        assert!(parse_json_lines(&app.run_expecting_success(&format!("log --json{flags}"))) == expected, "{flags}");
        assert!(
            parse_json_lines(&app.run_expecting_success(&format!("log --json --last 3{flags}")))
                == expected[expected.len().saturating_sub(3)..],
            "{flags}"
        );
        assert_eq!(app.run_json(&format!("stats --json{flags}"))["decisions"], expected.len(), "{flags}");
        let query: String = selected_filters.iter().map(|(name, value, ..)| format!("&{name}={value}")).collect();
        let expected_page: Value =
            expected.iter().rev().filter(|receipt| receipt["seq"].as_u64() < Some(2000)).take(5).cloned().collect();
        assert_eq!(
            server.get(&format!("/api/receipts?limit=5&before=2000&kind={query}")).parse_json()["receipts"],
            expected_page,
            "{query}"
        );
    }
    assert_contains(&app.run_expecting_status(2, "log --since 01/02/2027"), "2027-01-02");
}

#[test]
fn closed_pipe_ends_a_command_without_an_error() {
    let app = create_synthetic_ledger(3000, |_, _| {});
    for line in ["log", "log --json", "pending --all"] {
        let mut process = app.spawn_command(line);
        drop(process.child.stdout.take());
        assert!(process.child.wait().unwrap().success());
    }
    assert_eq!(app.read_file("log"), "");
}

#[test]
fn import_stores_each_line_once_and_stats_reports_repeated_prompts() {
    let app = TestApp::new();
    let log = include_str!("../data/plain-ledger.jsonl");
    app.write_file("old.jsonl", format!("\u{feff}{}\r\n", log.replace('\n', "\r\n")));
    assert_eq!(
        app.run_expecting_success("import old.jsonl --repo acme/widget"),
        "30 imported, 0 already in the ledger\n"
    );
    app.write_file("old.jsonl", format!("{log}{}\n", log.lines().next().unwrap()));
    assert_eq!(
        app.run_expecting_success("import old.jsonl --repo acme/widget"),
        "1 imported, 30 already in the ledger\n"
    );
    let second_decision = &app.read_receipts("decision")[1];
    let expected = json!(["2027-01-02T14:30:15Z", "bug", 0.6, true, true]);
    assert_eq!(app.read_receipt_text(second_decision)["short"], "**Label:** bug  \n**Confidence:** 0.6");
    assert_eq!(
        json!(["ts", "verdict", "confidence", "private", "imported"].map(|field| &second_decision[field])),
        expected
    );
    assert!(!app.read_ledger().contains("unknown"));

    let stats = app.run_json("stats --json");
    assert_eq!(
        (&stats["distinct_prompts"], extract_column(stats["findings"].as_array().unwrap(), "kind")),
        (&json!(15), json!(["repeated_prompt", "flipped_verdict"]))
    );
    assert_contains(
        &app.run_expecting_success("stats"),
        "15 prompts decided more than once: 16 repeats wasted 5991 tokens\n    acme/widget#4492: receipts 1, 16, 31",
    );
    assert_eq!(app.run_expecting_success("log --json --finding repeated_prompt").lines().count(), 31);
    assert_contains(&app.run_expecting_success("show 4c0a5bde71c1"), "Bug (0.6)");
    app.run_expecting_success("verify");
    assert_eq!(app.run_expecting_success("pending --all --json"), "");
}

#[test]
fn invalid_log_is_rejected_entirely_with_its_line_number() {
    let valid_line =
        json!({ "ts": 1.5, "issue_id": 1, "prompt_hash": "ab", "model": "m", "tokens": 1, "verdict": "bug" })
            .to_string();
    for (invalid_line, expected_message) in [
        (valid_line.replace("1.5", "\"soon\""), "`ts`"),
        ("{}".into(), "missing field"),
        (valid_line.replace("bug", &"x".repeat(128 << 10)), "128 KiB"),
    ] {
        let app = TestApp::new();
        app.write_file("old.jsonl", format!("{valid_line}\n\n{invalid_line}"));
        let output = app.run_expecting_status(2, "import old.jsonl");
        assert_contains(&output, "line 3");
        assert_contains(&output, expected_message);
        assert!(!app.resolve_path("ledger").exists());
    }
}

#[test]
fn findings_report_overconfidence_and_a_failing_model() {
    assert_eq!(create_synthetic_ledger(40, |_, _| {}).run_json("stats --json")["findings"], json!([]));
    let app = create_synthetic_ledger(40, |index, receipt| match index {
        ..20 => {
            receipt["confidence"] = json!(0.99);
            receipt["attempts"] = json!([{ "model": "flaky", "outcome": "unavailable" }]);
        }
        _ => {
            *receipt = json!({ "v": 1, "ts": receipt["ts"], "kind": "review", "repo": REPO, "issue_id": index - 19, "event": "approved", "decision": index - 19, "category": if index < 30 { "bug" } else { "docs" } })
        }
    });
    let output = app.run_expecting_success("stats");
    for phrase in [
        "Agreement  50%",
        "flaky mostly fails: 20 of 20",
        "Confidence is uninformative",
        "m is overconfident: it reports 99%, and is correct 50% of the time",
    ] {
        assert_contains(&output, phrase);
    }
}

#[test]
fn show_prints_changes_and_reviews() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "down,html_502,ok");
    app.run_scan();
    assert_contains(&app.run_expecting_success("show 1"), "attempt           down: unavailable");
    github.edit_issue(1, json!({ "body": "Please add it." }));
    provider.lock_state()["category"] = json!("feature");
    app.run_scan();
    app.run_expecting_success("reject 2");
    let history_output = app.run_expecting_success("show https://github.com/acme/widget/issues/1");
    for phrase in [
        "category bug -> feature", "- It panics at step1.", "+ Please add it.", "response          ok: {",
        "review: rejected",
    ] {
        assert_contains(&history_output, phrase);
    }
    assert_contains(&app.run_expecting_status(2, "show abc"), "is not a receipt reference");
}

#[test]
fn import_accepts_whole_numbers_as_floats_and_as_strings() {
    let app = TestApp::new();
    let build_line = |number: Value| {
        format!(
            "{}\n",
            json!({ "ts": 1, "issue_id": number, "prompt_hash": "a", "model": "m", "tokens": number, "verdict": "bug" })
        )
    };
    app.write_file("old.jsonl", [json!(1200.0), json!("450")].map(build_line).concat());
    app.run_expecting_success("import old.jsonl --repo a/b");
    let numbers: Vec<Value> =
        app.read_receipts("decision").iter().map(|receipt| json!([receipt["issue_id"], receipt["tokens"]])).collect();
    assert_eq!(numbers, [json!([1200, 1200]), json!([450, 450])]);
}
