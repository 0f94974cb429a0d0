//! The background workers of `serve`: one thread scans, and one sends approvals.

mod backoff;
mod scan_state;
mod scanner;
mod schedule;
mod send_state;
mod sender;
mod state;
mod workers;

pub use schedule::Schedule;
pub use state::{Service, ServiceConfig};
