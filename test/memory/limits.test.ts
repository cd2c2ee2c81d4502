// @module-tag slow
import { readdirSync, readFileSync } from "node:fs";
import { execaSync } from "execa";
import { describe, expect, it } from "vitest";
import { features } from "../features.js";
import { eventually, host, isRunning, resources, temporaryFolder } from "../process/support.js";

const UNSHARE = process.getuid!() === 0 ? ["unshare", "--mount"] : ["unshare", "--mount", "--map-root-user"];
const SMALL_SHM = [...UNSHARE, "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"];
const canMount = !execaSync(SMALL_SHM[0], [...SMALL_SHM.slice(1), "true"], { reject: false }).failed;
const BEGIN = "const py = await T.spawn(); const jobs = await py.import(JOBS);";

describe.runIf(canMount || process.env.CI)("with a 64 MB /dev/shm", () => {
  async function outcomes(backing) {
    const source = `${BEGIN}
      const attempt = (action) => T.scope(action).catch((error) => error.message);
      const exchange = async (size) => [
        await attempt(async () => jobs.extremes(T.ones([size]))),
        await attempt(async () => (await jobs.filled(size, 2)).data.at(-1)),
        await attempt(async () => (await py.call("numpy:full", [size, 3, "float32"])).data.at(-1)),
      ];
      console.log(JSON.stringify([await exchange(2 ** 26), await exchange(2 ** 20)]));`;
    const result = await host(source, { wrapper: SMALL_SHM, env: { TENSORSPAN_SHM: backing } }).child;
    expect(result).toMatchObject({ exitCode: 0, stderr: "" });
    return JSON.parse(result.stdout);
  }
  const WORKS = [[1, 1], 2, 3];

  it.runIf(features.memfd)("the default backing sends 256 MiB each way", async () => {
    expect(await outcomes("memfd")).toEqual([WORKS, WORKS]);
  });

  it("the shm backing refuses 256 MiB with the size and the fix, and goes on working", async () => {
    const refusal = expect.stringMatching(/268435456 bytes: \/dev\/shm is full.*--shm-size/);
    expect(await outcomes("shm")).toEqual([[refusal, refusal, refusal], WORKS]);
  });
});

describe.each(["memfd", "shm"])("on %s", (backing) => {
  const hasBacking = backing === "shm" || features.memfd;

  it.runIf(hasBacking)("5,000 live results on both sides take no more descriptors or mappings than 100", async () => {
    const source = `${BEGIN}
      const lines = (await import("node:readline")).createInterface({ input: process.stdin })[Symbol.asyncIterator]();
      const results = [];
      for (const count of [100, 5000]) {
        while (results.length < count) {
          results.push(await jobs.keep_filled(1000, results.length));
          await jobs.keep(results.at(-1).clone());
        }
        console.log(py.pid, "holds", count + ".");
        await lines.next();
      }
      console.log("intact:", results.every((x, index) => x.data[999] === index));`;
    const wrapper = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"];
    const { child, stdout } = host(source, { wrapper, env: { TENSORSPAN_SHM: backing } });
    const measure = () =>
      [child.pid, parseInt(stdout.text)].map(resources).map((use) => [use.descriptors, use.segments]);
    await stdout.shows("holds 100.");
    const few = measure();
    child.stdin.write("\n");
    await stdout.shows("holds 5000.");
    expect(measure()).toEqual(few);
    child.stdin.end("\n");
    expect(await child).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("intact: true") });
  });

  it.runIf(hasBacking)("killing host and worker together leaves no file, even during start-up", async () => {
    const env = { TENSORSPAN_SHM: backing, TMPDIR: temporaryFolder() };
    for (const isStarting of [true, false]) {
      const source = `const x = T.ones([1000]); ${BEGIN} await jobs.keep(await jobs.double(x)); await jobs.sleep();`;
      const { child, stdout } = host(source, { env });
      if (!isStarting) await stdout.shows("sleep started");
      const worker = await eventually(() => {
        const pid = parseInt(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8"));
        expect(pid).toBeGreaterThan(0);
        return pid;
      });
      process.kill(worker, "SIGKILL");
      child.kill("SIGKILL");
      await child;
      await eventually(() => expect(isRunning(worker)).toBe(false));
    }
    expect(readdirSync(env.TMPDIR)).toEqual([]);
    // Another test's segment has a name for an instant.
    await eventually(() => expect(readdirSync("/dev/shm").filter((name) => /^tensorspan-\d+$/.test(name))).toEqual([]));
  });
});

it("starts eight hosts at once", async () => {
  const hosts = Array.from({ length: 8 }, (_, i) => {
    const env = { TENSORSPAN_SHM: i % 2 || !features.memfd ? "shm" : "memfd" };
    return host(`${BEGIN} console.log((await jobs.double(T.tensor([${i}]))).item());`, { env }).child;
  });
  const results = await Promise.all(hosts);
  expect(results.map(({ stdout, stderr }) => stdout + stderr)).toEqual(results.map((_, i) => String(2 * i)));
});

it("refuses an allocation past ulimit -f, where the signal would end the process", async () => {
  // A listener that is removed leaves the signal's default action, which Node starts without.
  const source = `const listener = () => {};
    process.on("SIGXFSZ", listener).off("SIGXFSZ", listener);
    try { T.zeros([2 ** 22]); } catch (error) { console.log(error.code, error.message); }`;
  const { child } = host(source, { wrapper: ["sh", "-c", 'ulimit -f 100 && exec "$@"', "sh"] });
  expect(await child).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/^ERR_SYSTEM .*ulimit -f/) });
});

it.skipIf(features.memfd)("refuses the memfd backing on a system that lacks it", async () => {
  const source = "try { T.zeros([1]); } catch (error) { console.log(error.code, error.message); }";
  const { child } = host(source, { env: { TENSORSPAN_SHM: "memfd" } });
  expect(await child).toMatchObject({ stdout: expect.stringMatching(/^ERR_UNSUPPORTED .*Unset TENSORSPAN_SHM/) });
});
