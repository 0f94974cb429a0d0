//! Runs the examples in the documentation verbatim.

use std::{fs, process::Command};

use crate::support::*;

fn read_code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(resolve_repo_path(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// Runs `script` in the directory and environment of `app`, with the binary on `PATH`.
pub fn run_shell(app: &TestApp, script: &str) -> std::process::Output {
    let binary_directory = std::path::Path::new(env!("CARGO_BIN_EXE_triage-ledger")).parent().unwrap();
    let path = format!("{}:{}", binary_directory.display(), std::env::var("PATH").unwrap());
    Command::new("sh")
        .args(["-ec", script])
        .env_clear()
        .envs(&app.env)
        .env("PATH", path)
        .current_dir(&app.directory)
        .output()
        .unwrap()
}

fn create_app_with_v1_ledger() -> TestApp {
    let app = TestApp::new();
    app.write_file("ledger/ledger.jsonl", fs::read(resolve_repo_path("tests/data/v1/ledger.jsonl")).unwrap());
    app
}

#[test]
#[ignore = "needs jq"]
fn documented_queries_print_the_documented_output() {
    let app = create_app_with_v1_ledger();
    let recipes = read_code_blocks("ledger/README.md", "console");
    assert_eq!(recipes.len(), 10);
    for recipe in recipes {
        let (command, expected_output) = recipe.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
        assert_eq!(
            String::from_utf8(run_shell(&app, &format!("cd ledger; {command}")).stdout).unwrap(),
            expected_output,
            "{command}"
        );
    }
}

#[test]
#[ignore = "needs jq"]
fn documented_query_reports_who_closed_an_issue_and_why() {
    let github = FakeGitHub::with_crash_reports(2);
    let app = TestApp::with_github(&github);
    app.run_scan();
    app.run_expecting_success("approve acme/widget#2 --close not-planned --reason Obsolete --by someone");
    let output = run_shell(&app, &format!("cd ledger; {}", read_code_blocks("ledger/README.md", "sh")[0])).stdout;
    assert_eq!(String::from_utf8(output).unwrap(), "[\"someone\",\"not_planned\"]\nObsolete\n");
}

#[test]
#[ignore = "needs sha256sum"]
fn sed_and_sha256sum_check_agrees_with_verify() {
    let app = create_app_with_v1_ledger();
    let script =
        read_code_blocks("docs/audit.md", "sh").into_iter().find(|script| script.contains("sha256sum")).unwrap();
    app.write_file("checkpoint.txt", app.run_expecting_success("checkpoint"));
    let original_ledger = app.read_ledger();
    for (ledger, is_valid) in [
        (original_ledger.clone(), true),
        (original_ledger.replacen("bug", "bog", 1), false),
        (original_ledger.trim_end().rsplit_once('\n').unwrap().0.to_string() + "\n", false),
    ] {
        app.write_file("ledger/ledger.jsonl", ledger);
        assert_eq!(run_shell(&app, &script).stdout == b"OK\n", is_valid);
        assert_contains(
            &app.run_expecting_status(i32::from(!is_valid), "verify --checkpoint checkpoint.txt"),
            if is_valid { "The checkpoint matches" } else { "FAILED" },
        );
    }
}

#[test]
fn example_settings_load() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = ["OPENROUTER_API_KEY", "GROQ_API_KEY", "GEMINI_API_KEY"]
        .iter()
        .fold(TestApp::with_github(&github), |app, name| app.with_env(name, "k"));
    let examples = [read_code_blocks("docs/settings.md", "toml"), read_code_blocks("docs/models.md", "toml")].concat();
    assert_eq!(examples.len(), 2);
    for example in examples {
        app.write_file("triage-ledger.toml", example);
        assert_contains(&app.run_expecting_success("run acme/widget --dry-run"), "acme/widget#1");
    }
}
