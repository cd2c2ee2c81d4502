import { types } from "node:util";
import { invalidArgument } from "../../arguments.js";
import { TensorspanError } from "../../errors.js";
import { dispose } from "../../tensor/index.js";
import { currentScope, disposablesIn } from "../../tensor/internal.js";
import { Failure } from "../calls/failure.js";
import { watchLimits } from "../calls/limits.js";
import { type CallOptions, checkCallOptions } from "../calls/options.js";
import { memberOf } from "../handles/proxy.js";
import { type Caller, referenceCount } from "../handles/reference.js";
import { Block, type BlockOptions } from "./block.js";
import { KeptExceptions } from "./kept-exceptions.js";

type Body = (value: unknown) => unknown;
type Limits = Pick<CallOptions, "signal" | "timeout">;

/** Does the work of `py.with`. */
export async function runWith(
  caller: Pick<Caller, "call">,
  manager: unknown,
  body: Body,
  limits: Limits = {},
): Promise<unknown> {
  const block = new Block();
  const earlierReferences = referenceCount();
  const promised = types.isPromise(manager) ? manager : undefined;
  let unwatch: (() => void) | undefined;
  try {
    markUsed(manager);
    if (typeof body !== "function" || memberOf(body)) throw invalidArgument("the block", "a function", body);
    checkCallOptions(limits, ["signal", "timeout"]);
    limits.signal?.throwIfAborted();
    unwatch = watchLimits("py.with", limits, (failure) => block.fail(failure));
    const subject = promised ? await Promise.race([promised, block.failed]) : manager;
    if (block.failure) throw block.failure.error;
    if (!memberOf(subject))
      throw invalidArgument("the manager", "a handle, a member or a promise of a handle", subject);
    return await enter(caller, subject, body, block);
  } finally {
    unwatch?.();
    block.end();
    const release = (handle: unknown): void => {
      // A promise may also give a handle that the program had before, and goes on using.
      if ((memberOf(handle)?.reference.serial ?? 0) > earlierReferences) dispose(handle);
    };
    promised?.then(release, () => {});
  }
}

/** `using` must not complain of a manager that `py.with` was given, or has entered. */
function markUsed(handle: unknown): void {
  const member = memberOf(handle);
  if (member) member.reference.isUnusedManager = false;
}

async function enter(caller: Pick<Caller, "call">, manager: unknown, body: Body, block: Block): Promise<unknown> {
  let outcome: { result: unknown } | { thrown: unknown } | undefined;

  async function runBody(value: unknown): Promise<void> {
    markUsed(value);
    const held = disposablesIn(value);
    for (const item of held) currentScope()?.track(item);
    try {
      outcome = { result: await block.run(() => body(value)) };
    } catch (thrown) {
      outcome = { thrown };
    }
    // A block with no parameter has no way to dispose the value.
    if (body.length > 0 || held.length === 0) return;
    const returned = new Set(disposablesIn(outcome));
    dispose(held.filter((item) => !returned.has(item)));
  }

  /** Answers as "@with" in protocol/README.md expects. */
  async function answer(value: unknown): Promise<unknown> {
    if (block.failure) dispose(value);
    else await Promise.race([runBody(value), block.failed]);
    if (block.failure || !outcome) return false;
    if ("result" in outcome) return true;
    const exception = KeptExceptions.handleOf(block.worker, outcome.thrown);
    if (exception) return exception;
    throw outcome.thrown;
  }

  const options: BlockOptions = { signal: block.signal, opens: block };
  let wasHandled: unknown;
  try {
    wasHandled = await caller.call("@with", [manager, answer], options);
  } catch (error) {
    block.fail(new Failure(error, false));
    throw error;
  }
  if (!outcome) {
    block.fail(new Failure(new TensorspanError("ERR_ABORTED", "The manager has ended this call's py.with block.")));
    return undefined;
  }
  if ("result" in outcome) return outcome.result;
  if (wasHandled) return undefined;
  throw outcome.thrown;
}
