import { closedReason } from "../bridge/calls/errors.js";
import { TensorspanError } from "../errors.js";
import { planSpawn, type SpawnPlan } from "../local/spawn.js";
import type { WorkerSource } from "../pool/settings.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import type { SpawnOptions } from "../worker/spawn-options.js";
import { TemplateProcess } from "./template-process.js";

/** The environment variables that differ between a pool's workers. */
export type VariablesOf = (index: number, size: number) => Record<string, string>;

/** Gives a pool workers that are forked from a template process, which has imported `modules`. */
export class PreloadedWorkers implements WorkerSource {
  readonly #modules: readonly string[];
  readonly #options: SpawnOptions;
  readonly #variablesOf: VariablesOf;
  /** The template that new workers come from. It may have died, or still be importing. */
  #current: TemplateProcess | undefined;
  /** Also the one that a refresh is starting, and those that only wait for their workers to end. */
  readonly #all = new Set<TemplateProcess>();
  /** The pool's size at the latest start. */
  #size = 1;
  #isStopped = false;

  constructor(modules: readonly string[], options: SpawnOptions, variablesOf: VariablesOf) {
    this.#modules = modules;
    this.#options = options;
    this.#variablesOf = variablesOf;
  }

  async start(index: number, size: number): Promise<StartedWorker> {
    this.#size = size;
    // A template's death may be found only by asking it for a worker.
    for (let attempt = 0; attempt < 2; attempt++) {
      let template = this.#living;
      if (!template) {
        const plan = await this.#plan();
        this.#current = template = this.#living ?? this.#launch(plan);
      }
      const worker = await template.fork(this.#variablesOf(index, size));
      if (worker) return worker;
    }
    throw new TensorspanError("ERR_WORKER_EXITED", "The pool's template process ended twice while forking a worker.");
  }

  async refresh(): Promise<void> {
    const fresh = this.#launch(await this.#plan());
    await fresh.ready;
    void this.#current?.retire();
    this.#current = fresh;
  }

  interrupt(): void {
    this.#isStopped = true;
    for (const template of this.#all) template.interrupt();
  }

  async close(): Promise<void> {
    this.interrupt();
    await Promise.all([...this.#all].map((template) => template.retire()));
  }

  get #living(): TemplateProcess | undefined {
    return this.#current?.hasEnded ? undefined : this.#current;
  }

  /** The imports see the first worker's variables. */
  #plan(): Promise<SpawnPlan> {
    return planSpawn({ ...this.#options, env: { ...this.#options.env, ...this.#variablesOf(0, this.#size) } });
  }

  #launch(plan: SpawnPlan): TemplateProcess {
    if (this.#isStopped) throw closedReason("pool")("its preloading", false);
    const template = new TemplateProcess(plan, this.#modules);
    this.#all.add(template);
    void template.gone.then(() => this.#all.delete(template));
    return template;
  }
}
