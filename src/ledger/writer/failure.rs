//! Classifies an error by the part of the ledger that failed.

use crate::{
    ledger::{Corruption, ReplicaError},
    system::error::{ErrorReport, FailureKind},
};

/// `error` as a report, with its kind.
pub fn report_error(error: &anyhow::Error) -> ErrorReport {
    if let Some(report) = error.downcast_ref::<ErrorReport>() {
        return report.clone();
    }
    let kind = if error.is::<Corruption>() {
        FailureKind::Corruption
    } else if error.is::<ReplicaError>() {
        FailureKind::Replica
    } else {
        FailureKind::Other
    };
    ErrorReport::from_error(kind, error)
}
