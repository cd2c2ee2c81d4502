import { addon } from "../native/addon.js";
import type { Loaded } from "../native/checkpoint.js";
import { Tag } from "../protocol.js";
import type { Tensor } from "../tensor/index.js";
import { adopt, assemble, type Composite, type Description, type Scope } from "../tensor/internal.js";
import { unpack } from "../values/msgpack.js";
import { newArray } from "../values/tags.js";
import { aliasOf, rememberIfDense } from "./attributes.js";
import { decodePortions, decodeWire, type Tensors } from "./portions.js";
import { inRanges, type Steps } from "./steps.js";
import { checkRoomForText, isText, rememberString, toTextArray } from "./text-arrays.js";

type Described = [number, string, string, number[], Description["attributes"], ...(string | number)[]];

/** A value from the core that has no tensors. */
export function decodeData<T>(packed: Buffer, name: string): T {
  return decodeWire(unpack(packed), name);
}

/** Notes which strings of the outer dict were arrays of rank 0, so that saving the dict keeps them as arrays. */
function rememberStrings(wire: unknown[], dict: object, texts: ReadonlyMap<number, Description>): void {
  if (wire[0] !== Tag.dict) return;
  for (let at = 1; at < wire.length; at += 2) {
    const child: unknown = wire[at + 1];
    const text = Array.isArray(child) && child[0] === Tag.tensor ? texts.get(Number(child[1])) : undefined;
    if (text?.shape.length === 0) rememberString(dict, wire[at], text);
  }
}

function toDescription([, layout, dtype, shape, attributes, ...rest]: Described, tensors: Tensor[]): Description {
  const parts: Description["parts"] = [];
  for (let i = 0; i < rest.length; i += 3) {
    parts.push({ role: String(rest[i]), type: String(rest[i + 1]), tensor: tensors[Number(rest[i + 2])]! });
  }
  return { layout, dtype, shape, attributes, parts };
}

/**
 * A file may have one tensor both as a `Parameter` and as its data. An origin belongs to an object, so each further
 * origin gets a view of its own, which joins `tensors`.
 */
function mentionsOf(tensors: Tensor[], composites: ReadonlyMap<number, Composite<Tensor>>): Tensors {
  const firstOrigins = newArray<string | undefined>(tensors.length);
  const views = new Map<string, Tensor>();
  const withOrigin = (slot: number, origin: string): Tensor | undefined => {
    const tensor = tensors[slot];
    if (!tensor || (firstOrigins[slot] ??= origin) === origin) return tensor;
    const key = `${slot} ${origin}`;
    if (!views.has(key)) views.set(key, tensors[tensors.push(aliasOf(tensor)) - 1]!);
    return views.get(key);
  };
  return {
    tensor: (slot) => composites.get(slot) ?? withOrigin(slot, ""),
    savedTensor: (slot, saved) => (composites.has(slot) ? undefined : withOrigin(slot, saved.toString("latin1"))),
  };
}

function* decodeValue<T>({ value, descriptions }: Loaded, tensors: Tensor[]): Steps<T> {
  const composites = new Map<number, Composite<Tensor>>();
  const texts = new Map<number, Description>();
  const described = yield* decodePortions<Described[]>(descriptions, "attributes");
  yield* inRanges(described.length, (start, end) => {
    for (const each of described.slice(start, end)) {
      const description = toDescription(each, tensors);
      if (isText(description)) texts.set(each[0], description);
      else if (!rememberIfDense(description)) composites.set(each[0], assemble(description));
    }
  });
  const arrays = [...texts];
  checkRoomForText([...texts.values()]);
  yield* inRanges(arrays.length, (start, end) => {
    // Decoding only puts an array of text in its place.
    for (const [slot, text] of arrays.slice(start, end)) {
      composites.set(slot, toTextArray(text) as unknown as Composite<Tensor>);
    }
  });
  const wires = texts.size > 0 ? [] : undefined;
  const decoded = yield* decodePortions<T>(value, "value", mentionsOf(tensors, composites), wires);
  if (wires) rememberStrings(wires, decoded as object, texts);
  return decoded;
}

/** Adopts every tensor into `scope`, or on failure none. */
export function* decodeLoaded<T>(loaded: Loaded, scope: Scope | undefined): Steps<T> {
  const tensors: Tensor[] = [];
  // The ids from `next` up to `last` are in the table, and have no owner yet.
  let [next, last] = [1, 0];
  const adoptRange = (start: number, end: number): void => {
    next = addon.loadedTake(loaded.tensors, end - start);
    for (last = next + end - start - 1; next <= last; next++) tensors.push(adopt(next));
  };
  try {
    yield* inRanges(loaded.count, adoptRange);
    const value = yield* decodeValue<T>(loaded, tensors);
    if (scope) yield* trackAll(tensors, scope);
    return value;
  } catch (error) {
    for (; next <= last; next++) addon.tensorRelease(next);
    for (const view of tensors.splice(loaded.count)) view.dispose();
    yield* inRanges(loaded.count, (start, end) => {
      addon.loadedDrop(loaded.tensors, end - start);
      for (const tensor of tensors.slice(start, end)) tensor.dispose();
    });
    throw error;
  }
}

/** A scope that ends meanwhile takes none of the tensors, since the load has then outlived it. */
function* trackAll(tensors: Tensor[], scope: Scope): Steps {
  (scope.arriving ??= new Set()).add(tensors);
  try {
    yield* inRanges(tensors.length, (start, end) => {
      for (const tensor of tensors.slice(start, end)) if (!tensor.isDisposed) scope.track(tensor);
    });
  } finally {
    scope.arriving.delete(tensors);
  }
}
