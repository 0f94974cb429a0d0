// Reviews on the page, against a fake GitHub that can delay, reject and lose responses.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE_OPTIONS, TestApp, createCrashIssues, waitUntilEqual } from "./harness.js";

const listEvents = (app, kind) => app.readReceipts(kind).map(({ issue_id, event }) => `${issue_id} ${event}`);

test("shortcuts review the current issue, and an immediate undo writes nothing", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(6));
  await waitUntilEqual(() => app.listQueuedIssues(), [6, 5, 4, 3, 2, 1]);
  await app.waitForText("6 issues need you.");
  await app.waitForText("No maintainer has responded yet.");
  await app.waitForText(/^Reject records .* Dismiss removes /);
  await app.pressKeys("j", "a");
  await app.waitForText("Approved #5");
  assert.equal(await app.getCurrentIssue(), 4);
  await app.pressKeys("u");
  await waitUntilEqual(() => app.getCurrentIssue(), 5);
  await app.pressKeys("d", "s", "r", "k", "a");
  await waitUntilEqual(() => listEvents(app, "action"), ["6 sent"]);
  const reviews = ["5 approved", "5 undone", "5 dismissed", "4 snoozed", "3 rejected", "6 approved"];
  assert.deepEqual(listEvents(app, "review"), reviews);
  assert.deepEqual([await app.fetchLabels(6), await app.fetchLabels(5), await app.getWriteCount()], [["bug"], [], 1]);
  assert.deepEqual(await app.listQueuedIssues(), [2, 1]);

  await app.page.getByRole("link", { name: "Settled" }).click();
  await app.waitForText("Settled: These issues need nothing.");
  await app.getButton(/Crash in case6/).click();
  await app.getButton("Undo review").click();
  await waitUntilEqual(() => app.fetchLabels(6), []);
});

test("a card's buttons affect only that card, and a double click approves one issue", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(6));
  for (const number of [1, 2]) await app.page.getByLabel(`Select #${number}`).check();
  await app.getButton("Approve").dblclick();
  await app.waitForText("Approved #6");
  await app.page.getByLabel("Snooze duration").selectOption("30d");
  await app.getButton("Snooze").click();
  await app.getButton("Reject").click();
  await app.getButton("Dismiss 2").click();
  await app.waitForText("Dismissed #2, #1");
  assert.deepEqual(listEvents(app, "review"), ["6 approved", "5 snoozed", "4 rejected", "2 dismissed", "1 dismissed"]);
  assert.ok(Date.parse(app.readReceipts("review")[1].until) > Date.now() + 29 * 86_400_000);
  await app.getButton("Undo").click();
  await waitUntilEqual(() => app.listQueuedIssues(), [3, 2, 1]);
  await app.page.locator("#messages").getByRole("button", { name: "Close" }).click();
  assert.equal(await app.page.locator(".message").count(), 0);
  await app.getButton("Select all 3").click();
  await app.getButton("Deselect 3").click();
  await app.getButton("Shortcuts").click();
  await app.getButton("Close").click();
  assert.equal(await app.page.locator("dialog[open], :checked:not(option)").count(), 0);
});

for (const delaySeconds of [0.15, 2]) {
  test(`a batch is written despite a reload and a sign-out, with a response delay of ${delaySeconds} s`, async (t) => {
    const count = delaySeconds < 1 ? 8 : 3;
    const app = await TestApp.launch(t, createCrashIssues(count));
    await app.setFaults({ delaySeconds });
    await app.getButton(`Select all ${count}`).click();
    await app.pressKeys("a");
    await app.waitForText(/^Approved/);
    await app.page.reload();
    await app.waitForText(`1 of ${count} reviews written`);
    await app.getButton(/Sign out/).click();
    await waitUntilEqual(() => app.readReceipts("action").filter(({ event }) => event === "sent").length, count);
    assert.equal(await app.getWriteCount(), count);
  });
}

