// Starts `stackmill view TRACE` beside a running Chromium, and prints the milliseconds of each step as JSON.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { withPage } from "../crates/cli/tests/with_consumers/scripts/browser.mjs";

await withPage(async (page) => {
  /** @type {Record<string, number>} */
  const times = {};
  // An answer is drawn at once, so it is on the screen at the next frame.
  const drawn = () =>
    page.evaluate(async () => {
      do await new Promise(requestAnimationFrame);
      while (document.body.ariaBusy !== "false");
    });
  const timed = async (/** @type {string} */ step, /** @type {() => Promise<unknown>} */ action, start = performance.now()) => {
    await action();
    await drawn();
    times[step] = performance.now() - start;
  };
  const drag = async (/** @type {number} */ from, /** @type {number} */ to) => {
    const { x, y, width } = await page.locator("#heat").boundingBox();
    await page.mouse.move(x + from * width, y + 60);
    await page.mouse.down();
    await page.mouse.move(x + to * width, y + 60);
  };

  const start = performance.now();
  const viewer = spawn("stackmill", ["view", "--no-open", "--quiet", process.argv[2]]);
  try {
    await timed("First picture, from the command", async () => page.goto(`${await once(viewer.stdout, "data")}`.trim()), start);
    await drag(0.1, 0.95);
    await timed("Select nearly all times", () => page.mouse.up());
    await drag(0.3, 0.4);
    await timed("Select a tenth", () => page.mouse.up());
    await timed("Invert", () => page.keyboard.press("i"));
    await page.keyboard.press("i");
    await page.keyboard.press("c");
    await drawn();
    await drag(0.6, 0.7);
    await timed("Compare two tenths", () => page.mouse.up());
  } finally {
    viewer.kill();
  }
  return times;
});
