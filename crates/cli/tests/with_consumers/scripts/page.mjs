// What the scripts for the viewer's page share. Each action waits until the page has shown its result.
import { pathToFileURL } from "node:url";

import { consumer, withPage } from "./browser.mjs";

export const fileUrl = (name) => pathToFileURL(name).href;

export function withViewer(use) {
  return withPage(async (page) => {
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    const settled = async (action) => {
      await action;
      await page.waitForFunction(() => document.body?.ariaBusy === "false");
    };
    const seen = await use({
      page,
      settled,
      open: async (url) => {
        await page.goto("about:blank");
        await settled(page.goto(url));
      },
      click: (selector) => settled(page.locator(selector).first().click()),
      press: (key) => settled(page.keyboard.press(key)),
      type: (text) => settled(page.keyboard.type(text)),
      text: (selector) => page.textContent(selector),
      /** Waits until an element holds some words, and gives all that it then holds. */
      textWith: async (selector, words) => {
        const read = ([selector, words]) => [document.querySelector(selector).textContent].find((text) => text.includes(words));
        return (await page.waitForFunction(read, [selector, words])).jsonValue();
      },
      texts: (selector) => page.locator(selector).allTextContents(),
      rows: (id) => page.$$eval(`#${id} tbody tr`, (lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent))),
      state: () => page.evaluate(() => decodeURIComponent(location.hash.slice(1))),
      /** The tooltip at a part of a canvas's width, and so many pixels from its top. */
      tooltipAt: async (selector, part, down) => {
        const { x, y, width } = await page.locator(selector).boundingBox();
        await page.mouse.move(x + part * width, y + down);
        return page.locator("#tooltip div").allTextContents();
      },
      seriousFaults: async () => {
        await page.evaluate(consumer("axe-core").source);
        const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
        return violations.filter(({ impact }) => ["serious", "critical"].includes(impact)).map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
      },
    });
    if (errors.length > 0) throw new Error(errors.join("\n"));
    return seen;
  });
}
