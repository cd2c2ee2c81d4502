import { describe, expect, test } from "vitest";
import { startServer } from "../connect/support.js";
import {
  PRELUDE,
  resultFile,
  script,
  SLOW,
  testClosing,
  testDeaths,
  testOrderlyEnds,
  testTimeouts,
} from "../endings/support.js";
import { root } from "../support.js";
import { relay, serve } from "../remote/support.js";

const DEATHS = ["segfault", "kill", "os._exit"];
const WRITERS = ["write_in_thread", "write_at_exit", "write_in_executor"];
const SPAWN = "T.spawn(options)";
const PYODIDE = 'T.spawn({ runtime: "pyodide", ...options })';

describe.each([
  ["on the ring", 'T.spawn({ transport: "ring", ...options })'],
  ["on ZeroMQ", 'T.spawn({ transport: "zeromq", ...options })'],
  ["in a pool", "T.pool({ size: 1, ...options })"],
  ["forked from a template", 'T.pool({ size: 1, cwd, preload: ["./endings.py"], ...options })'],
])("a worker %s", (_, start) => {
  testDeaths(start, DEATHS);
  testClosing(start);
  testTimeouts(start);
  testOrderlyEnds(start, WRITERS);

  test("close() resolves when the worker dies during it", async () => {
    const body = `const py = await start(); await call(py, "die_at_exit"); console.log(await outcome(py.close()));`;
    expect((await script(start, body)).stdout).toBe("resolved");
  });
});

describe("a Pyodide worker", () => {
  testDeaths(PYODIDE, ["os._exit"]);
  testClosing(PYODIDE);
  testTimeouts(PYODIDE);
  testOrderlyEnds(PYODIDE, ["write_at_exit"]);
});

describe.each([
  ["connected", async () => (await startServer()).name],
  ["remote", async () => (await serve()).address],
])("a %s worker", (_, listen) => {
  const run = async (body) => {
    const start = `T.connect(${JSON.stringify(await listen())})`;
    return (await script(start, `const py = await start(); ${body}`)).stdout;
  };

  test.each(DEATHS)("rejects a call and a step when it dies by %s, and close() then resolves", async (how) => {
    for (const request of [`call(py, "die", ["${how}"])`, `drain(call(py, "steps", ["die", "${how}"]))`]) {
      const stdout = await run(`console.log(await outcome(${request}), await outcome(py.close()));`);
      expect(stdout).toBe("ERR_WORKER_EXITED resolved");
    }
  });

  test("rejects a stuck call at close()", async () => {
    const body = `const pending = outcome(call(py, "stay_busy")); await py.close(); console.log(await pending);`;
    expect(await run(body)).toBe("ERR_WORKER_CLOSED");
  });

  test.each([
    `call(py, "stay_busy", [], { timeout: 500 })`,
    `drain(call(py, "steps", ["stay_busy"], { timeout: 500 }))`,
  ])("lets Node exit after the timeout of %s", async (request) =>
    expect(await run(`console.log(await outcome(${request}));`)).toBe("ERR_TIMEOUT"),
  );
});

test("a link that falls silent rejects the pending call", async () => {
  const network = await relay((await serve()).address);
  void network.stallAfter(2 ** 20);
  const body = `const py = await start();
    console.log(await outcome(py.call("builtins:id", [T.zeros([2 ** 22])])), await outcome(py.close()));`;
  expect((await script(`T.connect("${network.address}")`, body)).stdout).toBe("ERR_WORKER_EXITED resolved");
});

test("a call that waits for a pool's replacement, through its back-off, is answered or told of the loop", async () => {
  const { stdout } = await script(
    "T.pool({ size: 1, restartDelay: 200, maxRestarts: 3, ...options })",
    `for (const failures of [2, 3]) {
      let starts = 0;
      const py = await start({ setup: (py) => (starts++ === 0 || starts > failures + 1 ? 0 : call(py, "die", ["kill"])) });
      console.log(...(await Promise.all([call(py, "die", ["kill"]), py.call("os:getpid")].map(outcome))));
    }
    let hasStarted = false;
    const py = await start({ restartDelay: 600_000, setup: (py) => hasStarted && call(py, "die", ["kill"]) });
    hasStarted = true;
    await outcome(call(py, "die", ["kill"]));
    console.log(await outcome(py.call("os:getpid", [], { timeout: 2000 })), await outcome(py.close()));`,
  );
  expect(stdout.split("\n")).toEqual([
    "ERR_WORKER_EXITED resolved",
    "ERR_WORKER_EXITED ERR_CRASH_LOOP",
    "ERR_TIMEOUT resolved",
  ]);
});

