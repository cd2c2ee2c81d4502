// Arrays of text load as nested arrays of strings or Buffers. native/core/item/text_array.h describes their parts.
import { noteValue } from "../codec/containers.js";
import { TensorspanError } from "../errors.js";
import { nodeV8 } from "../on-use.js";
import type { Tensor } from "../tensor/index.js";
import { type Description, snapshot } from "../tensor/internal.js";
import { formatDims, sizeOf } from "../tensor/shape.js";
import { Marked } from "../values/origin.js";

/** An array of text, or at rank 0 its one element. Byte strings are Buffers. */
export type TextArray = string | Buffer | TextArray[];

/** What a file had beyond the elements. */
interface Origin {
  isBytes: boolean;
  shape: readonly number[];
  attributes: Readonly<Record<string, unknown>>;
}

const LAYOUT = "text";
const DTYPES = new Set<string | null>(["str", "bytes", "object"]);
const MAX_RANK = 64;
/** V8 ends the process, and throws nothing, when an array grows much past this length. */
const LONGEST_ARRAY = 100_000_000;
/** These are about the bytes of V8's heap that each takes, beside its contents. */
const COSTS = { array: 64, string: 24, buffer: 128 };
const POINTS_AT_ONCE = 4096;

const origins = new WeakMap<object, Origin>();

/** A string cannot be the key of a WeakMap, so its container has this mark for it. */
class LoadedString extends Marked {
  readonly origin: Origin;

  constructor(text: string, origin: Origin) {
    super(text, false, []);
    this.origin = origin;
  }
}

export function isText({ layout, dtype }: { layout: string; dtype: string | null }): boolean {
  return layout === LAYOUT && DTYPES.has(dtype);
}

function originOf({ dtype, shape, attributes, parts }: Description): Origin {
  const width = parts.length === 1 ? parts[0]!.tensor.shape[1] : 0;
  return { isBytes: dtype === "bytes", shape, attributes: { ...(attributes as object), width } };
}

function heapNeededBy({ dtype, shape, parts }: Description): number {
  let [arrays, level] = [0, 1];
  for (const dim of shape) [arrays, level] = [arrays + level, level * dim];
  const elements = dtype === "bytes" ? level * COSTS.buffer : level * COSTS.string + parts[0]!.tensor.size;
  return shape.some((dim) => dim > LONGEST_ARRAY) ? Infinity : arrays * COSTS.array + elements;
}

/** Running out of heap would end the process. */
export function checkRoomForText(arrays: readonly Description[]): void {
  let room = arrays.length > 0 ? nodeV8().getHeapStatistics().total_available_size / 2 : 0;
  const tooMuch = arrays.find((array) => (room -= heapNeededBy(array)) < 0);
  if (!tooMuch) return;
  throw new TensorspanError(
    "ERR_OUT_OF_MEMORY",
    `Cannot load the text array ${tooMuch.dtype}${formatDims(tooMuch.shape)}: JavaScript's heap has no room for it. ` +
      "Use open() to read the other arrays, or raise Node's --max-old-space-size.",
  );
}

function toText(points: Uint32Array): string {
  let text = "";
  for (let at = 0; at < points.length; at += POINTS_AT_ONCE) {
    text += Reflect.apply(String.fromCodePoint, undefined, points.subarray(at, at + POINTS_AT_ONCE)) as string;
  }
  return text;
}

function elementReader({ dtype, parts }: Description): (index: number) => string | Buffer {
  const { data, shape } = parts[0]!.tensor as Tensor<"uint8" | "uint32">;
  const read = (start: number, end: number): string | Buffer =>
    dtype === "bytes" ? Buffer.from(data.subarray(start, end)) : toText(data.subarray(start, end) as Uint32Array);
  const spans = (parts[1]?.tensor as Tensor<"int64"> | undefined)?.data;
  if (!spans) {
    return (index) => {
      const start = index * shape[1]!;
      let end = start + shape[1]!;
      while (end > start && data[end - 1] === 0) end--;
      return read(start, end);
    };
  }
  // The elements of an object array may all be one long string.
  const known = new Map<number, string | Buffer>();
  return (index) => {
    const [start, end] = [Number(spans[2 * index]), Number(spans[2 * index + 1])];
    if (start === end) return read(start, end);
    const element = known.get(start) ?? read(start, end);
    if (known.size < 2 ** 20) known.set(start, element);
    return element;
  };
}

