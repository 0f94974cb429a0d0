// Two reviewers at once, and what a client without an access token sees.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TestApp, createCrashIssues, waitUntilEqual } from "./harness.js";

const listReviews = (app) => app.readReceipts("review").map(({ issue_id, event, by }) => `${issue_id} ${event} ${by}`);
const launchWithColleague = (t, issueCount) =>
  TestApp.launch(t, createCrashIssues(issueCount), { env: { LEDGER_TOKENS: "bo:a-colleagues-token" } });

async function openColleaguePage(app, query = "") {
  const page = await app.openPage(`?view=queue${query}#token=a-colleagues-token`);
  await page.getByRole("button", { name: "Sign out bo" }).waitFor();
  return page;
}

test("the editor stays open and takes all typing while a colleague reviews and a scan decides again", async (t) => {
  const app = await launchWithColleague(t, 3);
  const reply = app.page.getByLabel("Reply", { exact: true });
  await app.getButton("Edit").click();
  await reply.fill("Thanks");
  await app.requestGitHub("issues/3", { method: "PATCH", body: "It panics later." });
  await app.runScan();
  await app.waitForText("It panics later.");
  await app.page.keyboard.type(", and");

  const colleague = await openColleaguePage(app);
  await colleague.getByRole("button", { name: "Dismiss", exact: true }).click();
  await app.waitForText("This issue is no longer in this list.");
  await app.page.keyboard.type(" a crash");
  await app.page.getByRole("heading", { name: "Crash in case3" }).click();
  await app.page.keyboard.type("jadcrsu");
  assert.equal(await reply.inputValue(), "Thanks, and a crash");
  assert.equal(await app.getCurrentIssue(), 3);
  assert.deepEqual(listReviews(app), ["3 dismissed bo"]);
});

test("an undo never reverts a colleague's later review", async (t) => {
  const app = await launchWithColleague(t, 1);
  await app.getButton("Snooze").click();
  await app.waitForText("Snoozed #1");
  const colleague = await openColleaguePage(app, "&lane=snoozed");
  await colleague.getByRole("button", { name: "Reject", exact: true }).click();
  await waitUntilEqual(() => listReviews(app), ["1 snoozed owner", "1 rejected bo"]);
  await app.pressKeys("u");
  await app.waitForText(/#1 was not reverted: receipt \d+ is not the latest review/);
  assert.equal(listReviews(app).length, 2);
});

test("a review that a colleague's review has preceded leaves the cursor on its issue", async (t) => {
  const app = await launchWithColleague(t, 2);
  await app.getButton("Approve").waitFor();
  const { promise: isReleased, resolve: releaseRequest } = Promise.withResolvers();
  await app.page.route("**/api/reviews", (route) => isReleased.then(() => route.continue()));
  await app.pressKeys("a");
  const colleague = await openColleaguePage(app);
  await colleague.getByRole("button", { name: "Reject", exact: true }).click();
  await waitUntilEqual(() => listReviews(app), ["2 rejected bo"]);
  releaseRequest();
  await app.waitForText(/#2 was not approved/);
  assert.equal(await app.getCurrentIssue(), 2);
});

test("after Esc, the card shows and posts the typed reply, and a request without a question is rejected", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1));
  await app.getButton("Edit").click();
  await app.page.getByLabel(/^Request information/).check();
  await app.waitForText("needs a comment with the question");
  await app.page.getByLabel("Reply", { exact: true }).fill("Which printer?");
  await app.pressKeys("Escape");
  await app.waitForText("Your reply");
  assert.equal(await app.page.locator(".draft").innerText(), "Which printer?");
  await app.pressKeys("c");
  await waitUntilEqual(() => app.fetchComments(1), ["Which printer?"]);
});

test("the ledger hides the title of a deleted issue", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2), { path: "?view=ledger" });
  await app.waitForText("Crash in case2");
  await app.page.route("**/api/status", async (route) => {
    const status = await (await route.fetch()).json();
    await route.fulfill({ json: { ...status, deleted_issues: ["acme/widget#2"] } });
  });
  await app.waitForText("Deleted issue");
  assert.equal(await app.page.getByText("Crash in case2").count(), 0);
  await app.page.unrouteAll({ behavior: "ignoreErrors" });
});

test("an anonymous client is told to sign in, and sign-out clears texts and drafts without the server", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1));
  const anonymous = await app.openPage("?view=queue");
  await anonymous.getByText("Sign in to read the issue").waitFor();
  assert.equal(await anonymous.getByText("It panics at step1.").count(), 0);

  await app.waitForText("It panics at step1.");
  await app.getButton("Edit").click();
  await app.page.getByLabel("Reply", { exact: true }).fill("Not for others.");
  await app.killServer();
  await app.getButton("Sign out owner").click();
  assert.doesNotMatch(await app.page.locator("body").innerText(), /step1|Crash in case1/);
  assert.deepEqual(await app.page.evaluate(() => Object.keys(localStorage)), []);
});
