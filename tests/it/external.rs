//! Tests against third-party software: a real S3 server and a real encoder.

use std::{fs, process::Command};

use crate::support::*;

/// Spawns `program`, and waits until `port` accepts connections. `arguments` is split at spaces.
pub fn start_service(program: &str, arguments: &str, port: u16) -> ChildProcess {
    spawn_listener(Command::new(program).args(arguments.split(' ')), port)
}

/// Sets the replica of `app` to a bucket at `endpoint`.
pub fn configure_replica(app: TestApp, endpoint: &str) -> TestApp {
    app.with_env("LEDGER_REPLICA", "s3://ledgers/widget")
        .with_env("AWS_ENDPOINT_URL", endpoint)
        .with_env("AWS_ACCESS_KEY_ID", "id")
        .with_env("AWS_SECRET_ACCESS_KEY", "secret")
}

#[test]
#[ignore = "needs SeaweedFS"]
fn real_bucket_is_shared_by_two_instances_and_restores_an_empty_disk() {
    let data_directory = TestApp::new();
    let port = find_free_port();
    let port_flags = ["master", "volume", "filer"]
        .map(|component| format!("-{component}.port={} -{component}.port.grpc={}", find_free_port(), find_free_port()))
        .join(" ");
    data_directory.write_file("s3.json", json!({ "identities": [{ "name": "t", "credentials": [{ "accessKey": "id", "secretKey": "secret" }], "actions": ["Admin", "Read", "Write", "List"] }, { "name": "anonymous", "actions": ["Admin"] }] }).to_string());
    let directory = data_directory.resolve_path("").display().to_string();
    let s3 = start_service(
        "weed",
        &format!(
            "server -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir={directory} -master.telemetry=false -master.volumeSizeLimitMB=64 {port_flags} -s3 -s3.config={directory}s3.json -s3.port={port} -s3.port.grpc={} -s3.port.iceberg=0",
            find_free_port()
        ),
        port,
    );
    let try_put = |path: &str| {
        build_client()
            .put(format!("{}{path}", s3.url))
            .body("")
            .send()
            .is_ok_and(|response| response.status().is_success())
    };
    wait_until(|| try_put("/ledgers"));

    let github = FakeGitHub::with_crash_reports(40);
    let provider = FakeProvider::new();
    github.edit_issue(1, json!({ "body": "swordfish" }));
    let create_instance = || configure_replica(TestApp::with_github(&github).with_provider(&provider, "ok"), &s3.url);
    let old_app = create_instance();
    let new_app = create_instance();
    for mut process in [old_app.spawn_command("run acme/widget"), new_app.spawn_command("run acme/widget")] {
        assert!(process.child.wait().unwrap().success(), "{}{}", old_app.read_file("log"), new_app.read_file("log"));
    }
    let mut approve_process = old_app.spawn_command("approve 1 2 3 --comment");
    wait_until(|| old_app.read_receipts("review").len() == 3);
    new_app.run_expecting_success("approve");
    assert!(approve_process.child.wait().unwrap().success() && github.lock_state().comments.len() == 3);
    assert!(old_app.read_ledger_directory().contains("swordfish"));
    old_app.run_expecting_success("redact acme/widget#1");
    let restored_app = create_instance();
    let requests = provider.record_requests(|| restored_app.run_expecting_success("run acme/widget --dry-run"));
    assert!(
        restored_app.read_ledger().starts_with(&new_app.read_ledger())
            && restored_app.read_ledger() == old_app.read_ledger()
    );
    assert_eq!((restored_app.read_receipts("decision").len(), requests.len()), (40, 0));
    assert_contains(&restored_app.run_expecting_success("verify"), "were redacted");
    assert!(
        !restored_app.read_ledger_directory().contains("swordfish")
            && restored_app.read_ledger_directory().contains("step2.")
    );
}

#[test]
#[ignore = "needs the network, for the encoder"]
fn real_encoder_finds_an_issue_with_no_common_word_and_drops_a_redacted_one() {
    let titles =
        ["The program quits unexpectedly at launch", "Offer a dark colour scheme", "a", "App crashes on startup"];
    let github = FakeGitHub::with_issues((1..).zip(titles).map(|(number, title)| build_issue(number, title, "")));
    let find_first_similar = |app: &TestApp| {
        app.run_scan();
        app.read_receipts("decision")[0]["similar"][0].clone()
    };
    assert_eq!(find_first_similar(&TestApp::with_github(&github)), Value::Null);
    let mut app = TestApp::with_github(&github).with_env("TRIAGE_ENCODER", "minilm");
    app.env.extend(
        std::env::vars().filter(|(name, _)| name.starts_with("SSL_CERT_") || name.to_lowercase().ends_with("_proxy")),
    );
    assert_eq!(find_first_similar(&app), 1);
    let get_embeddings_size = || {
        list_files(&app.resolve_path("ledger/cache"))
            .into_iter()
            .find(|file| file.ends_with("embeddings/minilm"))
            .map(|file| fs::read(file).unwrap().len())
    };
    let previous_size = get_embeddings_size().unwrap();
    app.run_expecting_success("redact acme/widget#1");
    assert_eq!(get_embeddings_size(), Some(previous_size / 4 * 3));
}