/** Disposes the parts of `array`, which the core has checked. */
export function toTextArray(array: Description): TextArray {
  const read = elementReader(array);
  let next = 0;
  const nest = (dim: number): TextArray =>
    dim === array.shape.length ? read(next++) : Array.from({ length: array.shape[dim]! }, () => nest(dim + 1));
  const value = nest(0);
  if (typeof value === "object") origins.set(value, originOf(array));
  for (const { tensor } of array.parts) tensor.dispose();
  return value;
}

/** Notes that the string at `key` of `parent` was an array of rank 0. */
export function rememberString(parent: object, key: unknown, array: Description): void {
  const text: unknown = parent instanceof Map ? parent.get(key) : Reflect.get(parent, String(key));
  if (typeof text === "string") noteValue(parent, key, new LoadedString(text, originOf(array)));
}

/** Gives undefined unless `value` has a shape, and its elements are all strings or all Buffers. */
function flatten(value: unknown): { shape: number[]; elements: (string | Buffer)[] } | undefined {
  const shape: number[] = [];
  let level = [value];
  while (Array.isArray(level[0]) && shape.length < MAX_RANK) {
    const { length } = level[0] as unknown[];
    if (!level.every((row) => Array.isArray(row) && row.length === length)) return undefined;
    shape.push(length);
    level = level.flat();
  }
  const isElement = (each: unknown): boolean =>
    typeof level[0] === "string" ? typeof each === "string" : Buffer.isBuffer(each);
  const isWhole = level.length === sizeOf(shape) && level.every(isElement);
  return isWhole ? { shape, elements: level as (string | Buffer)[] } : undefined;
}

/** Describes `value` if it is an array of text. `own` takes over each new tensor. */
export function describeText(
  value: unknown,
  own: (tensor: Tensor) => Tensor,
  origin = origins.get(value as object),
): Description | undefined {
  const flat = flatten(value);
  if (!flat) return undefined;
  const { elements } = flat;
  // An empty array shows neither its kind nor the dims after its first 0.
  const isAsLoaded = elements.length === 0 && flat.shape.every((dim, at) => dim === origin?.shape[at]);
  const isBytes = elements.length > 0 ? typeof elements[0] !== "string" : origin?.isBytes;
  const data = new (isBytes ? Uint8Array : Uint32Array)(elements.reduce((sum, each) => sum + each.length, 0));
  const spans = new BigInt64Array(2 * elements.length);
  let end = 0;
  elements.forEach((element, index) => {
    spans[2 * index] = BigInt(end);
    if (typeof element === "string") for (const character of element) data[end++] = character.codePointAt(0)!;
    else end += element.copy(data as Uint8Array, end);
    spans[2 * index + 1] = BigInt(end);
  });
  return {
    layout: LAYOUT,
    dtype: isBytes ? "bytes" : "str",
    shape: isAsLoaded && origin ? origin.shape : flat.shape,
    attributes: origin?.attributes ?? null,
    parts: [
      { role: "data", type: "", tensor: own(snapshot(data)) },
      { role: "spans", type: "", tensor: own(own(snapshot(spans)).reshape([elements.length, 2])) },
    ],
  };
}

/** Describes what was loaded as an array of text and still is one. The core finds the other arrays by itself. */
export function describeLoadedText(value: object, own: (tensor: Tensor) => Tensor): Description | undefined {
  if (value instanceof LoadedString) return describeText(value.value, own, value.origin);
  return origins.has(value) ? describeText(value, own) : undefined;
}
