// Runs a real Gitea on loopback with the repository `acme/widget`, for loading issues into. Needs `gitea` on the PATH.

import { execFileSync, execSync, spawn } from "node:child_process";
import { chownSync, copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { waitUntilEqual } from "../tests/browser/harness.js";

const PORT = 7902;
const NOBODY_ID = 65534;
const SETTINGS = `[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT=${PORT}\nROOT_URL=http://127.0.0.1:${PORT}/\nDISABLE_SSH=true\nOFFLINE_MODE=true
[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false
[webhook]\nALLOWED_HOST_LIST=loopback\n[log]\nMODE=file\n[service]\nAUTO_WATCH_NEW_REPOS=false\n`;

export class Gitea {
  url = `http://127.0.0.1:${PORT}`;
  directory = mkdtempSync("/tmp/gitea");
  /** Access tokens, by user name. @type {Record<string, string>} */
  tokens = {};
  /** Label IDs, by label name. @type {Record<string, number>} */
  labelIds = {};

  /** @param {string[]} labels */
  async start(labels) {
    // Gitea does not run as root.
    const user = process.getuid() === 0 ? { uid: NOBODY_ID, gid: NOBODY_ID } : {};
    const program = join(this.directory, "gitea");
    copyFileSync(`${execSync("command -v gitea")}`.trim(), program);
    writeFileSync(join(this.directory, "app.ini"), SETTINGS);
    for (const name of user.uid ? ["", "app.ini"] : []) chownSync(join(this.directory, name), NOBODY_ID, NOBODY_ID);
    const options = {
      ...user,
      cwd: this.directory,
      env: { PATH: "/usr/bin:/bin", HOME: this.directory, USER: "nobody" },
    };
    const buildArgs = (/** @type {string} */ command) => ["-c", join(this.directory, "app.ini"), ...command.split(" ")];
    const runGitea = (/** @type {string} */ command) => `${execFileSync(program, buildArgs(command), options)}`.trim();
    runGitea("migrate");
    for (const name of ["maintainer", "reporter"]) {
      const account = `--username ${name} --email ${name}@example.invalid --random-password`;
      runGitea(`admin user create ${account} --must-change-password=false`);
      this.tokens[name] = runGitea(`admin user generate-access-token --username ${name} --scopes all --raw`).slice(-40);
    }
    this.child = spawn(program, buildArgs("web"), { ...options, stdio: "ignore" });
    await waitUntilEqual(async () => (await fetch(this.url)).ok, true);
    await this.sendRequest("POST", "/orgs", { username: "acme" });
    await this.sendRequest("POST", "/orgs/acme/repos", { name: "widget" });
    for (const name of labels)
      this.labelIds[name] = (await this.sendRequest("POST", "labels", { name, color: "#888888" })).id;
  }

  stop() {
    this.child?.kill("SIGKILL");
    rmSync(this.directory, { recursive: true, maxRetries: 5 });
  }

  /** @param {string} method @param {string} path @param {object} fields */
  async sendRequest(method, path, fields, as = "maintainer") {
    const url = `${this.url}/api/v1${path.startsWith("/") ? path : `/repos/acme/widget/${path}`}`;
    const headers = { authorization: `token ${this.tokens[as]}`, "content-type": "application/json" };
    const response = await fetch(url, { method, headers, body: JSON.stringify(fields) });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }

  /**
   * Creates an issue and returns its number. A pull request also becomes an issue, because the data set has no
   * branches.
   * @param {any} item
   */
  async addIssue({ title, body, labels, state, author_association, thread = [] }) {
    const { number } = await this.sendRequest("POST", "issues", { title, body }, getUserName(author_association));
    if (labels.length)
      await this.sendRequest("POST", `issues/${number}/labels`, { labels: labels.map((name) => this.labelIds[name]) });
    for (const comment of thread) await this.addComment(number, comment);
    if (state === "closed") await this.sendRequest("PATCH", `issues/${number}`, { state });
    return number;
  }

  /** @param {number} number @param {any} comment */
  addComment(number, { body, author_association }) {
    return this.sendRequest(
      "POST",
      `issues/${number}/comments`,
      { body: body || "." },
      getUserName(author_association),
    );
  }

  /** Returns the number of API GET requests in Gitea's log. */
  countReads() {
    return readFileSync(join(this.directory, "log/gitea.log"), "utf8").split("completed GET /api/").length - 1;
  }
}

/** @param {string} association */
const getUserName = (association) => (association === "MEMBER" ? "maintainer" : "reporter");
