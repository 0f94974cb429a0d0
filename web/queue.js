// The queue view: the lane tabs, the list of cards, and the detail pane of the current issue.

import { ACTIONS, filterByAction, performAction } from "./actions.js";
import { formatFullIssueRef, formatIssueRef, renderChanges, renderChips, renderPriority } from "./components.js";
import { focusElement, h, renderButton, renderEmptyState, requireElement } from "./dom.js";
import { isEditing } from "./editor.js";
import { renderFilterBar, renderTextFilter } from "./filters.js";
import { capitalize, formatNumber, formatPercent, pluralize } from "./format.js";
import { renderIssueDetail } from "./issue-detail.js";
import {
  deselectCards,
  hasMoreCards,
  isListed,
  listCards,
  loadMoreCards,
  loadQueue,
  moveCursor,
  queueState,
  resetQueue,
  selectCards,
  setCurrentCard,
  toggleSelection,
  undoLastBatch,
} from "./queue-state.js";
import {
  appState,
  buildUrl,
  getParam,
  getParams,
  listLanes,
  narrowViewport,
  navigate,
  needsMaintainer,
} from "./state.js";

const FILTERS = [
  "search",
  "author",
  "repo",
  "is",
  "verdict",
  "newer",
  "older",
  "min_confidence",
  "max_confidence",
  "sort",
];

/** @type {Record<Lane, string>} */
const LANE_DESCRIPTIONS = {
  failed: "A write to the repository did not succeed.",
  answered: "The author replied to a request for information.",
  new: "No maintainer has responded yet.",
  overdue: "The author has not replied in time.",
  waiting: "Waiting for the author's reply.",
  suggested: "A maintainer has responded, and the model suggests more labels.",
  snoozed: "Hidden until a date, or until the author's next comment.",
  settled: "These issues need nothing.",
  unknown: "The comments or label events that determine the lane have not been fetched yet.",
};

/** Returns the number of issues in the lanes that need a maintainer. @param {Queue["counts"]} counts */
const countActionable = (counts) =>
  listLanes()
    .filter(needsMaintainer)
    .reduce((sum, lane) => sum + (counts[lane] ?? 0), 0);

/** Explains the selected lane, or summarises all lanes if none is selected. @param {Queue["counts"]} counts */
function describeSelectedLane(counts) {
  const selectedLane = listLanes().find((lane) => lane === getParam("lane"));
  if (selectedLane) return `${capitalize(selectedLane)}: ${LANE_DESCRIPTIONS[selectedLane]}`;
  const count = countActionable(counts);
  const otherCounts = listLanes()
    .filter((lane) => !needsMaintainer(lane) && counts[lane])
    .map((lane) => `${formatNumber(counts[lane] ?? 0)} ${lane}`);
  const summary = `${pluralize(count, "issue")} ${count === 1 ? "needs" : "need"} you.`;
  return otherCounts.length ? `${summary} Also: ${otherCounts.join(", ")}.` : summary;
}

/** @param {Queue["counts"]} counts */
function renderLaneTabs(counts) {
  const renderTab = (/** @type {Lane | ""} */ lane, /** @type {string} */ name, /** @type {number} */ count) =>
    h(
      "a",
      {
        key: lane,
        href: buildUrl({ lane }),
        title: lane ? LANE_DESCRIPTIONS[lane] : "The issues in the Failed, Answered, New and Overdue lanes.",
        className: lane && !count ? "empty-lane" : lane === "failed" ? "error" : "",
        ariaCurrent: getParam("lane") === lane ? "true" : null,
      },
      name,
      h("span", "count", formatNumber(count)),
    );

  return h(
    "nav",
    { className: "lanes", ariaLabel: "Lanes" },
    renderTab("", "Needs you", countActionable(counts)),
    listLanes()
      .filter((lane) => lane !== "unknown" || counts.unknown)
      .map((lane) => renderTab(lane, capitalize(lane), counts[lane] ?? 0)),
  );
}

const listSelectedCards = () => listCards().filter(({ seq }) => queueState.selectedSeqs.has(seq));

function renderToolbar() {
  const selectedCards = listSelectedCards();
  const bulkActions = ACTIONS.filter(
    (action) => action.supportsBulk && filterByAction(action, selectedCards).length > 0,
  );
  const cards = listCards().filter(isListed);
  return h(
    "div",
    "toolbar",
    selectedCards.length
      ? renderButton(`Deselect ${formatNumber(selectedCards.length)}`, () => deselectCards(selectedCards))
      : renderButton(`Select all ${formatNumber(cards.length)}`, () => selectCards(cards)),
    bulkActions.map((action) =>
      renderButton(
        `${action.getLabel(selectedCards[0])} ${formatNumber(filterByAction(action, selectedCards).length)}`,
        () => performAction(action, selectedCards),
        action.className,
      ),
    ),
    renderButton(
      "Shortcuts",
      () => requireElement("#shortcuts", HTMLDialogElement).showModal(),
      "plain show-shortcuts",
      "?",
    ),
  );
}

