// Points at a cut stack's mark and at a nameless frame, and then compares two ranges.
import { withViewer } from "./page.mjs";

await withViewer(async ({ open, click, text, texts, tooltipAt }) => {
  await open(process.argv[2]);
  const mark = await tooltipAt("#flame", 0.5, 49);
  await click("#functions tbody tr:has-text('libz')");
  const seen = { mark: [mark[0], mark.at(-1).includes("--join-stacks")], cause: await text("#cause") };
  await open(`${process.argv[2]}#versus=0..5000000000&time=5000000000..10000000000`);
  return { ...seen, significant: (await texts("#functions tr:has(.significant) td:last-child")).sort() };
});
