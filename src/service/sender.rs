//! The sender thread. It writes stored reviews to their repositories, and retries after a failure.

use std::{sync::mpsc::Receiver, time::Duration};

use tracing::{info, warn};

use super::{Service, backoff::compute_backoff, send_state::SenderState};
use crate::{
    domain::SECOND,
    forge::ForgeErrorKind,
    gate,
    ledger::{ActionEvent, Receipt, Record, report_error},
    source::Source,
};

impl Service {
    /// Sends pending reviews after each message on `wakeups` and at each retry time, until shutdown.
    pub(super) fn run_sender(&self, wakeups: &Receiver<()>) {
        loop {
            let delay = self.lock_sender_state().next_retry.map(|time| time.duration_since(self.app.now()).max(SECOND));
            let _ = wakeups.recv_timeout(delay.unwrap_or(Duration::MAX));
            if self.app.shutdown.is_requested() {
                return;
            }
            self.send_pending_reviews();
        }
    }

    /// Requests a scan of the source of `receipt`, so that the queue updates or drops a stale issue.
    fn request_rescan(&self, receipt: &Receipt) {
        let Ok(index) = self.app.ledger.read_index() else { return };
        let names = &index.get_repo(receipt.seq).names;
        for source in self.list_sources(&index) {
            if matches!(&source, Source::Forge(repo) if names.contains(repo)) {
                self.request_debounced_scan(source);
            }
        }
    }

    fn send_pending_reviews(&self) {
        let result = gate::send_reviews(&self.app, |receipt| {
            let Record::Action(action) = &receipt.record else { return };
            info!(
                "{}: {} {}",
                receipt.subject.format_reference(),
                action.event,
                action.message.as_deref().unwrap_or_default()
            );
            if action.event == ActionEvent::Stale {
                self.request_rescan(receipt);
            }
            let mut state = self.lock_sender_state();
            state.error = None;
            if action.event == ActionEvent::Sent { state.sent_count += 1 } else { state.failed_count += 1 }
        });
        let mut state = self.lock_sender_state();
        let Err(error) = result else {
            *state = SenderState::default();
            return;
        };
        let report = report_error(&error);
        if state.error.as_ref() != Some(&report) {
            warn!("reviews are waiting to be sent: {report}");
        }
        state.error = Some(report);
        state.consecutive_failure_count += 1;
        state.next_retry = Some(match ForgeErrorKind::from_error(&error) {
            Some(ForgeErrorKind::RateLimited { until }) => until + SECOND,
            _ => self.app.now() + compute_backoff(state.consecutive_failure_count),
        });
    }
}
