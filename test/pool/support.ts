import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { pool } from "../../src/index.js";
import { python } from "../support.js";

export const JOBS = fileURLToPath(new URL("jobs.py", import.meta.url));

export async function open(options = {}) {
  const workers = await pool({ python, stderr: "ignore", setup: (py) => py.import(JOBS), ...options });
  return { workers, jobs: await workers.import(JOBS) };
}

/** A pool that is closed when the test ends. */
export async function start(options = {}) {
  const started = await open(options);
  onTestFinished(() => started.workers.close({ timeout: 0 }));
  return started;
}

export async function collect(items) {
  const all: any[] = [];
  for await (const item of items) all.push(item);
  return all;
}
