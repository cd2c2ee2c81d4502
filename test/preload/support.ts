import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { pool } from "../../src/index.js";
import { Capture, python, temporaryFolder } from "../process/support.js";

export const FIXTURES = fileURLToPath(new URL("fixtures", import.meta.url));

/** A pool that is closed when the test ends. `all` has each worker that has been set up, in order. */
export async function start(options = {}) {
  const [stdout, stderr, all] = [new Capture(), new Capture(), [] as any[]];
  const setup = (py, index) => void all.push(Object.assign(py, { index }));
  const workers = await pool({ python, cwd: FIXTURES, size: 2, stdout, stderr, setup, ...options });
  onTestFinished(() => workers.close({ timeout: 0 }));
  all.sort((a, b) => a.index - b.index);
  const each = (target, args: unknown[] = []) => Promise.all(all.map((py) => py.call(target, args)));
  return { workers, all, each, stdout, stderr };
}

/** The options that preload a `model.py` with this source. */
export function model(source: string, before: string[] = []) {
  const cwd = temporaryFolder();
  writeFileSync(join(cwd, "model.py"), source);
  return { cwd, preload: [...before, "./model.py"] };
}

export function parentOf(pid: number) {
  return Number(readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ")[1]);
}
