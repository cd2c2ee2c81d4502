import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import { onTestFinished } from "vitest";
import { packageRoot } from "../../src/environment/index.js";

export const checkoutPython = join(packageRoot, ".venv/bin/python");

/** Takes away every variable that chooses an interpreter. */
export const noneActive = { TENSORSPAN_PYTHON: undefined, VIRTUAL_ENV: undefined, CONDA_PREFIX: undefined };

/** A folder that lasts for the current test. Its name needs quoting in a shell. */
export function scratch() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "it's scratch ")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function writeProgram(path: string, script = "exit 1") {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${script}\n`);
  chmodSync(path, 0o755);
  return path;
}

/** Makes a real, empty virtual environment and returns its interpreter. */
export function makeVenv(folder: string) {
  execaSync(checkoutPython, ["-m", "venv", "--without-pip", folder]);
  return join(folder, "bin/python");
}

const WRITE_WHEELS = `
import json, sys, zipfile
for name, version, *needs in json.loads(sys.argv[2]):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(f"{sys.argv[1]}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"version = {version!r}")
        requires = "".join(f"Requires-Dist: {need}\\n" for need in needs)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
`;

/** A context with an empty cache, whose pip sees only tiny wheels: `[name, version, ...requirements]` each. */
export function privateIndex(...wheels: string[][]) {
  const links = join(scratch(), "wheels");
  mkdirSync(links);
  execaSync(checkoutPython, ["-c", WRITE_WHEELS, links, JSON.stringify([["pip", "99"], ...wheels])]);
  const env = {
    ...process.env,
    TENSORSPAN_CACHE_DIR: scratch(),
    PIP_NO_INDEX: "1",
    PIP_FIND_LINKS: `file://${encodeURI(links)}`,
  };
  return { env, verbose: false };
}

export function versionOf(python: string, module: string) {
  return execaSync(python, ["-c", `import ${module}; print(${module}.version)`]).stdout;
}
