import { describe, expect, it } from "vitest";
import { kwargs, WorkerExitedError } from "../../src/index.js";
import { eventually, failureOf, gate, host, isRunning, start } from "./support.js";

const CLOSED = { code: "ERR_WORKER_CLOSED" };

describe("close()", () => {
  it("runs exit handlers, ends the worker's children, and can be repeated", async () => {
    const { py, jobs, stdout, stderr } = await start();
    await jobs.say_at_exit("goodbye");
    const child = await jobs.start_child();
    await Promise.all([py.close(), py.close()]);
    expect([stdout.text, stderr.text, isRunning(py.pid)]).toEqual(["goodbye\n", "", false]);
    await eventually(() => expect(isRunning(child)).toBe(false));
    await py.close();
    await expect(jobs.echo(1)).rejects.toMatchObject(CLOSED);
  });

  it("rejects running, async and queued calls, and lets them clean up", async () => {
    const { py, jobs, stdout, stderr } = await start();
    const failures = [jobs.async_sleep(), jobs.sleep(), jobs.sleep("queued")].map(failureOf);
    await stdout.shows("sleep started");
    await py.close();
    expect(await Promise.all(failures)).toMatchObject([CLOSED, CLOSED, CLOSED]);
    expect(stdout.text).toBe("async started\nsleep started\nsleep finally\nasync finally\n");
    expect(stderr.text).toBe("");
  });

  it.each([
    ["return_when_stopped", "waiting"],
    ["sleep_after_finalizer", "finalizing"],
  ])("needs no kill when %s loses the exception that stops it", async (name, started) => {
    const { py, jobs, stdout, stderr } = await start();
    await jobs.say_at_exit("goodbye");
    const failure = failureOf(jobs[name]());
    await stdout.shows(started);
    await py.close();
    expect(await failure).toMatchObject(CLOSED);
    expect([stdout.text.endsWith("goodbye\n"), stderr.text]).toEqual([true, ""]);
  });

  it("runs the finally of a suspended generator", async () => {
    const { py, jobs, stdout } = await start();
    const iterator = (await jobs.announced_steps())[Symbol.asyncIterator]();
    await iterator.next();
    await py.close();
    expect(stdout.text).toBe("generator finally\n");
    await expect(iterator.next()).rejects.toMatchObject(CLOSED);
  });

  it("works from inside a callback", async () => {
    const { py, jobs, stderr } = await start();
    let closed: Promise<void> | undefined;
    await expect(jobs.call(() => (closed = py.close()))).rejects.toMatchObject(CLOSED);
    await closed;
    expect([isRunning(py.pid), stderr.text]).toEqual([false, ""]);
  });

  it("kills a worker that is stuck, whether or not its call was cancelled, or that a thread keeps alive", async () => {
    const options = { gracePeriod: 500 };
    const [stuck, cancelled, threaded] = await Promise.all([start(options), start(options), start(options)]);
    const controller = new AbortController();
    const failures = [stuck.jobs.hold_gil(), cancelled.jobs.hold_gil(kwargs({}, { signal: controller.signal }))].map(
      failureOf,
    );
    await Promise.all([
      stuck.stdout.shows("holding"),
      cancelled.stdout.shows("holding"),
      threaded.jobs.start_lingering_thread(),
    ]);
    controller.abort();
    const workers = [stuck.py, cancelled.py, threaded.py];
    await Promise.all(workers.map((py) => py.close()));
    expect(await Promise.all(failures)).toMatchObject([CLOSED, { name: "AbortError" }]);
    expect(workers.filter((py) => isRunning(py.pid))).toEqual([]);
  });
});

