//! Training of the built-in model. The significant words are invented, so no predefined cue matches them.

use crate::support::*;

/// Returns closed, labelled issues. Those that mention `zorp` are UI features, and those with `blick` are storage
/// bugs.
pub fn build_history(issue_count: u64) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let build_example = |number: u64| {
        let (subject, labels) = if number.is_multiple_of(2) {
            ("zorp", ["kind/feature", "ui", "needs:repro"])
        } else {
            ("blick", ["type: Bug", "storage", "wontfix"])
        };
        let noise: Vec<String> = (0..8).map(|_| format!("w{}", rng.u8(..60))).collect();
        let mut example = build_issue(
            number,
            &format!("{subject} {}", noise[0]),
            &format!("### Template heading\nPlease fill in this form.\n{subject} {}", noise.join(" ")),
        );
        example["state"] = json!("closed");
        example["labels"] = json!(labels);
        example
    };
    (1..=issue_count).map(build_example).collect()
}

fn decide_issues(app: &TestApp, issues: &[Vec<Value>], flags: &str) -> Vec<Value> {
    app.write_file("issues.json", json!(issues).to_string());
    app.run_expecting_success(&format!("run issues.json --public{flags}"));
    app.read_receipts("decision")
}

fn build_new_issues() -> Vec<Value> {
    vec![
        build_issue(901, "zorp again", "the zorp"),
        build_issue(902, "blick again", "the blick"),
        build_issue(903, "unheard of", "nothing known"),
    ]
}

#[test]
fn model_learns_categories_and_labels_and_reports_evidence() {
    let app = TestApp::new();
    let second_app = TestApp::new();
    let decisions = decide_issues(&app, &[build_history(60), build_new_issues()], "");
    assert_eq!(extract_column(&decisions[1..], "verdict"), json!(["bug", "feature"]));
    assert_eq!(extract_column(&decisions[1..], "labels"), json!([["type: Bug", "storage"], ["kind/feature", "ui"]]));
    let similar = decisions[2]["similar"].as_array().unwrap();
    assert_eq!(similar.iter().filter(|number| number.as_u64().unwrap().is_multiple_of(2)).count(), 5);
    assert_eq!(app.run_json("show 3 --exchange")["builtin"]["phrases"], json!(["zorp again", "the zorp"]));
    assert_eq!(
        extract_column(&decide_issues(&second_app, &[build_history(60), build_new_issues()], ""), "exchange_hash"),
        extract_column(&decisions, "exchange_hash")
    );
}

#[test]
fn model_does_not_train_on_the_issue_that_it_decides() {
    let decide_with_label = |label: &str| {
        let mut labelled_issue = build_issue(901, "quux", "a quux");
        labelled_issue["labels"] = json!([label]);
        let app = TestApp::new();
        decide_issues(&app, &[build_history(20), vec![labelled_issue]], "");
        app.run_json("show 1 --exchange")
    };
    assert_eq!(decide_with_label("type: Bug"), decide_with_label("kind/feature"));
}

#[test]
fn untrained_model_uses_cues_and_requests_only_missing_information() {
    let issues = vec![
        build_issue(1, "App crashes", "It just dies."),
        build_issue(2, "Export is broken", "Version 1.2. Steps: click export."),
        build_issue(3, "Add a dark theme", "It would be nice to work at night without being blinded."),
        build_issue(4, "How do I set a proxy?", ""),
        build_issue(5, "Typo in the README", ""),
        build_issue(6, "Sync fails and deletes my files", "Data loss in 2.0, when I go offline."),
    ];
    let app = TestApp::new();
    let mut decisions = decide_issues(&app, &[issues], " --categories bug,docs,question,enhancement");
    decisions.reverse();
    assert_eq!(extract_column(&decisions, "verdict"), json!(["bug", "bug", "enhancement", "question", "docs", "bug"]));
    assert_eq!(extract_column(&decisions, "priority"), json!([2, 3, 4, 4, 5, 1]));
    assert_contains(
        app.read_receipt_text(&decisions[0])["reply"].as_str().unwrap(),
        "the version you are using, and the steps",
    );
    assert_eq!(app.read_receipt_text(&decisions[1])["reply"], Value::Null);
}

