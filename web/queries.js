// Fetches receipts and cards from the server, or from the files of a static export.
//
// An export precomputes what each filter selects, so this module only intersects those selections.

import { ApiError, getJson, sendRequest } from "./api.js";
import { appState, needsMaintainer } from "./state.js";

/** @typedef {Record<string, string>} Filters */

/** @type {Map<string, Promise<any>>} */
const fileCache = new Map();

/** @param {string} path @param {(text: string) => unknown} [parse] */
function fetchExportFile(path, parse = JSON.parse) {
  if (!fileCache.has(path))
    fileCache.set(
      path,
      sendRequest(path)
        .then((response) => response.text())
        .then(parse),
    );
  return fileCache.get(path);
}

/** @returns {Promise<string[]>} */
const fetchLedgerLines = async () => fetchExportFile("ledger.jsonl", (text) => text.split("\n").filter(Boolean));

/** @param {string} value */
const createFilterError = (value) => new ApiError(`This read-only export does not support the filter “${value}”`, 400);

/**
 * Returns a predicate for a filter whose values an export cannot enumerate, or undefined for any other filter.
 * @param {string} name
 * @param {string} value
 * @returns {((receipt: Receipt) => boolean) | undefined}
 */
function buildFreeTextPredicate(name, value) {
  const issue =
    value.trim().match(/([\w.-]+\/[\w.-]+)\/(?:issues|pulls?)\/(\d+)(?:[/?#]|$)/) ??
    value.trim().match(/^(?:.*?([\w.-]+\/[\w.-]+)#|#)?(\d+)$/);
  const phrases = name === "search" ? value.toLowerCase().trim().split(/\s+/) : [value.toLowerCase()];
  if ((name === "search" || name === "issue") && issue)
    return ({ repo, issue_id }) =>
      issue_id === Number(issue[2]) && (issue[1] ?? repo)?.toLowerCase() === repo?.toLowerCase();
  if (name === "search" || name === "text")
    return ({ title, message, labels }) =>
      phrases.every((phrase) => [title, message, labels].flat().some((text) => text?.toLowerCase().includes(phrase)));
  if (name === "since" && /^\d{4}-\d\d-\d\d$/.test(value)) return ({ ts }) => ts >= value;
  if (name === "until" && /^\d{4}-\d\d-\d\d$/.test(value)) return ({ ts }) => ts.slice(0, 10) <= value;
}

/** @param {Filters} filters */
async function buildReceiptPredicate(filters) {
  /** @type {ReceiptSelections} */
  const selections = await fetchExportFile("api/selections");
  const predicates = Object.entries(filters).map(([name, value]) => {
    const seqRanges = selections[`${name}=${value}`.toLowerCase()];
    const predicate = seqRanges
      ? (/** @type {Receipt} */ { seq }) => seqRanges.some(([first, last]) => first <= seq && seq <= last)
      : buildFreeTextPredicate(name, value);
    if (!predicate) throw createFilterError(value);
    return predicate;
  });
  return (/** @type {Receipt} */ receipt) => predicates.every((predicate) => predicate(receipt));
}

/**
 * Returns one page of the receipts that match `filters`, newest first.
 * @param {Filters} filters
 * @param {{ limit: number, before?: number, after?: number }} page
 * @returns {Promise<Receipt[]>}
 */
export async function fetchReceipts(filters, page) {
  if (!appState.status?.exported) return (await getJson("api/receipts", { ...filters, ...page })).receipts;
  const matchesFilters = await buildReceiptPredicate(filters);
  const lines = await fetchLedgerLines();
  const matches = [];
  for (let seq = (page.before ?? lines.length + 1) - 1; seq > (page.after ?? 0) && matches.length < page.limit; seq--) {
    const receipt = JSON.parse(lines[seq - 1]);
    if (matchesFilters(receipt)) matches.push(receipt);
  }
  return matches;
}

/**
 * Returns a receipt with its issue's history. An export has history files only for its newest receipts, so an older
 * receipt is read from `ledger.jsonl` without a history.
 * @param {number} seq
 * @returns {Promise<HistoryResponse>}
 */
export async function fetchHistory(seq) {
  try {
    return await getJson(`api/history/${seq}`);
  } catch (error) {
    const line = appState.status?.exported && (await fetchLedgerLines())[seq - 1];
    if (!line) throw error;
    const receipt = { ...JSON.parse(line), short: null, reply: null, comment: null };
    return { line, receipt, receipts: [], is_redacted: false, undoable: null, people_said: null, differences: null };
  }
}

/** @param {Filters} filters @param {number} limit @returns {Promise<Queue>} */
export async function fetchQueue(filters, limit) {
  if (!appState.status?.exported) return getJson("api/queue", { ...filters, limit });
  /** @type {ExportedQueue} */
  const { selections, receipts: allCards } = await fetchExportFile("api/queue");
  const { lane, sort = "urgency", author, ...otherFilters } = filters;
  const isPrecomputed = (/** @type {[string, string]} */ [name, value]) => `${name}=${value}` in selections;
  const seqSets = Object.entries(otherFilters)
    .filter(isPrecomputed)
    .map(([name, value]) => new Set(selections[`${name}=${value}`]));
  const matchesFilters = await buildReceiptPredicate(
    Object.fromEntries(Object.entries(otherFilters).filter((pair) => !isPrecomputed(pair))),
  );
  const bySeq = new Map(allCards.map((card) => [card.seq, card]));
  const cards = (selections[`sort=${sort}`] ?? [])
    .flatMap((seq) => bySeq.get(seq) ?? [])
    .filter((card) => matchesFilters(card) && seqSets.every((list) => list.has(card.seq)))
    .filter((card) => !author || card.issue?.author.toLowerCase() === author.toLowerCase());
  const counts = Object.fromEntries(
    [...Map.groupBy(cards, (card) => card.lane)].map(([name, laneCards]) => [name, laneCards.length]),
  );
  const visibleCards = cards.filter((card) => (lane ? card.lane === lane : needsMaintainer(card.lane)));
  return { counts, total: visibleCards.length, receipts: visibleCards.slice(0, limit) };
}
