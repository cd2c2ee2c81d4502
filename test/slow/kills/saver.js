// Saves one generation after another until it is killed. saver.py does the same.
import { appendFileSync } from "node:fs";
// Without the bridge, Node starts in half the time.
import { save, scope, tensor } from "../../../dist/index.js";

const { path, log, first, counts, length, options } = JSON.parse(process.argv[2]);
const filled = (value) => tensor(new Int32Array(length).fill(value));

const parent = process.ppid;
for (let generation = first; process.ppid === parent; generation++) {
  await scope(async () => {
    const parts = Array.from({ length: counts[generation % counts.length] }, (_, at) => filled(generation * 8 + at));
    const value = path.endsWith(".npy") ? parts[0] : Object.fromEntries(parts.map((part, at) => [`t${at}`, part]));
    appendFileSync(log, `begin ${generation}\n`);
    await save(path, value, options);
    appendFileSync(log, `end ${generation}\n`);
  });
}
