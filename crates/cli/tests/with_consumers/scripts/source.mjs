// Reads a function's source and instructions in the served page, in `with.html`, in `diff.html` and in `without.html`.
import { fileUrl, withViewer } from "./page.mjs";

await withViewer(async ({ page, open, click, press, rows, seriousFaults }) => {
  const seen = [];
  for (const url of [process.argv[2], ...["with.html", "diff.html", "without.html"].map(fileUrl)]) {
    await open(`${url}#search=^merge_sort$`);
    await click("#functions tbody tr");
    if (!(await page.isVisible("#show-source"))) {
      seen.push(null);
      continue;
    }
    const listed = async (heading) => {
      await page.waitForSelector(`#code th:text("${heading}")`);
      return (await rows("code")).filter((cells) => cells[1] && cells.length === 4).map((cells) => cells.slice(2));
    };
    await press("s");
    const lines = await listed("Line");
    await click("#instructions");
    const addresses = (await listed("Address")).map(([address]) => address);
    const faults = await seriousFaults();
    await press("Escape");
    seen.push({ lines, addresses, faults, showsGraph: await page.isVisible("#flame") });
  }
  return seen;
});
