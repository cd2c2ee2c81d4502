import assert from "node:assert/strict";
import { empty, spawn, stats, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { fill, pythonFile, readers, type Workload } from "../workload.js";

export interface Settings extends Workload {
  transport?: "zeromq";
  /** Makes this many calls before it awaits any. */
  inFlight?: number;
  /** Keeps this many small objects on the heap, which a full collection has to mark. */
  liveObjects?: number;
}

type Floats = Tensor<"float32">;

export default async function open(settings: Settings): Promise<Trial> {
  const { job, bytes, arrays, python, transport, inFlight, liveObjects = 0 } = settings;
  const crowd = Array.from({ length: liveObjects }, (_, id) => ({ id }));
  const py = await spawn({ python, arrays, ...(transport && { transport }) });
  const work: (x?: Floats) => Promise<unknown> = (await py.import(pythonFile("work.py")))[job];
  const x = bytes > 0 ? empty([bytes / 4]) : undefined;
  if (x) fill(x.data);

  const trial = {
    call: x ? () => work(x) : () => work(),
    counters: async () => ({ copies: stats().copies + (await py.stats()).copies }),
    close() {
      assert.equal(crowd.length, liveObjects);
      return py.close();
    },
  };
  if (inFlight) {
    const call = (): Promise<unknown[]> => {
      const calls = [];
      for (let i = 0; i < inFlight; i++) calls.push(work());
      return Promise.all(calls);
    };
    return { ...trial, call, operations: inFlight, check: (all) => assert.deepEqual(all, Array(inFlight).fill(null)) };
  }
  if (job === "train") return { ...trial, check: (loss: number) => [loss] };

  const read = (y: Floats): Float32Array => y.data;
  const free = (y: Floats): void => y.dispose();
  if (job !== "embed") return { ...trial, ...readers(settings, read, free) };
  const consume = (y: Floats): void => {
    assert.ok(Number.isFinite(read(y).at(-1)));
    free(y);
  };
  return { ...trial, consume, check: (y: Floats) => Array.from(read(y)) };
}
