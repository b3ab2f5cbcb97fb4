function hotLeaf(state) {
  for (let i = 0; i < 100000; i++) state = Math.imul(state ^ (state >>> 7), 1103515245);
  return state;
}

function hotCaller() {
  let state = 7;
  for (let i = 0; i < 1500; i++) state = hotLeaf(state);
  return state;
}

hotCaller();
console.log(process.pid);
