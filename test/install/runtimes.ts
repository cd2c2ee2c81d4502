// The versions of Node and Python that the package claims, fetched into the cache when the checkout runs another.
import { join } from "node:path";
import { execa } from "execa";
import { cached } from "../../src/setup/cache.js";
import { inspectPython } from "../../src/setup/python.js";
import { fetchPrograms } from "../conda-forge.js";
import { checkoutPython } from "../environment/fixtures.js";

export const context = { env: process.env, verbose: false };
/**
 * The first is the floor in package.json's `engines`, and is too old to `require` an ES module. The V8 of 26.8 aborts
 * on a large change of external memory.
 */
export const NODES = ["20.5.0", "20", "22", "24", "26.8", "latest"];
export const PYTHONS = ["3.11", "newest"];

export async function findNode(version) {
  if (process.versions.node.startsWith(`${version}.`)) return process.execPath;
  const name = `node-${process.platform}-${process.arch}`;
  const folder = await cached("test-runtimes", [name, version], context, async (prefix) => {
    await execa`npm install --ignore-scripts --prefix ${prefix} ${name}@${version}`;
  });
  return join(folder, "node_modules", name, "bin/node");
}

export const ownPython = () => inspectPython(checkoutPython, context);

export async function findPython(version) {
  const own = await ownPython();
  if (own.version === version) return own;
  return inspectPython(await fetchPython(version === "newest" ? "python" : `python=${version}`), context);
}

/** `wanted` names a package of conda-forge. Gives the interpreter's path. */
export async function fetchPython(wanted) {
  return join(await fetchPrograms(wanted), "python3");
}
