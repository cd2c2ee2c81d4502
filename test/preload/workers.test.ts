import { existsSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pool, PythonError, WorkerExitedError } from "../../src/index.js";
import { readSettings } from "../../src/start/pool-options.js";
import { features } from "../features.js";
import { eventually, failureOf, gate, isRunning, JOBS, python, resources } from "../process/support.js";
import { FIXTURES, model, parentOf, start } from "./support.js";

const PLAIN = { preload: ["./plain.py"] };
const isGone = (pid) => !existsSync(`/proc/${pid}`);

describe.each(["ring", "zeromq"])("on %s", (transport) => {
  test("the module is imported once, and its workers crash, are replaced and end as spawned ones do", async () => {
    const { workers, all, each, stdout, stderr } = await start({ ...PLAIN, transport });
    const template = parentOf(all[0].pid);
    const forked = { importedIn: template, parent: template, leadsGroup: true };
    expect(await each("./plain.py:describe")).toMatchObject([forked, forked]);
    expect([stdout.text, stderr.text]).toEqual(["imported\n", expect.stringMatching(/a record\n.*a warning/)]);

    for (const [code, exit] of [
      [3, { exitCode: 3, signal: null }],
      [-6, { exitCode: null, signal: "SIGABRT" }],
    ] as const) {
      const failure = await failureOf(workers.call("./plain.py:die", [code]));
      expect(failure).toBeInstanceOf(WorkerExitedError);
      expect(failure).toMatchObject(exit);
      expect(failure.stderr).toMatch(/^last words/);
      await eventually(() => expect(workers.pids).toHaveLength(2));
    }
    expect(await workers.call("./plain.py:describe")).toMatchObject(forked);
    const child = await workers.call(`${JOBS}:start_child`);

    await workers.close();
    expect(stdout.text.replaceAll("\n", "")).toBe("importedgoodbyegoodbye");
    expect([template, ...all.map((py) => py.pid)].filter((pid) => !isGone(pid))).toEqual([]);
    await eventually(() => expect(isRunning(child)).toBe(false));
  });
});

test(
  "a forked worker has the surroundings of a spawned one, and can use multiprocessing",
  { tags: "slow" },
  async () => {
    const [forked, spawned] = await Promise.all([start({ ...PLAIN, size: 1 }), start({ size: 1 })]);
    expect(await forked.each("./plain.py:surroundings")).toEqual(await spawned.each("./plain.py:surroundings"));
    // One more is the pipe by which Node learns of its end.
    expect(resources(forked.all[0].pid).descriptors).toBe(resources(spawned.all[0].pid).descriptors + 1);
    for (const method of ["fork", "spawn", "forkserver"]) {
      expect(await forked.workers.call("./plain.py:use_multiprocessing", [method])).toEqual([1, 4, 9]);
    }
  },
);

test("each worker has its own threads and devices, also one that a resize adds", async () => {
  const options = { preload: ["numpy", "./plain.py"], threads: [2, 1], cudaVisibleDevices: [0, 1, "2,3"] };
  const { workers, all, each } = await start(options);
  await workers.resize(3);
  const importedIn = parentOf(all[0].pid);
  expect(await each("./plain.py:describe")).toMatchObject([
    { threads: "2", devices: "0", importedIn },
    { threads: "1", devices: "1", importedIn },
    { threads: "2", devices: "2,3", importedIn },
  ]);
  if (!features.processInspection) return;
  const pools = [2, 1, 2].map((count) => [
    { internal_api: "openblas", num_threads: Math.min(count, availableParallelism()) },
  ]);
  expect(await each("threadpoolctl:threadpool_info")).toMatchObject(pools);
});

test("a handler of SIGTERM that the module sets is each worker's, and not the template's", async () => {
  const source = "import os, signal\nsignal.signal(signal.SIGTERM, lambda *_: print('handled in', os.getpid()))";
  const { all, stdout } = await start({ ...model(source), size: 1 });
  const template = parentOf(all[0].pid);
  for (const pid of [template, all[0].pid]) process.kill(pid);
  await eventually(() => expect([stdout.text, isGone(template)]).toEqual([`handled in ${all[0].pid}\n`, true]));
});

test("what the template logs reaches onLog", async () => {
  const logs: any[] = [];
  const { stderr } = await start({ ...PLAIN, size: 1, onLog: (log) => logs.push(log) });
  await eventually(() => expect(logs.map((log) => log.message)).toEqual(["a record", "a warning"]));
  expect(stderr.text).toBe("");
});

test("recycling leaves no descriptor, thread or zombie behind", { tags: "slow" }, async () => {
  const { workers, all } = await start({ ...PLAIN, size: 1, maxCalls: 1 });
  const template = parentOf(all[0].pid);
  const settle = () =>
    eventually(() => expect(all.filter((py) => !isGone(py.pid)).map((py) => py.pid)).toEqual([workers.pids[0]]));
  const count = () => [resources(process.pid).descriptors, resources(template), resources(workers.pids[0]).descriptors];
  const before = count();
  for (let i = 0; i < 20; i++) await workers.call("os:getpid");
  await eventually(() => expect(all).toHaveLength(21));
  await settle();
  await eventually(() => expect(count()).toEqual(before));
});

test("maxMemory counts the template's pages only once a worker has written to them", async () => {
  const source = "import numpy\nweights = numpy.ones(2**27, 'uint8')\ndef write(size): weights[:size] = 2";
  const { workers } = await start({ ...model(source), size: 1, maxMemory: 2 ** 26 });
  const [first] = workers.pids;
  await workers.call("./model.py:write", [1]);
  expect([await workers.call("os:getpid"), (await workers.stats()).recycles]).toEqual([first, 0]);
  await workers.call("./model.py:write", [2 ** 27]);
  await eventually(async () => expect(await workers.call("os:getpid")).not.toBe(first));
});

