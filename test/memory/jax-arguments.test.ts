import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { connect, kwargs, scope, spawn, zeros } from "../../src/index.js";
import { freshName, startServer } from "../connect/support.js";
import { python } from "../process/support.js";
import { discarding } from "./support.js";

const FILE = fileURLToPath(new URL("libraries.py", import.meta.url));
const STEPS = [1, 2, 3, 4, 5, 6];

describe.each(["spawned", "connected"])("JAX in a %s worker", (kind) => {
  let py, jobs, endServer;
  beforeAll(async () => {
    const server = kind === "connected" && (await startServer(freshName(), (end) => (endServer = end)));
    py = await (server ? connect(server.name) : spawn({ python }));
    jobs = await py.import(FILE);
  });
  afterAll(async () => {
    await py.close();
    endServer?.();
  });

  describe.each(["jax", "numpy"] as const)("given a %s array that Node then refills", (arrays) => {
    const as = kwargs({}, { arrays });

    async function refilling(name) {
      const batch = zeros([256, 256]);
      const results = [];
      for (const step of STEPS) {
        batch.data.fill(step);
        results.push(await jobs[name](batch, as));
      }
      batch.data.fill(-1);
      return results;
    }

    it.each(["start_mean", "keep"])("has the values of each call after %s", async (name) => {
      await discarding(() => refilling(name));
      expect(await jobs.take_seen()).toEqual(STEPS);
    });

    it.each(["mean", "put"])("returns the values of each call from %s", (name) =>
      scope(async () => expect((await refilling(name)).map((result) => result.data[0])).toEqual(STEPS)),
    );

    it("has the values of each callback's result", async () => {
      using batch = zeros([256, 256]);
      let step = 0;
      await jobs.start_means(() => (batch.data.fill(++step), batch), STEPS.length, as);
      batch.data.fill(-1);
      expect(await jobs.take_seen()).toEqual(STEPS);
    });
  });

  it("still shares an array from tensorspan.zeros", async () => {
    using x = await jobs.keep_shared(64);
    x.data.fill(3);
    expect(await jobs.take_seen()).toEqual([3]);
  });
});
