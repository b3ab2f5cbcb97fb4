// Reads `runs.html`, `absolute.html` and `absolute.svg`, which `diff` wrote.
import { fileUrl, withViewer } from "./page.mjs";

await withViewer(async ({ page, open, text, texts, rows, tooltipAt, seriousFaults }) => {
  await open(fileUrl("runs.html"));
  const seen = { headline: await text("#verdict h2"), cause: (await rows("verdict"))[0][4], command: await text("#command"), faults: await seriousFaults() };
  await open(`${fileUrl("absolute.html")}#find=parse`);
  seen.matched = await text("#matched");
  await open(fileUrl("absolute.html"));
  seen.changes = (await rows("functions")).slice(0, 2);
  seen.significant = await texts("#functions tr:has(td:first-child.significant) td:last-child");
  seen.tooltip = (await tooltipAt("#flame", 0.9, 49)).slice(0, 2);

  await page.goto(fileUrl("absolute.svg"));
  await page.fill("#search", "parse");
  seen.inGraph = [await text("#matched"), await text(".match title")];
  return seen;
});
