// The ledger view: the findings, then all receipts, newest first.

import { getJson } from "./api.js";
import {
  formatIssueRef,
  getReceiptTitle,
  renderChanges,
  renderChips,
  renderFindings,
  renderLabels,
  renderPriority,
  renderUtcTime,
} from "./components.js";
import { h, renderButton, renderEmptyState } from "./dom.js";
import { renderFilterBar, renderTextFilter } from "./filters.js";
import { formatDollars, formatNumber, formatPercent, pluralize } from "./format.js";
import { fetchReceipts } from "./queries.js";
import { appState, buildUrl, getParam, getParams, navigate, requestRender } from "./state.js";

const PAGE_SIZE = 100;
const MAX_PAGE_SIZE = 1000;
/** The number of lists that are cached for the browser's Back button. */
const MAX_CACHED_LISTS = 8;
const FILTERS = [
  "search",
  "text",
  "issue",
  "repo",
  "kind",
  "failed_calls",
  "verdict",
  "priority",
  "model",
  "by",
  "since",
  "until",
  "finding",
];
/** Each column's heading, by its CSS class. */
const COLUMNS = {
  "column-receipt": "Receipt",
  "column-time": "Time (UTC)",
  "column-category": "Category or event",
  "column-priority": "Priority",
  "column-issue": "Issue",
  "column-confidence": "Confidence",
  "column-author": "By",
  "column-tokens": "Tokens",
};

/**
 * Each of `pages` is the result of one request. `newReceipts` are newer than those. They stay hidden until the user
 * requests them, so that rows do not move under the pointer.
 * @typedef {{ pages: Receipt[][], newReceipts: Receipt[], hasOlder: boolean }} ReceiptList
 */

/** The cached lists, keyed by their filters. @type {Map<string, ReceiptList>} */
const listCache = new Map();
/** @type {Finding[]} */
let findings = [];
/** The statistics of the matching receipts, when the `failed_calls` filter is set. @type {Stats | undefined} */
let failedCallStats;
/** The rendered list. It stays visible until the next list has loaded. @type {ReceiptList | undefined} */
let visibleList;

const getCacheKey = () => JSON.stringify(getParams(FILTERS));

async function loadLedger() {
  const filters = getParams(FILTERS);
  const cacheKey = getCacheKey();
  const cachedList = listCache.get(cacheKey);
  const newest = cachedList?.pages[0][0];
  const rows = await fetchReceipts(filters, { limit: PAGE_SIZE });
  const newestIndex = rows.findIndex(({ seq }) => seq <= (newest?.seq ?? 0));
  // After a restore from backup, the ledger may no longer contain the cached rows.
  const isContinuation =
    newest &&
    (newestIndex < 0 ? rows.length === PAGE_SIZE : JSON.stringify(rows[newestIndex]) === JSON.stringify(newest));
  visibleList = isContinuation
    ? Object.assign(cachedList, { newReceipts: newestIndex < 0 ? rows : rows.slice(0, newestIndex) })
    : { pages: [rows], newReceipts: [], hasOlder: rows.length === PAGE_SIZE };
  listCache.delete(cacheKey);
  listCache.set(cacheKey, visibleList);
  if (listCache.size > MAX_CACHED_LISTS) listCache.delete([...listCache.keys()][0]);
  requestRender();
  failedCallStats =
    filters.failed_calls && !appState.status?.exported ? await getJson("api/stats", filters) : undefined;
  findings = (await getJson("api/stats")).findings;
}

/** @param {ReceiptList} list */
function showNewReceipts(list) {
  // A full page means that more receipts may have arrived than were fetched.
  const hasGap = list.newReceipts.length === PAGE_SIZE;
  list.pages = hasGap ? [list.newReceipts] : [list.newReceipts, ...list.pages];
  list.hasOlder ||= hasGap;
  list.newReceipts = [];
  requestRender();
}

/** @param {ReceiptList} list */
async function loadOlderReceipts(list) {
  const last = list.pages.at(-1);
  const limit = Math.min(list.pages.flat().length, MAX_PAGE_SIZE);
  const older = await fetchReceipts(getParams(FILTERS), { limit, before: last?.at(-1)?.seq }).catch(() => undefined);
  if (!older || last !== list.pages.at(-1)) return;
  if (older.length) list.pages.push(older);
  list.hasOlder = older.length === limit;
  requestRender();
}

/** @param {Receipt} receipt @param {Receipt[]} listedReceipts */
function renderCells(receipt, listedReceipts) {
  const { seq, ts, kind, confidence, model, by, tokens, cost, attempts, category, repo } = receipt;
  const { duplicate_of, supersedes } = receipt;
  const failed = attempts?.length ? pluralize(attempts.length, "failed call") : "";
  const detail = kind === "decision" ? duplicate_of && `of #${duplicate_of}` : category && `category: ${category}`;
  return [
    [`${seq}`],
    [renderUtcTime(ts)],
    [renderChips({ ...receipt, duplicate_of: undefined }, listedReceipts)],
    [renderPriority(receipt)],
    [
      !!repo && h("span", "issue-ref", formatIssueRef(receipt)),
      h("a", { href: buildUrl({ open: seq }) }, getReceiptTitle(receipt)),
      h("span", "muted", [detail, supersedes && `replaces receipt ${supersedes}`, failed].filter(Boolean).join(", ")),
      ...(kind === "decision" ? renderLabels(receipt.labels) : renderChanges(receipt)),
    ],
    [typeof confidence === "number" && formatPercent(confidence)],
    [`${model ?? by ?? attempts?.at(-1)?.model ?? ""}`],
    [typeof tokens === "number" && formatNumber(tokens), typeof cost === "number" && ` · ${formatDollars(cost)}`],
  ];
}