describe("a crash", () => {
  it.each([
    ["SIGABRT", { signal: "SIGABRT", exitCode: null }],
    ["SIGKILL", { signal: "SIGKILL", exitCode: null }],
    ["exit", { signal: null, exitCode: 3 }],
  ])("by %s rejects the running and queued calls with the cause and stderr", async (how, cause) => {
    const { py, jobs } = await start();
    const model = await jobs.Model();
    const child = await jobs.start_child();
    const { path, open } = gate();
    const failures = [jobs.crash(path, how), jobs.echo(1), jobs.echo(2), jobs.echo(3)].map(failureOf);
    open();
    for (const failure of await Promise.all(failures)) {
      expect(failure).toBeInstanceOf(WorkerExitedError);
      expect(failure).toMatchObject({ ...cause, code: "ERR_WORKER_EXITED" });
      expect(failure.stderr).toContain("last words");
      expect(failure.message).toContain("last words");
    }
    expect((await failureOf(model.weight)).message).toMatch(/The worker .* cannot run/);
    py.release(model);
    await py.close();
    await eventually(() => expect(isRunning(child)).toBe(false));
  });

  it("is not what sys.exit in a call causes", async () => {
    const { py, jobs } = await start();
    await expect(py.call("sys:exit", [2])).rejects.toMatchObject({ type: "SystemExit" });
    expect(await jobs.echo(1)).toBe(1);
  });
});

describe("when Node ends", () => {
  const BEGIN = "const py = await T.spawn(); const jobs = await py.import(JOBS);";

  it("a script that forgets close() exits by itself, after Python's exit handlers", async () => {
    const { child } = host(`${BEGIN}
      await jobs.say_at_exit("goodbye");
      await jobs.sleep(T.kwargs({}, { timeout: 20 })).catch(() => {});
      console.log(JSON.stringify([py.pid, await jobs.start_child()]));`);
    const { exitCode, stdout, stderr } = await child;
    expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
    expect(stdout).toMatch(/goodbye$/);
    await eventually(() => expect(JSON.parse(/\[.*\]/.exec(stdout)![0]).filter(isRunning)).toEqual([]));
  });

  it("process.exit() during a stuck call leaves no worker", async () => {
    const { child, stdout } = host(`const py = await T.spawn({ gracePeriod: 0 });
      const jobs = await py.import(JOBS);
      console.log(py.pid);
      process.on("SIGTERM", () => process.exit(5));
      await jobs.hold_gil();`);
    await stdout.shows("holding");
    process.kill(child.pid!, "SIGTERM");
    expect((await child).exitCode).toBe(5);
    expect(isRunning(parseInt(stdout.text))).toBe(false);
  });

  it("Ctrl-C during a call leaves no worker and no traceback", async () => {
    const { child, stdout } = host(`${BEGIN} console.log(py.pid); await jobs.sleep();`, { detached: true });
    await stdout.shows("sleep started");
    // A terminal signals the whole foreground group.
    process.kill(-child.pid!, "SIGINT");
    expect(await child).toMatchObject({ signal: "SIGINT", stderr: "" });
    await eventually(() => expect(isRunning(parseInt(stdout.text))).toBe(false));
  });

  it("a program that handles Ctrl-C keeps its worker", async () => {
    const source = `${BEGIN}
      const controller = new AbortController();
      process.once("SIGINT", () => controller.abort());
      await jobs.sleep(T.kwargs({}, { signal: controller.signal })).catch(() => {});
      console.log(await jobs.echo("still here"));`;
    const { child, stdout } = host(source, { detached: true });
    await stdout.shows("sleep started");
    process.kill(-child.pid!, "SIGINT");
    expect(await child).toMatchObject({ exitCode: 0, stdout: "sleep started\nsleep finally\nstill here" });
  });

  it(
    "SIGKILL ends, within 2 s, a worker that holds the GIL and its DataLoader children",
    { tags: "slow" },
    async () => {
      const { child, stdout } = host(`${BEGIN} await jobs.hold_gil_with_data_loader();`);
      await eventually(() => expect(stdout.text).toContain("holding"), 55_000);
      const tree = JSON.parse(stdout.text.split("\n")[0]);
      expect(tree.filter(isRunning)).toHaveLength(3);
      child.kill("SIGKILL");
      await child;
      await eventually(() => expect(tree.filter(isRunning)).toEqual([]), 2000);
    },
  );
});
