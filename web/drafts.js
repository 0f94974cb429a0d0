// Stores the editor's input in `localStorage`, so that it survives Undo, Esc, a rejected request and a reload.

import { formatFullIssueRef } from "./components.js";

const STORAGE_KEY_PREFIX = "triage-ledger-draft ";
const RETENTION_MS = 30 * 86_400_000;

/** Drafts are keyed by issue, so that a draft survives the new decision that follows an edit. @param {Card} card */
const getStorageKey = (card) => STORAGE_KEY_PREFIX + formatFullIssueRef(card);

/** @param {Card} card @returns {EditorDraft} */
export function loadDraft(card) {
  /** @type {EditorDraft | null} */
  const stored = JSON.parse(localStorage.getItem(getStorageKey(card)) ?? "null");
  // An approved draft is restored only if its approval was undone or could not be written.
  const isConsumed = stored?.approved && !card.was_unsent && (stored.approved !== card.seq || card.review);
  if (stored && !isConsumed) return { ...stored, approved: undefined };
  return { added: [], dropped: [], text: card.reply ?? "", isTyped: false, ask: false, reason: "", saved: 0 };
}

/** Returns the text that a card's buttons post: the typed reply if there is one, or else the model's draft. @param {Card} card */
export function getReplyText(card) {
  const { isTyped, text } = loadDraft(card);
  return isTyped && text.trim() ? text : card.reply;
}

/** Marks the stored draft as submitted with the approval of `card`. @param {Card} card */
export function markDraftApproved(card) {
  if (localStorage.getItem(getStorageKey(card))) saveDraft(card, { ...loadDraft(card), approved: card.seq });
}

/** @param {Card} card @param {EditorDraft} draft */
export const saveDraft = (card, draft) =>
  localStorage.setItem(getStorageKey(card), JSON.stringify({ ...draft, saved: Date.now() }));

export function deleteAllDrafts() {
  for (const key of Object.keys(localStorage)) if (key.startsWith(STORAGE_KEY_PREFIX)) localStorage.removeItem(key);
}

for (const [key, text] of Object.entries(localStorage)) {
  if (key.startsWith(STORAGE_KEY_PREFIX) && JSON.parse(text).saved < Date.now() - RETENTION_MS)
    localStorage.removeItem(key);
}
