//! The replica, on an in-memory bucket. `external` repeats the main scenario on a real S3 server.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, memory::InMemory};
use triage_ledger::{
    domain::{ModelUsage, Seq, Usage},
    ledger::{self, ClaimResult, Ledger, LedgerDirectory, Note, NoteDetail, Replica},
    system::clock::Clock,
};

use crate::{
    faults::{build_decision, build_decision_with_spending, build_subject},
    support::*,
};

struct AppInstance {
    app: TestApp,
    ledger: Ledger,
}

fn create_instance(bucket: &Arc<InMemory>) -> AppInstance {
    let app = TestApp::new();
    AppInstance {
        ledger: Ledger::new(
            LedgerDirectory(app.resolve_path("ledger")),
            Some(Replica::new(bucket.clone(), "a/b").unwrap()),
            Clock::default(),
        ),
        app,
    }
}

fn restore_instance(bucket: &Arc<InMemory>) -> AppInstance {
    let instance = create_instance(bucket);
    instance.ledger.prepare_for_writes().unwrap();
    assert_eq!(ledger::verify_ledger(&instance.ledger.directory, &[]).unwrap().corruption, None);
    instance
}

/// Runs an object store `request` to completion. Panics if it fails.
pub fn block_on<T>(request: impl Future<Output = object_store::Result<T>>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(request).unwrap()
}

fn list_objects(bucket: &InMemory) -> Vec<object_store::ObjectMeta> {
    block_on(bucket.list(None).try_collect())
}

#[test]
fn concurrent_instances_never_fork_the_ledger_or_decide_twice() {
    let bucket = Arc::default();
    let mut rng = fastrand::Rng::with_seed(12);
    let instances = [restore_instance(&bucket), restore_instance(&bucket)];
    for number in 1..=30 {
        for instance in [rng.usize(..2), rng.usize(..2)].map(|index| &instances[index]) {
            let usage = vec![Usage { provider: "p".into(), requests: 1, tokens: 7, cost: None }];
            let pending = build_decision_with_spending(number, ModelUsage { usage, ..ModelUsage::default() });
            instance.ledger.append(vec![pending], Seq::NONE).unwrap();
        }
    }
    let third = restore_instance(&bucket);
    assert!(instances.iter().all(|instance| third.app.read_ledger().starts_with(&instance.app.read_ledger())));
    assert_eq!(third.app.read_ledger().matches("\"decision\"").count(), 30);
    assert_eq!(third.ledger.read_index().unwrap().sum_usage_today(Clock::default().now())[0].requests, 60);
}

#[test]
fn local_ledger_is_uploaded_packed_and_restored_from_few_objects() {
    let bucket = Arc::default();
    let first = TestApp::new();
    let local_ledger = Ledger::new(LedgerDirectory(first.resolve_path("ledger")), None, Clock::default());
    local_ledger.prepare_for_writes().unwrap();
    local_ledger.append((1..=500).map(build_decision).collect(), Seq::NONE).unwrap();
    let ledger = Ledger::new(
        local_ledger.directory.clone(),
        Some(Replica::new(Arc::<InMemory>::clone(&bucket), "a/b").unwrap()),
        Clock::default(),
    );
    ledger.prepare_for_writes().unwrap();
    for number in (501..600).step_by(5) {
        ledger.append((number..number + 5).map(build_decision).collect(), Seq::NONE).unwrap();
    }
    ledger.prepare_for_writes().unwrap();
    let objects_before = list_objects(&bucket);
    ledger.prepare_for_writes().unwrap();
    assert_eq!(list_objects(&bucket), objects_before);

    // A segment that a pack contains is not fetched.
    block_on(bucket.put(&"a/b/segments/000000000501.jsonl".into(), "unread".into()));
    assert_eq!(restore_instance(&bucket).app.read_ledger(), first.read_ledger());
}

