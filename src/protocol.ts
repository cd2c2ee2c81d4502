// The constants of protocol/README.md. scripts/protocol.ts writes this file from protocol/constants.json.

/** The version of the protocol, which both sides check. */
export const VERSION = 2;

/** The most bytes in one frame, apart from its tensors' memory. */
export const MAX_FRAME_BYTES = 1073741824;

/** The deepest nesting of containers in a value. */
export const MAX_DEPTH = 200;

/** The most values in one message. Many more would exhaust V8's heap. */
export const MAX_VALUES = 33554432;

/** How many values a container counts as, besides its contents. */
export const CONTAINER_VALUES = 8;

/** A list of so many texts or like dicts is written as texts or rows. */
export const LONG_LIST_ITEMS = 8;

/** A binary of so many bytes travels as a tensor. */
export const LARGE_BINARY_BYTES = 65536;

/** A worker waits once so many bytes of LOGs are without credit. */
export const LOG_WINDOW_BYTES = 1048576;

/** Records may share a part of so many values any number of times. */
export const SMALL_PART_VALUES = 256;

/** The most values that larger shared parts may add to a result. */
export const MAX_REPEATED_VALUES = 4194304;

/** The kind of a message. */
export const Kind = {
  hello: 0,
  call: 1,
  result: 2,
  error: 3,
  done: 4,
  release: 5,
  callback: 6,
  memory: 7,
  log: 8,
} as const;

/** The positions of the fields that every message starts with. */
export const MessageField = {
  kind: 0,
  id: 1,
  references: 2,
} as const;

/** The positions of the fields of HELLO. */
export const HelloField = {
  version: 3,
  arrays: 4,
  sharedAllocator: 5,
  logs: 6,
} as const;

/** The positions of the fields of CALL. */
export const CallField = {
  within: 3,
  target: 4,
  args: 5,
  kwargs: 6,
  arrays: 7,
  form: 8,
  mayCancel: 9,
  follows: 10,
} as const;

/** The position of the field of RESULT. */
export const ResultField = {
  value: 3,
} as const;

/** The positions of the fields of an ERROR from the worker. */
export const WorkerErrorField = {
  code: 3,
  text: 4,
  type: 5,
  traceback: 6,
  missing: 7,
  details: 8,
  exception: 9,
} as const;

/** The positions of the fields of an ERROR from the host. */
export const HostErrorField = {
  text: 3,
  stack: 4,
} as const;

/** The position of the field of RELEASE. */
export const ReleaseField = {
  released: 3,
} as const;

/** The positions of the fields of CALLBACK. */
export const CallbackField = {
  reference: 3,
  args: 4,
} as const;

/** The position of the field of MEMORY. */
export const MemoryField = {
  bytes: 3,
} as const;

/** The positions of the fields of LOG. */
export const LogField = {
  record: 3,
  extra: 4,
} as const;

/** The kind of a control message. */
export const Control = {
  cancel: 0,
  forget: 1,
  shutdown: 2,
  logCredit: 3,
  leave: 4,
} as const;

/** The positions of the numbers in a worker's status. */
export const StatusField = {
  running: 0,
  cancelsSent: 1,
  lastStarted: 2,
} as const;

/** The first element of each array that encodes a value. */
export const Tag = {
  list: 0,
  tuple: 1,
  dict: 2,
  set: 3,
  floats: 4,
  bigInt: 5,
  float: 6,
  utf16: 7,
  tensor: 8,
  handle: 9,
  function: 10,
  composite: 11,
  object: 12,
  undefined: 13,
  date: 14,
  text: 15,
  slice: 16,
  ellipsis: 17,
  classes: 18,
  instance: 19,
  record: 20,
  kept: 21,
  iterator: 22,
  table: 23,
  rows: 24,
  texts: 25,
  bytes: 26,
  shared: 27,
  origin: 28,
} as const;

/** How a handle's object can be iterated. */
export const Iterability = {
  none: 0,
  iterable: 1,
  iterator: 2,
} as const;

/** The kind of a ZeroMQ message between a host and a remote server. */
export const Part = {
  open: 0,
  frame: 1,
  data: 2,
  credit: 3,
  abandon: 4,
  control: 5,
  probe: 6,
  bye: 7,
} as const;