describe("a process that stays, but serves no more, has its calls rejected", () => {
  test("after exec", async () => {
    const body = `console.log(await outcome(call(await start({ gracePeriod: 0, transport: "ring" }), "die", ["exec"])));`;
    expect((await script(SPAWN, body)).stdout).toBe("ERR_WORKER_EXITED");
  });

  test.each(["ring", "zeromq"])("after sys.exit in a signal's handler, on %s", async (transport) => {
    const { stdout, stderr } = await script(
      SPAWN,
      `const stdout = new (await import("node:stream")).PassThrough();
      const py = await start({ gracePeriod: 0, stdout, transport: "${transport}" });
      await call(py, "stop_serving_on_sigterm");
      const timer = setInterval(() => process.kill(py.pid, "SIGTERM"), 200);
      await new Promise((resolve) => stdout.once("data", resolve));
      clearInterval(timer);
      console.log(await outcome(py.call("os:getpid")));`,
    );
    expect([stdout, stderr]).toEqual(["ERR_WORKER_EXITED", expect.stringContaining("the thread 'sleeper'")]);
  });
});

describe("a cancelled call that goes on for longer than 5 s", () => {
  const body = `const py = await start();
    await call(py, "stay_busy", [0]);
    await py.call("builtins:exec", ["state = 42"]);
    console.log(await outcome(call(py, "stay_busy", [7], { timeout: 500 })));
    console.log(await py.call("builtins:eval", ["state"]).catch((error) => error.type));`;

  test.each([SPAWN, PYODIDE])("leaves %s its state", async (start) => {
    expect((await script(start, body)).stdout).toBe("ERR_TIMEOUT\n42");
  });

  test.each(["T.pool({ size: 1 })", 'T.pool({ size: 1, runtime: "pyodide" })'])("has %s replace it", async (start) => {
    expect((await script(start, body.replace("[7]", "[600]"))).stdout).toBe("ERR_TIMEOUT\nNameError");
  });
});

test("a stuck call that holds the GIL is named too, and the stream that was given gets close()'s notice", async () => {
  const { stdout, stderr } = await script(
    SPAWN,
    `const py = await start({ stderr: process.stdout });
    await call(py, "stay_busy", [0]);
    await outcome(call(py, "hold_gil", [], { timeout: 500 }));
    await py.close();`,
  );
  expect([stdout, stderr]).toEqual([expect.stringMatching(/after 5000 ms .* a running call/), ""]);
});

test("a file's stream gets what Python prints while Node exits", async () => {
  const [file, log] = [resultFile(), resultFile()];
  await script(
    SPAWN,
    `const stdout = (await import("node:fs")).createWriteStream(${log.path});
    await call(await start({ stdout }), "write_at_exit", [${file.path}, 0]);`,
  );
  expect(log.read()).toHaveLength(200_001);
});

describe.each([
  ["runs out of work", "", ""],
  ["calls process.exit()", "process.exit()", ""],
  ["throws", 'throw new Error("oops")', ""],
  ["is terminated", "parentPort.postMessage(0); for (;;);", "thread.terminate()"],
  ["is there at the main thread's process.exit()", "parentPort.postMessage(0); for (;;);", "process.exit()"],
])("a worker thread that %s", (_, ending, reaction) => {
  function run(options, file, seconds) {
    const source = `import * as T from "file://${root}dist/index.js"; import { parentPort } from "node:worker_threads";
      ${PRELUDE}
      await call(await T.spawn({ transport: "ring", ${options} }), "write_in_thread", [${file.path}, ${seconds}]);
      ${ending}`;
    const url = `data:text/javascript,${encodeURIComponent(source)}`;
    return script(
      SPAWN,
      `const thread = new (await import("node:worker_threads")).Worker(new URL(${JSON.stringify(url)}), { execArgv: [] });
      thread.on("error", () => {}).on("message", () => { ${reaction} });`,
    );
  }

  test("waits for Python's thread, and forwards what it prints", async () => {
    const file = resultFile();
    const { stdout, stderr } = await run("", file, SLOW);
    expect([file.read(), stdout.length, stderr]).toEqual(["whole", 200_000, "written"]);
  });

  test("names the thread that it cuts short", async () => {
    expect((await run("gracePeriod: 0", resultFile(), 600)).stderr).toMatch(
      /^tensorspan: .*'writer', any exit handlers\.$/,
    );
  });
});
