import { Failure, nameOf } from "../bridge/caller.js";
import { startTrace } from "../bridge/diagnostics.js";
import type { Ending } from "../bridge/errors.js";
import { memberOf } from "../bridge/handle.js";
import type { RequestOptions } from "../bridge/options.js";
import { foreignHandle } from "../bridge/outgoing.js";
import type { Caller, Member, Reference } from "../bridge/reference.js";
import { BadValue } from "../codec/path.js";
import { TensorspanError } from "../errors.js";
import { Job, type Origin, type Place, type Request } from "./job.js";
import { Line } from "./line.js";
import { PoolModule } from "./module.js";
import { Move } from "./moves.js";
import type { Settings } from "./options.js";
import { Parcel } from "./parcel.js";
import { Runner } from "./runner.js";

/** The steps of an iteration, which has back-pressure of its own and would be lost with a refused one. */
const STEPS = new Set<unknown>(["@next", "@close"]);
const ASSIGNMENTS = new Set<unknown>(["builtins:setattr", "builtins:delattr", "operator:setitem"]);

function isBetter(runner: Runner, other: Runner): boolean {
  const order = runner.load - other.load || Number(runner.isWorn) - Number(other.isWorn);
  return (order || runner.lastSerial - other.lastSerial) < 0;
}

/** Decides which worker runs each call, and when. A call stays here until a worker has room for it. */
export class Dispatcher implements Caller {
  /** The workers that have been set up, some of which may have just ended. */
  readonly runners = new Set<Runner>();
  readonly #settings: Settings;
  readonly #line = new Line<Job>();
  readonly #unsettled = new Set<Job>();
  readonly #origins = new Map<Job, Origin>();
  /** Keeps Node alive for a call that waits while no worker is busy, as during a restart. */
  readonly #anchor = setInterval(() => {}, 2 ** 30).unref();
  #onDrained: (() => void) | undefined;
  #refusal: Ending | undefined;
  #isStopped = false;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get isOpen(): boolean {
    return this.#refusal === undefined;
  }

  get queued(): number {
    let count = this.#line.size;
    for (const runner of this.runners) count += runner.line.size;
    return count;
  }

  /** `isBounded` is false for a caller that limits its own calls. */
  async call(
    target: string | Member,
    args: readonly unknown[],
    options?: RequestOptions,
    isBounded = !STEPS.has(target),
  ): Promise<unknown> {
    options?.signal?.throwIfAborted();
    const origin = this.#origin();
    // A call that is being drained may need its callbacks' calls in order to finish.
    if (this.#refusal && (this.#isStopped || !origin)) throw this.#refusal(nameOf(target), false);
    const job = new Job(this.#prepare(target, args, options), this.#forget);
    if (this.#unsettled.add(job).size === 1) this.#anchor.ref();
    this.#admit(job, origin, isBounded);
    const outcome = await job.outcome;
    job.request.trace?.publish(outcome);
    if (outcome instanceof Failure) throw outcome.toThrow();
    return outcome;
  }

  /** Python keeps an imported module anyway. */
  release(): void {}

  /** For a job whose worker has died. */
  requeue(job: Job): void {
    const { home, target } = job.request;
    if (job.isSettled) return;
    // If its home is the dead worker, it fails with the rest of that line.
    (home?.line ?? this.#line).add(job);
    if (this.#isStopped && this.#refusal) job.fail(this.#refusal(nameOf(target), true));
    queueMicrotask(() => this.pump());
  }

  /** Gives out jobs, oldest first, until no worker has room for one that it can run. */
  pump(): void {
    for (;;) {
      let best: Runner | undefined;
      for (const runner of this.runners) {
        const hasRoom = runner.isReady && runner.load < this.#settings.concurrency;
        if (hasRoom && this.#nextFor(runner) && (!best || isBetter(runner, best))) best = runner;
      }
      if (!best) return;
      best.run(this.#nextFor(best)!, 0);
    }
  }

  /** Refuses new calls, and resolves when all earlier ones have settled. Call it once. */
  drain(refusal: Ending): Promise<void> {
    this.#refusal ??= refusal;
    return new Promise((resolve) => {
      this.#onDrained = resolve;
      if (this.#unsettled.size === 0) resolve();
    });
  }

  /** Fails every call, now and later. */
  stop(ending: Ending): void {
    this.#refusal ??= ending;
    this.#isStopped = true;
    clearInterval(this.#anchor);
    for (const job of this.#unsettled) job.fail(ending(nameOf(job.request.target), true));
  }

  readonly #forget = (job: Job): void => {
    this.#origins.delete(job);
    this.#unsettled.delete(job);
    if (this.#unsettled.size > 0) return;
    this.#anchor.unref();
    this.#onDrained?.();
  };

  #prepare(target: string | Member, args: readonly unknown[], options: RequestOptions | undefined): Request {
    const subject = ASSIGNMENTS.has(target) ? memberOf(args[0]) : undefined;
    if (subject?.reference instanceof PoolModule) {
      const message = `Changing ${subject.name} would reach only one of the pool's workers. Do it in the pool's setup.`;
      throw new TensorspanError("ERR_UNSUPPORTED", message);
    }
    const trace = startTrace(target);
    const modules = new Set<PoolModule>();
    let first: { home: Runner; member: Member } | undefined;
    let strays: Set<Reference> | undefined;
    const parcel = new Parcel(target, args, options, (member) => {
      const { reference } = member;
      const owner = reference.session;
      if (reference instanceof PoolModule && owner === this) return void modules.add(reference);
      if (!(owner instanceof Runner) || owner.dispatcher !== this) throw foreignHandle(member);
      first ??= { home: owner, member };
      if (owner === first.home) return;
      if (this.#settings.ray) return void (strays ??= new Set()).add(reference);
      throw new BadValue(
        `${member.toString()} and ${first.member.toString()} are in different workers of the pool. ` +
          "Fetch the value of one, and send that.",
      );
    });
    const moves = strays && new Map([...strays].map((reference) => [reference, new Move(reference, this)]));
    return { target, options, parcel, home: first?.home, modules, moves, trace };
  }

  #admit(job: Job, origin: Origin | undefined, isBounded: boolean): void {
    const { home, target, options } = job.request;
    // A getter among the arguments may have done either.
    if (options?.signal?.aborted) return job.cancel(new Failure(options.signal.reason, false));
    const ending = this.#isStopped ? this.#refusal : home?.ending;
    if (ending) return job.fail(ending(nameOf(target), false));

    const host = origin && this.#hostFor(home, origin);
    if (origin) this.#origins.set(job, origin);
    if (host) return host.runner.run(job, host.callback);

    const line = home?.line ?? this.#line;
    line.add(job);
    const before = line.size;
    this.pump();
    const { maxQueue } = this.#settings;
    if (!isBounded || origin || line.size < before || this.queued <= maxQueue) return;
    const message = `The pool's queue is full (maxQueue is ${maxQueue}), so ${nameOf(target)} was refused. Try again later, or use map().`;
    job.fail(new TensorspanError("ERR_QUEUE_FULL", message));
  }

  /** The callback in which a call from `origin` must run at once, because waiting in a queue might never end. */
  #hostFor(home: Place | undefined, origin: Origin): Origin | undefined {
    if (!home || home === origin.runner) return origin;
    // Callbacks of several workers may enclose the call, and `origin` is only one of them.
    const callback = home.session.callbacks.enclosing();
    if (callback !== 0) return { runner: home, callback };
    // The other worker may in turn be waiting for this one, through a callback of its own.
    return [...this.#origins.values()].findLast(({ runner }) => runner === home);
  }

  #origin(): Origin | undefined {
    for (const runner of this.runners) {
      const callback = runner.isReady ? runner.session.callbacks.enclosing() : 0;
      if (callback !== 0) return { runner, callback };
    }
    return undefined;
  }

  #nextFor(runner: Runner): Job | undefined {
    const own = runner.line.first;
    const shared = runner.takesAnyJob ? this.#line.first : undefined;
    return own && shared ? (own.serial < shared.serial ? own : shared) : (own ?? shared);
  }
}
