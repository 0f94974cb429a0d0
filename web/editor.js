// The editor, which corrects a decision before approval. After each change the server previews the writes, and Approve
// submits that plan.

import { getJson } from "./api.js";
import {
  PRIORITY_NAMES,
  formatFullIssueRef,
  renderChanges,
  renderCurrentLabels,
  renderFieldList,
  renderPlannedWrites,
} from "./components.js";
import { focusElement, getEventControl, h, renderButton } from "./dom.js";
import { loadDraft, saveDraft } from "./drafts.js";
import { formatCloseReason, formatServerMessage } from "./format.js";
import { getThread, reviewCards } from "./queue-state.js";
import { renderReplyField } from "./reply.js";
import { extractChanges, previewReview } from "./reviews.js";
import { requestRender } from "./state.js";

const MAX_REASON_LENGTH = 1000;
const CLOSE_OPTIONS = {
  "": "Keep open",
  duplicate: "Close as duplicate",
  not_planned: "Close as not planned",
  completed: "Close as completed",
};

/**
 * @typedef {object} EditorSession
 * @property {Card} card
 * @property {EditorDraft} draft
 * @property {number | undefined} lastComment the ID of the newest comment when the editor was opened
 * @property {string} labelInput the text in the "Add a label" input
 * @property {OriginalIssue | null | undefined} original
 * @property {Promise<PreviewResult>} pendingPreview
 * @property {PreviewResult} [preview]
 */
/** @typedef {ReviewResult & { request: Review }} PreviewResult */

/** @type {EditorSession | undefined} */
let activeSession;

/** The editor belongs to an issue, so it stays open when a new decision replaces `card`. @param {Card} card */
export const isEditing = (card) =>
  activeSession !== undefined && formatFullIssueRef(activeSession.card) === formatFullIssueRef(card);

export const getSelectedOriginal = () => activeSession?.original;

/** @param {Card} card @param {Partial<EditorDraft>} [initialValues] */
export function openEditor(card, initialValues = {}) {
  const draft = isEditing(card) && activeSession ? activeSession.draft : loadDraft(card);
  const thread = getThread(card);
  activeSession = {
    card,
    draft,
    lastComment: thread?.last_comment,
    labelInput: "",
    original: thread?.original,
    pendingPreview: previewDraft(card, draft),
  };
  updateDraftAndPreview(activeSession, {
    duplicate_of: draft.duplicate_of,
    ...(initialValues.ask && { post: true }),
    ...initialValues,
  });
  focusElement(initialValues.ask ? ".editor textarea" : ".editor select");
}

export function discardEditor() {
  activeSession = undefined;
}

function closeEditor() {
  discardEditor();
  requestRender();
}

/**
 * Previews the approval of a draft. `added` and `dropped` are applied to the labels that the other fields produce.
 * @param {Card} card
 * @param {EditorDraft} draft
 * @returns {Promise<PreviewResult>}
 */
async function previewDraft(card, draft) {
  const { category, priority, duplicate_of, ask, close, added, dropped } = draft;
  const comment = draft.post && draft.text.trim() ? draft.text : undefined;
  /** @type {Review} */
  const request = { decision: card.seq, approve: true, category, priority, duplicate_of, ask, close, comment };
  const basePreview = await previewReview(request);
  if (!basePreview.plan || added.length + dropped.length === 0) return { ...basePreview, request };
  request.labels = [...(basePreview.plan.labels ?? []).filter((name) => !dropped.includes(name)), ...added];
  return { ...(await previewReview(request)), request };
}

/**
 * Saves `changes` without a new preview. Use it for fields that the server does not validate.
 * @param {EditorSession} session
 * @param {Partial<EditorDraft>} changes
 */
function updateDraft(session, changes) {
  saveDraft(session.card, Object.assign(session.draft, changes));
  requestRender();
}

/** @param {EditorSession} session @param {Partial<EditorDraft>} changes */
async function updateDraftAndPreview(session, changes) {
  updateDraft(session, changes);
  const pendingPreview = Promise.resolve("duplicate_of" in changes && loadOriginal(session)).then(() =>
    previewDraft(session.card, session.draft),
  );
  session.pendingPreview = pendingPreview;
  const preview = await pendingPreview;
  if (session.pendingPreview === pendingPreview) session.preview = preview;
  requestRender();
}

