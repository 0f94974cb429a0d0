// The browser tests' harness: the server, a fake GitHub and provider, and a Chromium page, for one test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser } from "./launch.js";

const BINARY = resolve(process.env.TRIAGE_LEDGER ?? "target/debug/triage-ledger");
export const TOKEN = "the-owners-token";
export const PHONE_OPTIONS = { viewport: { width: 360, height: 740 }, hasTouch: true };

const LABELS = ["bug", "enhancement", "question", "duplicate", "needs-info", "ui", "priority: high"];
/** A closed issue that makes the fake repository define all of `LABELS`. */
const CLOSED_ISSUE = { number: 1000, title: "Printing is upside down", state: "closed", labels: LABELS };

/** Returns `count` bug reports, numbered from 1, that differ enough not to be detected as duplicates. */
export const createCrashIssues = (count) =>
  Array.from({ length: count }, (_, index) => ({
    number: index + 1,
    title: `Crash in case${index + 1}`,
    body: `It panics at step${index + 1}.`,
  }));

/** Polls `getActual` until it returns `expected`. Throws the last error after `timeoutSeconds`. */
export async function waitUntilEqual(getActual, expected, timeoutSeconds = 40) {
  for (const deadline = Date.now() + timeoutSeconds * 1000; ; await sleep(50)) {
    try {
      return assert.deepEqual(await getActual(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export class TestApp {
  directory = mkdtempSync(join(tmpdir(), "page-test"));
  env = { PATH: process.env.PATH, GITHUB_TOKEN: "product", LEDGER_TOKEN: TOKEN };
  children = [];
  errors = [];

  /** Starts everything, and opens `path` signed in. `items` is an array of issues, or the path of a JSONL file. */
  static async launch(test, items, { args = ["serve", "acme/widget"], env, path = "?view=queue", ...options } = {}) {
    const app = new TestApp();
    test.after(() => app.close());
    if (Array.isArray(items))
      app.writeFile("items.jsonl", [...items, CLOSED_ISSUE].map((item) => JSON.stringify(item)).join("\n"));
    const file = Array.isArray(items) ? "items.jsonl" : resolve(items);
    const urls = JSON.parse(
      (await app.spawnProcess("python3", "-B", resolve("tests/browser/fake_servers.py"), file)).firstOutput,
    );
    Object.assign(app.env, { GITHUB_API_URL: urls.github, ...env });
    if (env?.MODEL_NAME) Object.assign(app.env, { MODEL_BASE_URL: urls.model, MODEL_API_KEY: "a-providers-key" });
    await app.startServer(args);
    await app.waitForScan();
    app.browser = await launchBrowser();
    app.page = await app.openPage(`${path}#token=${app.token}`, options);
    await app.page.getByRole("button", { name: "Sign out" }).waitFor();
    return app;
  }

  async spawnProcess(program, ...args) {
    const child = spawn(program, args, { cwd: this.directory, env: this.env, stdio: ["pipe", "pipe", "ignore"] });
    this.children.push(child);
    const [firstOutput] = await once(child.stdout, "data");
    child.stdout.resume();
    return { child, firstOutput: `${firstOutput}`, url: `${firstOutput}`.match(/http:\/\/[\d.:]+/)[0] };
  }

  /** Starts the server. A restart reuses the port. */
  async startServer(args) {
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const { child, url, firstOutput } = await this.spawnProcess(BINARY, ...args, "--listen", listen);
    Object.assign(this, { server: child, url, token: firstOutput.match(/#token=(\S+)/)?.[1] ?? TOKEN });
  }

  async killServer() {
    this.server.kill("SIGKILL");
    await once(this.server, "exit");
  }

  async openPage(path, options) {
    const page = await (await this.browser.newContext(options)).newPage();
    page.on("pageerror", (error) => this.errors.push(error.message));
    page.on("dialog", (dialog) => this.errors.push(dialog.message()));
    page.on("console", (message) => {
      if (message.text().includes("Content Security")) this.errors.push(message.text());
    });
    await page.goto(new URL(path, this.url).href);
    return page;
  }

  async close() {
    await this.browser?.close();
    for (const child of this.children) child.kill("SIGKILL");
    rmSync(this.directory, { recursive: true, maxRetries: 5 });
    assert.deepEqual(this.errors, []);
  }

  writeFile(name, text) {
    writeFileSync(join(this.directory, name), text);
  }

  readFile(name) {
    return readFileSync(join(this.directory, name), "utf8");
  }

  runCli(...args) {
    return `${execFileSync(BINARY, args, { cwd: this.directory, env: this.env, stdio: "pipe", maxBuffer: 1 << 28 })}`;
  }

  /** Returns the ledger's receipts of this `kind`, oldest first. */
  readReceipts(kind) {
    const lines = this.readFile("ledger/ledger.jsonl").split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter((receipt) => receipt.kind === kind);
  }

  waitForScan() {
    return waitUntilEqual(async () => (await (await fetch(`${this.url}/healthz`)).json()).scanning, false, 120);
  }

  async runScan() {
    await fetch(`${this.url}/api/scan`, { method: "POST", headers: { authorization: `Bearer ${this.token}` } });
    await this.waitForScan();
  }

  /** Sends a request to the fake GitHub as the user `as`. */
  async requestGitHub(path, { method = "GET", as = "maintainer", ...fields } = {}) {
    const url = this.env.GITHUB_API_URL + (path.startsWith("/") ? path : `/repos/acme/widget/${path}`);
    const body = method === "GET" ? undefined : JSON.stringify(fields);
    return (await fetch(url, { method, body, headers: { authorization: `Bearer as-${as}` } })).json();
  }

  /** Replaces the fake GitHub's injected faults. */
  async setFaults(faults = {}) {
    await this.requestGitHub("/faults", { method: "POST", ...faults });
  }

  async getWriteCount() {
    return (await this.requestGitHub("/write-count")).writes;
  }

  async fetchLabels(number) {
    return (await this.requestGitHub(`issues/${number}/labels`)).map(({ name }) => name);
  }

  async fetchComments(number) {
    return (await this.requestGitHub(`issues/${number}/comments`)).map(({ body }) => body.split("\n")[0]);
  }

  getButton(name) {
    return this.page.getByRole("button", { name, exact: typeof name === "string" });
  }

  waitForText(text) {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** Returns the issue numbers of the cards, in display order. */
  async listQueuedIssues() {
    return (await this.page.locator(".card .title .issue-ref").allInnerTexts()).map((issueRef) =>
      Number(issueRef.slice(1)),
    );
  }

  async getCurrentIssue() {
    return Number((await this.page.locator(".card[aria-current] .title .issue-ref").innerText()).slice(1));
  }

  async pressKeys(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }
}
