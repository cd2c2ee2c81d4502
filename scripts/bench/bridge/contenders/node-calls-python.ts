import { loadNodeCallsPython } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { inputBytes, pythonFile, readers, type Workload } from "../workload.js";

export default function open(workload: Workload & { sync: boolean }): Trial<ArrayBuffer> {
  const interpreter = loadNodeCallsPython();
  const module = interpreter.importSync(pythonFile("work.py"));
  const owner = interpreter.createSync(module, "OverBytes", workload.job, workload.arrays);
  const args = workload.job === "noop" ? [] : [inputBytes(workload)];
  return {
    ...readers(workload, (bytes: ArrayBuffer) => new Float32Array(bytes)),
    call: workload.sync
      ? () => interpreter.callSync<ArrayBuffer>(owner, "call", ...args)
      : () => interpreter.call<ArrayBuffer>(owner, "call", ...args),
  };
}
