// Watches a followed log through a relay that can drop its connections. The second argument is the server's process id.
import { appendFileSync, readFileSync } from "node:fs";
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
const write = (count) => appendFileSync("log", records.splice(0, count).join(""));

await withViewer(async ({ page, text }) => {
  const until = async (selector, words) => {
    await page.waitForSelector(`${selector}:has-text("${words}")`);
    return text(selector);
  };
  const seen = { clicks: [] };
  await page.goto(`${address}#time=0..500000000`);
  seen.missing = await until("#live", "Waiting");
  write(100);
  seen.flowing = await until("#live", "Live");
  await until("#functions", "lex");

  const writer = setInterval(() => write(1), 100);
  for (const name of ["lex", "main", "parse"]) {
    await page.locator("#functions tbody tr", { hasText: name }).click({ delay: 1200 });
    seen.clicks.push(await until("#chosen", name));
  }
  clearInterval(writer);

  isDown = true;
  sockets.forEach((socket) => socket.destroy());
  seen.dropped = await until("#live", "Not connected");
  write(records.length);
  isDown = false;
  seen.agedOut = await until("#status", "older");
  seen.hasProblem = await page.isVisible("#problem");
  seen.quiet = (await until("#live", "No samples")).replace(/\d+/, "N");
  await page.click("#heat-clear");
  await until("#command", "..");
  await until("#functions", "fill");
  seen.command = await text("#command");
  seen.total = await page.getAttribute("#total", "title");

  process.kill(Number(process.argv[3]));
  await page.waitForSelector("#problem");
  seen.stopped = await text("#problem");
  return seen;
});
sockets.forEach((socket) => socket.destroy());
