// What many pages assume: a worker, a model that lives in it, and something to pass.
import { ones, spawn } from "tensorspan";

export const py = await spawn();
export const jobs = await py.import("./jobs.py");
export const model = await jobs.Model();
export const batch = ones([4, 3]);
