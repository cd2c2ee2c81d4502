// @ts-check
// Loads `packages`, in the thread. Under Node, Pyodide checks no digest and writes its cache in place, so one bad or
// interrupted download would break every later start. The cache is therefore filled here, before Pyodide looks.
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

/** @import { LockfilePackage, PyodideAPI } from "pyodide" */

/** @param {string} item */
const isWheel = (item) => item.endsWith(".whl");
/** @param {string} name */
const normalize = (name) => name.toLowerCase().replaceAll(/[-_.]+/g, "-");
/** @param {Uint8Array} bytes */
const digestOf = (bytes) => createHash("sha256").update(bytes).digest("hex");

/**
 * @param {unknown} error
 * @returns {string}
 */
function describe(error) {
  if (!(error instanceof Error)) return String(error);
  return error.cause ? `${error.message}: ${describe(error.cause)}` : error.message;
}

/**
 * The named packages and all that they depend on, less those that one of the wheels provides.
 * @param {Record<string, LockfilePackage>} known
 * @param {string[]} packages
 */
function neededFor(known, packages) {
  const provided = new Set(packages.filter(isWheel).map((wheel) => normalize(basename(wheel).replace(/-.*/, ""))));
  const names = new Set(packages.filter((item) => !isWheel(item)).map(normalize));
  const needed = [];
  for (const name of names) {
    if (provided.has(name)) continue;
    const entry = Object.hasOwn(known, name) ? known[name] : undefined;
    if (!entry) throw new Error(`Pyodide has no package named ${name}. Give the path of a wheel instead.`);
    needed.push(entry);
    for (const dependency of entry.depends) names.add(normalize(dependency));
  }
  return needed;
}

/**
 * @param {LockfilePackage} entry
 * @param {string} baseUrl
 * @param {string} folder
 */
async function ensureCached({ file_name: file, sha256 }, baseUrl, folder) {
  const path = join(folder, file);
  if (existsSync(path) && digestOf(readFileSync(path)) === sha256) return;
  const url = baseUrl + file;
  let bytes;
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`status ${response.status}`);
    bytes = new Uint8Array(await response.arrayBuffer());
    if (digestOf(bytes) !== sha256) throw new Error("its SHA-256 is not the one that Pyodide lists");
  } catch (cause) {
    throw new Error(`Could not download ${url}`, { cause });
  }
  mkdirSync(folder, { recursive: true });
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, bytes);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

/**
 * Returns what went wrong, which `loadPackage` mostly logs rather than throws.
 * @param {PyodideAPI} pyodide
 * @param {string[]} packages
 * @param {string} folder Pyodide's `packageCacheDir`.
 */
export async function loadPackages(pyodide, packages, folder) {
  /** @type {string[]} */
  const problems = [];
  try {
    /** @type {string} Pyodide's `packageBaseUrl`, or else its own default. */
    const baseUrl = Reflect.get(pyodide, "_api").config.cdnUrl;
    const needed = neededFor(pyodide.lockfile.packages, packages);
    await Promise.all(needed.map((entry) => ensureCached(entry, baseUrl, folder)));
    // A wheel takes the place of a dependency only if it comes first.
    const ordered = [...new Set(packages.filter(isWheel)), ...needed.map(({ name }) => name)];
    await pyodide.loadPackage(ordered, { messageCallback() {}, errorCallback: (line) => problems.push(line) });
  } catch (error) {
    problems.push(describe(error));
  }
  return problems.join(" ");
}
