import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";
import { inputBytes, pythonFile, readers, type Workload } from "../workload.js";

interface Library {
  interpreter: {
    importSync(file: string): object;
    createSync(module: object, name: string, ...args: unknown[]): object;
    call(owner: object, name: string, ...args: unknown[]): Promise<ArrayBuffer>;
    callSync(owner: object, name: string, ...args: unknown[]): ArrayBuffer;
  };
}

export default function open(workload: Workload & { sync: boolean }): Trial<ArrayBuffer> {
  const { interpreter }: Library = requirePeer("node-calls-python");
  const module = interpreter.importSync(pythonFile("work.py"));
  const owner = interpreter.createSync(module, "OverBytes", workload.job, workload.arrays);
  const args = workload.job === "noop" ? [] : [inputBytes(workload)];
  return {
    ...readers(workload, (bytes: ArrayBuffer) => new Float32Array(bytes)),
    call: workload.sync
      ? () => interpreter.callSync(owner, "call", ...args)
      : () => interpreter.call(owner, "call", ...args),
  };
}
