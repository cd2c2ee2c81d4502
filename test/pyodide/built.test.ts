import { createHash } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../process/support.js";
import { root } from "../support.js";
import { numpyWheel } from "./support.js";

/** Runs a program on the built package, with no Python on its path. */
async function runIn(cwd, source, variables = {}) {
  const program = `import { spawn, tensor } from "./dist/index.js"; ${source}`;
  const env = { PATH: cwd, ...variables };
  return (await execa(process.execPath, ["--input-type=module", "-e", program], { cwd, env, extendEnv: false })).stdout;
}

function installWithoutPyodide() {
  const folder = temporaryFolder();
  for (const name of ["dist", "package.json"]) cpSync(join(root, name), join(folder, name), { recursive: true });
  for (const name of ["prebuilds", "python", "src"]) symlinkSync(join(root, name), join(folder, name));
  mkdirSync(join(folder, "node_modules"));
  for (const name of readdirSync(join(root, "node_modules"))) {
    if (name !== "pyodide") symlinkSync(join(root, "node_modules", name), join(folder, "node_modules", name));
  }
  return folder;
}

/** Installs a Pyodide whose list of packages has this wheel as its NumPy. */
function installWithNumpy(file, bytes) {
  const folder = installWithoutPyodide();
  cpSync(join(root, "node_modules/pyodide"), join(folder, "node_modules/pyodide"), { recursive: true });
  const path = join(folder, "node_modules/pyodide/pyodide-lock.json");
  const lock = JSON.parse(readFileSync(path, "utf8"));
  Object.assign(lock.packages.numpy, { file_name: file, sha256: createHash("sha256").update(bytes).digest("hex") });
  writeFileSync(path, JSON.stringify(lock));
  return folder;
}

test("without the package pyodide, the error has the command that installs it", async () => {
  const source = `spawn({ runtime: "pyodide" }).catch((e) => console.log(e.code, e.message));`;
  expect(await runIn(installWithoutPyodide(), source)).toMatch(/^ERR_MISSING_MODULE .*npm install pyodide@314$/);
});

test(
  "with no Python, a package loads by name, only intact and only once, and Node exits by itself",
  { tags: "network", timeout: 180_000 },
  async () => {
    const wheel = await numpyWheel();
    const [file, bytes] = [basename(wheel), readFileSync(wheel)];
    const folder = installWithNumpy(file, bytes);
    const answers = ["a proxy's login page", bytes];
    const asked = [];
    const server = createServer((request, response) => response.end(answers[asked.push(request.url) - 1]));
    onTestFinished(() => void server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const env = {
      TENSORSPAN_PYODIDE_MIRROR: `http://127.0.0.1:${server.address().port}/full`,
      TENSORSPAN_CACHE_DIR: join(folder, "cache"),
    };
    const source = `await spawn({ runtime: "pyodide", packages: ["NumPy"] }).then(
    (py) => py.call("builtins:print", [tensor([1, 2])]), (e) => console.log(e.code, e.message));`;

    const { version } = JSON.parse(readFileSync(join(root, "node_modules/pyodide/package.json"), "utf8"));
    mkdirSync(join(folder, "cache/pyodide", version), { recursive: true });
    writeFileSync(join(folder, "cache/pyodide", version, file), bytes.subarray(0, 1000));

    expect(await runIn(folder, source, env)).toMatch(/^ERR_SETUP .*numpy.*SHA-256/);
    expect(await runIn(folder, source, env)).toBe("[1. 2.]");
    expect(await runIn(folder, source, env)).toBe("[1. 2.]");
    expect(asked).toEqual([`/full/${file}`, `/full/${file}`]);
  },
);
