//! `GET /api/status`: the state of the ledger and the service, for the page's header and filters.

use std::collections::BTreeSet;

use serde::Serialize;
use strum::VariantArray;

use super::{
    health::Health,
    notices,
    request_context::RequestContext,
    response::{ApiResult, run_blocking},
};
use crate::{
    domain::{Hash, Seq, Time},
    ledger::{Facets, Index, OutcomeEvent, ReceiptEvent},
    queue::ClientRole,
    service::Service,
    source::Source,
    system::error::ErrorReport,
    triage::Lane,
};

/// The body of `GET /api/status`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Status"))]
pub struct StatusResponse {
    receipts: Seq,
    head: Hash,
    #[serde(rename = "damage")]
    corruption: Option<String>,
    private: bool,
    pub repos: BTreeSet<String>,
    pub verdicts: BTreeSet<String>,
    pub models: BTreeSet<String>,
    #[serde(rename = "people")]
    pub reviewers: BTreeSet<String>,
    /// The issues that were deleted from their repository, as `owner/name#N`. The page hides their titles.
    deleted_issues: BTreeSet<String>,
    /// In display order.
    lanes: Vec<LaneInfo>,
    /// The time of a static export, which has no `service`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub exported: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    service: Option<ServiceStatus>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Service"))]
struct ServiceStatus {
    health: Health,
    scans_finished: u64,
    /// The last scan left issues undecided, or their comments unfetched.
    is_incomplete: bool,
    person: Option<String>,
    /// The client has an access token or the read token.
    can_read_texts: bool,
    notices: Vec<String>,
    sources: Vec<SourceStatus>,
    sending: SendingStatus,
    /// `None` for an anonymous client, and if no webhook secret is set.
    webhook: Option<WebhookStatus>,
    can_draft: bool,
    demo: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SourceStatus {
    name: Option<String>,
    is_given: bool,
    last_scan: Option<Time>,
    error: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SendingStatus {
    sent: usize,
    failed: usize,
    unsent: usize,
    next_try: Option<Time>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct WebhookStatus {
    last_delivery: Option<Time>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LaneInfo {
    name: Lane,
    #[serde(rename = "needs_a_person")]
    needs_maintainer: bool,
}

/// Returns the fields that depend only on the ledger. `exported` and `service` are `None`.
pub(super) fn build_ledger_status(index: &Index) -> StatusResponse {
    let collect_names = |get_name: fn(&Facets) -> &String| {
        index.facets().iter().map(get_name).filter(|name| !name.is_empty()).cloned().collect::<BTreeSet<_>>()
    };
    let repos: BTreeSet<String> = index.repositories().iter().map(|repo| repo.name().to_string()).collect();
    let mut models = collect_names(|facets| &facets.model);
    models.extend(index.facets().iter().flat_map(|facets| &facets.attempts).map(|attempt| attempt.model.clone()));
    StatusResponse {
        receipts: index.last_seq(),
        head: index.chain.head.hash,
        corruption: index.chain.corruption.as_ref().map(notices::describe_corruption),
        private: index.is_private(),
        repos,
        verdicts: collect_names(|facets| &facets.verdict),
        models,
        reviewers: collect_names(|facets| &facets.by),
        deleted_issues: list_deleted_issues(index),
        lanes: Lane::VARIANTS
            .iter()
            .map(|&name| LaneInfo { name, needs_maintainer: name.needs_maintainer() })
            .collect(),
        exported: None,
        service: None,
    }
}

/// Responds with the status of the ledger and the service. The page polls this route.
pub async fn get_status(request: RequestContext) -> ApiResult {
    let next_scheduled_scan = request.service.config.schedule.get_next_run().await;
    run_blocking(move || {
        let ledger = &request.service.app.ledger;
        let failure = ledger.get_write_failure();
        let health = Health::new(&request, failure.as_ref(), next_scheduled_scan);
        let index = ledger.read_index()?;
        let mut status = build_ledger_status(&index);
        status.service = Some(build_service_status(&request, &index, health, failure));
        request.send_json(&status)
    })
    .await
}

fn build_service_status(
    request: &RequestContext,
    index: &Index,
    health: Health,
    failure: Option<ErrorReport>,
) -> ServiceStatus {
    let service = &request.service;
    let is_signed_in = request.find_maintainer().is_some();
    // Corruption has a separate notice, and is the cause of any other problem.
    let has_notices = is_signed_in && index.chain.corruption.is_none();
    let notices = if has_notices { notices::list_service_notices(service, failure) } else { Vec::new() };
    let sources = list_source_statuses(service, index, request.get_role());
    let scans_finished = service.lock_scanner_state().finished_scan_count;
    let is_incomplete = !service.lock_scanner_state().backlog.is_empty();
    let webhook = WebhookStatus { last_delivery: service.lock_scanner_state().last_delivery };
    let unsent = index.list_unsent_reviews().len();
    let sending = service.lock_sender_state();
    ServiceStatus {
        health,
        scans_finished,
        is_incomplete,
        person: request.find_maintainer().map(Into::into),
        can_read_texts: request.get_role() == ClientRole::Authenticated,
        notices,
        sources,
        sending: SendingStatus {
            sent: sending.sent_count,
            failed: sending.failed_count,
            unsent,
            next_try: sending.next_retry,
        },
        webhook: (is_signed_in && request.credentials.webhook_secret.is_some()).then_some(webhook),
        can_draft: service.config.models.iter().any(|model| model.provider().is_some()),
        demo: service.is_demo(),
    }
}

/// An anonymous client gets no error details, and no name for a file or for a repository without receipts.
fn list_source_statuses(service: &Service, index: &Index, role: ClientRole) -> Vec<SourceStatus> {
    let is_signed_in = role == ClientRole::Authenticated;
    let sources = service.list_sources(index);
    let scanner = service.lock_scanner_state();
    let describe_source = |source: &Source| {
        let result = scanner.results.get(&source.to_string()).cloned().unwrap_or_default();
        let is_recorded = matches!(source, Source::Forge(repo) if index.repositories().find_by_name(repo).is_some());
        let error = result.error.or(scanner.error.clone());
        SourceStatus {
            name: (is_signed_in || is_recorded).then(|| source.to_string()),
            is_given: scanner.configured_sources.contains(source),
            last_scan: result.last_scan,
            error: error.map(|error| {
                if is_signed_in { notices::strip_backticks(&error.message) } else { "the last scan failed".into() }
            }),
        }
    };
    sources.iter().map(describe_source).collect()
}

fn list_deleted_issues(index: &Index) -> BTreeSet<String> {
    let mut issues = BTreeSet::new();
    for seq in index.iter_matching(|facets| facets.event == ReceiptEvent::Outcome(OutcomeEvent::Deleted)) {
        let history = index.find_receipt_history(seq);
        if history.compute_state().is_removed {
            issues.extend(index.get_repo(seq).names.iter().map(|name| format!("{name}#{}", history.number())));
        }
    }
    issues
}
