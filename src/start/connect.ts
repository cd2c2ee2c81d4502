import { checkSignal, onAbort } from "../abort.js";
import { checkOptions, describe } from "../arguments.js";
import { addressOf } from "../bridge/address.js";
import { attachLocal, dial } from "../bridge/connect.js";
import { ControlSocket } from "../bridge/control-socket.js";
import { TimeoutError } from "../bridge/errors.js";
import { type ArrayLibrary, checkArrays, checkDelay } from "../bridge/options.js";
import type { PythonWorker } from "../bridge/worker.js";
import type { RemoteOptions } from "../remote/attach.js";

export interface ConnectOptions extends RemoteOptions {
  /** What tensors become in Python, where neither an annotation nor the call says. The default is `"numpy"`. */
  arrays?: ArrayLibrary | undefined;
  /** Milliseconds that the process may take to answer. The default is 60,000. A name that nobody serves fails at once. */
  timeout?: number | undefined;
  /** Gives up connecting. It has no effect on a connection that has been made. */
  signal?: AbortSignal | undefined;
}

/**
 * Connects to a running Python process that has called `tensorspan.serve(name)`, or to the `tcp://HOST:PORT` of
 * `python -m tensorspan serve`. Closing the result only disconnects. It keeps Node alive only while a call is pending.
 *
 * @example
 * await using py = await connect("trainer");
 * using weights = await py.call<Tensor>("__main__:weights");
 */
export async function connect(name: string, options: ConnectOptions = {}): Promise<PythonWorker> {
  const address = typeof name === "string" && name.startsWith("tcp://") ? undefined : addressOf(name);
  checkOptions("options", options, ["arrays", "timeout", "signal", ...(address ? [] : ["keys", "maxMessageBytes"])]);
  const { arrays = "numpy", timeout = 60_000, signal } = options;
  checkArrays(arrays);
  checkDelay("timeout", timeout);
  checkSignal(signal);
  signal?.throwIfAborted();

  const limit = new AbortController();
  let control: ControlSocket | undefined;
  const giveUp = (reason: unknown): void => {
    limit.abort(reason);
    control?.close();
  };
  const expire = (): void => giveUp(new TimeoutError(`Connecting to ${describe(name)}`, timeout));
  const timer = timeout === Infinity ? undefined : setTimeout(expire, timeout);
  const stopListening = signal && onAbort(signal, () => giveUp(signal.reason));
  try {
    if (!address) {
      const { attachRemote } = await import("../remote/attach.js");
      return await attachRemote(name, arrays, options, limit.signal);
    }
    const server = await dial(name, address, limit.signal);
    control = new ControlSocket(server.fd);
    limit.signal.throwIfAborted();
    const py = await attachLocal(name, server, control, arrays);
    limit.signal.throwIfAborted();
    return py;
  } catch (error) {
    control?.close();
    await control?.closed;
    throw limit.signal.aborted ? limit.signal.reason : error;
  } finally {
    clearTimeout(timer);
    stopListening?.();
  }
}
