// The header: repositories, notices, sign-in and sign-out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TOKEN, TestApp, createCrashIssues, waitUntilEqual } from "./harness.js";

const listNotices = (app) => app.page.locator("header .notice").allInnerTexts();

test("a mistyped repository is rejected and stays in the input, and a valid one is kept until removed", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2), {
    args: ["serve"],
    env: { WEBHOOK_SECRET: "a-webhooks-secret" },
  });
  const repositoryInput = app.page.getByLabel("Repository to scan");
  await app.waitForText("No repositories yet");
  assert.ok(!app.page.url().includes("token"));
  await repositoryInput.fill("acme/wigdet");
  await app.getButton("Scan").click();
  await app.page.locator("header .notice", { hasText: "404" }).waitFor();
  assert.equal(await repositoryInput.inputValue(), "acme/wigdet");
  await repositoryInput.fill("www.github.com/acme/widget");
  await app.pressKeys("Enter");
  await waitUntilEqual(() => app.listQueuedIssues(), [2, 1]);

  await app.killServer();
  await app.waitForText("The server is not responding");
  await app.startServer(["serve"]);
  await app.page.getByText("Repositories: acme/widget").click();
  await app.waitForText("Scanned just now");
  await app.waitForText(`${app.url}/api/webhook`);
  assert.deepEqual(await listNotices(app), []);
  await app.getButton("Remove").click();
  await app.waitForText("No repositories yet");
});

test("each problem has one notice, which disappears when the problem is fixed", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(12));
  await app.setFaults({ down: true });
  await app.getButton("Scan").click();
  await app.waitForText("The last scan failed");
  assert.match((await listNotices(app)).join("|"), /^[^|`]*acme\/widget[^|`]*$/);
  await app.setFaults();
  await app.getButton("Scan").click();
  await waitUntilEqual(() => listNotices(app), []);

  const validLedger = app.readFile("ledger/ledger.jsonl");
  app.writeFile("ledger/ledger.jsonl", validLedger.replace("case3", "case33"));
  await app.waitForText(/line 10\b/);
  assert.equal(await app.page.getByText("Ledger verified").count(), 0);
  await app.runScan();
  await app.getButton("Dismiss").click();
  await app.waitForText(/was not dismissed: .*line 10\b/);
  app.writeFile("ledger/ledger.jsonl", validLedger);
  await app.waitForText("Ledger verified: 12 receipts");
  assert.deepEqual(await listNotices(app), []);
  await app.getButton(/Crash in case12/).click();
  await app.getButton("Dismiss").click();
  await app.waitForText("Dismissed #12");
  assert.equal(await app.page.getByText("was not dismissed").count(), 0);
});

test("corruption in a line from the CLI is reported after a restart, and a restored ledger replaces the rows", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2), { path: "?view=ledger" });
  const restartWithLedger = async (ledger) => {
    await app.killServer();
    app.writeFile("ledger/ledger.jsonl", ledger);
    await app.startServer(["serve", "acme/widget"]);
  };
  const olderLedger = app.readFile("ledger/ledger.jsonl");
  app.runCli("dismiss", "1");
  await app.getButton("Show 1 new receipt").click();
  await restartWithLedger(app.readFile("ledger/ledger.jsonl").replace("dismissed", "approved"));
  await app.waitForText(/line 3\b/);
  await restartWithLedger(olderLedger);
  await app.page.locator(".receipts .chip", { hasText: "recovery" }).waitFor();
  assert.equal(await app.page.locator(".receipts").getByText("dismissed").count(), 0);
});

test("undecided issues are shown as pending, and a link with an invalid token shows an error", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(3), { env: { MODEL_NAME: "openrouter_401_bad_key" } });
  await app.waitForText("3 issues pending");
  await (await app.openPage("#token=an-old-one")).getByText("rejected the access token in this link").waitFor();
});

test("sign-in resumes the pending action, and a link with an invalid token keeps the stored one", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(2));
  await app.page.goto(`${app.url}/?view=queue&lane=new#token=an-old-one`);
  await app.getButton(/Sign out/).click();
  await app.getButton("Sign in").waitFor();
  await app.getButton("Dismiss").click();
  await app.waitForText("It is not a GitHub token.");
  const submitToken = async (token, expectedText) => {
    await app.page.getByLabel("Access token", { exact: true }).fill(token);
    await app.pressKeys("Enter");
    await app.waitForText(expectedText);
  };
  await submitToken("wröng", "rejected this access token");
  await app.killServer();
  await submitToken(TOKEN, /^The server is not responding\.$/);
  await app.startServer(["serve", "acme/widget"]);
  await submitToken(TOKEN, "Dismissed #2");
});

test("a private repository requires consent, and sign-out in another tab clears its receipts", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1), { args: ["serve"] });
  app.writeFile("open.json", '{"number":1,"title":"In the open"}');
  app.runCli("run", "open.json", "--repo", "acme/open", "--public");
  await app.setFaults({ private: true });
  await app.page.getByLabel("Repository to scan").fill("acme/widget");
  await app.getButton("Scan").click();
  await app.getButton("Cancel").click();
  await app.getButton("Scan").click();
  await app.getButton("Add and make the ledger private").click();
  await app.waitForText(/^Private$/);
  await app.getButton(/Crash in case1/).click();
  await app.pressKeys("o");
  await app.waitForText("Stored data");

  const otherTab = await app.page.context().newPage();
  await otherTab.goto(app.url);
  await otherTab.getByRole("button", { name: "Sign out" }).click();
  await app.waitForText("This ledger is private");
  assert.doesNotMatch(await app.page.content(), /case1/);
});
