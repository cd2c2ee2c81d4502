import { addon } from "../native/addon.js";
import type { Items } from "../native/checkpoint.js";
import type { TensorId } from "../native/ids.js";
import { pack } from "../values/msgpack.js";
import { Tag } from "../protocol.js";
import type { Wire } from "../values/tags.js";
import type { Description } from "./composite.js";
import { idOf } from "./tensor.js";

/** Builds the addon's `Items`. The tensors must stay reachable until it has been given them. */
export class ItemTable {
  readonly #parts: TensorId[] = [];
  readonly #described: Wire[] = [];

  describe(slot: number, { layout, dtype, shape, parts }: Description, attributes: Wire): void {
    const fields: Wire[] = [Tag.list, slot, layout, dtype, [Tag.list, ...shape.map(BigInt)], attributes];
    for (const { role, type, tensor } of parts) fields.push(role, type, this.#parts.push(idOf(tensor)) - 1);
    this.#described.push(fields);
  }

  pack(slots: readonly TensorId[]): Items {
    return [new Float64Array(slots.concat(this.#parts)), pack([Tag.list, slots.length, ...this.#described])];
  }
}

/** A table of this one item, without its attributes. */
export function toItem(description: Description): Items {
  const table = new ItemTable();
  table.describe(0, description, null);
  return table.pack([0]);
}

/** Throws unless the parts fit the description, and any sparse indices are in range. */
export function checkDescription(description: Description): void {
  addon.itemCheck(...toItem(description));
}