/**
 * Loads the issue that `draft.duplicate_of` names, and updates the reply unless the reviewer has edited it.
 * @param {EditorSession} session
 */
async function loadOriginal(session) {
  const { card, draft } = session;
  const number = draft.duplicate_of;
  const original = number ? await getJson(`api/original/${card.seq}/${number}`).catch(() => null) : null;
  if (number !== draft.duplicate_of) return;
  const isStillDuplicate = !draft.category || draft.category === card.verdict;
  session.original = original ?? (isStillDuplicate ? getThread(card)?.original : null);
  const isOutdated = card.duplicate_of && !isStillDuplicate;
  if (!draft.isTyped) updateDraft(session, { text: original?.draft ?? (isOutdated ? "" : (card.reply ?? "")) });
}

/** @param {EditorSession} session */
function addTypedLabel(session) {
  const typed = session.labelInput.trim().toLowerCase();
  const repositoryLabels = getThread(session.card)?.labels ?? [];
  const prefixMatches = repositoryLabels.filter((name) => name.toLowerCase().startsWith(typed));
  const name =
    repositoryLabels.find((name) => name.toLowerCase() === typed) ??
    (prefixMatches.length === 1 ? prefixMatches[0] : session.labelInput.trim());
  session.labelInput = "";
  if (typed)
    updateDraftAndPreview(session, {
      added: [...new Set([...session.draft.added, name])],
      dropped: session.draft.dropped.filter((other) => other !== name),
    });
}

/** @param {EditorSession} session */
async function approveDraft(session) {
  addTypedLabel(session);
  const { card, draft } = session;
  const { plan, request } = await session.pendingPreview;
  if (!plan || activeSession !== session) return;
  activeSession = undefined;
  const fields = {
    ...request,
    reason: draft.reason || undefined,
    shown: extractChanges(plan),
    last_comment: session.lastComment,
  };
  await reviewCards("Approved", [card], () => fields);
}

/** @param {EditorSession} session */
function rejectDecision({ card, draft }) {
  activeSession = undefined;
  reviewCards("Rejected", [card], () => ({ approve: false, reason: draft.reason || undefined }));
}

/**
 * @param {string} caption
 * @param {string} value
 * @param {[string, string][]} choices
 * @param {(value: string) => unknown} handleSelect
 */
const renderSelect = (caption, value, choices, handleSelect) =>
  h(
    "label",
    { key: caption },
    caption,
    h(
      "select",
      { value, onchange: (event) => handleSelect(getEventControl(event).value) },
      choices.map(([value, text]) => h("option", { value }, text)),
    ),
  );

/** @param {EditorSession} session */
function renderCorrections(session) {
  const { card, draft } = session;
  const categories = getThread(card)?.categories ?? [card.plan.category];
  const category = draft.category ?? (draft.duplicate_of ? "duplicate" : card.plan.category);
  /** @type {[string, string][]} */
  const priorityOptions = [
    ["", "As proposed"],
    ...PRIORITY_NAMES.map((name, index) => /** @type {[string, string]} */ ([`${index + 1}`, name])),
  ];
  const handleDuplicateInput = (/** @type {Event} */ event) =>
    updateDraftAndPreview(session, {
      duplicate_of: Number(getEventControl(event).value) || undefined,
      category: undefined,
    });
  return h(
    "div",
    "fields",
    renderSelect(
      "Category",
      category,
      categories.map((name) => [name, name]),
      (name) =>
        updateDraftAndPreview(session, {
          category: name,
          duplicate_of: name === "duplicate" ? draft.duplicate_of : undefined,
        }),
    ),
    renderSelect("Priority", `${draft.priority ?? ""}`, priorityOptions, (level) =>
      updateDraftAndPreview(session, { priority: Number(level) || undefined }),
    ),
    h(
      "label",
      { key: "original" },
      "Duplicate of #",
      h("input", {
        type: "number",
        min: "1",
        placeholder: `${card.duplicate_of ?? ""}`,
        value: `${draft.duplicate_of ?? ""}`,
        oninput: handleDuplicateInput,
      }),
    ),
    renderSelect("Issue state", draft.close ?? "", Object.entries(CLOSE_OPTIONS), (reason) =>
      updateDraftAndPreview(session, {
        close: /** @type {CloseReason | ""} */ (reason) || undefined,
        ask: draft.ask && !reason,
      }),
    ),
  );
}

