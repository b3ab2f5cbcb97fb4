// Starts `stackmill view INPUT` several times beside a running Chromium, and prints the milliseconds of each step as JSON.
// The arguments are the input, `chromium` and the number of runs.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { withPage } from "../crates/cli/tests/with_consumers/scripts/browser.mjs";

/** @param {import("playwright-core").Page} page */
async function measure(page) {
  /** @type {Record<string, number>} */
  const times = {};
  // An answer is drawn at once, so it is on the screen at the next frame.
  const drawn = (selector = "body[aria-busy=false]") =>
    page.evaluate(async (selector) => {
      do await new Promise(requestAnimationFrame);
      while (!document.querySelector(selector));
      return performance.now();
    }, selector);
  // The page's own clock leaves out what it takes to drive the browser.
  const timed = async (/** @type {string} */ step, /** @type {() => Promise<unknown>} */ action) => {
    await page.evaluate(() => {
      window.took = new Promise((resolve) => {
        const time = async (start = performance.now()) => {
          do await new Promise(requestAnimationFrame);
          while (document.body.ariaBusy !== "false");
          resolve(performance.now() - start);
        };
        addEventListener("statechange", () => time(), { once: true });
      });
    });
    await action();
    times[step] = await page.evaluate(() => window.took);
  };
  const drag = async (/** @type {number} */ from, /** @type {number} */ to) => {
    const { x, y, width } = await page.locator("#heat-panel canvas:visible").boundingBox();
    await page.mouse.move(x + from * width, y + 60);
    await page.mouse.down();
    await page.mouse.move(x + to * width, y + 60);
  };
  const press = async (/** @type {string} */ key) => {
    await page.keyboard.press(key);
    await drawn();
  };

  await page.goto("about:blank");
  const start = performance.now();
  const viewer = spawn("stackmill", ["view", "--no-open", "--quiet", process.argv[2]]);
  try {
    await page.goto(`${await once(viewer.stdout, "data")}`.trim());
    await drawn("#why:not([hidden])");
    times["First picture, from the command"] = performance.now() - start;
    await drawn();
    times["The same with its times"] = performance.now() - start;
    await drag(0.15, 0.95);
    await timed("Select nearly all times", () => page.mouse.up());
    await timed("Invert them", () => page.keyboard.press("i"));
    await press("i");
    await timed("Choose a function in them", () => page.click("#functions tbody tr"));
    await press("Escape");
    await timed("Change between heat map and timelines", () => page.click("#threadwise"));
    await drag(0.3, 0.4);
    await timed("Select a tenth", () => page.mouse.up());
    await press("c");
    await drag(0.6, 0.7);
    await timed("Compare two tenths", () => page.mouse.up());
  } finally {
    viewer.kill();
    await once(viewer, "exit");
  }
  return times;
}

await withPage(async (page) => {
  const runs = [];
  for (let run = 0; run < Number(process.argv[4]); run++) runs.push(await measure(page));
  return runs;
});
