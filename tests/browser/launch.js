import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

/** Launches the Chromium that `CHROMIUM` names, or the one on the PATH. */
export const launchBrowser = () =>
  chromium.launch({ executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim() });
