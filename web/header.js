// The header: navigation, the repositories, the scan status and notices. It is rendered from the latest status.

import { ApiError, getErrorMessage, postJson } from "./api.js";
import { getEventControl, h, patchChildren, renderButton, requireElement } from "./dom.js";
import {
  capitalize,
  describeFailure,
  formatLocalTime,
  formatNumber,
  formatRelativeTime,
  formatServerMessage,
  pluralize,
} from "./format.js";
import { setActionError } from "./messages.js";
import { openSignInDialog, runWhenSignedIn, signOut } from "./sign-in.js";
import { appState, requestRefresh, requestRender } from "./state.js";

const header = requireElement("header", HTMLElement);

/** The state of the repository input, with the server's error for its text. */
const scanInput = { text: "", error: "", needsConsent: false, isBusy: false };

/** @param {{ consent?: boolean }} [options] `consent` allows a private repository to make a public ledger private */
async function requestScan({ consent } = {}) {
  const repo = scanInput.text.trim();
  const subject = repo || "The scan";
  Object.assign(scanInput, { error: "", needsConsent: false, isBusy: true });
  setActionError(subject);
  requestRender();
  try {
    await postJson("api/scan", repo ? { repo, private: consent } : {});
    if (scanInput.text.trim() === repo) scanInput.text = "";
  } catch (error) {
    scanInput.needsConsent = error instanceof ApiError && error.status === 409;
    // An outage is temporary, so it is reported as the result of this attempt, not as an error in the input.
    const isOutage = error instanceof ApiError && (error.status === 0 || error.status >= 500);
    if (scanInput.needsConsent)
      scanInput.error = `${repo} is private. Adding it makes this whole ledger private, so that reading it requires an access token.`;
    else if (isOutage) setActionError(subject, `was not ${repo ? "added" : "started"}: ${getErrorMessage(error)}`);
    else scanInput.error = `${getErrorMessage(error)}.`;
  }
  scanInput.isBusy = false;
  requestRender();
  requestRefresh();
}

/** @param {Partial<typeof scanInput>} changes */
function updateScanInput(changes) {
  Object.assign(scanInput, { error: "", needsConsent: false }, changes);
  requestRender();
}

/** @param {Service} service */
function renderScanForm({ demo }) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!scanInput.isBusy) runWhenSignedIn(requestScan);
  };
  const input = h("input", {
    ariaLabel: "Repository to scan",
    placeholder: "owner/repo or URL",
    autocapitalize: "off",
    spellcheck: false,
    value: scanInput.text,
    oninput: (event) => updateScanInput({ text: getEventControl(event).value }),
  });
  return h(
    "form",
    { className: "scan", onsubmit },
    !demo && input,
    h(
      "button",
      { title: "Check the repositories for new and edited issues now, and add the one entered here" },
      "Scan",
    ),
  );
}

/** @param {string} source */
async function removeSource(source) {
  const errorMessage = await postJson("api/unwatch", { source }).then(() => "", getErrorMessage);
  setActionError(source, errorMessage && `was not removed: ${errorMessage}`);
  requestRender();
  requestRefresh();
}

/** @param {Service} service */
function renderSourceList({ sources, person, demo, webhook }) {
  const renderSource = (/** @type {SourceStatus} */ { name, last_scan, error, is_given }) =>
    h(
      "li",
      { key: `${name}` },
      h("strong", {}, name ?? "Unnamed source"),
      h(
        "span",
        error ? "error" : "muted",
        error ? "The last scan failed" : last_scan ? `Scanned ${formatRelativeTime(last_scan)}` : "Not scanned yet",
      ),
      person && name && !demo && renderButton(is_given ? "Remove until restart" : "Remove", () => removeSource(name)),
    );
  const delivery = webhook?.last_delivery
    ? `Last delivery: ${formatRelativeTime(webhook.last_delivery)}.`
    : "No delivery has arrived since the server started.";
  return h(
    "details",
    "sources",
    h("summary", {}, `Repositories: ${sources.length === 1 ? (sources[0].name ?? "1") : formatNumber(sources.length)}`),
    h("ul", {}, sources.map(renderSource)),
    h(
      "p",
      {},
      "Scan checks them for new and edited issues now. Remove stops scanning one and removes its cards, but keeps its receipts.",
    ),
    webhook &&
      h(
        "p",
        "webhook",
        "Webhook payload URL: ",
        h("code", {}, new URL("api/webhook", location.href).href),
        `. Set the content type to JSON. ${delivery}`,
      ),
  );
}

