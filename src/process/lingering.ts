import { addon } from "../native/addon.js";
import type { WorkerProcess } from "./worker-process.js";

const POLL_MS = 20;
/** Time for this process to unmap the memory, and for the worker to hear of it and end by itself. */
const PARTING_MS = 1000;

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
      if (!addon.isLingering(child.link)) {
        timer = setTimeout(look, POLL_MS).unref();
      } else if (addon.borrowsExportedMemory(child.link)) {
        resolve();
        timer = setTimeout(look, PARTING_MS).unref();
      } else {
        timer = setTimeout(() => child.kill(), PARTING_MS).unref();
      }
    }
  });
}
