// Opens a page in the Chromium on PATH, and prints as JSON what `use` makes of it.
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(`${process.env.CONSUMERS}/`)("playwright-core");

export async function withPage(use) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    // speedscope draws with WebGL, which has to work without a GPU.
    args: ["--enable-unsafe-swiftshader", "--disable-quic", "--disable-background-networking"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
    page.setDefaultTimeout(60_000);
    console.log(JSON.stringify(await use(page)));
  } finally {
    await browser.close();
  }
}
