// The drawer that shows one receipt in full.

import { fetchStoredText, getErrorMessage } from "./api.js";
import {
  PRIORITY_NAMES,
  formatFullIssueRef,
  getReceiptTitle,
  renderChanges,
  renderChips,
  renderFieldList,
  renderIssueLink,
  renderLabels,
  renderPriority,
  renderReceiptLink,
  renderUtcTime,
} from "./components.js";
import { h, patchChildren, renderButton, renderExternalLink, requireElement } from "./dom.js";
import {
  describeFailure,
  formatCloseReason,
  formatDollars,
  formatLocalTime,
  formatNumber,
  formatPercent,
  formatServerMessage,
} from "./format.js";
import { fetchHistory } from "./queries.js";
import { submitReviews } from "./reviews.js";
import { runWhenSignedIn } from "./sign-in.js";
import { appState, buildUrl, canReadTexts, getParam, navigate, requestRender } from "./state.js";

/** @typedef {import("./dom.js").Children} Children */

const drawer = requireElement("#receipt", HTMLDialogElement);

function closeDrawer() {
  if (getParam("open")) navigate(buildUrl({ open: "" }));
}

drawer.oncancel = closeDrawer;
drawer.onclick = (event) => {
  if (event.target === drawer) closeDrawer();
};

/**
 * @type {{ seq: number, history?: HistoryResponse, prompt?: string | null, exchange?: string | null, error?: string } | undefined}
 */
let openReceipt;
/** The error of the last undo that was requested from the drawer. */
let undoError = "";

export async function loadReceipt() {
  const seq = Number(getParam("open"));
  if (!seq) return;
  const isDifferentReceipt = seq !== openReceipt?.seq;
  if (isDifferentReceipt) undoError = "";
  try {
    const history = await fetchHistory(seq);
    const hashes = canReadTexts() ? [history.receipt?.prompt_hash, history.receipt?.exchange_hash] : [];
    const [prompt, exchange] = await Promise.all(hashes.map(fetchStoredText));
    openReceipt = { seq, history, prompt, exchange };
  } catch (error) {
    openReceipt = { seq, error: getErrorMessage(error) };
  }
  requestRender();
  if (isDifferentReceipt) drawer.scrollTo(0, 0);
}

export function resetReceipt() {
  openReceipt = undefined;
}

/** @param {string} title @param {Children[]} content */
const renderSection = (title, ...content) => h("section", { key: title }, h("h3", {}, title), ...content);

function describeUnavailableText() {
  if (canReadTexts()) return "This text was redacted, or it is not in this copy of the ledger.";
  return appState.status?.service ? "Sign in to read this text." : "An export contains no stored texts.";
}

/** @param {string} title @param {string | null | undefined} text @param {string} [hash] */
const renderStoredText = (title, text, hash) =>
  h(
    "details",
    { key: title },
    h("summary", {}, title),
    hash && h("p", "hash", `SHA-256 ${hash}`),
    typeof text === "string" ? h("pre", { tabIndex: 0 }, text) : h("p", "muted", describeUnavailableText()),
  );

/** @param {HistoryResponse} history @param {Receipt} receipt */
function renderReceiptFields({ people_said }, receipt) {
  const { kind, model, served_by, confidence, tokens, cost, attempts, decision, review, by, via, until } = receipt;
  const closeReason = receipt.close ?? receipt.closed;
  const judgement = people_said && [
    people_said.category || "Decision rejected",
    " in ",
    renderReceiptLink(people_said.seq, `receipt ${people_said.seq}`),
  ];
  const failedCalls = attempts?.map(({ model, outcome }) => h("li", {}, `${model}: ${describeFailure(outcome)}`));
  return renderFieldList([
    ["Summary", receipt.short],
    ["Priority", !!receipt.priority && PRIORITY_NAMES[receipt.priority - 1]],
    ["Confidence", typeof confidence === "number" && formatPercent(confidence)],
    kind === "decision" ? ["Labels", renderLabels(receipt.labels)] : ["Changes", renderChanges(receipt)],
    [
      "Issue state",
      closeReason
        ? `${receipt.closed ? "closed" : "close"} as ${formatCloseReason(closeReason)}`
        : receipt.reopened && "reopened",
    ],
    ["Maintainer's category", kind === "decision" ? judgement : receipt.category],
    ["By", by && `${by}${via ? `, through the ${via === "cli" ? "command line" : "page or API"}` : ""}`],
    ["Reason", receipt.reason],
    ["Snoozed until", until && formatLocalTime(until)],
    ["Similar issues", receipt.similar?.map((issue) => renderIssueLink(receipt, issue))],
    ["Draft reply", receipt.reply],
    ["Comment", receipt.comment],
    ["Note", receipt.message],
    [
      "Refers to",
      [
        !!decision && renderReceiptLink(decision, `Receipt ${decision} (decision)`),
        !!review && renderReceiptLink(review, `Receipt ${review} (review)`),
      ],
    ],
    [
      "Model",
      model && `${model}${served_by ? `, served by ${served_by}` : ""}${receipt.imported ? " (imported)" : ""}`,
    ],
    ["Tokens", typeof tokens === "number" && formatNumber(tokens)],
    ["Cost", typeof cost === "number" && formatDollars(cost)],
    ["Failed calls", failedCalls && h("ol", {}, failedCalls)],
  ]);
}

