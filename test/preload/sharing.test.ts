// What a fork would share or break, and a spawned worker would not.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pool } from "../../src/index.js";
import { features } from "../features.js";
import { eventually, failureOf, python, temporaryFolder } from "../process/support.js";
import { model, start } from "./support.js";

const SLOW = { tags: "slow", timeout: 120_000 };

test.each(["none", "put back"])("workers draw other numbers when the seeding is: %s", async (SEEDING) => {
  const { each } = await start({ preload: ["./streams.py"], env: { SEEDING } });
  const [first, second] = await each("./streams.py:draw");
  expect(first.filter((number) => second.includes(number))).toEqual([]);
});

test("workers of a module that seeds its generators draw what a spawned one does", async () => {
  const env = { SEEDING: "seeded" };
  const pools = await Promise.all([start({ preload: ["./streams.py"], env }), start({ size: 1, env })]);
  const [forked, [spawned]] = await Promise.all(pools.map(({ each }) => each("./streams.py:draw")));
  expect(forked).toEqual([spawned, spawned]);
});

test("each worker has its own shared memory, file positions, locks, event loop and connections", async () => {
  const LOG = join(temporaryFolder(), "log");
  const { workers, all, each } = await start({ preload: ["./owned.py"], env: { LOG } });
  await all[0].call("./owned.py:fill", [1]);
  const [first, second] = await each("./owned.py:arrays");
  expect([...first, ...second].map((tensor) => tensor.data[3])).toEqual([1, 1, 7, 7]);
  second[0].data[0] = 2;
  expect(await each("./owned.py:first")).toEqual([1, 2]);

  for (const [name, result] of Object.entries({ read: "What", acquire: true, use_loop: 1, is_hung_up: true })) {
    expect(await each(`./owned.py:${name}`)).toEqual([result, result]);
  }

  const [folder] = await each("./owned.py:folder_name");
  await each("./owned.py:write");
  await all[0].close();
  expect(existsSync(folder)).toBe(true);
  await workers.close();
  expect([existsSync(folder), readFileSync(LOG, "utf8")]).toEqual([false, "imported written written "]);
});

test.each([true, false])("results are born shared as sharedAllocator: %s says", async (sharedAllocator) => {
  const { workers, all } = await start({ preload: ["numpy"], size: 1, sharedAllocator });
  for (let i = 0; i < 5; i++) (await workers.call<any>("numpy:ones", [2 ** 18])).dispose();
  expect((await all[0].stats()).copies).toBe(sharedAllocator ? 1 : 5);
});

test("a PyTorch model that has been warmed up on several threads serves in each worker", SLOW, async () => {
  const { workers, all, each, stderr } = await start({ preload: ["torch", "./network.py"], threads: [4, 1] });
  const whole = [192.5 * 512 + 0.5, 512 ** 3, 3];
  expect(await each("./network.py:predict")).toEqual([whole, whole]);
  await all[0].call("./network.py:spoil");
  expect(await each("./network.py:predict")).toEqual([[0.5, 0, 3], whole]);
  process.kill(all[0].pid, "SIGKILL");
  await eventually(() => expect(all).toHaveLength(3));
  all.shift();
  expect(await each("./network.py:predict")).toEqual([whole, whole]);

  const [first, second] = await each("./network.py:draw");
  expect(first).not.toEqual(second);
  expect(await workers.call("./network.py:load")).toEqual([2 ** 18, 2 ** 18]);
  const before = (await all[0].stats()).copies;
  for (let i = 0; i < 5; i++) (await all[0].call("./network.py:large")).dispose();
  expect((await all[0].stats()).copies - before).toBe(features.importRedirection ? 1 : 5);
  await workers.close();
  expect(stderr.text).not.toMatch(/fork|Traceback/);
});

test("PyTorch has each worker's number of threads", SLOW, async () => {
  const source =
    "import torch\nx = torch.ones(512, 512)\nuse = lambda: [(x @ x)[0, 0].item(), torch.get_num_threads()]\nuse()";
  const { each } = await start({ ...model(source), size: 3, threads: [1, 2, 5] });
  expect(await each("./model.py:use")).toEqual([1, 2, 5].map((count) => [512, count]));
});

test("a model and a tokenizer from transformers serve in each worker, with the module's seed", SLOW, async () => {
  const { each, stderr } = await start({ preload: ["./encoder.py"], threads: 4 });
  expect(await each("./encoder.py:embed")).toEqual(await each("./encoder.py:warm_up"));
  const [first, second] = await each("./encoder.py:draw");
  expect(first).toEqual(second);
  expect(stderr.text).not.toMatch(/fork|Traceback/);
});

test("JAX, pandas and scikit-learn can be preloaded", SLOW, async () => {
  const source = `import jax, numpy as np, pandas
from sklearn.cluster import KMeans
fit = lambda: KMeans(2, n_init=1).fit(pandas.DataFrame(np.arange(4096.0))).n_features_in_
fit()
use = lambda: [fit(), float(jax.numpy.ones(3).sum())]`;
  const { each } = await start({ ...model(source), size: 1, threads: 4 });
  expect(await each("./model.py:use")).toEqual([[1, 3]]);
});

test("a thread that is only finishing is waited for", async () => {
  const source = "import threading\ndone = []\nthreading.Timer(0.1, done.append, [1]).start()\nget = lambda: done";
  expect(await (await start({ ...model(source), size: 1 })).each("./model.py:get")).toEqual([[1]]);
});

describe("pool refuses, by its name, a module that has", () => {
  async function expectRefusal(source, cause, options = {}) {
    const { cwd, preload } = model(source, ["json"]);
    const error = await failureOf(pool({ python, size: 2, cwd, preload: [...preload, "csv"], ...options }));
    expect(error).toMatchObject({ code: "ERR_UNSUPPORTED", message: expect.stringContaining(cause) });
    expect(error.message).toMatch(/^Cannot preload "\.\/model\.py", since importing it /);
  }

  test("started a thread", SLOW, () =>
    expectRefusal(
      "import threading, time\nthreading.Thread(target=time.sleep, args=[600], name='poller').start()",
      "'poller'",
    ),
  );

  test.runIf(features.processInspection)("started a native thread", SLOW, () =>
    expectRefusal("import zmq\nsocket = zmq.Context().socket(zmq.PUSH)", "ZMQbg"),
  );

  test.runIf(features.processInspection)("mapped shared memory", () =>
    expectRefusal("import mmap\nx = mmap.mmap(-1, 4096)", "mmap.mmap(-1, n)"),
  );

  test("started JAX's backend", SLOW, () => expectRefusal("import jax\nx = jax.numpy.ones(1)", "JAX's backend"));

  test("shared a PyTorch tensor", SLOW, () =>
    expectRefusal("import torch\nx = torch.ones(1).share_memory_()", "share_memory()"),
  );

  test.each([
    ["import multiprocessing\nx = multiprocessing.Value('i')", "Value"],
    ["import multiprocessing\nx = multiprocessing.Queue()", "Queue"],
    ["from multiprocessing.shared_memory import *\nx = SharedMemory(create=True, size=1)\nx.unlink()", "SharedMemory"],
    ["import tempfile\nx = tempfile.TemporaryFile()", "TemporaryFile"],
    ["import subprocess\nx = subprocess.Popen(['cat'], stdin=subprocess.PIPE)", "a process with pipes"],
    ["import sqlite3\nx = sqlite3.connect('db')\nx.execute('pragma journal_mode=wal').fetchall()", "SQLite"],
  ])("run %j", (source, cause) => expectRefusal(source, cause));
});
