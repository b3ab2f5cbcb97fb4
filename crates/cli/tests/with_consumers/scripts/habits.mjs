// Goes back, undoes, uses the keyboard alone, and makes the window narrow.
import { withViewer } from "./page.mjs";

await withViewer(async ({ page, open, click, press, type, settled, text, texts, state, seriousFaults }) => {
  const url = process.argv[2];
  const seen = {};
  const focusedList = () => page.evaluate(() => document.activeElement.closest(".scroll")?.id);
  await open(url);
  await press("/");
  await type("lex");
  await press("Enter");
  await press("i");
  await press("/");
  await type("fill");
  await settled(page.evaluate(() => new Promise((resolve) => {
    addEventListener("hashchange", () => resolve());
    history.back();
  })));
  seen.back = [await state(), await page.inputValue("#search")];
  await press("Escape");
  seen.escaped = [await state(), await page.inputValue("#search")];

  await open(`${url}#time=0..1000000000`);
  await press("c");
  await press("c");
  seen.comparedTwice = await state();

  await open(url);
  await page.locator("#functions tbody button").first().focus();
  await press("ArrowDown");
  await press("Enter");
  for (seen.tabs = 0; (await focusedList()) !== "callers" && seen.tabs < 20; seen.tabs++) await press("Tab");
  seen.chosen = await text("#chosen");
  await press("f");
  await press("Enter");
  await press("f");
  seen.chips = await texts("#chips button");
  await page.focus("#hide");
  await press("Enter");
  seen.afterHide = await focusedList();
  await page.focus("#summary summary");
  await press("Enter");
  seen.faults = await seriousFaults();
  await press("Escape");
  seen.warningsAreOpen = await page.isVisible("#notices");

  await open(url);
  await page.$eval("#functions", (list) => (list.scrollTop = 300));
  await settled(page.$eval("#sort-total", (button) => button.click()));
  seen.scrollAfterSort = await page.$eval("#functions", (list) => list.scrollTop);
  await click("#theme");
  await settled(page.reload());
  seen.theme = await page.getAttribute("html", "data-theme");

  await page.setViewportSize({ width: 400, height: 700 });
  await open(`${url}#within=main&hide=parse`);
  await click("#functions tbody tr");
  seen.narrow = await page.evaluate(() => ({
    chipsAreWhole: [...document.querySelectorAll("#chips button")].map((chip) => chip.scrollWidth <= chip.clientWidth),
    callersAreInView: document.getElementById("callers").getBoundingClientRect().bottom <= innerHeight,
    scrollsSideways: document.documentElement.scrollWidth > innerWidth,
  }));
  seen.faults.push(...(await seriousFaults()));
  return seen;
});
