import { Writable } from "node:stream";
import { expect, it } from "vitest";
import { gate, host, MiB, start } from "./support.js";

it("shows prints, progress bars and raw bytes while the call is still running", async () => {
  const { jobs, stdout, stderr } = await start({ env: { LC_ALL: "C" } });
  const { path, open } = gate();
  const result = jobs.chatter(path);
  await Promise.all([stdout.shows("waiting\n"), stderr.shows("progress: 100%")]);
  open();
  expect(await result).toBe("opened");
  expect(Buffer.concat(stdout.chunks)).toEqual(
    Buffer.from([...Buffer.from("héllo"), 0xff, ...Buffer.from("waiting\n")]),
  );
});

it("passes 100 MiB of logs to a slow reader without piling them up", async () => {
  let [bytes, backlog] = [0, 0];
  const stdout = new Writable({
    write(chunk, _encoding, done) {
      bytes += chunk.length;
      backlog = Math.max(backlog, this.writableLength);
      setImmediate(done);
    },
  });
  const { jobs } = await start({ stdout });
  expect(await jobs.flood(100)).toBe("done");
  await new Promise((resolve) => stdout.end(resolve));
  expect(bytes).toBe(100 * MiB);
  expect(backlog).toBeLessThan(4 * MiB);
});

it("goes on when output is ignored, or its stream is destroyed", async () => {
  const stuck = new Writable({ write: (_chunk, _encoding, done) => done(new Error("disk full")) });
  for (const stdout of ["ignore", stuck]) {
    const { jobs } = await start({ stdout });
    expect(await jobs.flood(4)).toBe("done");
  }
});

it("keeps Python's lines in order with those that its callbacks and results lead to", async () => {
  const { child } = host(`
    const py = await T.spawn();
    await py.call(JOBS + ":report", [(step) => console.log("node " + step)]);
    for (let step = 50; step < 100; step++) {
      await py.call("builtins:print", ["python " + step]);
      console.log("node " + step);
    }`);
  const expected = Array.from({ length: 100 }, (_, step) => `python ${step}\nnode ${step}`);
  expect((await child).stdout).toBe(expected.join("\n"));
});

it("closes quietly while a Python thread waits for a callback", async () => {
  const { py, stderr } = await start();
  const threading = await py.import("threading");
  await new Promise((isCalled, fail) => {
    const neverReturns = () => new Promise(isCalled);
    threading
      .Thread(null, neverReturns)
      .then((thread) => thread.start())
      .catch(fail);
  });
  await py.close();
  expect(stderr.text).toBe("");
});
