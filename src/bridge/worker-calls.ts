// The interface through which the layers above call one worker. `Session` implements it.
import type { Scope } from "../tensor/internal.js";
import type { Trace } from "./calls/diagnostics.js";
import type { EndReason } from "./calls/errors.js";
import type { RequestOptions } from "./calls/options.js";
import type { Caller, Member } from "./handles/reference.js";
import type { Call } from "./messages.js";
import type { Outgoing } from "./outgoing.js";

/** A call that a worker is to answer. */
export interface PendingCall {
  /** Errors name the call by this target. */
  target: string | Member;
  options: RequestOptions | undefined;
  /** The handles in the call must belong to this caller. Those in its result, and in its callbacks' arguments, will. */
  caller: Caller;
  /** The scope that gets the result's tensors and handles. */
  scope: Scope | undefined;
  trace: Trace | undefined;
  /** The id of the callback that the call runs inside, if any. The session sets it. */
  within?: number;
  /** Gets the result or a `Failure`, unless the call has been cancelled. */
  resolve(outcome: unknown): void;
  /** Runs when the worker answers the call after a cancel. A cancelled call keeps Node alive only if it has this. */
  onCancelAnswered: (() => void) | undefined;
  /** Whether the pool has recalled the call, so that the worker answers without running it. */
  isRecalled?: boolean;
}

/** Makes the message for a call, and gathers its tensors and references in `outgoing`. */
export type EncodeCall = (outgoing: Outgoing, id: number) => Call;

export interface WorkerCalls extends Caller {
  /** Why the worker takes no more calls. It is undefined until then. */
  readonly endReason: EndReason | undefined;
  /** Whether the worker has lately done nothing but wait for a callback. */
  readonly isStalled: boolean;
  /** Resolves once the worker takes no more calls, and its pending calls have failed. */
  readonly ended: Promise<EndReason>;
  /** Makes a call and watches its signal and timeout. `caller` is as in `PendingCall`, and by default is this object. */
  call(target: string | Member, args: readonly unknown[], options?: RequestOptions, caller?: Caller): Promise<unknown>;
  /** Sends a call and returns its id. It watches no signal or timeout, and throws only when nothing was sent. */
  submit(call: PendingCall, encode: EncodeCall): number;
  /** Asks the worker to stop a call, whose `resolve` will then not run. */
  cancel(id: number): void;
  /** Whether the worker has yet to start a call that was made outside any callback. Of a dead worker, that is final. */
  wasQueued(id: number): boolean;
  /** Whether any call has the worker's main thread now. */
  readonly isRunningCall: boolean;
  /** The id of this worker's innermost callback that the current code runs inside, or 0. */
  enclosingCallback(): number;
  /** Runs `action` as if inside the worker's latest running callback, so that its calls do not wait for that callback. */
  insideLatestCallback<Result>(action: () => Result): Result;
}
