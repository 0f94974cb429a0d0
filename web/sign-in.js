// The sign-in dialog. After sign-in, it resumes the action that required it.

import { getErrorMessage, getJson, hasToken, isTokenAccepted, storeToken } from "./api.js";
import { requireElement } from "./dom.js";
import { appState, requestRefresh } from "./state.js";

const dialog = requireElement("#sign-in", HTMLDialogElement);
const tokenInput = requireElement("#sign-in input", HTMLInputElement);
const errorElement = requireElement("#sign-in .error", HTMLElement);

/** @type {(() => unknown) | undefined} */
let pendingAction;

/** @param {() => unknown} [onSignedIn] */
export function openSignInDialog(onSignedIn) {
  pendingAction = onSignedIn;
  errorElement.textContent = "";
  tokenInput.value = "";
  dialog.showModal();
}

export function signOut() {
  storeToken(null);
  dispatchEvent(new Event("signout"));
}

/** Runs `action` now if the user is signed in, and otherwise after sign-in. @param {() => unknown} action */
export const runWhenSignedIn = (action) => (appState.status?.service?.person ? action() : openSignInDialog(action));

requireElement("#sign-in form", HTMLFormElement).onsubmit = async (event) => {
  event.preventDefault();
  const token = tokenInput.value.trim();
  try {
    if (!(await isTokenAccepted(token))) throw new Error("The server rejected this access token");
    storeToken(token);
    appState.status = await getJson("api/status");
  } catch (error) {
    errorElement.textContent = `${getErrorMessage(error)}.`;
    return;
  }
  dialog.close();
  pendingAction?.();
  requestRefresh();
};

/**
 * Removes `#token=` from the URL, and stores the token if the server accepts it. An invalid token never replaces a
 * stored one. Returns whether the URL had a token.
 */
export async function consumeUrlToken() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (!token) return false;
  history.replaceState({}, "", location.pathname + location.search);
  const isValid = await isTokenAccepted(token).catch(() => undefined);
  if (isValid) storeToken(token);
  if (isValid === false && !hasToken()) {
    openSignInDialog();
    errorElement.textContent = "The server rejected the access token in this link.";
  }
  return true;
}
