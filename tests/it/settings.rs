//! The precedence of settings, and the errors for invalid ones.

use crate::support::*;

#[test]
fn precedence_is_flag_then_environment_then_dotenv_then_file() {
    let mut app = TestApp::new().with_env("LEDGER_DIR", "");
    let assert_ledger_directory = |app: &TestApp, command_line: &str, directory: &str| {
        assert_contains(&app.run_expecting_status(2, command_line), &format!("no {directory}/ledger.jsonl"))
    };
    assert_ledger_directory(&app, "log", "ledger");
    app.write_file("triage-ledger.toml", "\u{feff}ledger = 'from-file'\r\n");
    assert_ledger_directory(&app, "log", "from-file");
    app.write_file(
        ".env",
        "\u{feff}# note\r\nexport LEDGER_DIR=\"from-dotenv\"\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_ledger_directory(&app, "log", "from-dotenv");
    app = app.with_env("LEDGER_DIR", "from-environment");
    assert_ledger_directory(&app, "log", "from-environment");
    assert_ledger_directory(&app, "log --ledger from-flag", "from-flag");
}

#[test]
fn repository_has_its_own_config_and_line_endings_do_not_change_it() {
    let github = FakeGitHub::with_crash_reports(3);
    github.edit_issue(2, json!({ "pull_request": {} }));
    github.edit_issue(3, json!({ "user": { "login": "helper[bot]" } }));
    let app = TestApp::with_github(&github);
    let settings = "sources = ['acme/widget']\n[repos.'Acme/Widget']\nbots = true\npull_requests = false\ninstructions = '''\nBe kind.\nBe brief.\n'''\ncategories.bug.description = 'It breaks'\n";
    for text in [settings.into(), settings.replace('\n', "\r\n")] {
        app.write_file("triage-ledger.toml", text);
        app.run_expecting_success("run");
    }
    assert_eq!(extract_column(&app.read_receipts("decision"), "issue_id"), json!([3, 1]));
    assert_contains(
        &app.run_expecting_success("show 1 --prompt"),
        "- bug: It breaks\nThe maintainer's instructions:\nBe kind.\nBe brief.\n",
    );
}

#[test]
fn each_invalid_setting_reports_its_cause_and_the_next_step() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let serve_on_used_port = format!("serve --listen {}", listener.local_addr().unwrap());
    for (name, value, command_line, expected_message) in [
        ("X", "", "run", "pass owner/repo"),
        ("X", "", "run widget", "expected owner/name"),
        ("X", "", "run a/b --model gpt", "set MODEL_BASE_URL"),
        ("X", "", "run a/b --categories duplicate", "need one other"),
        ("X", "", "serve --schedule hourly", "write five fields"),
        ("X", "", "serve --schedule 61~*~*~*~*", "write five fields"),
        ("X", "", "serve --schedule 0~0~1~*~1", "set one of them"),
        ("X", "", "serve --schedule 0~0~31~2~*", "choose a day that exists"),
        ("X", "", &serve_on_used_port, "choose another address with --listen"),
        ("X", "", "run a/b --ledger /dev/null/x", "choose another directory"),
        ("PORT", "0", "serve", "set LEDGER_REPLICA, or LEDGER_DIR"),
        ("MODEL_API_KEY", "hunter2", "run a/b", "without MODEL_BASE_URL"),
        ("MODEL_BASE_URL", "http://127.0.0.1:9", "run a/b", "without MODEL_NAME"),
        ("GITHUB_API_URL", "127.0.0.1:9", "run a/b", "starts with https://"),
        ("LEDGER_TOKEN", "hunter2ü", "serve --listen 127.0.0.1:0", "only ASCII"),
        ("LEDGER_TOKENS", "hunter2", "serve --listen 127.0.0.1:0", "name:token"),
        ("TRIAGE_ENCODER", "nowhere", "run a/b", "`minilm`, or a directory"),
        ("LEDGER_REPLICA", "bucket", "run a/b", "s3://bucket/prefix"),
        ("LEDGER_REPLICA", "s3://bucket", "run a/b", "AWS_ACCESS_KEY_ID"),
    ] {
        let output = TestApp::new().with_env(name, value).run_expecting_status(2, command_line);
        assert_contains(&output, expected_message);
        assert!(!output.contains("hunter2"), "{command_line}: {output}");
    }
}

#[test]
fn invalid_settings_file_is_reported_by_line_and_never_quoted() {
    for (name, text, expected_message) in [
        ("triage-ledger.toml", "\napi_key = 'hunter2'".into(), "line 2: unknown field `api_key`"),
        (".env", "A=1\nMODEL_API_KEY='hunter2".into(), "line 2: expected NAME=value"),
        ("triage-ledger.toml", "sources = 'hunter2'".into(), "line 1: `sources` must be a list in square brackets"),
        (".env", "#".repeat((1 << 20) + 1), "limit of 1 MiB"),
    ] {
        let app = TestApp::new();
        app.write_file(name, text);
        let output = app.run_expecting_status(2, "run a/b");
        assert_contains(&output, expected_message);
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn unrelated_dotenv_lines_hide_no_setting() {
    let app = TestApp::new();
    app.write_file(
        ".env",
        "source x.sh\nA=\"open\nB=it's\nLEDGER_DIR=a$b # it's here\nC=\"shut\"\nD=\"x\nLEDGER_DIR=no\n\"\n",
    );
    assert_contains(&app.run_expecting_status(2, "log"), "no a$b/ledger.jsonl");
}

#[test]
fn completions_include_the_flags() {
    assert_contains(&TestApp::new().run_expecting_success("completions bash"), "--checkpoint");
}

#[test]
#[cfg(not(feature = "encoder"))]
fn encoder_setting_without_the_feature_names_the_rebuild_command() {
    assert_contains(
        &TestApp::new().with_env("TRIAGE_ENCODER", "minilm").run_expecting_status(2, "run a/b"),
        "--features encoder",
    );
}
