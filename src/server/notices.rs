//! The notices in the page's header. They are computed for each request, so a notice disappears with its cause.

use std::collections::BTreeMap;

use crate::{
    ledger::Corruption,
    service::Service,
    system::error::{ErrorReport, FailureKind},
};

/// Removes the backticks around code, because the page shows a notice as plain text.
pub fn strip_backticks(message: &str) -> String {
    message.replace('`', "")
}

/// Returns the notice for a corrupt ledger, which names the first suspect line.
pub fn describe_corruption(corruption: &Corruption) -> String {
    let line_number = corruption.find_first_suspect_line();
    let cause = if line_number < corruption.line {
        format!("line {line_number} no longer has the hash that the next line records")
    } else {
        format!("at line {line_number}, {}", strip_backticks(&corruption.problem))
    };
    format!("The ledger is corrupt: {cause}. Writes are disabled until a valid copy is restored.")
}

/// Returns one notice for each problem, with all of its effects. A notice may name a private repository.
pub fn list_service_notices(service: &Service, failure: Option<ErrorReport>) -> Vec<String> {
    let mut effects_by_problem: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut add_effect = |problem: &ErrorReport, effect: &str| {
        // Persistent corruption has a separate notice.
        if problem.kind != FailureKind::Corruption {
            effects_by_problem.entry(strip_backticks(&problem.message)).or_default().push(effect.into());
        }
    };
    if let Some(problem) = &failure {
        return vec![format!("The ledger cannot be written: {}.", strip_backticks(&problem.message))];
    }
    let scanner = service.lock_scanner_state();
    if let Some(error) = &scanner.error {
        add_effect(error, "Scans are failing");
    }
    for (source, result) in &scanner.results {
        if let Some(error) = &result.error {
            add_effect(error, &format!("{source} cannot be scanned"));
        }
    }
    if let Some(error) = &service.lock_sender_state().error {
        add_effect(error, "approvals cannot be sent");
    }
    let mut notices: Vec<String> = effects_by_problem
        .into_iter()
        .map(|(problem, effects)| format!("{}: {problem}.", effects.join(", and ")))
        .collect();
    let backlog: Vec<String> = scanner.backlog.iter().map(|report| strip_backticks(&report.message)).collect();
    if !backlog.is_empty() {
        notices.push(backlog.join("; ") + ".");
    }
    notices
}
