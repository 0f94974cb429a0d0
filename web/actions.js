// The actions on a card. `ACTIONS` defines each button, its keyboard shortcut and its help text.
// The server lists the actions that a card allows in `card.actions`.

import { getReplyText } from "./drafts.js";
import { openEditor } from "./editor.js";
import { formatCloseReason } from "./format.js";
import { getThread, reviewCards, undoReviews } from "./queue-state.js";
import { extractChanges } from "./reviews.js";
import { runWhenSignedIn } from "./sign-in.js";
import { appState } from "./state.js";

/**
 * An action with `buildFields` submits a review, and `pastTense` starts its confirmation message.
 * An action with `supportsBulk` can be applied to all selected cards.
 * @typedef {{ name: CardAction, key: string, getLabel: (card: Card) => string, description: string }
 *   & { className?: string, supportsBulk?: boolean }
 *   & ({ pastTense: string, buildFields: (card: Card) => Omit<Review, "decision"> }
 *     | { run: (card: Card) => unknown })} Action
 */

export const snoozeOptions = { duration: "7d" };

/** @param {Card} card */
const buildApproval = (card) => ({ approve: true, shown: extractChanges(card.plan) });

/** @param {Card} card */
const buildApprovalWithReply = (card) => ({
  ...buildApproval(card),
  comment: getReplyText(card) ?? undefined,
  last_comment: getThread(card)?.last_comment,
});

/** @type {Action[]} */
export const ACTIONS = [
  {
    name: "retry",
    key: "t",
    getLabel: () => "Retry",
    description: "Sends the failed review again, with the labels and the comment that were approved then.",
    className: "primary",
    supportsBulk: true,
    pastTense: "Retried",
    buildFields: () => ({ retry: true }),
  },
  {
    name: "approve",
    key: "a",
    getLabel: () => "Approve",
    description: "Writes the label changes under “Will change” to the repository. It posts no comment.",
    className: "primary",
    supportsBulk: true,
    pastTense: "Approved",
    buildFields: buildApproval,
  },
  {
    name: "reply",
    key: "c",
    getLabel: () => "Approve and comment",
    description: "Approves, and posts the draft reply as a comment.",
    pastTense: "Approved",
    buildFields: buildApprovalWithReply,
  },
  {
    name: "ask",
    key: "q",
    getLabel: (card) => (getReplyText(card) ? "Request information" : "Request information…"),
    description:
      "Approves, posts a question to the author, and moves the issue to Waiting. Without a draft reply, it opens the editor first.",
    run: (card) =>
      getReplyText(card)
        ? reviewCards("Approved", [card], () => ({
            ...buildApprovalWithReply(card),
            ask: true,
            shown: extractChanges(card.asking),
          }))
        : openEditor(card, { ask: true }),
  },
  {
    name: "close",
    key: "w",
    getLabel: (card) =>
      `${getReplyText(card) ? "Comment and close" : "Close"} as ${formatCloseReason(card.closes_as ?? "")}`,
    description: "Approves, posts the draft reply if there is one, and closes the issue.",
    pastTense: "Approved",
    buildFields: (card) => ({ ...buildApprovalWithReply(card), close: card.closes_as ?? undefined }),
  },
  {
    name: "edit",
    key: "e",
    getLabel: () => "Edit",
    description: "Lets you change the category, priority, labels or reply, or close the issue, before you approve.",
    run: (card) => openEditor(card),
  },
  {
    name: "dismiss",
    key: "d",
    getLabel: () => "Dismiss",
    description: "Removes the issue from the queue without judging the model's decision.",
    supportsBulk: true,
    pastTense: "Dismissed",
    buildFields: () => ({ dismiss: true }),
  },
  {
    name: "snooze",
    key: "s",
    getLabel: () => "Snooze",
    description: "Hides the issue for the selected time, or until its author comments or edits it.",
    supportsBulk: true,
    pastTense: "Snoozed",
    buildFields: () => ({ until: snoozeOptions.duration }),
  },
  {
    name: "undo",
    key: "z",
    getLabel: () => "Undo review",
    description: "Reverts this issue's latest review, including what it wrote to the repository.",
    run: (card) => undoReviews([card]),
  },
  {
    name: "reject",
    key: "r",
    getLabel: () => "Reject",
    description: "Records that the model's decision was wrong, which counts against its accuracy.",
    className: "reject",
    supportsBulk: true,
    pastTense: "Rejected",
    buildFields: () => ({ approve: false }),
  },
];

/** Returns the `cards` that allow `action`. @param {Action} action @param {Card[]} cards */
export const filterByAction = (action, cards) => cards.filter((card) => card.actions.includes(action.name));

/**
 * Applies `action` to the `cards` that allow it, after sign-in if necessary.
 * @param {Action} action
 * @param {Card[]} cards
 */
export function performAction(action, cards) {
  const eligibleCards = filterByAction(action, cards);
  if (!eligibleCards.length || !appState.status?.service) return;
  runWhenSignedIn(() =>
    "run" in action ? action.run(eligibleCards[0]) : reviewCards(action.pastTense, eligibleCards, action.buildFields),
  );
}