#[test]
fn corrupt_or_foreign_replica_blocks_all_writes() {
    let bucket = Arc::default();
    let other_bucket = Arc::default();
    let own_instance = restore_instance(&bucket);
    let foreign_instance = restore_instance(&other_bucket);
    for number in 1..=3 {
        own_instance.ledger.append(vec![build_decision(number)], Seq::NONE).unwrap();
    }
    foreign_instance.ledger.append(vec![build_decision(9)], Seq::NONE).unwrap();
    let foreign_ledger = Ledger::new(
        foreign_instance.ledger.directory.clone(),
        Some(Replica::new(bucket.clone(), "a/b").unwrap()),
        Clock::default(),
    );
    assert_contains(&foreign_ledger.prepare_for_writes().unwrap_err().to_string(), "differ at line 1");

    block_on(bucket.delete(&"a/b/segments/000000000002.jsonl".into()));
    let new_instance = create_instance(&bucket);
    assert_contains(&new_instance.ledger.prepare_for_writes().unwrap_err().to_string(), "the replica does not verify");
    assert_eq!(new_instance.app.read_ledger(), "");
}

#[test]
fn redacted_texts_are_deleted_from_the_replica() {
    let bucket = Arc::default();
    let first = restore_instance(&bucket);
    first.ledger.append(vec![build_decision(1), build_decision(12)], Seq::NONE).unwrap();
    first.ledger.append_note(build_subject(1), Note::new(NoteDetail::Redaction(Default::default()), "")).unwrap();
    first.ledger.delete_redacted_texts().unwrap();
    let second = create_instance(&bucket);
    second.ledger.prepare_for_writes().unwrap();
    assert!(
        !second.app.read_ledger_directory().contains("widget#1\n")
            && second.app.read_ledger_directory().contains("widget#12\n")
    );
}

#[test]
fn unreachable_replica_stops_the_scan_before_any_model_request() {
    let github = FakeGitHub::with_crash_reports(1);
    let provider = FakeProvider::new();
    let bucket = FakeProvider::new();
    bucket.intercept_requests(|_, _| Reply::new(404, "<Error><Code>NoSuchBucket</Code></Error>"));
    let app =
        crate::external::configure_replica(TestApp::with_github(&github).with_provider(&provider, "ok"), &bucket.url);
    assert_contains(&app.run_expecting_status(2, "run acme/widget"), "cannot reach the replica");
    let health = app.start_server("serve acme/widget").get("/healthz");
    assert_eq!((health.status, &health.parse_json()["status"]), (200, &json!("degraded")));
    assert!(provider.requests().is_empty() && app.read_ledger().is_empty());
}

#[test]
fn only_one_instance_holds_a_claim() {
    let bucket = Arc::default();
    let old_ledger = restore_instance(&bucket).ledger;
    let new_ledger = restore_instance(&bucket).ledger;
    let review = build_decision(1).receipt;
    let claims = [
        old_ledger.create_claim(&review, 0, b"a"),
        new_ledger.create_claim(&review, 0, b"b"),
        new_ledger.create_claim(&review, 1, b"c"),
    ];
    assert_eq!(claims.map(|claim| claim.unwrap() == ClaimResult::Acquired), [true, false, true]);
    assert_eq!(old_ledger.read_claims(&review).unwrap(), [b"a", b"c"]);
}

#[test]
fn partially_restored_ledger_is_not_public() {
    let bucket = Arc::default();
    let first = restore_instance(&bucket);
    for number in 1..=200 {
        first.ledger.append(vec![build_decision(number)], Seq::NONE).unwrap();
    }
    let path = "a/b/segments/000000000190.jsonl".into();
    let second = create_instance(&bucket);
    block_on(bucket.put(&path, "cut".into()));
    assert!(
        second.ledger.prepare_for_writes().is_err()
            && !second.app.read_ledger().is_empty()
            && !second.ledger.is_public()
    );
    block_on(bucket.put(&path, first.ledger.read_index().unwrap().read_lines(Seq(190), Seq(190)).unwrap().into()));
    assert!(second.ledger.prepare_for_writes().is_ok() && second.ledger.is_public());
}
