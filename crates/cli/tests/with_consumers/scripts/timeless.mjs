// Opens a page, and tells whether it has a heat map.
import { withPage } from "./browser.mjs";

await withPage(async (page) => {
  await page.goto(process.argv[2]);
  await page.waitForSelector("#flame");
  return { hasHeat: await page.isVisible("#heat"), total: await page.textContent("#total") };
});
