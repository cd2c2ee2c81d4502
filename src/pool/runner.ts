import { Failure, nameOf } from "../bridge/caller.js";
import type { Ending } from "../bridge/errors.js";
import { memberOf } from "../bridge/handle.js";
import type { RequestOptions } from "../bridge/options.js";
import type { Outgoing } from "../bridge/outgoing.js";
import type { Caller, Member, Reference } from "../bridge/reference.js";
import { Session } from "../bridge/session.js";
import { callerOf, type PythonWorker } from "../bridge/worker.js";
import { TensorspanError } from "../errors.js";
import type { Wire } from "../values/tags.js";
import type { Job, Place } from "./job.js";
import { Line } from "./line.js";
import { MemoryGauge } from "./memory.js";
import { PoolModule } from "./module.js";
import { type Move, TAKE } from "./moves.js";
import type { Settings } from "./options.js";

/** The pool's dispatcher, as its workers use it. */
interface JobSource extends Caller {
  pump(): void;
  requeue(job: Job): void;
}

/** One worker of a pool, from its start to its end. Calls on its handles come here. */
export class Runner implements Caller, Place {
  readonly worker: PythonWorker;
  readonly session: Session;
  readonly dispatcher: JobSource;
  readonly line = new Line<Job>();
  /** Resolves once it takes no more calls. */
  readonly ended: Promise<Ending>;
  ending: Ending | undefined;
  /** Jobs that it has been given and has not answered, cancelled ones included. */
  load = 0;
  /** Jobs that it has answered. */
  calls = 0;
  /** The serial of the last job that it was given. */
  lastSerial = 0;
  /** The pool ended it on purpose. */
  isRetired = false;
  readonly #settings: Settings;
  readonly #gauge: MemoryGauge;
  readonly #modules = new Map<string, Reference>();
  /** The handles that the pool's users have. Undefined during set-up, whose handles are not theirs. */
  #handles: Set<number> | undefined;
  #isOverMemory = false;

  constructor(worker: PythonWorker, dispatcher: JobSource, settings: Settings) {
    const session = callerOf(worker);
    if (!(session instanceof Session)) throw new TypeError("A pool's worker must have a session of its own.");
    this.worker = worker;
    this.session = session;
    this.dispatcher = dispatcher;
    this.#settings = settings;
    this.#gauge = new MemoryGauge(worker.pid);
    session.caller = this;
    this.ended = new Promise((resolve) => {
      session.onEnd = (ending) => {
        this.ending = ending;
        for (let job; (job = this.line.first);) job.fail(ending(nameOf(job.request.target), true));
        resolve(ending);
      };
    });
  }

  get isOpen(): boolean {
    return this.session.isOpen && this.dispatcher.isOpen;
  }

  get isReady(): boolean {
    return this.#handles !== undefined && this.session.isOpen;
  }

  /** It should be recycled. */
  get isWorn(): boolean {
    return this.#isOverMemory || this.calls + this.load >= this.#settings.maxCalls;
  }

