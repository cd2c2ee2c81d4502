/** The first element of each array on the wire: see "Values" in protocol/README.md. */
export const Tag = {
  list: 0,
  tuple: 1,
  dict: 2,
  set: 3,
  namedTuple: 4,
  bigInt: 5,
  float: 6,
  utf16: 7,
  tensor: 8,
  handle: 9,
  function: 10,
  composite: 11,
  object: 12,
} as const;

/** The tag of each field of a Python object that is not null. Its state may be anything. */
export const OBJECT_TAGS = { args: Tag.tuple, kwargs: Tag.dict, state: undefined, items: Tag.list, entries: Tag.dict };

export const MAX_DEPTH = 200;

/** For one message. Much more would exhaust V8's heap, which ends the process. */
export const MAX_ITEMS = 2 ** 25;
/** What a container counts for, besides its contents. */
export const CONTAINER_ITEMS = 8;
export const MAX_BYTES = 2 ** 30;

export type Wire = null | boolean | number | bigint | string | Uint8Array | Wire[];
