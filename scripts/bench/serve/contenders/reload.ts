import assert from "node:assert/strict";
import type { Trial } from "../../harness/types.js";
import { callAndCheck, openPool, type PoolInput, type Predict } from "../model-pool.js";
import { CLIENTS } from "../workload.js";

export default async function open(input: PoolInput): Promise<Trial<number[]>> {
  const { workers, plain, batched } = await openPool(input, 1);
  const { examples } = input;
  let [calls, failures] = [0, 0];

  async function callUntil(signal: AbortSignal, predict: Predict): Promise<void> {
    while (!signal.aborted) {
      try {
        await callAndCheck(predict, examples[calls++ % examples.length]!);
      } catch (error) {
        failures++;
        return console.error(error);
      }
    }
  }

  return {
    async call() {
      const [before, reloaded] = [workers.pids, new AbortController()];
      const callers = Array.from({ length: CLIENTS }, (_, i) => callUntil(reloaded.signal, i % 2 ? plain : batched));
      await workers.reload().finally(() => reloaded.abort());
      await Promise.all(callers);
      return [...before];
    },
    check: (before) => assert.notDeepEqual(workers.pids, before),
    counters: () => Promise.resolve({ calls }),
    figures: () => ({ failures }),
    close: () => workers.close(),
  };
}
