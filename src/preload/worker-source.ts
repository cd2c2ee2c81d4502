import { TensorspanError } from "../errors.js";
import { planSpawn } from "../local/spawn.js";
import type { WorkerSource } from "../pool/settings.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import type { SpawnOptions } from "../worker/spawn-options.js";
import { TemplateProcess } from "./template-process.js";

type Variables = Record<string, string>;

export interface WorkerVariables {
  /** Libraries read these as they are imported, so workers that differ in them have a template each. */
  template: Variables;
  /** These are set after the fork. */
  worker: Variables;
}

/** Gives a pool workers that are forked from a template process, which has imported `modules`. */
export class PreloadedWorkers implements WorkerSource {
  readonly #modules: readonly string[];
  readonly #options: SpawnOptions;
  readonly #variablesOf: (index: number, size: number) => WorkerVariables;
  /** The template that new workers come from, by the JSON of its variables. It may have died, or still be importing. */
  #current = new Map<string, TemplateProcess>();
  /** Also those that are being refreshed, and those that only wait for their workers to end. */
  readonly #all = new Set<TemplateProcess>();
  #lastRefresh: Promise<unknown> = Promise.resolve();
  #isStopped = false;

  constructor(
    modules: readonly string[],
    options: SpawnOptions,
    variablesOf: (index: number, size: number) => WorkerVariables,
  ) {
    this.#modules = modules;
    this.#options = options;
    this.#variablesOf = variablesOf;
  }

  async start(index: number, size: number): Promise<StartedWorker> {
    const variables = this.#variablesOf(index, size);
    const key = JSON.stringify(variables.template);
    // A template's death may be found only by asking it for a worker.
    for (let attempt = 0; attempt < 2; attempt++) {
      let template = this.#living(key);
      if (!template) {
        const launch = await this.#prepare(key);
        this.#current.set(key, (template = this.#living(key) ?? launch()));
      }
      const worker = await template.fork(variables.worker);
      if (worker) return worker;
    }
    throw new TensorspanError("ERR_WORKER_EXITED", "The pool's template process ended twice while forking a worker.");
  }

  refresh(): Promise<void> {
    const refreshing = this.#lastRefresh.then(() => this.#refresh());
    this.#lastRefresh = refreshing.catch(() => {});
    return refreshing;
  }

  interrupt(): void {
    this.#isStopped = true;
    for (const template of this.#all) template.interrupt();
  }

  async close(): Promise<void> {
    this.interrupt();
    await Promise.all([...this.#all].map((template) => template.retire()));
  }

  #living(key: string): TemplateProcess | undefined {
    const template = this.#current.get(key);
    return template?.hasEnded ? undefined : template;
  }

  /** Finds the interpreter, and returns the function that starts a template with it. */
  async #prepare(key: string): Promise<() => TemplateProcess> {
    const variables: Variables = JSON.parse(key);
    const plan = await planSpawn({ ...this.#options, env: { ...this.#options.env, ...variables } });
    return () => {
      if (this.#isStopped)
        throw new TensorspanError("ERR_WORKER_CLOSED", "The pool is closed, so no worker can start.");
      const template = new TemplateProcess(plan, this.#modules);
      this.#all.add(template);
      void template.gone.then(() => this.#all.delete(template));
      return template;
    };
  }

  async #refresh(): Promise<void> {
    const launches = await Promise.all(
      [...this.#current.keys()].map(async (key) => [key, await this.#prepare(key)] as const),
    );
    let unused = new Map<string, TemplateProcess>();
    try {
      for (const [key, launch] of launches) unused.set(key, launch());
      await Promise.all([...unused.values()].map((template) => template.ready));
      [this.#current, unused] = [unused, this.#current];
    } finally {
      for (const template of unused.values()) void template.retire();
    }
  }
}
