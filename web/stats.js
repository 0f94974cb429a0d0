// The statistics view: the main metrics, the findings and the charts.

import { getJson } from "./api.js";
import { getColourClass, renderFindings } from "./components.js";
import { h } from "./dom.js";
import { renderFilterBar } from "./filters.js";
import { capitalize, formatDollars, formatNumber, formatPercent, pluralize } from "./format.js";
import { appState, getParams } from "./state.js";

/** @typedef {import("./dom.js").Children} Children */

const MAX_CHART_DAYS = 14;
const MAX_LABEL_ROWS = 12;
/** A budget's bar turns red when this fraction is used. */
const BUDGET_WARNING_RATIO = 0.9;
const FILTERS = ["repo", "verdict", "model", "by", "since"];
const REVIEW_STATE_NAMES = {
  sent: "written to the repository",
  sending: "being written",
  not_to_send: "approved with nothing written",
  stale: "stale",
  failed: "failed",
  rejected: "rejected",
  dismissed: "dismissed",
  snoozed: "snoozed",
  unreviewed: "not reviewed",
};

/** @type {Stats | undefined} */
let stats;

/** @param {string} name @param {string} value @param {string} note */
const renderMetric = (name, value, note) =>
  h("section", "metric", h("h2", {}, name), h("strong", {}, value), h("p", {}, note));

/** @param {string} name @param {string} note @param {Children} content */
const renderChart = (name, note, content) =>
  h("section", { key: name, className: "chart" }, h("h2", {}, name), h("p", "muted", note), content);

/**
 * Renders a labelled bar that is filled to `ratio`. `mark` adds a reference line at that ratio.
 * @param {Children} name
 * @param {number} ratio
 * @param {string} value
 * @param {{ mark?: number, colour?: string }} [style]
 */
function renderBar(name, ratio, value, { mark, colour = "" } = {}) {
  const filled = h("i", `filled ${colour}`);
  const line = h("i", "mark");
  filled.style.width = `${Math.min(1, ratio || 0) * 100}%`;
  line.style.left = `${(mark ?? 0) * 100}%`;
  return h(
    "li",
    {},
    h("span", {}, name),
    h("span", "track", filled, mark !== undefined && line),
    h("span", "value", value),
  );
}

/** @param {string[]} headings @param {string[][]} rows */
const renderTable = (headings, rows) =>
  h(
    "table",
    "numbers",
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((cells) =>
        h(
          "tr",
          {},
          cells.map((cell) => h("td", {}, cell)),
        ),
      ),
    ),
  );

/** @param {number | null} ratio */
const formatPercentOrDash = (ratio) => (ratio === null || Number.isNaN(ratio) ? "–" : formatPercent(ratio));

/** @param {Stats} stats */
function renderMetrics({
  agreement: { agreed, judged },
  agreement_in_reviews: reviews,
  gate,
  tokens,
  cost,
  is_cost_partial,
  budgets,
}) {
  const stateCounts = /** @type {[keyof typeof REVIEW_STATE_NAMES, string][]} */ (Object.entries(REVIEW_STATE_NAMES))
    .filter(([state]) => gate[state])
    .map(([state, name]) => `${formatNumber(gate[state])} ${name}`);
  const tokensNote =
    tokens || budgets.length
      ? `Estimated where a provider reports none.${cost === null ? "" : ` ${is_cost_partial ? "Cost: at least" : "Total cost:"} ${formatDollars(cost)}.`}`
      : "The built-in model uses no tokens.";
  return h(
    "div",
    "metrics",
    renderMetric(
      "Maintainer agreement",
      formatPercentOrDash(agreed / judged),
      judged
        ? `Maintainers agreed with ${formatNumber(agreed)} of the ${pluralize(judged, "decision")} that they judged: ${reviews.agreed} of ${reviews.judged} in reviews, and ${agreed - reviews.agreed} of ${judged - reviews.judged} by labels in the repository.`
        : "Review some decisions in the queue to measure it.",
    ),
    renderMetric("Decisions proposed for review", formatNumber(gate.proposed), stateCounts.join(" · ")),
    renderMetric("Model tokens used", formatNumber(tokens), tokensNote),
  );
}

