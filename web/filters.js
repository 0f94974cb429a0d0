// The filter controls. Their values are stored in the URL's query, and the server applies them.

import { getEventControl, h, renderButton } from "./dom.js";
import { appState, buildUrl, getParam, narrowViewport, navigate } from "./state.js";

/**
 * An option's text, its query parameter and its value.
 * @typedef {[string, string, string]} Choice
 */

const DEBOUNCE_MS = 200;

/** @param {string} name @param {string[]} values @returns {Choice[]} */
const buildChoices = (name, values) => values.map((value) => [value, name, value]);

/**
 * Maps each menu's label to the text of its empty option and to its other options.
 * @returns {Record<string, [string, Choice[]]>}
 */
function listFilterMenus() {
  const { repos = [], verdicts = [], models = [], people = [] } = appState.status ?? {};
  return {
    Repository: ["All repositories", buildChoices("repo", repos.length > 1 ? repos : [])],
    "Receipt kind": [
      "Any receipt kind",
      [
        ...buildChoices("kind", ["decision", "failure", "review", "action", "outcome", "note"]),
        ["with failed calls", "failed_calls", "true"],
      ],
    ],
    Category: ["Any category", buildChoices("verdict", verdicts)],
    Priority: ["Any priority", ["1", "2", "3", "4", "5"].map((level) => [`Priority ${level}`, "priority", level])],
    Model: ["Any model", buildChoices("model", models)],
    Reviewer: ["Any reviewer", buildChoices("by", people)],
    Time: [
      "Any time",
      [
        ["Last 24 hours", "since", "24h"],
        ["Last 7 days", "since", "7d"],
        ["Last 30 days", "since", "30d"],
      ],
    ],
    Type: [
      "Issues and PRs",
      [
        ["Issues", "is", "issue"],
        ["Pull requests", "is", "pr"],
      ],
    ],
    Age: [
      "Any age",
      [
        ["Under a day", "newer", "24h"],
        ["Under a week", "newer", "7d"],
        ["Over a month", "older", "30d"],
        ["Over a year", "older", "365d"],
      ],
    ],
    Confidence: [
      "Any confidence",
      [
        ["90% or more", "min_confidence", "0.9"],
        ["70% or more", "min_confidence", "0.7"],
        ["70% or less", "max_confidence", "0.7"],
      ],
    ],
    Order: [
      "Most urgent first",
      [
        ["Oldest first", "sort", "age"],
        ["Newest first", "sort", "newest"],
        ["Most upvoted first", "sort", "upvotes"],
      ],
    ],
  };
}

/** @param {string} label @param {string[]} viewParams the query parameters of the current view */
function renderFilterMenu(label, viewParams) {
  const [placeholder, defaultChoices] = listFilterMenus()[label];
  const names = [...new Set(defaultChoices.map(([, name]) => name))].filter((name) => viewParams.includes(name));
  const activeParam = names.find(getParam);
  const isDefaultChoice =
    !activeParam || defaultChoices.some(([, name, value]) => name === activeParam && value === getParam(name));
  /** @type {Choice[]} */
  const choices = isDefaultChoice
    ? defaultChoices
    : [...defaultChoices, [`${label}: ${getParam(activeParam)}`, activeParam, getParam(activeParam)]];
  const onchange = (/** @type {Event} */ event) => {
    const selection = Object.fromEntries(new URLSearchParams(getEventControl(event).value));
    navigate(buildUrl({ ...buildEmptyParams(names), ...selection }));
  };
  const encodeOption = (/** @type {string} */ name, /** @type {string} */ value) =>
    `${new URLSearchParams({ [name]: value })}`;
  const options = choices.map(([text, name, value]) => h("option", { value: encodeOption(name, value) }, text));
  const properties = {
    key: label,
    ariaLabel: label,
    value: activeParam ? encodeOption(activeParam, getParam(activeParam)) : "",
    onchange,
  };
  return choices.length > 0 && h("select", properties, h("option", { value: "" }, placeholder), options);
}

/** Typed text that is not in the URL yet, by query parameter. @type {Map<string, { text: string, timer: number }>} */
const pendingInputs = new Map();

/** @param {string} name @param {string} label @param {string} placeholder */
export function renderTextFilter(name, label, placeholder) {
  const oninput = (/** @type {Event} */ event) => {
    const text = getEventControl(event).value;
    const applyFilter = () => {
      pendingInputs.delete(name);
      navigate(buildUrl({ [name]: text }), { replace: Boolean(getParam(name)) });
    };
    clearTimeout(pendingInputs.get(name)?.timer);
    pendingInputs.set(name, { text, timer: setTimeout(applyFilter, DEBOUNCE_MS) });
  };
  return h("input", {
    key: name,
    type: "search",
    ariaLabel: label,
    placeholder,
    value: pendingInputs.get(name)?.text ?? getParam(name),
    oninput,
  });
}

/** @param {string[]} names */
const buildEmptyParams = (names) => Object.fromEntries(names.map((name) => [name, ""]));

/**
 * @param {string[]} names the view's query parameters
 * @param {string[]} labels the labels of its menus
 * @param {HTMLElement[]} fields
 */
export function renderFilterBar(names, labels, ...fields) {
  const active = names.filter(getParam);
  const controls = h(
    "div",
    "filters",
    fields,
    labels.map((label) => renderFilterMenu(label, names)),
    active.length > 0 && renderButton("Clear filters", () => navigate(buildUrl(buildEmptyParams(names))), "plain"),
  );
  const summary = h("summary", {}, active.length ? `Filters (${active.length} active)` : "Filters");
  return narrowViewport.matches ? h("details", "collapsible-filters", summary, controls) : controls;
}
