// Usage: node benches/page.js PORT
//
// Measures three latencies with an empty browser cache: the ledger's first rows, the queue's first cards, and
// a key press until the next card is current. Each result is the median of `RUN_COUNT` runs.

import { launchBrowser } from "../tests/browser/launch.js";

const RUN_COUNT = 5;

const browser = await launchBrowser();

/**
 * Runs in the page. Resolves to the time of the first frame that has an element matching `selector`.
 * @param {string} selector
 */
function waitForElement(selector) {
  return new Promise((resolve) => {
    const checkFrame = () =>
      document.querySelector(selector) ? resolve(performance.now()) : requestAnimationFrame(checkFrame);
    requestAnimationFrame(checkFrame);
  });
}

/** @param {string} query @param {string} selector */
async function openPage(query, selector) {
  const page = await (await browser.newContext({ bypassCSP: true })).newPage();
  await page.addInitScript(`window.shown = (${waitForElement})(${JSON.stringify(selector)})`);
  await page.goto(`http://127.0.0.1:${process.argv[2]}/${query}`);
  return { page, milliseconds: await page.evaluate("window.shown") };
}

const runs = [];
for (let run = 0; run < RUN_COUNT; run++) {
  const ledger = await openPage("", "tbody tr");
  await ledger.page.close();
  const { page, milliseconds } = await openPage("?view=queue", ".card");
  await page.waitForTimeout(500);
  await page.evaluate(`addEventListener("keydown", ({ timeStamp }) => {
    window.moved = (${waitForElement})(".card + [aria-current], section + section [aria-current]").then((time) => time - timeStamp);
  })`);
  await page.keyboard.press("j");
  const canMove = (await page.locator(".card").count()) > 1;
  runs.push([ledger.milliseconds, milliseconds, canMove ? await page.evaluate("window.moved") : 0]);
  await page.close();
}
const getMedian = (/** @type {number} */ index) =>
  runs.map((run) => run[index]).sort((a, b) => a - b)[Math.floor(RUN_COUNT / 2)];
console.log([0, 1, 2].map((index) => `${Math.round(getMedian(index))} ms`).join("; "));
await browser.close();
