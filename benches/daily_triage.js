// Replays a real repository's issues day by day, and clears the queue on the page each morning.
//
//   node benches/daily_triage.js keys|phone|gitea
//
// Issues are added as they were filed, without labels, and so are comments by non-maintainers. The reviewer is a
// script that corrects each card to match what the project's maintainers eventually did.
// Runs target/dist/triage-ledger (the `dist` profile), or the binary that TRIAGE_LEDGER names.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";

// harness.js reads this variable when it is imported, and gitea.js imports harness.js.
process.env.TRIAGE_LEDGER ??= join(import.meta.dirname, "../target/dist/triage-ledger");
const { PHONE_OPTIONS, TestApp, waitUntilEqual } = await import("../tests/browser/harness.js");
const { Gitea } = await import("./gitea.js");

const DAY_MS = 86_400_000;
const NON_AREA_LABEL_PATTERN =
  /^(bug|enhancement|doc|question|duplicate|has:|complexity:|priority|closed:|needs:|status:)/;
const INFORMATION_REQUEST_PATTERN =
  /(minimal|repro|--clean|(which|what) version|trace|provide|steps)[\s\S]*(\?|please)/i;
const WEBHOOK_SECRET = "a-secret-for-benchmarks";

const mode = process.argv[2];
const [dataset, dayCount] = mode === "gitea" ? ["lspconfig", 7] : ["neovim", 30];
const lines = `${gunzipSync(readFileSync(`../shared/data/${dataset}.jsonl.gz`))}`.trim().split("\n");
const items = lines.map((line) => JSON.parse(line)).sort((a, b) => a.created_at.localeCompare(b.created_at));
const startTime = Date.parse(items.at(-1).created_at) - dayCount * DAY_MS;
const getDayIndex = (/** @type {any} */ { created_at }) => Math.ceil((Date.parse(created_at) - startTime) / DAY_MS);
const history = items
  .filter((item) => getDayIndex(item) <= 0)
  .map((item) => ({ ...item, thread: item.thread.filter((/** @type {any} */ comment) => getDayIndex(comment) <= 0) }));

/** Returns the review that matches what the maintainers did with `item`. @param {any} item */
function getExpectedReview({ labels, type, thread, duplicate_of }) {
  const names = [...labels, type].join(" ").toLowerCase();
  const categoryPatterns = { question: /question/, docs: /\bdoc/, feature: /enhancement/, bug: /bug/ };
  const response = thread.find((/** @type {any} */ comment) => comment.author_association === "MEMBER")?.body ?? "";
  return {
    category: Object.entries(categoryPatterns).find(([, pattern]) => pattern.test(names))?.[0],
    areas: labels.filter((/** @type {string} */ name) => !NON_AREA_LABEL_PATTERN.test(name)),
    original:
      mode === "gitea" ? undefined : duplicate_of?.find((/** @type {number} */ number) => itemsByNumber.has(number)),
    asked: INFORMATION_REQUEST_PATTERN.test(response),
  };
}

/** The data set's items, by their issue number in the test repository. @type {Map<number, any>} */
const itemsByNumber = new Map();
const counts = { cards: 0, unchanged: 0, inputCount: 0 };

/**
 * Presses `key`, or on a phone taps the button `name`. Counts one input.
 * @param {TestApp} app
 * @param {string} key
 * @param {string | RegExp} name
 */
async function triggerAction(app, key, name) {
  counts.inputCount++;
  // A faster tap at the same position would be a double tap, which the page ignores.
  if (mode === "phone") await app.page.waitForTimeout(500);
  return mode === "phone" ? app.getButton(name).tap() : app.pressKeys(key);
}

/**
 * Focuses the field `label` by a tap or by Tab presses, then enters `text`. Counts each input.
 * @param {TestApp} app
 * @param {string} label
 * @param {string} text
 */
async function fillField(app, label, text) {
  const field = app.page.locator(".editor").getByLabel(label);
  const hasFocus = () => field.evaluate((element) => element.matches(":focus"));
  if (mode === "phone") {
    await field.focus();
    counts.inputCount++;
  }
  while (!(await hasFocus())) {
    await app.pressKeys("Tab");
    counts.inputCount++;
  }
  const isMenu = await field.evaluate((element) => element.matches("select"));
  counts.inputCount += isMenu ? 1 : text.length;
  await (isMenu ? field.selectOption(text) : app.page.keyboard.type(text));
}

/** @param {TestApp} app @param {any} card */
async function reviewCard(app, card) {
  const { category = card.verdict, areas, original, asked } = getExpectedReview(itemsByNumber.get(card.issue_id));
  const proposed = card.plan.labels.filter((/** @type {string} */ name) => !NON_AREA_LABEL_PATTERN.test(name));
  const wrong = proposed.filter((/** @type {string} */ name) => !areas.includes(name));
  const missing = [...proposed, ...card.issue.labels].some((name) => areas.includes(name)) ? undefined : areas[0];
  const isCorrect = card.lane !== "new" || (category === card.verdict && !wrong.length && !missing && !original);
  counts.cards++;
  counts.unchanged += Number(isCorrect);
  if (card.lane === "overdue") return triggerAction(app, "w", /^Comment and close/);
  if (isCorrect)
    return asked && card.reply && !card.closes_as
      ? triggerAction(app, "q", /^Request information/)
      : triggerAction(app, "a", "Approve");
  await app.page.locator(".post").first().waitFor();
  const isMiscategorised = category !== card.verdict;
  await triggerAction(app, isMiscategorised || original ? "e" : "l", "Edit");
  if (isMiscategorised && !original) await fillField(app, "Category", category);
  if (original) {
    await fillField(app, "Duplicate of #", `${original}`);
    await fillField(app, "Issue state", "duplicate");
  }
  for (const name of original ? [] : wrong.toReversed()) {
    await app.getButton(`Remove label ${name}`).waitFor();
    if (mode !== "phone") await fillField(app, "Add a label", "");
    if (mode !== "phone" && name !== proposed.at(-1)) await fillField(app, `Remove label ${name}`, "");
    await triggerAction(app, name === proposed.at(-1) ? "Backspace" : "Enter", `Remove label ${name}`);
  }
  if (missing && !original) await fillField(app, "Add a label", missing);
  await triggerAction(app, "Control+Enter", "Approve");
}

