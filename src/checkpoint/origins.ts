// The origin of a value in a file is a packed record, which native/core/value/origin.h describes. A loaded value has the
// one that it came with. One that a worker returned gets it from its class, where a file can hold that.
import { lengthen } from "../codec/long-lists.js";
import { Tag } from "../protocol.js";
import { pack, unpack } from "../values/msgpack.js";
import { type Instance, wrappersOf } from "../values/origin.js";
import type { Wire } from "../values/tags.js";

const KEPT_CLASSES =
  /^(?:collections:(?:OrderedDict|Counter|defaultdict)|builtins:(?:frozenset|bytearray)|torch:Size|numpy:(?:bool_?|u?int\d+|float(?:16|32|64)|str_|bytes_))$/;
const NAMESPACES = new Set(["argparse:Namespace", "types:SimpleNamespace"]);

function recordOf(name: string, args: Wire[] | null, state: Wire = null): Wire {
  const dotted = name.replace(":", ".").replace("numpy.bool_", "numpy.bool");
  return [Tag.object, dotted, false, args && [Tag.tuple, ...args], null, state, null, null];
}

/** Rewrites part of an instance's attributes for a file. `classes` are the rows of their table. */
function forFile(wire: Wire, classes: Wire[][]): Wire {
  if (!Array.isArray(wire)) return wire;
  const [tag, ...parts] = lengthen(wire);
  if (tag !== Tag.instance) return [tag!, ...parts.map((part) => forFile(part, classes))];
  const nameAt = (index: Wire | undefined): string => classes[Number(index)]![0] as string;
  const name = nameAt(parts[0]);
  if (name === "builtins:type") return recordOf(nameAt(parts[2]), null);
  const inner = forFile(parts[2]!, classes);
  return KEPT_CLASSES.test(name) ? [Tag.origin, pack(recordOf(name, [])), inner] : inner;
}

function attributeOf({ attributes }: Instance, name: string): Wire | undefined {
  if (!Buffer.isBuffer(attributes)) return undefined;
  const whole = unpack(attributes) as Wire[];
  const [classes, state] = whole[0] === Tag.classes ? [whole[1] as Wire[][], whole[2]] : [[], whole];
  // The state of a dict is a tuple, whose first item has its attributes.
  const dict = Array.isArray(state) && Array.isArray(state[1]) ? state[1] : [];
  const at = dict.findIndex((key, index) => index % 2 === 1 && key === name);
  return at < 0 ? undefined : forFile(dict[at + 1]!, classes);
}

function originOfInstance(instance: Instance): Buffer | null {
  const { name } = instance.type;
  if (!KEPT_CLASSES.test(name)) return null;
  const [factory, versions] = [attributeOf(instance, "default_factory"), attributeOf(instance, "_metadata")];
  return pack(recordOf(name, factory ? [factory] : [], versions ? [Tag.dict, "_metadata", versions] : null));
}

/** All of a message's instances of one class share an `Instance`, unless they have attributes. */
const known = new WeakMap<Instance, Buffer | null>();

export function packedOriginOf(value: unknown): Buffer | null {
  const wrapper = wrappersOf(value)?.findLast((each) => !("original" in each));
  if (!wrapper || "original" in wrapper) return null;
  if ("saved" in wrapper) return wrapper.saved;
  if (!known.has(wrapper)) known.set(wrapper, originOfInstance(wrapper));
  return known.get(wrapper) ?? null;
}

/** The name of the class, if `value` has the attributes of a namespace that a worker returned. */
export function namespaceOf(value: object): string | undefined {
  const wrapper = wrappersOf(value)?.[0];
  return wrapper && "type" in wrapper && NAMESPACES.has(wrapper.type.name)
    ? wrapper.type.name.replace(":", ".")
    : undefined;
}
