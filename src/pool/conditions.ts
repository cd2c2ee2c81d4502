import { setInterval, clearInterval } from "node:timers";

/** Some conditions come true with time alone. */
const CHECK_MS = 50;

/** Lets the rarer parts of a pool, such as closing and replacing, wait for a state of its workers and calls. */
export class Conditions {
  /** Each of these returns true once its wait is over. */
  readonly #waits = new Set<() => boolean>();
  #timer: NodeJS.Timeout | undefined;
  #isCheckDue = false;

  /** Resolves once `holds` returns true. `action` runs at that very moment, but never while a message is delivered. */
  until(holds: () => boolean, action?: () => void): Promise<void> {
    return new Promise((resolve) => {
      this.#waits.add(() => {
        if (!holds()) return false;
        action?.();
        resolve();
        return true;
      });
      this.#timer ??= setInterval(this.#check, CHECK_MS).unref();
      this.recheck();
    });
  }

  /** Call this after any change that a condition may depend on. */
  recheck(): void {
    if (this.#waits.size === 0 || this.#isCheckDue) return;
    this.#isCheckDue = true;
    queueMicrotask(this.#check);
  }

  readonly #check = (): void => {
    this.#isCheckDue = false;
    for (const isOver of this.#waits) if (isOver()) this.#waits.delete(isOver);
    if (this.#waits.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  };
}
