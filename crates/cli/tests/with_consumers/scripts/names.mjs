// Reads the names of the served page, of `page.html` and of `graph.svg`, and copies a whole one.
import { fileUrl, withViewer } from "./page.mjs";

await withViewer(async ({ page, open, click, press, text, texts }) => {
  const pages = [];
  for (const url of [process.argv[2], fileUrl("page.html")]) {
    await open(url);
    const seen = { rows: await texts("#functions td:last-child"), hasHeat: await page.isVisible("#heat"), total: await text("#total") };
    await click("#functions tbody tr");
    seen.whole = await page.innerText("#whole-name");
    // The button says so only for a moment.
    await page.$eval("#copy-name", (button) => new MutationObserver(() => (window.answer ??= button.textContent)).observe(button, { childList: true }));
    await click("#copy-name");
    await page.waitForFunction(() => window.answer === "Copied");
    await page.focus("#search");
    await press("Control+v");
    await page.waitForFunction(() => document.getElementById("search").value);
    pages.push({ ...seen, pasted: await page.inputValue("#search") });
    await page.fill("#search", "other");
    await press("Control+a");
    await press("Control+c");
  }
  await page.goto(fileUrl("graph.svg"));
  return { pages, labels: await texts("#frames text"), tooltip: await page.locator("#frames title").last().textContent() };
});
