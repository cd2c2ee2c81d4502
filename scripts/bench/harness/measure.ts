import { setTimeout } from "node:timers/promises";
import { inNamespace, PlayerProcess } from "./player-process.js";
import type { Round } from "./player.js";
import { summarize } from "./statistics.js";
import type { Contender, Plan, Results, Timing } from "./types.js";

/** Lets the last contender's threads stop spinning before the next one's turn. */
const SETTLE_MS = 15;
const WARM_UP_SHARE = 0.25;
const QUICK_SHARE = 0.15;
/** A contender whose single calls overrun its time this many times over stops once it has had a few rounds. */
const OVERRUN = 2;
const FEWEST_ROUNDS = 3;
const DIGEST_TOLERANCE = 1e-4;

interface Entrant {
  name: string;
  player: PlayerProcess;
  rounds: Round[];
  spentSeconds: number;
  countersAtStart: Record<string, number>;
}

/** Checks and warms up every contender, and then has them take turns, so that the machine's drift hits all alike. */
export async function measure(contenders: readonly Contender[], plan: Plan, quick: boolean): Promise<Results> {
  const { seconds = 0.8, rounds = 8, oneByOne = false, longCalls = false } = plan;
  const measurement = new Measurement(
    quick ? seconds * QUICK_SHARE : seconds,
    quick ? Math.ceil(rounds / 4) : rounds,
    longCalls,
  );
  for (const group of oneByOne ? contenders.map((contender) => [contender]) : [contenders])
    await measurement.run(group, plan.beforeRounds);
  return measurement.results;
}

class Measurement {
  readonly results: Results = { timings: new Map(), absences: new Map() };
  readonly #seconds: number;
  readonly #rounds: number;
  readonly #longCalls: boolean;
  #entrants: Entrant[] = [];
  #reference: { name: string; digest: number[] } | undefined;

  constructor(seconds: number, rounds: number, longCalls: boolean) {
    this.#seconds = seconds;
    this.#rounds = rounds;
    this.#longCalls = longCalls;
  }

  async run(contenders: readonly Contender[], beforeRounds: Plan["beforeRounds"]): Promise<void> {
    try {
      await this.#open(contenders);
      await this.#each(async (entrant) => {
        this.#compare(entrant.name, await entrant.player.ask("check"));
        if (!this.#longCalls) await entrant.player.ask("sample", this.#seconds * WARM_UP_SHARE);
        entrant.countersAtStart = await entrant.player.ask("counters");
      });
      await beforeRounds?.();
      for (let round = 0; round < this.#rounds; round++) await this.#each((entrant) => this.#turn(entrant), round);
      await this.#each(async (entrant) => {
        const timing = timingOf(entrant, await entrant.player.ask("counters"));
        const figures = await entrant.player.ask("figures");
        if (!this.#longCalls) await entrant.player.ask("check");
        await entrant.player.ask("close");
        this.results.timings.set(entrant.name, { ...timing, figures });
      });
    } finally {
      await Promise.all(this.#entrants.splice(0).map(({ player }) => player.kill()));
    }
  }

  async #open(contenders: readonly Contender[]): Promise<void> {
    const opening = new Map<string, Promise<void>>();
    for (const { name, module, input, prepare, isolated, skip } of contenders) {
      if (skip) {
        this.results.absences.set(name, { reason: skip, failed: false });
        continue;
      }
      try {
        const player = new PlayerProcess(await prepare?.(), isolated ? await inNamespace() : []);
        this.#entrants.push({ name, player, rounds: [], spentSeconds: 0, countersAtStart: {} });
        const opened = player.ask("open", module.href, input);
        // They start side by side; a failure is recorded below.
        opened.catch(() => {});
        opening.set(name, opened);
      } catch (error) {
        this.#fail(name, error);
      }
    }
    await this.#each(async ({ name }) => await opening.get(name));
  }

  async #turn(entrant: Entrant): Promise<void> {
    if (entrant.rounds.length >= FEWEST_ROUNDS && entrant.spentSeconds > this.#seconds * OVERRUN) return;
    await setTimeout(SETTLE_MS);
    const start = performance.now();
    entrant.rounds.push(await entrant.player.ask("sample", this.#seconds / this.#rounds));
    entrant.spentSeconds += (performance.now() - start) / 1000;
  }

  /** Takes the entrants in turn, from the `first`, and drops any that fails. */
  async #each(step: (entrant: Entrant) => Promise<void>, first = 0): Promise<void> {
    const split = first % this.#entrants.length;
    for (const entrant of [...this.#entrants.slice(split), ...this.#entrants.slice(0, split)]) {
      try {
        await step(entrant);
      } catch (error) {
        this.#fail(entrant.name, error);
        this.#entrants = this.#entrants.filter((other) => other !== entrant);
        await entrant.player.kill();
      }
    }
  }

  #fail(name: string, error: unknown): void {
    this.results.absences.set(name, { reason: error instanceof Error ? error.message : String(error), failed: true });
  }

  #compare(name: string, digest: number[] | void): void {
    if (!digest) return;
    const reference = (this.#reference ??= { name, digest });
    const isClose = (value: number, i: number): boolean => Math.abs(value - (digest[i] ?? NaN)) <= DIGEST_TOLERANCE;
    if (digest.length !== reference.digest.length || !reference.digest.every(isClose)) {
      throw new Error(`its result differs from that of ${reference.name}`);
    }
  }
}

function timingOf({ rounds, countersAtStart }: Entrant, counters: Record<string, number>): Timing {
  const operations = Object.keys(rounds[0]?.byOperation ?? {});
  const statistics = operations.map((name) => [
    name,
    summarize(rounds.map(({ byOperation }) => byOperation[name] ?? [])),
  ]);
  const rises = Object.entries(counters).map(([name, total]) => [name, total - (countersAtStart[name] ?? 0)]);
  return {
    ...summarize(rounds.map(({ samples }) => samples)),
    byOperation: Object.fromEntries(statistics),
    counters: Object.fromEntries(rises),
  };
}
