import { Tag } from "../protocol.js";

/** The tag of each field of a Python object that is not null. Its state may be anything. */
export const OBJECT_TAGS = { args: Tag.tuple, kwargs: Tag.dict, state: undefined, items: Tag.list, entries: Tag.dict };

export type Wire = null | boolean | number | bigint | string | Uint8Array | Wire[];
