// The read-only views: the ledger, the receipt drawer, the statistics and a static export.

import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import { TestApp, createCrashIssues, waitUntilEqual } from "./harness.js";

const PLAIN_LOG = resolve("tests/data/plain-ledger.jsonl");
const countRows = (page) => page.locator(".receipts tbody tr").count();

test("the receipt drawer shows stored texts, marks a replaced decision, and updates its history", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(1), { path: "?open=1" });
  const drawer = app.page.locator("#receipt");
  const expandStoredText = async (name) => {
    await drawer.getByText(name, { exact: true }).click();
    return drawer.locator("details[open] pre").last().textContent();
  };
  assert.equal(await expandStoredText("Prompt"), app.runCli("show", "1", "--prompt"));
  assert.deepEqual(
    JSON.parse(await expandStoredText("Request and response")),
    JSON.parse(app.runCli("show", "1", "--exchange")),
  );
  assert.equal(await expandStoredText("JSON"), app.readFile("ledger/ledger.jsonl").trim());

  await app.requestGitHub("issues/1", { method: "PATCH", title: "Please add a dark theme", body: "It would be nice." });
  await app.runScan();
  await waitUntilEqual(() => drawer.locator(".meta .chip").allInnerTexts(), ["bug", "replaced"]);
  assert.equal(await drawer.locator("details[open]").count(), 3);
  await drawer.getByRole("link", { name: "Receipt 2 (decision)" }).click();
  await app.waitForText(/bug → feature/);
  await app.waitForText("+ It would be nice.");
  app.runCli("approve", "2", "--verdict", "question");
  await waitUntilEqual(
    () => drawer.locator(`dt:text("Maintainer's category") + dd`).innerText(),
    "question in receipt 3",
  );
  await drawer.getByText("labelled", { exact: true }).waitFor();
  await app.getButton("Undo review").click();
  await waitUntilEqual(() => app.fetchLabels(1), []);
  await app.getButton("Close").click();
  await drawer.waitFor({ state: "hidden" });
});

test("new receipts appear on request, older ones are paginated, and Back restores the scroll position", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(250), { path: "?view=ledger" });
  const { page } = app;
  await waitUntilEqual(() => countRows(page), 100);
  app.runCli("dismiss", "1", "2", "3");
  await app.getButton("Show 3 new receipts").waitFor();
  assert.equal(await countRows(page), 100);
  await app.getButton("Show 3 new receipts").click();
  for (const count of [206, 253]) {
    await app.getButton("Show older receipts").click();
    await waitUntilEqual(() => countRows(page), count);
  }
  await page.getByRole("link", { name: "Crash in case200", exact: true }).scrollIntoViewIfNeeded();
  const scroll = await page.evaluate(() => scrollY);
  await page.getByRole("link", { name: "Stats" }).dispatchEvent("click");
  await app.waitForText("Maintainer agreement");
  await page.goBack();
  await waitUntilEqual(() => page.evaluate(() => scrollY), scroll);

  for (const search of ["12", "#12", "acme/widget#12", "https://github.com/acme/widget/issues/12"]) {
    await app.pressKeys("/");
    await page.keyboard.type(search);
    await waitUntilEqual(() => page.locator(".receipts a").allInnerTexts(), ["Crash in case12"]);
    await app.getButton("Clear filters").click();
    await waitUntilEqual(() => countRows(page), 253);
  }
  await app.pressKeys("j", "j", "o");
  await app.waitForText("Receipt 252");
  await app.pressKeys("Escape");
  app.runCli("dismiss", "4");
  await app.getButton("Show 1 new receipt").waitFor();
  await app.pressKeys("j", "o");
  await app.waitForText("Receipt 251");
});

