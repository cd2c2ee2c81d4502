import { performance } from "node:perf_hooks";
import { Failure } from "../bridge/calls/failure.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Reference } from "../bridge/handles/reference.js";
import type { EncodeCall, PendingCall, WorkerCalls } from "../bridge/worker-calls.js";
import { TensorspanError } from "../errors.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { GivenCalls } from "./given-calls.js";
import { PoolModule } from "./module.js";
import type { ObjectCopy } from "./object-copy.js";
import type { PoolCall } from "./pool-call.js";
import { SentAhead } from "./sent-ahead.js";
import type { WorkerModules } from "./worker-modules.js";

/** The worker that the calls run in. Their results' handles belong to it. */
interface RunsOwner extends Caller {
  readonly modules: WorkerModules;
  /** Runs when the worker has answered a call. */
  noteAnswer(call: PoolCall): void;
}

/** What the runs need from the pool's scheduler. */
export interface CallSource {
  dispatch(): void;
  /** Puts a call back where it waited. */
  requeue(call: PoolCall): void;
}

export function isCrash(outcome: unknown): outcome is Failure {
  return (
    outcome instanceof Failure && outcome.error instanceof TensorspanError && outcome.error.code === "ERR_WORKER_EXITED"
  );
}

/** Takes each call that one worker is given through its steps: importing its modules, copying its objects, and running. */
export class CallRuns {
  readonly given = new GivenCalls();
  /** It is undefined for a kind of worker that cannot give calls back. */
  readonly ahead: SentAhead | undefined;
  /** The id of the first request that was sent for a call from the pool's queues or for a new module, or 0. */
  firstId = 0;
  /** When the worker was last given a call while it had none, or last answered one. */
  busySince = 0;
  /** Milliseconds that the last call took, and that recent calls have taken on average. */
  lastRunTime = Infinity;
  pace = 0;
  /** Whether the pool has asked the worker to end. It may then still start what it was sent. */
  wasClosed = false;
  readonly #worker: StartedWorker;
  readonly #calls: WorkerCalls;
  readonly #owner: RunsOwner;
  readonly #source: CallSource;
  /** The id of the unanswered call that the next one sent ahead would follow, or 0. */
  #tail = 0;
  #lastId = 0;
  #lastAnswered = 0;

  constructor(worker: StartedWorker, owner: RunsOwner, source: CallSource) {
    const { supervisor } = worker;
    this.#worker = worker;
    this.#calls = worker.calls;
    this.#owner = owner;
    this.#source = source;
    this.ahead = supervisor.recall && new SentAhead((last) => supervisor.recall!(last));
  }

  /** Whether the worker has a call to start, and nothing to keep it from that. A task of an `async def` call might. */
  get isIdleWithWork(): boolean {
    const calls = this.#calls;
    const due = this.ahead?.waiting[0]?.follows ?? this.#lastId;
    if (this.given.size === 0 || calls.isRunningCall || !calls.wasQueued(due)) return false;
    return this.given.list().every((call) => call.isSettled || calls.wasQueued(call.requestId));
  }

  /** Whether some call could be sent ahead now. */
  get hasRoomAhead(): boolean {
    return this.#tail !== 0 && this.ahead!.hasRoom;
  }

  /** Whether a call takes no other step, and would be as it was if it were recalled. Python may close an iterable that it drops. */
  canSendAhead({ request }: PoolCall): boolean {
    return !request.copies && !request.slot && !request.encoded.hasCallbacks && !this.#missingModule(request, 0);
  }

  /** `within` is the id of the callback that waits for the call, or 0. */
  run(call: PoolCall, within: number): void {
    call.withdraw?.();
    if (this.given.size === 0) this.busySince = performance.now();
    this.given.set(call, 0);
    this.#advance(call, within, 0);
  }

  sendAhead(call: PoolCall): void {
    call.withdraw?.();
    this.#advance(call, 0, this.#tail);
  }

  /** Puts back in the pool's queues the calls that were sent ahead and have not started. */
  recall(): void {
    const recalled = this.ahead?.recall();
    if (!recalled?.[0]) return;
    for (const { call, pending } of recalled) {
      this.given.delete(call);
      call.withdraw = undefined;
      pending.trace?.recall();
      pending.trace = undefined;
      this.#source.requeue(call);
    }
    this.#lastId = recalled[0].follows;
    this.#tail = this.#lastId > this.#lastAnswered ? this.#lastId : 0;
  }

