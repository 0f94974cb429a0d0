//! The checks of `deploy/` that need no hosting service.

use std::{fs, process::Command};

use crate::{docs::run_shell, support::*};

/// Returns the script of the workflow step whose name starts with `name`.
fn read_step_script(name: &str) -> String {
    let workflow = fs::read_to_string(resolve_repo_path("deploy/triage.yml")).unwrap();
    let step = workflow.split_once(&format!("- name: {name}")).unwrap().1.split("\n\n").next().unwrap();
    step.split_once("run:").unwrap().1.trim_start_matches([' ', '|']).into()
}

#[test]
#[ignore = "needs git 2.42"]
fn workflow_commits_only_the_chain_encrypts_the_texts_and_publishes_only_a_public_ledger() {
    let github = FakeGitHub::with_crash_reports(2);
    let app =
        TestApp::with_github(&github).with_env("GITHUB_REPOSITORY", REPO).with_env("ARCHIVE_KEY", "a-long-passphrase");
    assert!(run_shell(&app, "git init --bare origin; mkdir -p 0/kept").status.success());
    let run_workflow = |run_number: u32| {
        let setup_runner = format!(
            "git clone origin clone{run_number}; mkdir {run_number}; cp -a {}/kept {run_number}",
            run_number - 1
        );
        let export_directories = format!("export RUNNER_TEMP=$PWD/{run_number}; cd clone{run_number}");
        let export_files = "export GITHUB_ENV=$RUNNER_TEMP/env GITHUB_OUTPUT=$RUNNER_TEMP/output; touch $GITHUB_OUTPUT";
        let steps = ["Scan", "Keep the ledger", "Keep the cache", "Export"]
            .map(|name| format!("({}\n)", read_step_script(name)));
        let script = format!(
            "{setup_runner}; {export_directories}; {export_files}\n{}\nset -a; . $GITHUB_ENV\n{}",
            read_step_script("Fetch"),
            steps.join("\n")
        );
        let output = run_shell(&app, &script);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        app.read_file(&format!("{run_number}/output")).contains("public=true")
    };
    let read_stdout = |script| String::from_utf8(run_shell(&app, script).stdout).unwrap();

    assert!(run_workflow(1));
    assert_eq!(github.record_statuses(|| assert!(run_workflow(2))), [304; 3]);
    github.edit_issue(1, json!({ "body": "Taken back." }));
    assert!(run_workflow(3));
    assert_eq!(read_stdout("ls 3/kept; grep -rhoa 'step[12]' 3/kept 3/site"), "texts.enc\n");
    assert_eq!(read_stdout("grep -rhoa 'step[12]' 3/ledger/texts | sort -u"), "step1\nstep2\n");
    github.lock_state().is_private = true;
    assert!(!run_workflow(4));
    assert_eq!(
        read_stdout("git -C origin log --format=%s ledger | cut -c1-12"),
        "Checkpoint 4\nCheckpoint 3\nCheckpoint 2\n"
    );
    assert_eq!(read_stdout("git -C origin ls-tree --name-only ledger"), ".gitattributes\n.gitignore\nledger.jsonl\n");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_unit_is_valid() {
    let app = TestApp::new();
    let unit = fs::read_to_string(resolve_repo_path("deploy/triage-ledger.service")).unwrap();
    app.write_file("t.service", unit.replace("/usr/local/bin/triage-ledger", env!("CARGO_BIN_EXE_triage-ledger")));
    let output = Command::new("systemd-analyze").arg("verify").arg(app.resolve_path("t.service")).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !stderr.contains("t.service"), "{stderr}");
}
