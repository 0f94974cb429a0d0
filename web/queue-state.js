// The state of the queue view: the cards, the cursor, the selection and the undo stack.

import { getJson } from "./api.js";
import { formatFullIssueRef, formatIssueRef } from "./components.js";
import { markDraftApproved } from "./drafts.js";
import { formatCloseReason, pluralize } from "./format.js";
import { setActionError, showConfirmation } from "./messages.js";
import { fetchQueue } from "./queries.js";
import { submitReviews } from "./reviews.js";
import { canReadTexts, narrowViewport, requestRefresh, requestRender } from "./state.js";

const PAGE_SIZE = 100;
const MAX_CARDS = 2000;
const MAX_LISTED_ISSUES = 3;

export const queueState = {
  /** @type {Queue | undefined} */
  queue: undefined,
  filters: "",
  limit: PAGE_SIZE,
  /**
   * The card under the cursor. It stays at `currentIndex` even if it leaves the queue, so that a shortcut never acts
   * on an issue that the reviewer has not read.
   * @type {Card | undefined}
   */
  current: undefined,
  currentIndex: 0,
  /** The decisions of the selected cards. @type {Set<number>} */
  selectedSeqs: new Set(),
};

/**
 * Maps each decision that was reviewed on this page to the ID of the first load that started after the review was
 * stored. Its card is hidden until that load finishes.
 * @type {Map<number, number>}
 */
const hiddenUntilLoad = new Map();
/** The loaded threads, by decision. @type {Map<number, Thread>} */
const threads = new Map();
/** One promise per submitted batch. It resolves to the cards whose reviews were stored. @type {Promise<Card[]>[]} */
let undoStack = [];
let startedLoadCount = 0;
/** The highest ID among the loads that have finished. */
let latestFinishedLoadId = 0;

/** @param {Card} card */
export const getThread = (card) => threads.get(card.seq);

const listUnreviewedCards = () => queueState.queue?.receipts.filter(({ seq }) => !hiddenUntilLoad.has(seq)) ?? [];

/** @param {Card} card */
export const isListed = (card) => listUnreviewedCards().some(({ seq }) => seq === card.seq);

export function listCards() {
  const { current, currentIndex } = queueState;
  return !current || isListed(current)
    ? listUnreviewedCards()
    : listUnreviewedCards().toSpliced(currentIndex, 0, current);
}

export const hasMoreCards = () =>
  Boolean(queueState.queue && queueState.queue.total > queueState.limit && queueState.limit < MAX_CARDS);

/** @param {Record<string, string>} filters */
export async function loadQueue(filters) {
  const loadId = ++startedLoadCount;
  const haveFiltersChanged = queueState.filters !== JSON.stringify(filters);
  const fetched = await fetchQueue(filters, haveFiltersChanged ? PAGE_SIZE : queueState.limit);
  if (loadId < latestFinishedLoadId) return;
  latestFinishedLoadId = loadId;
  if (haveFiltersChanged)
    Object.assign(queueState, {
      filters: JSON.stringify(filters),
      limit: PAGE_SIZE,
      current: undefined,
      selectedSeqs: new Set(),
    });
  queueState.queue = fetched;
  for (const [seq, firstLoadId] of hiddenUntilLoad) if (loadId >= firstLoadId) hiddenUntilLoad.delete(seq);
  const cards = listUnreviewedCards();
  queueState.selectedSeqs = new Set(cards.map(({ seq }) => seq).filter((seq) => queueState.selectedSeqs.has(seq)));
  const { current } = queueState;
  queueState.current = current
    ? (cards.find((card) => formatFullIssueRef(card) === formatFullIssueRef(current)) ?? current)
    : cards[0];
  if (queueState.current && isListed(queueState.current)) queueState.currentIndex = cards.indexOf(queueState.current);
  for (const seq of threads.keys()) if (seq !== queueState.current?.seq) threads.delete(seq);
  requestRender();
  await loadThreads({ reload: true });
}

export function loadMoreCards() {
  queueState.limit = Math.min(2 * queueState.limit, MAX_CARDS);
  return loadQueue(JSON.parse(queueState.filters)).catch(requestRefresh);
}

/** Loads the current card's thread, and prefetches the next card's. `reload` bypasses the cache. */
async function loadThreads({ reload = false } = {}) {
  if (!canReadTexts()) return;
  const seqsToLoad = [queueState.current, listCards()[queueState.currentIndex + 1]].flatMap((card) =>
    card && (reload || !threads.has(card.seq)) ? [card.seq] : [],
  );
  for (const seq of seqsToLoad) {
    const thread = await getJson(`api/issue/${seq}`);
    if (canReadTexts()) threads.set(seq, thread);
    if (seq === queueState.current?.seq) requestRender();
  }
}

/** @param {Card | undefined} card */
export function setCurrentCard(card) {
  queueState.current = card;
  if (card && isListed(card)) queueState.currentIndex = listUnreviewedCards().indexOf(card);
  requestRender();
  // In a narrow viewport, the detail pane opens below the card's row.
  document
    .querySelector(".card[aria-current] .card-row")
    ?.scrollIntoView({ block: narrowViewport.matches ? "start" : "nearest" });
  loadThreads().catch(requestRefresh);
}

