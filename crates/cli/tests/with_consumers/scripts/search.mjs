// Puts the same searches to the served page, to `page.html` and to `graph.svg`.
import { fileUrl, withViewer } from "./page.mjs";

const TEXTS = ["sort_prices(int)", "operator++", "[libstdc++.so.6]", "operator[]", "CART::ADD", "shop"];
const PATTERNS = ["(?i)^SORT|\\+\\+", "SORT", "operator[]"];

await withViewer(async ({ page, open, click, settled, text, texts }) => {
  const searchAll = async (wait) => {
    const shares = [];
    for (const words of [...TEXTS, ...PATTERNS]) {
      if (words === PATTERNS[0]) await wait(page.click("#pattern"));
      await wait(page.fill("#search", words));
      shares.push(Number(/([\d.]+)%/.exec(await text("#matched"))?.[1] ?? -1));
    }
    return shares;
  };
  const seen = { shares: [], afterBadPattern: [], commands: [] };
  for (const url of [process.argv[2], fileUrl("page.html")]) {
    await open(url);
    seen.shares.push(await searchAll(settled));
    await click("#threads label:last-of-type input");
    const total = await text("#total");
    await settled(page.reload());
    seen.afterBadPattern.push([total, await text("#matched"), (await texts("#functions tbody tr")).length]);
    await open(`${url}#find=cart::add`);
    await click("#keep");
    seen.commands.push(await text("#command"));
  }
  await page.goto(fileUrl("graph.svg"));
  seen.shares.push(await searchAll((action) => action));
  return seen;
});
