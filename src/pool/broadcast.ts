import { clearTimeout, setTimeout } from "node:timers";
import { Failure } from "../bridge/calls/failure.js";
import type { CallOptions, RequestOptions } from "../bridge/calls/options.js";
import { type Member, nameOfTarget } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import { endLimitOf } from "../process/ending.js";
import { dispose } from "../tensor/index.js";
import { isCrash } from "./call-runs.js";
import type { Dispatcher } from "./dispatcher.js";
import { PoolCall, type Request } from "./pool-call.js";
import type { Replays } from "./replays.js";
import { prepareRequest } from "./request.js";
import type { PoolSettings } from "./settings.js";

export interface BroadcastOptions extends CallOptions {
  /**
   * Has each later worker get the call too, before it takes any other. A string is a key: the broadcast then takes the
   * place of the earlier one with that key, whose arguments are freed.
   */
  replay?: boolean | string | undefined;
}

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
      return await results;
    } finally {
      request.encoded.dispose();
    }
  }

  /** Workers that restart together also start their call again together. */
  async #withRetries(request: Request): Promise<unknown[]> {
    const isGroup = this.#settings.restart === "all";
    const options = isGroup ? { ...request.options, retries: 0 } : request.options;
    for (let retries = isGroup ? (request.options?.retries ?? 0) : 0; ; retries--) {
      const outcome = await this.#callEach({ ...request, options }, isGroup);
      if (!(outcome instanceof Failure)) return outcome;
      if (retries === 0 || !isCrash(outcome)) throw outcome.error;
    }
  }

  /**
   * After a failure the other calls get the grace period to end, since they may be waiting for the one that failed. A
   * crash is the error to give, because it is what makes the other members of a process group raise.
   */
  async #callEach(request: Request, isGroup: boolean): Promise<unknown[] | Failure> {
    const { slots } = this.#dispatcher.scheduler;
    const failures: Failure[] = [];
    let timer: NodeJS.Timeout | undefined;
    const calls = slots.map((slot) =>
      this.#dispatcher.call(request.target, [], { ...request.options, partOf: { request, slot } }, false),
    );
    await new Promise((resolve) => {
      const fail = (error: unknown): void => {
        const failure = new Failure(error, false);
        const limit = endLimitOf(this.#settings.gracePeriod);
        if (failures.push(failure) === 1 && limit < Infinity) timer = setTimeout(resolve, limit);
        if (!isGroup || !isCrash(failure)) return;
        // A part that has not started would run in the next group, with no peers.
        for (const call of slots.flatMap(({ queue }) => queue.list())) {
          if (call instanceof PoolCall && call.request.encoded === request.encoded) call.cancel(failure);
        }
      };
      void Promise.all(calls.map((call) => call.catch(fail))).then(resolve);
    });
    clearTimeout(timer);
    if (!failures[0]) return await Promise.all(calls);
    for (const call of calls) call.then(dispose, () => {});
    return failures.find(isCrash) ?? failures[0];
  }
}
