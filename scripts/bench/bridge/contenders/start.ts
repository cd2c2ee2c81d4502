import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { type PythonWorker, spawn, type Tensor, tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";

export default function open({ python, bridged }: { python: string; bridged: boolean }): Trial {
  if (!bridged) {
    const call = (): number | null => spawnSync(python, ["-c", "import numpy"], { stdio: "ignore" }).status;
    return { call, check: (status) => assert.equal(status, 0) };
  }
  let py: PythonWorker;
  return {
    async call() {
      py = await spawn({ python });
      using x = tensor([1, 2]);
      using y = await py.call<Tensor>("numpy:negative", [x]);
      return y.toArray();
    },
    tidy: () => py.close(),
    check: (values) => assert.deepEqual(values, [-1, -2]),
  };
}
