import { installCommand, type Interpreter } from "../../environment/index.js";
import { messageOf } from "../../errors.js";
import { ones, PythonError, type PythonWorker, scope, spawn, stats, type Tensor } from "../../index.js";
import { formatBytes } from "../text.js";
import { type Check, PATIENCE, SETUP } from "./check.js";

/** Well above the size from which a result is born in shared memory. */
const LENGTH = 2 ** 18;

export async function checkWorker(): Promise<[Check, PythonWorker?]> {
  const id = "worker";
  let py: PythonWorker | undefined;
  try {
    py = await spawn({ stdout: "ignore", stderr: "ignore" });
    await py.call("os:getpid", [], { timeout: PATIENCE });
    return [{ id, status: "ok", message: "Starts, and answers a call." }, py];
  } catch (error) {
    await py?.close();
    const message = messageOf(error);
    const variable = /TENSORSPAN_[A-Z]+/.exec(message)?.[0];
    let fix = `Start with any warning above. If a part of tensorspan is missing, reinstall the package.\n${SETUP}`;
    if (/too many open files/i.test(message)) fix = "Allow more open files: ulimit -n 4096";
    else if (variable && message.includes(`${variable} to be`)) fix = `Unset ${variable}.`;
    return [{ id, status: "problem", message, fix }];
  }
}

async function roundTrip(py: PythonWorker, arrays: "numpy" | "torch"): Promise<{ sent: number; returned: number }> {
  const copied = async (): Promise<number> => stats().copiedBytes + (await py.stats()).copiedBytes;
  const options = { arrays, timeout: PATIENCE };
  const x = ones([LENGTH]);
  const before = await copied();
  await py.call("operator:iadd", [x, 1], options);
  if (!x.data.every((value) => value === 2)) throw new Error("Node does not see what Python wrote to a shared tensor.");
  const sent = (await copied()) - before;
  // The first result of a size is copied, and the next ones are born shared.
  await py.call("operator:mul", [x, 3], options);
  const between = await copied();
  const y = await py.call<Tensor<"float32">>("operator:mul", [x, 3], options);
  if (y.size !== LENGTH || !y.data.every((value) => value === 6)) throw new Error("A result has the wrong values.");
  return { sent, returned: (await copied()) - between };
}

export async function checkZeroCopy(py: PythonWorker, id: "numpy" | "torch", interpreter: Interpreter): Promise<Check> {
  try {
    const { sent, returned } = await scope(() => roundTrip(py, id));
    const allocator = (await py.stats()).sharedAllocator[id];
    const details = { copiedBytes: sent + returned, sharedAllocator: allocator };
    if (details.copiedBytes === 0) {
      const message = `Zero-copy: ${formatBytes(4 * LENGTH)} went each way with no copy. Results are born shared.`;
      return { id, status: "ok", message, details };
    }
    const why = allocator === "active" ? "something in Python keeps or moves them" : allocator;
    const message = sent > 0 ? "Arguments are copied." : `Arguments are shared, but results are copied once: ${why}`;
    const fix = "Where a copy matters, have Python write its result into tensorspan.empty(shape, dtype).";
    return { id, status: "warning", message, fix, details };
  } catch (error) {
    const message = `A round trip failed: ${messageOf(error)}`;
    const reinstall = `Uninstall ${id}, then run: ${installCommand(interpreter, [id])}`;
    return { id, status: "problem", message, fix: error instanceof PythonError ? reinstall : `${reinstall}\n${SETUP}` };
  }
}
