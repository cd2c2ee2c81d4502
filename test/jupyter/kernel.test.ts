import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect, tensor } from "../../src/index.js";
import { expectRejection, start } from "../bridge/support.js";
import { eventually, gate } from "../process/support.js";

const id = randomUUID();
const name = `kernel-${id}`;
const definitions = `
import asyncio, threading, time
import numpy as np
log = []

def on_main_thread():
    log.append("call")
    return threading.current_thread() is threading.main_thread()

def sleeping(started, seconds):
    try:
        open(started(), "w").close()
        time.sleep(seconds)
    finally:
        log.append("call")

def spinning(started, _):
    try:
        open(started(), "w").close()
        while True: pass
    finally:
        log.append("call")

async def awaiting(started, seconds):
    try:
        open(started(), "w").close()
        await asyncio.sleep(seconds)
    finally:
        log.append("call")
`;

let driver, kernel, notebook, greeting;

beforeAll(async () => {
  driver = await start({ cwd: new URL("fixtures/", import.meta.url) });
  kernel = await driver.call("./kernel.py:Kernel", [id]);
  greeting = await kernel.run("%load_ext tensorspan");
  await kernel.run(definitions);
  notebook = await connect(name);
});

afterAll(async () => {
  await notebook?.close();
  await kernel?.stop();
  await driver?.close();
});

const status = () => readFileSync(`/proc/${notebook.pid}/status`, "utf8");

/** Resolves once the function has reached its wait or its loop. `outcome` is its result or its error. */
async function begin(target, seconds, options?) {
  await notebook.set("log", []);
  const { path } = gate();
  const outcome = notebook.call(`__main__:${target}`, [() => path, seconds], options).catch((error) => error);
  await eventually(() => {
    expect(existsSync(path)).toBe(true);
    if (target !== "spinning") expect(status()).toMatch(/^State:\s+S/m);
  });
  return { outcome };
}

async function expectHealthy() {
  expect(await kernel.run("log")).toBe("['call']");
  expect(await notebook.call("__main__:on_main_thread")).toBe(true);
}

test("lists and reads JAX's arrays, and leaves out a tracer", async () => {
  await kernel.run(`
import jax
j_array, j_key, j_deleted = jax.device_put(np.ones((2, 3), "float32")), jax.random.key(0), jax.device_put(np.ones(2, "int8"))
j_deleted.delete()
jax.eval_shape(lambda x: globals().update(j_tracer=x), j_array)`);
  const common = { device: "cpu", library: "jax" };
  expect(await notebook.tensors()).toEqual([
    { name: "j_array", shape: [2, 3], dtype: "float32", ...common },
    { name: "j_key", shape: [], dtype: "key<fry>", ...common },
    { name: "j_deleted", shape: [2], dtype: "int8", ...common },
  ]);
  using array = await notebook.get("j_array");
  expect([...array.data]).toEqual([1, 1, 1, 1, 1, 1]);
  await kernel.run("del j_array, j_key, j_deleted, j_tracer");
});

test("shows a name that follows from the kernel's id", () => {
  expect(greeting).toBe(`From Node: await connect("${name}")`);
});

test("shares the notebook's variables", async () => {
  await kernel.run("weights = np.arange(6, dtype='int32').reshape(2, 3)\nweights");
  expect(await notebook.tensors()).toEqual([
    { name: "weights", shape: [2, 3], dtype: "int32", device: "cpu", library: "numpy" },
  ]);
  using weights = await notebook.get("weights");
  expect([...weights.data]).toEqual([0, 1, 2, 3, 4, 5]);

  using batch = tensor([1, 2]);
  await notebook.set("batch", batch);
  await kernel.run("batch *= 10");
  expect(batch.toArray()).toEqual([10, 20]);
});

test("calls a function as its latest cell defined it", async () => {
  for (const version of [1, 2]) {
    await kernel.run(`def version(): return asyncio.run(asyncio.sleep(0, ${version}))`);
    expect(await notebook.call("__main__:version")).toBe(version);
  }
});

test.each(["time.sleep(0.3)", "await asyncio.sleep(0.3)", "get_ipython().run_cell('1'); await asyncio.sleep(0.3)"])(
  "a call waits for a cell that does %s",
  async (wait) => {
    await kernel.output(
      await kernel.send(`log = []; print("started", flush=True); ${wait}; log.append("cell")`),
      "started",
    );
    await using late = await connect(name);
    expect(await late.call("__main__:on_main_thread")).toBe(true);
    expect(await late.get("log")).toEqual(["cell", "call"]);
  },
);

test.each(["sleeping", "awaiting"])("a cell waits for a call that is %s", async (target) => {
  const { outcome } = await begin(target, 0.3);
  expect(await kernel.run("log")).toBe("['call']");
  expect(await outcome).toBeNull();
});

test("a cell gets its turn among calls that never pause", async () => {
  await notebook.set("stop", false);
  const cell = kernel.run("stop = True").then(String);
  while (!(await notebook.get("stop")));
  expect(await cell).toBe("");
});