/** @param {Service} service */
function describeScanState({ health, sources, is_incomplete }) {
  if (!sources.length) return "No repositories yet";
  if (health.scanning) return health.due ? `Scanning: ${formatNumber(health.due)} pending…` : "Scanning…";
  const next = health.next_scan ? ` Next ${formatRelativeTime(health.next_scan)}.` : "";
  if (sources.some(({ error }) => error)) return `The last scan failed.${next}`;
  return health.last_scan
    ? `Last scan ${formatRelativeTime(health.last_scan)}. ${health.due ? `${pluralize(health.due, "issue")} pending` : is_incomplete ? "Some comments are not fetched yet" : "Up to date"}.${next}`
    : "";
}

/** @param {SendingStatus} sending */
function describeWriteProgress({ sent, failed, unsent, next_try }) {
  if (!unsent) return "";
  const waiting = next_try ? `; ${formatNumber(unsent)} delayed until ${formatLocalTime(next_try)}` : "";
  return `${formatNumber(sent)} of ${pluralize(sent + failed + unsent, "review")} written${failed ? `, ${formatNumber(failed)} failed` : ""}${waiting}`;
}

/** @param {Status} status */
function renderStatusBar({ service, exported, damage: corruption, receipts, private: isPrivate }) {
  return h(
    "div",
    "status-bar",
    service && (service.sources.length > 0 || service.webhook) && renderSourceList(service),
    h(
      "span",
      "state",
      service ? describeScanState(service) : `Read-only export from ${formatLocalTime(exported ?? "")}`,
    ),
    h("span", { className: "write-progress", role: "status" }, service && describeWriteProgress(service.sending)),
    h(
      "span",
      "ledger-status",
      isPrivate && h("span", "chip amber", "Private"),
      !corruption && receipts > 0 && h("span", "verified", `Ledger verified: ${pluralize(receipts, "receipt")}`),
    ),
  );
}

function listNotices() {
  const { status, pollError } = appState;
  if (pollError) return pollError.status === 401 ? [] : [`${pollError.message}. What you see may be out of date.`];
  const service = status?.service;
  const cooldowns = service?.notices.length ? [] : (service?.health.resting ?? []);
  const cooldownNotices = cooldowns.map(
    ({ model, outcome, until }) =>
      `${model ? `Model ${model}` : "A model"} is paused until ${until}: ${describeFailure(outcome)}.`,
  );
  return [status?.damage ?? [], service?.notices ?? [], cooldownNotices].flat().map(formatServerMessage);
}

/** @param {string} currentView */
export function updateHeader(currentView) {
  const { status, pollError } = appState;
  const service = status?.service;
  const renderTab = (/** @type {string} */ view) =>
    h(
      "a",
      { href: view === "ledger" ? "?" : `?view=${view}`, ariaCurrent: view === currentView ? "page" : null },
      capitalize(view),
    );
  const consent = scanInput.needsConsent && [
    renderButton("Add and make the ledger private", () => requestScan({ consent: true })),
    renderButton("Cancel", () => updateScanInput({})),
  ];
  patchChildren(
    header,
    h(
      "div",
      "bar",
      h("h1", {}, h("img", { src: "icon.svg", alt: "", width: 20, height: 20 }), "triage-ledger"),
      h("nav", { ariaLabel: "Views" }, ["queue", "ledger", "stats"].map(renderTab)),
      service && renderScanForm(service),
      service &&
        (service.can_read_texts
          ? renderButton(`Sign out ${service.person ?? "(read-only)"}`, signOut, "plain account")
          : renderButton("Sign in", () => openSignInDialog(), "plain account")),
    ),
    status && !pollError && renderStatusBar(status),
    h(
      "div",
      { className: "notices", role: "status" },
      listNotices().map((text) => h("p", "notice", text)),
      scanInput.error && h("p", "notice actions", formatServerMessage(scanInput.error), consent),
    ),
  );
}
