//! `GET /healthz`: the service's health, for monitoring.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde::Serialize;

use super::{
    request_context::RequestContext,
    response::{ApiResult, run_blocking},
};
use crate::{
    app::load_cooldowns,
    domain::{FailureReason, Time},
    queue::ClientRole,
    service::Service,
    system::error::{ErrorReport, FailureKind},
};

/// Consecutive failed scans before `/healthz` reports `degraded`.
const MIN_FAILED_SCANS_FOR_DEGRADED: u32 = 2;

/// The body of `/healthz`. It names no repository, because the route needs no access token.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Health {
    status: HealthStatus,
    scanning: bool,
    last_scan: Option<Time>,
    next_scan: Option<Time>,
    due: usize,
    failed_scans: u32,
    #[serde(rename = "resting")]
    cooling_down: Vec<CooldownStatus>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum HealthStatus {
    Ok,
    /// Scans, a provider or the replica keep failing, which a restart would not repair.
    Degraded,
    /// The local ledger cannot be written.
    Failing,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct CooldownStatus {
    /// `None` for an anonymous client of a private ledger.
    model: Option<String>,
    outcome: FailureReason,
    until: Time,
    #[serde(skip)]
    is_persistent: bool,
}

impl Health {
    /// Reads the scanner's state and the models' cooldowns. `failure` is the ledger's current write failure.
    pub fn new(request: &RequestContext, failure: Option<&ErrorReport>, next_scheduled_scan: Option<Time>) -> Self {
        let cooling_down = list_paused_models(&request.service, request.get_role());
        let scanner = request.service.lock_scanner_state();
        let is_failing_repeatedly = scanner.failed_scan_count >= MIN_FAILED_SCANS_FOR_DEGRADED
            || cooling_down.iter().any(|model| model.is_persistent);
        let status = match failure {
            Some(failure) if failure.kind != FailureKind::Replica => HealthStatus::Failing,
            None if !is_failing_repeatedly => HealthStatus::Ok,
            _ => HealthStatus::Degraded,
        };
        Self {
            status,
            scanning: scanner.is_busy(),
            last_scan: scanner.last_scan,
            next_scan: next_scheduled_scan.into_iter().chain(scanner.next_retry).min(),
            due: scanner.pending_count,
            failed_scans: scanner.failed_scan_count,
            cooling_down,
        }
    }
}

fn list_paused_models(service: &Service, role: ClientRole) -> Vec<CooldownStatus> {
    let may_show_name = role == ClientRole::Authenticated || service.app.ledger.is_public();
    let Ok(index) = service.app.ledger.read_index() else { return Vec::new() };
    let now = service.app.now();
    let cooldowns = load_cooldowns(&index, now);
    let active = service.config.models.iter().filter_map(|model| {
        let cooldown = cooldowns.find_active_cooldown(model.provider()?, model.name(), now)?;
        let is_persistent = cooldown.failure_count > 1 || cooldown.model.as_deref() != Some(model.name());
        Some(CooldownStatus {
            model: may_show_name.then(|| model.name().into()),
            outcome: cooldown.outcome,
            until: cooldown.until,
            is_persistent,
        })
    });
    active.collect()
}

/// Responds with 503 if the status is `failing`, and otherwise with 200.
pub async fn get_health(request: RequestContext) -> ApiResult {
    let next_scheduled_scan = request.service.config.schedule.get_next_run().await;
    run_blocking(move || {
        let health =
            Health::new(&request, request.service.app.ledger.get_write_failure().as_ref(), next_scheduled_scan);
        let status =
            if health.status == HealthStatus::Failing { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        Ok((status, Json(health)).into_response())
    })
    .await
}