test("a rejected write moves to the failed lane, and Retry writes once despite lost responses", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2));
  await app.setFaults({ rejectWrites: true });
  await app.pressKeys("e");
  await app.page.getByLabel("Reply", { exact: true }).fill("We will look.");
  await app.page.getByText("It panics at step2.").last().click();
  await app.pressKeys("a", "Control+Enter");
  await app.waitForText(/not accessible/);
  assert.deepEqual([await app.listQueuedIssues(), await app.getCurrentIssue()], [[2, 1], 1]);
  await app.setFaults({ lostResponseCount: 2 });
  await app.getButton(/Crash in case2/).click();
  await app.getButton("Retry").click();
  await waitUntilEqual(() => listEvents(app, "action"), ["2 failed", "2 sent"], 120);
  assert.deepEqual([await app.fetchLabels(2), await app.fetchComments(2)], [["bug"], ["We will look."]]);

  app.runCli("undo", "acme/widget#2");
  await app.page.getByRole("link", { name: "Ledger" }).click();
  await app.waitForText("commented");
  await app.waitForText("comment deleted");
});

test("a snoozed issue returns after a comment, and a stale reply is kept but not retried", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1));
  const postAuthorComment = (body) => app.requestGitHub("issues/1/comments", { method: "POST", as: "reporter", body });
  const reply = app.page.getByLabel("Reply", { exact: true });
  await app.getButton("Snooze").click();
  await app.waitForText("Snoozed #1");
  await postAuthorComment("Any news?");
  await app.runScan();
  await app.waitForText("Any news?");
  await app.getButton("Approve").waitFor();
  await app.pressKeys("e");
  await reply.fill("Not yet.");
  await app.pressKeys("Control+Enter");
  await postAuthorComment("Never mind.");
  await app.page.locator(".reason.error", { hasText: "stale" }).waitFor();
  await app.runScan();
  assert.equal(await app.page.locator(".draft").innerText(), "Not yet.");
  await app.getButton("Retry").click();
  await app.waitForText(/#1 was not retried: .*stale/);
  await app.requestGitHub("issues/1", { method: "PATCH", body: "It panics later." });
  await app.runScan();
  await app.waitForText("It panics later.");
  await app.page.getByRole("link", { name: "Failed 1" }).waitFor();
  await waitUntilEqual(() => app.getButton("Retry").count(), 0);
  await app.getButton("Edit").click();
  assert.equal(await reply.inputValue(), "Not yet.");
});

test("the header shows the writes that a rate limit delays", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2));
  await app.setFaults({ rateLimitWrites: true });
  await waitUntilEqual(() => app.listQueuedIssues(), [2, 1]);
  await app.pressKeys("a", "a");
  await app.waitForText(/0 of 2 reviews written; 2 delayed until \d/);
});

test("the editor submits the previewed changes, and keeps its input across Esc, reload and undo", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2));
  const { page } = app;
  const reply = page.getByLabel("Reply", { exact: true });
  await app.getButton("Edit").click();
  await reply.fill("Good idea");
  await page.getByLabel("Post as a comment").uncheck();
  await reply.pressSequentially(".");
  assert.equal(await page.getByLabel("Post as a comment").isChecked(), false);
  await app.pressKeys("Escape");
  await page.reload();
  await app.getButton("Edit").click();
  assert.equal(await reply.inputValue(), "Good idea.");
  await page.getByLabel("Post as a comment").check();
  await page.locator(".editor").getByLabel("Category").selectOption("feature");
  await page.locator(".editor").getByLabel("Priority").selectOption("2");
  await page.getByLabel("Add a label").fill("question");
  await app.pressKeys("Enter");
  await app.getButton("Remove label question").click();
  await page.getByLabel("Issue state").selectOption("not_planned");
  await page.getByLabel("Reason").fill("Out of scope");
  const expectedWrites = ["+ priority: high", "+ enhancement", "+ comment", "close as not planned"];
  await waitUntilEqual(() => page.locator(".editor .added").allInnerTexts(), expectedWrites);
  await app.getButton("Approve").click();
  await app.getButton("Undo").click();
  await waitUntilEqual(() => app.getCurrentIssue(), 2);
  await app.pressKeys("l", "b", "u", "g", "Enter");
  await app.getButton("Remove label bug").waitFor();
  await app.pressKeys("Backspace");
  assert.equal(await reply.inputValue(), "Good idea.");

  // A label that is typed without Enter is still added, and rendering it must not move the Approve button.
  await page.getByLabel("Add a label").fill("UI");
  await app.getButton("Approve").click();
  await waitUntilEqual(async () => (await app.requestGitHub("issues/2")).state_reason, "not_planned");
  assert.deepEqual((await app.fetchLabels(2)).sort(), ["enhancement", "priority: high", "ui"]);
  assert.deepEqual(await app.fetchComments(2), ["Good idea."]);
  assert.equal(
    JSON.parse(app.runCli("show", `${app.readReceipts("review").at(-1).seq}`, "--words")).reason,
    "Out of scope",
  );
});

