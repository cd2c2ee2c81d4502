// What a worker thread does in threads.test.ts. Each job posts a message once it is where the test wants it.
import { Writable } from "node:stream";
import { parentPort, workerData } from "node:worker_threads";
import * as T from "../../dist/index.js";

const { job, ending, JOBS, path, server } = workerData;
// Zeros that take no memory, and minutes to go through.
const endless = () => T.zeros([1]).broadcastTo([2 ** 34]);

function arrive(report = {}) {
  parentPort.postMessage(report);
  if (ending === "exit") process.exit(7);
  if (ending === "throw") queueMicrotask(() => T.ones([-1]));
}

async function midCall(start, name, marker) {
  const pids = [];
  let text = "";
  const stdout = new Writable({
    write(chunk, _encoding, done) {
      if (!text.includes(marker) && (text += chunk).includes(marker)) arrive({ pids, value: globalThis.held.data[0] });
      done();
    },
  });
  const py = await start({ stdout, transport: "ring", ...(name === "hold_gil" && { gracePeriod: 0 }) });
  const jobs = await py.import(JOBS);
  pids.push(await py.call("os:getpid"), await jobs.start_child());
  await jobs.keep(T.ones([2 ** 20]));
  globalThis.held = await jobs.double(T.ones([2 ** 20]));
  await jobs[name]();
}

const jobs = {
  sleeping: () => midCall(T.spawn, "sleep", "sleep started"),
  stuck: () => midCall(T.spawn, "hold_gil", "holding"),
  pooled: () => midCall((options) => T.pool({ size: 1, ...options }), "sleep", "sleep started"),
  async chatty() {
    const py = await T.spawn({ transport: "ring" });
    for (let i = 0; ; i++) {
      const result = await py.call(`${JOBS}:double`, [T.ones([1000])]);
      await py.call(`${JOBS}:call`, [() => `text ${i}`]);
      if (i === 50) arrive({ pids: [py.pid], value: result.data[0] });
    }
  },
  async connected() {
    const py = await T.connect(server);
    globalThis.held = await py.call("__main__:filled", [2]);
    await py.call("__main__:spin", [() => arrive({ value: globalThis.held.data[0] })]);
  },
  async forgetful() {
    const py = await T.spawn({ transport: "ring", stdout: "ignore" });
    const { code } = await py.call(`${JOBS}:sleep`, [], { timeout: 50 }).catch((error) => error);
    arrive({ pids: [py.pid], code, value: (await py.call(`${JOBS}:double`, [T.ones([1])])).item() });
  },
  async starting() {
    const { ChildProcess } = await import("node:child_process");
    const { spawn } = ChildProcess.prototype;
    // Holds the thread where the process exists, and the package has yet to hear of it.
    ChildProcess.prototype.spawn = function (options) {
      spawn.call(this, options);
      arrive({ pids: [this.pid] });
      for (;;);
    };
    await T.spawn({ transport: "ring" });
  },
  async refused() {
    const attempts = [
      T.spawn({ transport: "zeromq" }),
      T.pool({ size: 1, transport: "zeromq" }),
      T.connect("tcp://127.0.0.1:1"),
    ];
    arrive(await Promise.all(attempts.map((each) => each.catch(({ code, message }) => ({ code, message })))));
  },
  saving: () =>
    T.save(path, { x: endless() }, { compress: 1, onProgress: ({ doneBytes }) => doneBytes > 0 && arrive() }),
  loading: () => keepBusy(() => T.load(path, { mmap: false })),
  multiplying: () => keepBusy(() => T.ones([512, 512]).matmulAsync(T.ones([512, 512]))),
};

/** Always has jobs running, waiting and finished. */
async function keepBusy(start) {
  const lane = async () => {
    for (;;) T.dispose(await start());
  };
  await start();
  const lanes = Array.from({ length: 8 }, lane);
  arrive();
  await Promise.all(lanes);
}

await jobs[job]();
