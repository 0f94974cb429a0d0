// Confirmations and errors for the reviewer's actions, shown at the bottom of the page.

import { h, patchChildren, renderButton, requireElement } from "./dom.js";
import { formatServerMessage } from "./format.js";
import { requestRender } from "./state.js";

const CONFIRMATION_TIMEOUT_MS = 8000;
const MAX_EXPANDED_ERRORS = 3;

/**
 * The latest successful action, with the callback that reverts it.
 * @type {{ text: string, undo?: () => unknown } | undefined}
 */
let confirmation;
/**
 * Error messages by subject. Each stays until it is dismissed, or the action on its subject is retried.
 * @type {Map<string, string>}
 */
const errors = new Map();
let timer = 0;

/** @param {string} text @param {() => unknown} [undo] */
export function showConfirmation(text, undo) {
  confirmation = { text, undo };
  clearTimeout(timer);
  timer = setTimeout(dismissConfirmation, CONFIRMATION_TIMEOUT_MS);
  requestRender();
}

/**
 * Sets the error for `subject`, or clears it if `error` is empty. The caller must request a render.
 * @param {string} subject
 * @param {string} [error]
 */
export function setActionError(subject, error) {
  if (error) errors.set(subject, `${subject} ${error}`);
  else errors.delete(subject);
}

function dismissConfirmation() {
  confirmation = undefined;
  requestRender();
}

function dismissErrors() {
  errors.clear();
  requestRender();
}

export function clearMessages() {
  confirmation = undefined;
  errors.clear();
}

export function updateMessages() {
  const items = [...errors.values()].map((text) => h("li", {}, formatServerMessage(text)));
  const list = h("ul", {}, items);
  const content =
    items.length > MAX_EXPANDED_ERRORS
      ? h("details", {}, h("summary", {}, `${items.length} actions failed`), list)
      : list;
  patchChildren(
    requireElement("#messages", HTMLElement),
    items.length > 0 &&
      h("div", { key: "errors", className: "message failed" }, content, renderButton("Close", dismissErrors, "plain")),
    confirmation &&
      h(
        "div",
        "message",
        h("span", {}, confirmation.text),
        confirmation.undo && renderButton("Undo", confirmation.undo, "", "u"),
        renderButton("Close", dismissConfirmation, "plain"),
      ),
  );
}
