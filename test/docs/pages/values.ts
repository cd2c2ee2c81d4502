import { open } from "node:fs/promises";
import { ones, zeros } from "tensorspan";

export { jobs, model, py } from "./model.js";
export const x = ones([1, 2]);
export const images = zeros([4, 3]);
export const labels = zeros([4]);
export const log = await open("log.txt", "w");
