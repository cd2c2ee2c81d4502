import assert from "node:assert/strict";
import { closeSync, openSync, readFileSync, readSync, rmSync, writeFileSync } from "node:fs";
import { dispose, empty, load, open, save, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { type Job, nameOf, type Weights } from "../job.js";

type Model = Record<string, Tensor<"float32">>;

const FLOATS_IN_A_PAGE = 1024;

export default function start(job: Job): Trial {
  return { load: loading, read: reading, save: saving, verify: verifying, open: opening }[job.action](job);
}

function touch(tensor: Tensor<"float32">): void {
  const { data } = tensor;
  let sum = data[data.length - 1]!;
  for (let i = 0; i < data.length; i += FLOATS_IN_A_PAGE) sum += data[i]!;
  assert.ok(Number.isFinite(sum));
}

function loading({ path, weights }: Job): Trial<Model> {
  return {
    call: () => load<Model>(path, { verify: false, mmap: true }),
    check: (model) => compare(model, weights),
    consume(model) {
      for (const name in model) {
        touch(model[name]!);
        model[name]!.dispose();
      }
    },
  };
}

function reading({ path, weights }: Job): Trial<Model> {
  return {
    call: () => load<Model>(path),
    check: (model) => compare(model, weights),
    consume: (model) => Object.values(model).forEach(touch),
    tidy: dispose,
  };
}

function saving({ path, weights, options, sync = false }: Job): Trial {
  const model: Model = {};
  const fd = openSync(weights.path, "r");
  for (let i = 0; i < weights.count; i++) {
    const tensor = (model[nameOf(i)] = empty([weights.side, weights.side]));
    readSync(fd, tensor.data);
  }
  closeSync(fd);

  const write = (): Promise<void> => save(path, model, { ...options, sync });
  let extraBytes: number | undefined;
  let isChecking = false;
  return {
    // Only the first save shows its memory, since the allocator keeps what that one took.
    call: async () => (extraBytes === undefined ? void (extraBytes = await peakRise(write)) : write()),
    check: () => void (isChecking = true),
    async tidy() {
      if (isChecking) {
        const saved = await load<Model>(path);
        compare(saved, weights);
        dispose(saved);
      }
      isChecking = false;
      rmSync(path);
    },
    figures: () => ({ extraBytes: extraBytes ?? NaN }),
  };
}

function verifying({ path, weights }: Job): Trial<{ checked: number }> {
  return {
    async call() {
      using checkpoint = await open(path);
      return await checkpoint.verify();
    },
    check: ({ checked }) => assert.equal(checked, weights.count),
  };
}

function opening({ path, weights }: Job): Trial<readonly string[]> {
  const expected = Array.from({ length: weights.count }, (_, i) => nameOf(i));
  return {
    async call() {
      using checkpoint = await open(path);
      return checkpoint.names;
    },
    check: (names) => assert.deepEqual(names.toSorted(), expected),
  };
}

function compare(model: Model, { path, count, side }: Weights): void {
  assert.equal(Object.keys(model).length, count);
  const expected = Buffer.allocUnsafe(side * side * 4);
  const fd = openSync(path, "r");
  for (let i = 0; i < count; i++) {
    const { shape, dtype, data } = model[nameOf(i)] ?? assert.fail(`${nameOf(i)} is missing`);
    readSync(fd, expected);
    assert.equal(`${dtype} ${shape.join()}`, `float32 ${side},${side}`);
    assert.ok(expected.equals(new Uint8Array(data.buffer, data.byteOffset, data.byteLength)), `${nameOf(i)} differs`);
  }
  closeSync(fd);
}

/** How far the resident memory rises during `work`. */
async function peakRise(work: () => Promise<void>): Promise<number> {
  const peak = (): number => Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) * 1024;
  // This sets the peak back to the present size.
  writeFileSync("/proc/self/clear_refs", "5");
  const before = peak();
  await work();
  return peak() - before;
}
