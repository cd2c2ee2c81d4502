import { addon } from "../native/addon.js";
import type { WorkerProcess } from "./worker-process.js";

const POLL_MS = 20;
/** Time for this process to unmap the memory, and for the worker to get the release and end by itself. */
const RELEASE_MS = 1000;

/**
 * A closed worker keeps its process, with no interpreter, while device memory that it has lent is in use. Resolves if
 * that happens. The worker also counts what was in replies that never arrived, so it is killed once nothing is held here.
 */
export function watchLingering(child: WorkerProcess): Promise<void> {
  return new Promise((resolve) => {
    let timer = setTimeout(look, POLL_MS).unref();
    const stop = (): void => clearTimeout(timer);
    child.exited.then(stop, stop);

    function look(): void {
      if (!addon.isLingering(child.connection.id)) {
        timer = setTimeout(look, POLL_MS).unref();
      } else if (addon.borrowsExportedMemory(child.connection.id)) {
        resolve();
        timer = setTimeout(look, RELEASE_MS).unref();
      } else {
        timer = setTimeout(() => child.kill(), RELEASE_MS).unref();
      }
    }
  });
}