/** @param {TestApp} app */
async function clearQueue(app) {
  await app.runScan();
  await app.page.reload();
  for (;;) {
    const cards = app
      .runCli("pending", "--json")
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
    if (!cards.length) return;
    const current = await app.getCurrentIssue();
    const reviews = app.readReceipts("review").length;
    await reviewCard(
      app,
      cards.find(({ issue_id }) => issue_id === current),
    );
    await waitUntilEqual(() => app.readReceipts("review").length, reviews + 1);
  }
}

/** @param {TestApp} app @param {Pick<Gitea, "addIssue" | "addComment">} forge */
async function replayDays(app, forge) {
  await clearQueue(app);
  console.log(`The first morning: ${JSON.stringify(counts)}`);
  Object.assign(counts, { cards: 0, unchanged: 0, inputCount: 0 });
  for (let day = 1; day <= dayCount; day++) {
    for (const item of items.filter((item) => getDayIndex(item) === day)) {
      const initialFields = {
        state: "open",
        state_reason: null,
        labels: [],
        type: null,
        assignees: [],
        milestone: null,
      };
      itemsByNumber.set(await forge.addIssue({ ...item, ...initialFields, thread: [] }), item);
    }
    for (const [number, { thread }] of itemsByNumber)
      for (const comment of thread)
        if (getDayIndex(comment) === day && comment.author_association !== "MEMBER")
          await forge.addComment(number, comment);
    await clearQueue(app);
  }
  await waitUntilEqual(() => JSON.parse(app.runCli("stats", "--json")).gate.sending, 0, 600);
  const failed = app.readReceipts("action").filter(({ event }) => event !== "sent");
  for (const { issue_id, message } of failed) console.log(`#${issue_id} was not sent: ${message}`);
  const { cards, unchanged, inputCount } = counts;
  const daily = `${(cards / dayCount).toFixed(1)} cards and ${(inputCount / dayCount).toFixed(0)} keys or taps a day`;
  console.log(
    `${dayCount} days, ${itemsByNumber.size - history.length} new: ${cards} cards, ${unchanged} unchanged; ${daily}`,
  );
}

/** @param {{ after: (cleanup: () => unknown) => void }} run */
async function runOnFakeGitHub(run) {
  const directory = mkdtempSync(join(tmpdir(), "daily-triage"));
  run.after(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, "history.jsonl"), history.map((item) => JSON.stringify(item)).join("\n"));
  for (const item of items.slice(0, history.length)) itemsByNumber.set(item.number, item);
  const app = await TestApp.launch(run, join(directory, "history.jsonl"), mode === "phone" ? PHONE_OPTIONS : {});
  await replayDays(app, {
    addIssue: (item) => app.requestGitHub("/items", { method: "POST", ...item }).then(() => item.number),
    addComment: (number, { user, body }) =>
      app.requestGitHub(`issues/${number}/comments`, { method: "POST", as: user, body }),
  });
}

/** @param {{ after: (cleanup: () => unknown) => void }} run */
async function runOnGitea(run) {
  const gitea = new Gitea();
  run.after(() => gitea.stop());
  await gitea.start([...new Set(items.flatMap(({ labels }) => labels))]);
  for (const [index, item] of history.entries()) itemsByNumber.set(await gitea.addIssue(item), items[index]);
  const env = { FORGEJO_URL: gitea.url, FORGEJO_TOKEN: gitea.tokens.maintainer, WEBHOOK_SECRET };
  const source = `${gitea.url}/acme/widget`;
  const app = await TestApp.launch(run, [], { args: ["serve", source], env });
  for (const scan of ["first", "idle"]) {
    const [startedAt, initialReadCount] = [performance.now(), gitea.countReads()];
    app.runCli("run", source, "--ledger", "timed");
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(2);
    await app.page.waitForTimeout(1000);
    console.log(
      `The ${scan} scan of ${history.length} issues: ${seconds} s, ${gitea.countReads() - initialReadCount} requests`,
    );
  }
  await replayDays(app, gitea);

  const config = { url: `${app.url}/api/webhook`, content_type: "json", secret: WEBHOOK_SECRET };
  await gitea.sendRequest("POST", "hooks", { type: "gitea", active: true, events: ["issues"], config });
  const times = [];
  for (const server of ["gopls", "pyright", "clangd", "zls", "texlab"]) {
    const title = `${server} does not attach in a new buffer`;
    await gitea.addIssue({ title, body: "It stopped today.", labels: [] });
    const startedAt = performance.now();
    await waitUntilEqual(() => app.page.locator(".card", { hasText: title }).count(), 1);
    times.push(Math.round(performance.now() - startedAt));
  }
  console.log(`From a new issue to its card on the open page: ${times.join(", ")} ms`);
}

/** @type {(() => unknown)[]} */
const cleanups = [];
try {
  await (mode === "gitea" ? runOnGitea : runOnFakeGitHub)({ after: (cleanup) => cleanups.unshift(cleanup) });
} finally {
  for (const cleanup of cleanups) await cleanup();
}
