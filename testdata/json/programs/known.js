// @ts-check
// `main` calls `heavy` and `light`, which both spin in `spin`. It then waits, and keeps what `hoard` allocates.

/** @param {number} milliseconds */
function spin(milliseconds) {
  const end = Date.now() + milliseconds;
  let sum = 0;
  while (Date.now() < end) for (let step = 0; step < 20000; step++) sum += step % 7;
  return sum;
}

function heavy() {
  return spin(150) + 1;
}

function light() {
  return spin(50) + 1;
}

/** @param {number} depth @returns {number} */
function descend(depth) {
  return depth === 0 ? spin(20) : descend(depth - 1) + 1;
}

function hoard() {
  const kept = [];
  for (let index = 0; index < 40; index++) kept.push(new Array(10000).fill(index));
  return kept;
}

/** @type {unknown[]} */
const results = [];
Object.assign(globalThis, { results });

function main() {
  results.push(heavy(), light(), hoard());
  setTimeout(() => results.push(descend(400)), 100);
}

main();
