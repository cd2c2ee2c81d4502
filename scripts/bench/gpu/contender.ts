import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { dispose, load, randn, spawn, stats, type Tensor, zeros } from "tensorspan";
import { findPython } from "../harness/packages.js";
import type { Trial } from "../harness/types.js";

export type Input =
  | { kind: "transfer" | "hand-over"; bytes: number }
  | { kind: "load"; path: string }
  /** A function of work.py. Python times the work that it returns. */
  | { kind: "python"; work: string; argument: string | number };

const DEVICE = "cuda:0";
const WORK = fileURLToPath(new URL("work.py", import.meta.url));

function assertSame(found: Tensor, wanted: Tensor): void {
  const [a, b] = [found, wanted].map(({ data }) => Buffer.from(data.buffer, data.byteOffset, data.byteLength));
  assert.ok(a!.equals(b!), "the values differ");
}

function transfer(bytes: number): Trial<Tensor> {
  const source = randn([bytes / 4], { seed: 1 });
  return {
    async call() {
      using there = await source.toDevice(DEVICE);
      return await there.toDevice("cpu");
    },
    check: (back) => assertSame(back, source),
    consume: (back) => back.dispose(),
  };
}

function loadFile(path: string): Trial<Record<string, Tensor>> {
  let isChecked = false;
  return {
    call: () => load(path, { device: DEVICE }),
    check(loaded) {
      assert.ok(Object.values(loaded).every(({ device }) => device === DEVICE));
      isChecked = false;
    },
    // Reading the device takes an await, which `check` cannot have.
    async tidy(loaded) {
      for (const [name, wanted] of Object.entries(isChecked ? {} : await load(path))) {
        using back = await loaded[name]!.toDevice("cpu");
        assertSame(back, wanted);
        wanted.dispose();
      }
      isChecked = true;
      dispose(loaded);
    },
  };
}

async function handOver(bytes: number): Promise<Trial> {
  // PyTorch cannot run on a stand-in for the driver.
  const target = `${WORK}:${process.env.TENSORSPAN_CUDA_LIBRARY ? "own_length" : "length_on_device"}`;
  const py = await spawn({ python: await findPython(), arrays: "torch" });
  const tensor = zeros([bytes / 4], { device: DEVICE });
  return {
    call: () => py.call(target, [tensor]),
    check: (length) => assert.equal(length, bytes / 4),
    counters: async () => ({ copies: stats().copies + (await py.stats()).copies }),
    close: () => py.close(),
  };
}

async function inPython(name: string, argument: string | number): Promise<Trial> {
  const py = await spawn({ python: await findPython(), sharedAllocator: false });
  const work = await py.call(`${WORK}:${name}`, [argument]);
  return {
    call: () => py.call(`${WORK}:is_right`, [work]),
    check: (isRight) => assert.equal(isRight, true),
    sample: (seconds) => py.call<number[]>(`${WORK}:sample`, [work, seconds]),
    close: () => py.close(),
  };
}

export default async function trial(input: Input): Promise<Trial> {
  if (input.kind === "python") return inPython(input.work, input.argument);
  if (input.kind === "load") return loadFile(input.path);
  return input.kind === "transfer" ? transfer(input.bytes) : handOver(input.bytes);
}
