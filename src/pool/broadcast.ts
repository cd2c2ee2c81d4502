import { clearTimeout, setTimeout } from "node:timers";
import { Failure } from "../bridge/calls/failure.js";
import type { CallOptions, RequestOptions } from "../bridge/calls/options.js";
import { type Member, nameOfTarget } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import { endLimitOf } from "../process/ending.js";
import { dispose } from "../tensor/index.js";
import { isCrash } from "./call-runs.js";
import type { Dispatcher } from "./dispatcher.js";
import { GroupHalt } from "./group-halt.js";
import { nextSerial, type Request, type Slot } from "./pool-call.js";
import type { Replays } from "./replays.js";
import { prepareRequest } from "./request.js";
import type { PoolSettings } from "./settings.js";

export interface BroadcastOptions extends CallOptions {
  /**
   * Has each later worker get the call too, before it takes any other. A string is a key: the earlier broadcast with
   * that key is then dropped, and its arguments are freed.
   */
  replay?: boolean | string | undefined;
}

/** Stands for the result of a part whose slot a resize has removed. */
const NO_PART = Symbol("no part");

function refuseWhatOneWorkerHas({ target, encoded, hasHandles }: Request): void {
  const problem =
    (hasHandles && "a handle, whose object is in one worker alone") ||
    (encoded.hasIterable && "an iterable, which only one worker could read");
  if (!problem) return;
  throw new TensorspanError("ERR_VALUE", `Cannot broadcast ${nameOfTarget(target)} with ${problem}. Send its value.`);
}

/** Makes one call in every worker of a pool. */
export class Broadcaster {
  readonly #dispatcher: Dispatcher;
  readonly #replays: Replays;
  readonly #settings: PoolSettings;

  constructor(dispatcher: Dispatcher, replays: Replays, settings: PoolSettings) {
    this.#dispatcher = dispatcher;
    this.#replays = replays;
    this.#settings = settings;
  }

  async broadcast(
    target: string | Member,
    args: readonly unknown[],
    options: RequestOptions | undefined,
    replay: boolean | string,
  ): Promise<unknown[]> {
    const request = prepareRequest(this.#dispatcher, undefined, target, args, options, undefined);
    try {
      refuseWhatOneWorkerHas(request);
      const results = this.#withRetries(request);
      if (replay !== false) this.#replays.add(request, replay === true ? undefined : replay, results);
      const values = await results;
      if (replay !== false) request.encoded.detachTensors((id) => this.#isSharedWithWorkers(id));
      return values;
    } finally {
      request.encoded.dispose();
    }
  }

  #isSharedWithWorkers(tensor: number): boolean {
    const { workers } = this.#dispatcher.scheduler;
    return [...workers].some(({ isServing, process }) => isServing && process.supervisor.shares?.(tensor));
  }

  /** Workers that restart together also start their call again together, after a crash or a resize. */
  async #withRetries(request: Request): Promise<unknown[]> {
    const isGroup = this.#settings.restart === "all";
    const options = isGroup ? { ...request.options, retries: 0 } : request.options;
    const serial = nextSerial();
    for (let retries = isGroup ? (request.options?.retries ?? 0) : 0; ;) {
      const outcome = await this.#callEach({ ...request, options }, serial, isGroup);
      if (outcome instanceof Failure) {
        if (retries-- === 0 || !isCrash(outcome)) throw outcome.error;
      } else if (isGroup && outcome.includes(NO_PART)) dispose(outcome);
      else return outcome.filter((result) => result !== NO_PART);
    }
  }

  async #callOne(request: Request, slot: Slot, serial: number, halt: GroupHalt | undefined): Promise<unknown> {
    try {
      return await this.#dispatcher.call(
        request.target,
        [],
        { ...request.options, partOf: { request, slot, serial, onFailure: halt?.begin } },
        false,
      );
    } catch (error) {
      if (slot.isRemoved && error instanceof TensorspanError && error.code === "ERR_WORKER_CLOSED") return NO_PART;
      throw error;
    }
  }

  /**
   * After a failure the other calls get the grace period to end, since they may be waiting for the one that failed. A
   * crash is the error to give, because it is what makes the other members of a process group raise.
   */
  async #callEach(request: Request, serial: number, isGroup: boolean): Promise<unknown[] | Failure> {
    const { scheduler } = this.#dispatcher;
    const limit = endLimitOf(this.#settings.gracePeriod);
    const halt = isGroup ? new GroupHalt(scheduler, nameOfTarget(request.target), limit) : undefined;
    const failures: Failure[] = [];
    let timer: NodeJS.Timeout | undefined;
    const calls = scheduler.slots.map((slot) => this.#callOne(request, slot, serial, halt));
    await new Promise((resolve) => {
      const fail = (error: unknown): void => {
        const isFirst = failures.push(new Failure(error, false)) === 1;
        if (isFirst && !halt && limit < Infinity) timer = setTimeout(resolve, limit);
        // The broadcast has failed for good, and must not crash a replacement while the other calls end.
        if (!isGroup) this.#replays.drop(request);
      };
      void Promise.all(calls.map((call) => call.catch(fail))).then(resolve);
    });
    clearTimeout(timer);
    if (!failures[0]) return await Promise.all(calls);
    for (const call of calls) call.then(dispose, () => {});
    return (halt?.hasKilled ? undefined : failures.find(isCrash)) ?? failures[0];
  }
}
