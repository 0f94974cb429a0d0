//! Files as sources.

use crate::support::*;

fn encode_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_format_and_encoding_produces_the_same_decisions() {
    let first_issue = build_issue(1, "Crash: é 保存", "a\r\nb");
    let second_issue = build_issue(2, "Add a theme", "");
    let gh_output = json!([
        { "number": 1, "title": "Crash: é 保存", "body": "a\r\nb", "state": "OPEN", "stateReason": "", "comments": [], "url": first_issue["html_url"] },
        { "number": 2, "title": "Add a theme", "author": { "login": "app/", "is_bot": true }, "url": second_issue["html_url"] },
    ]);
    let formats = [
        format!("{gh_output:#}"),
        format!("[{first_issue}][{second_issue}]"),
        format!("[[{first_issue}],[{second_issue}]]"),
        format!("\r\n{first_issue}\r\n\r\n{second_issue}\r\n{second_issue}\r\n"),
    ];
    let mut results = Vec::new();
    for bytes in formats
        .iter()
        .flat_map(|text| [text.clone().into_bytes(), format!("\u{feff}{text}").into_bytes(), encode_utf16(text)])
    {
        let app = TestApp::new();
        app.write_file("issues.json", bytes);
        app.run_expecting_success("run issues.json");
        results.push(
            ["prompt_hash", "verdict", "repo", "private"]
                .map(|field| extract_column(&app.read_receipts("decision"), field)),
        );
    }
    assert!(results.iter().all(|result| *result == results[0]));
    assert_eq!(results[0][1..], [json!(["feature", "bug"]), json!([REPO, REPO]), json!([true, true])]);
}

#[test]
fn invalid_file_is_rejected_with_its_line_number_before_any_write() {
    let valid_issue = build_issue(1, "Fine", "");
    for (second_line, expected_message) in [
        (json!({ "number": 2, "url": "https://github.com/a/b/issues/2" }).to_string(), "missing field `title`"),
        (json!({ "number": "two", "title": "x" }).to_string(), "invalid type"),
        (json!({ "number": 2, "title": "x" }).to_string(), "pass --repo"),
        (build_issue(2, "x", &"y".repeat((1 << 20) + 1)).to_string(), "limit of 1 MiB"),
        (build_issue(2, &"x".repeat(1025), "").to_string(), "limit of 1,024 characters"),
        ("{\"number\": 2, \"tit".into(), "EOF"),
        ("number,title".into(), "expected"),
    ] {
        let app = TestApp::new();
        app.write_file("issues.jsonl", format!("{valid_issue}\n{second_line}"));
        app.write_file("good.json", valid_issue.to_string());
        let output = app.run_expecting_status(2, "run good.json issues.jsonl");
        assert_contains(&output, expected_message);
        assert_contains(&output, "line 2");
        assert!(!app.resolve_path("ledger").exists());
    }
    assert_contains(
        &TestApp::new().run_expecting_status(2, "run data/missing.json"),
        "neither a file nor a repository",
    );
}

#[test]
fn maximum_title_and_body_are_decided_in_a_small_request() {
    let provider = FakeProvider::new();
    let app = TestApp::new().with_provider(&provider, "ok");
    app.write_file(
        "big.json",
        json!({ "number": 1, "title": "x".repeat(1024), "body": "é".repeat(1 << 19) }).to_string(),
    );
    app.run_expecting_success("run big.json --repo acme/widget --public");
    assert!(provider.requests()[0].body.to_string().len() < 5000);
    assert!(app.run_expecting_success("show 1 --prompt").len() > 1 << 20);
}

#[test]
fn control_characters_are_escaped_and_script_urls_are_dropped() {
    let app = TestApp::new();
    let title = "red \u{1b}[31m\u{9b}\u{202e} one\u{2028}two\u{85}é";
    app.write_file(
        "a.json",
        json!({ "number": 1, "title": title, "body": "\u{1b}]0;x\u{7}", "url": "javascript:alert(1)" }).to_string(),
    );
    app.run_expecting_success("run a.json --repo acme/widget");
    for output in [
        app.read_ledger(),
        app.run_expecting_success("log"),
        app.run_expecting_success("show 1"),
        app.run_expecting_success("pending"),
    ] {
        assert!(
            !output.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{2028}', '\u{85}', '\u{7}']) && output.contains('é'),
            "{output:?}"
        );
    }
    let decision = &app.read_receipts("decision")[0];
    assert_eq!((&decision["title"], &decision["url"]), (&json!(title), &Value::Null));
}

#[test]
fn same_name_on_two_hosts_is_two_repositories() {
    let app = TestApp::new();
    let issues = ["github.com", "gitlab.example"]
        .map(|host| json!({ "number": 1, "title": "Crash", "url": format!("https://{host}/a/b/issues/1") }));
    app.write_file("issues.json", json!(issues).to_string());
    assert_contains(&app.run_expecting_success("run issues.json"), "2 decided");
    assert_contains(&app.run_expecting_success("run issues.json"), "0 decided, 2 skipped");
    assert_contains(&app.run_expecting_success("approve gitlab.example/a/b#1"), "the issue came from a file");
}
