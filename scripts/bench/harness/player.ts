// The process in which one contender runs. It times itself, so the harness's messages are never in a sample.
import { setImmediate } from "node:timers/promises";
import { medianOf } from "./statistics.js";
import type { Trial } from "./types.js";

/** Native finalizers run only between turns of the event loop, which a loop of synchronous calls never reaches. */
const TURN_EVERY_MS = 10;

/** One contender's samples in one round. */
export interface Round {
  samples: Float64Array;
  byOperation: Record<string, number[]>;
}

let trial: Trial;

const commands = {
  async open(module: string, input: unknown): Promise<void> {
    trial = await (await import(module)).default(input);
  },

  async check(): Promise<number[] | void> {
    const result = await trial.call();
    const digest = trial.check(result);
    trial.consume?.(result);
    await trial.tidy?.(result);
    return digest;
  },

  async sample(seconds: number): Promise<Round> {
    const taken = await (trial.sample ? trial.sample(seconds) : timeCalls(seconds));
    if (Array.isArray(taken)) {
      return { samples: Float64Array.from(taken, (sample) => sample / (trial.operations ?? 1)), byOperation: {} };
    }
    const total = Object.values(taken).reduce((sum, times) => sum + medianOf(times), 0);
    return { samples: Float64Array.of(total), byOperation: taken };
  },

  async counters(): Promise<Record<string, number>> {
    return (await trial.counters?.()) ?? {};
  },

  async figures(): Promise<Record<string, number>> {
    return (await trial.figures?.()) ?? {};
  },

  async close(): Promise<void> {
    await trial.close?.();
  },
};

export type Commands = typeof commands;
export type Reply = { value: unknown } | { error: string };

async function timeCalls(seconds: number): Promise<number[]> {
  const samples: number[] = [];
  let lastTurn = performance.now();
  const deadline = lastTurn + seconds * 1000;
  for (;;) {
    const start = performance.now();
    const pending = trial.call();
    const result: unknown = pending instanceof Promise ? await pending : pending;
    trial.consume?.(result);
    const end = performance.now();
    samples.push((end - start) / 1000);
    if (trial.tidy) await trial.tidy(result);
    if (end >= deadline) return samples;
    if (end - lastTurn > TURN_EVERY_MS) {
      await setImmediate();
      lastTurn = performance.now();
    }
  }
}

process.on("message", ([name, ...args]: [keyof Commands, ...unknown[]]) => {
  const reply = (message: Reply): unknown => process.send?.(message);
  const running: Promise<unknown> = Reflect.apply(commands[name], commands, args);
  running.then(
    (value) => reply({ value }),
    (error: unknown) => reply({ error: error instanceof Error ? error.message : String(error) }),
  );
});
process.on("disconnect", () => process.exit());
