// The state that all views share: the server's latest status, and the URL, which holds the view and its filters.

export const appState = {
  /** @type {Status | undefined} */
  status: undefined,
  /** The error of the last status poll, if it failed. @type {import("./api.js").ApiError | undefined} */
  pollError: undefined,
};

/** Whether this client may read stored texts and threads. An export has none. */
export const canReadTexts = () => appState.status?.service?.can_read_texts ?? false;

/** Returns the lane names in the server's order. */
export const listLanes = () => appState.status?.lanes.map(({ name }) => name) ?? [];

/** @param {Lane} lane */
export const needsMaintainer = (lane) =>
  appState.status?.lanes.find(({ name }) => name === lane)?.needs_a_person ?? false;

/** Renders the page again from the current state. */
export const requestRender = () => dispatchEvent(new Event("render"));

/** Fetches the status and the current view's data again. */
export const requestRefresh = () => dispatchEvent(new Event("refresh"));

/** @param {string} name */
export const getParam = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** Returns the query parameters in `names` that have a value in the URL. @param {string[]} names */
export const getParams = (names) =>
  Object.fromEntries(names.map((name) => [name, getParam(name)]).filter(([, value]) => value));

/**
 * Returns the current query string with `changes` applied. An empty value removes its parameter.
 * @param {Record<string, string | number>} changes
 */
export function buildUrl(changes) {
  const search = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) search.set(name, `${value}`);
    else search.delete(name);
  }
  return `?${search}`;
}

/** @param {string} url */
export function navigate(url, { replace = false } = {}) {
  history.replaceState({ scroll: scrollY }, "");
  if (replace) history.replaceState({}, "", url);
  else history.pushState({}, "", url);
  dispatchEvent(new Event("navigate"));
}

export const narrowViewport = matchMedia("(max-width: 900px)");
