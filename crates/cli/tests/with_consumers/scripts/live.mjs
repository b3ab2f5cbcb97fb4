// Appends the file `more` to `log` while the page is open.
import { appendFileSync, readFileSync } from "node:fs";

import { withPage } from "./browser.mjs";

await withPage(async (page) => {
  const hottestAt = async (total) => {
    await page.waitForSelector(`#total[title^="${total} "]`);
    return (await page.locator("#functions td:last-child").allTextContents()).slice(0, 2);
  };
  await page.goto(process.argv[2]);
  const before = await hottestAt("5,000,000,000");
  appendFileSync("log", readFileSync("more"));
  return { before, after: await hottestAt("12,500,000,000"), badge: await page.textContent("#live") };
});
