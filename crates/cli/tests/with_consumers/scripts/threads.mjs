// Reads the threads' timelines, the flame chart and the switches, of the served page and of `page.html`.
import { fileUrl, withViewer } from "./page.mjs";

await withViewer(async ({ page, open, click, press, settled, rows, state, tooltipAt }) => {
  const seen = [];
  for (const url of [process.argv[2], fileUrl("page.html")]) {
    await open(url);
    const lane = async (part) => (await tooltipAt("#lanes", part, 80)).filter((_, line) => line !== 1);
    const lanes = [await lane(0.25), await lane(0.6)];
    await page.focus("#lanes");
    for (const key of ["PageDown", "ArrowDown"]) await press(key);
    await page.keyboard.down("Shift");
    for (const key of ["PageDown", "ArrowLeft"]) await press(key);
    await page.keyboard.up("Shift");
    const byKeys = [await state(), await page.locator("#tooltip div").first().textContent()];
    await press("Escape");
    const selves = async () => (await rows("functions")).slice(0, 3).map(([own, , name]) => `${name} ${own}`);
    const whole = await selves();
    await click("#hide-std");
    const withoutStd = await selves();
    await click("#merge-recursion");
    await click("#chart");
    const order = [];
    for (const part of [0.1, 0.35, 0.6]) order.push((await tooltipAt("#flame", part, 67))[0]);
    await tooltipAt("#flame", 0.35, 67);
    await page.mouse.down();
    await settled(page.mouse.up());
    seen.push({ lanes, byKeys, whole, withoutStd, order, time: /time=([\d.]+)/.exec(await state())[1] });
  }
  return seen;
});
