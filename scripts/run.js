// Every npm script starts here, in plain JavaScript with no imports of packages, so that it runs on a bare clone.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

// `npm ci` runs the `prepare` script, which comes back here.
if (!process.env.TENSORSPAN_INSTALLING && !hasLockedPackages()) {
  // The flags undo what an outer `npm pack --dry-run` or `npm install --global` passes down.
  const { status } = spawnSync("npm", ["ci", "--include=dev", "--dry-run=false", "--global=false"], {
    stdio: ["ignore", 2, 2],
    env: { ...process.env, TENSORSPAN_INSTALLING: "1" },
  });
  if (status !== 0) process.exit(status ?? 1);
}

const { register } = await import("tsx/esm/api");
register();
await import("./tasks.js");

function hasLockedPackages() {
  /** @type {{ packages: Record<string, { version?: string; optional?: boolean }> }} */
  const { packages } = readJson("package-lock.json");
  return Object.entries(packages).every(([folder, { version, optional }]) => {
    const manifest = `${folder}/package.json`;
    return folder === "" || optional || (existsSync(manifest) && readJson(manifest).version === version);
  });
}

/** @param {string} path */
function readJson(path) {
  return JSON.parse(readFileSync(path, "utf8"));
}