/** @param {number} step */
export function moveCursor(step) {
  const cards = listCards();
  const next = cards[cards.findIndex(({ seq }) => seq === queueState.current?.seq) + step];
  if (next) setCurrentCard(next);
  else if (step > 0 && hasMoreCards()) loadMoreCards();
}

/** @param {Card[]} batch */
export function selectCards(batch) {
  for (const { seq } of batch) queueState.selectedSeqs.add(seq);
  requestRender();
}

/** @param {Card[]} batch */
export function deselectCards(batch) {
  for (const { seq } of batch) queueState.selectedSeqs.delete(seq);
  requestRender();
}

/** @param {Card} card */
export const toggleSelection = (card) =>
  queueState.selectedSeqs.has(card.seq) ? deselectCards([card]) : selectCards([card]);

/** @param {Card[]} batch */
const describeBatch = (batch) =>
  batch.length > MAX_LISTED_ISSUES ? pluralize(batch.length, "issue") : batch.map(formatIssueRef).join(", ");

/** Describes the comment and the closing in `review`, for the confirmation message. @param {Review} review */
function describeExtraWrites({ comment, ask, close }) {
  const commentClause = comment ? `, with a ${ask ? "request for information" : "comment"}` : "";
  return close ? `${commentClause}, to be closed as ${formatCloseReason(close)}` : commentClause;
}

/** @param {ReviewResult[]} results */
function formatFirstMessage(results) {
  const firstMessage = results.find(({ message }) => message)?.message;
  return firstMessage ? `. ${firstMessage}` : "";
}

/**
 * Submits a review of each card in `batch`, and returns the cards whose reviews were stored.
 * The cards are hidden immediately, and reappear under the cursor if the server rejects their reviews.
 * @param {string} pastTense such as "Approved"
 * @param {Card[]} batch
 * @param {(card: Card) => Omit<Review, "decision">} buildFields
 */
export function reviewCards(pastTense, batch, buildFields) {
  const previousCards = listCards();
  const reviewedSeq = queueState.current?.seq;
  for (const { seq } of batch) {
    hiddenUntilLoad.set(seq, Infinity);
    queueState.selectedSeqs.delete(seq);
  }
  const currentIndex = previousCards.findIndex(({ seq }) => seq === queueState.current?.seq);
  if (hiddenUntilLoad.has(queueState.current?.seq ?? 0))
    setCurrentCard(previousCards.slice(currentIndex).find(isListed) ?? previousCards.findLast(isListed));
  else requestRender();
  const nextCard = queueState.current;
  const reviews = batch.map((card) => ({ decision: card.seq, ...buildFields(card) }));
  const stored = submitReviews(reviews).then((results) => {
    const accepted = batch.flatMap((card, index) =>
      results[index].error ? [] : [{ ...card, review: results[index].review ?? null }],
    );
    for (const [index, card] of batch.entries())
      if (reviews[index].comment && !results[index].error) markDraftApproved(card);
    for (const { seq } of accepted) hiddenUntilLoad.set(seq, startedLoadCount + 1);
    for (const [index, { error, decision }] of results.entries()) {
      setActionError(formatIssueRef(batch[index]), error && `was not ${pastTense.toLowerCase()}: ${error}`);
      if (!error) continue;
      hiddenUntilLoad.delete(decision);
      if (!queueState.current || (decision === reviewedSeq && queueState.current === nextCard))
        setCurrentCard(batch[index]);
    }
    if (accepted.length)
      showConfirmation(
        `${pastTense} ${describeBatch(accepted)}${describeExtraWrites(reviews[0])}${formatFirstMessage(results)}`,
        undoLastBatch,
      );
    else requestRender();
    return accepted;
  });
  undoStack.push(stored);
  return stored;
}

export async function undoLastBatch() {
  while (undoStack.length) {
    const batch = await undoStack.pop();
    if (batch?.length) return undoReviews(batch);
  }
}

/** @param {Card[]} batch */
export async function undoReviews(batch) {
  const results = await submitReviews(
    batch.map(({ seq, review }) => ({ decision: seq, undo: true, review: review ?? undefined })),
  );
  for (const [index, { error }] of results.entries())
    setActionError(formatIssueRef(batch[index]), error && `was not reverted: ${error}`);
  const undone = batch.filter((_, index) => !results[index].error);
  if (!undone.length) return requestRender();
  const verb = results.some(({ send }) => send) ? "Reverting" : "Reverted";
  showConfirmation(`${verb} the review of ${describeBatch(undone)}${formatFirstMessage(results)}`);
  await loadQueue(JSON.parse(queueState.filters)).catch(requestRefresh);
  setCurrentCard(
    listUnreviewedCards().find((card) => formatFullIssueRef(card) === formatFullIssueRef(undone[0])) ?? undone[0],
  );
}

export function resetQueue() {
  Object.assign(queueState, { queue: undefined, filters: "", current: undefined, selectedSeqs: new Set() });
  threads.clear();
  undoStack = [];
}
