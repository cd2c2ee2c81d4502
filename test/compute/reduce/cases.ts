// These are seeded cases, each judged in Python by oracle.py.
import { cat, rand, randn, scope, stack, tensor } from "../../../src/tensor/index.js";
import { dtypeTable } from "../../../src/tensor/dtype.js";
import { digest, Random } from "../support.js";

const named = (...kinds) => dtypeTable.filter(({ kind }) => kinds.includes(kind)).map(({ name }) => name);
const integers = named("signed", "unsigned");
// The oracle's values have either sign, and NumPy cannot take the narrow complex types apart.
const floats = named("float").filter((name) => !name.endsWith("fnu"));
const ordered = [...named("bool"), ...integers, ...floats];
const all = [...ordered, "complex64", "complex128"];

// Around the vectors' widths, and past the blocks, tiles and chunks into which work is cut.
const LENGTHS = [1, 1, 2, 3, 5, 8, 15, 16, 17, 33, 64, 67, 129, 300];
const LARGE = [[70001], [3, 40000], [40000, 3], [300, 517], [2100, 19], [9, 2100], [5, 131, 70], [4200, 16]];

class Draws extends Random {
  constructor(
    public lib,
    seed,
  ) {
    super(seed);
  }

  shuffled(count) {
    const list = [];
    for (let i = 0; i < count; i++) list.splice(this.below(i + 1), 0, i);
    return list;
  }

  /** Gives the same position, counted from either end. */
  signed(index, count) {
    return index - this.below(2) * count;
  }

  dims(lowestRank) {
    if (this.below(5) === 0) return this.pick(LARGE);
    let room = 6000;
    return Array.from({ length: lowestRank + this.below(6 - lowestRank) }, () => {
      const length = this.below(40) === 0 ? 0 : this.pick(LENGTHS.filter((each) => each <= room));
      room /= length || 1;
      return length;
    });
  }

  /** The input is contiguous, or has dims that are permuted, skip, run backwards or are broadcast. */
  async input(dtype, shape) {
    const make = (dims) => this.lib.make(dtype, dims, this.below(1e9), this.pick(["plain", "ties", "special"]));
    if (this.below(3) === 0) return await make(shape);
    const order = this.shuffled(shape.length);
    const steps = shape.map(() => this.pick([1, 1, 1, 1, 1, 2, -1, 0]));
    const base = await make(order.map((dim) => (steps[dim] === 0 ? 1 : shape[dim] * Math.abs(steps[dim]))));
    return base
      .permute(shape.map((_, dim) => order.indexOf(dim)))
      .slice(...steps.map((step) => [null, null, step || 1]))
      .broadcastTo(shape);
  }
}

const properties = {
  async reductions(draws, note) {
    const dtype = draws.pick(draws.below(2) ? all : ["float32", "float32", "float64"]);
    const x = note(await draws.input(dtype, draws.dims(0)));
    const list = draws.shuffled(x.rank).slice(0, draws.below(x.rank + 1));
    const signed = list.map((dim) => draws.signed(dim, x.rank));
    const dims = note(draws.pick([undefined, signed, signed[0], signed[0]]));
    const keepDim = draws.below(2) === 0;
    const isEmpty = [dims ?? [...x.shape.keys()]].flat().some((dim) => x.shape.at(dim) === 0);
    const names = ["sum", "mean", ...(isEmpty || !ordered.includes(dtype) ? [] : ["min", "max", "argmin", "argmax"])];
    for (const name of names) await draws.lib.check_reduction(note(name), x, dims, keepDim, x[name](dims, { keepDim }));
  },

  async softmax(draws, note) {
    const x = note(await draws.input(draws.pick(draws.below(2) ? floats : ["float32", "float64"]), draws.dims(1)));
    const dim = note(draws.signed(draws.below(x.rank), x.rank));
    await draws.lib.check_softmax(x, dim, x.softmax(dim));
  },

  async topk(draws, note) {
    const x = note(await draws.input(draws.pick(ordered), draws.dims(1)));
    const dim = draws.signed(draws.below(x.rank), x.rank);
    const length = x.shape.at(dim);
    const k = note(Math.min(length, draws.pick([0, 1, 2, 5, length, draws.below(length)])));
    const options = note({ dim, largest: draws.below(2) === 0 });
    const { values, indices } = x.topk(k, options);
    await draws.lib.check_topk(x, k, dim, options.largest, values, indices);
  },

  async indexSelect(draws, note) {
    const x = note(await draws.input(draws.pick(all), draws.dims(1)));
    const dim = note(draws.signed(draws.below(x.rank), x.rank));
    const length = x.shape.at(dim);
    const dtype = draws.pick(integers);
    const list = Array.from({ length: length && draws.pick([0, 2, 6, 12]) }, () => {
      const index = draws.below(Math.min(length, 127));
      return dtype.startsWith("u") || draws.below(2) ? index : -1 - index;
    });
    const flat = tensor(list, { dtype });
    const forms = [list, Int32Array.from(list), flat, flat.reshape([list.length / 2, 2]).t()];
    const indices = note(draws.pick(list.length > 0 ? [...forms, flat.get(0)] : forms));
    await draws.lib.check_index_select(x, dim, indices, x.indexSelect(dim, indices));
  },

  async join(draws, note) {
    const name = note(draws.pick(["cat", "stack"]));
    const dtype = draws.pick(all);
    const shape = draws.dims(name === "cat" ? 1 : 0);
    const rank = shape.length + (name === "stack" ? 1 : 0);
    const dim = note(draws.signed(draws.below(rank), rank));
    const parts = [];
    for (let left = 1 + draws.below(3); left > 0; left--) {
      const own = name === "cat" && draws.below(2) ? shape.with(dim, draws.below(4)) : shape;
      parts.push(note(await draws.input(dtype, own)));
    }
    await draws.lib.check_join(name, parts, dim, { cat, stack }[name](parts, dim));
  },
};

const drawsOf = (lib, seed) => new Draws(lib, Math.imul(seed + 1, 0x9e3779b1));

/** Runs one case, as a round of `testProperty`. */
export function runCase(lib, name, seed) {
  return properties[name](drawsOf(lib, seed), (value) => value);
}

/** Rejects at the first case that fails, with its seed and what it drew. */
export async function checkProperty(lib, name, count) {
  for (let seed = 0; seed < count; seed++) {
    const notes = [];
    const note = (value) => {
      notes.push(value?.strides ? { dtype: value.dtype, shape: value.shape, strides: value.strides } : value);
      return value;
    };
    try {
      await scope(() => properties[name](drawsOf(lib, seed), note));
    } catch (cause) {
      throw new Error(`${name}, seed ${seed}: ${JSON.stringify(notes)}: ${cause.message}`, { cause });
    }
  }
  return count;
}

export function randomDigest() {
  const options = ["bfloat16", "float16", "float32", "float64"].map((dtype) => ({ dtype, seed: 5 }));
  return scope(() => digest(options.flatMap((each) => [rand([70001], each), randn([70001], each)])));
}