#[test]
fn only_a_near_copy_of_an_older_issue_is_a_duplicate_in_any_script() {
    let text = "导出包含图片的笔记时程序崩溃，没有任何错误提示";
    let issues = vec![
        build_issue(901, "导出时崩溃", text),
        build_issue(902, "导出时崩溃", text),
        build_issue(903, "导出笔记很慢", "导出需要十分钟"),
        build_issue(904, "zorp", ""),
    ];
    let app = TestApp::new();
    let decisions = decide_issues(&app, &[build_history(20), issues], "");
    assert_eq!(extract_column(&decisions, "duplicate_of"), json!([null, null, 901, null]));
    assert_eq!(extract_column(&decisions[1..], "similar"), json!([[901, 902], [901], []]));
    assert_contains(app.read_receipt_text(&decisions[2])["reply"].as_str().unwrap(), "#901");
}

#[test]
fn model_learns_from_corrections_and_not_from_its_own_decisions() {
    let build_earlier_issues = || {
        vec![
            (1..=12)
                .map(|number| build_issue(number, &format!("frob w{number}"), &format!("the frob v{number}")))
                .collect(),
        ]
    };
    let build_later_issues = || vec![vec![build_issue(50, "frob again", "the frob")]];
    let corrected_app = TestApp::new();
    let unreviewed_app = TestApp::new();
    decide_issues(&corrected_app, &build_earlier_issues(), "");
    corrected_app.run_expecting_success("approve 1 2 3 4 5 6 7 8 9 10 11 12 --verdict docs");
    assert_eq!(decide_issues(&corrected_app, &build_later_issues(), "")[12]["verdict"], "docs");
    decide_issues(&unreviewed_app, &build_earlier_issues(), "");
    decide_issues(&unreviewed_app, &build_later_issues(), "");
    assert_eq!(unreviewed_app.run_json("show 13 --exchange")["builtin"]["learnt_from"], json!({}));
}

#[test]
fn model_defers_to_the_next_model_unless_calibrated_and_confident() {
    for (example_count, expected_models) in
        [(200, json!(["ok", "builtin", "builtin"])), (20, json!(["ok", "ok", "ok"]))]
    {
        let provider = FakeProvider::new();
        let decisions = decide_issues(
            &TestApp::new().with_provider(&provider, "builtin,ok"),
            &[build_history(example_count), build_new_issues()],
            "",
        );
        assert_eq!(extract_column(&decisions, "model"), expected_models);
        assert!(provider.requests().iter().all(|request| !request.body.to_string().contains("fill in this form")));
    }
}

#[test]
fn settings_file_maps_labels_and_model_learns_priority_labels() {
    let app = TestApp::new();
    app.write_file("triage-ledger.toml", "[repos.'acme/widget']\nnever_suggest = ['type: bug']\ncategories.bug = {}\ncategories.design = { labels = ['ui'] }\n");
    let mut examples = build_history(60);
    for example in examples.iter_mut().step_by(2) {
        example["labels"][2] = json!("P0");
    }
    let decisions = decide_issues(&app, &[examples, build_new_issues()], "");
    assert_eq!(extract_column(&decisions[1..], "verdict"), json!(["bug", "design"]));
    assert_eq!(decisions[1]["priority"], 1);
    assert_eq!(decisions[1]["labels"], json!(["P0", "storage"]));
}

#[test]
fn trained_model_is_cached_until_a_maintainer_corrects_it() {
    let github = FakeGitHub::with_issues(build_history(120));
    let app = TestApp::with_github(&github);
    let get_model_name = |number| {
        github.edit_issue(number, build_issue(number, &format!("zorp {number}"), "the zorp"));
        app.run_scan();
        app.run_json(&format!("show acme/widget#{number} --exchange"))["builtin"]["model"].as_str().unwrap().to_string()
    };
    let first_model = get_model_name(901);
    assert_eq!(get_model_name(902), first_model);
    app.run_expecting_success("approve 1 --verdict question");
    assert_ne!(get_model_name(903), first_model);
    let labels = app.run_json("stats --json")["by_label"].clone();
    assert_eq!([&labels["ui"]["precision"], &labels["question"]["recall"]], [1.0, 0.0]);
}
