import { messageOf, TensorspanError } from "../errors.js";
import type { ReceivedTensors } from "../native/bridge.js";
import { Kind } from "../protocol.js";
import { collectBuffersIfDue, currentScope } from "../tensor/internal.js";
import { Block } from "./blocks/block.js";
import { KeptExceptions } from "./blocks/kept-exceptions.js";
import { type CallbackAnswer, Callbacks, countOwnCall } from "./callbacks.js";
import { concludeCall } from "./calls/conclude.js";
import { startTrace, type Trace } from "./calls/diagnostics.js";
import type { EndReason } from "./calls/errors.js";
import { Failure } from "./calls/failure.js";
import { watchLimits } from "./calls/limits.js";
import type { ArrayLibrary, RequestOptions } from "./calls/options.js";
import { CancelWatchdog } from "./cancel-watchdog.js";
import { describeThrown, errorFromWorker } from "./exceptions.js";
import { HandleCollector } from "./handles/collector.js";
import { DONE } from "./handles/iterate.js";
import { type Caller, type Member, nameOfTarget } from "./handles/reference.js";
import type { StreamHost } from "./handles/stream.js";
import { Incoming } from "./incoming.js";
import type { LogReader } from "./logs.js";
import {
  type Answer,
  type Callback,
  type CallError,
  type HostMessage,
  packCancel,
  packForget,
  packLeave,
  packMessage,
  packShutdown,
  unpackMessage,
  type WorkerMessage,
} from "./messages.js";
import { Outgoing } from "./outgoing.js";
import { ENDED } from "./passed-iterables.js";
import { PendingCalls } from "./pending-calls.js";
import { StallWatch } from "./stall-watch.js";
import type { Status } from "./status.js";
import type { Receiver, Transport } from "./transport.js";
import type { PendingCall, WorkerCalls } from "./worker-calls.js";

/** What a session needs from the code that runs its worker. */
export interface SessionOptions {
  readonly pid: number;
  readonly transport: Transport;
  readonly status: Status;
  /** Whether the status may say that no call is running while one is. */
  readonly isStatusStale?: boolean | undefined;
  /** Milliseconds for which a cancelled call may go on before the session calls `kill`. */
  readonly gracePeriod: number;
  /** Takes the worker's log records. Without it, the worker sends none. */
  readonly logs?: LogReader | undefined;
  /** Forwards what the worker has printed so far. */
  flushOutput(): void;
  /** Ends the worker at once. `reason` completes a sentence that starts "The worker was killed by SIGKILL". */
  kill(reason: string): void;
  /** The command with which the user can install these packages for the worker. */
  installCommand(packages: string[]): string;
}

type Encode = (outgoing: Outgoing, id: number) => HostMessage;

/** The calls, callbacks and references between this process and one worker. Every call settles exactly once. */
export class Session implements WorkerCalls, Receiver, StreamHost {
  readonly ended: Promise<EndReason>;
  readonly #options: SessionOptions;
  readonly #transport: Transport;
  readonly #pending: PendingCalls;
  readonly #watchdog: CancelWatchdog;
  readonly #stallWatch: StallWatch;
  readonly #callbacks = new Callbacks((callback) => this.#stallWatch.watch(callback));
  readonly #handleCollector = new HandleCollector();
  /** The pending calls that have been cancelled. */
  readonly #cancelled = new Set<number>();
  #lastId = 0;
  /** Whether a call has been answered since the worker's output was last forwarded. */
  #isFlushDue = false;
  #endReason: EndReason | undefined;
  #resolveEnded!: (reason: EndReason) => void;

