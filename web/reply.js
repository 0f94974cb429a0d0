// The editor's reply field. A reply is typed, inserted from the saved replies, or drafted by a model on request.

import { getErrorMessage, getJson, postJson } from "./api.js";
import { focusElement, getEventControl, h, renderButton } from "./dom.js";
import { formatServerMessage, pluralize } from "./format.js";
import { appState, requestRender } from "./state.js";

const MAX_MATCHES = 5;

/**
 * The state for decision `seq`. `search` is null until the user clicks or types in the saved reply input.
 * @type {{ seq: number, search: string | null, pendingReplies?: Promise<void>, replies: SavedReply[], isDrafting: boolean, error: string }}
 */
let state = { seq: 0, search: null, replies: [], isDrafting: false, error: "" };

/** @param {string} text */
function searchSavedReplies(text) {
  const replyState = state;
  replyState.search = text;
  replyState.pendingReplies ??= loadSavedReplies(replyState);
  replyState.pendingReplies.then(requestRender);
}

/** On failure, clears `pendingReplies` so that the next search retries. @param {typeof state} replyState */
async function loadSavedReplies(replyState) {
  try {
    /** @type {RepliesResponse} */
    const { replies } = await getJson(`api/replies/${replyState.seq}`);
    replyState.replies = replies;
  } catch (error) {
    replyState.error = getErrorMessage(error);
    replyState.pendingReplies = undefined;
  }
}

function listMatchingReplies() {
  const words = state.search?.toLowerCase().split(/\s+/) ?? [];
  const isMatch = (/** @type {SavedReply} */ { name, text }) =>
    words.every((word) => `${name} ${text}`.toLowerCase().includes(word));
  return state.search === null ? [] : state.replies.filter(isMatch).slice(0, MAX_MATCHES);
}

/** @param {Card} card @param {EditorDraft} draft @param {(changes: Partial<EditorDraft>) => void} updateDraft */
export function renderReplyField(card, draft, updateDraft) {
  if (state.seq !== card.seq) state = { seq: card.seq, search: null, replies: [], isDrafting: false, error: "" };
  const replyState = state;
  // The first input checks "Post as a comment". After that, only the reviewer changes the checkbox.
  const setReplyText = (/** @type {string} */ text) => updateDraft({ text, isTyped: true, post: draft.post ?? true });
  const insertText = (/** @type {string} */ text) => {
    replyState.search = null;
    setReplyText(draft.isTyped && draft.text.trim() ? `${draft.text.trimEnd()}\n\n${text}` : text);
    focusElement(".editor textarea");
  };
  const requestModelDraft = async () => {
    if (replyState.isDrafting) return;
    Object.assign(replyState, { isDrafting: true, error: "" });
    requestRender();
    try {
      /** @type {DraftResponse} */
      const { reply } = await postJson(`api/draft/${card.seq}`, {});
      insertText(reply);
    } catch (error) {
      replyState.error = `The model could not draft a reply: ${getErrorMessage(error)}`;
    }
    replyState.isDrafting = false;
    requestRender();
  };
  const searchInput = h("input", {
    ariaLabel: "Saved replies",
    placeholder: "Find a saved reply",
    value: replyState.search ?? "",
    onclick: (event) => searchSavedReplies(getEventControl(event).value),
    oninput: (event) => searchSavedReplies(getEventControl(event).value),
    onkeydown: async (event) => {
      if (event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      await replyState.pendingReplies;
      if (listMatchingReplies().length) insertText(listMatchingReplies()[0].text);
    },
  });
  const renderSavedReply = (/** @type {SavedReply} */ { name, text, uses }) =>
    h(
      "button",
      { key: name, type: "button", className: "saved-reply", onclick: () => insertText(text) },
      h("strong", {}, name),
      h("span", "muted", pluralize(uses, "use")),
      h("span", {}, text),
    );
  const postCheckbox = h("input", {
    type: "checkbox",
    checked: Boolean(draft.post),
    onchange: (event) => updateDraft({ post: getEventControl(event).checked }),
  });
  return h(
    "div",
    "reply",
    h(
      "label",
      {},
      "Reply",
      h("textarea", {
        rows: 4,
        ariaLabel: "Reply",
        value: draft.text,
        oninput: (event) => setReplyText(getEventControl(event).value),
      }),
    ),
    h(
      "div",
      "actions",
      h("label", "checkbox", postCheckbox, "Post as a comment"),
      searchInput,
      appState.status?.service?.can_draft &&
        renderButton(replyState.isDrafting ? "Drafting…" : "Draft with the model", requestModelDraft),
    ),
    listMatchingReplies().map(renderSavedReply),
    replyState.search !== null && !listMatchingReplies().length && h("p", "muted", "No saved reply matches."),
    replyState.error && h("p", { className: "error", role: "alert" }, formatServerMessage(replyState.error)),
  );
}
