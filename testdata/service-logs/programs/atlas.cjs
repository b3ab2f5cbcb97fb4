// Usage: node atlas.cjs console|uncaught|pino|winston
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

const mode = process.argv[2];
const PATHS = ["drawTile;decodeTile", "loadTile;readTile", "packTiles;decodeTile", "fetchTile;unzipTile"];

class StyleError extends Error {
  name = "StyleError";
}

/** @returns {{info: (text: string) => void, error: (text: string, error: Error) => void}} */
function logger() {
  if (mode === "pino") {
    const log = require("pino")(require("pino").destination({ sync: true }));
    return { info: (text) => log.info(text), error: (text, err) => log.error({ err }, text) };
  }
  if (mode === "winston") {
    const { createLogger, format, transports } = require("winston");
    const layout = format.combine(format.timestamp(), format.errors({ stack: true }), format.json());
    return createLogger({ format: layout, transports: [new transports.Console()] });
  }
  return console;
}

/** @param {Error} error @param {number} request @param {number} before */
function note(error, request, before) {
  const cause = error.cause ?? error.errors?.[0];
  const fields = ["error", error.name, cause?.name ?? "", `serveTiles;${PATHS[request]}`, before, Date.now()];
  fs.appendFileSync(process.env.NOTES, fields.join("\t") + "\n");
}

/** @param {number} zoom */
function decodeTile(zoom) {
  throw new RangeError(`zoom ${zoom} is too deep\nallowed: 0 to 18`);
}

/** @param {number} zoom */
function drawTile(zoom) {
  [zoom].forEach((each) => decodeTile(each));
}

class Styles {
  /** @returns {unknown} */
  readTile() {
    return JSON.parse("{night");
  }

  /** @returns {unknown} */
  loadTile() {
    try {
      return this.readTile();
    } catch (cause) {
      throw new StyleError("no style: night", { cause });
    }
  }
}

/** @param {number[]} zooms */
function packTiles(zooms) {
  const errors = [];
  for (const zoom of zooms) {
    try {
      decodeTile(zoom);
    } catch (error) {
      errors.push(error);
    }
  }
  throw new AggregateError(errors, "nothing to pack");
}

/** @returns {Promise<void>} */
async function unzipTile() {
  await sleep(1);
  throw Object.assign(new TypeError("not an archive"), { code: "E_ZIP" });
}

/** @returns {Promise<void>} */
async function fetchTile() {
  await unzipTile();
}

/** @param {number[]} requests */
async function serveTiles(requests) {
  const log = logger();
  for (const request of requests) {
    log.info(`asked for layer ${request}, no Error so far`);
    await sleep(20);
    const before = Date.now();
    try {
      if (request === 0) drawTile(23);
      if (request === 1) new Styles().loadTile();
      if (request === 2) packTiles([19, 20]);
      if (request === 3) await fetchTile();
    } catch (error) {
      if (mode === "uncaught") {
        note(error, request, before);
        throw error;
      }
      log.error(`layer ${request} was not sent`, error);
      await sleep(100);
      note(error, request, before);
    }
  }
  log.info("all layers done");
}

// winston prints neither causes nor the members of a group.
serveTiles({ uncaught: [Number(process.argv[3])], winston: [0, 3, 0] }[mode] ?? [0, 1, 0, 2, 3, 1, 0]);
