import { checkSignal, onAbort } from "../abort.js";
import { checkOptions, describe } from "../arguments.js";
import { TimeoutError } from "../bridge/calls/errors.js";
import { type ArrayLibrary, checkArrays, checkDelay } from "../bridge/calls/options.js";
import { checkServerName, connectLocal } from "../local/connect.js";
import type { RemoteOptions } from "../remote/connect.js";
import { type PythonWorker, toPythonWorker } from "../worker/python-worker.js";

export interface ConnectOptions extends RemoteOptions {
  /** What tensors become in Python, where neither an annotation nor the call says. The default is `"numpy"`. */
  arrays?: ArrayLibrary | undefined;
  /** Milliseconds that the process may take to answer. The default is 60,000. A name that nobody serves fails at once. */
  timeout?: number | undefined;
  /** Gives up connecting. It has no effect on a connection that has been made. */
  signal?: AbortSignal | undefined;
}

/** Does the work of `connect` in index.ts. */
export async function connect(name: string, options: ConnectOptions): Promise<PythonWorker> {
  const isLocal = typeof name !== "string" || !name.startsWith("tcp://");
  if (isLocal) checkServerName(name);
  checkOptions("options", options, ["arrays", "timeout", "signal", ...(isLocal ? [] : ["keys", "maxMessageBytes"])]);
  const { arrays = "numpy", timeout = 60_000, signal } = options;
  checkArrays(arrays);
  checkDelay("timeout", timeout);
  checkSignal(signal);
  signal?.throwIfAborted();

  const limit = new AbortController();
  const expire = (): void => limit.abort(new TimeoutError(`Connecting to ${describe(name)}`, timeout));
  const timer = timeout === Infinity ? undefined : setTimeout(expire, timeout);
  const stopListening = signal && onAbort(signal, () => limit.abort(signal.reason));
  try {
    const worker = isLocal
      ? await connectLocal(name, arrays, limit.signal)
      : await (await import("../remote/connect.js")).connectRemote(name, arrays, options, limit.signal);
    if (limit.signal.aborted) await worker.close();
    limit.signal.throwIfAborted();
    return toPythonWorker(worker);
  } catch (error) {
    throw limit.signal.aborted ? limit.signal.reason : error;
  } finally {
    clearTimeout(timer);
    stopListening?.();
  }
}
