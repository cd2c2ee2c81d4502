import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { cacheDir } from "../../src/environment/paths.js";
import { spawn } from "../../src/index.js";
import { python } from "../support.js";

const NUMPY = "2.6.0rc1";
const PLATFORM = "pyemscripten_2026_0_wasm32";

export function start(options = {}) {
  return spawn({ runtime: "pyodide", cwd: new URL(".", import.meta.url), ...options });
}

/** NumPy's own wheel for Pyodide, which pip fetches into the user's cache once. */
export async function numpyWheel() {
  const folder = join(cacheDir(), "test-wheels");
  const name = `numpy-${NUMPY}-cp314-cp314-${PLATFORM}.whl`;
  if (!existsSync(join(folder, name))) {
    mkdirSync(folder, { recursive: true });
    const draft = mkdtempSync(join(folder, "draft-"));
    const target = ["--platform", PLATFORM, "--python-version", "3.14", "--only-binary", ":all:"];
    try {
      await execa(python, ["-m", "pip", "download", "--no-deps", ...target, "--dest", draft, `numpy==${NUMPY}`]);
      renameSync(join(draft, name), join(folder, name));
    } finally {
      rmSync(draft, { recursive: true });
    }
  }
  return join(folder, name);
}
