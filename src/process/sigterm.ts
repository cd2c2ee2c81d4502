// Lets workers outlast a SIGTERM that this process handles too: see native/core/connection/service_stop.h.
import { isMainThread } from "node:worker_threads";
import { addon } from "../native/addon.js";

const THREAD_POLL_MS = 100;

let followers = 0;
let timer: NodeJS.Timeout | undefined;

/** Node's own listener of this event, which comes first, has just set the handler. */
function onNewListener(event: string | symbol): void {
  if (event === "SIGTERM") addon.followSigtermHandler();
}

/**
 * Follows the program's handling of SIGTERM until the result is called. A listener of ours would not do: it would keep the
 * signal from ending Node, hear nothing while the event loop is blocked, and mislead libraries that count the listeners.
 */
export function followSigtermHandler(): () => void {
  addon.followSigtermHandler();
  if (followers++ === 0) {
    if (isMainThread) process.on("newListener", onNewListener);
    // A worker thread is not told of the main thread's listeners.
    else timer = setInterval(() => addon.followSigtermHandler(), THREAD_POLL_MS).unref();
  }
  return () => {
    if (--followers > 0) return;
    process.off("newListener", onNewListener);
    clearInterval(timer);
  };
}