  /** A worn worker goes on serving while it has handles, since they would end with it. */
  get takesAnyJob(): boolean {
    return !this.isWorn || Boolean(this.#handles?.size);
  }

  /** Ends its set-up. */
  open(): void {
    this.#handles = new Set();
  }

  call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown> {
    return (this.#handles ? this.dispatcher : this.session).call(target, args, options);
  }

  track(reference: number): void {
    this.#handles?.add(reference);
  }

  release(references: number[]): void {
    this.session.release(references);
    for (const reference of references) this.#handles?.delete(reference);
    this.#recycleIfDue();
  }

  run(job: Job, within: number): void {
    job.withdraw?.();
    this.load++;
    this.lastSerial = job.serial;
    this.#advance(job, within);
  }

  #advance(job: Job, within: number): void {
    try {
      for (const { name } of job.request.modules) if (!this.#modules.has(name)) return this.#import(job, within, name);
      for (const move of job.request.moves?.values() ?? []) if (!move.copy) return void this.#take(job, within, move);
      this.#send(job, within);
    } catch (error) {
      this.load--;
      job.settle(new Failure(error));
      // After an import, nothing else would give the free place to the next job.
      queueMicrotask(() => this.dispatcher.pump());
    }
  }

  #import(job: Job, within: number, name: string): void {
    const resolve = (outcome: unknown): void => {
      const reference = memberOf(outcome)?.reference;
      if (reference) {
        this.#handles?.delete(reference.id);
        this.#modules.set(name, reference);
        return this.#advance(job, within);
      }
      if (this.session.isOpen) return this.#finish(job, outcome);
      this.dispatcher.requeue(job);
    };
    const dismiss = (): void => this.#finish(job, undefined);
    const errand = { target: "@import", options: undefined, scope: undefined, trace: undefined, resolve, dismiss };
    const id = this.session.post(errand, (outgoing) => outgoing.call(within, "@import", [name], { result: "handle" }));
    job.withdraw = () => this.session.cancel(id);
  }

  /** The job keeps its place meanwhile, so that later calls on this worker's handles do not overtake it. */
  async #take(job: Job, within: number, move: Move): Promise<void> {
    // Settling the job abandons the move, which ends this wait.
    job.withdraw = undefined;
    const ticket = await move.ticket;
    if (this.ending) return job.fail(this.ending(nameOf(job.request.target), true));
    if (job.isSettled || ticket instanceof Failure) return this.#finish(job, ticket);
    const resolve = (outcome: unknown): void => {
      move.copy = memberOf(outcome)?.reference;
      if (move.copy) this.#advance(job, within);
      else this.#finish(job, outcome);
    };
    const dismiss = (): void => this.#finish(job, undefined);
    const errand = {
      target: job.request.target,
      options: undefined,
      scope: undefined,
      trace: undefined,
      resolve,
      dismiss,
    };
    const id = this.session.post(errand, (outgoing) => outgoing.call(within, TAKE, ticket, { result: "handle" }));
    job.withdraw = () => this.session.cancel(id);
  }

  #send(job: Job, within: number): void {
    const { target, options, parcel, trace, home, moves } = job.request;
    const resolve = (outcome: unknown): void => {
      if (this.session.isOpen) return this.#finish(job, outcome);
      const isCrash =
        outcome instanceof Failure &&
        outcome.error instanceof TensorspanError &&
        outcome.error.code === "ERR_WORKER_EXITED";
      // A closed worker may still start what it was sent, so only a dead one's status proves anything.
      const wasQueued = isCrash && within === 0 && this.session.wasQueued(id);
      if (!home && isCrash && (wasQueued || job.retriesLeft-- > 0)) this.dispatcher.requeue(job);
      else job.settle(outcome);
    };
    const idIn = (reference: Reference): number =>
      reference instanceof PoolModule
        ? this.#modules.get(reference.name)!.id
        : (moves?.get(reference)?.copy ?? reference).id;
    const encode = (outgoing: Outgoing): Wire[] => parcel.unpack(outgoing, within, idIn, job.retriesLeft > 0);
    const dismiss = (): void => this.#finish(job, undefined);
    const id = this.session.post({ target, options, scope: job.scope, trace, resolve, dismiss }, encode);
    job.withdraw = () => this.session.cancel(id);
  }

  #finish(job: Job, outcome: unknown): void {
    this.load--;
    const { target } = job.request;
    // Were imports counted, `maxCalls: 1` would spend a worker on each.
    if (target !== "@import") this.calls++;
    this.#isOverMemory ||= this.#gauge.exceeds(this.#settings.maxMemory);
    job.settle(outcome);
    this.#recycleIfDue();
    this.dispatcher.pump();
  }

  #recycleIfDue(): void {
    if (!this.isReady || this.takesAnyJob || this.isRetired) return;
    // Not from within the delivery of a message, which still needs the session.
    queueMicrotask(() => {
      if (!this.isReady || this.takesAnyJob || this.load > 0 || this.line.size > 0) return;
      this.isRetired = true;
      this.session.shutDown(
        (call) => new TensorspanError("ERR_WORKER_CLOSED", `The pool recycled this worker, so ${call} cannot run.`),
      );
    });
  }
}
