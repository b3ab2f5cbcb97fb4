// Looks at a flame graph in a narrow and dark window.
import { fileUrl } from "./page.mjs";
import { withPage } from "./browser.mjs";

await withPage(async (page) => {
  await page.setViewportSize({ width: 400, height: 600 });
  await page.goto(fileUrl(process.argv[2]));
  await page.fill("#search", "main");
  const labels = await page.locator("#frames text").allTextContents();
  await page.locator("#frames g").nth(2).click();
  return page.evaluate((labels) => {
    const box = (id) => document.getElementById(id).getBoundingClientRect();
    return {
      overlaps: [["title", "search"], ["subtitle", "matched"], ["details", "reset"]].filter(([left, right]) => box(left).right > box(right).left),
      figures: document.getElementById("details").textContent.split(" (").pop(),
      callerInk: getComputedStyle(document.querySelector(".above text")).fill,
      cutsLetters: !labels.every((label) => label.isWellFormed()) || !labels.some((label) => label.endsWith("🦀…")),
    };
  }, labels);
}, { isDark: true });