/** @param {Card} card */
function renderCard(card) {
  const isCurrent = card.seq === queueState.current?.seq;
  const checkbox = h("input", {
    type: "checkbox",
    ariaLabel: `Select ${formatIssueRef(card)}`,
    checked: queueState.selectedSeqs.has(card.seq),
    onchange: () => toggleSelection(card),
  });
  return h(
    "li",
    { key: formatFullIssueRef(card), className: "card", ariaCurrent: isCurrent ? "true" : null },
    h(
      "div",
      "card-row",
      appState.status?.service && h("label", "select-card", checkbox),
      h(
        "button",
        { type: "button", className: "summary", onclick: () => setCurrentCard(card) },
        h("span", "title", h("span", "issue-ref", formatIssueRef(card)), ` ${card.title}`),
        h(
          "span",
          "proposal",
          renderChips(card),
          renderPriority(card),
          renderChanges(card.plan),
          typeof card.confidence === "number" &&
            h("span", "confidence", `${formatPercent(card.confidence)} confidence`),
        ),
        card.lane !== "suggested" && h("span", "lane-reason", card.why),
      ),
    ),
    isCurrent && narrowViewport.matches && renderIssueDetail(card),
  );
}

/**
 * Groups `cards` by lane, or by label in the `suggested` lane. A custom sort order disables grouping.
 * @param {Card[]} cards
 */
function renderGroups(cards) {
  const getGroupName = (/** @type {Card} */ card) => (getParam("sort") ? "" : (card.group ?? capitalize(card.lane)));
  return [...Map.groupBy(cards, getGroupName)].map(([name, groupCards]) =>
    h(
      "section",
      { key: name },
      name &&
        h(
          "div",
          "group",
          h("h2", {}, name),
          !getParam("lane") && h("span", "hint", LANE_DESCRIPTIONS[groupCards[0].lane]),
          appState.status?.service &&
            groupCards[0].group &&
            renderButton(`Select these ${groupCards.length}`, () => selectCards(groupCards), "plain"),
        ),
      h("ul", {}, groupCards.map(renderCard)),
    ),
  );
}

/** @param {Queue} queue */
function renderEmptyQueue({ counts }) {
  const renderLaneLink = (/** @type {string} */ lane) => [" ", h("a", { href: buildUrl({ lane }) }, capitalize(lane))];
  const otherLaneLinks = listLanes()
    .filter((lane) => counts[lane])
    .flatMap(renderLaneLink);
  if (FILTERS.some(getParam))
    return otherLaneLinks.length
      ? renderEmptyState("No issue matches in this lane", "Other lanes have matches:", ...otherLaneLinks)
      : renderEmptyState("No issue matches");
  if (getParam("lane")) return renderEmptyState("This lane is empty");
  const pendingCount = appState.status?.service?.health.due;
  if (pendingCount)
    return renderEmptyState(
      `${pluralize(pendingCount, "issue")} pending`,
      "An issue appears here after a model has decided it.",
    );
  if (!appState.status?.receipts) {
    const isReading = appState.status?.service?.health.scanning && appState.status.service.sources.length;
    return isReading
      ? renderEmptyState("Reading the repository…")
      : renderEmptyState("No issues yet", "Enter a repository as owner/repo at the top, and press Scan.");
  }
  const suggestions = h("a", { href: buildUrl({ lane: "suggested" }) }, pluralize(counts.suggested ?? 0, "suggestion"));
  return counts.suggested
    ? renderEmptyState("Nothing needs you", "When you have time, review ", suggestions, ".")
    : renderEmptyState("Nothing needs you");
}

function renderQueue() {
  const { queue, current } = queueState;
  const cards = listCards();
  const list = h(
    "div",
    "list",
    appState.status?.service && renderToolbar(),
    renderGroups(cards),
    hasMoreCards() && h("p", "more", renderButton("Show more", loadMoreCards)),
  );
  return h(
    "div",
    { key: "queue" },
    renderLaneTabs(queue?.counts ?? {}),
    h("p", "hint lane-description", queue && describeSelectedLane(queue.counts)),
    renderFilterBar(
      FILTERS,
      ["Repository", "Type", "Category", "Age", "Confidence", "Order"],
      renderTextFilter("search", "Search", "Search text or #12"),
      renderTextFilter("author", "Author", "Author"),
    ),
    queue &&
      (cards.length
        ? h("div", "queue-layout", list, current && !narrowViewport.matches && renderIssueDetail(current))
        : renderEmptyQueue(queue)),
  );
}

/**
 * Applies `action` to the selected cards if it supports that, and otherwise to the current card.
 * @param {import("./actions.js").Action} action
 */
function handleActionShortcut(action) {
  const { current } = queueState;
  if (action.supportsBulk && listSelectedCards().length) performAction(action, listSelectedCards());
  else if (current && isListed(current) && !isEditing(current)) performAction(action, [current]);
}

/** @type {View} */
export const queueView = {
  load: () => loadQueue(getParams([...FILTERS, "lane"])),
  render: renderQueue,
  reset: resetQueue,
  shortcuts: {
    ...Object.fromEntries(ACTIONS.map((action) => [action.key, () => handleActionShortcut(action)])),
    l: () => {
      const editAction = ACTIONS.find(({ name }) => name === "edit");
      if (editAction) handleActionShortcut(editAction);
      focusElement(".editor .labels input");
    },
    j: () => moveCursor(1),
    k: () => moveCursor(-1),
    u: undoLastBatch,
    x: () => queueState.current && toggleSelection(queueState.current),
    o: () => queueState.current && navigate(buildUrl({ open: queueState.current.seq })),
  },
};
