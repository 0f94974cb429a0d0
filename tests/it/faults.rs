//! Disk failures, power loss, killed processes and concurrent processes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use triage_ledger::{
    domain::{IssueNumber, ModelUsage, RepoName, RepoOrigin, Seq},
    ledger::{self, Decision, Disk, Ledger, LedgerDirectory, PendingReceipt, RealDisk, Receipt, ReceiptSubject},
    system::clock::Clock,
};

use crate::support::*;

pub fn build_decision(number: u64) -> PendingReceipt {
    build_decision_with_spending(number, ModelUsage::default())
}

pub fn build_decision_with_spending(number: u64, spending: ModelUsage) -> PendingReceipt {
    let prompt = format!("\nItem: acme/widget#{number}\n");
    let decision = Decision {
        verdict: "bug".into(),
        model: "m".into(),
        prompt_hash: compute_sha256(&prompt),
        spending,
        ..Decision::default()
    };
    PendingReceipt {
        receipt: Receipt::new(Clock::default().now(), build_subject(number), decision),
        texts: vec![prompt],
    }
}

pub fn build_subject(number: u64) -> ReceiptSubject {
    ReceiptSubject::from_repo(&RepoName::from_github_path(REPO), RepoOrigin::File).with_issue(IssueNumber(number), None)
}

/// Fails the operations in `failing_operations`, and tracks which data would survive a power loss.
#[derive(Clone, Default)]
struct FaultyDisk(Arc<Mutex<DiskState>>);

#[derive(Default)]
struct DiskState {
    operation_count: usize,
    failing_operations: std::ops::Range<usize>,
    synced_contents: BTreeMap<PathBuf, Vec<u8>>,
    /// Files whose directory entry has been synced.
    durable_entries: BTreeSet<PathBuf>,
    first_failed_sync: Option<usize>,
    last_append: usize,
}

impl FaultyDisk {
    /// A failing write leaves half its bytes, as a full disk does.
    fn run_operation(&self, bytes: &[u8], write: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.operation_count += 1;
        if state.failing_operations.contains(&state.operation_count) {
            write(&bytes[..bytes.len() / 2])?;
            Err(io::ErrorKind::StorageFull.into())
        } else {
            write(bytes)
        }
    }

    fn simulate_power_loss(&self, directory: &LedgerDirectory) {
        let state = self.0.lock().unwrap();
        let texts = fs::read_dir(directory.texts_path()).into_iter().flatten().map(|text| text.unwrap().path());
        for path in texts.chain([directory.ledger_path()]).filter(|path| path.exists()) {
            match state.synced_contents.get(&path) {
                Some(bytes) if state.durable_entries.contains(&path) => fs::write(path, bytes).unwrap(),
                _ => fs::remove_file(path).unwrap(),
            }
        }
    }
}

impl Disk for FaultyDisk {
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.run_operation(bytes, |bytes| RealDisk.write(path, bytes))
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let result = self.run_operation(bytes, |bytes| RealDisk.append(path, bytes));
        let mut state = self.0.lock().unwrap();
        state.last_append = state.operation_count;
        result
    }

    fn truncate(&self, path: &Path, length: u64) -> io::Result<()> {
        self.run_operation(b"..", |bytes| if bytes.len() == 2 { RealDisk.truncate(path, length) } else { Ok(()) })
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let result = self.run_operation(b"", |_| Ok(()));
        let mut state = self.0.lock().unwrap();
        match (&result, fs::read_dir(path)) {
            (Err(_), _) => state.first_failed_sync = state.first_failed_sync.or(Some(state.operation_count)),
            (_, Ok(files)) => state.durable_entries.extend(files.map(|file| file.unwrap().path())),
            (_, Err(_)) => {
                state.synced_contents.insert(path.into(), fs::read(path)?);
            }
        }
        result
    }
}

/// Appends the missing decisions of issues 1 to 6, in pairs. Returns the lines that `append` acknowledged.
fn append_decisions(ledger: &Ledger) -> Vec<String> {
    let append_batch = |numbers: [u64; 2]| {
        ledger.prepare_for_writes()?;
        ledger.append(numbers.map(build_decision).into(), Seq::NONE)
    };
    let mut lines = Vec::new();
    for numbers in [[1, 2], [3, 4], [5, 6]] {
        if let Ok(receipts) = append_batch(numbers) {
            lines.extend(receipts.iter().map(Receipt::to_line));
        }
    }
    lines
}