/** @param {Stats} stats */
function renderBudgets({ budgets }) {
  const formatRemaining = (/** @type {number} */ used, /** @type {number} */ limit, formatValue = formatNumber) =>
    `${formatValue(Math.max(0, limit - used))} of ${formatValue(limit)}`;
  return budgets.map(({ provider, requests, tokens, cost = 0, budget, binds: tightestLimit }) => {
    if (!budget || !tightestLimit)
      return renderChart(
        `Today's usage: ${provider}`,
        `${pluralize(requests, "request")} and ${pluralize(tokens, "token")}. This provider is no longer configured.`,
        [],
      );
    const renderBudgetBar = (/** @type {string} */ name, /** @type {number} */ ratio, /** @type {string} */ value) =>
      renderBar(capitalize(name), ratio, `${value} left`, {
        colour: name === tightestLimit[0] && tightestLimit[1] >= BUDGET_WARNING_RATIO ? "red" : "",
      });
    const bars = [
      renderBudgetBar("requests", requests / budget.requests, formatRemaining(requests, budget.requests)),
      renderBudgetBar("tokens", tokens / budget.tokens, formatRemaining(tokens, budget.tokens)),
      budget.dollars !== null &&
        renderBudgetBar("dollars", cost / budget.dollars, formatRemaining(cost, budget.dollars, formatDollars)),
    ];
    return renderChart(
      `Today's usage: ${provider}`,
      `${formatPercent(tightestLimit[1])} of the daily budget for ${tightestLimit[0]} is used. It resets at midnight UTC.`,
      h("ul", "bars", bars),
    );
  });
}

/** @param {Stats} stats */
function renderBacklog({ backlog }) {
  const maximum = Math.max(...Object.values(backlog));
  const renderLaneLink = (/** @type {string} */ lane) =>
    h(
      "a",
      { href: `?${new URLSearchParams({ view: "queue", lane, ...getParams(["repo", "verdict"]) })}` },
      capitalize(lane),
    );
  return (
    maximum > 0 &&
    renderChart(
      "Backlog",
      "Open issues, by lane.",
      h(
        "ul",
        "bars",
        Object.entries(backlog).map(([lane, count]) =>
          renderBar(renderLaneLink(lane), count / maximum, formatNumber(count)),
        ),
      ),
    )
  );
}

/** @param {Stats} stats */
function renderFirstResponses({ first_response }) {
  const maximum = Math.max(...first_response.map(({ median_hours }) => median_hours ?? 0));
  const bars = first_response
    .toReversed()
    .map(({ week, opened, answered, median_hours }) =>
      renderBar(
        week,
        (median_hours ?? 0) / maximum,
        `${median_hours === null ? "" : `${formatNumber(median_hours)} h; `}${answered} of ${opened} answered`,
      ),
    );
  return (
    maximum > 0 &&
    renderChart(
      "Time to first response",
      "The median time until a maintainer commented, by the week in which the issue was opened. Maintainers' own issues are excluded.",
      h("ul", "bars", bars),
    )
  );
}

/** @param {Stats} stats */
function renderTokensByDay({ by_day, tokens }) {
  const days = Object.entries(by_day).slice(-MAX_CHART_DAYS).reverse();
  const maximum = Math.max(...days.map(([, day]) => day.tokens));
  return (
    tokens > 0 &&
    renderChart(
      "Tokens by day",
      "The total for all providers.",
      h(
        "ul",
        "bars",
        days.map(([date, day]) => renderBar(date, day.tokens / maximum, formatNumber(day.tokens))),
      ),
    )
  );
}