test("a call that gave up waiting for a cell never runs, and the interrupt still stops that cell", async () => {
  const cell = await kernel.send('log = []; print("started", flush=True); time.sleep(600)');
  await kernel.output(cell, "started");
  await expectRejection(notebook.call("__main__:on_main_thread", [], { timeout: 50 }), "ERR_TIMEOUT");
  await kernel.interrupt();
  expect(await kernel.output(cell)).toMatch("KeyboardInterrupt");
  expect(await notebook.get("log")).toEqual([]);
});

describe.each(["sleeping", "spinning", "awaiting"])("a call that is %s", (target) => {
  test("stops at the kernel's interrupt", async () => {
    const { outcome } = await begin(target, 600);
    await kernel.interrupt();
    expect(await outcome).toMatchObject({ type: target === "awaiting" ? "CancelledError" : "KeyboardInterrupt" });
    await expectHealthy();
  });

  test("stops at Node's abort", async () => {
    const controller = new AbortController();
    const { outcome } = await begin(target, 600, { signal: controller.signal });
    controller.abort("enough");
    expect(await outcome).toBe("enough");
    await expectHealthy();
  });

  test("stops when Node disconnects", async () => {
    const { outcome } = await begin(target, 600);
    await notebook.close();
    expect(await outcome).toMatchObject({ code: "ERR_WORKER_CLOSED" });
    notebook = await connect(name);
    await expectHealthy();
  });
});

test("the kernel's interrupt stops a call that waits for a callback", async () => {
  await notebook.set("log", []);
  const stuck = () => kernel.interrupt().then(() => new Promise(() => {}));
  expect(await expectRejection(notebook.call("__main__:sleeping", [stuck, 0]), "ERR_PYTHON")).toMatchObject({
    type: "Cancelled",
  });
  await expectHealthy();
});

test("a cell can wait for Node when it serves beside itself", async () => {
  const cell = await kernel.send(`
import tensorspan
done = threading.Event()
with tensorspan.serve("beside-${id}"):
    print("started", flush=True)
    print(done.wait(30))`);
  await kernel.output(cell, "started");
  await using beside = await connect(`beside-${id}`);
  await beside.call("__main__:done.set");
  expect(await kernel.output(cell)).toBe("started\nTrue");
});

test("what a call prints goes under the latest cell", async () => {
  const cell = await kernel.send("pass");
  await kernel.output(cell);
  await notebook.call("builtins:print", ["from Node"], { kwargs: { flush: true } });
  await kernel.run("pass");
  expect(await kernel.output(cell)).toBe("from Node");
});

test("an idle connection does not wake the kernel", async () => {
  const wakings = () => Number(/^voluntary_ctxt_switches:\s+(\d+)/m.exec(status())[1]);
  let before;
  await eventually(() => {
    const earlier = before;
    before = wakings();
    expect(before).toBe(earlier);
    expect(status()).toMatch(/^State:\s+S/m);
  });
  // That nothing happens has no condition to wait for, so this is the time over which wakings are counted.
  await sleep(300);
  expect(wakings() - before).toBeLessThan(5);
  expect(status()).toMatch(/^State:\s+S/m);
});

test("%tensorspan adds a name, and %unload_ext frees both", async () => {
  const alias = `my notebook ${id}`;
  expect(await kernel.run(`%tensorspan ${alias}`)).toBe(`${greeting}\nFrom Node: await connect("${alias}")`);
  await using other = await connect(alias);
  expect(other.pid).toBe(notebook.pid);

  await kernel.run("%unload_ext tensorspan");
  for (const each of [notebook, other]) await expectRejection(each.get("log"), "ERR_WORKER_CLOSED");
  for (const each of [name, alias]) await expectRejection(connect(each), "ERR_CONNECT");
  expect(await kernel.run("%tensorspan")).toMatch("not found");
  expect(await kernel.run("%load_ext tensorspan")).toBe(greeting);
});

test("%reload_ext serves the same name and variables", async () => {
  expect(await kernel.run("%reload_ext tensorspan")).toBe(greeting);
  notebook = await connect(name);
  using batch = await notebook.get("batch");
  expect(batch.toArray()).toEqual([10, 20]);
});

test("refuses a shell that has no kernel", async () => {
  const shell = await driver.call("types:SimpleNamespace");
  await expectRejection(driver.call("tensorspan:load_ipython_extension", [shell]), "ERR_UNSUPPORTED", /serve\(name\)/);
});

test("a restart rejects pending calls, and keeps the name and the tensors already fetched", async () => {
  using weights = await notebook.get("weights");
  const cell = "print('started', flush=True); time.sleep(600)";
  await kernel.output(await kernel.send(cell), "started");
  const pending = expectRejection(notebook.get("log"), "ERR_WORKER_EXITED");
  await kernel.restart();
  await pending;
  expect([...weights.data]).toEqual([0, 1, 2, 3, 4, 5]);

  expect(await kernel.run("%load_ext tensorspan")).toBe(greeting);
  notebook = await connect(name);
  expect(await notebook.tensors()).toEqual([]);
});
