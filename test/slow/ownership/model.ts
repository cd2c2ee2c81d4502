// What docs/memory.md promises, in plain arrays that are never freed.
import { crc32 } from "node:zlib";

export function pattern(length, salt) {
  const values = new Int32Array(length);
  for (let i = 0; i < length; i++) values[i] = i + salt;
  return values;
}

/** Every `step`th element of `memory`, from `start`. Views of one memory see each other's writes. */
export class View {
  constructor(
    readonly memory: Int32Array,
    readonly isShared: boolean,
    readonly start = 0,
    readonly step = 1,
  ) {}

  get length() {
    return Math.ceil((this.memory.length - this.start) / this.step);
  }

  slice(start, step) {
    return new View(this.memory, this.isShared, this.start + start * this.step, this.step * step);
  }

  values() {
    if (this.step === 1) return this.memory.subarray(this.start);
    const values = new Int32Array(this.length);
    for (let i = 0; i < values.length; i++) values[i] = this.memory[this.start + i * this.step];
    return values;
  }

  write(salt) {
    for (let i = 0, { length } = this; i < length; i++) this.memory[this.start + i * this.step] = i + salt;
  }

  /** A result in memory of its own. */
  plus(amount) {
    const values = this.values().slice();
    for (let i = 0; i < values.length; i++) values[i] += amount;
    return new View(values, true);
  }

  /** What Node gets when Python returns this. */
  returned() {
    return this.isShared ? this : this.plus(0);
  }
}

/** What a forked child holds: the same shared memory, and one copy of each private one. */
export function inherit(views: Map<string, View>) {
  const copies = new Map(
    [...views.values()].map(({ memory, isShared }) => [memory, isShared ? memory : memory.slice()]),
  );
  return new Map([...views].map(([key, v]) => [key, new View(copies.get(v.memory)!, v.isShared, v.start, v.step)]));
}

export function digests(views: Map<string, View>) {
  return Object.fromEntries([...views].map(([key, view]) => [key, crc32(view.values())]));
}
