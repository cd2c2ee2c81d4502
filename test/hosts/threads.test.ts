// @module-tag slow
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { randn, save } from "../../src/index.js";
import { join as joinServer, startServer } from "../connect/support.js";
import { eventually, host, isRunning, temporaryFolder } from "../process/support.js";

const CUT_SHORT = expect.stringMatching(/^tensorspan: .* Cut short: a running call.*$/);
const PRELUDE = `
  import fs from "node:fs";
  import { once } from "node:events";
  import { setTimeout } from "node:timers/promises";
  import { Worker } from "node:worker_threads";
  const begin = (workerData) =>
    new Worker(new URL(${JSON.stringify(new URL("thread.js", import.meta.url))}), { execArgv: [], workerData: { JOBS, ...workerData } });
  async function run(workerData) {
    const thread = begin(workerData);
    let error;
    const exited = new Promise((resolve) => thread.on("error", (thrown) => (error = thrown.code)).on("exit", resolve));
    const [report] = await once(thread, "message");
    if (workerData.ending === "terminate") thread.terminate();
    // A zombie has an entry too.
    return { report, exitCode: await exited, error, isLeft: fs.existsSync("/proc/" + report.pids?.[0]) };
  }
  const descriptors = () => fs.readdirSync("/proc/self/fd").flatMap((fd) => {
    try { return [fs.readlinkSync("/proc/self/fd/" + fd)]; } catch { return []; }
  }).filter((target) => /^(pipe|socket):|eventfd|ring/.test(target)).length;`;

/** Runs the threads at once, and checks that they leave nothing behind in a main thread that goes on working. */
async function outcomes(threads) {
  const { child } = host(`${PRELUDE}
    const py = await T.spawn({ transport: "ring" });
    const double = () => T.scope(async () => (await py.call(JOBS + ":double", [T.ones([1])])).item());
    await double();
    process.stdout, process.stderr;
    const before = descriptors();
    const threads = await Promise.all(${JSON.stringify(threads)}.map(run));
    const value = await double();
    // A link to a server closes only once the server has let go too.
    for (let i = 0; i < 500 && descriptors() > before && ${threads.some(({ server }) => server)}; i++) await setTimeout(20);
    const leaked = descriptors() - before;
    await py.close();
    const { liveBytes, segments } = T.stats();
    console.log(JSON.stringify({ threads, main: { value, leaked, liveBytes }, segments }));`);
  const result = await child;
  expect(result).toMatchObject({ exitCode: 0, stderr: threads.some(({ job }) => job === "stuck") ? CUT_SHORT : "" });
  const { main, segments, threads: ends } = JSON.parse(result.stdout);
  expect(main).toEqual({ value: 2, leaked: 0, liveBytes: 0 });
  // The process's own pool, and no worker's.
  expect(segments).toBeLessThanOrEqual(1);
  expect(ends.filter(({ isLeft }) => isLeft)).toEqual([]);
  await eventually(() => expect(ends.flatMap(({ report }) => report.pids ?? []).filter(isRunning)).toEqual([]));
  return ends;
}

test("four threads that are terminated mid-call leave no process, memory or descriptor", async () => {
  const threads = ["sleeping", "stuck", "pooled", "chatty"].map((job) => ({ job, ending: "terminate" }));
  expect(await outcomes(threads)).toMatchObject(threads.map(() => ({ exitCode: 1, report: { value: 2 } })));
});

test("nor do threads that exit or throw mid-call, forget close(), or are terminated inside spawn()", async () => {
  const threads = [
    { job: "stuck", ending: "exit" },
    { job: "sleeping", ending: "throw" },
    { job: "forgetful" },
    { job: "starting", ending: "terminate" },
  ];
  expect(await outcomes(threads)).toMatchObject([
    { exitCode: 7, report: { value: 2 } },
    { exitCode: 1, error: "ERR_SHAPE" },
    { exitCode: 0, report: { code: "ERR_TIMEOUT", value: 2 } },
    { exitCode: 1 },
  ]);
});

test("nor do threads that are terminated during a save, loads and products", async () => {
  const folder = temporaryFolder();
  const path = join(folder, "model.zt");
  using x = randn([2 ** 20]);
  await save(path, { x }, { compress: 1 });
  const before = readFileSync(path);
  const threads = ["saving", "loading", "multiplying"].map((job) => ({ job, path, ending: "terminate" }));
  expect(await outcomes(threads)).toMatchObject(threads.map(() => ({ exitCode: 1 })));
  expect([readFileSync(path).equals(before), readdirSync(folder)]).toEqual([true, ["model.zt"]]);
});

test("a server stops the call of a connected thread that is terminated, and frees what it held", async () => {
  const server = await startServer();
  const { main } = await joinServer(server);
  const blocks = await main.live_blocks();
  const threads = [{ job: "connected", server: server.name, ending: "terminate" }];
  expect(await outcomes(threads)).toMatchObject([{ exitCode: 1, report: { value: 2 } }]);
  await eventually(async () => expect([await main.log, await main.live_blocks()]).toEqual([["spin ended"], blocks]));
});

test("process.exit() on the main thread ends and reaps a thread's stuck worker", async () => {
  const { child } = host(`${PRELUDE}
    console.log((await once(begin({ job: "stuck" }), "message"))[0].pids[0]);
    process.exit(3);`);
  const result = await child;
  expect(result).toMatchObject({ exitCode: 3, stderr: CUT_SHORT, stdout: expect.stringMatching(/^\d+$/) });
  expect(existsSync(`/proc/${result.stdout}`)).toBe(false);
});

test("what needs ZeroMQ is refused in a thread, with the way out", async () => {
  const { stdout } = await host(`${PRELUDE} console.log(JSON.stringify((await run({ job: "refused" })).report));`)
    .child;
  const ways = ['transport: "ring"', 'transport: "ring"', "from the main thread"];
  expect(JSON.parse(stdout)).toEqual(
    ways.map((way) => ({ code: "ERR_UNSUPPORTED", message: expect.stringContaining(way) })),
  );
});
