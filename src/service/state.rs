//! The state that the scanner, the sender and the routes share.

use std::sync::{Mutex, MutexGuard, mpsc::SyncSender};

use tokio::sync::SetOnce;

use super::{Schedule, scan_state::ScannerState, send_state::SenderState};
use crate::{app::App, model::Model, source::Source};

/// The options that `serve` was started with.
pub struct ServiceConfig {
    pub models: Vec<Model>,
    pub sources: Vec<Source>,
    /// Accept a new private source even though that makes a public ledger require an access token.
    pub allow_private_source: bool,
    pub schedule: Schedule,
}

/// The application, its configuration, and the state of both worker threads.
pub struct Service {
    pub app: App,
    pub config: ServiceConfig,
    scanner_state: Mutex<ScannerState>,
    sender_state: Mutex<SenderState>,
    /// Each wakeup channel has capacity 1, so repeated wakeups are coalesced.
    scanner_wakeup: SyncSender<()>,
    sender_wakeup: SyncSender<()>,
    is_restored: SetOnce<()>,
}

impl Service {
    /// `scanner_wakeup` and `sender_wakeup` wake the threads that hold their receivers.
    pub(super) fn new(
        app: App,
        config: ServiceConfig,
        scanner_wakeup: SyncSender<()>,
        sender_wakeup: SyncSender<()>,
    ) -> Self {
        Self {
            app,
            scanner_state: ScannerState::new(config.sources.clone()).into(),
            config,
            sender_state: Mutex::default(),
            scanner_wakeup,
            sender_wakeup,
            is_restored: SetOnce::new(),
        }
    }

    /// Restores the ledger from the replica, if any. An error is ignored here, because the first scan reports it.
    pub(super) fn restore_from_replica(&self) {
        if self.app.ledger.replica().is_some() {
            let _ = self.app.ledger.prepare_for_writes();
        }
        let _ = self.is_restored.set(());
        self.wake_sender();
    }

    /// Waits until the initial restore has ended, so that no page shows a partial ledger.
    pub async fn wait_until_restored(&self) {
        self.is_restored.wait().await;
    }

    /// Returns whether the initial restore has ended.
    pub fn is_restored(&self) -> bool {
        self.is_restored.initialized()
    }

    /// Returns whether the only source is the sample. The demo makes no network requests.
    pub fn is_demo(&self) -> bool {
        matches!(self.config.sources[..], [Source::Sample(_)])
    }

    /// Locks the scanner's state. Panics if the mutex is poisoned.
    pub fn lock_scanner_state(&self) -> MutexGuard<'_, ScannerState> {
        self.scanner_state.lock().expect("scanner state mutex is poisoned")
    }

    /// Locks the sender's state. Panics if the mutex is poisoned.
    pub fn lock_sender_state(&self) -> MutexGuard<'_, SenderState> {
        self.sender_state.lock().expect("sender state mutex is poisoned")
    }

    /// Wakes both threads, for example so that they observe a shutdown request.
    pub fn wake_workers(&self) {
        self.wake_scanner();
        self.wake_sender();
    }

    /// Makes the scanner check for pending scans. Does not block.
    pub(super) fn wake_scanner(&self) {
        let _ = self.scanner_wakeup.try_send(());
    }

    /// Makes the sender check for unsent reviews. Does not block.
    pub fn wake_sender(&self) {
        let _ = self.sender_wakeup.try_send(());
    }
}
