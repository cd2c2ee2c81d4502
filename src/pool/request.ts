import { foreignHandle } from "../bridge/call-encoder.js";
import type { Trace } from "../bridge/calls/diagnostics.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Member, Reference } from "../bridge/handles/reference.js";
import { BadValue } from "../codec/path.js";
import { TensorspanError } from "../errors.js";
import { EncodedCall } from "./encoded-call.js";
import { PoolModule } from "./module.js";
import { ObjectCopy } from "./object-copy.js";
import { partOf, type PoolRequestOptions, type Request } from "./pool-call.js";
import { PoolWorker } from "./pool-worker.js";
import type { ObjectCopier } from "./settings.js";

const ASSIGNMENTS = new Set<unknown>([
  "@setattr",
  "@setitem",
  "builtins:setattr",
  "builtins:delattr",
  "operator:setitem",
]);

function refuseModuleAssignment(target: string | Member, args: readonly unknown[]): void {
  const subject = ASSIGNMENTS.has(target) ? memberOf(args[0]) : undefined;
  if (!(subject?.reference instanceof PoolModule)) return;
  const message = `Changing ${subject.name} would reach only one of the pool's workers. Do it in the pool's setup.`;
  throw new TensorspanError("ERR_UNSUPPORTED", message);
}

/** Gives the first of the pool's living workers that keeps the original of a value, such as a tensor's autograd graph. */
function keeperOf(kept: Iterable<Reference>): PoolWorker | undefined {
  for (const { caller } of kept) {
    if (caller instanceof PoolWorker && caller.isServing) return caller;
  }
  return undefined;
}

/** The module in a target such as `"./jobs.py:predict"`. A malformed target has none, and gets its error from the worker. */
function moduleOf(target: string | Member): string | undefined {
  if (typeof target !== "string" || target.endsWith(":")) return undefined;
  return target.slice(0, Math.max(0, target.lastIndexOf(":"))) || undefined;
}

/** Encodes a call on a pool, and finds from its handles which worker must run it and what that worker needs first. */
export function prepareRequest(
  dispatcher: Caller,
  copier: ObjectCopier | undefined,
  target: string | Member,
  args: readonly unknown[],
  options: PoolRequestOptions | undefined,
  trace: Trace | undefined,
): Request {
  if (options?.partOf) {
    const { request, slot, onFailure } = options.partOf;
    return { ...partOf(request, options), slot, onFailure, trace };
  }
  refuseModuleAssignment(target, args);
  const modules = new Set<PoolModule>();
  let first: { worker: PoolWorker; member: Member } | undefined;
  let toCopy: Set<Reference> | undefined;
  const isInPool = (keeper: object): boolean => keeper instanceof PoolWorker && keeper.dispatcher === dispatcher;
  const encoded = new EncodedCall(target, args, options, isInPool, (member) => {
    const { reference } = member;
    const { caller } = reference;
    if (reference instanceof PoolModule && caller === dispatcher) return void modules.add(reference);
    if (!(caller instanceof PoolWorker) || caller.dispatcher !== dispatcher) throw foreignHandle(member);
    first ??= { worker: caller, member };
    if (caller === first.worker) return;
    if (copier) return void (toCopy ??= new Set()).add(reference);
    throw new BadValue(
      `${member.toString()} and ${first.member.toString()} are in different workers of the pool. ` +
        "Fetch the value of one, and send that.",
    );
  });
  const copies =
    toCopy &&
    copier &&
    new Map([...toCopy].map((original) => [original, new ObjectCopy(original, dispatcher, copier)]));
  const requiredWorker = first?.worker ?? keeperOf(encoded.kept);
  const hasHandles = first !== undefined;
  const targetModule = moduleOf(target);
  return {
    target,
    options,
    encoded,
    requiredWorker,
    hasHandles,
    slot: undefined,
    modules,
    targetModule,
    copies,
    trace,
  };
}