test("a duplicate is shown beside its original, and another original can be selected", async (t) => {
  const body = "Saving a note with an attachment wipes the attachment from the disk, on every platform.";
  const items = [1, 3].map((number) => ({ number, title: "Saving a note wipes its attachment", body }));
  const app = await TestApp.launch(t, [...items, { number: 2, title: "Saving a note is slow", body: "On my disk." }]);
  await app.getButton(/#3 Saving/).click();
  await waitUntilEqual(() => app.page.locator(".original a").innerText(), "#1");
  await app.page.getByText("similar issues").click();
  await app.page.locator(".similar li", { hasText: "is slow" }).getByRole("button").click();
  await waitUntilEqual(() => app.page.locator(".original a").innerText(), "#2");
  await app.page.getByLabel("Duplicate of #").fill("1000");
  await app.waitForText("Printing is upside down");
  assert.match(await app.page.getByLabel("Reply", { exact: true }).inputValue(), /#1000/);
  await app.getButton("Close editor").click();
  await app.getButton("Comment and close as duplicate").click();
  await waitUntilEqual(async () => (await app.requestGitHub("issues/3")).state_reason, "duplicate");
  assert.deepEqual(await app.fetchLabels(3), ["duplicate"]);
  assert.match((await app.fetchComments(3))[0], /#1\b/);
});

test("a request for information returns as answered, and an overdue issue is closed", async (t) => {
  const question = {
    user: "maintainer",
    author_association: "MEMBER",
    created_at: "2026-01-02T00:00:00Z",
    body: "Logs?",
  };
  const app = await TestApp.launch(t, [
    ...createCrashIssues(1),
    { number: 2, title: "Hangs", labels: ["needs-info"], thread: [question] },
  ]);
  await app.getButton("Request information").click();
  await waitUntilEqual(() => app.fetchLabels(1), ["bug", "needs-info"]);
  await waitUntilEqual(() => app.getCurrentIssue(), 2);
  await app.waitForText("Logs?");
  await app.pressKeys("w");
  await waitUntilEqual(async () => (await app.requestGitHub("issues/2")).state_reason, "not_planned");
  await app.waitForText("Nothing needs you");
  await app.requestGitHub("issues/1/comments", {
    method: "POST",
    as: "reporter",
    body: "It is **2.1**, and I press Save.",
  });
  await app.getButton("Scan").click();
  await app.page.getByRole("link", { name: "Answered 1" }).waitFor();
  // The lane can change before the scan stores the new decision, and a replaced decision cannot be approved.
  await waitUntilEqual(() => app.readReceipts("decision").length, 3);
  await app.waitForText(`Receipt ${app.readReceipts("decision").at(-1).seq}`);
  await app.waitForText("and I press Save.");
  assert.equal(await app.page.locator(".markdown strong").innerText(), "2.1");
  assert.equal(await app.page.locator(".by-maintainer").count(), 1);
  await app.pressKeys("a");
  await waitUntilEqual(() => app.fetchLabels(1), ["bug"]);
});

test("saved and drafted replies are inserted, and a stale reply is rejected but kept", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1), { env: { MODEL_NAME: "builtin,ok" } });
  await app.killServer();
  app.writeFile(
    "triage-ledger.toml",
    "[repos.'acme/widget'.replies]\nforum = 'Please ask in the forum.'\nlog = 'A log?'",
  );
  await app.startServer(["serve", "acme/widget"]);
  await app.waitForScan();
  const reply = app.page.getByLabel("Reply", { exact: true });
  // The editor reads `last_comment` from the thread, so the thread must load first.
  await app.waitForText("It panics at step1.");
  await app.getButton("Edit").click();
  await app.page.getByLabel("Saved replies").fill("foru");
  await app.pressKeys("Enter");
  await waitUntilEqual(() => reply.inputValue(), "Please ask in the forum.");
  await app.page.getByLabel("Saved replies").click();
  await app.getButton(/A log\?/).click();
  await app.getButton("Draft with the model").click();
  const expectedReply = "Please ask in the forum.\n\nA log?\n\nThanks for the report. Which version do you use?";
  await waitUntilEqual(() => reply.inputValue(), expectedReply);
  await app.page.getByLabel("Request information").check();
  await app.requestGitHub("issues/1/comments", { method: "POST", as: "reporter", body: "Never mind." });
  await app.runScan();
  await app.getButton("Approve").click();
  await app.waitForText(/#1 was not approved: .*stale/);
  await app.getButton("Edit").click();
  assert.equal(await reply.inputValue(), expectedReply);
  assert.equal(await app.getWriteCount(), 1);
});

test("issue text cannot inject markup, and an image loads only after a click", async (t) => {
  const title = "<img src=x onerror=alert(1)> crashes";
  const body = "<script>alert(2)</script>\n\n[link](javascript:alert(3))\n\n![shot](https://images.invalid/a.png)";
  const app = await TestApp.launch(t, [{ number: 1, title, body }]);
  const requests = [];
  await app.page.route("https://images.invalid/*", (route) => requests.push(route.abort()));
  await app.page.getByRole("heading", { name: title }).waitFor();
  await app.getButton(/Load image/).waitFor();
  assert.equal(await app.page.locator("main :is(img, script, [href^=javascript])").count(), 0);
  await app.getButton("Load image from images.invalid: shot").click();
  await waitUntilEqual(() => requests.length, 1);
});

test("the URL stores the lane, filters and order, and suggestions are approved by label", async (t) => {
  const createAssignedIssue = (number, title) => ({ number, title, assignees: ["maintainer"] });
  const upvotedIssue = { number: 3, title: "Add a dark theme", user: "fan", upvotes: 9 };
  const app = await TestApp.launch(t, [
    ...createCrashIssues(2),
    upvotedIssue,
    createAssignedIssue(4, "Crash on exit"),
    createAssignedIssue(5, "Please add tabs"),
  ]);
  await app.page.getByLabel("Order").selectOption("Most upvoted first");
  await app.page.reload();
  await waitUntilEqual(() => app.listQueuedIssues(), [3, 2, 1]);
  await app.page.getByLabel("Author").fill("fan");
  await waitUntilEqual(() => app.listQueuedIssues(), [3]);
  await app.page.getByLabel("Type").selectOption("Pull requests");
  await app.waitForText("No issue matches");
  await app.getButton("Clear filters").click();
  await app.page.getByRole("link", { name: "Suggested 2" }).click();
  await waitUntilEqual(() => app.page.locator(".group h2").allInnerTexts(), ["bug", "enhancement"]);
  await app.getButton("Select these 1").last().click();
  await app.getButton("Approve 1").click();
  await waitUntilEqual(() => app.fetchLabels(5), ["enhancement"]);
});

test("on a phone, touch targets are at least 44 px high, and Reject is far from Approve", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2), PHONE_OPTIONS);
  const [approve, reject] = [await app.getButton("Approve").boundingBox(), await app.getButton("Reject").boundingBox()];
  assert.ok(reject.y > approve.y + 88 && reject.x + reject.width < 180);
  for (const target of await app.page.locator("button, nav a, select, summary").filter({ visible: true }).all())
    assert.ok((await target.boundingBox()).height >= 44, await target.innerText());
  await app.getButton("Approve").tap();
  await waitUntilEqual(() => app.listQueuedIssues(), [1]);
});
