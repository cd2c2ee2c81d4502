import { createHash } from "node:crypto";
import { type DType, tensor } from "../../src/tensor/index.js";
import { capabilities, setThreads } from "../../src/tensor/compute/capabilities.js";

/** This class makes seeded choices for property tests. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = seed;
  }

  /** Draws a number from 0 up to 1. */
  next() {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return this.#state / 2 ** 32;
  }

  below(limit) {
    return Math.floor(this.next() * limit);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /** Draws a shape of rank 0 to 4, now and then empty, with a dim that leaves a tail after every vector width. */
  shape() {
    const shape = Array.from({ length: this.below(5) }, () => (this.below(20) === 0 ? 0 : 1 + this.below(3)));
    return shape.length === 0 ? shape : shape.with(this.below(shape.length), this.pick([1, 5, 17, 67, 131]));
  }

  /** Draws small values, with the dtype's awkward ones among them. */
  values(dtype: DType, count) {
    if (dtype.includes("float")) {
      const awkward = [0, -0, 1, -1, NaN, Infinity, -Infinity, 1e-40, 3e38];
      const draw = () => (this.below(10) === 0 ? this.pick(awkward) : this.next() * 12 - 6);
      return tensor(Float64Array.from({ length: count }, draw)).astype(dtype);
    }
    const top = 1n << BigInt(Number(/\d+/.exec(dtype)?.[0] ?? 1) - 1);
    const awkward = [0n, 1n, -1n, top, top - 1n];
    const draw = () => (this.below(5) === 0 ? this.pick(awkward) : BigInt(this.below(200) - 100));
    return tensor(BigInt64Array.from({ length: count }, dtype === "bool" ? () => BigInt(this.below(2)) : draw)).astype(
      dtype,
    );
  }

  /** The tensor is contiguous half of the time, and otherwise with its dims in any order, with gaps, or backwards. */
  tensor(dtype: DType, shape) {
    const isPlain = this.below(2) === 0;
    const order: number[] = [];
    for (const dim of shape.keys()) order.splice(isPlain ? dim : this.below(dim + 1), 0, dim);
    const steps = order.map(() => (isPlain ? 1 : this.pick([1, 1, 2, -1])));
    const stored = order.map((dim, i) => shape[dim] * Math.abs(steps[i]));
    const size = stored.reduce((product, length) => product * length, 1);
    return this.values(dtype, size)
      .reshape(stored)
      .slice(...steps.map((step) => [null, null, step] as const))
      .permute(shape.map((_, dim) => order.indexOf(dim)));
  }
}

export function digest(tensors) {
  return tensors.reduce((hash, { data }) => hash.update(data), createHash("sha256")).digest("hex");
}

/** Gives what `compute` returns with each number of threads. */
export function withThreads(counts, compute) {
  const { threads } = capabilities();
  try {
    return counts.map((count) => {
      setThreads(count);
      return compute();
    });
  } finally {
    setThreads(threads);
  }
}
