import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe, tracingChannel, unsubscribe } from "node:diagnostics_channel";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { dispose, pool, scope, stats, tensor } from "../../src/index.js";
import { temporaryFolder } from "../process/support.js";
import { python } from "../support.js";
import { batchingSuite, folder, nextTurn, occupy, outcomes } from "./batching-suite.js";

async function open(options = {}) {
  const workers = await pool({ python, cwd: folder, size: 1, stderr: "ignore", ...options });
  return { workers, jobs: await workers.import("./batched.py") };
}

async function start(options = {}) {
  const started = await open(options);
  onTestFinished(() => started.workers.close({ timeout: 0 }));
  return started;
}

describe("a local pool", () => {
  batchingSuite((options) => pool({ python, ...options }));
});

describe("a Pyodide pool", { tags: ["slow"] }, () => {
  batchingSuite((options) => pool({ runtime: "pyodide", ...options }), { hasNumpy: false });
});

describe("two workers", () => {
  let workers, jobs;
  beforeAll(async () => {
    ({ workers, jobs } = await open({ size: 2 }));
  });
  afterAll(() => workers.close({ timeout: 0 }));

  /** Starts a batch that runs until it is released. */
  async function running(callEach) {
    let release, call;
    await new Promise<void>((started) => {
      call = callEach(() => new Promise((resolve) => ((release = resolve), started())));
    });
    return () => (release(), call);
  }

  test("hold several items back beside a running batch, until theirs is full or that one ends, but no lone item", async () => {
    const callEach = workers.batched(jobs.call_each, { maxSize: 3, maxWait: Infinity });
    const add = (value) => callEach(() => value);
    const release = await running(callEach);
    expect(await add("lone")).toBe("lone");

    const first = [add(1), add(2)];
    await nextTurn();
    expect([workers.queued, await jobs.echo(["not held up"])]).toEqual([2, ["not held up"]]);
    expect(await Promise.all([...first, add(3)])).toEqual([1, 2, 3]);

    const second = [add(4), add(5)];
    await nextTurn();
    expect(workers.queued).toBe(2);
    await release();
    expect(await Promise.all(second)).toEqual([4, 5]);
  });

  test.each([0, 5])("hold items back for no more than a maxWait of %i", async (maxWait) => {
    const callEach = workers.batched(jobs.call_each, { maxWait });
    const release = await running(callEach);
    expect(await Promise.all([callEach(() => 1), callEach(() => 2)])).toEqual([1, 2]);
    await release();
  });

  test("gather the items of a handle while its own worker is busy", async () => {
    using scaler = await jobs.Scaler(10);
    const scale = workers.batched(scaler);
    const [, , pid] = await scale(0);
    const release = await occupy({ wait: (callback) => workers.eval`(${scaler}, ${callback}())[1]` });
    const results = [scale(1)];
    await nextTurn();
    results.push(scale(2));
    expect(workers.queued).toBe(2);
    await release();
    expect(await Promise.all(results)).toEqual([
      [10, 2, pid],
      [20, 2, pid],
    ]);
  });

  test("batch the items that hold handles by their workers", async () => {
    const scalers = [...(await workers.broadcast(jobs.Scaler, [1])), ...(await workers.broadcast(jobs.Scaler, [2]))];
    const results = await Promise.all(scalers.map(workers.batched(jobs.factors)));
    expect(results.map(String)).toEqual(["1,2", "1,2", "2,2", "2,2"]);
    dispose(scalers);
  });

  test("trace each item in its caller's context, and not the batch", async () => {
    const storage = new AsyncLocalStorage();
    const [starts, reports] = [[], []];
    const onStart = ({ target }) => starts.push([target, storage.getStore()]);
    const onReport = ({ target, attempts, pid, error }) => reports.push([target, attempts, pid > 0, error?.code]);
    const { start: startChannel } = tracingChannel("tensorspan:call");
    startChannel.subscribe(onStart);
    subscribe("tensorspan:call", onReport);
    onTestFinished(() => {
      startChannel.unsubscribe(onStart);
      unsubscribe("tensorspan:call", onReport);
      storage.disable();
    });
    const upper = workers.batched(jobs.upper);
    await outcomes(["a", "raise"].map((text) => storage.run(text, () => upper(text))));
    expect(starts).toEqual([
      ["batched.upper", "a"],
      ["batched.upper", "raise"],
    ]);
    expect(reports).toHaveLength(2);
    for (const code of [undefined, "ERR_PYTHON"]) expect(reports).toContainEqual(["batched.upper", 2, true, code]);
  });

  test("leave no tensor behind, however the items end, and keep only a result's own bytes", async () => {
    const halve = workers.batched(jobs.halve_in_place, { maxSize: 8 });
    const row = (value) => new Float32Array(1 << 16).fill(value);
    const before = stats();
    const leaving = new AbortController();
    const results = [1, -1, 2, 3, 4, 5, 6, 7, 8, 9].map((value) =>
      halve(row(value), { signal: value % 2 === 0 ? leaving.signal : undefined }),
    );
    const settled = outcomes(results);
    await nextTurn();
    leaving.abort();
    const [kept, ...others] = await settled;
    dispose(others);
    expect(stats().liveTensors).toBeLessThanOrEqual(before.liveTensors + 1);
    await expect.poll(() => stats().liveBytes).toBeLessThanOrEqual(before.liveBytes + kept.byteLength);
    kept.dispose();
  });
});

