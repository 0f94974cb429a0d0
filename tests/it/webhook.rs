//! `POST /api/webhook`.

use crate::support::*;

fn deliver_webhook(server: &ChildProcess, secret: &str, payload: Value) -> u16 {
    let signature = format!("sha256={}", sign_payload(secret, &payload));
    server.send_request("/api/webhook", &[("x-hub-signature-256", &signature)], Some(payload)).status
}

fn build_payload(repo: &str, padding_bytes: usize) -> Value {
    json!({ "issue": { "number": 99, "title": "Not to be believed", "body": "x".repeat(padding_bytes) }, "repository": { "full_name": repo } })
}

/// Waits until `server` is idle, and counts the scans since `github` started.
fn count_scans(github: &FakeGitHub, server: &ChildProcess) -> usize {
    wait_until(|| server.get("/healthz").parse_json()["scanning"] == false);
    github.requests().iter().filter(|request| request.path == "/repos/acme/widget/issues").count()
}

#[test]
fn only_a_signed_delivery_for_a_configured_source_starts_a_scan() {
    let github = FakeGitHub::with_crash_reports(1);
    let app = TestApp::with_github(&github);
    assert_eq!(deliver_webhook(&app.start_server("serve"), "", build_payload(REPO, 0)), 404);
    let app = app.with_env("WEBHOOK_SECRET", "hook");
    let server = app.start_server("serve acme/widget");
    assert_eq!(count_scans(&github, &server), 1);
    github.edit_issue(2, build_issue(2, "New", ""));
    assert_eq!(
        [
            deliver_webhook(&server, "wrong", build_payload(REPO, 0)),
            deliver_webhook(&server, "hook", build_payload("acme/other", 0))
        ],
        [401, 202]
    );
    assert_eq!(server.send_request("/api/webhook", &[], Some(build_payload(REPO, 0))).status, 401);
    assert_eq!(count_scans(&github, &server), 1);

    assert_eq!(deliver_webhook(&server, "hook", build_payload("Acme/Widget", 3 << 20)), 202);
    assert_eq!(count_scans(&github, &server), 2);
    assert_eq!(extract_column(&app.read_receipts("decision"), "title"), json!(["Crash on save in case1", "New"]));
}

#[test]
fn burst_causes_few_scans_and_a_delivery_during_a_scan_is_not_lost() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    let app = TestApp::with_github(&github).with_provider(&provider, "ok").with_env("WEBHOOK_SECRET", "hook");
    let server = app.start_server("serve acme/widget");
    assert_eq!(count_scans(&github, &server), 1);
    for _ in 0..200 {
        assert_eq!(deliver_webhook(&server, "hook", build_payload(REPO, 0)), 202);
    }
    assert!((2..=21).contains(&count_scans(&github, &server)));

    let (request_sender, request_receiver) = std::sync::mpsc::channel();
    let (release_sender, release_receiver) = std::sync::mpsc::channel::<()>();
    let release_receiver = std::sync::Mutex::new(release_receiver);
    provider.intercept_requests(move |_, default_handler| {
        let _ = request_sender.send(());
        // Blocks until the test drops `release_sender`.
        let _ = release_receiver.lock().unwrap().recv();
        default_handler()
    });
    for number in [2, 3] {
        github.edit_issue(number, build_issue(number, "New", ""));
        assert_eq!(deliver_webhook(&server, "hook", build_payload(REPO, 0)), 202);
        if number == 2 {
            request_receiver.recv().unwrap();
        }
    }
    drop(release_sender);
    wait_until(|| app.read_receipts("decision").len() == 3);
}

#[test]
fn oversized_payload_is_rejected_before_it_is_read() {
    use std::io::{Read, Write};
    let app = TestApp::new().with_env("WEBHOOK_SECRET", "hook");
    let server = app.start_server("serve");
    let mut stream = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(stream, "POST /api/webhook HTTP/1.1\r\nHost: a\r\nContent-Length: 27000000\r\n\r\n").unwrap();
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}