/** @param {Receipt} receipt @param {Evidence} evidence */
function renderEvidence(
  receipt,
  { learnt_from, categories, labels: labelProbabilities, phrases, similar, labelled_like_it = [] },
) {
  const formatEntries = (
    /** @type {Record<string, number>} */ values,
    /** @type {(value: number) => string} */ formatValue,
  ) =>
    Object.entries(values)
      .map(([name, value]) => `${name} ${formatValue(value)}`)
      .join(" · ");
  const renderSimilarIssue = (/** @type {Evidence["similar"][0]} */ { number, title, category, similarity }) =>
    h(
      "li",
      {},
      renderIssueLink(receipt, number),
      ` ${title} `,
      h("span", "muted", `${category ? `${category}, ` : ""}${formatPercent(similarity)} similar`),
    );
  return renderSection(
    "Evidence",
    renderFieldList([
      ["Categories", formatEntries(categories, formatPercent)],
      ["Phrases", phrases.map((phrase) => h("q", {}, phrase))],
      ["Labels", formatEntries(labelProbabilities, formatPercent)],
      ["Similar labelled issues", labelled_like_it.length > 0 && h("ul", {}, labelled_like_it.map(renderSimilarIssue))],
      ["Similar earlier issues", similar.length > 0 && h("ul", {}, similar.map(renderSimilarIssue))],
      [
        "Trained on",
        formatEntries(learnt_from, formatNumber) || "No examples yet. Only keywords in the text were used.",
      ],
    ]),
  );
}

/** @param {DecisionDiff} differences */
const renderDecisionDiff = ({ since, changes, removed, added }) =>
  renderSection(
    "What changed",
    h(
      "p",
      {},
      "Since ",
      renderReceiptLink(since, `receipt ${since}`),
      `: ${changes.join(", ").replaceAll("->", "→")}.`,
    ),
    removed.length + added.length > 0 &&
      h(
        "pre",
        { tabIndex: 0 },
        removed.map((line) => h("del", {}, `− ${line}\n`)),
        added.map((line) => h("ins", {}, `+ ${line}\n`)),
      ),
  );

/** @param {Receipt} receipt */
const renderStatusChip = ({ mark }) => mark && h("span", `chip ${mark === "current" ? "green" : "grey"}`, mark);

/** @param {HistoryResponse} history @param {Receipt} receipt */
function renderHistory({ receipts, undoable }, receipt) {
  const undoReview = async (/** @type {number} */ decision) => {
    const [result] = await submitReviews([{ decision, undo: true, review: undoable ?? undefined }]);
    undoError = result.error ?? "";
    requestRender();
  };
  const renderEntry = (/** @type {Receipt} */ other) => {
    const name = `Receipt ${other.seq} (${other.kind})`;
    const canUndo = appState.status?.service && other.seq === undoable;
    return h(
      "li",
      { key: other.seq },
      renderUtcTime(other.ts),
      renderChips(other, receipts),
      other.seq === receipt.seq ? h("strong", {}, name) : renderReceiptLink(other.seq, name),
      renderStatusChip(other),
      h("span", "muted", other.model ?? other.by),
      canUndo && renderButton("Undo review", () => runWhenSignedIn(() => undoReview(other.decision ?? 0))),
    );
  };
  return renderSection(
    "History",
    h("ol", "history", receipts.map(renderEntry)),
    undoError && h("p", { className: "error", role: "alert" }, formatServerMessage(undoError)),
  );
}

/** @param {NonNullable<typeof openReceipt>} state */
function renderReceipt({ history, prompt, exchange, error }) {
  const receipt = history?.receipt;
  if (!receipt)
    return [
      h("h2", { id: "receipt-title" }, "This receipt cannot be shown"),
      h("p", "error", error),
      history && renderStoredText("JSON", history.line),
    ];
  const parsed = exchange && JSON.parse(exchange);
  return [
    h("h2", { id: "receipt-title" }, getReceiptTitle(receipt)),
    h(
      "p",
      "meta",
      renderChips(receipt, history.receipts),
      renderStatusChip(receipt),
      renderPriority(receipt),
      renderExternalLink(receipt.url, formatFullIssueRef(receipt)),
      renderUtcTime(receipt.ts),
    ),
    history.is_redacted && h("p", "notice", "This receipt's stored texts were redacted."),
    renderReceiptFields(history, receipt),
    history.differences && renderDecisionDiff(history.differences),
    parsed?.builtin && renderEvidence(receipt, parsed.builtin),
    history.receipts.length > 1 && renderHistory(history, receipt),
    renderSection(
      "Stored data",
      !!receipt.prompt_hash && !receipt.imported && renderStoredText("Prompt", prompt, receipt.prompt_hash),
      !!receipt.exchange_hash &&
        renderStoredText("Request and response", parsed && JSON.stringify(parsed, null, 2), receipt.exchange_hash),
      renderStoredText("JSON", history.line),
    ),
  ];
}

/** Shows the receipt that the URL's `open` parameter names, or closes the drawer. */
export function updateReceiptDrawer() {
  if (!openReceipt || !getParam("open")) {
    openReceipt = undefined;
    drawer.close();
    return patchChildren(drawer);
  }
  const titleBar = h(
    "div",
    "title-bar",
    h("span", "muted", `Receipt ${openReceipt.seq}`),
    renderButton("Close", closeDrawer, "plain", "Esc"),
  );
  patchChildren(drawer, h("div", {}, titleBar, h("div", { key: openReceipt.seq }, renderReceipt(openReceipt))));
  if (!drawer.open) drawer.showModal();
}
