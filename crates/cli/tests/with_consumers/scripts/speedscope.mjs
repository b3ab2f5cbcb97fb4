// Opens a profile in speedscope's own page, served on loopback, and tells the rows of its table.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, extname } from "node:path";
import { withPage } from "./browser.mjs";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };
const release = `${process.env.CONSUMERS}/node_modules/speedscope/dist/release`;
const profile = process.argv[2];

const server = createServer((request, response) => {
  const name = basename(request.url);
  readFile(name === profile ? profile : `${release}/${name}`).then(
    (body) => response.writeHead(200, { "content-type": TYPES[extname(name)] ?? "text/plain" }).end(body),
    () => response.writeHead(404).end(),
  );
});
await once(server.listen(0, "127.0.0.1").unref(), "listening");

await withPage(async (page) => {
  await page.goto(`http://127.0.0.1:${server.address().port}/index.html#profileURL=/${profile}`);
  await page.waitForFunction(() => document.title.includes("stackmill"));
  await page.getByText("Sandwich").click();
  await page.getByText("compare_text").waitFor();
  return page.locator("tr").evaluateAll((rows) => {
    return Object.fromEntries(rows.map((row) => [row.lastChild.textContent, row.textContent]));
  });
});