/** @param {EditorSession} session */
function renderLabelField(session) {
  const { draft } = session;
  const removeLabel = (/** @type {string} */ name) => {
    focusElement(".editor .labels input");
    updateDraftAndPreview(session, {
      added: draft.added.filter((other) => other !== name),
      dropped: [...draft.dropped, name],
    });
  };
  const plannedLabels = session.preview?.plan?.labels ?? session.card.plan.labels ?? [];
  const names = new Set([...plannedLabels.filter((name) => !draft.dropped.includes(name)), ...draft.added]);
  const input = h("input", {
    value: session.labelInput,
    autocapitalize: "off",
    oninput: (event) => Object.assign(session, { labelInput: getEventControl(event).value }),
    onchange: () => addTypedLabel(session),
    onkeydown: (event) => {
      const last = [...names].at(-1);
      if (event.key === "Enter") addTypedLabel(session);
      if (event.key === "Backspace" && !event.repeat && !session.labelInput && last) removeLabel(last);
    },
  });
  input.setAttribute("list", "labels");
  const datalist = h(
    "datalist",
    { id: "labels" },
    getThread(session.card)?.labels.map((value) => h("option", { value })),
  );
  const renderLabelButton = (/** @type {string} */ name) =>
    h(
      "button",
      {
        key: name,
        type: "button",
        className: "label",
        ariaLabel: `Remove label ${name}`,
        onclick: () => removeLabel(name),
      },
      `${name} ×`,
    );
  return h(
    "div",
    "labels",
    h("label", {}, "Add a label", input),
    datalist,
    h("div", "selected-labels", [...names].map(renderLabelButton)),
  );
}

/** @param {EditorSession} session */
function renderPreview({ card, draft, preview }) {
  if (preview?.error) return h("p", { className: "error", role: "alert" }, formatServerMessage(preview.error));
  const plan = preview?.plan ?? card.plan;
  const closing = plan.close && h("span", "label added", `close as ${formatCloseReason(plan.close)}`);
  const writes = [
    ...renderChanges(plan),
    draft.post && draft.text.trim() && h("span", "label added", "+ comment"),
    closing,
  ].filter(Boolean);
  return renderFieldList([
    ["Current labels", card.issue && renderCurrentLabels(card.issue)],
    ["Will change", renderPlannedWrites(writes, plan.remarks)],
  ]);
}

// The listener is global, so that the editor's shortcuts work when the focus is elsewhere, such as in the thread.
addEventListener("keydown", (event) => {
  if (!activeSession || !document.querySelector(".editor") || document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") closeEditor();
  else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) approveDraft(activeSession);
});

/** Renders the editor. The buttons come first, so that fields that grow do not move them. @param {Card} card */
export function renderEditor(card) {
  const session = activeSession;
  if (!session) return undefined;
  const hasCardChanged = session.card.seq !== card.seq || session.card.review !== card.review;
  session.card = card;
  session.lastComment ??= getThread(card)?.last_comment;
  if (hasCardChanged) queueMicrotask(() => updateDraftAndPreview(session, {}));
  const askCheckbox = h("input", {
    type: "checkbox",
    checked: session.draft.ask,
    onchange: (event) =>
      updateDraftAndPreview(session, getEventControl(event).checked ? { ask: true, close: undefined } : { ask: false }),
  });
  const reason = h("input", {
    value: session.draft.reason,
    maxLength: MAX_REASON_LENGTH,
    oninput: (event) => updateDraft(session, { reason: getEventControl(event).value }),
  });
  return h(
    "section",
    { key: "editor", className: "editor", ariaLabel: "Editor" },
    h(
      "div",
      "actions",
      renderButton("Approve", () => approveDraft(session), "primary", "Ctrl Enter"),
      renderButton("Close editor", closeEditor, "", "Esc"),
    ),
    renderCorrections(session),
    renderLabelField(session),
    renderPreview(session),
    renderReplyField(card, session.draft, (changes) => updateDraftAndPreview(session, changes)),
    h("label", "checkbox", askCheckbox, "Request information: move the issue to Waiting until the author replies"),
    h(
      "div",
      "reject-row",
      h("label", {}, "Reason (stored in the ledger, not posted)", reason),
      renderButton("Reject", () => rejectDecision(session), "reject"),
    ),
  );
}
