import { writeFile } from "node:fs/promises";

export { batch, batch as data, model, py } from "./model.js";
export const signal = new AbortController().signal;

await writeFile("train.py", "def step(batch): return batch.mean().item()\nfit = step\n");
