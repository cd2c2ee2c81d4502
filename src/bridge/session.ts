import { messageOf, TensorspanError } from "../errors.js";
import type { ReceivedTensors } from "../native/bridge.js";
import { collectBuffersIfDue, currentScope, type Scope } from "../tensor/internal.js";
import { pack, unpack } from "../values/msgpack.js";
import type { Wire } from "../values/tags.js";
import { Callbacks } from "./callbacks.js";
import { Failure, nameOf, watchLimits } from "./caller.js";
import { startTrace, type Trace } from "./diagnostics.js";
import { Enforcer } from "./enforcer.js";
import type { Ending } from "./errors.js";
import { describeThrown, failureFrom } from "./failure.js";
import { HandleCollector } from "./handle-collector.js";
import { Incoming } from "./incoming.js";
import { DONE } from "./iterate.js";
import type { ArrayLibrary, RequestOptions } from "./options.js";
import { Outgoing } from "./outgoing.js";
import { Control, Kind, VERSION } from "../protocol.js";
import type { Caller, Member } from "./reference.js";
import type { Receiver, Transport } from "./transport.js";

/** What a session needs from whoever runs its worker. */
export interface Supervisor {
  /** How long a cancelled call may go on before `kill`, in milliseconds. */
  readonly gracePeriod: number;
  /** Three numbers that the worker already shares with this thread, in place of the status tensor. */
  readonly status?: Float64Array;
  flushOutput(): void;
  /** `reason` follows "The worker was killed by SIGKILL". */
  kill(reason: string): void;
  installCommand(packages: string[]): string;
}

/** A call that a worker is to answer. */
export interface Errand {
  target: string | Member;
  options: RequestOptions | undefined;
  scope: Scope | undefined;
  trace: Trace | undefined;
  /** Gets the result or a `Failure`. */
  resolve(outcome: unknown): void;
  /** Takes the place of `resolve` for a cancelled call, once the worker is done with it. */
  dismiss?: (() => void) | undefined;
}

interface Pending extends Errand {
  /** Stops its timer and its watch on a signal. */
  unwatch: (() => void) | undefined;
  /** Its promise has been rejected, and the worker has yet to answer. */
  isCancelled: boolean;
}

/** The calls, callbacks and references between this process and one worker. Every call settles exactly once. */
export class Session implements Caller, Receiver {
  pid: number | undefined;
  /** Where the calls on this worker's handles go. A pool puts itself in between. */
  caller: Caller = this;
  /** Runs once, after the pending calls have failed. */
  onEnd: ((ending: Ending) => void) | undefined;
  readonly callbacks = new Callbacks();
  readonly #transport: Transport;
  readonly #supervisor: Supervisor;
  readonly #enforcer: Enforcer;
  readonly #handleCollector = new HandleCollector();
  readonly #pending = new Map<number, Pending>();
  /** The pending calls that nobody waits for. They may never end, so they do not keep Node alive. */
  readonly #unawaited = new Set<number>();
  readonly #waitingTraces = new Map<number, Trace>();
  #lastId = 0;
  #ending: Ending | undefined;

  constructor(transport: Transport, supervisor: Supervisor) {
    this.#transport = transport;
    this.#supervisor = supervisor;
    const kill = (id: number): void => {
      const call = nameOf(this.#pending.get(id)?.target ?? "a call");
      supervisor.kill(` because ${call} was still running ${supervisor.gracePeriod} ms after it was cancelled`);
    };
    this.#enforcer = new Enforcer(supervisor.gracePeriod, kill, supervisor.status);
    transport.listen(this);
  }

  get isOpen(): boolean {
    return this.#ending === undefined;
  }

  async greet(arrays: ArrayLibrary, sharedAllocator: boolean): Promise<void> {
    const id = ++this.#lastId;
    this.#send(Kind.hello, id, (outgoing) => [
      VERSION,
      arrays,
      outgoing.encode(this.#enforcer.status ?? null, "status"),
      sharedAllocator,
    ]);
    const outcome = await this.#expect(id, "@hello", undefined);
    if (outcome instanceof Failure) throw outcome.error;
  }

