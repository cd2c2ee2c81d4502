import { readdirSync, readFileSync } from "node:fs";
import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { convert, load, ones, open, save, stats } from "../../src/index.js";
import { features } from "../features.js";
import { failureOf, host, MiB } from "../process/support.js";
import { collect, root } from "../support.js";
import { EXTENSIONS, hollowFile, oldFile, pathTo } from "./support.js";

/** Takes no memory, and far longer to compress than any test waits. */
const ENDLESS = "{ x: T.ones([1024]).broadcastTo([2 ** 24, 1024]) }";
const endless = () => ({ x: ones([1024]).broadcastTo([2 ** 24, 1024]) });

function expectUntouched(path) {
  expect([readFileSync(path, "utf8"), readdirSync(dirname(path)).length]).toEqual(["old", 1]);
}

/** Options that abort at the first word of progress. */
function abortMidway(reason) {
  const controller = new AbortController();
  return { signal: controller.signal, onProgress: () => controller.abort(reason) };
}

describe.each(EXTENSIONS)("with .%s", (extension) => {
  test("progress rises to the total", async () => {
    const path = pathTo(`model.${extension}`);
    const runs = [
      (onProgress) => save(path, { x: ones([4 * MiB]) }, { onProgress, sync: false }),
      (onProgress) => load(path, { onProgress, mmap: false }),
      async (onProgress) => (await open(path)).verify({ onProgress }),
    ];
    for (const run of runs) {
      const seen = [];
      await run((progress) => seen.push(progress));
      const done = seen.map((progress) => progress.doneBytes);
      expect(done).toEqual(done.toSorted((a, b) => a - b));
      expect(done.at(-1)).toBe(seen.at(-1).totalBytes);
      expect(done.at(-1)).toBeGreaterThanOrEqual(16 * MiB);
    }
  });

  test("an abort of save or convert rejects with its reason, and leaves the old file", async () => {
    const path = oldFile(`model.${extension}`);
    const reason = new Error("enough");
    const x = ones([1024]).broadcastTo([2 ** 20, 1024]);
    expect(await failureOf(save(path, { x }, abortMidway(reason)))).toBe(reason);
    expect(await failureOf(convert(hollowFile(2 ** 32), path, abortMidway(reason)))).toBe(reason);
    expect(await failureOf(save(path, { x }, { signal: AbortSignal.abort(reason) }))).toBe(reason);
    expectUntouched(path);
  });
});

test("a load that is aborted, or whose callback throws, keeps no memory", async () => {
  const path = hollowFile(64 * MiB);
  await collect();
  const { liveTensors, liveBytes } = stats();
  expect(await failureOf(load(path, { mmap: false, ...abortMidway("enough") }))).toBe("enough");
  expect(await failureOf(load(path, abortMidway("enough")))).toBe("enough");
  const onProgress = () => {
    throw new Error("mine");
  };
  await expect(load(path, { mmap: false, onProgress })).rejects.toThrow("mine");
  expect(stats().liveTensors).toBeLessThanOrEqual(liveTensors);
  expect(stats().liveBytes).toBeLessThanOrEqual(liveBytes);
});

test("more saves than threads leave libuv's pool free, and one that is waiting aborts at once", async () => {
  const path = oldFile("model.mega");
  const [all, last] = [new AbortController(), new AbortController()];
  const start = ({ signal }) => failureOf(save(path, endless(), { compress: 1, signal }));
  const saves = Array.from({ length: 8 }, () => start(all));
  const waiting = start(last);
  expect((await stat(path)).size).toBe(3);
  last.abort("last");
  expect(await waiting).toBe("last");
  all.abort("all");
  expect(new Set(await Promise.all(saves))).toEqual(new Set(["all"]));
  expectUntouched(path);
});

describe("in the middle of a save", () => {
  const saveThen = (path, action) =>
    `T.save(${JSON.stringify(path)}, ${ENDLESS}, { compress: 1, checksum: true,
       onProgress: ({ doneBytes }) => { if (doneBytes > 0) ${action}; } });`;

  test("process.exit(3) leaves the old file", async () => {
    const path = oldFile("model.mega");
    expect(await host(saveThen(path, "process.exit(3)")).child).toMatchObject({ exitCode: 3, stderr: "" });
    expectUntouched(path);
  });

  async function killedSave() {
    const path = oldFile("model.mega");
    const { child } = host(saveThen(path, 'process.kill(process.pid, "SIGKILL")'));
    expect(await child).toMatchObject({ signal: "SIGKILL" });
    return path;
  }

  test.runIf(features.unnamedFiles)("SIGKILL leaves the old file", async () => expectUntouched(await killedSave()));

  test("SIGKILL leaves the old file, and nothing else that outlasts the next save", async () => {
    const path = await killedSave();
    expect(readFileSync(path, "utf8")).toBe("old");
    await save(path, {}, { sync: false });
    expect(readdirSync(dirname(path))).toEqual(["model.mega"]);
  });

  test("a worker thread can be terminated, or can exit", async () => {
    const path = oldFile("model.mega");
    const thread = (action) =>
      JSON.stringify(`import("${root}dist/index.js").then((T) => { ${saveThen(path, action)} })`);
    const { child } = host(`
      import { once } from "node:events";
      import { Worker } from "node:worker_threads";
      const options = { eval: true, execArgv: [] };
      const first = new Worker(${thread('require("node:worker_threads").parentPort.postMessage(0)')}, options);
      await once(first, "message");
      console.log(await first.terminate(), ...(await once(new Worker(${thread("process.exit(4)")}, options), "exit")));`);
    expect(await child).toMatchObject({ exitCode: 0, stdout: "1 4", stderr: "" });
    expectUntouched(path);
  });
});

test("a write that the system refuses leaves the old file and its loaded tensors, and Node then exits", async () => {
  const path = pathTo("model.safetensors");
  await save(path, { x: ones([4]) });
  const before = readFileSync(path);
  // A limit on file size fails a write as a full disk does. It comes late, since it also limits segments.
  const { child } = host(
    `import { execFileSync } from "node:child_process";
     const { x } = await T.load(${JSON.stringify(path)});
     const big = T.ones([2 ** 21]);
     execFileSync("prlimit", ["--fsize=1000000", "--pid", String(process.pid)]);
     const error = await T.save(${JSON.stringify(path)}, { x, big }).catch((reason) => reason);
     console.log(error.code, error.cause.code, x.toArray().join());`,
  );
  expect(await child).toMatchObject({ exitCode: 0, stdout: "ERR_FILE EFBIG 1,1,1,1" });
  expect([readFileSync(path), readdirSync(dirname(path)).length]).toEqual([before, 1]);
});