/** @param {Stats} stats */
function renderCategories({ by_verdict, decisions }) {
  const sorted = Object.entries(by_verdict).sort(([, a], [, b]) => b.decisions - a.decisions);
  const bars = sorted.map(([name, counts]) =>
    renderBar(name, counts.decisions / sorted[0][1].decisions, formatNumber(counts.decisions), {
      colour: getColourClass(name),
    }),
  );
  return (
    decisions > 0 &&
    renderChart("Categories", `${pluralize(decisions, "decision")}, by category.`, h("ul", "bars", bars))
  );
}

/** @param {Stats} stats */
function renderCalibration({ by_confidence }) {
  const bars = by_confidence.map(
    ({ agreed, judged, expected }, bucket) =>
      judged > 0 &&
      renderBar(
        `${bucket * 10}–${bucket * 10 + 10}%`,
        agreed / judged,
        `${formatNumber(agreed)} of ${formatNumber(judged)}`,
        {
          mark: expected / judged,
        },
      ),
  );
  const note = "Each bar shows how often maintainers agreed. Its line marks the confidence that the model reported.";
  return bars.some(Boolean) && renderChart("Confidence and agreement", note, h("ul", "bars", bars.reverse()));
}

/** @param {Stats} stats */
function renderDetections({ by_label, urgency, duplicates }) {
  const mostFrequent = Object.entries(by_label)
    .sort(([, a], [, b]) => b.given + b.proposed - a.given - a.proposed)
    .slice(0, MAX_LABEL_ROWS);
  const entries = [...Object.entries({ "(urgent)": urgency, "(duplicate)": duplicates }), ...mostFrequent].filter(
    ([, { given, proposed }]) => given + proposed > 0,
  );
  const rows = entries.map(([name, { proposed, given, precision, recall }]) => [
    name,
    formatNumber(proposed),
    formatNumber(given),
    formatPercentOrDash(precision),
    formatPercentOrDash(recall),
  ]);
  const note =
    "For decisions that maintainers have since reviewed or labelled. Precision is the share of proposals that were applied. Recall is the share of applied labels that were proposed.";
  return (
    rows.length > 0 &&
    renderChart(
      "Labels, urgency and duplicates",
      note,
      renderTable(["Label", "Proposed", "Applied", "Precision", "Recall"], rows),
    )
  );
}

/** @param {Stats} stats */
function renderModels({ by_model }) {
  const rows = Object.entries(by_model).map(([name, { decisions, failed_calls, agreed, judged }]) => [
    name,
    formatNumber(decisions),
    formatNumber(failed_calls),
    formatPercentOrDash(agreed / judged),
  ]);
  return (
    rows.length > 0 && renderChart("Models", "", renderTable(["Model", "Decisions", "Failed calls", "Agreement"], rows))
  );
}

/** Returns no filters for an export, which has statistics only for the whole ledger. */
const getFilters = () => (appState.status?.exported ? {} : getParams(FILTERS));

function renderStats() {
  const currentStats = stats;
  const charts = [
    renderBudgets,
    renderBacklog,
    renderFirstResponses,
    renderCategories,
    renderCalibration,
    renderDetections,
    renderTokensByDay,
    renderModels,
  ];
  return h(
    "div",
    { key: "stats" },
    appState.status?.exported
      ? h("p", "hint", "This export has statistics for the whole ledger, and cannot filter them.")
      : renderFilterBar(FILTERS, ["Repository", "Category", "Model", "Reviewer", "Time"]),
    getFilters().model &&
      currentStats?.by_model[getFilters().model]?.failed_calls &&
      h("p", "hint", "The tokens of a failed call are counted with the decision that followed it."),
    currentStats && [
      renderMetrics(currentStats),
      renderFindings(currentStats.findings, getFilters()),
      h(
        "div",
        "charts",
        charts.map((render) => render(currentStats)),
      ),
    ],
  );
}

/** @type {View} */
export const statsView = {
  async load() {
    stats = await getJson("api/stats", getFilters());
  },
  render: renderStats,
  reset() {
    stats = undefined;
  },
};
