import assert from "node:assert/strict";
import { constants } from "node:os";
import { WorkerExitedError } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { callAndCheck, openPool, type PoolInput } from "../model-pool.js";

export default async function open(input: PoolInput): Promise<Trial<number[]>> {
  const { workers, plain } = await openPool(input, 1);
  return {
    async call() {
      const before = workers.pids;
      await assert.rejects(workers.call("signal:raise_signal", [constants.signals.SIGKILL]), WorkerExitedError);
      await callAndCheck(plain, input.examples[0]!);
      return [...before];
    },
    check: (before) => assert.notDeepEqual(workers.pids, before),
    close: () => workers.close(),
  };
}
