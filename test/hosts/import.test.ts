import { mkdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { host, temporaryFolder } from "../process/support.js";
import { root } from "../support.js";

const HEAVY_BUILT_INS = ["child_process", "crypto", "net", "perf_hooks", "tty", "v8", "worker_threads"];

// The inspector sees each script that V8 has parsed, whichever loader read it. Loading it loads worker_threads, so
// the built-in modules are listed first.
const LIST_LOADED = `
const before = new Set(process.moduleLoadList);
await import(${JSON.stringify(`${root}dist/index.js`)});
const builtIns = process.moduleLoadList.filter((name) => !before.has(name)).map((name) => name.split(" ").at(-1));
const session = new (await import("node:inspector")).Session();
const files = [];
session.connect();
session.on("Debugger.scriptParsed", ({ params }) => params.url.startsWith("file:") && files.push(params.url));
session.post("Debugger.enable");
console.log(JSON.stringify({ builtIns, files: files.filter((url) => url !== import.meta.url) }));`;

test("importing the package loads two files, no other package, and none of Node's heavy modules", async () => {
  const program = join(temporaryFolder(), "program.mjs");
  writeFileSync(program, LIST_LOADED);
  const { builtIns, files } = JSON.parse((await execa(process.execPath, [program])).stdout);
  const paths = files.map((url) => relative(root, new URL(url).pathname));
  expect(paths.toSorted()).toEqual(["dist/chunks/tensorspan-index.js", "dist/index.js"]);
  expect(builtIns).toContain("os");
  expect(builtIns.filter((name) => HEAVY_BUILT_INS.includes(name))).toEqual([]);
});

test("the bundle keeps the name of each class, and maps a stack to the TypeScript", async () => {
  const source = `
    console.log(Object.keys(T).filter((name) => /^[A-Z]/.test(name) && T[name].name !== name).join());
    try { T.ones([-1]); } catch (error) { console.log(error.stack); }`;
  const { stdout } = await host(source, { env: { NODE_OPTIONS: "--enable-source-maps" } }).child;
  const [renamed, ...stack] = stdout.split("\n");
  expect(renamed).toBe("");
  expect(stack.join("\n")).toContain(`${root}src/tensor/create.ts:`);
});

test("the first pool, whose code loads on use, takes its folder and options at once, and stays out of scopes", async () => {
  const folder = join(temporaryFolder(), "first");
  mkdirSync(folder);
  const source = `
    process.chdir(${JSON.stringify(folder)});
    let kept;
    const options = { size: 1, env: { NAME: "first" }, setup: () => void (kept = T.ones([1])) };
    const { workers } = await T.scope(async () => {
      const starting = T.pool(options);
      options.env.NAME = "second";
      process.chdir("..");
      const workers = await starting;
      return { workers };
    });
    console.log(await workers.call("os:getcwd"), await workers.call("os:getenv", ["NAME"]), kept.isDisposed);`;
  expect((await host(source).child).stdout).toBe(`${folder} first false`);
});
