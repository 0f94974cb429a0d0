// The entry point. It polls the server, follows URL changes, and renders the page from the current state.

import { ApiError, getErrorMessage, getJson, hasToken } from "./api.js";
import { focusElement, h, patchChildren, renderButton, renderEmptyState, requireElement } from "./dom.js";
import { deleteAllDrafts } from "./drafts.js";
import { discardEditor } from "./editor.js";
import { updateHeader } from "./header.js";
import { ledgerView } from "./ledger.js";
import { clearMessages, updateMessages } from "./messages.js";
import { queueView } from "./queue.js";
import { loadReceipt, resetReceipt, updateReceiptDrawer } from "./receipt.js";
import { consumeUrlToken, openSignInDialog } from "./sign-in.js";
import { appState, buildUrl, canReadTexts, getParam, narrowViewport, navigate } from "./state.js";
import { statsView } from "./stats.js";

const POLL_INTERVAL_MS = 700;
/** The page is rendered periodically to keep relative times, such as "2 min ago", correct. */
const RENDER_INTERVAL_MS = 20_000;

/** @type {Record<string, View>} */
const views = { ledger: ledgerView, queue: queueView, stats: statsView };
const getViewName = () => (Object.hasOwn(views, getParam("view")) ? getParam("view") : "ledger");
const main = requireElement("main", HTMLElement);
const shortcutsDialog = requireElement("#shortcuts", HTMLDialogElement);

/** The cache key of the last load, and its error message if it failed. */
const lastLoad = { key: "", error: "" };
let loadChain = Promise.resolve();
let pollCount = 0;

function renderContent() {
  if (appState.pollError?.status === 401)
    return renderEmptyState(
      "This ledger is private",
      renderButton("Sign in", () => openSignInDialog(), "primary"),
    );
  if (!appState.status) return !appState.pollError && h("p", "empty", "Loading the ledger…");
  return [
    lastLoad.error && h("p", { className: "notice", role: "alert" }, lastLoad.error),
    views[getViewName()].render(),
  ];
}

function renderPage() {
  updateHeader(getViewName());
  patchChildren(main, renderContent());
  updateReceiptDrawer();
  updateMessages();
}

/** Loads the current view's data. Loads run one at a time, and a load with an unchanged key is skipped. */
function loadView() {
  loadChain = loadChain.then(async () => {
    const { status } = appState;
    const key = JSON.stringify([
      location.search,
      status?.head,
      status?.service?.scans_finished,
      status?.service?.person,
      canReadTexts(),
    ]);
    if (!status || key === lastLoad.key) return;
    try {
      await Promise.all([views[getViewName()].load(), loadReceipt()]);
      Object.assign(lastLoad, { key, error: "" });
    } catch (error) {
      // `pollStatus` already reports an unreachable server (0) and a private ledger (401).
      const isReported = error instanceof ApiError && [0, 401].includes(error.status);
      Object.assign(lastLoad, {
        key: error instanceof ApiError && error.status === 400 ? key : "",
        error: isReported ? "" : getErrorMessage(error),
      });
    }
    renderPage();
  });
  return loadChain;
}

async function pollStatus() {
  const pollId = ++pollCount;
  const previousState = JSON.stringify([appState.status, appState.pollError?.message]);
  const wasSignedIn = canReadTexts();
  const result = await getJson("api/status").catch((/** @type {ApiError} */ error) => error);
  if (pollId !== pollCount) return;
  appState.pollError = result instanceof Error ? /** @type {ApiError} */ (result) : undefined;
  if (!appState.pollError) appState.status = result;
  if (appState.pollError?.status === 401) appState.status = undefined;
  if (!appState.status || (wasSignedIn && !canReadTexts())) clearLoadedData();
  if (previousState !== JSON.stringify([appState.status, appState.pollError?.message])) renderPage();
  if (!appState.pollError) await loadView();
}

/** Clears all fetched data, so that private data is not readable after sign-out. */
function clearLoadedData() {
  for (const view of Object.values(views)) view.reset();
  resetReceipt();
  clearMessages();
  lastLoad.key = "";
}

/** Clears the page without waiting for the server, which may be unreachable. */
function handleSignOut() {
  pollCount++;
  appState.status = undefined;
  clearLoadedData();
  discardEditor();
  deleteAllDrafts();
  renderPage();
  pollStatus();
}

async function runPollLoop() {
  if (!document.hidden) await pollStatus();
  if (!appState.status?.exported) setTimeout(runPollLoop, POLL_INTERVAL_MS);
}

/** @param {MouseEvent} event */
function handleLinkClick(event) {
  const link = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const view = getViewName();
  navigate(link.getAttribute("href") ?? "");
  if (view !== getViewName()) scrollTo(0, 0);
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const isTyping =
    event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea, select");
  if (isTyping && event.key === "Escape" && event.target instanceof HTMLElement) event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], .editor"))
    return;
  const globalShortcuts = { "/": () => focusElement("[type=search]"), "?": () => shortcutsDialog.showModal() };
  const handler = { ...globalShortcuts, ...views[getViewName()].shortcuts }[event.key];
  // Only `j` and `k` auto-repeat. A held review key must not review several issues.
  if (!handler || (event.repeat && !"jk".includes(event.key))) return;
  event.preventDefault();
  handler();
}

history.scrollRestoration = "manual";
addEventListener("render", renderPage);
addEventListener("signout", handleSignOut);
addEventListener("storage", () => canReadTexts() && !hasToken() && handleSignOut());
addEventListener("navigate", () => {
  renderPage();
  loadView();
});
addEventListener("popstate", async () => {
  const scroll = history.state?.scroll;
  renderPage();
  await loadView();
  if (scroll !== undefined) scrollTo(0, scroll);
});
addEventListener("scrollend", () => history.replaceState({ scroll: scrollY }, ""));
for (const name of ["refresh", "storage", "visibilitychange"]) addEventListener(name, pollStatus);
addEventListener("hashchange", () => consumeUrlToken().then(pollStatus));
addEventListener("click", handleLinkClick);
addEventListener("keydown", handleKeyDown);
narrowViewport.onchange = renderPage;
setInterval(renderPage, RENDER_INTERVAL_MS);
for (const closeButton of document.querySelectorAll("[data-close]"))
  closeButton.addEventListener("click", () => closeButton.closest("dialog")?.close());

if ((await consumeUrlToken()) && !location.search) history.replaceState({}, "", buildUrl({ view: "queue" }));
await pollStatus();
runPollLoop();
