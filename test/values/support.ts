import { fileURLToPath } from "node:url";
import { spawn } from "../../src/index.js";
import { fixtures } from "../conformance/kind.js";
import { python } from "../support.js";

/** Starts a worker in this folder's fixtures, which build on those of the conformance suite. */
export function spawnWithFixtures() {
  return spawn({ python, cwd: new URL("fixtures/", import.meta.url), env: { PYTHONPATH: fileURLToPath(fixtures) } });
}
