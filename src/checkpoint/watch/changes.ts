// Polling finds every change, on any file system. The system's events, where there are any, only end a pause sooner.
import type { BigIntStats, FSWatcher } from "node:fs";
import { onAbort } from "../../abort.js";
import { nodeFs } from "../../on-use.js";

/** Gives nothing for a path that leads nowhere. */
export function statOf(path: string): Promise<BigIntStats | undefined> {
  return nodeFs()
    .promises.stat(path, { bigint: true })
    .catch(() => undefined);
}

/** Text that differs once one of the paths has been written to, or leads elsewhere. */
export async function statusOf(paths: readonly string[]): Promise<string> {
  const statuses = await Promise.all(paths.map(statOf));
  return statuses.map((each) => each && `${each.ino} ${each.size} ${each.mtimeNs} ${each.ctimeNs}`).join();
}

/** Makes the pauses between two looks at a path. Only a pause keeps the process alive. */
export class Pauses {
  readonly #path: string;
  readonly #signal: AbortSignal;
  #watcher: FSWatcher | undefined;
  #hasEvent = false;
  #onEvent: (() => void) | undefined;

  constructor(path: string, signal: AbortSignal) {
    this.#path = path;
    this.#signal = signal;
  }

  /** Listens to the file or folder that the path leads to now. */
  listen(): void {
    this.close();
    try {
      this.#watcher = nodeFs()
        .watch(this.#path, { persistent: false }, () => {
          this.#hasEvent = true;
          this.#onEvent?.();
        })
        .on("error", () => this.close());
    } catch {
      // The path is missing, or the system has no more watches to give.
    }
  }

  close(): void {
    this.#watcher?.close();
  }

  /** Waits for `leastMs`, and then for an event, up to `mostMs` in all. An abort ends the pause at once. */
  async pause(leastMs: number, mostMs: number): Promise<void> {
    await this.#sleep(leastMs, false);
    if (!this.#hasEvent && mostMs > leastMs) await this.#sleep(mostMs - leastMs, true);
    this.#hasEvent = false;
  }

  #sleep(ms: number, endsOnEvent: boolean): Promise<void> {
    this.#signal.throwIfAborted();
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        unlisten();
        this.#onEvent = undefined;
        resolve();
      };
      const timer = setTimeout(wake, ms);
      const unlisten = onAbort(this.#signal, wake);
      if (endsOnEvent) this.#onEvent = wake;
    });
  }
}
