import type { Browser, BrowserContextOptions } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";
import { onEachDatabase } from "../support/runtimes.ts";
import { FULL_SIZE } from "../support/size.ts";
import { accessibilityOf } from "./accessibility.ts";
import { chromiumPath, launchChromium, NO_CHROMIUM } from "./chromium.ts";
import { takeStoresFrom } from "./store.ts";

/**
 * Declares tests that drive Chromium, on SQLite and at full size on PostgreSQL too: `openDesk` and `freshStore` follow
 * the database. Without a browser they are skipped, except in CI, where they fail.
 */
export function inChromium(
  tests: (open: (url: string, options?: BrowserContextOptions) => ReturnType<typeof visit>) => void,
) {
  const skipped = !chromiumPath && process.env.CI !== "true";
  if (skipped) process.stderr.write(`Skipping the console's browser tests. ${NO_CHROMIUM}\n`);
  describe.skipIf(skipped)("in Chromium", () => {
    let browser: Browser;
    beforeAll(async () => {
      browser = await launchChromium();
    });
    afterAll(() => browser?.close());
    onEachDatabase((freshStore, database) => {
      takeStoresFrom(freshStore);
      // The screens are the same on both, so they are audited once. An audit is slow, so only at full size.
      tests((url, options) => visit(browser, url, FULL_SIZE && database === "SQLite", options));
    });
  });
}

/**
 * The test fails if the page throws, breaks its own policy, turns text into markup, or calls another server. If
 * `audited`, it also fails on a serious fault of accessibility, at each `shows` and on the last screen.
 */
async function visit(browser: Browser, url: string, audited: boolean, options?: BrowserContextOptions) {
  const page = await browser.newPage(options);
  const faults: string[] = [];
  page.setDefaultTimeout(45_000);
  page.on("pageerror", ({ message }) => faults.push(message));
  page.on("console", (line) => /Content Security|Trusted/i.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  async function audit() {
    if (!audited || page.isClosed()) return;
    // A page that is being left cannot be audited. The next one is.
    const findings = await accessibilityOf(page).catch((thrown) => {
      if (/navigated|context|No frame/i.test(thrown.message)) return [];
      throw thrown;
    });
    faults.push(...findings);
  }
  onTestFinished(async () => {
    await audit().finally(() => page.close());
    expect([...new Set(faults)]).toEqual([]);
  });
  await page.goto(url);
  const button = (name: string) => page.getByRole("button", { name, exact: true });
  return {
    page,
    button,
    follow: (name: string | RegExp) => page.getByRole("link", { name }).first().click(),
    /** Waits for the text, then checks that nothing on the page is hidden, is markup, or overflows. */
    async shows(text: string | RegExp) {
      await page.getByText(text).filter({ visible: true }).first().waitFor();
      const found = await page.evaluate(() => ({
        hidden: /[\u202E\u200B\u{E0041}]/u.test(document.body.textContent + document.title),
        markup: document.querySelectorAll("body img, #injected").length,
        overflows: document.documentElement.scrollWidth > innerWidth,
      }));
      expect(found).toEqual({ hidden: false, markup: 0, overflows: false });
      await audit();
    },
  };
}