describe("the template", () => {
  test("is started again after its death, and its workers go on", async () => {
    const { workers, all, each } = await start(PLAIN);
    const template = parentOf(all[0].pid);
    process.kill(template, "SIGKILL");
    await eventually(() => expect(isGone(template)).toBe(true));
    expect(await each("./plain.py:describe")).toMatchObject([{ importedIn: template }, { importedIn: template }]);
    const failure = await failureOf(all[0].call("./plain.py:die", [3]));
    expect([failure.code, failure.stderr]).toEqual(["ERR_WORKER_EXITED", "last words\n"]);
    await eventually(() => expect(all).toHaveLength(3));
    expect((await all[2].call("./plain.py:describe")).importedIn).toBe(parentOf(all[2].pid));
    await workers.close();
    await eventually(() => expect(all.filter((py) => isRunning(py.pid))).toEqual([]));
  });

  test("is replaced when it is frozen", { tags: "slow" }, async () => {
    const { workers, all } = await start({ ...PLAIN, size: 1, startTimeout: 3000 });
    const template = parentOf(all[0].pid);
    process.kill(template, "SIGSTOP");
    await expect(workers.call("./plain.py:die", [3])).rejects.toBeInstanceOf(WorkerExitedError);
    expect((await workers.call<any>("./plain.py:describe")).importedIn).not.toBe(template);
    expect(isGone(template)).toBe(true);
  });

  test("may import for longer than startTimeout", { tags: "slow" }, async () => {
    const { each } = await start({ ...model("import time\ntime.sleep(4)"), size: 1, startTimeout: 3000 });
    expect(await each("builtins:abs", [-1])).toEqual([1]);
  });

  test("is refreshed only by one that is ready, and the old one ends with its last worker", async () => {
    const options = model("version = lambda: 1");
    const { source } = readSettings({ python, size: 1, stderr: "ignore", ...options });
    const write = (text) => writeFileSync(join(options.cwd, "model.py"), text);
    const versionOf = (worker) => worker.calls.call("./model.py:version", []);
    const first = await source.start(0, 1);
    write("raise KeyError('broken')");
    await expect(source.refresh!()).rejects.toMatchObject({ type: "KeyError" });
    const second = await source.start(0, 1);
    write("version = lambda: 1 + 1");
    await source.refresh!();
    const third = await source.start(7, 8);
    expect(await Promise.all([first, second, third].map(versionOf))).toEqual([1, 1, 2]);

    const [old, fresh] = [parentOf(first.pid), parentOf(third.pid)];
    await first.close();
    expect(parentOf(second.pid)).toBe(old);
    await second.close();
    await eventually(() => expect(isGone(old)).toBe(true));
    await third.close();
    await source.close!();
    expect(isGone(fresh)).toBe(true);
  });

  test("is refreshed by reload(), under load", async () => {
    const options = model("version = lambda: 1");
    const { workers } = await start(options);
    const template = parentOf(workers.pids[0]);
    writeFileSync(join(options.cwd, "model.py"), "version = lambda: 2");
    let isReloaded = false;
    const reloading = workers.reload().finally(() => (isReloaded = true));
    while (!isReloaded) expect([1, 2]).toContain(await workers.call("./model.py:version"));
    await reloading;
    expect(await workers.broadcast("./model.py:version", [])).toEqual([2, 2]);
    await eventually(() => expect(isGone(template)).toBe(true));
  });

  test("is given up while it imports, when the pool closes", async () => {
    const { path, open } = gate();
    const source = `import os, time\nwhile os.path.exists(${JSON.stringify(path)}): print(os.getpid()); time.sleep(600)`;
    const { workers, all, stdout } = await start({ ...model(source), size: 1 });
    open();
    for (const pid of [parentOf(all[0].pid), all[0].pid]) process.kill(pid, "SIGKILL");
    await stdout.shows("\n");
    await workers.close();
    expect(isGone(Number(stdout.text))).toBe(true);
  });
});

describe("pool rejects", () => {
  const failure = (options) => failureOf(pool({ python, size: 2, cwd: FIXTURES, stderr: "ignore", ...options }));

  test("with the PythonError of an import", async () => {
    const error = await failure(model("raise KeyError('no weights') from OSError(2, 'gone')"));
    expect(error).toBeInstanceOf(PythonError);
    expect(error).toMatchObject({ type: "KeyError", cause: { type: "FileNotFoundError" } });
    expect(error.traceback).toMatch(/model.py", line 1/);
    expect((await failure({ preload: ["absent"] })).message).toMatch(/No module named 'absent'.* install it with/);
  });

  test("with the exit of an import that crashes", async () => {
    const error = await failure(model("import os\nos.write(2, b'oops')\nos._exit(7)", ["json"]));
    expect(error).toMatchObject({ exitCode: 7, stderr: "oops" });
    expect(error.message).toContain('while preloading "./model.py"');
  });

  test.each([
    [{ preload: "torch" }, "ERR_INVALID_ARGUMENT"],
    [{ preload: ["torch", 1] }, "ERR_INVALID_ARGUMENT"],
    [{ preload: [""] }, "ERR_INVALID_ARGUMENT"],
    [{ preload: ["json"], python: undefined, runtime: "pyodide" }, "ERR_INVALID_ARGUMENT"],
    [{ preload: ["json"], ray: {} }, "ERR_UNSUPPORTED"],
  ])("%j", async (options, code) => {
    expect(await failure(options)).toMatchObject({ code, message: expect.stringContaining("preload") });
  });
});
