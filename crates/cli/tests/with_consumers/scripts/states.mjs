// Watches a followed log through a relay that can drop its connections. The third argument is the server's process id.
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { connect, createServer } from "node:net";

import { withViewer } from "./page.mjs";

const address = new URL(process.argv[2]);
const [port, sockets] = [Number(address.port), new Set()];
let isDown = false;
const relay = createServer((near) => {
  if (isDown) return near.destroy();
  const far = connect(port, "127.0.0.1");
  for (const [socket, other] of [[near, far], [far, near]]) {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => other.destroy()).pipe(other);
  }
}).unref();
await new Promise((resolve) => relay.listen(0, "127.0.0.1", resolve));
address.port = relay.address().port;

const records = readFileSync("all", "utf8").split(/(?<=\n\n)/);
let log;
const write = (count) => writeSync(log, records.splice(0, count).join(""));

await withViewer(async ({ page, textWith }) => {
  const seen = { clicks: [] };
  await page.goto(`${address}#time=0..500000000`);
  seen.missing = await textWith("#live", "Waiting");
  log = openSync("log", "a");
  write(100);
  const writer = setInterval(() => write(1), 300).unref();
  seen.flowing = await textWith("#live", "Live");
  await textWith("#total", "630 ms");

  for (const name of ["lex", "main", "parse"]) {
    await page.locator("#functions tbody tr", { hasText: name }).hover();
    // The button is held until new rows have come.
    await page.evaluate(() => performance.clearResourceTimings());
    await page.mouse.down();
    await page.waitForFunction(() => performance.getEntriesByType("resource").some((entry) => entry.name.includes("/api/selection")));
    await page.mouse.up();
    seen.clicks.push(await textWith("#chosen", name));
  }
  clearInterval(writer);

  isDown = true;
  sockets.forEach((socket) => socket.destroy());
  seen.dropped = await textWith("#live", "Not connected");
  write(records.length);
  isDown = false;
  seen.agedOut = await textWith("#status", "older");
  seen.hasProblem = await page.isVisible("#problem");
  seen.quiet = (await textWith("#live", "No samples")).replace(/\d+/, "N");
  closeSync(log);
  seen.closed = (await textWith("#live", "no recorder")).replace(/\d+/, "N");
  await page.click("#heat-clear");
  await textWith("#functions", "fill");
  [seen.command, seen.total] = await page.evaluate(() => [document.getElementById("command").textContent, document.getElementById("total").title]);

  process.kill(Number(process.argv[4]));
  seen.stopped = await textWith("#problem", "stopped");
  return seen;
});
sockets.forEach((socket) => socket.destroy());
