// Explores a store of several hosts and two events.
import { withViewer } from "./page.mjs";

await withViewer(async ({ page, open, click, settled, text, texts, rows, tooltipAt, seriousFaults }) => {
  await open(process.argv[2]);
  await page.waitForSelector("#threads .unusual");
  const seen = { outlier: (await texts("#threads .unusual .grow")).map((words) => words.split(":")[0]), faults: await seriousFaults() };
  await settled(page.fill("#search", "encode"));
  const [early, late] = [await tooltipAt("#lanes", 0.3, 40), await tooltipAt("#lanes", 0.9, 40)];
  seen.trend = [early, late].map((lines) => [/\((\S+)/.exec(lines[1])[1], lines.at(-1)]);
  await settled(page.fill("#search", ""));

  await click("#group");
  seen.firstRoot = (await tooltipAt("#flame", 0.05, 31))[0];
  await click("#threads input");
  seen.picked = [await text("#command"), await page.getAttribute("#total", "title")];
  await settled(page.selectOption("#event", "alloc_space"));
  seen.otherEvent = [await text("#command"), (await rows("functions"))[0][2]];
  return seen;
});
