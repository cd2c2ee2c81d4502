import { setTimeout } from "node:timers/promises";
import type { Trial } from "../../harness/types.js";

export interface Input {
  /** Another contender's module and input. */
  module: string;
  input: unknown;
  idleMs: number;
}

/** Sleeps after each of another contender's samples. */
export default async function open({ module, input, idleMs }: Input): Promise<Trial> {
  const trial: Trial = await (await import(module)).default(input);
  return { ...trial, tidy: () => setTimeout(idleMs) };
}