  /** Takes over the transport. */
  constructor(options: SessionOptions) {
    const { transport, status, gracePeriod } = options;
    this.#options = options;
    this.#transport = transport;
    this.#pending = new PendingCalls(transport);
    this.#watchdog = new CancelWatchdog(status, gracePeriod, (id) => {
      const call = nameOfTarget(this.#pending.get(id)?.target ?? "a call");
      options.kill(` because ${call} was still running ${gracePeriod} ms after it was cancelled`);
    });
    this.#stallWatch = new StallWatch({
      pending: this.#pending,
      cancelled: this.#cancelled,
      callbacks: this.#callbacks,
      status: options.isStatusStale ? undefined : status,
    });
    this.ended = new Promise((resolve) => (this.#resolveEnded = resolve));
    transport.listen(this);
  }

  get isOpen(): boolean {
    return this.#endReason === undefined;
  }

  get endReason(): EndReason | undefined {
    return this.#endReason;
  }

  get isStalled(): boolean {
    return this.#stallWatch.isStalled;
  }

  /** Sends HELLO, which must be the first message, and waits for its answer. */
  async sendHello(arrays: ArrayLibrary, sharedAllocator: boolean): Promise<void> {
    const outcome = await new Promise((resolve) => {
      this.submit(awaitedCall("@hello", undefined, this, undefined, resolve), (_, id) => ({
        kind: Kind.hello,
        id,
        arrays,
        sharedAllocator,
        logs: this.#options.logs !== undefined,
      }));
    });
    if (outcome instanceof Failure) throw outcome.error;
  }

  call(
    target: string | Member,
    args: readonly unknown[],
    options?: RequestOptions,
    caller: Caller = this,
  ): Promise<unknown> {
    const trace = startTrace(target);
    if (trace) return trace.around(() => this.#call(target, args, options, caller, trace));
    return this.#call(target, args, options, caller, undefined);
  }

  async #call(
    target: string | Member,
    args: readonly unknown[],
    options: RequestOptions | undefined,
    caller: Caller,
    trace: Trace | undefined,
  ): Promise<unknown> {
    options?.signal?.throwIfAborted();
    if (this.#endReason) throw this.#endReason(nameOfTarget(target), false);
    const block = Block.around(this, options);
    const within = this.#callbacks.enclosing();
    trace?.send(this.#options.pid, within === 0 && this.#pending.size > 0);
    let resolve!: (outcome: unknown) => void;
    const settled = new Promise((settle) => (resolve = settle));
    let id: number;
    try {
      id = this.submit(awaitedCall(target, options, caller, trace, resolve), (outgoing, callId) =>
        outgoing.encodeCall(callId, within, target, args, options),
      );
    } catch (error) {
      // The encoder's frames would fill V8's ten, and leave the user's line out of the stack.
      throw new Failure(error).toThrow();
    }
    const unwatch = options && this.#watch(id, target, options, resolve);
    const untrack = block?.track((failure) => {
      resolve(failure);
      this.cancel(id);
    });
    const uncount = countOwnCall();
    const outcome = await settled;
    uncount?.();
    unwatch?.();
    untrack?.();
    return concludeCall(outcome, trace);
  }

  submit(call: PendingCall, encode: Encode): number {
    this.#transport.expectCall?.();
    const id = ++this.#lastId;
    this.#send(id, call.caller, encode, call);
    this.#pending.add(id, call);
    if (call.options?.isUnawaited) this.#pending.stopAwaiting(id);
    return id;
  }

  cancel(id: number): void {
    const call = this.#pending.get(id);
    if (!call || this.#cancelled.has(id)) return;
    this.#cancelled.add(id);
    // The step's own clean-up then finds `cancelled()` true.
    call.options?.stream?.leave();
    this.#transport.sendControl(packCancel(id));
    this.#options.status.countCancel();
    this.#watchdog.watch(id);
    if (!call.onCancelAnswered) this.#pending.stopAwaiting(id);
  }

  leave(reference: number): void {
    if (this.isOpen) this.#transport.sendControl(packLeave(reference));
  }

  wasQueued(id: number): boolean {
    return id > this.#options.status.lastStarted;
  }

  get isRunningCall(): boolean {
    return this.#options.status.running !== 0;
  }

  enclosingCallback(): number {
    return this.#callbacks.enclosing();
  }

  insideLatestCallback<Result>(action: () => Result): Result {
    return this.#callbacks.insideLatest(action);
  }

  release(references: number[]): void {
    if (this.isOpen) this.#send(0, this, () => ({ kind: Kind.release, released: references }));
  }

  /** Rejects all calls, now and later, and asks the worker to exit. */
  shutDown(reason: EndReason): void {
    if (this.isOpen) this.#transport.sendControl(packShutdown());
    this.#end(reason);
  }

  /** Rejects all calls, and closes the transport. Call it once, when the worker has gone. */
  close(reason: EndReason): void {
    this.#transport.close();
    this.#end(reason);
    this.#watchdog.stop();
  }

  receive(tensors: ReceivedTensors, source: Buffer, start: number, end: number): void {
    const incoming = new Incoming(this, this.#callbacks, tensors);
    try {
      const message = unpackMessage(source, start, end);
      incoming.references = message.references;
      // An ending worker answers no call, but still logs.
      if (this.isOpen || message.kind === Kind.log) this.#dispatch(message, incoming, end - start);
    } catch (error) {
      this.fail(error);
    } finally {
      incoming.finish(this);
    }
  }

  endBatch(): void {
    if (this.#isFlushDue) this.#flushOutput();
  }

  /** Nobody can tell which call an unreadable message belonged to, so all calls fail. */
  fail(cause: unknown): void {
    this.#end((call) => {
      const problem = `The worker was stopped over a malformed message, so ${call} failed.`;
      return new TensorspanError("ERR_PROTOCOL", `${problem} ${messageOf(cause)}`, { cause });
    });
    this.#options.kill(" over a malformed message");
  }

  #flushOutput(): void {
    this.#isFlushDue = false;
    this.#options.flushOutput();
  }

  #send(id: number, caller: Caller, encode: Encode, call?: PendingCall): void {
    const outgoing = new Outgoing(this.#callbacks, caller, call ? id : 0);
    try {
      const message = encode(outgoing, id);
      // A getter among the values may have closed the worker.
      if (this.#endReason) throw this.#endReason("the call", false);
      const body = packMessage(message, outgoing.references, this.#transport.copiesAtOnce);
      if (call && message.kind === Kind.call && message.within !== 0) call.within = message.within;
      if (call?.trace) call.trace.sentBytes += body.length + outgoing.tensorBytes;
      this.#transport.send(outgoing.tensorIds, body);
    } catch (error) {
      outgoing.abandon();
      throw error;
    } finally {
      outgoing.finish();
    }
    collectBuffersIfDue();
  }

  /** Watches the limits of a call that has been sent. Returns the function that stops watching. */
  #watch(
    id: number,
    target: string | Member,
    options: RequestOptions,
    resolve: (failure: Failure) => void,
  ): (() => void) | undefined {
    const cancel = (failure: Failure): void => {
      resolve(failure);
      this.cancel(id);
    };
    // A getter among the arguments may have aborted the signal.
    if (!options.signal?.aborted) return watchLimits(target, options, cancel);
    cancel(new Failure(options.signal.reason, false));
    return undefined;
  }

  #dispatch(message: WorkerMessage, incoming: Incoming, bodyBytes: number): void {
    switch (message.kind) {
      case Kind.release:
        for (const reference of message.released) this.#callbacks.delete(reference, true);
        return;
      case Kind.memory:
        return this.#handleCollector.noteMemory(message.bytes);
      case Kind.log:
        return this.#options.logs?.take(message, bodyBytes, (wire) => incoming.decode(wire, "a log record", this));
      case Kind.callback:
        this.#flushOutput();
        return this.#runCallback(message, incoming);
      default:
        this.#isFlushDue = true;
        return this.#settle(message, incoming, bodyBytes);
    }
  }

  #settle(answer: Answer, incoming: Incoming, bodyBytes: number): void {
    const { id } = answer;
    const call = this.#pending.take(id);
    if (!call) {
      throw answer.kind === Kind.error
        ? this.#errorOf(answer, incoming, this)
        : new Error("It answers no call that was made.");
    }
    if (call.trace) call.trace.receivedBytes += bodyBytes;
    if (this.#cancelled.size === 0 || !this.#cancelled.delete(id)) {
      return call.resolve(this.#outcomeOf(answer, incoming, call));
    }
    this.#watchdog.forget(id);
    this.#transport.sendControl(packForget(id));
    call.onCancelAnswered?.();
  }

  /** Returns the call's result or a `Failure`. */
  #outcomeOf(answer: Answer, incoming: Incoming, call: PendingCall): unknown {
    try {
      if (answer.kind === Kind.result) {
        const result = incoming.decode(answer.value, "result", call.caller, call.scope, call.options);
        if (call.trace) call.trace.receivedBytes += incoming.tensorBytes;
        return result;
      }
      if (answer.kind === Kind.error) return new Failure(this.#errorOf(answer, incoming, call.caller));
      if (call.target === "@next" || call.isRecalled) return DONE;
      return new Failure(new TensorspanError("ERR_PROTOCOL", "The worker ended a call that is no iteration."));
    } catch (error) {
      return new Failure(error);
    }
  }

  #errorOf(message: CallError, incoming: Incoming, caller: Caller): TensorspanError {
    const decode = (wire: unknown): unknown => incoming.decode(wire, "the exception", caller);
    const thrown = (index: number): unknown => incoming.function(index);
    const error = errorFromWorker(message, { decode, thrown }, (packages) => this.#options.installCommand(packages));
    if (message.exception) KeptExceptions.add(caller, error, () => decode(message.exception));
    return error;
  }

  #runCallback({ id, reference, args }: Callback, incoming: Incoming): void {
    const caller = this.#callbacks.callerOf(reference) ?? this;
    const answer: CallbackAnswer = {
      returned: (result) =>
        this.#send(id, caller, (outgoing) => {
          if (result === ENDED) return { kind: Kind.done, id };
          return { kind: Kind.result, id, value: outgoing.encode(result, this.#callbacks.nameOfResult(reference)) };
        }),
      threw: (thrown) => {
        if (!this.isOpen) return;
        this.#send(id, caller, (outgoing) => {
          outgoing.registerCallback(thrown);
          return { kind: Kind.error, id, ...describeThrown(thrown) };
        });
      },
    };
    const values: unknown[] = [];
    try {
      if (!Array.isArray(args)) throw new TensorspanError("ERR_PROTOCOL", "A callback's arguments are not a list.");
      for (const arg of args) values.push(incoming.decode(arg, `the callback's args[${values.length}]`, caller));
    } catch (error) {
      return answer.threw(error);
    }
    this.#callbacks.run(reference, id, values, answer);
  }

  #end(reason: EndReason): void {
    if (this.#endReason) return;
    this.#endReason = reason;
    for (const [id, call] of this.#pending.takeAll()) {
      if (!this.#cancelled.delete(id)) call.resolve(new Failure(reason(nameOfTarget(call.target), true)));
    }
    this.#callbacks.clear();
    this.#resolveEnded(reason);
  }
}

/** A call whose result goes to a promise, and into the current scope. */
function awaitedCall(
  target: string | Member,
  options: RequestOptions | undefined,
  caller: Caller,
  trace: Trace | undefined,
  resolve: (outcome: unknown) => void,
): PendingCall {
  return { target, options, caller, scope: currentScope(), trace, resolve, onCancelAnswered: undefined };
}
