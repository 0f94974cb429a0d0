// The detail pane of the current issue: its actions, the changes that an approval would write, and its thread.

import { ACTIONS, performAction, snoozeOptions } from "./actions.js";
import {
  formatFullIssueRef,
  formatIssueRef,
  renderChanges,
  renderChips,
  renderCurrentLabels,
  renderFieldList,
  renderPlannedWrites,
  renderPriority,
  renderReceiptLink,
  renderRelativeTime,
} from "./components.js";
import { getEventControl, h, renderButton, renderExternalLink } from "./dom.js";
import { getReplyText } from "./drafts.js";
import { getSelectedOriginal, isEditing, openEditor, renderEditor } from "./editor.js";
import { formatCloseReason, formatPercent, formatServerMessage, pluralize } from "./format.js";
import { getThread, isListed } from "./queue-state.js";
import { runWhenSignedIn } from "./sign-in.js";
import { appState, canReadTexts } from "./state.js";
import { renderThread } from "./thread.js";

const SNOOZE_DURATIONS = { "1d": "for a day", "7d": "for a week", "30d": "for a month" };
const REJECT_OR_DISMISS_HINT =
  "Reject records that the model was wrong. Dismiss removes the issue from the queue without judging the model. Neither writes to the repository.";

/** @param {Card} card */
function renderActions(card) {
  const onchange = (/** @type {Event} */ event) =>
    Object.assign(snoozeOptions, { duration: getEventControl(event).value });
  const durationSelect = h(
    "select",
    { ariaLabel: "Snooze duration", value: snoozeOptions.duration, onchange },
    Object.entries(SNOOZE_DURATIONS).map(([value, text]) => h("option", { value }, text)),
  );
  const renderAction = (/** @type {import("./actions.js").Action} */ action) =>
    renderButton(action.getLabel(card), () => performAction(action, [card]), action.className, action.key);
  const actions = ACTIONS.filter((action) => card.actions.includes(action.name));
  return [
    h(
      "div",
      "actions",
      actions.map((action) =>
        action.name === "snooze" ? h("span", "snooze", renderAction(action), durationSelect) : renderAction(action),
      ),
    ),
    card.actions.includes("reject") && h("p", "hint", REJECT_OR_DISMISS_HINT),
    h(
      "details",
      "action-help",
      h("summary", {}, "What each button does"),
      renderFieldList(actions.map((action) => [action.getLabel(card), action.description])),
    ),
  ];
}

/** @param {Card} card @param {FailedApproval} approval */
function renderRetry({ issue, short }, { changes, comment, close }) {
  const closing = close ? [h("span", "label added", `close as ${formatCloseReason(close)}`)] : [];
  return renderFieldList([
    ["Current labels", issue && renderCurrentLabels(issue)],
    ["Retry will change", renderPlannedWrites([...renderChanges(changes), ...closing], [])],
    ["Retry will post", comment && h("p", "draft", comment)],
    ["Summary", short],
  ]);
}

/** @param {Card} card */
function renderProposal(card) {
  const { plan, asking, short, issue, actions } = card;
  const reply = getReplyText(card);
  if (card.retry && actions.includes("retry")) return renderRetry(card, card.retry);
  return renderFieldList([
    ["Current labels", issue && renderCurrentLabels(issue)],
    ["Will change", renderPlannedWrites(renderChanges(plan), plan.remarks)],
    ["Summary", short],
    [reply === card.reply ? "Draft reply" : "Your reply", reply && h("p", "draft", reply)],
    ["If you request information", reply && actions.includes("ask") && renderChanges(asking)],
  ]);
}

/** @param {Card} card @param {Thread} thread */
function renderSimilarIssues(card, thread) {
  const selectOriginal = (/** @type {number} */ number) =>
    runWhenSignedIn(() => openEditor(card, { duplicate_of: number }));
  const renderItem = (/** @type {IssueSummary} */ { number, title, state, url }) =>
    h(
      "li",
      { key: number },
      h("span", {}, renderExternalLink(url, `#${number}`), ` ${title} `, h("span", "muted", state)),
      appState.status?.service && renderButton("Mark as a duplicate of it…", () => selectOriginal(number)),
    );
  return (
    thread.similar.length > 0 &&
    h(
      "details",
      "similar",
      h("summary", {}, pluralize(thread.similar.length, "similar issue")),
      h("ul", {}, thread.similar.map(renderItem)),
    )
  );
}

/** @param {Card} card */
function renderControls(card) {
  const notice =
    !isListed(card) && h("p", { key: "unlisted", className: "notice" }, "This issue is no longer in this list.");
  if (isEditing(card)) return [renderEditor(card), notice];
  if (notice) return notice;
  return [...(appState.status?.service ? renderActions(card) : []), renderProposal(card)];
}

/** @param {Card} card */
export function renderIssueDetail(card) {
  const { issue, confidence } = card;
  const thread = getThread(card);
  return h(
    "article",
    { key: formatFullIssueRef(card), className: "issue-detail", ariaLabel: "Current issue", tabIndex: 0 },
    h("h2", {}, card.title),
    h(
      "p",
      "meta",
      renderExternalLink(card.url, `${issue?.pull_request ? "Pull request " : ""}${formatIssueRef(card)}`),
      renderChips(card),
      renderPriority(card),
      typeof confidence === "number" && h("span", "muted confidence", `${formatPercent(confidence)} confidence`),
      renderRelativeTime(issue?.created),
      !!issue?.upvotes && h("span", "muted", pluralize(issue.upvotes, "upvote")),
      renderReceiptLink(card.seq, `Receipt ${card.seq}`),
    ),
    h("p", card.lane === "failed" ? "reason error" : "reason muted", formatServerMessage(card.why)),
    renderControls(card),
    !canReadTexts() &&
      h(
        "p",
        "hint",
        appState.status?.service
          ? "Sign in to read the issue, its comments and the draft reply."
          : "An export contains no issue text. Follow the issue's link to read it.",
      ),
    thread?.warning && h("p", "notice", `${thread.warning}.`),
    thread && [
      renderSimilarIssues(card, thread),
      renderThread(card, thread, isEditing(card) ? getSelectedOriginal() : thread.original),
    ],
  );
}
