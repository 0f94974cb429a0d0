//! Handles SIGTERM and SIGINT for long-running commands.

use std::{process, thread, time::Duration};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::output::print_stderr;
use crate::system::shutdown::ShutdownToken;

/// Hosts send SIGKILL 30 seconds after SIGTERM. Exiting at any point is safe, and only wastes a request.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);
/// A shutdown that takes longer than this prints a notice.
const NOTICE_DELAY: Duration = Duration::from_millis(500);

/// Returns a token that the first SIGTERM or SIGINT triggers. A second signal, or `SHUTDOWN_TIMEOUT`, exits the
/// process with status 1.
pub fn install_signal_handlers() -> Result<ShutdownToken> {
    let shutdown = ShutdownToken::default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut terminate = runtime.block_on(async { signal(SignalKind::terminate()) })?;
    let mut interrupt = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    let handler_token = shutdown.clone();
    let handle_signals = async move {
        let mut wait_for_signal = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        wait_for_signal().await;
        handler_token.request_shutdown();
        if tokio::time::timeout(NOTICE_DELAY, wait_for_signal()).await.is_err() {
            print_stderr("Stopping after the current receipt. Press Ctrl-C again to stop immediately.");
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, wait_for_signal()).await;
        }
        process::exit(1)
    };
    thread::spawn(move || runtime.block_on(handle_signals));
    Ok(shutdown)
}