test("a free worker takes a batch that is larger than maxQueue, but only one", async () => {
  const { workers, jobs } = await start({ maxQueue: 0 });
  const echo = workers.batched(jobs.echo, { maxSize: 3, stack: true });
  expect(await outcomes([1, 2, 3, 4].map(echo))).toEqual([1, 2, 3, "ERR_QUEUE_FULL"]);
  const unlike = [new Int8Array(1), new Int8Array(2)];
  expect(await outcomes(unlike.map(echo))).toEqual([tensor(unlike[0]), "ERR_QUEUE_FULL"]);
});

test("close() with a timeout rejects the running and the waiting items", async () => {
  const { workers, jobs } = await start();
  const spin = workers.batched(jobs.spin, { maxSize: 2 });
  const results = [() => void workers.close({ timeout: 0 }), null, null].map(spin);
  expect(await outcomes(results)).toEqual(Array(3).fill("ERR_WORKER_CLOSED"));
});

test("retries starts a crashed item again, as it was at the call", { tags: ["slow"] }, async () => {
  const { workers, jobs } = await start();
  const halve = workers.batched(jobs.crash_once, { kwargs: { marker: join(temporaryFolder(), "crashed") } });
  expect(await halve(new Float32Array([8]), { retries: 1 })).toEqual(tensor([4]));
});

test("PyTorch's results are split, and keep no graph", { tags: ["slow"], timeout: 180_000 }, async () => {
  const { workers, jobs } = await start();
  const rows = [new Float32Array([1, 2]), new Float32Array([4, 3])];
  const { handles } = await workers.stats();
  await scope(async () => {
    expect(await Promise.all(rows.map(workers.batched(jobs.linear)))).toEqual([tensor([2, 4]), tensor([8, 6])]);
    expect((await workers.stats()).handles).toBe(handles);

    const [, output] = await Promise.all(rows.map(workers.batched(jobs.model_output)));
    expect(Object.keys(output)).toEqual(["last_hidden_state", "hidden_states"]);
    const [given, { values, indices }] = output.hidden_states;
    expect([output.last_hidden_state, given]).toEqual([tensor([5, 4]), tensor([4, 3])]);
    expect([values.item(), indices.item()]).toEqual([4, 0n]);

    const source = "[x.to_sparse()] * n";
    const sparse = workers.batched(jobs.evaluate, { arrays: "torch", kwargs: { source } });
    const [first, second] = await Promise.all(rows.map(sparse));
    first.values.data.fill(0);
    first.dispose();
    expect(second.values.toArray()).toEqual([1, 2, 4, 3]);
  });
});

test(
  "an item that hangs costs the others in its batch only a wait, once its caller has left",
  { tags: "slow" },
  async () => {
    const { workers, jobs } = await start();
    const controller = new AbortController();
    const hangOn = workers.batched(jobs.hang_on, { kwargs: { started: () => controller.abort("left") } });
    const results = outcomes([hangOn("a"), hangOn("hang", { signal: controller.signal }), hangOn("b")]);
    expect(await results).toEqual(["a", "left", "b"]);
  },
);
