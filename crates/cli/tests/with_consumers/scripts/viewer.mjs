// Uses the viewer as a person would, on the log of two phases.
import { withPage } from "./browser.mjs";

await withPage(async (page) => {
  const seen = { commands: {}, errors: [], requests: [] };
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("request", (request) => new URL(request.url()).origin === new URL(process.argv[2]).origin || seen.requests.push(request.url()));
  const settled = async (action) => {
    await action;
    await page.waitForSelector("body[aria-busy=false]");
  };
  const press = (key) => settled(page.keyboard.press(key));
  const total = async (step) => {
    seen.commands[step] = await page.textContent("#command");
    seen[step] = await page.getAttribute("#total", "title");
  };
  const rows = (id) => page.$$eval(`#${id} tbody tr`, (lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent)));
  const tooltip = () => page.locator("#tooltip div").allTextContents();
  // From the bottom of one column of a second to the top of another.
  const drag = async (first, last) => {
    const { x, y, width, height } = await page.locator("#heat").boundingBox();
    const across = (column) => x + 64 + ((width - 74) * (column + 0.5)) / 10;
    await page.mouse.move(across(first), y + height - 20);
    await page.mouse.down();
    await page.mouse.move(across(last), y + 4, { steps: 3 });
    await settled(page.mouse.up());
  };
  const pointAt = async (position, depth) => {
    const { x, y, width } = await page.locator("#flame").boundingBox();
    await page.mouse.move(x + position * width, y + 13 + 18 * depth);
  };

  await settled(page.goto(process.argv[2]));
  await total("whole");
  seen.accounts = await page.textContent("#summary-line");
  seen.threads = await page.locator("#threads label").allTextContents();

  await drag(4, 6);
  await total("dragged");
  seen.functions = await rows("functions");
  await settled(page.reload());
  await total("reloaded");
  await settled(page.click("#sort-total"));
  seen.byTotal = (await rows("functions"))[0][2];
  await settled(page.click("#sort-self"));

  await pointAt(0.5, 3);
  seen.tooltip = await tooltip();
  await page.mouse.down();
  await settled(page.mouse.up());
  seen.zoomed = await page.textContent("#status");
  await pointAt(0.05, 4);
  [seen.underZoom] = await tooltip();
  seen.neighbours = await rows("neighbours");
  await settled(page.click("#focus"));
  await total("focused");
  await settled(page.click("#chips button"));

  await page.click("#pattern");
  await settled(page.keyboard.type("parse|(fill"));
  seen.badPattern = await page.getAttribute("#search", "aria-invalid");
  await press(")");
  seen.matched = [await page.textContent("#matched"), (await rows("functions")).map((row) => row[2])];
  await press("Enter");
  await press("Escape");

  await settled(page.locator("#threads input").last().click());
  await total("picked");
  await page.focus("#flame");
  await press("i");
  await press("ArrowDown");
  [seen.inverted] = await tooltip();
  await press("i");
  await settled(page.click("#thread-clear"));

  await page.focus("#heat");
  await page.keyboard.down("Shift");
  for (const key of ["ArrowRight", "ArrowRight", "ArrowDown"]) await press(key);
  await page.keyboard.up("Shift");
  await total("byKeys");

  await press("c");
  await drag(4, 6);
  seen.commands.compared = await page.textContent("#command");
  seen.compared = (await rows("functions")).slice(0, 2).sort();
  seen.hasRun = await page.evaluate(() => "ran" in window || document.images.length > 0);
  return seen;
});
