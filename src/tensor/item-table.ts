import type { Items } from "../native/checkpoint.js";
import type { TensorId } from "../native/ids.js";
import { Tag } from "../protocol.js";
import { pack } from "../values/msgpack.js";
import type { Wire } from "../values/tags.js";
import type { ItemDescription } from "./composite.js";

/** An item table builds the addon's `Items`. The tensors must stay reachable until it has been given them. */
export class ItemTable<P> {
  readonly #idOf: (part: P) => TensorId;
  readonly #parts: TensorId[] = [];
  readonly #described: Wire[] = [];

  constructor(idOf: (part: P) => TensorId) {
    this.#idOf = idOf;
  }

  describe(slot: number, { layout, dtype, shape, parts }: ItemDescription<P>, attributes: Wire): void {
    const fields: Wire[] = [Tag.list, slot, layout, dtype, [Tag.list, ...shape.map(BigInt)], attributes];
    for (const { role, type, tensor } of parts) fields.push(role, type, this.#parts.push(this.#idOf(tensor)) - 1);
    this.#described.push(fields);
  }

  pack(slots: readonly TensorId[]): Items {
    return [new Float64Array(slots.concat(this.#parts)), pack([Tag.list, slots.length, ...this.#described])];
  }
}

/** Makes a table of this one item, without its attributes. */
export function toItem<P>(description: ItemDescription<P>, idOf: (part: P) => TensorId): Items {
  const table = new ItemTable(idOf);
  table.describe(0, description, null);
  return table.pack([0]);
}
