import { checkCount, checkFlag, invalidArgument } from "../../arguments.js";
import { snapshotKeywords } from "../../bridge/calls/keywords.js";
import { type CallOptions, checkCallOptions, checkDelay } from "../../bridge/calls/options.js";

/** The options of one item. */
export type BatchItemOptions = Pick<CallOptions, "signal" | "timeout" | "priority" | "retries">;

/** `timeout`, `priority` and `retries` are each item's, unless the item has its own. */
export interface BatchOptions extends Pick<CallOptions, "kwargs" | "arrays" | "timeout" | "priority" | "retries"> {
  /** The most items in a batch. The default is 32. */
  maxSize?: number | undefined;
  /**
   * While one batch runs, two or more items may keep a free worker waiting for this many milliseconds, for their batch to
   * fill. The default is 0. A lone item never waits.
   */
  maxWait?: number | undefined;
  /**
   * `false` sends tensors in a list, whatever their shapes. By default they are stacked, unless the function's parameter
   * is annotated as a list.
   */
  stack?: boolean | undefined;
  /** `"value"` converts the batch's result as `py.value` does, before it is split. */
  result?: "value" | undefined;
}

const ITEM_OPTIONS = ["signal", "timeout", "priority", "retries"];
const BATCH_OPTIONS = ["maxSize", "maxWait", "stack", "kwargs", "arrays", "result", "timeout", "priority", "retries"];

export interface BatchSettings {
  maxSize: number;
  maxWait: number;
  stack: boolean | undefined;
  /** The options of each batch's call. */
  call: CallOptions;
  item: BatchItemOptions;
}

export function readBatchOptions(options: BatchOptions): BatchSettings {
  checkCallOptions(options, BATCH_OPTIONS);
  const { maxSize = 32, maxWait = 0, stack, kwargs, arrays, result, timeout, priority, retries } = options;
  checkCount("maxSize", maxSize, 1);
  checkDelay("maxWait", maxWait);
  checkFlag("stack", stack, true);
  if (result !== undefined && result !== "value") throw invalidArgument("result", '"value"', result);
  const call = { kwargs: kwargs && snapshotKeywords(kwargs), arrays, result };
  return { maxSize, maxWait, stack, call, item: { signal: undefined, timeout, priority, retries } };
}

/** Gives the options as they are now. A number is the index that an array's `map` passes. */
export function readItemOptions(
  options: BatchItemOptions | number | undefined,
  defaults: BatchItemOptions,
): BatchItemOptions {
  if (options === undefined || typeof options === "number") return defaults;
  checkCallOptions(options, ITEM_OPTIONS);
  const { signal, timeout = defaults.timeout, priority = defaults.priority, retries = defaults.retries } = options;
  return { signal, timeout, priority, retries };
}
