// Small components that several views share.

import { h, renderExternalLink } from "./dom.js";
import { formatCloseReason, formatRelativeTime, pluralize } from "./format.js";
import { appState, buildUrl } from "./state.js";

/** @typedef {import("./dom.js").Children} Children */

export const PRIORITY_NAMES = ["urgent", "high", "medium", "low", "lowest"].map(
  (name, index) => `Priority ${index + 1} (${name})`,
);
const NAMES_BY_COLOUR = {
  red: ["bug", "failure", "failed", "rejected"],
  violet: ["feature", "enhancement"],
  blue: ["question"],
  teal: ["docs", "documentation"],
  amber: ["duplicate", "stale", "undone"],
  green: ["approved", "sent"],
};

/** @param {string} name */
export const getColourClass = (name) =>
  Object.entries(NAMES_BY_COLOUR).find(([, names]) => names.includes(name))?.[0] ?? "grey";

/** The events whose stored name is unclear on its own. @type {Record<string, string>} */
const EVENT_NAMES = {
  reverted: "text restored",
  moved: "transferred",
  spending: "model usage",
  watched: "source added",
  unwatched: "source removed",
  private: "made private",
  public: "made public",
  clock: "clock changed",
};

/**
 * Lists what a successful action wrote to the repository.
 * @param {Receipt} action
 * @param {Receipt[]} nearbyReceipts searched for the action's review
 */
function listWrites({ labels, removed_labels, type, removed_type, url, closed, reopened, review }, nearbyReceipts) {
  const writes = [];
  if (labels?.length || type) writes.push("labelled");
  else if (removed_labels?.length || removed_type) writes.push("unlabelled");
  if (url) {
    // An approval stores the URL of the comment that it posted, and an undo that of the comment that it deleted.
    const reviewEvent = nearbyReceipts.find(({ seq }) => seq === review)?.event;
    if (reviewEvent === "approved") writes.push("commented");
    else if (reviewEvent === "undone") writes.push("comment deleted");
    else writes.push("comment posted or deleted");
  }
  if (closed) writes.push(`closed as ${formatCloseReason(closed)}`);
  if (reopened) writes.push("reopened");
  return writes.length ? writes : ["no change"];
}

/**
 * Renders a decision's category, or the event that another kind of receipt records.
 * @param {Receipt} receipt
 * @param {Receipt[]} [nearbyReceipts] other loaded receipts, which tell an approval's action from an undo's
 */
export function renderChips(receipt, nearbyReceipts = []) {
  const { verdict: category, duplicate_of, event, kind } = receipt;
  if (category)
    return [
      h("span", `chip ${getColourClass(category)}`, duplicate_of ? `${category} of #${duplicate_of}` : `${category}`),
    ];
  const name = `${event ?? kind}`;
  const texts = name === "sent" ? listWrites(receipt, nearbyReceipts) : [EVENT_NAMES[name] ?? name];
  return texts.map((text) => h("span", `chip ${getColourClass(name)} outlined`, text));
}

/** @param {Receipt} receipt */
export const renderPriority = ({ priority: level }) =>
  !!level && h("span", { className: `priority p${level}`, title: PRIORITY_NAMES[level - 1] }, `Priority ${level}`);

/** @param {string[] | undefined} names */
export const renderLabels = (names) => [names ?? []].flat().map((name) => h("span", "label", `${name}`));

/** Renders the type and the labels that an issue has now. @param {IssueDetails} issue */
export function renderCurrentLabels(issue) {
  if (!issue.type && !issue.labels.length) return h("span", "muted", "None");
  return [issue.type && h("span", "label", `type: ${issue.type}`), renderLabels(issue.labels)];
}

/**
 * Renders what an approval would write, with the server's remarks.
 * @param {import("./dom.js").Child[]} writes
 * @param {string[]} remarks
 */
export const renderPlannedWrites = (writes, remarks) => [
  writes.length ? writes : h("span", "muted", "Nothing in the repository"),
  remarks.map((remark) => h("p", "muted", remark)),
];

/** Renders the label and type changes of a plan, a review or an action. @param {Partial<Changes>} changes */
export const renderChanges = ({ labels = [], removed_labels = [], type, removed_type }) => [
  ...[labels].flat().map((name) => h("span", "label added", `+ ${name}`)),
  ...[removed_labels].flat().map((name) => h("span", "label removed", `− ${name}`)),
  ...(type ? [h("span", "label added", `+ type: ${type}`)] : []),
  ...(removed_type ? [h("span", "label removed", `− type: ${removed_type}`)] : []),
];

/** @param {Receipt} receipt */
export const formatFullIssueRef = ({ host, repo, issue_id }) =>
  `${host ? `${host}/` : ""}${repo ?? ""}${issue_id ? `#${issue_id}` : ""}`;

/** Returns `#N` if the ledger has only one repository, and the full reference otherwise. @param {Receipt} receipt */
export const formatIssueRef = (receipt) =>
  appState.status?.repos.length === 1 && receipt.issue_id ? `#${receipt.issue_id}` : formatFullIssueRef(receipt);

/** @param {Receipt} receipt */
export function getReceiptTitle(receipt) {
  const { title, message, kind, imported } = receipt;
  if (title && appState.status?.deleted_issues.includes(formatFullIssueRef(receipt))) return "Deleted issue";
  return `${title || message || (imported ? "Imported decision" : kind)}`;
}

/** Renders a link to another issue in the receipt's repository. @param {Receipt} receipt @param {number} issue */
export const renderIssueLink = ({ url }, issue) =>
  renderExternalLink(`${url}`.replace(/\/(issues|pulls?)\/\d+$/, `/issues/${issue}`), `#${issue}`);

/** Renders a link that opens receipt `seq` in the drawer. @param {number} seq @param {string} text */
export const renderReceiptLink = (seq, text) => h("a", { href: buildUrl({ open: seq }) }, text);

/** @param {string} ts */
export const renderUtcTime = (ts) => h("time", { dateTime: ts, title: ts }, `${ts}`.slice(0, 16).replace("T", " "));

/** @param {string | null | undefined} ts */
export const renderRelativeTime = (ts) => ts && h("time", { dateTime: ts, title: ts }, formatRelativeTime(ts));

/**
 * Renders name and value pairs as a description list. Pairs with an empty value are omitted.
 * @param {[string, Children][]} pairs
 */
export function renderFieldList(pairs) {
  const nonEmptyPairs = pairs.filter(([, value]) => [value].flat(2).some(Boolean));
  return h(
    "dl",
    "field-list",
    nonEmptyPairs.flatMap(([name, value]) => [h("dt", { key: name }, name), h("dd", { key: name }, value)]),
  );
}

/**
 * Renders each finding with a link to its receipts.
 * @param {Finding[]} findings
 * @param {Record<string, string>} filters the filters that produced the findings
 */
export function renderFindings(findings, filters) {
  const renderFinding = (/** @type {Finding} */ { id, message, count }) =>
    h(
      "p",
      { key: id, className: "finding" },
      h("strong", {}, "Finding"),
      ` ${message}. `,
      h("a", { href: `?${new URLSearchParams({ ...filters, finding: id })}` }, `Show ${pluralize(count, "receipt")}`),
    );
  return h("div", "findings", findings.map(renderFinding));
}
