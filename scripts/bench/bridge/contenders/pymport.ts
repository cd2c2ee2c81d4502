import { importWithPymport, type PyObject } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { floatsOf, inputBytes, pythonFile, readers, type Workload } from "../workload.js";

/** With `reuse`, Python copies each result into one buffer of Node's, which spares `toJS` its fresh memory. */
export default function open(workload: Workload & { sync: boolean; reuse: boolean }): Trial<PyObject> {
  const { job, bytes, arrays, sync, reuse } = workload;
  const { module, PyObject } = importWithPymport(pythonFile("work.py"));

  if (job === "noop") {
    const noop = module.get("noop");
    const { check } = readers(workload, floatsOf);
    return { call: sync ? () => noop.call() : () => noop.callAsync(), check: (result) => check(result.toJS()) };
  }
  const input = inputBytes(workload);
  const reply = reuse ? Buffer.alloc(bytes) : null;
  const views = [PyObject.memoryview(input), reply && PyObject.memoryview(reply)];
  const work = module.get("over_views").call(job, arrays, ...views);
  return {
    ...readers(workload, (result: PyObject) => floatsOf(reply ?? result.toJS())),
    call: sync ? () => work.call() : () => work.callAsync(),
    // pymport lets go of a buffer with its first view, though NumPy still has one, so the trial must hold it.
    close: () => input,
  };
}
