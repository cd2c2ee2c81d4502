import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";

/** A running callback. Python is waiting for it, so the calls that it makes must not queue behind its caller. */
interface Activation {
  owner: Callbacks;
  id: number;
  isRunning: boolean;
  outer: Activation | undefined;
}

interface Entry {
  value: unknown;
  /** Where the function was passed, so that it runs in the scope and the async context that were current there. */
  context: AsyncResource;
}

const activations = new AsyncLocalStorage<Activation>();
let runningCount = 0;

const identities = new WeakMap<object, number>();
let lastIdentity = 0;

/** The same number each time for one function, so that Python can compare callbacks. */
export function identityOf(callback: object): number {
  if (!identities.has(callback)) identities.set(callback, ++lastIdentity);
  return identities.get(callback)!;
}

/** The scope and the async context that are current now. */
export function callbackContext(): AsyncResource {
  return new AsyncResource("tensorspan.callback");
}

/** The functions, and the errors thrown by them, that one worker refers to. Their references are negative. */
export class Callbacks {
  readonly #entries = new Map<number, Entry>();
  readonly #running = new Set<Activation>();
  #last = 0;

  add(value: unknown, context = callbackContext()): number {
    this.#entries.set(--this.#last, { value, context });
    return this.#last;
  }

  get(reference: number): unknown {
    return this.#entries.get(reference)?.value;
  }

  delete(reference: number): void {
    this.#entries.delete(reference);
  }

  clear(): void {
    this.#entries.clear();
  }

  /** The id of this worker's innermost callback that the caller runs inside, or 0. */
  enclosing(): number {
    if (runningCount === 0) return 0;
    let activation = activations.getStore();
    while (activation && !(activation.owner === this && activation.isRunning)) activation = activation.outer;
    return activation?.id ?? 0;
  }

  /** Runs `action` as if inside this worker's latest callback, if one is running, so that its calls do not wait for that. */
  insideLatest<Result>(action: () => Result): Result {
    const latest = [...this.#running].at(-1);
    return latest ? activations.run(latest, action) : action();
  }

  /** `settle` runs as soon as the result is known, before other code can dispose what it holds. */
  async run(reference: number, id: number, args: unknown[], settle: (result: unknown) => void): Promise<void> {
    const entry = this.#entries.get(reference);
    const callback = entry?.value;
    if (!entry || typeof callback !== "function")
      throw new TypeError("The worker called something that is no function.");
    const activation: Activation = { owner: this, id, isRunning: true, outer: undefined };
    runningCount++;
    this.#running.add(activation);
    try {
      const result: unknown = entry.context.runInAsyncScope(() => {
        activation.outer = activations.getStore();
        return activations.run(activation, () => Promise.resolve(Reflect.apply(callback, undefined, args)));
      });
      settle(await result);
    } finally {
      activation.isRunning = false;
      this.#running.delete(activation);
      // On Node 20, every promise in the process is slower while the storage is enabled.
      if (--runningCount === 0) activations.disable();
    }
  }
}
