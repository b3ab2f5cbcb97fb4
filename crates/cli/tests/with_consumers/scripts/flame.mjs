// Clicks and types in a flame graph, and tells what it then shows.
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.mjs";

/** Each bar on the screen: its name, and its width as a percentage of the root's. */
function visibleBars() {
  const width = (group) => group.querySelector("rect").getBoundingClientRect().width;
  const name = (group) => group.querySelector("title").textContent.replace(/ \([^(]*$/, "");
  const groups = [...document.querySelectorAll("#frames g")].filter((group) => width(group) > 0);
  return groups.map((group) => [name(group), Math.round((100 * width(group)) / width(groups[0]))]);
}

await withPage(async (page) => {
  const seen = { errors: [], searches: {} };
  page.on("pageerror", (error) => seen.errors.push(error.message));
  await page.goto(pathToFileURL(process.argv[2]).href);
  const bars = page.locator("#frames g");
  const zoom = () => bars.filter({ hasText: /^parse/ }).first().click();

  seen.whole = await page.evaluate(visibleBars);
  seen.widestLabel = await bars.nth(2).locator("text").textContent();
  await bars.nth(2).hover();
  await zoom();
  seen.zoomed = await page.evaluate(visibleBars);
  await page.locator("#reset").click();
  seen.afterReset = await page.evaluate(visibleBars);
  await zoom();
  await page.keyboard.press("Escape");
  seen.afterEscape = await page.evaluate(visibleBars);
  await page.click("#pattern");
  await page.keyboard.press("Escape");
  for (const pattern of ["^parse$", "lex|draw", "("]) {
    await page.keyboard.press("/");
    await page.keyboard.type(pattern);
    seen.searches[pattern] = [await page.locator(".match").count(), await page.locator("#matched").textContent()];
    await page.keyboard.press("Escape");
  }
  seen.hasRun = await page.evaluate(() => "ran" in window);
  return seen;
});