  async call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown> {
    options?.signal?.throwIfAborted();
    if (this.#ending) throw this.#ending(nameOf(target), false);
    const id = ++this.#lastId;
    const within = this.callbacks.enclosing();
    const trace = startTrace(target);
    trace?.send(this.pid, within === 0 && this.#pending.size > 0);
    this.#send(Kind.call, id, (outgoing) => outgoing.call(within, target, args, options), trace);
    const outcome = await this.#expect(id, target, options, trace);
    trace?.publish(outcome);
    if (outcome instanceof Failure) throw outcome.toThrow();
    return outcome;
  }

  /** Sends a call whose signal and timeout the caller watches. Returns its id. Throws only when nothing was sent. */
  post(errand: Errand, encodeFields: (outgoing: Outgoing) => Wire[]): number {
    const id = ++this.#lastId;
    errand.trace?.send(this.pid, false);
    this.#send(Kind.call, id, encodeFields, errand.trace);
    this.#register(id, { ...errand, unwatch: undefined, isCancelled: false });
    return id;
  }

  /** While a dead worker's calls are failing: true proves that this one, if made outside callbacks, had not started. */
  wasQueued(id: number): boolean {
    return id > this.#enforcer.lastStarted;
  }

  /** Stops a call, whose `resolve` will then not be called. */
  cancel(id: number): void {
    const pending = this.#pending.get(id);
    if (!pending || pending.isCancelled || !this.isOpen) return;
    pending.unwatch?.();
    pending.isCancelled = true;
    this.#transport.sendControl(pack([Control.cancel, id]));
    this.#enforcer.watch(id);
    // A pool waits for the answer, to give the worker its next call.
    if (!pending.dismiss) this.#stopAwaiting(id);
  }

  release(references: number[]): void {
    if (this.isOpen) this.#send(Kind.release, 0, () => [references]);
  }

  /** Rejects all calls, now and later, and asks the worker to exit. */
  shutDown(ending: Ending): void {
    if (this.isOpen) this.#transport.sendControl(pack([Control.shutdown]));
    this.#end(ending);
  }

  /** For when the worker has gone. */
  close(ending: Ending): void {
    this.#transport.close();
    this.#end(ending);
    this.#enforcer.close();
  }

  receive(tensors: ReceivedTensors, source: Buffer, start: number, end: number): void {
    const incoming = new Incoming(this, tensors);
    try {
      const message = start < end ? unpack(source, start, end) : undefined;
      if (!Array.isArray(message) || message.length < 4)
        throw new Error("It lacks a kind, an id, references or fields.");
      incoming.setReferences(message[2]);
      if (this.isOpen) this.#dispatch(message, incoming, end - start);
    } catch (error) {
      this.fail(error);
    } finally {
      incoming.finish();
    }
  }

  endBatch(): void {
    this.#supervisor.flushOutput();
  }

  /** Nobody can tell which call a message that cannot be read belonged to, so all of them fail. */
  fail(cause: unknown): void {
    const reason = messageOf(cause);
    this.#end(
      (call) =>
        new TensorspanError(
          "ERR_PROTOCOL",
          `The worker was stopped over a malformed message, so ${call} failed. ${reason}`,
          {
            cause,
          },
        ),
    );
    this.#supervisor.kill(" over a malformed message");
  }

  #send(kind: number, id: number, encodeFields: (outgoing: Outgoing) => Wire[], trace?: Trace): void {
    const outgoing = new Outgoing(this);
    try {
      const fields = encodeFields(outgoing);
      // A getter among the values may have closed the worker.
      if (this.#ending) throw this.#ending("the call", false);
      const message: Wire[] = [kind, id, outgoing.references];
      for (const field of fields) message.push(field);
      const body = pack(message);
      if (trace) trace.sentBytes += body.length + outgoing.tensorBytes;
      this.#transport.send(outgoing.tensorIds, body);
    } catch (error) {
      outgoing.abandon();
      throw error;
    } finally {
      outgoing.finish();
    }
    collectBuffersIfDue();
  }

  #expect(id: number, target: string | Member, options: RequestOptions | undefined, trace?: Trace): Promise<unknown> {
    return new Promise((resolve) => {
      const pending: Pending = {
        target,
        options,
        scope: currentScope(),
        trace,
        resolve,
        unwatch: undefined,
        isCancelled: false,
      };
      this.#register(id, pending);
      if (!options) return;
      if (options.isUnawaited) this.#stopAwaiting(id);
      const cancel = (failure: Failure): void => {
        resolve(failure);
        this.cancel(id);
      };
      if (options.signal?.aborted) cancel(new Failure(options.signal.reason, false));
      else pending.unwatch = watchLimits(target, options, cancel);
    });
  }

