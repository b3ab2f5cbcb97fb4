// Fits the names of functions into the room that there is for them.

/** @import { Name } from "./types" */

/** @param {Name} name */
export function shortName(name) {
  return name.short ?? name.text;
}

/**
 * A name's letters as people count them, so that none is cut in half.
 * @param {string} name
 */
function lettersOf(name) {
  return /^[ -~]*$/.test(name) ? [...name] : Array.from(new Intl.Segmenter().segment(name), ({ segment }) => segment);
}

/** How many columns of a monospace font a letter takes. @param {string} letter */
function columnsOf(letter) {
  return /[\u2e80-\ud7a3\uff00-\uff60\u{1f000}-\u{3ffff}]|\p{Emoji_Presentation}/u.test(letter) ? 2 : 1;
}

/**
 * As many letters from the start as fit.
 * @param {string[]} letters
 * @param {number} room
 */
function fitting(letters, room) {
  let used = 0;
  return letters.slice(0, room).filter((letter) => (used += columnsOf(letter)) <= room);
}

/**
 * Keeps both ends of a long name, which tell the most.
 * @param {string} name
 * @param {number} room
 * @param {number} headPart how much of the room the start gets
 */
export function shortened(name, room, headPart = 0.4) {
  const letters = lettersOf(name.length > 8 * room ? name.slice(0, 4 * room) + name.slice(-4 * room) : name);
  if (fitting(letters, room).length === letters.length) return name;
  const head = Math.floor((room - 1) * headPart);
  return `${fitting(letters, head).join("")}…${fitting(letters.reverse(), room - 1 - head).reverse().join("")}`;
}

/**
 * Splits a name before its last part, such as `::run` or `.Run`, which is what tells it from its neighbours.
 * @param {string} name
 */
export function splitName(name) {
  const [last] = /(::|[.:/])[^.:/<>()]{1,24}(::\{\{?closure[^:]*)?$/.exec(name) ?? [""];
  return [name.slice(0, name.length - last.length), last];
}

/**
 * A name for a bar of this many letters.
 * @param {string} name
 * @param {number} room
 */
export function barLabel(name, room) {
  const fitted = shortened(name, room);
  if (fitted === name || room >= 24) return fitted;
  const last = splitName(name.slice(-200))[1].replace(/^[.:/]+/, "");
  return last && last.length < room ? shortened(name, room, 0) : shortened(last || name, room, 1);
}