test("receipts can be filtered by failed calls, and the statistics show budget usage", async (t) => {
  const env = { MODEL_NAME: "down,builtin", MODEL_REQUESTS_PER_DAY: "1" };
  const app = await TestApp.launch(t, createCrashIssues(3), { path: "?view=ledger", env });
  await app.page.getByLabel("Receipt kind").selectOption("with failed calls");
  await app.waitForText(/1 receipt with failed calls used/);
  await app.getButton("Scan").click();
  assert.match(app.page.url(), /failed_calls=true/);
  await app.page.getByRole("link", { name: "Stats" }).click();
  await app.waitForText("100% of the daily budget for requests is used");
  const readModelCells = () => app.page.locator("tr", { hasText: "down" }).locator("td").allInnerTexts();
  assert.deepEqual(await readModelCells(), ["down", "0", "1", "–"]);
  await app.page.getByLabel("Model").selectOption("down");
  await app.waitForText("The tokens of a failed call");
  assert.deepEqual(await readModelCells(), ["down", "0", "1", "–"]);
  await app.getButton("Clear filters").click();
  await app.page.getByRole("link", { name: "New" }).click();
  await waitUntilEqual(() => app.listQueuedIssues(), [3, 2, 1]);
});

test("a finding links to its receipts, and a static export filters like the server", async (t) => {
  const app = await TestApp.launch(t, createCrashIssues(3), { path: "?view=ledger" });
  app.runCli("import", PLAIN_LOG, "--public");
  await app.page.getByRole("link", { name: "Show 30 receipts" }).click();
  await waitUntilEqual(() => countRows(app.page), 30);

  app.runCli("export", "static/under/here");
  const { url } = await app.spawnProcess("python3", "-um", "http.server", "0", "-b", "127.0.0.1", "-d", "static");
  const exportPage = await app.openPage(`${url}/under/here/`);
  const searches = ["CASE2+crash&kind=decision", "https://github.com/acme/widget/issues/2/%23issuecomment-1"];
  for (const query of ["?since=7d", "?verdict=bug&model=builtin", ...searches.map((text) => `?search=${text}`)]) {
    const listSeqs = async (page, origin) => {
      await page.goto(origin + query);
      await page.locator("td.column-receipt").first().waitFor();
      return page.locator("td.column-receipt").allInnerTexts();
    };
    assert.deepEqual(await listSeqs(exportPage, `${url}/under/here/`), await listSeqs(app.page, `${app.url}/`));
  }
  await exportPage.getByRole("link", { name: "Crash in case2" }).click();
  await exportPage.getByText("Stored data").waitFor();
  await exportPage.goto(`${url}/under/here/?view=queue`);
  await exportPage.getByText("An export contains no issue text.").waitFor();
  assert.equal(await exportPage.getByRole("button", { name: /Approve|Scan|Sign in/ }).count(), 0);
});

test("every view passes axe in light and dark mode, and fits a phone's width", async (t) => {
  const app = await TestApp.launch(t, [], { args: ["demo"] });
  const views = [
    ["?", ".receipts"],
    ["?open=1", ".field-list q"],
    ["?view=stats", ".chart"],
    ["?view=queue&lane=suggested", ".post"],
    ["?view=queue", ".post"],
    ["?view=queue&lane=new", ".post", "e"],
    ["?view=queue", ".post", "?"],
  ];
  const contextOptions = ["light", "dark"].flatMap((colorScheme) =>
    [1280, 360].map((width) => ({ colorScheme, viewport: { width, height: 800 } })),
  );
  for (const options of contextOptions) {
    const page = await app.openPage(`#token=${app.token}`, options);
    await page.getByRole("button", { name: "Sign out" }).waitFor();
    for (const [query, readySelector, key] of views) {
      await page.goto(`${app.url}/${query}`);
      await page.locator(readySelector).first().waitFor();
      if (key) await page.keyboard.press(key);
      if (options.viewport.width < 900 && !key && !query.includes("open")) await page.getByText("Filters").click();
      const { violations } = await page.evaluate(`${axe.source}; axe.run()`);
      assert.deepEqual(
        violations.map(({ id, nodes }) => `${query} ${id}: ${nodes[0].html}`),
        [],
      );
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), query);
    }
    await page.close();
  }
});
