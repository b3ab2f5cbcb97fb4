// Opens a page in the Chromium on PATH, or in Firefox if that is the script's second argument, and prints as JSON what
// `use` makes of it.
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

export const consumer = createRequire(`${process.env.CONSUMERS}/`);
const { chromium, firefox } = consumer("playwright-core");

function launch(isDark) {
  const onPath = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();
  if (process.argv[3] === "firefox") {
    const firefoxUserPrefs = { "layout.css.prefers-color-scheme.content-override": isDark ? 0 : 1 };
    return firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr"), firefoxUserPrefs });
  }
  // speedscope draws with WebGL, which has to work without a GPU.
  return chromium.launch({ executablePath: onPath("chromium"), args: ["--enable-unsafe-swiftshader", "--disable-quic", "--disable-background-networking"] });
}

export async function withPage(use, { isDark = false } = {}) {
  const browser = await launch(isDark);
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, colorScheme: isDark ? "dark" : "light" });
    page.setDefaultTimeout(60_000);
    console.log(JSON.stringify(await use(page)));
  } finally {
    await browser.close();
  }
}
