// Reads the names of a page and of `graph.svg`, and copies a whole one.
import { pathToFileURL } from "node:url";

import { withPage } from "./browser.mjs";

await withPage(async (page) => {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.goto(process.argv[2]);
  await page.click("#functions tbody tr");
  await page.click("#copy-name");
  await page.waitForSelector("#copy-name:text('Copied')");
  const seen = {
    rows: await page.locator("#functions td:last-child").allTextContents(),
    whole: await page.innerText("#whole-name"),
    copied: await page.evaluate(() => navigator.clipboard.readText()),
  };
  await page.goto(pathToFileURL("graph.svg").href);
  return { ...seen, labels: await page.locator("#frames text").allTextContents(), tooltip: await page.locator("#frames title").last().textContent() };
});
