export { writeFile } from "node:fs/promises";
export { batch, jobs, py } from "./model.js";
export const losses = [3, 2, 1];
