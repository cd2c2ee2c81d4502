// A host and two workers, each beside the model of what it holds.
import assert from "node:assert/strict";
import { crc32 } from "node:zlib";
import { dispose, empty, spawn, stats, type Tensor } from "../../../src/index.js";
import { eventually, python } from "../../process/support.js";
import { seeded } from "../support.js";
import { digests, type View } from "./model.js";

/** In elements of 4 bytes. From 16,384 on, a result is born shared. */
export const LENGTHS = [1, 16, 1000, 16_383, 16_384, 20_000, 50_000];

export class Holder {
  views = new Map<string, View>();
  children = new Map<string, Map<string, View>>();

  constructor(
    readonly py,
    readonly hasTorch: boolean,
  ) {}

  call(name, args: unknown[] = [], options = {}) {
    return this.py.call(`./holder.py:${name}`, args, options);
  }

  async check() {
    const [, worker, ...children] = await Promise.all([
      this.call("scribble", [LENGTHS]),
      this.call("digests"),
      ...[...this.children.keys()].map((key) => this.call("in_child", [key, "digests"])),
    ]);
    assert.deepEqual(
      { worker, children },
      { worker: digests(this.views), children: [...this.children.values()].map(digests) },
    );
  }
}

export class World {
  readonly random;
  readonly views = new Map<string, View>();
  /** A typed array stands for a tensor that was forgotten after its `data` had been taken. */
  readonly tensors = new Map<string, Tensor | Int32Array>();
  readonly workers: Holder[] = [];
  #keys = 0;

  constructor(readonly seed: number) {
    this.random = seeded(seed);
  }

  /** The seed's low bits choose the transport and the backing. PyTorch is slow to import, so few workers have it. */
  async startWorker(slot) {
    const hasTorch = this.seed % 8 === 4 && slot === 0 && (this.workers.length === 0 || this.random.below(4) === 0);
    const py = await spawn({
      python,
      cwd: new URL(".", import.meta.url),
      transport: this.seed & 1 ? "zeromq" : "ring",
      env: { TENSORSPAN_SHM: this.seed & 2 ? "shm" : "memfd", OMP_NUM_THREADS: "1" },
      arrays: hasTorch ? "torch" : "numpy",
    });
    this.workers[slot] = new Holder(py, hasTorch);
  }

  newKey() {
    return `k${this.#keys++}`;
  }

  hold(tensor, view: View) {
    const key = this.newKey();
    this.tensors.set(key, tensor);
    this.views.set(key, view);
    return key;
  }

  /** Takes a tensor out of the model, and leaves its fate to the caller. */
  remove(key) {
    const tensor = this.tensors.get(key);
    this.tensors.delete(key);
    this.views.delete(key);
    return tensor;
  }

  /** Overwrites what each pool takes to be free, and then compares all that any process holds with the model. */
  async check() {
    const spare = LENGTHS.map((length) => empty([length], { dtype: "int32" }));
    for (const tensor of spare) tensor.data.fill(-1);
    dispose(spare);
    await Promise.all(this.workers.map((worker) => worker.check()));

    const found = [...this.tensors].map(([key, held]) => {
      if (held instanceof Int32Array) return [key, crc32(held)];
      using whole = held.contiguous();
      return [key, crc32(whole.data)];
    });
    assert.deepEqual({ host: Object.fromEntries(found) }, { host: digests(this.views) });
  }

  /** Drops everything while the workers live, since their end would hide what they had leaked. */
  async expectAllFreed() {
    dispose([...this.tensors.keys()].map((key) => this.remove(key)));
    for (const worker of this.workers) {
      for (const key of worker.children.keys()) await worker.call("end_child", [key, false]);
      await worker.call("held.clear");
    }
    await eventually(async () => {
      globalThis.gc!();
      for (const { py } of this.workers) await py.call("gc:collect");
      for (const { py } of this.workers) {
        const { liveBytes, handles } = await py.stats();
        assert.deepEqual({ liveBytes, handles }, { liveBytes: 0, handles: 0 });
      }
      const { liveBytes, liveTensors } = stats();
      assert.deepEqual({ liveBytes, liveTensors }, { liveBytes: 0, liveTensors: 0 });
    });
  }

  async [Symbol.asyncDispose]() {
    dispose(this.tensors);
    await Promise.all(this.workers.map(({ py }) => py.close()));
  }
}
