import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { expect, it, vi } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { cached } from "../../src/setup/cache.js";
import { scratch } from "./fixtures.js";

const emptyCache = () => ({ env: { TENSORSPAN_CACHE_DIR: scratch() }, verbose: false });
const fillWith = (text: string) => (folder: string) => writeFile(join(folder, "content"), text);
const contentOf = (folder: string) => readFileSync(join(folder, "content"), "utf8");

/** A process that has begun to fill the entry, and finishes when its input closes. */
async function startFilling(env: NodeJS.ProcessEnv) {
  const script = `
    import { once } from "node:events";
    import { writeFileSync } from "node:fs";
    import { cached } from ${JSON.stringify(pathToFileURL(join(packageRoot, "dist/modules/setup/cache.js")))};
    console.log(await cached("things", ["key"], { env: process.env }, async (folder) => {
      writeFileSync(folder + "/content", "from the other process");
      console.error("filling");
      await once(process.stdin.resume(), "end");
    }));`;
  const child = execa(process.execPath, ["--input-type=module", "-e", script], { env, reject: false });
  await once(child.stderr, "data");
  return { child };
}

it("fills an entry once for calls that overlap", async () => {
  const context = emptyCache();
  const fill = vi.fn(fillWith("once"));
  const folders = await Promise.all([1, 2, 3].map(() => cached("things", ["key"], context, fill)));
  expect(fill).toHaveBeenCalledOnce();
  expect(new Set(folders).size).toBe(1);
});

it("gives two racing processes the same whole entry", async () => {
  const context = emptyCache();
  const { child } = await startFilling(context.env);
  const folder = await cached("things", ["key"], context, fillWith("first to finish"));
  child.stdin.end();
  expect((await child).stdout).toBe(folder);
  expect(contentOf(folder)).toBe("first to finish");
  expect(readdirSync(join(folder, ".."))).toHaveLength(2);
});

it("never uses what a killed process left, and clears it away a day later", async () => {
  const context = emptyCache();
  const { child } = await startFilling(context.env);
  child.kill("SIGKILL");
  await child;
  const shelf = join(context.env.TENSORSPAN_CACHE_DIR, "things");
  const [left] = readdirSync(shelf);
  const folder = await cached("things", ["key"], context, fillWith("whole"));

  for (const name of readdirSync(shelf)) utimesSync(join(shelf, name), 0, 0);
  expect(readdirSync(shelf)).toContain(left);
  await cached("things", ["another key"], context, fillWith("other"));
  expect(readdirSync(shelf)).not.toContain(left);
  expect(contentOf(folder)).toBe("whole");
});

it("makes an entry again after its folder was deleted", async () => {
  const context = emptyCache();
  rmSync(await cached("things", ["key"], context, fillWith("old")), { recursive: true });
  expect(contentOf(await cached("things", ["key"], context, fillWith("new")))).toBe("new");
});

it("names the setting to change when the cache cannot be written", async () => {
  const file = join(scratch(), "file");
  await writeFile(file, "");
  const context = { env: { TENSORSPAN_CACHE_DIR: file }, verbose: false };
  await expect(cached("things", ["key"], context, fillWith(""))).rejects.toThrow("Set TENSORSPAN_CACHE_DIR");
});
