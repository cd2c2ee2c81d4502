import { decode } from "../codec/decode.js";
import type { Referents } from "../codec/referents.js";
import { addon } from "../native/addon.js";
import type { Loaded } from "../native/checkpoint.js";
import { Tag } from "../protocol.js";
import type { Tensor } from "../tensor/index.js";
import { adopt, assemble, type Composite, type Description, type Scope } from "../tensor/internal.js";
import { unpack } from "../values/msgpack.js";
import { rememberIfDense } from "./attributes.js";
import { checkRoomForText, isText, rememberString, toTextArray } from "./text-arrays.js";

type Described = [number, string, string, number[], Description["attributes"], ...(string | number)[]];

const absent = (): undefined => undefined;

export function decodeWire<T>(wire: unknown, name: string, tensor: Referents["tensor"] = absent): T {
  return decode(wire, { tensor, handle: absent, function: absent, kept: absent }, name, "load") as T;
}

/** A value from the core that has no tensors. */
export function decodeData<T>(packed: Buffer, name: string): T {
  return decodeWire(unpack(packed), name);
}

/** Notes which strings of the outer dict were arrays of rank 0, so that saving the dict keeps them as arrays. */
function rememberStrings(wire: unknown, dict: object, texts: ReadonlyMap<number, Description>): void {
  if (!Array.isArray(wire) || wire[0] !== Tag.dict) return;
  for (let at = 1; at < wire.length; at += 2) {
    const child: unknown = wire[at + 1];
    const text = Array.isArray(child) && child[0] === Tag.tensor ? texts.get(Number(child[1])) : undefined;
    if (text?.shape.length === 0) rememberString(dict, wire[at], text);
  }
}

/** Adopts every tensor into `scope`, or on failure none. */
export function decodeLoaded<T>({ wire, firstId, count }: Loaded, scope: Scope | undefined): T {
  const tensors: Tensor[] = [];
  const composites = new Map<number, Composite<Tensor>>();
  try {
    for (let slot = 0; slot < count; slot++) tensors.push(adopt(firstId + slot));
    // See `Loaded`.
    const [, root, ...descriptions] = unpack(wire) as unknown[];
    const texts = new Map<number, Description>();
    for (const each of descriptions) {
      const [slot, layout, dtype, shape, attributes, ...rest] = decodeWire<Described>(each, "attributes");
      const parts: Description["parts"] = [];
      for (let i = 0; i < rest.length; i += 3) {
        parts.push({ role: String(rest[i]), type: String(rest[i + 1]), tensor: tensors[Number(rest[i + 2])]! });
      }
      const description = { layout, dtype, shape, attributes, parts };
      if (isText(description)) texts.set(slot, description);
      else if (!rememberIfDense(description)) composites.set(slot, assemble(description));
    }
    checkRoomForText([...texts.values()]);
    // Decoding only puts an array of text in its place.
    for (const [slot, text] of texts) composites.set(slot, toTextArray(text) as unknown as Composite<Tensor>);
    const value = decodeWire<T>(root, "value", (slot) => composites.get(slot) ?? tensors[slot]);
    if (texts.size > 0) rememberStrings(root, value as object, texts);
    if (scope) for (const tensor of tensors) if (!tensor.isDisposed) scope.track(tensor);
    return value;
  } catch (error) {
    for (const tensor of tensors) tensor.dispose();
    for (let slot = tensors.length; slot < count; slot++) addon.tensorRelease(firstId + slot);
    throw error;
  }
}
