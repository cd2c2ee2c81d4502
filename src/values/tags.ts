import { Tag } from "../protocol.js";

/** The tag of each field of a Python object that is not null. Its state may be anything. */
export const OBJECT_TAGS = { args: Tag.tuple, kwargs: Tag.dict, state: undefined, items: Tag.list, entries: Tag.dict };

export type Wire = null | boolean | number | bigint | string | Uint8Array | Wire[];

/** Gives an array that is to be filled. One that grows by pushing is copied on the way, and by leaps becomes a dictionary. */
export function newArray<Item>(length: number): Item[] {
  // oxlint-disable-next-line unicorn/no-new-array -- see above
  return new Array<Item>(length);
}