  /** A call inside a callback imports its target's module itself, or a later call there could overtake it. */
  #missingModule({ modules, targetModule }: PoolCall["request"], within: number): string | undefined {
    const imported = this.#owner.modules;
    for (const { name } of modules) if (imported.idOf(name) === undefined) return name;
    return within === 0 && targetModule && !imported.has(targetModule) ? targetModule : undefined;
  }

  #advance(call: PoolCall, within: number, follows: number): void {
    try {
      const name = this.#missingModule(call.request, within);
      if (name !== undefined) return this.#import(call, within, name);
      for (const copy of call.request.copies?.values() ?? []) {
        if (!copy.reference) return void this.#copy(call, within, copy);
      }
      this.#send(call, within, follows);
    } catch (error) {
      this.given.delete(call);
      call.settle(new Failure(error));
      // After an import, nothing else would give the worker its next call.
      queueMicrotask(() => this.#source.dispatch());
    }
  }

  #import(call: PoolCall, within: number, name: string): void {
    call.withdraw = undefined;
    const id = this.#owner.modules.import(name, within, (failure) => {
      if (!this.#calls.isOpen) return this.#recover(call, failure, within === 0 ? id : 0);
      if (failure) return this.#finish(call, failure);
      if (call.isSettled) this.given.delete(call);
      else this.#advance(call, within, 0);
      this.#source.dispatch();
    });
    this.#noteSent(call, id, within);
  }

  /** The call counts toward the load meanwhile, so that later calls on this worker's handles do not overtake it. */
  async #copy(call: PoolCall, within: number, copy: ObjectCopy): Promise<void> {
    // Settling the call abandons the copy, which ends this wait.
    call.withdraw = undefined;
    const args = await copy.takeArgs;
    const { endReason } = this.#calls;
    if (endReason) return call.failBecause(endReason);
    if (call.isSettled || args instanceof Failure) return this.#finish(call, args);
    const pending: PendingCall = {
      target: call.request.target,
      options: undefined,
      caller: this.#owner,
      scope: undefined,
      trace: undefined,
      resolve: (outcome) => {
        copy.reference = memberOf(outcome)?.reference;
        if (copy.reference) this.#advance(call, within, 0);
        else this.#finish(call, outcome);
      },
      onCancelAnswered: () => this.#finish(call, undefined),
    };
    this.#submit(call, within, pending, (outgoing, id) =>
      outgoing.encodeCall(id, within, copy.takeTarget, args, { result: "handle" }),
    );
  }

  #send(call: PoolCall, within: number, follows: number): void {
    const { target, options, encoded, trace, copies } = call.request;
    const resolve = (outcome: unknown): void => {
      if (!this.#calls.isOpen) this.recall();
      if (pending.isRecalled) return;
      // A call that was sent ahead and could not be recalled has started.
      if (!this.#calls.isOpen) return this.#recover(call, outcome, within === 0 && follows === 0 ? id : 0);
      if (within === 0) this.#noteAnswered(id);
      this.#finish(call, outcome);
    };
    const pending: PendingCall = {
      target,
      options,
      caller: this.#owner,
      scope: call.scope,
      trace,
      resolve,
      onCancelAnswered: () => resolve(undefined),
      isRecalled: false,
    };
    const idOf = (reference: Reference): number => {
      if (reference instanceof PoolModule) return this.#owner.modules.idOf(reference.name)!;
      const { caller, id: ownId } = copies?.get(reference)?.reference ?? reference;
      return caller === this.#owner ? ownId : 0;
    };
    trace?.send(this.#worker.pid, follows !== 0);
    const id = this.#submit(call, within, pending, (outgoing, callId) => {
      const message = encoded.toMessage(outgoing, callId, within, idOf, call.retriesLeft > 0);
      message.follows = follows;
      return message;
    });
    if (within !== 0 || !this.ahead) return;
    this.#tail = id;
    if (follows !== 0) this.ahead.waiting.push({ call, id, follows, pending });
  }

  /** Sends one step of a call to the worker, and returns the step's id. Withdrawing the call then cancels that step. */
  #submit(call: PoolCall, within: number, pending: PendingCall, encode: EncodeCall): number {
    const id = this.#calls.submit(pending, encode);
    call.withdraw = () => this.#calls.cancel(id);
    this.#noteSent(call, id, within);
    return id;
  }

  #noteSent(call: PoolCall, id: number, within: number): void {
    if (within !== 0) return;
    this.firstId ||= id;
    this.#lastId = id;
    this.given.set(call, id);
  }

  #noteAnswered(id: number): void {
    const now = performance.now();
    this.lastRunTime = now - this.busySince;
    this.pace += (this.lastRunTime - this.pace) / 4;
    this.busySince = now;
    this.#lastAnswered = id;
    if (this.#tail === id) this.#tail = 0;
    this.ahead?.advance();
  }

  /** Moves or fails a call whose worker has ended. `queuedId` is its request's id, unless that is known to have started. */
  #recover(call: PoolCall, outcome: unknown, queuedId: number): void {
    const { requiredWorker, encoded } = call.request;
    this.given.delete(call);
    call.withdraw = undefined;
    if (requiredWorker || !isCrash(outcome) || encoded.hasUsedIterable) return call.settle(outcome);
    const wasQueued = queuedId !== 0 && !this.wasClosed && this.#calls.wasQueued(queuedId);
    if (wasQueued || call.retriesLeft-- > 0) this.#source.requeue(call);
    else call.settle(outcome);
  }

  #finish(call: PoolCall, outcome: unknown): void {
    this.given.delete(call);
    this.#owner.noteAnswer(call);
    call.settle(outcome);
    this.#source.dispatch();
  }
}
