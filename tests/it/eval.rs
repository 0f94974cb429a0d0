//! `eval`.

use crate::{builtin::build_history, support::*};

#[test]
fn eval_replays_history_with_labels_hidden_and_appends_no_decision() {
    let github = FakeGitHub::with_issues(build_history(60));
    let provider = FakeProvider::new();
    let app =
        TestApp::with_github(&github).with_provider(&provider, "builtin,ok").with_env("MODEL_REQUESTS_PER_DAY", "10");
    let models = parse_json_lines(
        app.run_expecting_status(1, "eval acme/widget --json --snapshot partial.jsonl").lines().next().unwrap(),
    )[0]["models"]
        .clone();
    assert!(!app.resolve_path("partial.jsonl").exists());
    assert!(models[0]["accuracy"].as_f64() > Some(0.8) && models[0]["issues"] == 40, "{models}");
    assert_eq!(
        (&models[1]["issues"], &models[1]["tokens"], &models[1]["confusion"]["feature"]),
        (&json!(10), &json!(5000), &json!({ "bug": 4 }))
    );
    assert_eq!(
        (app.read_ledger().lines().count(), &app.read_receipts("note")[0]["usage"][0]["requests"]),
        (1, &json!(10))
    );
    assert_contains(&app.run_expecting_status(1, "eval acme/widget --model ok"), "budget is reached");
}

#[test]
fn two_models_are_compared_issue_by_issue_and_each_label_is_scored() {
    let github = FakeGitHub::with_issues(build_history(60));
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "builtin,ok");
    let report = app.run_json("eval acme/widget --json --limit 30");
    let comparison = &report["comparisons"][0];
    assert!(
        comparison["only_first_right"].as_u64().unwrap() >= 20 && comparison["p_value"].as_f64().unwrap() < 0.001,
        "{comparison}"
    );
    assert_eq!(
        report["models"][1]["by_label"]["ui"],
        json!({ "proposed": 0, "given": 30, "right": 0, "precision": null, "recall": 0.0 })
    );
    assert_contains(&app.run_expecting_success("eval acme/widget --limit 3"), "not statistically significant");
}

#[test]
fn random_labels_score_no_better_than_random_guessing() {
    let app = TestApp::new();
    let mut examples = build_history(200);
    let mut rng = fastrand::Rng::with_seed(2);
    for example in &mut examples {
        example["labels"] = json!([if rng.bool() { "bug" } else { "feature" }]);
    }
    app.write_file("issues.json", json!(examples).to_string());
    assert!((0.35..0.62).contains(&app.run_json("eval issues.json --json")["models"][0]["accuracy"].as_f64().unwrap()));
    assert!(!app.resolve_path("ledger").exists());
}

#[test]
fn baseline_lists_changes_and_fails_on_a_changed_category() {
    let github = FakeGitHub::with_issues(build_history(8));
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_expecting_success("eval acme/widget --limit 2 --snapshot one.jsonl");
    app.run_expecting_success("eval acme/widget --baseline one.jsonl --snapshot two.jsonl");
    assert_eq!(app.read_file("one.jsonl"), app.read_file("two.jsonl"));
    provider.lock_state()["priority"] = json!(5);
    assert_contains(&app.run_expecting_success("eval acme/widget --baseline one.jsonl"), "#8 priority: 2 -> 5");
    provider.lock_state()["category"] = json!("docs");
    assert_contains(
        &app.run_expecting_status(1, "eval acme/widget --baseline one.jsonl --model ok2"),
        "#4 category: \"bug\" -> \"docs\"",
    );
}

#[test]
fn predictions_file_is_scored() {
    let app = TestApp::new();
    let records =
        json!([{ "id": 1, "predicted": "Bug", "actual": "bug" }, { "id": 2, "predicted": "bug", "actual": "docs" }]);
    for text in [format!("{records:#}"), format!("\u{feff}{}\r\n\r\n{}", records[0], records[1])] {
        app.write_file("predictions.json", text);
        assert_contains(
            &app.run_expecting_success("eval predictions.json"),
            "accuracy  0.500 (95% confidence interval 0.095 to 0.905)",
        );
    }
}