  #register(id: number, pending: Pending): void {
    this.#pending.set(id, pending);
    if (this.#pending.size === this.#unawaited.size + 1) this.#transport.setBusy(true);
    if (pending.trace?.isWaiting) this.#waitingTraces.set(id, pending.trace);
  }

  #stopAwaiting(id: number): void {
    if (this.#unawaited.add(id).size === this.#pending.size) this.#transport.setBusy(false);
  }

  /** Calls start in order, so an answer to the oldest one means that the next has its turn. */
  #passTurn(answered: number): void {
    this.#waitingTraces.delete(answered);
    const [next] = this.#waitingTraces;
    const [oldest] = this.#pending.keys();
    if (!next || next[0] !== oldest) return;
    next[1].start();
    this.#waitingTraces.delete(oldest);
  }

  #dispatch(message: unknown[], incoming: Incoming, bodyBytes: number): void {
    const kind = message[0];
    const id = Number(message[1]);
    if (kind === Kind.release && Array.isArray(message[3])) {
      for (const reference of message[3]) this.callbacks.delete(Number(reference));
      return;
    }
    if (kind === Kind.memory) return this.#handleCollector.noteMemory(Number(message[3]));
    if (kind === Kind.callback) {
      this.#supervisor.flushOutput();
      return void this.#runCallback(id, message, incoming);
    }

    const pending = this.#pending.get(id);
    if (!pending || (kind !== Kind.result && kind !== Kind.error && kind !== Kind.done)) {
      throw kind === Kind.error ? this.#failure(message, incoming) : new Error("It answers no call that was made.");
    }
    this.#pending.delete(id);
    this.#unawaited.delete(id);
    if (this.#pending.size === this.#unawaited.size) this.#transport.setBusy(false);
    pending.unwatch?.();
    if (this.#waitingTraces.size > 0) this.#passTurn(id);
    if (pending.trace) pending.trace.receivedBytes += bodyBytes;
    if (pending.isCancelled) {
      this.#enforcer.forget(id);
      this.#transport.sendControl(pack([Control.forget, id]));
      pending.dismiss?.();
    } else if (kind === Kind.result) {
      pending.resolve(this.#result(message[3], incoming, pending));
    } else if (kind === Kind.error) {
      pending.resolve(new Failure(this.#failure(message, incoming)));
    } else if (pending.target === "@next") {
      pending.resolve(DONE);
    } else {
      pending.resolve(
        new Failure(new TensorspanError("ERR_PROTOCOL", "The worker ended a call that is no iteration.")),
      );
    }
  }

  #result(wire: unknown, incoming: Incoming, { scope, options, trace }: Pending): unknown {
    try {
      const result = incoming.decode(wire, "result", scope, options);
      if (trace) trace.receivedBytes += incoming.tensorBytes;
      return result;
    } catch (error) {
      return new Failure(error);
    }
  }

  #failure(message: unknown[], incoming: Incoming): TensorspanError {
    return failureFrom(message.slice(3), incoming.function(0), (packages) => this.#supervisor.installCommand(packages));
  }

  async #runCallback(id: number, [, , , reference, args]: unknown[], incoming: Incoming): Promise<void> {
    try {
      if (!Array.isArray(args)) throw new TensorspanError("ERR_PROTOCOL", "A callback's arguments are not a list.");
      const values = args.map((arg: unknown, index) => incoming.decode(arg, `the callback's args[${index}]`));
      await this.callbacks.run(Number(reference), id, values, (result) =>
        this.#send(Kind.result, id, (outgoing) => [outgoing.encode(result, "the callback's result")]),
      );
    } catch (thrown) {
      if (!this.isOpen) return;
      this.#send(Kind.error, id, (outgoing) => {
        outgoing.lend(thrown);
        return describeThrown(thrown);
      });
    }
  }

  #end(ending: Ending): void {
    this.#ending ??= ending;
    for (const pending of this.#pending.values()) {
      pending.unwatch?.();
      if (!pending.isCancelled) pending.resolve(new Failure(this.#ending(nameOf(pending.target), true)));
    }
    this.#pending.clear();
    this.#unawaited.clear();
    this.callbacks.clear();
    this.#waitingTraces.clear();
    this.#transport.setBusy(false);
    const { onEnd } = this;
    this.onEnd = undefined;
    onEnd?.(this.#ending);
  }
}
