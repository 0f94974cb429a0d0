//! Starts the scanner and the sender.

use std::{
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
};

use super::{Service, ServiceConfig};
use crate::app::App;

impl Service {
    /// Starts the scanner and sender threads. They exit once shutdown is requested and [`Service::wake_workers`] is
    /// called.
    pub fn start_workers(mut app: App, config: ServiceConfig) -> (Arc<Self>, [JoinHandle<()>; 2]) {
        app.ledger.enable_last_seen_updates();
        if let Some(encoder) = &mut app.encoder {
            encoder.defers_history = true;
        }
        let (scanner_wakeup, scanner_receiver) = sync_channel(1);
        let (sender_wakeup, sender_receiver) = sync_channel(1);
        let service = Arc::new(Self::new(app, config, scanner_wakeup, sender_wakeup));
        let scanner = service.clone();
        let scanner = thread::spawn(move || {
            scanner.restore_from_replica();
            scanner.run_scanner(&scanner_receiver);
        });
        let sender = service.clone();
        let sender = thread::spawn(move || sender.run_sender(&sender_receiver));
        (service, [scanner, sender])
    }
}