#[test]
fn any_write_or_sync_failure_preserves_acknowledged_receipts_and_duplicates_no_decision() {
    for (failure_count, loses_power) in [(1, false), (1, true), (1000, false), (1000, true)] {
        for index in 1.. {
            let app = TestApp::new();
            let disk = FaultyDisk::default();
            let directory = LedgerDirectory(app.resolve_path("ledger"));
            disk.0.lock().unwrap().failing_operations = index..index + failure_count;
            let acknowledged =
                append_decisions(&Ledger::new(directory.clone(), None, Clock::default()).with_disk(disk.clone()));
            if loses_power {
                disk.simulate_power_loss(&directory);
            }
            assert!(acknowledged.iter().all(|line| app.read_ledger().contains(line)), "operation {index}");
            append_decisions(&Ledger::new(directory.clone(), None, Clock::default()));
            assert_eq!(ledger::verify_ledger(&directory, &[]).unwrap().corruption, None, "operation {index}");
            assert_eq!(app.read_ledger().matches("\"kind\":\"decision\"").count(), 6, "operation {index}");

            let state = disk.0.lock().unwrap();
            assert!(
                state.first_failed_sync.is_none_or(|operation| state.last_append < operation),
                "a write followed a failed sync"
            );
            if state.operation_count < index {
                assert!(index > 20);
                break;
            }
        }
    }
}

fn assert_each_issue_decided_once(app: &TestApp, issue_count: usize) {
    app.run_expecting_success("verify");
    let decisions = app.read_receipts("decision");
    let issue_ids: BTreeSet<String> = decisions.iter().map(|decision| decision["issue_id"].to_string()).collect();
    assert_eq!((decisions.len(), issue_ids.len()), (issue_count, issue_count));
}

fn start_slow_provider(delay: Duration) -> FakeProvider {
    let provider = FakeProvider::new();
    provider.intercept_requests(move |_, default_handler| {
        std::thread::sleep(delay);
        default_handler()
    });
    provider
}

#[test]
fn random_kills_lose_no_acknowledged_receipt() {
    let github = FakeGitHub::with_crash_reports(60);
    let provider = start_slow_provider(Duration::from_millis(5));
    let mut rng = fastrand::Rng::with_seed(6);
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_expecting_success("run acme/widget --limit 1");
    for _ in 0..8 {
        let previous_length = app.read_ledger().len();
        let process = app.spawn_command("run acme/widget");
        wait_until(|| app.read_ledger().len() > previous_length || app.read_ledger().lines().count() == 60);
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        let acknowledged = app.run_expecting_success("log --json");
        drop(process);
        assert!(app.read_ledger().starts_with(&acknowledged));
    }
    app.run_scan();
    assert_each_issue_decided_once(&app, 60);
}

#[test]
fn run_serve_and_approve_share_a_directory() {
    let github = FakeGitHub::with_crash_reports(40);
    let provider = start_slow_provider(Duration::from_millis(20));
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    app.run_expecting_success("run acme/widget --limit 2");
    let _server = app.spawn_command("serve acme/widget --listen 127.0.0.1:0 --schedule *~*~*~*~*~*");
    for mut process in
        ["run acme/widget", "approve 1", "run acme/widget", "reject 2"].map(|line| app.spawn_command(line))
    {
        assert!(process.child.wait().unwrap().success(), "{}", app.read_file("log"));
    }
    wait_until(|| app.read_receipts("decision").len() >= 40);
    assert_each_issue_decided_once(&app, 40);
    assert_eq!((provider.requests().len(), github.count_writes()), (40, 1));
}

#[test]
fn second_scanner_skips_and_sigterm_finishes_the_current_receipt() {
    let github = FakeGitHub::with_crash_reports(5);
    let provider = FakeProvider::new();
    let (request_sender, request_receiver) = std::sync::mpsc::channel();
    let response_lock = Arc::new(Mutex::new(()));
    let response_guard = response_lock.lock().unwrap();
    let handler_lock = response_lock.clone();
    provider.intercept_requests(move |_, default_handler| {
        let _ = request_sender.send(());
        // Blocks until the test drops `response_guard`.
        drop(handler_lock.lock());
        default_handler()
    });
    let app = TestApp::with_github(&github).with_provider(&provider, "ok");
    let mut server = app.spawn_command("serve acme/widget --listen 127.0.0.1:0");
    request_receiver.recv().unwrap();
    server.send_sigterm();
    assert_contains(&app.run_expecting_status(0, "run acme/widget"), "another scan is running");
    drop(response_guard);
    assert!(server.child.wait().unwrap().success());
    assert_each_issue_decided_once(&app, 1);
}