/** @param {Receipt} receipt @param {Receipt[]} listedReceipts */
function renderRow(receipt, listedReceipts) {
  const onclick = (/** @type {Event} */ event) => {
    if (!(event.target instanceof HTMLAnchorElement)) navigate(buildUrl({ open: receipt.seq }));
  };
  const content = renderCells(receipt, listedReceipts);
  return h(
    "tr",
    { onclick },
    Object.keys(COLUMNS).map((name, index) => h("td", name, h("div", {}, content[index]))),
  );
}

/** The `<tbody>` that was last rendered for each page. @type {WeakMap<Receipt[], HTMLElement>} */
const elementByPage = new WeakMap();
let renderedPageCount = 0;

/**
 * Receipts are immutable, so a page that is already in the document is rendered again only after an issue is deleted.
 * @param {Receipt[]} rows
 */
function renderPage(rows) {
  const existing = elementByPage.get(rows);
  const idSuffix = `-${appState.status?.deleted_issues.length}`;
  if (existing?.isConnected && existing.id.endsWith(idSuffix)) return h("tbody", { key: existing.id, isStatic: true });
  const id = `page-${++renderedPageCount}${idSuffix}`;
  const listedReceipts = listCache.get(getCacheKey())?.pages.flat() ?? rows;
  const element = h(
    "tbody",
    { id, key: id, isStatic: true },
    rows.map((receipt) => renderRow(receipt, listedReceipts)),
  );
  elementByPage.set(rows, element);
  return element;
}

function renderEmptyLedger() {
  const service = appState.status?.service;
  if (FILTERS.some(getParam)) return renderEmptyState("No receipt matches");
  if (!service) return renderEmptyState("No receipts yet", "The ledger was empty when it was exported.");
  if (!service.sources.length)
    return renderEmptyState("No receipts yet", "Enter a repository as owner/repo at the top, and press Scan.");
  if (service.health.scanning)
    return renderEmptyState(
      "Reading the repository…",
      "Receipts appear here when its issues and labels have been fetched.",
    );
  return renderEmptyState("No receipts yet", "No scan has found an open issue to decide.");
}

/** @param {ReceiptList} list */
function renderTable(list) {
  const headerCells = Object.entries(COLUMNS).map(([className, name]) => h("th", { className, scope: "col" }, name));
  const newCount = list.newReceipts.length;
  const showNewLabel =
    newCount === PAGE_SIZE ? `Show ${newCount} or more new receipts` : `Show ${pluralize(newCount, "new receipt")}`;
  return [
    h("div", "new-receipts", newCount > 0 && renderButton(showNewLabel, () => showNewReceipts(list), "primary")),
    h(
      "table",
      { className: "receipts", ariaLabel: "Receipts" },
      h("thead", {}, h("tr", {}, headerCells)),
      list.pages.map(renderPage),
    ),
    list.hasOlder &&
      h(
        "p",
        "more",
        renderButton("Show older receipts", () => loadOlderReceipts(list)),
      ),
  ];
}

function renderLedger() {
  const list = listCache.get(getCacheKey()) ?? visibleList;
  const cost = typeof failedCallStats?.cost === "number" ? ` and ${formatDollars(failedCallStats.cost)}` : "";
  return h(
    "div",
    { key: "ledger" },
    renderFindings(
      findings.filter(({ id }) => !getParam("finding") || id === getParam("finding")),
      {},
    ),
    renderFilterBar(
      FILTERS,
      ["Repository", "Receipt kind", "Category", "Priority", "Model", "Reviewer", "Time"],
      renderTextFilter("search", "Search", "Search text, #12 or issue URL"),
    ),
    failedCallStats &&
      h(
        "p",
        "hint",
        `${pluralize(failedCallStats.receipts, "receipt")} with failed calls used ${pluralize(failedCallStats.tokens, "token")}${cost}.`,
      ),
    list && (list.pages[0].length ? renderTable(list) : renderEmptyLedger()),
  );
}

/** @param {number} step */
function moveFocus(step) {
  const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".receipts a")]);
  links[Math.max(0, links.findIndex((link) => link.matches(":focus")) + step)]?.focus();
}

function resetLedger() {
  listCache.clear();
  findings = [];
  failedCallStats = undefined;
  visibleList = undefined;
}

/** @type {View} */
export const ledgerView = {
  load: loadLedger,
  render: renderLedger,
  reset: resetLedger,
  shortcuts: {
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    o: () => document.querySelector(".receipts a:focus")?.closest("tr")?.click(),
  },
};
